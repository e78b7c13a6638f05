//! The steps of producers, which all use one transactional id.

use hopline_segment::internal::TransactionRecord;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;

use super::{World, or_error, outcomes};
use crate::journal::{self, code};
use crate::store::{Producer, TRANSACTIONS_TOPIC};

impl World {
    pub fn producer_step(&mut self, who: &str, verb: &str, rest: &[&str]) -> String {
        let producer = self.producers.get(who).copied().unwrap_or(Producer { id: 1 << 40, epoch: 0 });
        let (id, producer_id, epoch) = (TransactionalId(self.name.clone()), ProducerId(producer.id), producer.epoch);
        match (verb, rest) {
            // With a timeout in seconds, or as who another producer is.
            ("init", how) => {
                let claimed = how.first().and_then(|name| self.producers.get(*name));
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(id))
                    .with_transaction_timeout_ms(how.first().and_then(|s| s.parse().ok()).unwrap_or(60) * 1000)
                    .with_producer_id(claimed.map_or(-1, |p| p.id).into())
                    .with_producer_epoch(claimed.map_or(-1, |p| p.epoch));
                let answer = self.ask(request);
                let given = Producer { id: answer.producer_id.0, epoch: answer.producer_epoch };
                let renamed = !self.producers.is_empty() && self.producers.values().all(|p| p.id != given.id);
                self.producers.extend((answer.error_code == 0).then(|| (who.into(), given)));
                or_error(answer.error_code, format!("{}epoch {}", if renamed { "new id, " } else { "" }, given.epoch))
            }
            ("add", partitions) => {
                let (name, partitions) = match partitions {
                    ["internal"] => (TopicName(TRANSACTIONS_TOPIC.into()), vec![0]),
                    _ => (self.topic(), partitions.iter().map(|index| index.parse().unwrap()).collect()),
                };
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(id)
                    .with_v3_and_below_producer_id(producer_id)
                    .with_v3_and_below_producer_epoch(epoch)
                    .with_v3_and_below_topics(vec![
                        AddPartitionsToTxnTopic::default().with_name(name).with_partitions(partitions),
                    ]);
                let mut results = self.ask(request).results_by_topic_v3_and_below.remove(0).results_by_partition;
                results.sort_by_key(|result| result.partition_index);
                outcomes(results.iter().map(|result| result.partition_error_code))
            }
            ("add-group", []) => {
                let request = AddOffsetsToTxnRequest::default().with_transactional_id(id).with_producer_id(producer_id);
                or_error(
                    self.ask(request.with_producer_epoch(epoch).with_group_id(self.name.clone().into())).error_code,
                    "ok",
                )
            }
            // For the first partition, on behalf of a member or of nobody.
            ("offset", [offset, member @ ..]) => {
                let (member_id, instance_id, generation) = self.identity(member.first().unwrap_or(&""));
                let partition =
                    TxnOffsetCommitRequestPartition::default().with_committed_offset(offset.parse().unwrap());
                let topic = TxnOffsetCommitRequestTopic::default().with_name(self.topic());
                let request = TxnOffsetCommitRequest::default()
                    .with_transactional_id(id)
                    .with_group_id(self.name.clone().into())
                    .with_producer_id(producer_id)
                    .with_producer_epoch(epoch)
                    .with_member_id(member_id)
                    .with_group_instance_id(instance_id)
                    .with_generation_id(generation)
                    .with_topics(vec![topic.with_partitions(vec![partition])]);
                outcomes(self.ask(request).topics[0].partitions.iter().map(|p| p.error_code))
            }
            ("commit" | "abort", []) => {
                let request = EndTxnRequest::default().with_transactional_id(id).with_producer_id(producer_id);
                or_error(self.ask(request.with_producer_epoch(epoch).with_committed(verb == "commit")).error_code, "ok")
            }
            ("describe", []) => {
                let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![id]);
                let t = self.ask(request).transaction_states.remove(0);
                let partitions: usize = t.topics.iter().map(|topic| topic.partitions.len()).sum();
                let started = if t.transaction_start_time_ms < 0 { ", not started" } else { "" };
                or_error(
                    t.error_code,
                    format!("{} epoch {} in {partitions}{started}", t.transaction_state, t.producer_epoch),
                )
            }
            ("list", states) => {
                let states = states.iter().map(|state| state.to_string().into()).collect();
                let request = ListTransactionsRequest::default().with_producer_id_filters(vec![producer_id]);
                let listed = self.ask(request.with_state_filters(states));
                let states = listed.transaction_states.iter().map(|t| &t.transaction_state);
                format!("{:?}, unknown {:?}", Vec::from_iter(states), listed.unknown_state_filters)
            }
            ("write", [partition]) => {
                let transactions = &self.node().lock().transactions;
                or_error(code(&transactions.verify(Some(&id), producer, &self.name, partition.parse().unwrap())), "ok")
            }
            ("log", []) => self.state_log(),
            _ => panic!("no such step: {verb}"),
        }
    }

    /// Each state in `__transaction_state`, with its epoch.
    fn state_log(&self) -> String {
        let mut states = Vec::new();
        let replayed = self.node().lock().store.replay(TRANSACTIONS_TOPIC, |batch| {
            for (_, record) in journal::read(TRANSACTIONS_TOPIC, batch, TransactionRecord::decode)? {
                states.push(record.value.map_or("gone".into(), |v| format!("{}/{}", v.state.name(), v.producer_epoch)));
            }
            Ok(())
        });
        replayed.map(|()| states.join(" ")).unwrap()
    }
}
