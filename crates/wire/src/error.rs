use crate::{BATCH_BYTES_MAX, Codec, DECOMPRESSED_BYTES_MAX, FRAME_BYTES_MAX};

/// Why a batch cannot be read. The caller knows the topic, partition and position, and adds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// The bytes end inside a batch. That is normal at the end of a fetch or of a live segment.
    #[error("the batch is cut off: {available} bytes are there, of at least {needed}")]
    CutOff { needed: usize, available: usize },
    /// A message set in a format from before Kafka 0.11. The next batch starts `size` bytes on.
    #[error(
        "the {size} bytes that end at offset {last_offset} are in message format v{magic}, from \
         before Kafka 0.11; only format v2 can be read, so start at a later offset or time"
    )]
    Legacy { magic: u8, last_offset: i64, size: usize },
    #[error(
        "the batch gives its length as {0}, which is too short for one or above the limit of {BATCH_BYTES_MAX} bytes"
    )]
    Length(i32),
    #[error("the batch has format byte {0}, and Kafka writes only 0, 1 or 2")]
    Magic(u8),
    #[error("the batch header holds an impossible {0}")]
    Header(&'static str),
    #[error("the batch fails its checksum (stored {stored:#010x}, computed {computed:#010x})")]
    Checksum { stored: u32, computed: u32 },
    #[error("the batch's {0} data cannot be decompressed")]
    Compression(Codec),
    #[error("the batch's {0} data expands beyond the limit of {DECOMPRESSED_BYTES_MAX} bytes")]
    TooLarge(Codec),
    #[error("a record of the batch is malformed: {0}")]
    Record(&'static str),
}

impl BatchError {
    /// Whether more bytes might complete the batch. Every other error is about the bytes present.
    pub fn is_cut_off(&self) -> bool {
        matches!(self, Self::CutOff { .. })
    }
}

/// Why a frame cannot be written or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error(
        "a frame of {0} bytes is outside the limits of 4 to {FRAME_BYTES_MAX}; is the peer a plaintext Kafka listener?"
    )]
    FrameSize(i64),
    #[error("{message} has no version {version} that hopline knows")]
    Version { message: &'static str, version: i16 },
    #[error("{message} v{version} is malformed: {reason}")]
    Malformed { message: &'static str, version: i16, reason: String },
    #[error("a message with API key {key} cannot be written in version {version}: {reason}")]
    Encode { key: i16, version: i16, reason: String },
}
