//! Changing the headers of a batch's records, with every other byte kept as it came.

use crate::batch::PREFIX_BYTES;
use crate::builder::seal;
use crate::{Batch, BatchError, BatchHeader, Codec, Record, Scratch, varint};

/// Headers as a record stores them. Clear it and fill it again, so as not to allocate for each record.
#[derive(Clone, Debug, Default)]
pub struct HeaderList {
    bytes: Vec<u8>,
    count: i64,
}

impl HeaderList {
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.count = 0;
    }

    #[inline]
    pub fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        varint::put_nullable(&mut self.bytes, Some(name));
        varint::put_nullable(&mut self.bytes, value);
        self.count += 1;
    }

    #[inline]
    pub fn size(&self) -> usize {
        varint::size(self.count) + self.bytes.len()
    }

    /// Writes a whole record: its length, the fields in `front`, and these headers.
    #[inline]
    pub(crate) fn write_record(&self, front: &[u8], out: &mut Vec<u8>) {
        varint::put(out, (front.len() + self.size()) as i64);
        out.extend_from_slice(front);
        varint::put(out, self.count);
        out.extend_from_slice(&self.bytes);
    }
}

/// A record together with the bytes that it was read from.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    /// As [`Record::take`] gives it.
    pub record: Record<'a>,
    /// All of it, from its length on.
    pub bytes: &'a [u8],
    /// From its attributes to the end of its value.
    front: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// Takes one off the front of the decompressed payload of `batch`. `None` if its lengths do not add up.
    #[inline]
    pub fn take(payload: &mut &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let mut start = *payload;
        let record = Record::take(payload, batch.base_timestamp)?;
        let bytes = &start[..start.len() - payload.len()];
        let fields = varint::take_nullable(&mut start)??;
        let mut rest = fields.get(1..)?;
        varint::take(&mut rest)?; // timestamp
        varint::take(&mut rest)?; // offset
        varint::take_nullable(&mut rest)?; // key
        varint::take_nullable(&mut rest)?; // value
        Some(RawRecord { record, bytes, front: &fields[..fields.len() - rest.len()] })
    }

    /// How many bytes [`Self::write_with`] writes.
    #[inline]
    pub fn size_with(&self, headers: &HeaderList) -> usize {
        let length = self.front.len() + headers.size();
        varint::size(length as i64) + length
    }

    /// Writes the record with `headers` in place of its own.
    #[inline]
    pub fn write_with(&self, headers: &HeaderList, out: &mut Vec<u8>) {
        headers.write_record(self.front, out);
    }
}

impl Batch<'_> {
    /// The records as they are stored, decompressed into `scratch` if need be.
    pub fn payload<'b>(&'b self, scratch: &'b mut Scratch) -> Result<&'b [u8], BatchError> {
        scratch.decompress(self.codec(), &self.bytes()[BatchHeader::SIZE..])
    }

    /// This batch with other bytes for the same records, compressed with its codec.
    ///
    /// `draft` is [`BatchHeader::SIZE`] spare bytes and then the payload, so that one with no codec is not copied.
    /// Only the length and the checksum of the header change.
    ///
    /// # Panics
    /// If `draft` is shorter than a header, or the batch comes to 2 GiB.
    pub fn with_payload(&self, mut draft: Vec<u8>) -> Vec<u8> {
        let header = &self.bytes()[..BatchHeader::SIZE];
        match self.codec() {
            Codec::None => draft[..BatchHeader::SIZE].copy_from_slice(header),
            codec => draft = [header, &codec.compress(&draft[BatchHeader::SIZE..])].concat(),
        }
        let length = i32::try_from(draft.len() - PREFIX_BYTES).expect("a batch is under 2 GiB");
        draft[PREFIX_BYTES - 4..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        seal(&mut draft);
        draft
    }
}
