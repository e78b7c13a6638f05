//! The coordinator of transactions, on the classic protocol. Each state is in `__transaction_state` before it counts.
//!
//! A transaction ends within one request: the Prepare record, a marker in each partition, the Complete record. So only
//! recovery, or a failed write, finds one in between.

mod transaction;

use std::collections::{BTreeMap, BTreeSet};

use hopline_segment::ProducerEntry;
use hopline_segment::internal::{TransactionRecord, TransactionValue};
use hopline_wire::Marker;
use kafka_protocol::ResponseError;

use self::transaction::{Start, Transaction};
use crate::groups::Groups;
use crate::journal::{self, ID_BYTES_MAX, Outcome, unavailable};
use crate::store::{OFFSETS_TOPIC, Producer, Store, StoreError, TRANSACTIONS_TOPIC};

/// Kafka's `transaction.max.timeout.ms`.
const TIMEOUT_MS_MAX: i32 = 900_000;
const IDS_MAX: usize = 50_000;

#[derive(Default)]
pub struct Transactions {
    by_id: BTreeMap<String, Transaction>,
}

/// What a producer asks for when it starts.
pub struct Init<'a> {
    pub id: &'a str,
    pub timeout_ms: i32,
    /// Who it was, if it starts again after an error.
    pub claimed: Option<Producer>,
}

impl Transactions {
    /// Finishes what was decided. A partition may so get its marker twice, which readers pass over.
    pub fn recover(store: &mut Store, groups: &mut Groups, now_ms: i64) -> Result<Transactions, StoreError> {
        let mut transactions = Transactions::default();
        store.replay(TRANSACTIONS_TOPIC, |batch| {
            for (_, record) in journal::read(TRANSACTIONS_TOPIC, batch, TransactionRecord::decode)? {
                transactions.keep(record.id, record.value.map(|value| Transaction { value, previous: None }));
            }
            Ok(())
        })?;
        transactions.tick(store, groups, now_ms)?;
        transactions.abort_hanging(store, groups, now_ms)?;
        Ok(transactions)
    }

    /// A power cut can take a marker, or the record that added a partition, and keep the data. Nothing proves that
    /// data committed, and left open it would hold readers back until the producer's next marker decided for it.
    fn abort_hanging(&self, store: &mut Store, groups: &mut Groups, now_ms: i64) -> Result<(), StoreError> {
        let owed: BTreeSet<_> =
            self.iter().flat_map(|(_, t)| t.partitions.iter().map(|(topic, n)| (t.producer_id, topic, *n))).collect();
        let mut hanging = Vec::new();
        for (name, topic) in store.topics() {
            for (partition, log) in (0..).zip(&topic.logs) {
                let open = log.producers().into_iter().filter(|entry| entry.open_from >= 0);
                let unowed = open.filter(|entry| !owed.contains(&(entry.producer_id, name, partition)));
                hanging.extend(unowed.map(|entry| (name.clone(), partition, entry)));
            }
        }
        for (topic, partition, ProducerEntry { producer_id: id, epoch, open_from, .. }) in hanging {
            tracing::warn!(
                "aborted the transaction of producer {id} in {topic}-{partition} from offset {open_from}: its marker \
                 or its state was lost, as in a power cut"
            );
            mark(store, groups, &topic, partition, Producer { id, epoch }, Marker::Abort, now_ms)?;
        }
        Ok(())
    }

    pub fn tick(&mut self, store: &mut Store, groups: &mut Groups, now_ms: i64) -> Result<(), StoreError> {
        let is_due = |t: &Transaction| t.decision().is_some() || t.has_timed_out(now_ms) || t.is_unused(now_ms);
        let due = self.by_id.iter().filter(|(_, t)| is_due(t)).map(|(id, t)| (id.clone(), t.clone()));
        for (id, transaction) in Vec::from_iter(due) {
            if transaction.has_timed_out(now_ms) {
                tracing::info!("aborted the transaction of {id:?}, open for over {} ms", transaction.value.timeout_ms);
                self.save(store, &id, Some(transaction.fenced(now_ms)), now_ms)?;
            } else if transaction.is_unused(now_ms) {
                self.save(store, &id, None, now_ms)?;
            }
            self.finish(store, groups, &id, now_ms)?;
        }
        Ok(())
    }

    pub fn get(&self, id: &str) -> Option<&TransactionValue> {
        self.by_id.get(id).map(|transaction| &transaction.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &TransactionValue)> {
        self.by_id.iter().map(|(id, transaction)| (id, &transaction.value))
    }

    /// A producer that finds a transaction open aborts it and is told to ask again, so the epoch rises twice.
    pub fn init(&mut self, store: &mut Store, groups: &mut Groups, init: Init, now_ms: i64) -> Outcome<Producer> {
        let Init { id, timeout_ms, claimed } = init;
        check_id(id)?;
        if !(1..=TIMEOUT_MS_MAX).contains(&timeout_ms) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        let known = self.by_id.get(id);
        if known.is_none() && self.by_id.len() >= IDS_MAX {
            tracing::warn!("refused a transactional id, since there are {IDS_MAX} already; reuse ids");
            return Err(ResponseError::PolicyViolation);
        }
        let producer = match known.map_or(Ok(Start::UnderNewId), |known| known.start(claimed))? {
            Start::As(producer) => producer,
            Start::UnderNewId => Producer { id: store.next_producer_id().map_err(unavailable)?, epoch: 0 },
            Start::AfterAbort => {
                self.step(store, groups, id, now_ms, |open| Ok(Some(open.fenced(now_ms))))?;
                return Err(ResponseError::ConcurrentTransactions);
            }
        };
        let next = Transaction::new(producer, claimed.filter(|_| known.is_some()), timeout_ms, now_ms);
        self.save(store, id, Some(next), now_ms).map_err(unavailable)?;
        Ok(producer)
    }

    pub fn add(
        &mut self,
        store: &mut Store,
        id: &str,
        producer: Producer,
        partitions: BTreeSet<(String, i32)>,
        now_ms: i64,
    ) -> Outcome {
        let Some(next) = self.find(id)?.add(producer, partitions, now_ms)? else { return Ok(()) };
        self.save(store, id, Some(next), now_ms).map_err(unavailable)
    }

    pub fn end(
        &mut self,
        store: &mut Store,
        groups: &mut Groups,
        id: &str,
        producer: Producer,
        marker: Marker,
        now_ms: i64,
    ) -> Outcome {
        self.step(store, groups, id, now_ms, |open| open.end(producer, marker, now_ms))
    }

    /// Whether a transactional batch may be written. No batch gets in that no marker would follow.
    pub fn verify(&self, transactional_id: Option<&str>, producer: Producer, topic: &str, partition: i32) -> Outcome {
        let id = transactional_id.ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
        match self.find(id)?.verify(producer, topic, partition) {
            Err(ResponseError::ProducerFenced) => Err(ResponseError::InvalidProducerEpoch),
            outcome => outcome,
        }
    }

    fn find(&self, id: &str) -> Outcome<&Transaction> {
        check_id(id)?;
        self.by_id.get(id).ok_or(ResponseError::InvalidProducerIdMapping)
    }

    /// Writes what `decide` gives, and carries it out.
    fn step(
        &mut self,
        store: &mut Store,
        groups: &mut Groups,
        id: &str,
        now_ms: i64,
        decide: impl FnOnce(&Transaction) -> Outcome<Option<Transaction>>,
    ) -> Outcome {
        let Some(next) = decide(self.find(id)?)? else { return Ok(()) };
        self.save(store, id, Some(next), now_ms).map_err(unavailable)?;
        self.finish(store, groups, id, now_ms).map_err(unavailable)
    }

    /// Takes a transaction from Prepare to Complete, and leaves any other alone.
    fn finish(&mut self, store: &mut Store, groups: &mut Groups, id: &str, now_ms: i64) -> Result<(), StoreError> {
        let Some((decided, marker)) = self.by_id.get(id).and_then(|t| Some((t, t.decision()?))) else { return Ok(()) };
        for (topic, partition) in &decided.value.partitions {
            mark(store, groups, topic, *partition, decided.producer(), marker, now_ms)?;
        }
        self.save(store, id, Some(decided.completed(marker, now_ms)), now_ms)
    }

    /// `None` forgets the id.
    fn save(&mut self, store: &mut Store, id: &str, next: Option<Transaction>, now_ms: i64) -> Result<(), StoreError> {
        let record = TransactionRecord { id: id.to_owned(), value: next.as_ref().map(|next| next.value.clone()) };
        journal::write(store, TRANSACTIONS_TOPIC, None, [record.encode()], now_ms)?;
        self.keep(record.id, next);
        Ok(())
    }

    fn keep(&mut self, id: String, transaction: Option<Transaction>) {
        match transaction {
            Some(transaction) => self.by_id.insert(id, transaction),
            None => self.by_id.remove(&id),
        };
    }
}

fn mark(
    store: &mut Store,
    groups: &mut Groups,
    topic: &str,
    partition: i32,
    producer: Producer,
    marker: Marker,
    now_ms: i64,
) -> Result<(), StoreError> {
    store.append_marker(topic, partition, producer, marker, now_ms)?;
    if topic == OFFSETS_TOPIC {
        groups.end_transaction(producer, marker);
    }
    Ok(())
}

fn check_id(id: &str) -> Outcome {
    if (1..=ID_BYTES_MAX).contains(&id.len()) { Ok(()) } else { Err(ResponseError::InvalidRequest) }
}
