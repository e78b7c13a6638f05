//! A service on librdkafka that a test moves one call at a time, on a clock of the test's choosing.

use std::num::NonZeroU64;
use std::time::Duration;

use hopline_isotope::format::{Consume, Context, Hop, MARKER_TOPIC, Position, TraceHeaders, TraceId};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::clients::delivered;
use crate::{PATIENCE, Scope, wait_for};

/// The pipeline of every trace that a [`Service`] starts.
pub const PIPELINE: &str = "orders";

/// A record about to be sent, as sent, or as read.
#[derive(Clone, Debug)]
pub struct Record {
    /// Without the scope's prefix.
    pub topic: String,
    pub partition: i32,
    /// -1 until it is sent.
    pub offset: i64,
    /// Its timestamp, and the time of its hop.
    pub time_ms: i64,
    /// An empty key or value is sent as null.
    pub key: Vec<u8>,
    pub value: String,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// The record keyed `order-NUMBER`.
    pub fn order(number: usize, topic: &str, partition: i32, time_ms: i64) -> Record {
        Record {
            topic: topic.to_owned(),
            partition,
            offset: -1,
            time_ms,
            key: format!("order-{number}").into(),
            value: format!(r#"{{"order":{number}}}"#),
            headers: Vec::new(),
        }
    }

    /// A copy, headers and all, for the same partition of `topic`, `delay_ms` later.
    pub fn onto(&self, topic: &str, delay_ms: i64) -> Record {
        Record { topic: topic.to_owned(), offset: -1, time_ms: self.time_ms + delay_ms, ..self.clone() }
    }

    pub fn bare(self) -> Record {
        Record { headers: Vec::new(), ..self }
    }

    pub fn key_text(&self) -> String {
        String::from_utf8_lossy(&self.key).into_owned()
    }

    /// The text of `x-isotope-trace-id`.
    pub fn trace_id(&self) -> Option<String> {
        let (_, value) = self.headers.iter().rfind(|(name, _)| name == "x-isotope-trace-id")?;
        String::from_utf8(value.clone()?).ok()
    }

    fn trace_headers(&self) -> TraceHeaders<'_> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())).collect()
    }
}

/// Its group has its name. Dropping it leaves the group.
pub struct Service {
    scope: Scope,
    pub name: String,
    traced: bool,
    producer: FutureProducer,
    consumer: Option<BaseConsumer>,
}

impl Service {
    pub(crate) fn new(scope: Scope, name: &str) -> Service {
        let producer = scope.kafka.producer(&[("compression.type", "gzip")]);
        Service { scope, name: name.to_owned(), traced: true, producer, consumer: None }
    }

    /// Without tracing it writes no headers and no markers.
    pub fn traced(self, traced: bool) -> Service {
        Service { traced, ..self }
    }

    pub fn transactional(self, id: &str) -> Service {
        let settings = [("compression.type", "gzip")];
        Service { producer: self.scope.kafka.transactional_producer_with(&self.scope.name(id), &settings), ..self }
    }

    /// Joins its group, with these consumer settings.
    pub fn subscribed(self, topic: &str, settings: &[(&str, &str)]) -> Service {
        let consumer = self.scope.kafka.consumer(&self.scope.name(&self.name), settings);
        consumer.subscribe(&[&self.scope.name(topic)]).expect("subscribe");
        Service { consumer: Some(consumer), ..self }
    }

    /// Takes the first `partitions` of `topic` without joining its group.
    pub fn assigned(self, topic: &str, partitions: i32) -> Service {
        let consumer = self.scope.kafka.consumer(&self.scope.name(&self.name), &[]);
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.scope.name(topic), 0, partitions - 1);
        consumer.assign(&list).expect("assign");
        Service { consumer: Some(consumer), ..self }
    }

    pub fn consumer(&self) -> &BaseConsumer {
        self.consumer.as_ref().expect("a service that reads")
    }

    /// Waits for the next record.
    pub fn receive(&self) -> Record {
        // An error here is a retry that librdkafka reports on its way.
        let message = wait_for("a record", || self.consumer().poll(Duration::from_secs(1))?.ok());
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Record {
            topic: self.scope.short(message.topic()).to_owned(),
            partition: message.partition(),
            offset: message.offset(),
            time_ms: message.timestamp().to_millis().expect("a timestamp"),
            key: message.key().unwrap_or_default().to_vec(),
            value: String::from_utf8_lossy(message.payload().unwrap_or_default()).into_owned(),
            headers: headers.map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec))).collect(),
        }
    }

    /// Queues the consume marker for `input`, if it and the service are traced. See [`Scope::flush_markers`].
    pub fn mark(&self, input: &Record, time_ms: i64) -> bool {
        let name = self.scope.name(&self.name);
        let position =
            Position { topic: self.scope.name(&input.topic).into(), partition: input.partition, offset: input.offset };
        let consume = Consume { service: &name, position, group: Some(&name), fetched_only: false };
        let Some(headers) = input.trace_headers().marker(&consume).filter(|_| self.traced) else {
            return false;
        };
        let topic = self.scope.name(MARKER_TOPIC);
        let headers = owned_headers(headers.iter().map(|(name, value)| (*name, Some(&value[..]))));
        let marker = FutureRecord::<(), ()>::to(&topic).timestamp(time_ms).headers(headers);
        self.scope.markers.send_result(marker).map_err(|(error, _)| error).expect("room for a marker");
        true
    }

    /// Replaces the headers of `record` by those of this service's hop: on the trace that they name, else a new one.
    pub fn stamp(&self, record: Record) -> Record {
        if !self.traced {
            return record.bare();
        }
        let service = self.scope.name(&self.name);
        let mut context = record.trace_headers().context();
        if context.is_none() {
            context = Context::start(TraceId::new(record.time_ms, rand::random()), record.time_ms, &service, PIPELINE);
        }
        let hop =
            Hop { service: service.into(), topic: self.scope.name(&record.topic).into(), time_ms: record.time_ms };
        let headers = context.stamp(&hop, rand::random::<NonZeroU64>());
        Record { headers: headers.into_iter().map(|(name, value)| (name.to_owned(), Some(value))).collect(), ..record }
    }

    /// Stamps and sends.
    pub fn send(&self, record: Record) -> Record {
        self.send_as_is(self.stamp(record))
    }

    /// As [`Service::send`], but waits for the brokers only at the end.
    pub fn send_all(&self, records: impl IntoIterator<Item = Record>) -> Vec<Record> {
        let stamped = records.into_iter().map(|record| self.stamp(record));
        let queued: Vec<_> = stamped.map(|record| (self.enqueue(&record), record)).collect();
        queued.into_iter().map(|(pending, record)| Record { offset: delivered(pending).1, ..record }).collect()
    }

    pub fn send_as_is(&self, record: Record) -> Record {
        Record { offset: delivered(self.enqueue(&record)).1, ..record }
    }

    fn enqueue(&self, record: &Record) -> DeliveryFuture {
        let topic = self.scope.name(&record.topic);
        let headers = owned_headers(record.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())));
        let mut outgoing =
            FutureRecord::to(&topic).partition(record.partition).timestamp(record.time_ms).headers(headers);
        outgoing.key = Some(&record.key).filter(|key| !key.is_empty());
        outgoing.payload = Some(&record.value).filter(|value| !value.is_empty());
        self.producer.send_result(outgoing).map_err(|(error, _)| error).expect("room in the producer's queue")
    }

    pub fn begin(&self) {
        self.producer.begin_transaction().expect("begin");
    }

    pub fn abort(&self) {
        self.producer.abort_transaction(PATIENCE).expect("abort");
    }

    /// Commits the transaction, and in it the offset after `input`, if any.
    pub fn commit_transaction(&self, input: Option<&Record>) {
        if let Some(input) = input {
            let group = self.consumer().group_metadata().expect("group metadata");
            self.producer.send_offsets_to_transaction(&self.after(input), &group, PATIENCE).expect("send offsets");
        }
        self.producer.commit_transaction(PATIENCE).expect("commit");
    }

    /// Commits the offset after `input`, outside any transaction.
    pub fn commit(&self, input: &Record) {
        self.consumer().commit(&self.after(input), CommitMode::Sync).expect("commit");
    }

    fn after(&self, input: &Record) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.scope.name(&input.topic), input.partition, Offset::Offset(input.offset + 1))
            .expect("offset");
        list
    }
}

pub(crate) fn owned_headers<'a>(headers: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>) -> OwnedHeaders {
    headers.fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value }))
}
