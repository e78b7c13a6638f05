//! InitProducerId (key 22), AddPartitionsToTxn (key 24), AddOffsetsToTxn (key 25) and EndTxn (key 26).

use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use hopline_wire::Marker;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse,
};

use crate::api::{Call, Handle};
use crate::journal::{Outcome, code, unavailable};
use crate::node::State;
use crate::store::{OFFSETS_TOPIC, Producer, Store, TRANSACTIONS_TOPIC};
use crate::transactions::Init;

const INIT_FENCED_SINCE: i16 = 4;
const FENCED_SINCE: i16 = 2;

impl Handle for InitProducerIdRequest {
    const SERVED: RangeInclusive<i16> = 0..=4;

    async fn handle(self, call: &Call) -> InitProducerIdResponse {
        let State { store, groups, transactions } = &mut *call.node.lock();
        let claimed = match (self.producer_id.0, self.producer_epoch) {
            (-1, -1) => Ok(None),
            (-1, _) | (_, -1) => Err(ResponseError::InvalidRequest),
            (id, epoch) => Ok(Some(Producer { id, epoch })),
        };
        let outcome = claimed.and_then(|claimed| match &self.transactional_id {
            Some(id) => {
                let init = Init { id, timeout_ms: self.transaction_timeout_ms, claimed };
                transactions.init(store, groups, init, clock_ms())
            }
            None => Ok(Producer { id: store.next_producer_id().map_err(unavailable)?, epoch: 0 }),
        });
        let producer = outcome.unwrap_or(Producer { id: -1, epoch: -1 });
        InitProducerIdResponse::default()
            .with_error_code(code_for(outcome, call.version >= INIT_FENCED_SINCE))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
    }
}

impl Handle for AddPartitionsToTxnRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;

    /// Adds all of the partitions or none.
    async fn handle(self, call: &Call) -> AddPartitionsToTxnResponse {
        let State { store, transactions, .. } = &mut *call.node.lock();
        let producer = Producer { id: self.v3_and_below_producer_id.0, epoch: self.v3_and_below_producer_epoch };
        let topics = &self.v3_and_below_topics;
        let asked = || topics.iter().flat_map(|t| t.partitions.iter().map(|&index| (t.name.as_str(), index)));
        let added = if asked().all(|(topic, index)| writable(store, topic, index).is_ok()) {
            let partitions = asked().map(|(topic, index)| (topic.to_owned(), index)).collect();
            transactions.add(store, &self.v3_and_below_transactional_id, producer, partitions, clock_ms())
        } else {
            Err(ResponseError::OperationNotAttempted)
        };
        let results = topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|&index| {
                let code = code_for(writable(store, &topic.name, index).and(added), call.version >= FENCED_SINCE);
                AddPartitionsToTxnPartitionResult::default().with_partition_index(index).with_partition_error_code(code)
            });
            let result = AddPartitionsToTxnTopicResult::default().with_name(topic.name.clone());
            result.with_results_by_partition(results.collect())
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
    }
}

fn writable(store: &Store, topic: &str, partition: i32) -> Outcome {
    match topic {
        OFFSETS_TOPIC | TRANSACTIONS_TOPIC => Err(ResponseError::TopicAuthorizationFailed),
        _ if store.has_partition(topic, partition) => Ok(()),
        _ => Err(ResponseError::UnknownTopicOrPartition),
    }
}

impl Handle for AddOffsetsToTxnRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;

    async fn handle(self, call: &Call) -> AddOffsetsToTxnResponse {
        let State { store, transactions, .. } = &mut *call.node.lock();
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let partitions = [(OFFSETS_TOPIC.to_owned(), 0)].into();
        let outcome = transactions.add(store, &self.transactional_id, producer, partitions, clock_ms());
        AddOffsetsToTxnResponse::default().with_error_code(code_for(outcome, call.version >= FENCED_SINCE))
    }
}

impl Handle for EndTxnRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;

    async fn handle(self, call: &Call) -> EndTxnResponse {
        let State { store, groups, transactions } = &mut *call.node.lock();
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let marker = if self.committed { Marker::Commit } else { Marker::Abort };
        let outcome = transactions.end(store, groups, &self.transactional_id, producer, marker, clock_ms());
        EndTxnResponse::default().with_error_code(code_for(outcome, call.version >= FENCED_SINCE))
    }
}

/// Older versions say "fenced" with another code.
fn code_for<T>(outcome: Outcome<T>, knows_fenced: bool) -> i16 {
    match outcome {
        Err(ResponseError::ProducerFenced) if !knows_fenced => ResponseError::InvalidProducerEpoch.code(),
        outcome => code(&outcome),
    }
}
