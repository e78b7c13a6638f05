//! Topics and their batches.

use hopline_wire::{BatchBuilder, batches};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, ListOffsetsRequest, MetadataRequest, ProduceRequest,
};

use super::{Raw, Writer, error_name, text};
use crate::{now_ms, unique, wait_for};

/// The versions that are used.
pub const PRODUCE: i16 = 7;
pub const FETCH: i16 = 11;

pub fn filled(mut batch: BatchBuilder, records: usize) -> Vec<u8> {
    for _ in 0..records {
        batch.push(now_ms(), None, Some(b"value"), &[]);
    }
    batch.build()
}

/// A batch with no producer id.
pub fn plain(records: usize) -> Vec<u8> {
    filled(BatchBuilder::new(0), records)
}

/// A batch of a transaction.
pub fn data(writer: &Writer, sequence: i32, records: usize) -> Vec<u8> {
    let batch = BatchBuilder::new(0).transactional(writer.id, writer.epoch);
    filled(batch.producer(writer.id, writer.epoch, sequence), records)
}

pub fn produce_request(topic: &str, transaction: Option<&str>, batch: Vec<u8>) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(batch.into()));
    let topic = TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![partition]);
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000);
    request.with_transactional_id(transaction.map(text)).with_topic_data(vec![topic])
}

/// It does not wait.
pub fn fetch_request(topic: &str, offset: i64, committed: bool) -> FetchRequest {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(16 << 20);
    let topic = FetchTopic::default().with_topic(text(topic)).with_partitions(vec![partition]);
    FetchRequest::default().with_isolation_level(committed.into()).with_topics(vec![topic])
}

pub fn list_request(topic: &str, partition: i32, timestamp: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

impl Raw {
    pub fn create_topic(&mut self, name: &str, partitions: i32, replicas: i16) -> i16 {
        let topic = CreatableTopic::default().with_name(text(name)).with_num_partitions(partitions);
        let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(replicas)]);
        self.call(&request, 4).topics[0].error_code
    }

    /// A topic with a name of its own, ready for use.
    pub fn new_topic(&mut self, partitions: i32) -> String {
        let topic = unique("topic");
        assert_eq!(error_name(self.create_topic(&topic, partitions, 1)), "None");
        self.await_leader(&topic, partitions);
        topic
    }

    pub fn await_leader(&mut self, topic: &str, partitions: i32) {
        wait_for("a leader", || (0..partitions).all(|each| self.list_offset(topic, each, -1).0 == 0).then_some(()));
    }

    pub fn delete_topic(&mut self, name: &str) -> i16 {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text(name)]).with_timeout_ms(60_000);
        self.call(&request, 3).responses[0].error_code
    }

    pub fn metadata(&mut self, topic: &str, create: bool) -> MetadataResponseTopic {
        let topics = vec![MetadataRequestTopic::default().with_name(Some(text(topic)))];
        let request = MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(create);
        self.call(&request, 8).topics.remove(0)
    }

    /// The error code and the base offset.
    pub fn try_produce(&mut self, topic: &str, transaction: Option<&str>, batch: Vec<u8>) -> (i16, i64) {
        let answer = self.call(&produce_request(topic, transaction, batch), PRODUCE);
        let result = &answer.responses[0].partition_responses[0];
        (result.error_code, result.base_offset)
    }

    #[track_caller]
    pub fn produce(&mut self, topic: &str, transaction: Option<&str>, batch: Vec<u8>) -> i64 {
        let (code, offset) = self.try_produce(topic, transaction, batch);
        assert_eq!(error_name(code), "None");
        offset
    }

    pub fn fetch(&mut self, topic: &str, offset: i64, committed: bool) -> PartitionData {
        self.call(&fetch_request(topic, offset, committed), FETCH).responses.remove(0).partitions.remove(0)
    }

    /// The error code and the offset. The timestamp -1 asks for the end, and -2 for the start.
    pub fn list_offset(&mut self, topic: &str, partition: i32, timestamp: i64) -> (i16, i64) {
        let result = &self.call(&list_request(topic, partition, timestamp), 5).topics[0].partitions[0];
        (result.error_code, result.offset)
    }

    /// A partition of one segment in words: `data 0-4 a/0, Abort 5 a/1; high 6, stable 6, aborted a from 0`.
    ///
    /// Producer ids become letters, with the epoch after the slash. A producer's adjoining batches are one entry.
    pub fn log(&mut self, topic: &str) -> String {
        let (all, committed) = (self.fetch(topic, 0, false), self.fetch(topic, 0, true));
        let mut ids = Vec::new();
        let mut letter = |id: i64| {
            if !ids.contains(&id) {
                ids.push(id);
            }
            char::from(b'a' + ids.iter().take_while(|known| **known != id).count() as u8)
        };
        let stored = all.records.unwrap_or_default();
        let stored = Vec::from_iter(batches(&stored).map(|batch| batch.expect("a whole batch")));
        stored.iter().for_each(|batch| batch.verify().expect("a right checksum"));
        let runs = stored.chunk_by(|a, b| {
            (a.producer_id(), a.producer_epoch(), a.last_offset() + 1)
                == (b.producer_id(), b.producer_epoch(), b.base_offset())
                && !(a.is_control() || b.is_control())
        });
        let entries = Vec::from_iter(runs.map(|run| {
            let (first, last) = (run[0].base_offset(), run[run.len() - 1].last_offset());
            let producer = match run[0].producer_id() {
                -1 => "none".to_owned(),
                id => format!("{}/{}", letter(id), run[0].producer_epoch()),
            };
            match run[0].marker().expect("a sound marker") {
                Some(marker) => format!("{marker:?} {first} {producer}"),
                None => format!("data {first}-{last} {producer}"),
            }
        }));
        let stable = committed.last_stable_offset;
        let mut log = format!("{}; high {}, stable {stable}", entries.join(", "), all.high_watermark);
        for aborted in committed.aborted_transactions.unwrap_or_default() {
            log += &format!(", aborted {} from {}", letter(aborted.producer_id.0), aborted.first_offset);
        }
        if batches(&committed.records.unwrap_or_default()).flatten().any(|batch| batch.last_offset() >= stable) {
            log += ", and read_committed is sent more";
        }
        log
    }
}
