//! Judges records against their topics, and packs them into batches by partition.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use hopline_wire::{BatchBuilder, BatchHeader, Codec, HeaderList, java_partition};

use super::topics::{Topic, Topics};
use crate::Partitioner;
use crate::event::{Event, Record, Stamper};

/// The most that a record's lengths, offset and timestamp take.
const FRAMING_BYTES: usize = 36;
/// For all the batches of one transaction, ahead of need.
const RESERVED_BYTES_MAX: usize = 4 << 20;

pub struct Packer {
    pub partitioner: Partitioner,
    pub codec: Codec,
    pub stamper: Option<Stamper>,
}

pub struct Packed {
    pub batch: BatchBuilder,
    /// The first and last of its rows.
    pub rows: RangeInclusive<usize>,
}

/// Each partition's batches, in order.
pub type Queues<'e> = HashMap<(&'e str, i32), VecDeque<Packed>>;

impl Partitioner {
    /// `None` if any will do.
    pub(crate) fn place(self, key: Option<&[u8]>, partitions: usize) -> Option<i32> {
        match (self, key?) {
            (Partitioner::Murmur2, key) => Some(java_partition(key, partitions as i32)),
            (Partitioner::Crc32, []) => None,
            (Partitioner::Crc32, key) => Some((crc32fast::hash(key) as usize % partitions) as i32),
        }
    }
}

impl Packer {
    /// Why a topic that is open would refuse the record, if that can be told.
    pub fn flaw(&self, record: &Record, topic: &Topic, list: &mut HeaderList) -> Option<String> {
        let (name, partitions) = (&record.topic, *topic.partitions.as_ref().ok()?);
        if let Some(partition) = record.partition.filter(|partition| *partition as usize >= partitions) {
            return Some(format!("it names partition {partition}, but those of {name} are 0 to {}", partitions - 1));
        }
        let rules = topic.rules?;
        if rules.needs_keys && record.key.is_none() {
            return Some(format!("it has no key, which {name} needs since its cleanup.policy is compact"));
        }
        record.plain_headers(list);
        if BatchHeader::SIZE + size_at_most(record, list) <= rules.size.bytes {
            return None;
        }
        let mut alone = BatchBuilder::new(0).codec(self.codec);
        let bytes = alone.push_list(0, record.key.as_deref(), record.value.as_deref(), list).build().len();
        (bytes > rules.size.bytes).then(|| {
            format!("it is too large: {bytes} bytes, and the max.message.bytes of {name} allows {}", rules.size.bytes)
        })
    }

    /// Records with no key all go to the `turn`th partition.
    pub fn pack<'e>(&self, events: &[&'e Event], topics: &Topics, turn: usize, now_ms: i64) -> Queues<'e> {
        let (mut queues, mut list) = (Queues::default(), HeaderList::default());
        let mut unreserved = RESERVED_BYTES_MAX;
        for (index, event) in events.iter().enumerate() {
            let record = event.record.as_ref().expect("it was checked");
            let topic = topics.get(&record.topic);
            let partitions = *topic.partitions.as_ref().expect("it was checked");
            let placed = record.partition.or_else(|| self.partitioner.place(record.key.as_deref(), partitions));
            let queue = queues.entry((&record.topic, placed.unwrap_or((turn % partitions) as i32))).or_default();

            // A stamp must never make a row poison.
            let limit = topic.rules.map_or(topic.batch_bytes, |rules| rules.size.bytes);
            let is_stamped = self.stamper.as_ref().is_some_and(|stamper| {
                stamper.headers(event, record, now_ms, &mut list);
                BatchHeader::SIZE + size_at_most(record, &list) <= limit
            });
            if !is_stamped {
                record.plain_headers(&mut list);
            }

            let bytes = BatchHeader::SIZE + size_at_most(record, &list);
            if queue.back().is_none_or(|last| last.batch.payload_bytes() + bytes > topic.batch_bytes) {
                let likely_bytes = (bytes * (events.len() - index) / partitions).min(topic.batch_bytes).min(unreserved);
                unreserved -= likely_bytes;
                let batch = BatchBuilder::new(0).codec(self.codec).with_capacity(likely_bytes);
                queue.push_back(Packed { batch, rows: index..=index });
            }
            let last = queue.back_mut().expect("just made");
            last.rows = *last.rows.start()..=index;
            let timestamp = record.timestamp_ms.unwrap_or(now_ms);
            last.batch.push_list(timestamp, record.key.as_deref(), record.value.as_deref(), &list);
        }
        queues
    }
}

#[inline]
fn size_at_most(record: &Record, headers: &HeaderList) -> usize {
    let length = |bytes: &Option<bytes::Bytes>| bytes.as_ref().map_or(0, |bytes| bytes.len());
    FRAMING_BYTES + length(&record.key) + length(&record.value) + headers.size()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_land_where_java_and_librdkafka_put_them() {
        let places =
            |partitioner: Partitioner| ["21", "foobar", "abc"].map(|key| partitioner.place(Some(key.as_bytes()), 12));
        assert_eq!(places(Partitioner::Murmur2), [0, 6, 3].map(Some));
        assert_eq!(places(Partitioner::Crc32), [4, 5, 6].map(Some));
        assert_eq!([Partitioner::Murmur2, Partitioner::Crc32].map(|p| p.place(Some(b""), 12).is_some()), [true, false]);
    }
}
