//! ListTransactions (key 66) and DescribeTransactions (key 65). An id named twice is answered once.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use hopline_segment::internal::{TransactionState, TransactionValue};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState as Described};
use kafka_protocol::messages::list_transactions_response::TransactionState as Listed;
use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest, ListTransactionsResponse,
    TopicName, TransactionalId,
};

use crate::api::{Call, Handle};

impl Handle for ListTransactionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;

    async fn handle(self, call: &Call) -> ListTransactionsResponse {
        let states: HashSet<_> = self.state_filters.iter().map(|name| name.as_str()).collect();
        let producers: HashSet<_> = self.producer_id_filters.iter().map(|id| id.0).collect();
        let now_ms = clock_ms();
        let passes = |value: &TransactionValue| {
            (states.is_empty() || states.contains(value.state.name()))
                && (producers.is_empty() || producers.contains(&value.producer_id))
                && (self.duration_filter < 0 || value.started_ms < now_ms - self.duration_filter)
        };
        let state = call.node.lock();
        let listed = state.transactions.iter().filter(|(_, value)| passes(value)).map(|(id, value)| {
            Listed::default()
                .with_transactional_id(TransactionalId(id.clone().into()))
                .with_producer_id(value.producer_id.into())
                .with_transaction_state(value.state.name().into())
        });
        let unknown = self.state_filters.iter().filter(|name| TransactionState::from_name(name).is_none());
        ListTransactionsResponse::default()
            .with_unknown_state_filters(unknown.cloned().collect())
            .with_transaction_states(listed.collect())
    }
}

impl Handle for DescribeTransactionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;

    async fn handle(self, call: &Call) -> DescribeTransactionsResponse {
        let state = call.node.lock();
        let mut seen = HashSet::new();
        let described = self.transactional_ids.into_iter().filter(|id| seen.insert(id.clone())).map(|id| {
            let described = match state.transactions.get(&id) {
                Some(value) => describe(value),
                None if id.is_empty() => Described::default().with_error_code(ResponseError::InvalidRequest.code()),
                None => Described::default().with_error_code(ResponseError::TransactionalIdNotFound.code()),
            };
            described.with_transactional_id(id)
        });
        DescribeTransactionsResponse::default().with_transaction_states(described.collect())
    }
}

fn describe(value: &TransactionValue) -> Described {
    let partitions = Vec::from_iter(&value.partitions);
    let topics = partitions.chunk_by(|a, b| a.0 == b.0).map(|of_topic| {
        let topic = TopicData::default().with_topic(TopicName(of_topic[0].0.clone().into()));
        topic.with_partitions(of_topic.iter().map(|(_, index)| *index).collect())
    });
    Described::default()
        .with_transaction_state(value.state.name().into())
        .with_transaction_timeout_ms(value.timeout_ms)
        .with_transaction_start_time_ms(value.started_ms)
        .with_producer_id(value.producer_id.into())
        .with_producer_epoch(value.producer_epoch)
        .with_topics(topics.collect())
}
