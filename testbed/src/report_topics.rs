//! The eight report topics, as a reader of committed records sees them after compaction.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::{Kafka, REPORTS};

pub struct ReportTopics {
    consumer: BaseConsumer,
    prefix: String,
    /// By report and key.
    rows: BTreeMap<(String, String), Vec<u8>>,
}

impl ReportTopics {
    /// The topics have one partition each, as hopline creates them.
    pub fn follow(kafka: &Kafka, prefix: &str) -> ReportTopics {
        let consumer = kafka.consumer("unused", &[("isolation.level", "read_committed"), ("fetch.wait.max.ms", "100")]);
        let mut list = TopicPartitionList::new();
        for report in REPORTS {
            list.add_partition_offset(&format!("{prefix}{report}"), 0, Offset::Beginning).expect("offset");
        }
        consumer.assign(&list).expect("assign");
        ReportTopics { consumer, prefix: prefix.to_owned(), rows: BTreeMap::new() }
    }

    pub fn poll(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let Some(Ok(record)) = self.consumer.poll(left) else { continue };
            let key = String::from_utf8(record.key().expect("a key").to_vec()).expect("a key in UTF-8");
            let place = (record.topic()[self.prefix.len()..].to_owned(), key);
            match record.payload() {
                Some(value) => self.rows.insert(place, value.to_vec()),
                None => self.rows.remove(&place),
            };
        }
    }

    /// A report's values so far, by key.
    pub fn values(&self, report: &str) -> impl Iterator<Item = (&str, &[u8])> {
        self.rows.iter().filter(move |((name, _), _)| name == report).map(|((_, key), value)| (&key[..], &value[..]))
    }

    pub fn json(&self, report: &str) -> BTreeMap<String, Value> {
        self.values(report).map(|(key, value)| (key.to_owned(), serde_json::from_slice(value).expect("JSON"))).collect()
    }
}
