//! The headers in which Spring and Kafka Connect name the record that a dead letter stands for.

use std::str::FromStr;

use hopline_wire::Record;

use super::Position;
use crate::names::NameCache;

/// Spring adds a set of these headers on each failure. The first ones name the original.
const SOURCES_MAX: usize = 8;

/// Each dialect's names for the topic, the partition and the offset, and whether numbers are text.
const DIALECTS: [([&str; 3], bool); 4] = [
    (["kafka_dlt-original-topic", "kafka_dlt-original-partition", "kafka_dlt-original-offset"], false),
    (["kafka_original-topic", "kafka_original-partition", "kafka_original-offset"], false),
    (["x-original-topic", "x-original-partition", "x-original-offset"], false),
    (["__connect.errors.topic", "__connect.errors.partition", "__connect.errors.offset"], true),
];

pub(super) fn names_a_source(header: &[u8]) -> bool {
    DIALECTS.iter().any(|([topic, ..], _)| header == topic.as_bytes())
}

pub(super) fn sources(record: &Record<'_>, names: &mut NameCache) -> Vec<Position> {
    let values = |wanted: &'static str| {
        let named = record.headers().filter(move |(name, _)| *name == wanted.as_bytes());
        named.map(|(_, value)| value.unwrap_or_default())
    };
    let mut found = Vec::new();
    for ([topics, partitions, offsets], textual) in DIALECTS {
        for ((topic, partition), offset) in values(topics).zip(values(partitions)).zip(values(offsets)) {
            let (partition, offset) = if textual {
                (decimal(partition), decimal(offset))
            } else {
                (partition.try_into().ok().map(i32::from_be_bytes), offset.try_into().ok().map(i64::from_be_bytes))
            };
            let topic = str::from_utf8(topic).ok().filter(|topic| topic.len() < 256);
            if let (Some(topic), Some(partition), Some(offset)) = (topic, partition, offset)
                && found.len() < SOURCES_MAX
            {
                found.push(Position { topic: names.get(topic), partition, offset });
            }
        }
    }
    found
}

fn decimal<N: FromStr>(bytes: &[u8]) -> Option<N> {
    str::from_utf8(bytes).ok()?.parse().ok()
}
