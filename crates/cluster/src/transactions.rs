//! What partitions and coordinators tell about transactions.

use std::collections::{BTreeMap, BTreeSet};

use hopline_segment::internal::java_hash;

use crate::Fault;

/// A topic's name, and a partition's index.
pub type TopicPartition = (String, i32);

/// An answer for each partition that was asked about.
pub type PerPartition<T> = BTreeMap<TopicPartition, Result<T, Fault>>;

/// Which transactions to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct TransactionFilter {
    pub producer_ids: Vec<i64>,
    /// Only those that began longer ago. Needs Kafka 3.8.
    pub duration_ms: Option<i64>,
    /// A regular expression for the whole id, which the brokers apply. Needs Kafka 4.1.
    pub id_pattern: Option<String>,
}

/// Kafka leaves out, in silence, the ids that may not be described and those that have no coordinator.
#[derive(Clone, Debug, Default)]
pub struct TransactionList {
    pub transactions: Vec<ListedTransaction>,
    /// The brokers that gave no list.
    pub faults: Vec<(i32, Fault)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedTransaction {
    pub transactional_id: String,
    pub coordinator: i32,
    pub producer_id: i64,
    pub state: String,
}

/// A transactional id, as its coordinator knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    pub transactional_id: String,
    pub coordinator: i32,
    pub producer_id: i64,
    pub producer_epoch: i32,
    /// In Kafka's words, such as `Ongoing` or `PrepareCommit`.
    pub state: String,
    pub timeout_ms: i32,
    pub start_ms: Option<i64>,
    /// Those that still await a marker, of the topics that may be described.
    pub partitions: BTreeSet<TopicPartition>,
}

/// A producer, as one partition knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i32,
    pub last_sequence: i32,
    pub last_timestamp: i64,
    /// That of its last marker here, or -1.
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub open_since: Option<i64>,
}

/// A transaction that was open on a partition both before and after the coordinators were asked about it.
/// So what they said cannot be about a time before it began, or after it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    pub partition: TopicPartition,
    pub first_offset: i64,
    pub producer: Producer,
    /// What a coordinator holds for this producer id. It may be a later transaction.
    pub owner: Option<Transaction>,
    /// Why a coordinator may know more than `owner` shows. `None` is proof that none does.
    pub doubt: Option<String>,
}

impl Standing {
    /// The transaction whose marker will come to this partition.
    pub fn claimant(&self) -> Option<&Transaction> {
        self.owner.as_ref().filter(|owner| owner.partitions.contains(&self.partition))
    }

    pub fn is_same(&self, other: &Standing) -> bool {
        (&self.partition, self.producer.id, self.first_offset)
            == (&other.partition, other.producer.id, other.first_offset)
    }
}

/// The partition of `__consumer_offsets` or `__transaction_state` that holds a group or a transactional id.
pub(crate) fn home_of(name: &str, partitions: usize) -> Option<i32> {
    java_hash(name).checked_abs().unwrap_or(0).checked_rem(i32::try_from(partitions).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_where_kafka_puts_them() {
        assert_eq!(home_of("txn-1", 50), Some(10));
        assert_eq!(home_of("polygenelubricants", 50), Some(0), "its hash is the least integer");
        assert_eq!(home_of("a", 0), None);
    }
}
