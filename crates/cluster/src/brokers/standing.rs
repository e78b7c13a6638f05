//! Sets what partitions say of their open transactions beside what the coordinators say.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kafka_protocol::ResponseError;

use super::plan::Position;
use super::transactions::by_name;
use super::{Brokers, Fault};
use crate::{PerPartition, Producer, Standing, TopicPartition, Transaction, TransactionFilter};

/// What the coordinators hold for some producer ids.
pub(super) struct Owners {
    found: BTreeMap<i64, Transaction>,
    pub doubt: Option<String>,
}

impl Brokers {
    /// The transactions that stay open on each partition for as long as this takes, oldest first.
    pub async fn standing(&self, partitions: &[TopicPartition]) -> PerPartition<Vec<Standing>> {
        let mut all = self.standing_once(partitions, false).await;
        // Proof takes many requests, and is needed only where no coordinator owns up.
        let is_unclaimed = |standing: &Standing| standing.claimant().is_none();
        let unclaimed = all.iter().filter(|(_, answer)| answer.iter().flatten().any(is_unclaimed));
        let unclaimed: Vec<_> = unclaimed.map(|(partition, _)| partition.clone()).collect();
        all.extend(self.standing_once(&unclaimed, true).await);
        all
    }

    async fn standing_once(&self, partitions: &[TopicPartition], with_proof: bool) -> PerPartition<Vec<Standing>> {
        let has_open = |answer: &Result<Vec<Producer>, Fault>| answer.iter().flatten().any(|p| p.open_since.is_some());
        let (before, quiet): (PerPartition<_>, PerPartition<_>) =
            self.producers(partitions, None).await.into_iter().partition(|(_, answer)| has_open(answer));
        let mut all: PerPartition<_> = quiet.into_iter().map(|(p, answer)| (p, answer.map(|_| Vec::new()))).collect();
        if before.is_empty() {
            return all;
        }
        let busy = Vec::from_iter(before.keys().cloned());
        let open = before.values().flatten().flatten().filter(|producer| producer.open_since.is_some());
        let ids: BTreeSet<_> = open.map(|producer| producer.id).collect();
        let owners = if with_proof {
            self.proven_owners(&ids).await
        } else {
            let owners = self.owners(&ids).await;
            Owners { doubt: owners.doubt.or(Some("no proof was sought".to_owned())), ..owners }
        };
        let mut after = self.producers(&busy, None).await;
        if with_proof {
            after.extend(self.deposed(&busy).await.into_iter().map(|(partition, fault)| (partition, Err(fault))));
        }
        for (partition, answer) in after {
            let earlier: BTreeSet<_> = before[&partition].iter().flatten().map(|p| (p.id, p.open_since)).collect();
            let stood = |producer: Producer| {
                Some(Standing {
                    partition: partition.clone(),
                    first_offset: producer.open_since.filter(|&first| earlier.contains(&(producer.id, Some(first))))?,
                    producer,
                    owner: owners.found.get(&producer.id).cloned(),
                    doubt: owners.doubt.clone(),
                })
            };
            let mut standing = answer.map(|producers| Vec::from_iter(producers.into_iter().filter_map(stood)));
            standing.iter_mut().for_each(|standing| standing.sort_by_key(|one| one.first_offset));
            all.insert(partition, standing);
        }
        all
    }

    /// Any replica answers DescribeProducers, also one that has missed a marker. Only the leader answers ListOffsets.
    async fn deposed(&self, partitions: &[TopicPartition]) -> Vec<(TopicPartition, Fault)> {
        let partitions = self.locate(partitions).await;
        let asked: Vec<_> = partitions.iter().map(|partition| self.view().leader(partition).ok()).collect();
        let mut answers = self.list_offsets(&partitions, Position::Stable).await;
        for (partition, asked) in partitions.into_iter().zip(asked) {
            if self.view().leader(&partition).ok() != asked {
                answers.insert(partition, Err(Fault::Kafka(ResponseError::NotLeaderOrFollower)));
            }
        }
        by_name(answers).into_iter().filter_map(|(partition, answer)| Some((partition, answer.err()?))).collect()
    }

    pub(super) async fn owners(&self, producer_ids: &BTreeSet<i64>) -> Owners {
        let producer_ids = producer_ids.iter().copied().collect();
        let list = self.list_transactions(&TransactionFilter { producer_ids, ..TransactionFilter::default() }).await;
        let doubt = list.faults.first().map(|(node, fault)| format!("broker {node} lists no transactions: {fault}"));
        let mut owners = Owners { found: BTreeMap::new(), doubt };

        let mut by_node = BTreeMap::<i32, Vec<String>>::new();
        for listed in list.transactions {
            by_node.entry(listed.coordinator).or_default().push(listed.transactional_id);
        }
        let described = join_all(by_node.iter().map(|(&node, ids)| self.describe_at(node, ids))).await;
        for (id, answer) in described.into_iter().flatten() {
            match answer {
                Ok(Some(transaction)) => {
                    if owners.found.insert(transaction.producer_id, transaction).is_some() {
                        owners.doubt = Some(format!("two coordinators answer for the producer of {id:?}"));
                    }
                }
                Ok(None) => {}
                Err(fault) => owners.doubt = Some(format!("transactional id {id:?} cannot be described: {fault}")),
            }
        }
        owners
    }
}
