//! What the coordinators know of a transaction: its id, and the states that it went through.
//!
//! A producer id serves many transactions, often in one epoch, and compaction keeps only the last record of each id.
//! So a history is given only when epochs and times single it out, and an id only when no other could be meant.

use std::collections::{BTreeMap, BTreeSet};

use hopline_segment::internal::{TransactionRecord, TransactionState as State, TransactionValue};

use super::ledger::{Transaction, Verdict};
use super::{Finding, Output};

const IDS_MAX: usize = 100_000;
/// The newest are kept.
const HISTORIES_MAX: usize = 40_000;
/// How far the clocks of a coordinator and a leader are taken to differ at the most.
const SKEW_MS: i64 = 5_000;
/// How many of a producer's histories are tried for one marker.
const NEAR: usize = 16;

/// A producer id, the time at which a transaction began, and the offset of its first record.
type Key = (i64, i64, i64);

/// A transactional id, for as long as it had one producer id.
struct Holder {
    id: Box<str>,
    /// When it got the producer id and when it expired, where those records remain.
    life: (i64, i64),
    /// The last record taken, so that another replica's copy is passed over.
    offset: i64,
    /// When its producer started, if no transaction has begun since.
    empty_ms: Option<i64>,
    current: Option<Key>,
}

struct History {
    holder: u32,
    /// While it was ongoing, and of its markers.
    epochs: (Option<i16>, Option<i16>),
    /// Kept only until it is complete.
    partitions: BTreeSet<(String, i32)>,
    states: Vec<(State, i64)>,
    /// When the last record was written, which is after every marker.
    completed_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Known<'a> {
    /// For [`Coordinators::id`].
    pub holder: Option<u32>,
    pub states: &'a [(State, i64)],
}

#[derive(Default)]
pub struct Coordinators {
    holders: Vec<Holder>,
    by_producer: BTreeSet<(i64, u32)>,
    latest: BTreeMap<Box<str>, u32>,
    histories: BTreeMap<Key, History>,
    by_age: BTreeSet<(i64, Key)>,
    dropped_ids: bool,
    dropped_histories: bool,
}

impl Coordinators {
    /// Takes an id as a running coordinator lists it.
    pub fn list(&mut self, producer_id: i64, id: &str) {
        self.holder(producer_id, id);
    }

    /// Takes the next record of a partition of `__transaction_state`.
    pub fn feed(&mut self, offset: i64, written_ms: i64, record: TransactionRecord) {
        let index = match &record.value {
            Some(value) => self.holder(value.producer_id, &record.id),
            None => self.latest.get(&*record.id).copied(),
        };
        let Some(index) = index else { return };
        let holder = &mut self.holders[index as usize];
        if offset <= holder.offset {
            return;
        }
        let is_first = std::mem::replace(&mut holder.offset, offset) < 0;
        holder.life.1 = if record.value.is_some() { i64::MAX } else { written_ms };
        match record.value {
            Some(value) if value.state == State::Empty => {
                if is_first && value.producer_epoch == 0 {
                    holder.life.0 = value.updated_ms;
                }
                (holder.empty_ms, holder.current) = (Some(value.updated_ms), None);
            }
            Some(value) if value.state != State::Dead => self.step(index, offset, written_ms, value),
            _ => {}
        }
    }

    pub fn tell_limits(&self, output: &mut dyn Output) {
        if self.dropped_histories {
            output.finding(Finding::Note(format!("only the newest {HISTORIES_MAX} transactions have their states")));
        }
        if self.dropped_ids {
            output.finding(Finding::Note(format!("only the first {IDS_MAX} transactional ids are known")));
        }
    }

    /// Else a filter by an unknown id would look like proof that it wrote nothing.
    pub fn tell_if_unknown(&self, id: Option<&str>, output: &mut dyn Output) {
        if let Some(id) = id.filter(|id| !self.latest.contains_key(*id)) {
            let remedy = "check its spelling, or use --producer-id";
            output.finding(Finding::Note(format!("no producer is known to have the transactional id {id}; {remedy}")));
        }
    }

    pub(super) fn id(&self, holder: Option<u32>) -> Option<&str> {
        Some(&self.holders.get(holder? as usize)?.id)
    }

    pub(super) fn look_up(&self, transaction: &Transaction, partition: Option<&(String, i32)>) -> Known<'_> {
        let producer_id = transaction.producer_id;
        // A marker's time is a broker's. That of data is whatever its producer chose.
        let time = transaction.marker.map(|marker| marker.max_ms);
        let was_alive = |&index: &u32| {
            let (born, expired) = self.holders[index as usize].life;
            time.is_none_or(|time| (born.saturating_sub(SKEW_MS)..=expired.saturating_add(SKEW_MS)).contains(&time))
        };
        let until = time.map_or(i64::MAX, |time| time.saturating_add(SKEW_MS));
        let history = match (transaction.marker, transaction.outcome) {
            (Some(marker), _) if transaction.epoch.is_some_and(|epoch| epoch < marker.epoch) => {
                // Only one transaction can have raised the epoch to this, so clocks need hardly agree.
                let near = |time| self.until(producer_id, time).take(NEAR).find(|h| h.ends(transaction, SKEW_MS));
                near(marker.max_ms).or_else(|| near(until))
            }
            (Some(marker), _) => {
                only(self.until(producer_id, marker.max_ms).take(NEAR).filter(|h| h.ends(transaction, 0)))
            }
            (None, Verdict::Open) => self.until(producer_id, until).next().filter(|history| {
                partition.is_some_and(|partition| history.partitions.contains(partition))
                    && history.epochs.0.is_some_and(|epoch| Some(epoch) == transaction.epoch)
            }),
            (None, _) => None,
        };
        match history {
            Some(history) => Known { holder: Some(history.holder), states: &history.states },
            None => Known { holder: only(self.holders_of(producer_id).filter(was_alive)), states: &[] },
        }
    }

    /// The histories that began by `time`, newest first.
    fn until(&self, producer_id: i64, time: i64) -> impl Iterator<Item = &History> {
        self.histories.range((producer_id, i64::MIN, 0)..=(producer_id, time, i64::MAX)).rev().map(|(_, found)| found)
    }

    fn holders_of(&self, producer_id: i64) -> impl Iterator<Item = u32> {
        self.by_producer.range((producer_id, 0)..=(producer_id, u32::MAX)).map(|&(_, index)| index)
    }

    fn holder(&mut self, producer_id: i64, id: &str) -> Option<u32> {
        let known = self.holders_of(producer_id).find(|&index| *self.holders[index as usize].id == *id);
        if known.is_some() || self.holders.len() == IDS_MAX {
            self.dropped_ids |= known.is_none();
            return known;
        }
        let (index, life) = (self.holders.len() as u32, (i64::MIN, i64::MAX));
        self.holders.push(Holder { id: id.into(), life, offset: -1, empty_ms: None, current: None });
        self.by_producer.insert((producer_id, index));
        self.latest.insert(id.into(), index);
        Some(index)
    }

    fn step(&mut self, index: u32, offset: i64, written_ms: i64, value: TransactionValue) {
        let holder = &mut self.holders[index as usize];
        let key = holder.current.filter(|key| key.1 == value.started_ms);
        let key = key.unwrap_or((value.producer_id, value.started_ms, offset));
        let history = self.histories.entry(key).or_insert_with(|| History {
            holder: index,
            epochs: (None, None),
            partitions: BTreeSet::new(),
            states: Vec::from_iter(holder.empty_ms.take().map(|time| (State::Empty, time))),
            completed_ms: None,
        });
        if !history.states.iter().any(|(state, _)| *state == value.state) {
            history.states.push((value.state, value.updated_ms));
        }
        let is_complete = matches!(value.state, State::CompleteCommit | State::CompleteAbort);
        match value.state {
            State::Ongoing => history.epochs.0 = Some(value.producer_epoch),
            _ => history.epochs.1 = Some(value.producer_epoch),
        }
        history.partitions = if is_complete { BTreeSet::new() } else { value.partitions };
        history.completed_ms = is_complete.then_some(written_ms);
        holder.current = (!is_complete).then_some(key);

        self.by_age.insert((key.1, key));
        if self.by_age.len() > HISTORIES_MAX
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.histories.remove(&oldest);
            self.dropped_histories = true;
        }
    }
}

impl History {
    /// Whether the transaction's marker can be one of this history's, with clocks `slack_ms` apart.
    fn ends(&self, transaction: &Transaction, slack_ms: i64) -> bool {
        let decision = self.states.iter().find_map(|&(state, time)| match state {
            State::PrepareCommit | State::CompleteCommit => Some((Verdict::Committed, time)),
            State::PrepareAbort | State::CompleteAbort => Some((Verdict::Aborted, time)),
            _ => None,
        });
        let (Some(marker), Some((outcome, decided_ms))) = (transaction.marker, decision) else { return false };
        let completed_ms = self.completed_ms.unwrap_or(decided_ms);
        outcome == transaction.outcome
            && self.epochs.1 == Some(marker.epoch)
            && self.epochs.0.zip(transaction.epoch).is_none_or(|(ongoing, data)| ongoing == data)
            && (decided_ms.saturating_sub(slack_ms)..=completed_ms.saturating_add(slack_ms)).contains(&marker.max_ms)
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
