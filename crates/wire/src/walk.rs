//! The check that a message passes before `kafka-protocol` sees it.
//!
//! That crate reserves memory for whatever count an array announces, and the process aborts if
//! there is not so much. The walk visits the same bytes in the same order without allocating, and
//! refuses any encoding on which the two could fall out of step.

use bytes::Buf;

use crate::schema::{Field, Kind, Message};
use crate::{WireError, varint};

/// The most memory that one decoded message may take, beside its frame. The metadata of a million
/// partitions takes about a quarter of this.
pub const DECODED_BYTES_MAX: usize = 512 << 20;

/// A tag that the decoder does not know may cost it a node of a map.
const TAG_DECODED_BYTES: usize = 512;
/// What an allocator adds to a small block.
const ARRAY_OVERHEAD_BYTES: usize = 32;

/// Checks the message at the front of `bytes`, and gives its size.
pub(crate) fn check(message: &Message, version: i16, bytes: &[u8]) -> Result<usize, WireError> {
    check_within(message, version, bytes, DECODED_BYTES_MAX)
}

/// As [`check`], with a lower limit on what the message may take once decoded.
pub(crate) fn check_within(message: &Message, version: i16, bytes: &[u8], max: usize) -> Result<usize, WireError> {
    if !message.versions.contains(&version) {
        return Err(WireError::Version { message: message.name, version });
    }
    let flexible = message.flexible.contains(&version);
    let mut walk = Walk { bytes, version, flexible, decoded_bytes: 0, decoded_bytes_max: max, field: message.name };
    match walk.fields(&message.fields) {
        Ok(()) => Ok(bytes.len() - walk.bytes.len()),
        Err(fault) => Err(WireError::Malformed {
            message: message.name,
            version,
            reason: format!("{fault}, at {} (byte {})", walk.field, bytes.len() - walk.bytes.len()),
        }),
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it ends too soon")]
    CutOff,
    #[error("a length of {0} does not fit in what is left")]
    Length(i64),
    #[error("a varint is cut off or too long")]
    Varint,
    #[error("a tagged field is not of the size that it states")]
    TagSize,
    #[error("a tag of {0} is above the largest that Kafka has")]
    Tag(u32),
    #[error("decoding it would take more than the limit of {0} bytes")]
    TooLarge(usize),
}

impl From<bytes::TryGetError> for Fault {
    fn from(_: bytes::TryGetError) -> Self {
        Self::CutOff
    }
}

struct Walk<'a> {
    bytes: &'a [u8],
    version: i16,
    flexible: bool,
    decoded_bytes: usize,
    decoded_bytes_max: usize,
    /// The field last entered, for the error.
    field: &'static str,
}

impl Walk<'_> {
    fn fields(&mut self, fields: &[Field]) -> Result<(), Fault> {
        for field in fields {
            if field.versions.contains(&self.version) && field.tag_in(self.version).is_none() {
                self.field(field)?;
            }
        }
        if self.flexible {
            for _ in 0..self.varint()? {
                self.tagged_field(fields)?;
            }
        }
        Ok(())
    }

    fn tagged_field(&mut self, fields: &[Field]) -> Result<(), Fault> {
        let (tag, size) = (self.varint()?, self.varint()? as usize);
        // The decoder would keep it as a negative one, which the encoder then counts but leaves out.
        i32::try_from(tag).map_err(|_| Fault::Tag(tag))?;
        self.charge(TAG_DECODED_BYTES)?;
        let Some(field) = fields.iter().find(|field| field.tag_in(self.version) == Some(tag)) else {
            return self.skip(size);
        };
        // The decoder ignores the size of a tag that it knows, and trusts that of any other.
        let before = self.bytes.len();
        self.field(field)?;
        if before - self.bytes.len() == size { Ok(()) } else { Err(Fault::TagSize) }
    }

    fn field(&mut self, field: &Field) -> Result<(), Fault> {
        self.field = field.name;
        if !field.is_array {
            let nullable_struct = matches!(field.kind, Kind::Struct(_)) && field.nullable.contains(&self.version);
            let is_null = nullable_struct && self.bytes.try_get_i8()? != 1;
            return if is_null { Ok(()) } else { self.value(field) };
        }
        let count = self.length(field, size_of::<i32>())?;
        if count > 0 {
            self.charge(count.saturating_mul(field.decoded_bytes).saturating_add(ARRAY_OVERHEAD_BYTES))?;
        }
        match field.kind {
            Kind::Fixed(scalar) => self.skip(count * scalar.size()),
            _ => (0..count).try_for_each(|_| self.value(field)),
        }
    }

    fn value(&mut self, field: &Field) -> Result<(), Fault> {
        let size = match &field.kind {
            Kind::Fixed(scalar) => scalar.size(),
            Kind::String => self.length(field, size_of::<i16>())?,
            Kind::Bytes => self.length(field, size_of::<i32>())?,
            Kind::Struct(fields) => return self.fields(fields),
        };
        self.skip(size)
    }

    /// A count of bytes or elements, none of which is smaller than a byte. Null counts as 0.
    fn length(&mut self, field: &Field, classic_size: usize) -> Result<usize, Fault> {
        let length = if self.flexible && field.flexible.contains(&self.version) {
            i64::from(self.varint()?) - 1
        } else if classic_size == size_of::<i16>() {
            self.bytes.try_get_i16()?.into()
        } else {
            self.bytes.try_get_i32()?.into()
        };
        if (-1..=self.bytes.len() as i64).contains(&length) {
            Ok(length.max(0) as usize)
        } else {
            Err(Fault::Length(length))
        }
    }

    /// The decoder stops after five bytes, whatever the fifth says.
    fn varint(&mut self) -> Result<u32, Fault> {
        let before = self.bytes.len();
        let value = varint::take_unsigned(&mut self.bytes).filter(|_| before - self.bytes.len() <= 5);
        value.and_then(|value| value.try_into().ok()).ok_or(Fault::Varint)
    }

    fn skip(&mut self, size: usize) -> Result<(), Fault> {
        self.bytes.split_off(..size).map(drop).ok_or(Fault::CutOff)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.decoded_bytes = self.decoded_bytes.saturating_add(bytes);
        if self.decoded_bytes <= self.decoded_bytes_max { Ok(()) } else { Err(Fault::TooLarge(self.decoded_bytes_max)) }
    }
}
