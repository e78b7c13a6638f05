//! Message formats v0 and v1, from before Kafka 0.11. A compressed message wraps a set of others in its value.

use bytes::Buf;

use crate::batch::{LOG_APPEND_TIME, PREFIX_BYTES};
use crate::{BatchError, Codec, Scratch};

const CHECKSUMMED_FROM: usize = PREFIX_BYTES + 4;
const LENGTH_MIN: i32 = 14;

/// One message of a segment or of a wrapper. Nothing is verified unless asked for.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// A wrapper has that of its last message.
    pub offset: i64,
    pub checksum: u32,
    pub magic: u8,
    /// -1 in v0.
    pub timestamp: i64,
    attributes: u8,
    /// From the magic byte on.
    checksummed: &'a [u8],
}

/// A message's key and value.
pub type Contents<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

impl<'a> Message<'a> {
    /// The message at the front of `bytes`, where [`crate::batches`] gives [`BatchError::Legacy`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let cut_off = |needed| BatchError::CutOff { needed, available: bytes.len() };
        let mut prefix = bytes.get(..PREFIX_BYTES).ok_or(cut_off(PREFIX_BYTES))?;
        let (offset, length) = (prefix.get_i64(), prefix.get_i32());
        if length < LENGTH_MIN {
            return Err(BatchError::Length(length));
        }
        let size = PREFIX_BYTES + length as usize;
        let mut fields = bytes.get(PREFIX_BYTES..size).ok_or(cut_off(size))?;
        let (checksum, magic, attributes) = (fields.get_u32(), fields.get_u8(), fields.get_u8());
        let timestamp = match magic {
            0 => -1,
            1 => fields.get_i64(),
            _ => return Err(BatchError::Magic(magic)),
        };
        Ok(Self { offset, checksum, magic, timestamp, attributes, checksummed: &bytes[CHECKSUMMED_FROM..size] })
    }

    /// In bytes, offset and length included.
    pub fn size(&self) -> usize {
        CHECKSUMMED_FROM + self.checksummed.len()
    }

    pub fn codec(&self) -> Result<Codec, BatchError> {
        let codec = Codec::ALL.get(usize::from(self.attributes & 7)).filter(|codec| **codec != Codec::Zstd);
        codec.copied().ok_or(BatchError::Header("compression type"))
    }

    pub fn is_log_append_time(&self) -> bool {
        self.magic == 1 && u16::from(self.attributes) & LOG_APPEND_TIME != 0
    }

    pub fn verify(&self) -> Result<(), BatchError> {
        let (stored, computed) = (self.checksum, checksum(0, self.checksummed));
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }

    pub fn contents(&self) -> Result<Contents<'a>, BatchError> {
        let mut fields = &self.checksummed[2 + 8 * usize::from(self.magic)..];
        let mut take = || match usize::try_from(fields.try_get_i32().ok()?) {
            Ok(length) => fields.split_off(..length).map(Some),
            Err(_) => Some(None),
        };
        take().zip(take()).ok_or(BatchError::Record("its lengths do not add up"))
    }

    /// Those that it wraps, with the offsets and timestamps that a consumer sees, or else itself.
    pub fn messages<'b>(&self, scratch: &'b mut Scratch) -> Result<Messages<'b>, BatchError>
    where
        'a: 'b,
    {
        let codec = self.codec()?;
        if codec == Codec::None {
            return Ok(Messages { own: Some(*self), bytes: &[], base_offset: 0, timestamp: None });
        }
        let value = self.contents()?.1.ok_or(BatchError::Record("it is compressed, but has no value"))?;
        let bytes = scratch.decompress(codec, value)?;
        let (mut rest, mut last) = (bytes, None);
        loop {
            let inner = match Message::parse(rest) {
                Err(error) if error.is_cut_off() => break,
                inner => inner?,
            };
            if inner.magic != self.magic || inner.codec()? != Codec::None {
                return Err(BatchError::Record("it is compressed twice, or in another format than its wrapper"));
            }
            (rest, last) = (&rest[inner.size()..], Some(inner.offset));
        }
        let last = last.ok_or(BatchError::Record("it is compressed, but wraps nothing"))?;
        // v1 counts from the first, but some producers left the wrapper's offset at 0.
        let base_offset = match (self.magic, self.offset) {
            (0, _) | (_, 0) => 0,
            (_, offset) if offset < last => return Err(BatchError::Header("offset")),
            (_, offset) => offset.wrapping_sub(last),
        };
        Ok(Messages { own: None, bytes, base_offset, timestamp: self.is_log_append_time().then_some(self.timestamp) })
    }
}

/// See [`Message::messages`].
#[derive(Clone, Debug)]
pub struct Messages<'a> {
    own: Option<Message<'a>>,
    bytes: &'a [u8],
    base_offset: i64,
    timestamp: Option<i64>,
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    fn next(&mut self) -> Option<Message<'a>> {
        self.own.take().or_else(|| {
            let inner = Message::parse(self.bytes).ok()?;
            self.bytes = &self.bytes[inner.size()..];
            let offset = self.base_offset.wrapping_add(inner.offset);
            Some(Message { offset, timestamp: self.timestamp.unwrap_or(inner.timestamp), ..inner })
        })
    }
}

/// Continues the plain CRC-32 of these formats, which starts from 0.
pub fn checksum(so_far: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(so_far);
    hasher.update(bytes);
    hasher.finalize()
}
