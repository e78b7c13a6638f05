//! The Kafka side of one term.

mod pack;
mod topics;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use hopline_cluster::{Brokers, Fault, Outgoing, Transactor};
use hopline_runtime::clock_ms;
use hopline_wire::{BatchBuilder, Codec, HeaderList};
use kafka_protocol::ResponseError::*;

use self::pack::{Packer, Queues};
use self::topics::Topics;
use crate::error::{Error, Result};
use crate::event::{Event, Stamper};
use crate::metrics::Metrics;
use crate::rules::{Checkpoint, Flaw, Outcome, Room, Row as _, Sink};
use crate::{Compression, Kafka, Partitioner, RelayOptions};

/// Begins the name of an outbox's checkpoint topic, which is also its transactional id.
pub const PREFIX: &str = "hopline-outbox-";
const CHECKPOINT_KEY: &[u8] = b"checkpoint";
/// For so long a dead relay with no standby holds up the readers of what it was writing.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// A term begins with small transactions, so that even a slow link commits within that time.
const ROOM_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=2 << 20;

pub struct Producer<'a> {
    brokers: Arc<Brokers>,
    name: String,
    transactor: Option<Transactor>,
    topics: Topics,
    packer: Packer,
    options: &'a RelayOptions,
    metrics: &'a Metrics,
    room_bytes: usize,
    turn: usize,
}

pub async fn connect(kafka: &Kafka) -> Result<Brokers> {
    Brokers::connect(&kafka.0).await.map_err(|error| match &error {
        hopline_cluster::Error::Bootstrap(faults) if faults.iter().all(is_mistake) => Error::setup(error.to_string()),
        _ => Error::outage(error.to_string()),
    })
}

/// Whether it was created now.
pub async fn create_checkpoint_topic(brokers: &Brokers, name: &str) -> Result<bool> {
    if let [Ok(1..)] = brokers.partition_counts(&[name]).await.map_err(failure)?[..] {
        return Ok(false);
    }
    brokers.create_state_topic(name, &[("cleanup.policy", "compact"), ("segment.bytes", "16777216")]).await.map_err(|fault| match fault {
        Fault::Kafka(TopicAuthorizationFailed | ClusterAuthorizationFailed | PolicyViolation) => Error::setup(format!(
            "cannot create the checkpoint topic {name}; grant what `hopline doctor --for outbox` prints, or run \
             `kafka-topics.sh --create --topic {name} --partitions 1 --config cleanup.policy=compact`"
        )),
        fault => failure(fault),
    })
}

fn is_mistake(fault: &Fault) -> bool {
    fault.is_refusal()
        || matches!(
            fault,
            Fault::TlsExpected(_)
                | Fault::NotKafka(_)
                | Fault::Controller(_)
                | Fault::Unsupported(..)
                | Fault::TooOld(..)
        )
}

fn failure(fault: Fault) -> Error {
    match fault {
        Fault::Kafka(ProducerFenced | InvalidProducerEpoch) => {
            Error::outage("Kafka has fenced this relay: another took over, or its transaction timed out")
        }
        Fault::Kafka(TransactionalIdAuthorizationFailed | TopicAuthorizationFailed) => Error::setup(format!(
            "Kafka denies access to the checkpoint topic or the transactional id, whose names begin {PREFIX}; grant \
             what `hopline doctor --for outbox` prints"
        )),
        Fault::Kafka(InvalidTransactionTimeout) => {
            Error::setup("Kafka allows no transaction of 10 s; raise transaction.max.timeout.ms on the brokers")
        }
        fault if is_mistake(&fault) => Error::setup(format!("Kafka: {fault}")),
        fault => Error::outage(format!("Kafka: {fault}")),
    }
}

impl<'a> Producer<'a> {
    pub fn new(
        brokers: Brokers,
        name: String,
        (partitioner, stamper): (Partitioner, Option<Stamper>),
        options: &'a RelayOptions,
        metrics: &'a Metrics,
    ) -> Producer<'a> {
        let codec = match options.compression {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip,
            Compression::Snappy => Codec::Snappy,
            Compression::Lz4 => Codec::Lz4,
            Compression::Zstd => Codec::Zstd,
        };
        Producer {
            brokers: Arc::new(brokers),
            name,
            transactor: None,
            topics: Topics::default(),
            packer: Packer { partitioner, codec, stamper },
            options,
            metrics,
            room_bytes: *ROOM_BYTES.start(),
            turn: 0,
        }
    }

    fn flaws(&self, events: &[&Event]) -> Vec<Flaw> {
        let mut list = HeaderList::default();
        let flaws = events.iter().enumerate().filter_map(|(index, event)| {
            let record = match &event.record {
                Ok(record) => record,
                Err(cause) => return Some(Flaw { index, cause: cause.clone(), is_final: true }),
            };
            let topic = self.topics.get(&record.topic);
            match &topic.partitions {
                Ok(_) => self.packer.flaw(record, topic, &mut list).map(|cause| Flaw { index, cause, is_final: true }),
                Err(cause) => {
                    let is_final = topic.closed_since.is_some_and(|since| since.elapsed() >= self.options.topic_grace);
                    Some(Flaw { index, cause: cause.clone(), is_final })
                }
            }
        });
        flaws.collect()
    }

    async fn transact(&mut self, mut queues: Queues<'_>, checkpoint: &Checkpoint) -> Result<Outcome, Fault> {
        let Producer { transactor, topics, name, .. } = self;
        let transactor = transactor.as_mut().expect("it has fenced");
        match transactor.begin(queues.keys().copied().chain([(&**name, 0)])).await? {
            Ok(()) => {}
            Err((topic, fault)) if topic == *name => return Err(fault),
            Err((topic, fault)) => {
                topics.refused(&topic, &fault);
                return Ok(Outcome::Aborted(None));
            }
        }
        while !queues.is_empty() {
            let (mut about, mut round) = (Vec::new(), Vec::new());
            queues.retain(|&(topic, partition), queue| {
                if let Some(packed) = queue.pop_front() {
                    about.push((topic, packed.rows, packed.batch.payload_bytes()));
                    round.push(Outgoing { topic, partition, batch: packed.batch });
                }
                !queue.is_empty()
            });
            for ((topic, rows, bytes), outcome) in about.into_iter().zip(transactor.write(round).await) {
                let Err(fault) = outcome else {
                    topics.written(topic);
                    continue;
                };
                let refusal = match &fault {
                    Fault::Kafka(MessageTooLarge | RecordListTooLarge) if rows.start() != rows.end() => {
                        topics.shrink_batches(topic, bytes);
                        Some(String::new())
                    }
                    Fault::Kafka(MessageTooLarge | RecordListTooLarge) => Some(format!(
                        "it is too large: {bytes} bytes, which the max.message.bytes of {topic} does not allow"
                    )),
                    Fault::Kafka(InvalidTimestamp) => Some(format!(
                        "{topic} refuses its timestamp; see message.timestamp.before.max.ms and message.timestamp.after.max.ms"
                    )),
                    Fault::Kafka(InvalidRecord | PolicyViolation) => {
                        Some(format!("{topic} refuses it as invalid, as a compacted topic does a record with no key"))
                    }
                    Fault::Kafka(InvalidTopicException) => Some(format!("{topic} is one of Kafka's own topics")),
                    fault if fault.concerns_topic() => {
                        topics.refused(topic, fault);
                        None
                    }
                    _ => return Err(fault),
                };
                return transactor.abort().await.map(|()| Outcome::Aborted(refusal.map(|cause| (rows, cause))));
            }
        }
        // Only now, so that no transaction, however it is cut short, has the checkpoint without the events.
        let mut batch = BatchBuilder::new(0);
        batch.push(clock_ms(), Some(CHECKPOINT_KEY), Some(checkpoint.encode().as_bytes()), &[]);
        transactor
            .write(vec![Outgoing { topic: name, partition: 0, batch }])
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        transactor.commit().await.map(|()| Outcome::Committed)
    }
}

impl Sink<Event> for Producer<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    async fn create_checkpoint_topic(&mut self) -> Result<()> {
        create_checkpoint_topic(&self.brokers, &self.name).await?;
        self.brokers.partitions_of(&self.name).await.map(drop).map_err(failure)
    }

    async fn fence(&mut self) -> Result<()> {
        let fenced = Transactor::fence(self.brokers.clone(), &self.name, TRANSACTION_TIMEOUT).await;
        self.transactor = Some(fenced.map_err(failure)?);
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        let name = &self.name;
        match self.brokers.partitions_of(name).await {
            Err(Fault::Kafka(UnknownTopicOrPartition)) => return Ok(None),
            result => drop(result.map_err(failure)?),
        }
        let value = self.brokers.latest(name, 0, CHECKPOINT_KEY).await.map_err(|fault| match fault {
            Fault::Undecided(_) => Error::outage(format!("cannot read the checkpoint in {name}: {fault}")),
            fault => failure(fault),
        })?;
        let checkpoint = value.map(|value| Checkpoint::decode(&value)).transpose();
        checkpoint.map_err(|why| Error::setup(format!("the checkpoint in {name} {why}")))
    }

    fn room(&self) -> Room {
        Room { rows: self.options.batch_rows.max(1), bytes: self.room_bytes }
    }

    async fn check(&mut self, events: &[&Event]) -> Result<Vec<Flaw>> {
        self.metrics.holds(events.first().and_then(|event| event.origin_ms()));
        self.topics.learn(&self.brokers, &topics_of(events.iter().copied()), false).await?;
        let flaws = self.flaws(events);
        let doubted = topics_of(flaws.iter().map(|flaw| events[flaw.index]));
        let has_news = self.topics.learn(&self.brokers, &doubted, true).await?;
        Ok(if has_news { self.flaws(events) } else { flaws })
    }

    async fn commit(&mut self, events: &[&Event], checkpoint: &Checkpoint) -> Result<Outcome> {
        let start = Instant::now();
        self.turn = self.turn.wrapping_add(1);
        let queues = self.packer.pack(events, &self.topics, self.turn, clock_ms());
        let outcome = self.transact(queues, checkpoint).await.map_err(failure)?;
        let (time, bytes) = (start.elapsed(), events.iter().map(|event| event.bytes()).sum::<usize>());
        if outcome == Outcome::Committed {
            self.metrics.committed(events.len(), time);
        }
        if time > TRANSACTION_TIMEOUT / 4 {
            self.room_bytes = (self.room_bytes / 2).max(*ROOM_BYTES.start());
        } else if time < TRANSACTION_TIMEOUT / 16 {
            self.room_bytes = self.room_bytes.max(bytes.saturating_mul(4)).min(*ROOM_BYTES.end());
        }
        Ok(outcome)
    }
}

fn topics_of<'e>(events: impl Iterator<Item = &'e Event>) -> Vec<&'e Arc<str>> {
    let mut topics = Vec::from_iter(events.filter_map(|event| Some(&event.record.as_ref().ok()?.topic)));
    topics.dedup();
    Vec::from_iter(HashSet::from_iter(topics))
}
