//! Produce (key 0). Version 12 would tell clients that the broker adds partitions to transactions by itself.

use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use hopline_wire::{BatchHeader, Codec};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::outcome;
use crate::api::{Call, Handle};
use crate::node::State;
use crate::store::{Appended, Denied, Producer};

impl Handle for ProduceRequest {
    /// Like Kafka 4, this lists versions 0 to 2 and closes a connection that uses them: older librdkafka sends gzip,
    /// snappy and lz4 only to a broker that lists version 0.
    const SERVED: RangeInclusive<i16> = 0..=11;

    async fn handle(self, call: &Call) -> ProduceResponse {
        let topics = self.topic_data.iter().map(|topic| {
            let partitions = topic.partition_data.iter().map(|data| {
                let appended = append(&self, &topic.name, data, call);
                if let (0, Err(denied)) = (self.acks, &appended) {
                    let (topic, index) = (topic.name.as_str(), data.index);
                    tracing::warn!("dropped a batch sent with acks=0 to {topic:?} {index}: {}", denied.message);
                }
                let (code, message) = outcome(&appended);
                let appended = appended.unwrap_or(Appended { base_offset: -1, append_ms: -1, log_start: -1 });
                PartitionProduceResponse::default()
                    .with_index(data.index)
                    .with_error_code(code)
                    .with_error_message(message)
                    .with_base_offset(appended.base_offset)
                    .with_log_append_time_ms(appended.append_ms)
                    .with_log_start_offset(appended.log_start)
            });
            TopicProduceResponse::default().with_name(topic.name.clone()).with_partition_responses(partitions.collect())
        });
        ProduceResponse::default().with_responses(topics.collect())
    }

    fn wants_answer(&self) -> bool {
        self.acks != 0
    }
}

fn append(request: &ProduceRequest, topic: &str, data: &PartitionProduceData, call: &Call) -> Result<Appended, Denied> {
    if !(-1..=1).contains(&request.acks) {
        return Err(Denied::new(ResponseError::InvalidRequiredAcks, "acks must be 0, 1 or -1"));
    }
    let State { store, transactions, .. } = &mut *call.node.lock();
    let vet = |batch: &BatchHeader| {
        if batch.codec() == Codec::Zstd && call.version < 7 {
            return Err(Denied::new(ResponseError::UnsupportedCompressionType, "zstd needs version 7 of Produce"));
        }
        if !batch.is_transactional() {
            return Ok(());
        }
        let id = request.transactional_id.as_ref().map(|id| id.as_str());
        let producer = Producer { id: batch.producer_id(), epoch: batch.producer_epoch() };
        transactions.verify(id, producer, topic, data.index).map_err(|error| match error {
            ResponseError::InvalidTxnState if call.version >= 11 => ResponseError::TransactionAbortable.into(),
            error => error.into(),
        })
    };
    store.produce(topic, data.index, data.records.as_deref().unwrap_or_default(), clock_ms(), vet)
}
