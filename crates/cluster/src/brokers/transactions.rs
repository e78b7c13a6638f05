//! DescribeProducers (key 61) and WriteTxnMarkers (key 27): transactions as a partition sees them.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, WriteTxnMarkersRequest};

use super::connection::Call;
use super::leaders::{Answers, Target, by_topic};
use super::metadata::{Leader, Partition, topic_name};
use super::{Brokers, Fault};
use crate::{OpenTransaction, PerPartition, Producer, TopicPartition, TransactionFilter};

impl Call for DescribeProducersRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=0;
}

impl Call for WriteTxnMarkersRequest {
    const SPOKEN: RangeInclusive<i16> = 1..=1;
}

impl Brokers {
    /// The producers of each partition, as its leader knows them, or else the replica on `broker`.
    pub async fn producers(&self, partitions: &[TopicPartition], broker: Option<i32>) -> PerPartition<Vec<Producer>> {
        let partitions = self.locate(partitions).await;
        let Some(node) = broker else {
            return by_name(self.ask_leaders(&partitions, producers_request, producers).await);
        };
        let targets: Vec<Target> = partitions.iter().map(|p| (p.clone(), Leader { node, epoch: -1 })).collect();
        let mut given = self.call(node, &producers_request(&targets)).await.map(producers);
        let answers = partitions.into_iter().map(|partition| {
            let answer = match &mut given {
                Ok(given) => given.remove(&partition).unwrap_or(Err(Fault::Unanswered)),
                Err(fault) => Err(fault.clone()),
            };
            (partition, answer)
        });
        by_name(answers.collect())
    }

    /// Aborts whatever the producer has open on this one partition, whether or not it hangs.
    ///
    /// It is sent once: a second marker, after an answer was lost, could abort a later transaction.
    pub async fn write_abort_marker(
        &self,
        partition: &TopicPartition,
        producer_id: i64,
        producer_epoch: i16,
        coordinator_epoch: i32,
    ) -> Result<(), Fault> {
        self.locate(std::slice::from_ref(partition)).await;
        let partition = Partition::new(&topic_name(&partition.0), partition.1);
        let leader = self.view().leader(&partition)?;
        let topic =
            WritableTxnMarkerTopic::default().with_name(partition.topic).with_partition_indexes(vec![partition.index]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(producer_id.into())
            .with_producer_epoch(producer_epoch)
            .with_coordinator_epoch(coordinator_epoch)
            .with_transaction_result(false)
            .with_topics(vec![topic]);
        let response = self.call(leader.node, &WriteTxnMarkersRequest::default().with_markers(vec![marker])).await?;
        let result = response.markers.iter().flat_map(|marker| &marker.topics).flat_map(|t| &t.partitions).next();
        Fault::check(result.ok_or(Fault::Unanswered)?.error_code)
    }

    /// Sorts the partitions, and looks for the leaders that are not known yet.
    pub(super) async fn locate(&self, partitions: &[TopicPartition]) -> Vec<Partition> {
        let partitions: BTreeSet<_> = partitions.iter().map(|(t, i)| Partition::new(&topic_name(t), *i)).collect();
        let unknown: Vec<_> = partitions.iter().filter(|p| self.view().leader(p).is_err()).cloned().collect();
        if !unknown.is_empty() {
            self.find_leaders(&unknown).await;
        }
        partitions.into_iter().collect()
    }

    /// The producer id and first offset of each transaction that is open now.
    pub(super) async fn open_now(&self, partitions: &[Partition]) -> Answers<Vec<(i64, i64)>> {
        let open = |all: Vec<Producer>| all.iter().filter_map(|p| Some((p.id, p.open_since?))).collect();
        let answers = self.ask_leaders(partitions, producers_request, producers).await;
        answers.into_iter().map(|(partition, all)| (partition, all.map(open))).collect()
    }

    /// A name only explains, so a transaction stays unnamed if its coordinator will not say.
    pub(super) async fn name_transactions(&self, open: &mut [OpenTransaction]) {
        if open.is_empty() {
            return;
        }
        let ids: BTreeSet<_> = open.iter().map(|t| t.producer_id).collect();
        let filter = TransactionFilter { producer_ids: ids.into_iter().collect(), ..TransactionFilter::default() };
        let listed = self.list_transactions(&filter).await.transactions;
        let names: HashMap<_, _> = listed.into_iter().map(|t| (t.producer_id, t.transactional_id)).collect();
        for transaction in open {
            transaction.transactional_id = names.get(&transaction.producer_id).cloned();
        }
    }
}

pub(super) fn by_name<T>(answers: Answers<T>) -> PerPartition<T> {
    answers.into_iter().map(|(partition, answer)| ((partition.topic.to_string(), partition.index), answer)).collect()
}

fn producers_request(targets: &[Target]) -> DescribeProducersRequest {
    let topic = |name, partitions| TopicRequest::default().with_name(name).with_partition_indexes(partitions);
    DescribeProducersRequest::default().with_topics(by_topic(targets, |t| t.0.index, topic))
}

fn producers(response: DescribeProducersResponse) -> Answers<Vec<Producer>> {
    let mut answers = Answers::new();
    for topic in &response.topics {
        for p in &topic.partitions {
            let all = p.active_producers.iter().map(|producer| Producer {
                id: producer.producer_id.0,
                epoch: producer.producer_epoch,
                last_sequence: producer.last_sequence,
                last_timestamp: producer.last_timestamp,
                coordinator_epoch: producer.coordinator_epoch,
                open_since: Some(producer.current_txn_start_offset).filter(|&offset| offset >= 0),
            });
            let all = Fault::check(p.error_code).map(|()| all.collect());
            answers.insert(Partition::new(&topic.name, p.partition_index), all);
        }
    }
    answers
}
