//! One transactional id, as a state machine. A step gives the next state, which counts once it is written.

use std::collections::BTreeSet;

use hopline_segment::internal::TransactionState::{
    self, CompleteAbort, CompleteCommit, Empty, Ongoing, PrepareAbort, PrepareCommit,
};
use hopline_segment::internal::TransactionValue;
use hopline_wire::Marker;
use kafka_protocol::ResponseError;

use crate::journal::Outcome;
use crate::store::Producer;

/// Kafka's `transactional.id.expiration.ms`.
const UNUSED_MS_MAX: i64 = 7 * 24 * 3_600_000;
/// No producer is given a higher epoch, so that each can still be fenced.
const EPOCH_MAX: i16 = i16::MAX - 1;
const PARTITIONS_MAX: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Transaction {
    pub value: TransactionValue,
    /// Who last asked for its own epoch to be raised. It may ask again, having lost the answer.
    pub previous: Option<Producer>,
}

/// What a producer that starts is given.
#[derive(Debug, PartialEq)]
pub enum Start {
    As(Producer),
    /// The epochs of this producer id are used up.
    UnderNewId,
    /// Nothing yet: the open transaction is aborted first.
    AfterAbort,
}

impl Transaction {
    pub fn new(producer: Producer, previous: Option<Producer>, timeout_ms: i32, now_ms: i64) -> Transaction {
        let value = TransactionValue {
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            timeout_ms,
            state: Empty,
            partitions: BTreeSet::new(),
            updated_ms: now_ms,
            started_ms: -1,
        };
        Transaction { value, previous }
    }

    pub fn producer(&self) -> Producer {
        Producer { id: self.value.producer_id, epoch: self.value.producer_epoch }
    }

    /// `claimed` is who the producer was, if it starts again after an error.
    pub fn start(&self, claimed: Option<Producer>) -> Outcome<Start> {
        let current = self.producer();
        let retry = claimed.is_some() && claimed == self.previous;
        match self.value.state {
            _ if claimed.is_some_and(|claimed| claimed.id != current.id) && !retry => {
                Err(ResponseError::ProducerFenced)
            }
            PrepareCommit | PrepareAbort => Err(ResponseError::ConcurrentTransactions),
            Ongoing => Ok(Start::AfterAbort),
            _ if retry => Ok(Start::As(current)),
            _ if claimed.is_some_and(|claimed| claimed != current) => Err(ResponseError::ProducerFenced),
            _ if current.epoch >= EPOCH_MAX => Ok(Start::UnderNewId),
            _ => Ok(Start::As(Producer { epoch: current.epoch + 1, ..current })),
        }
    }

    /// `None` if the transaction has them all.
    pub fn add(&self, producer: Producer, partitions: BTreeSet<(String, i32)>, now_ms: i64) -> Outcome<Option<Self>> {
        self.check_undecided(producer)?;
        let open = self.value.state == Ongoing;
        if open && partitions.is_subset(&self.value.partitions) {
            return Ok(None);
        }
        let mut next = self.moved_to(Ongoing, now_ms);
        next.value.partitions.extend(partitions);
        if !open {
            next.value.started_ms = now_ms;
        }
        if next.value.partitions.len() > PARTITIONS_MAX { Err(ResponseError::PolicyViolation) } else { Ok(Some(next)) }
    }

    /// Whether the producer may write there.
    pub fn verify(&self, producer: Producer, topic: &str, partition: i32) -> Outcome {
        self.check_undecided(producer)?;
        let added = self.value.partitions.contains(&(topic.to_owned(), partition));
        if added { Ok(()) } else { Err(ResponseError::InvalidTxnState) }
    }

    /// `None` if it has ended that way already.
    pub fn end(&self, producer: Producer, marker: Marker, now_ms: i64) -> Outcome<Option<Self>> {
        self.check(producer)?;
        match (self.value.state, marker) {
            (Ongoing, Marker::Commit) => Ok(Some(self.moved_to(PrepareCommit, now_ms))),
            (Ongoing, Marker::Abort) => Ok(Some(self.moved_to(PrepareAbort, now_ms))),
            (CompleteCommit, Marker::Commit) | (CompleteAbort, Marker::Abort) => Ok(None),
            (PrepareCommit, Marker::Commit) | (PrepareAbort, Marker::Abort) => {
                Err(ResponseError::ConcurrentTransactions)
            }
            _ => Err(ResponseError::InvalidTxnState),
        }
    }

    /// An abort under a higher epoch, which the markers carry to the partitions.
    pub fn fenced(&self, now_ms: i64) -> Self {
        let mut next = self.moved_to(PrepareAbort, now_ms);
        (next.value.producer_epoch, next.previous) = (self.value.producer_epoch.saturating_add(1), None);
        next
    }

    /// The marker that its partitions are still owed.
    pub fn decision(&self) -> Option<Marker> {
        match self.value.state {
            PrepareCommit => Some(Marker::Commit),
            PrepareAbort => Some(Marker::Abort),
            _ => None,
        }
    }

    pub fn completed(&self, marker: Marker, now_ms: i64) -> Self {
        let mut next = self.moved_to(if marker == Marker::Commit { CompleteCommit } else { CompleteAbort }, now_ms);
        next.value.partitions.clear();
        next
    }

    pub fn has_timed_out(&self, now_ms: i64) -> bool {
        self.value.state == Ongoing && self.value.started_ms < now_ms - i64::from(self.value.timeout_ms)
    }

    pub fn is_unused(&self, now_ms: i64) -> bool {
        matches!(self.value.state, Empty | CompleteCommit | CompleteAbort)
            && self.value.updated_ms <= now_ms - UNUSED_MS_MAX
    }

    fn moved_to(&self, state: TransactionState, now_ms: i64) -> Self {
        Transaction { value: TransactionValue { state, updated_ms: now_ms, ..self.value.clone() }, ..*self }
    }

    fn check(&self, producer: Producer) -> Outcome {
        if producer.id != self.value.producer_id {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if producer.epoch != self.value.producer_epoch {
            Err(ResponseError::ProducerFenced)
        } else {
            Ok(())
        }
    }

    fn check_undecided(&self, producer: Producer) -> Outcome {
        self.check(producer)?;
        self.decision().map_or(Ok(()), |_| Err(ResponseError::ConcurrentTransactions))
    }
}
