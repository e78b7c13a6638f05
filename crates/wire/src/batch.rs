//! Record batches in format v2, borrowed from a fetch response or a piece of a segment file.

use std::ops::Deref;

use bytes::Buf;

use crate::{BatchError, Codec, Records, Scratch};

/// The largest batch that is read, as stored. Brokers accept about 1 MiB unless told otherwise.
pub const BATCH_BYTES_MAX: usize = 256 << 20;
/// The size of a transaction's marker.
pub const MARKER_BYTES: usize = 78;

/// The offset and the length, which the length does not count.
pub(crate) const PREFIX_BYTES: usize = 12;
const MAGIC_AT: usize = 16;
pub(crate) const CHECKSUMMED_FROM: usize = 21;
const MAX_TIMESTAMP_AT: usize = 35;
const LEGACY_BYTES_MIN: usize = PREFIX_BYTES + 14;

const CODEC_MASK: u16 = 0x07;
pub(crate) const LOG_APPEND_TIME: u16 = 0x08;
pub(crate) const TRANSACTIONAL: u16 = 0x10;
pub(crate) const CONTROL: u16 = 0x20;

/// The batches in `bytes`, in order, with checksums not yet verified.
///
/// Iteration goes on after [`BatchError::Legacy`]. It ends after any other error, since nothing
/// then says where the next batch starts; [`BatchError::is_cut_off`] tells a tail from damage.
#[inline]
pub fn batches(bytes: &[u8]) -> Batches<'_> {
    Batches { bytes, position: 0 }
}

/// Writes into a whole batch what its leader decides: the offset, leader epoch 0, the largest timestamp, and whether
/// that is the leader's own clock.
pub fn stamp(batch: &Batch<'_>, base_offset: i64, max_timestamp: i64, log_append_time: bool) -> Vec<u8> {
    let mut bytes = batch.bytes.to_vec();
    bytes[..8].copy_from_slice(&base_offset.to_be_bytes());
    bytes[PREFIX_BYTES..MAGIC_AT].fill(0);
    let attributes = batch.attributes & !LOG_APPEND_TIME | if log_append_time { LOG_APPEND_TIME } else { 0 };
    if (attributes, max_timestamp) != (batch.attributes, batch.max_timestamp) {
        bytes[CHECKSUMMED_FROM..][..2].copy_from_slice(&attributes.to_be_bytes());
        bytes[MAX_TIMESTAMP_AT..][..8].copy_from_slice(&max_timestamp.to_be_bytes());
        crate::builder::seal(&mut bytes);
    }
    bytes
}

/// See [`batches`].
#[derive(Clone, Debug)]
pub struct Batches<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Batches<'_> {
    /// Where the next batch starts or, once an error has ended iteration, where that batch did.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.bytes.get(self.position..).filter(|rest| !rest.is_empty())?;
        let batch = Batch::parse(rest);
        match &batch {
            Ok(batch) => self.position += batch.size(),
            Err(BatchError::Legacy { size, .. }) => self.position += size,
            Err(_) => self.bytes = &[],
        }
        Some(batch)
    }
}

/// One whole batch. It has all the methods of its [`BatchHeader`].
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    header: BatchHeader,
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the front of `bytes`.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        let (needed, available) = (header.size(), bytes.len());
        let bytes = bytes.get(..needed).ok_or(BatchError::CutOff { needed, available })?;
        Ok(Self { header, bytes })
    }

    #[inline]
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// As stored, header included.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Checks the CRC, which covers everything but the base offset, length and leader epoch.
    #[inline]
    pub fn verify(&self) -> Result<(), BatchError> {
        let stored = self.header.checksum;
        let computed = crate::crc32c(&self.bytes[CHECKSUMMED_FROM..]);
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }

    /// The records, decompressed into `scratch` if need be. Those of a control batch are not data.
    #[inline]
    pub fn records<'b>(&'b self, scratch: &'b mut Scratch) -> Result<Records<'b>, BatchError> {
        let payload = &self.bytes[BatchHeader::SIZE..];
        // A batch that compaction emptied has no payload, whatever codec it names.
        let codec = if payload.is_empty() { Codec::None } else { self.codec() };
        Ok(Records::new(&self.header, scratch.decompress(codec, payload)?))
    }

    /// How this batch ends its producer's transaction. `None` for data, for other kinds of control
    /// record, and for a control batch that compaction emptied.
    pub fn marker(&self) -> Result<Option<Marker>, BatchError> {
        if !self.is_control() {
            return Ok(None);
        }
        let mut scratch = Scratch::default();
        let Some(record) = self.records(&mut scratch)?.next().transpose()? else {
            return Ok(None);
        };
        // A version, which may be any but negative, then a type.
        match record.key {
            Some([..0x80, _, 0, 0, ..]) => Ok(Some(Marker::Abort)),
            Some([..0x80, _, 0, 1, ..]) => Ok(Some(Marker::Commit)),
            Some([..0x80, _, _, _, ..]) => Ok(None),
            _ => Err(BatchError::Record("its key names no type of control record")),
        }
    }
}

impl Deref for Batch<'_> {
    type Target = BatchHeader;

    #[inline]
    fn deref(&self) -> &BatchHeader {
        &self.header
    }
}

/// The control record that ends a transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Abort = 0,
    Commit = 1,
}

/// What the first [`BatchHeader::SIZE`] bytes of a batch say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    base_offset: i64,
    size: usize,
    checksum: u32,
    attributes: u16,
    codec: Codec,
    last_offset: i64,
    /// What records' deltas add to. After compaction it may be the delete horizon.
    pub(crate) base_timestamp: i64,
    max_timestamp: i64,
    producer_id: i64,
    producer_epoch: i16,
    base_sequence: i32,
    record_count: u32,
}

impl BatchHeader {
    pub const SIZE: usize = 61;

    /// Reads the header at the front of `bytes`; the rest of a v2 batch need not be there.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let size = v2_size(bytes)?;
        let cut_off = BatchError::CutOff { needed: size, available: bytes.len() };
        let mut fields = &bytes.first_chunk::<{ Self::SIZE }>().ok_or(cut_off)?[..];
        let base_offset = fields.get_i64();
        fields.advance(4 + 4 + 1); // length, leader epoch, magic
        let checksum = fields.get_u32();
        let attributes = fields.get_u16();
        let delta = i64::from(fields.get_i32());
        // The offset after the last must exist too, so that callers can form ranges.
        if base_offset < 0 || delta < 0 || base_offset >= i64::MAX - delta {
            return Err(BatchError::Header("offset"));
        }
        Ok(Self {
            base_offset,
            size,
            checksum,
            attributes,
            codec: *Codec::ALL
                .get(usize::from(attributes & CODEC_MASK))
                .ok_or(BatchError::Header("compression type"))?,
            last_offset: base_offset + delta,
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: fields.get_i64(),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: u32::try_from(fields.get_i32()).map_err(|_| BatchError::Header("record count"))?,
        })
    }

    #[inline]
    pub fn base_offset(&self) -> i64 {
        self.base_offset
    }

    /// Compaction keeps a batch's range of offsets, so no record need have this one.
    #[inline]
    pub fn last_offset(&self) -> i64 {
        self.last_offset
    }

    /// In bytes, header included.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn codec(&self) -> Codec {
        self.codec
    }

    #[inline]
    pub fn max_timestamp(&self) -> i64 {
        self.max_timestamp
    }

    /// -1 unless the producer was idempotent or transactional; so are the epoch and sequence.
    #[inline]
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    #[inline]
    pub fn producer_epoch(&self) -> i16 {
        self.producer_epoch
    }

    #[inline]
    pub fn base_sequence(&self) -> i32 {
        self.base_sequence
    }

    #[inline]
    pub fn record_count(&self) -> u32 {
        self.record_count
    }

    /// True for a transaction's markers as well as its data.
    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    #[inline]
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// For a batch that is not verified: damage may have changed a marker's flags, and left its size.
    pub fn may_be_marker(&self) -> bool {
        self.is_control() || self.size() == MARKER_BYTES
    }

    /// Whether the broker's clock, and not the producer's, gave the records their timestamp.
    #[inline]
    pub fn is_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }
}

/// Reads the offset, length and magic byte, which every format has in the same place.
#[inline]
fn v2_size(bytes: &[u8]) -> Result<usize, BatchError> {
    let cut_off = BatchError::CutOff { needed: MAGIC_AT + 1, available: bytes.len() };
    let start = bytes.first_chunk::<{ MAGIC_AT + 1 }>().ok_or(cut_off)?;
    let mut fields = &start[..];
    let (offset, length, magic) = (fields.get_i64(), fields.get_i32(), start[MAGIC_AT]);
    let size = usize::try_from(length).map_or(0, |length| length + PREFIX_BYTES);
    match (magic, size) {
        (2, BatchHeader::SIZE..=BATCH_BYTES_MAX) => Ok(size),
        (0 | 1, LEGACY_BYTES_MIN..=BATCH_BYTES_MAX) if (0..i64::MAX).contains(&offset) => {
            Err(BatchError::Legacy { magic, last_offset: offset, size })
        }
        (0 | 1, LEGACY_BYTES_MIN..=BATCH_BYTES_MAX) => Err(BatchError::Header("offset")),
        (0..=2, _) => Err(BatchError::Length(length)),
        _ => Err(BatchError::Magic(magic)),
    }
}
