//! The report topics: making them, writing to them, and reading them back.

use std::collections::{BTreeMap, VecDeque};

use hopline_cluster::access::{Name, Need, Operation, Right};
use hopline_cluster::{Brokers, Cursor, Fault, Outgoing, Settings, Tailed};
use hopline_journey::live::{Change, Heard};
use hopline_journey::{Report, TOPIC_PREFIX};
use hopline_runtime::clock_ms;
use hopline_wire::{BatchBuilder, java_partition};
use kafka_protocol::ResponseError::{ClusterAuthorizationFailed, MessageTooLarge, TopicAuthorizationFailed};
use tokio::task::block_in_place;

use super::Reports;
use super::encoding::Encoder;

/// On each row: what tells whether it must be written again.
const TAG_HEADER: &[u8] = b"hopline-row";
/// Small segments, since the newest is never compacted.
const COMPACTED: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "16777216")];
/// With the largest record on top, a batch is within Kafka's default limit.
const BATCH_BYTES: usize = 480 << 10;

pub fn rights(prefix: &str) -> Vec<Need> {
    let right = |operation| Right::topic(operation, Name::prefixed(prefix));
    vec![
        Need::required(right(Operation::Write), "the reports' rows"),
        Need::required(right(Operation::Read), "finds the rows that must be revised or deleted"),
        Need::optional(right(Operation::Create), "makes the report topics"),
    ]
}

/// Creates those that are missing. That sets `has_created`, whatever fails later.
pub async fn create_topics(brokers: &Brokers, prefix: &str, has_created: &mut bool) -> Result<(), String> {
    let names = Report::ALL.map(|report| format!("{prefix}{report}"));
    let counts = brokers.partition_counts(&names.each_ref().map(String::as_str)).await;
    for (name, count) in names.iter().zip(counts.map_err(|fault| fault.to_string())?) {
        match count {
            Ok(1..) => {}
            Err(fault @ Fault::Kafka(TopicAuthorizationFailed)) => return Err(about(name, fault)),
            _ => *has_created |= brokers.create_state_topic(name, &COMPACTED).await.map_err(|f| uncreated(name, f))?,
        }
    }
    Ok(())
}

pub(super) struct Topics {
    brokers: Brokers,
    topics: Vec<Topic>,
    /// One for each partition of each topic, in their order.
    cursors: Vec<Cursor>,
}

struct Topic {
    report: Report,
    name: String,
    partitions: i32,
    encoder: Encoder,
}

/// What one read brought.
pub(super) struct Read {
    pub heard: Vec<Heard>,
    pub offsets: Vec<i64>,
    pub is_at_end: bool,
    /// Some topic is not the one that was read before.
    pub is_rewound: bool,
}

impl Topics {
    /// Registers the schemas, and creates the topics as [`create_topics`] does.
    pub async fn open(kafka: &Settings, reports: &Reports, has_created: &mut bool) -> Result<Topics, String> {
        let names = Report::ALL.map(|report| format!("{}{report}", reports.prefix));
        let encoders =
            Report::ALL.iter().zip(&names).map(|(report, name)| Encoder::new(&reports.encoding, *report, name));
        let encoders = block_in_place(|| encoders.collect::<Result<Vec<_>, _>>())?;
        let brokers = Brokers::connect(kafka).await.map_err(|error| error.to_string())?;
        create_topics(&brokers, &reports.prefix, has_created).await?;
        let mut topics = Vec::new();
        for ((report, name), encoder) in Report::ALL.into_iter().zip(names).zip(encoders) {
            let partitions = brokers.partitions_of(&name).await.map_err(|fault| about(&name, fault))?.len().max(1);
            topics.push(Topic { report, name, partitions: partitions as i32, encoder });
        }
        Ok(Topics { brokers, topics, cursors: Vec::new() })
    }

    /// The topics with their partitions, and the way that rows are encoded.
    pub fn identity(&self) -> (String, String) {
        let each = self.topics.iter();
        each.map(|topic| (format!("{} {} ", topic.name, topic.partitions), topic.encoder.name() + " ")).unzip()
    }

    /// Reading goes on at `offsets`, and at the start where there are too few.
    pub fn seek(&mut self, offsets: Vec<i64>) {
        let partitions = self.topics.iter().flat_map(|topic| (0..topic.partitions).map(move |index| (topic, index)));
        let offsets = offsets.into_iter().chain(std::iter::repeat(0));
        self.cursors = partitions.zip(offsets).map(|((topic, at), next)| Cursor::new(&topic.name, at, next)).collect();
    }

    pub async fn read(&mut self) -> Result<Read, String> {
        let of_cursor =
            Vec::from_iter(self.topics.iter().flat_map(|topic| (0..topic.partitions).map(|_| topic.report)));
        let (mut heard, mut is_rewound) = (Vec::new(), false);
        let text = |bytes: Option<&[u8]>| String::from_utf8(bytes?.to_vec()).ok();
        let visit = |cursor: usize, tailed: Tailed<'_>| match tailed {
            Tailed::Record(record) => heard.extend(text(record.key).map(|key| Heard {
                report: of_cursor[cursor],
                key,
                is_tombstone: record.value.is_none(),
                tag: record.headers().find(|(name, _)| *name == TAG_HEADER).and_then(|(_, value)| text(value)),
            })),
            Tailed::Rewound => is_rewound = true,
            Tailed::Damaged(_) => {}
        };
        self.brokers.tail(&mut self.cursors, visit).await.map_err(|fault| about("reading the report topics", fault))?;
        let offsets = self.cursors.iter().map(|cursor| cursor.next).collect();
        Ok(Read { heard, offsets, is_at_end: self.cursors.iter().all(|cursor| cursor.is_at_end), is_rewound })
    }

    /// Returns how many it left out, as too large for a record.
    pub async fn write(&self, changes: &[Change]) -> Result<u64, String> {
        let (mut queues, left_out) = block_in_place(|| self.batches(changes))?;
        while !queues.is_empty() {
            let mut round = Vec::new();
            queues.retain(|&(topic, partition), batches| {
                round.extend(batches.pop_front().map(|batch| Outgoing { topic, partition, batch }));
                !batches.is_empty()
            });
            let names = Vec::from_iter(round.iter().map(|outgoing| outgoing.topic));
            for (name, result) in names.into_iter().zip(self.brokers.write(round).await) {
                result.map_err(|fault| about(name, fault))?;
            }
        }
        Ok(left_out)
    }

    fn batches(&self, changes: &[Change]) -> Result<(Queues<'_>, u64), String> {
        let (mut queues, mut left_out, now_ms) = (Queues::new(), 0, clock_ms());
        for topic in &self.topics {
            for Change { key, row, .. } in changes.iter().filter(|change| change.report == topic.report) {
                let value = row.as_ref().map(|(row, _)| topic.encoder.encode(row)).transpose()?;
                let bytes = key.len() + value.as_ref().map_or(0, Vec::len);
                if bytes > BATCH_BYTES {
                    left_out += 1;
                    continue;
                }
                // As Java's producer, and so as Flink.
                let partition = java_partition(key.as_bytes(), topic.partitions);
                let batches = queues.entry((&topic.name, partition)).or_default();
                let mut batch = batches.pop_back_if(|last| last.payload_bytes() + bytes <= BATCH_BYTES);
                let tag = row.as_ref().map(|(_, tag)| (TAG_HEADER, Some(tag.as_bytes())));
                let builder = batch.get_or_insert_with(|| BatchBuilder::new(0));
                builder.push(now_ms, Some(key.as_bytes()), value.as_deref(), tag.as_slice());
                batches.extend(batch);
            }
        }
        Ok((queues, left_out))
    }
}

/// By topic and partition.
type Queues<'t> = BTreeMap<(&'t str, i32), VecDeque<BatchBuilder>>;

fn about(what: &str, fault: Fault) -> String {
    match fault {
        Fault::Kafka(TopicAuthorizationFailed) => {
            format!("{what}: Kafka denies access; grant what `hopline doctor --for publish-reports` prints")
        }
        Fault::Kafka(MessageTooLarge) => format!("{what}: a batch is too large; set max.message.bytes to 1 MB or more"),
        fault => format!("{what}: {fault}"),
    }
}

fn uncreated(name: &str, fault: Fault) -> String {
    let cause = match fault {
        Fault::Kafka(TopicAuthorizationFailed | ClusterAuthorizationFailed) => {
            format!("Kafka denies that; grant Create on topics prefixed {TOPIC_PREFIX}")
        }
        fault => fault.to_string(),
    };
    format!(
        "topic {name} is missing, and cannot be created: {cause}; or create each report's topic yourself, as with \
         `kafka-topics.sh --create --topic {name} --config cleanup.policy=compact`"
    )
}
