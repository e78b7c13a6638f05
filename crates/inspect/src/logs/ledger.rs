//! Pairs one partition's transactions with their markers, and counts records by verdict, in one pass.
//!
//! Only open transactions take memory. Pairing goes by producer id alone, since a marker's epoch is often raised.

use std::collections::BTreeMap;

use hopline_wire::Marker;

use super::Snapshot;
use super::entry::{Head, Kind};

/// How many transactions may be open at once. The outcome of one more is unknown.
pub const OPEN_MAX: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Committed,
    Aborted,
    Open,
    /// Damage or a missing segment may hide the marker that decides.
    Unknown,
    /// Of a record only: committed, but behind an open transaction.
    Held,
}

impl Verdict {
    pub const ALL: [Self; 5] = [Self::Committed, Self::Aborted, Self::Open, Self::Unknown, Self::Held];

    pub fn name(self) -> &'static str {
        ["committed", "aborted", "open", "unknown", "held"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// Its place in the order of opening. `None` for a marker that ends nothing.
    pub number: Option<u64>,
    pub producer_id: i64,
    /// Of its data. This and `first_ms` are `None` when the data is gone.
    pub epoch: Option<i16>,
    pub first_offset: Option<i64>,
    pub first_ms: Option<i64>,
    pub last_offset: Option<i64>,
    pub records: u64,
    pub marker: Option<Head>,
    pub outcome: Verdict,
    /// Whether any of its batches passed the filter.
    pub shown: bool,
}

/// What a batch adds.
#[derive(Clone, Copy, Debug)]
pub struct Weight {
    /// Those from the log's start on.
    pub records: u64,
    /// Whether they are among those asked for.
    pub counted: bool,
    pub shown: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// By [`Verdict`].
    pub records: [u64; 5],
    /// Where the oldest transaction begins that is open.
    pub held_from: Option<i64>,
    /// Where the oldest begins that may be open, if that is earlier.
    pub doubtful_from: Option<i64>,
    pub overflowed: bool,
}

impl Totals {
    /// For a record whose transaction had that outcome. One outside any is committed.
    pub fn verdict(&self, outcome: Verdict, offset: i64) -> Verdict {
        let is_from = |start: Option<i64>| start.is_some_and(|start| offset >= start);
        match outcome {
            Verdict::Committed if is_from(self.held_from) => Verdict::Held,
            Verdict::Committed if is_from(self.doubtful_from) => Verdict::Unknown,
            outcome => outcome,
        }
    }
}

struct Open {
    transaction: Transaction,
    /// How many doubts there had been when it opened.
    doubts: u64,
    /// Its counted records, by an offset in each stretch where it has some.
    shares: Vec<(i64, u64)>,
}

#[derive(Default)]
pub struct Ledger {
    open: BTreeMap<i64, Open>,
    /// The log is cut where each open transaction begins. By that offset and its producer id: the committed records
    /// from there to the next cut. They are held if the transaction never ends.
    stretches: BTreeMap<(i64, i64), u64>,
    opened: u64,
    doubts: u64,
    totals: Totals,
}

impl Ledger {
    /// Takes a transaction that began before the first batch. The oldest must come first.
    pub fn inherit(&mut self, producer_id: i64, first_offset: i64) {
        if self.open.len() < OPEN_MAX && !self.is_open(producer_id) {
            self.begin(producer_id, first_offset);
        }
    }

    /// Takes a transaction that may have begun here, and may have ended since.
    pub fn suspect(&mut self, producer_id: i64, first_offset: i64) {
        if self.open.len() < OPEN_MAX && !self.is_open(producer_id) {
            self.begin(producer_id, first_offset);
            self.open.entry(producer_id).and_modify(|open| open.doubts = u64::MAX);
        }
    }

    /// Gives the transactions that have ended unseen, by the snapshot's word.
    pub fn settle(&mut self, snapshot: &Snapshot) -> Vec<Transaction> {
        let earlier = self.stretches.range(..(snapshot.offset, i64::MIN)).map(|(cut, _)| *cut);
        // Compaction may have taken its first batches.
        let ended = earlier.filter(|(first, id)| snapshot.open.get(id).is_none_or(|noted| noted > first));
        Vec::from_iter(ended).into_iter().filter_map(|(_, id)| self.end(id, Verdict::Unknown)).collect()
    }

    pub fn awaits_marker(&self) -> bool {
        self.open.values().any(|open| open.doubts == self.doubts)
    }

    pub fn is_open(&self, producer_id: i64) -> bool {
        self.open.contains_key(&producer_id)
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Any transaction that is open now may have ended unseen.
    pub fn doubt(&mut self) {
        self.doubts += 1;
    }

    /// Takes the next batch, and gives the transaction of which nothing more can be learnt.
    pub fn feed(&mut self, head: &Head, weight: Weight) -> Option<Transaction> {
        match head.kind {
            Kind::Plain => self.commit(head.first, if weight.counted { weight.records } else { 0 }),
            // An empty batch opens nothing: compaction never reaches into an open transaction.
            Kind::Transactional if head.records > 0 => return self.data(head, weight),
            Kind::Marker(marker) => return Some(self.marker(head, marker, weight.shown)),
            Kind::EmptiedMarker => return self.end(head.producer_id, Verdict::Unknown),
            Kind::Transactional | Kind::OtherControl => {}
        }
        None
    }

    /// The totals, and the transactions without a marker, oldest first.
    pub fn finish(mut self) -> (Totals, Vec<Transaction>) {
        let mut left = Vec::new();
        for ((first, producer_id), behind) in self.stretches {
            let Some(Open { mut transaction, doubts, shares }) = self.open.remove(&producer_id) else { continue };
            if doubts == self.doubts {
                self.totals.held_from.get_or_insert(first);
            } else {
                transaction.outcome = Verdict::Unknown;
                if self.totals.held_from.is_none() {
                    self.totals.doubtful_from.get_or_insert(first);
                }
            }
            self.totals.records[self.totals.verdict(Verdict::Committed, first) as usize] += behind;
            self.totals.records[transaction.outcome as usize] += sum(&shares);
            left.push(transaction);
        }
        (self.totals, left)
    }

    fn begin(&mut self, producer_id: i64, first_offset: i64) {
        let number = Some(self.opened);
        let transaction = Transaction { number, first_offset: Some(first_offset), ..Transaction::of(producer_id) };
        self.open.insert(producer_id, Open { transaction, doubts: self.doubts, shares: Vec::new() });
        self.stretches.insert((first_offset, producer_id), 0);
        self.opened += 1;
    }

    fn data(&mut self, head: &Head, weight: Weight) -> Option<Transaction> {
        // What follows damage belongs to the next marker for certain, so it is set apart from what came before.
        let doubted =
            if self.is_doubted(head.producer_id) { self.end(head.producer_id, Verdict::Unknown) } else { None };
        if !self.is_open(head.producer_id) {
            self.begin(head.producer_id, head.first);
        }
        let Open { transaction, shares, .. } = self.open.get_mut(&head.producer_id)?;
        transaction.epoch.get_or_insert(head.epoch);
        transaction.first_ms.get_or_insert(head.first_ms);
        transaction.last_offset = Some(head.last);
        transaction.records += weight.records;
        transaction.shown |= weight.shown;
        if weight.counted {
            if shares.len() == shares.capacity() {
                merge_shares(shares, &self.stretches);
            }
            shares.push((head.first, weight.records));
        }
        if self.open.len() > OPEN_MAX {
            self.totals.overflowed = true;
            return self.end(head.producer_id, Verdict::Unknown);
        }
        doubted
    }

    fn marker(&mut self, head: &Head, marker: Marker, shown: bool) -> Transaction {
        let outcome = if marker == Marker::Commit { Verdict::Committed } else { Verdict::Aborted };
        let is_doubted = self.is_doubted(head.producer_id);
        let has_data = self.open.get(&head.producer_id).is_some_and(|open| open.transaction.epoch.is_some());
        // A marker with nothing open is legal: it was retried, or the data is gone or never came.
        let mut ended = (self.end(head.producer_id, if is_doubted { Verdict::Unknown } else { outcome }))
            .unwrap_or(Transaction { outcome, ..Transaction::of(head.producer_id) });
        if is_doubted && !has_data {
            // No record's verdict rests on it, so the marker stands alone.
            ended = Transaction { outcome, first_offset: None, ..ended };
        }
        ended.marker = Some(*head).filter(|_| !(is_doubted && has_data));
        ended.shown |= shown;
        ended
    }

    fn is_doubted(&self, producer_id: i64) -> bool {
        self.open.get(&producer_id).is_some_and(|open| open.doubts != self.doubts)
    }

    fn end(&mut self, producer_id: i64, outcome: Verdict) -> Option<Transaction> {
        let Open { transaction, shares, .. } = self.open.remove(&producer_id)?;
        let first = transaction.first_offset?;
        let behind = self.stretches.remove(&(first, producer_id))?;
        self.commit(first, behind);
        match outcome {
            Verdict::Committed => shares.into_iter().for_each(|(offset, records)| self.commit(offset, records)),
            _ => self.totals.records[outcome as usize] += sum(&shares),
        }
        Some(Transaction { outcome, ..transaction })
    }

    fn commit(&mut self, offset: i64, records: u64) {
        match self.stretches.range_mut(..=(offset, i64::MAX)).next_back() {
            Some((_, behind)) => *behind += records,
            None => self.totals.records[Verdict::Committed as usize] += records,
        }
    }
}

impl Transaction {
    pub(super) fn of(producer_id: i64) -> Self {
        Self {
            number: None,
            producer_id,
            epoch: None,
            first_offset: None,
            first_ms: None,
            last_offset: None,
            records: 0,
            marker: None,
            outcome: Verdict::Open,
            shown: false,
        }
    }
}

/// Leaves one share for each stretch, and as much room again, so that merging stays rare.
fn merge_shares(shares: &mut Vec<(i64, u64)>, stretches: &BTreeMap<(i64, i64), u64>) {
    let stretch = |offset| stretches.range(..=(offset, i64::MAX)).next_back().map(|(cut, _)| cut);
    shares.dedup_by(|later, earlier| {
        let is_same = stretch(later.0) == stretch(earlier.0);
        earlier.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    shares.reserve(shares.len());
}

fn sum(shares: &[(i64, u64)]) -> u64 {
    shares.iter().map(|(_, records)| records).sum()
}
