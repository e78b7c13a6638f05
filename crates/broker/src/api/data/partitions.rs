//! DeleteRecords (key 21) and DescribeProducers (key 61).

use std::collections::HashSet;
use std::ops::RangeInclusive;

use hopline_segment::ProducerEntry;
use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kafka_protocol::messages::*;

use crate::api::{Call, Handle};

impl Handle for DeleteRecordsRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;

    async fn handle(self, call: &Call) -> DeleteRecordsResponse {
        let store = &mut call.node.lock().store;
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let start = store.delete_records(&topic.name, asked.partition_index, asked.offset);
                DeleteRecordsPartitionResult::default()
                    .with_partition_index(asked.partition_index)
                    .with_low_watermark(start.unwrap_or(-1))
                    .with_error_code(start.err().map_or(0, |error| error.code()))
            });
            DeleteRecordsTopicResult::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        DeleteRecordsResponse::default().with_topics(topics.collect())
    }
}

impl Handle for DescribeProducersRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;

    async fn handle(self, call: &Call) -> DescribeProducersResponse {
        let (store, mut seen) = (&call.node.lock().store, HashSet::new());
        let topics = self.topics.iter().map(|topic| {
            let indexes = topic.partition_indexes.iter().filter(|&&index| seen.insert((&topic.name, index)));
            let partitions = indexes.map(|&index| {
                let answer = PartitionResponse::default().with_partition_index(index);
                match store.log(&topic.name, index) {
                    Ok(log) => answer.with_active_producers(log.producers().iter().map(describe).collect()),
                    Err(error) => answer.with_error_code(error.code()),
                }
            });
            TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        DescribeProducersResponse::default().with_topics(topics.collect())
    }
}

fn describe(producer: &ProducerEntry) -> ProducerState {
    ProducerState::default()
        .with_producer_id(producer.producer_id.into())
        .with_producer_epoch(producer.epoch.into())
        .with_last_sequence(producer.last_sequence)
        .with_last_timestamp(producer.timestamp)
        .with_coordinator_epoch(producer.coordinator_epoch)
        .with_current_txn_start_offset(producer.open_from)
}
