//! The transaction coordinator.

use hopline_wire::Marker;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    FindCoordinatorRequest, InitProducerIdRequest, InitProducerIdResponse, TxnOffsetCommitRequest,
};

use super::{Raw, error_name, text};
use crate::{unique, wait_for};

/// A transactional producer.
#[derive(Clone)]
pub struct Writer {
    pub name: String,
    pub id: i64,
    pub epoch: i16,
}

impl Writer {
    pub fn add_partition(&self, topic: &str) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default().with_name(text(topic)).with_partitions(vec![0]);
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.name))
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic])
    }

    pub fn add_group(&self, group: &str) -> AddOffsetsToTxnRequest {
        let request = AddOffsetsToTxnRequest::default().with_transactional_id(text(&self.name));
        request.with_producer_id(self.id.into()).with_producer_epoch(self.epoch).with_group_id(text(group))
    }

    pub fn commit_offset(&self, group: &str, topic: &str, offset: i64) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default().with_transactional_id(text(&self.name));
        let request = request.with_producer_id(self.id.into()).with_producer_epoch(self.epoch);
        request.with_group_id(text(group)).with_topics(vec![topic])
    }

    pub fn end(&self, marker: Marker) -> EndTxnRequest {
        let request = EndTxnRequest::default().with_transactional_id(text(&self.name));
        request
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(marker == Marker::Commit)
    }
}

impl Raw {
    /// Kafka creates its internal topics on first use, and is then a while loading them.
    pub fn await_coordinators(&mut self) {
        let name = &unique("first");
        wait_for("the coordinators", || {
            let find = |kind| FindCoordinatorRequest::default().with_key(text(name)).with_key_type(kind);
            let found = [0, 1].map(|kind| self.call(&find(kind), 2).error_code) == [0, 0];
            let ready = found && self.committed(name, name, false).is_ok();
            (ready && self.try_init(Some(name), 60_000).error_code == 0).then_some(())
        });
    }

    pub fn try_init(&mut self, name: Option<&str>, timeout_ms: i32) -> InitProducerIdResponse {
        let request = InitProducerIdRequest::default().with_transactional_id(name.map(text));
        self.call(&request.with_transaction_timeout_ms(timeout_ms), 4)
    }

    /// Fences any earlier producer of that name.
    pub fn init(&mut self, name: &str) -> Writer {
        let answer = wait_for("a producer id", || {
            let answer = self.try_init(Some(name), 600_000);
            let passing = [ResponseError::ConcurrentTransactions, ResponseError::CoordinatorLoadInProgress];
            passing.iter().all(|error| error.code() != answer.error_code).then_some(answer)
        });
        assert_eq!(error_name(answer.error_code), "None");
        Writer { name: name.to_owned(), id: answer.producer_id.0, epoch: answer.producer_epoch }
    }

    /// A new producer, whose transaction holds `topic`.
    pub fn begin(&mut self, name: &str, topic: &str) -> Writer {
        let writer = self.init(name);
        assert_eq!(error_name(self.add_partition(&writer, topic)), "None");
        writer
    }

    pub fn add_partition(&mut self, writer: &Writer, topic: &str) -> i16 {
        let answer = self.call(&writer.add_partition(topic), 3);
        answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
    }

    pub fn add_group(&mut self, writer: &Writer, group: &str) -> i16 {
        self.call(&writer.add_group(group), 3).error_code
    }

    pub fn commit_in(&mut self, writer: &Writer, group: &str, topic: &str, offset: i64) -> i16 {
        self.call(&writer.commit_offset(group, topic, offset), 3).topics[0].partitions[0].error_code
    }

    /// Also waits for the markers.
    pub fn try_end(&mut self, writer: &Writer, marker: Marker) -> i16 {
        let code = self.call(&writer.end(marker), 3).error_code;
        self.settled(&writer.name);
        code
    }

    #[track_caller]
    pub fn end(&mut self, writer: &Writer, marker: Marker) {
        assert_eq!(error_name(self.try_end(writer, marker)), "None");
    }

    pub fn transaction(&mut self, name: &str) -> TransactionState {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(name)]);
        self.call(&request, 0).transaction_states.remove(0)
    }

    /// Waits until a transaction that has been decided has all its markers.
    pub fn settled(&mut self, name: &str) {
        wait_for("the markers", || (!self.transaction(name).transaction_state.starts_with("Prepare")).then_some(()));
    }
}
