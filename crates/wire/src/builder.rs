//! Writing record batches.

use bytes::BufMut;

use crate::batch::{CHECKSUMMED_FROM, CONTROL, LOG_APPEND_TIME, PREFIX_BYTES, TRANSACTIONAL};
use crate::{BatchHeader, Codec, HeaderList, Marker, varint};

/// Encodes one batch in format v2.
///
/// ```
/// use hopline_wire::{Batch, BatchBuilder, Codec};
///
/// let mut builder = BatchBuilder::new(40).codec(Codec::Lz4).transactional(7, 0);
/// builder.push(1_000, Some(b"key"), Some(b"value"), &[(b"name", Some(b"text"))]);
/// builder.skip(2).push(1_005, None, None, &[]);
/// assert_eq!(Batch::parse(&builder.build()).unwrap().last_offset(), 43);
/// ```
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    base_offset: i64,
    codec: Codec,
    flags: u16,
    producer: (i64, i16, i32),
    append_time: Option<i64>,
    /// The first and the largest.
    timestamps: Option<(i64, i64)>,
    offsets: i32,
    count: i32,
    records: Vec<u8>,
    /// The fields of the record in hand, up to its value.
    front: Vec<u8>,
}

impl BatchBuilder {
    /// An uncompressed batch with no producer id.
    pub fn new(base_offset: i64) -> Self {
        Self {
            base_offset,
            codec: Codec::None,
            flags: 0,
            producer: (-1, -1, -1),
            append_time: None,
            timestamps: None,
            offsets: 0,
            count: 0,
            records: Vec::new(),
            front: Vec::new(),
        }
    }

    /// The whole batch that ends a producer's transaction, from coordinator epoch 0.
    pub fn marker(offset: i64, timestamp: i64, producer_id: i64, producer_epoch: i16, marker: Marker) -> Vec<u8> {
        let mut builder = Self::new(offset).control(producer_id, producer_epoch);
        builder.push(timestamp, Some(&[0, 0, 0, marker as u8]), Some(&[0; 6]), &[]).build()
    }

    pub fn codec(mut self, codec: Codec) -> Self {
        self.codec = codec;
        self
    }

    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        self.producer = (id, epoch, base_sequence);
        self
    }

    /// Data of a transaction, at sequence 0 unless [`Self::producer`] follows.
    pub fn transactional(mut self, producer_id: i64, producer_epoch: i16) -> Self {
        self.flags |= TRANSACTIONAL;
        self.producer(producer_id, producer_epoch, 0)
    }

    /// A control batch. With no record, it is what compaction leaves of a marker.
    pub fn control(mut self, producer_id: i64, producer_epoch: i16) -> Self {
        self.flags |= TRANSACTIONAL | CONTROL;
        self.producer(producer_id, producer_epoch, -1)
    }

    /// Stamps the batch as a broker does on a `LogAppendTime` topic.
    pub fn log_append_time(mut self, timestamp: i64) -> Self {
        self.flags |= LOG_APPEND_TIME;
        self.append_time = Some(timestamp);
        self
    }

    /// Adds a record at the next offset.
    pub fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&[u8], Option<&[u8]>)],
    ) -> &mut Self {
        let mut list = HeaderList::default();
        headers.iter().for_each(|&(name, value)| list.push(name, value));
        self.push_list(timestamp, key, value, &list)
    }

    /// As [`Self::push`], without allocating for the record.
    pub fn push_list(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &HeaderList,
    ) -> &mut Self {
        let (first, largest) = self.timestamps.get_or_insert((timestamp, timestamp));
        *largest = timestamp.max(*largest);
        let front = &mut self.front;
        front.clear();
        front.push(0);
        varint::put(front, timestamp.wrapping_sub(*first));
        varint::put(front, self.offsets.into());
        varint::put_nullable(front, key);
        varint::put_nullable(front, value);
        headers.write_record(front, &mut self.records);
        self.count += 1;
        self.skip(1)
    }

    /// Makes room for so many bytes of records, so that they are not moved as it grows.
    pub fn with_capacity(mut self, bytes: usize) -> Self {
        self.records.reserve(bytes);
        self
    }

    pub fn record_count(&self) -> i32 {
        self.count
    }

    /// The size of the records so far, before compression.
    pub fn payload_bytes(&self) -> usize {
        self.records.len()
    }

    /// Leaves the next `offsets` in the batch's range but without records, as compaction does.
    pub fn skip(&mut self, offsets: i32) -> &mut Self {
        self.offsets += offsets;
        self
    }

    /// The batch's bytes. It spans one offset at the least.
    ///
    /// # Panics
    /// If it comes to 2 GiB, which the format cannot express.
    pub fn build(&self) -> Vec<u8> {
        let codec = if self.count == 0 { Codec::None } else { self.codec };
        let payload = codec.compress(&self.records);
        let size = BatchHeader::SIZE + payload.len();
        let (first, largest) = self.timestamps.unwrap_or((-1, -1));
        let mut out = Vec::with_capacity(size);
        out.put_i64(self.base_offset);
        out.put_i32(i32::try_from(size - PREFIX_BYTES).expect("a batch is under 2 GiB"));
        out.put_i32(0); // leader epoch
        out.put_u8(2);
        out.put_u32(0); // checksum
        out.put_u16(self.flags | codec as u16);
        out.put_i32(self.offsets.max(1) - 1);
        out.put_i64(first);
        out.put_i64(self.append_time.unwrap_or(largest));
        out.put_i64(self.producer.0);
        out.put_i16(self.producer.1);
        out.put_i32(self.producer.2);
        out.put_i32(self.count);
        out.put_slice(&payload);
        seal(&mut out);
        out
    }
}

/// Sets the checksum of the one batch in `bytes`.
pub(crate) fn seal(bytes: &mut [u8]) {
    let (start, covered) = bytes.split_at_mut(CHECKSUMMED_FROM);
    start[CHECKSUMMED_FROM - 4..].copy_from_slice(&crate::crc32c(covered).to_be_bytes());
}
