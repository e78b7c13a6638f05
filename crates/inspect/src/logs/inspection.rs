//! The passes over one log.

use std::io;

use hopline_wire::Scratch;
use serde_json::Value;

use super::entry::{Entry, Kind};
use super::ledger::{Ledger, OPEN_MAX, Totals, Transaction, Verdict, Weight};
use super::spool::{Replay, Spool};
use super::{Bound, Coordinators, End, Filter, Finding, Log, Name, Place, Scope, Snapshot, Visitor, rows};

/// What a row stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Transactions,
    Records,
    Partitions,
}

pub trait Output {
    fn row(&mut self, row: &mut [Value]) -> io::Result<()>;
    fn finding(&mut self, finding: Finding);
}

pub struct Inspection<'a> {
    pub view: View,
    pub filter: &'a Filter,
    pub coordinators: &'a Coordinators,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub name: Name,
    pub log_start: i64,
    pub end: End,
    pub markers: u64,
    pub damaged: u64,
    /// False if anything was damaged or left unread. The numbers then cover the rest.
    pub complete: bool,
    pub(super) totals: Totals,
}

impl Summary {
    /// `None` when damage may hide the marker that it depends on.
    pub fn stable_offset(&self) -> Option<i64> {
        let end = self.end.offset;
        let stable = self.totals.held_from.map_or(end, |first| first.max(self.log_start).min(end));
        self.totals.doubtful_from.is_none_or(|first| first >= end).then_some(stable)
    }

    pub fn records(&self) -> u64 {
        self.totals.records.iter().sum()
    }
}

impl Inspection<'_> {
    pub fn run(&self, log: &dyn Log, output: &mut dyn Output) -> io::Result<Summary> {
        let mut pass = Pairs {
            inspection: self,
            name: log.name(),
            output,
            ledger: Ledger::default(),
            spool: Spool::default(),
            scratch: Scratch::new(),
            expected: Vec::new(),
            expected_until: 0,
            log_start: 0,
            markers: 0,
            damaged: 0,
            complete: true,
        };
        let end = log.read(&mut pass)?;
        if end.bound == Bound::LogEnd {
            pass.catch_up(end.offset);
        }
        let (totals, left) = std::mem::take(&mut pass.ledger).finish();
        for mut transaction in left {
            // It holds up what was asked for, even if it has no record there.
            transaction.shown |= !self.filter.looks_at_records() && transaction.first_offset <= Some(end.offset);
            pass.ended(&transaction)?;
        }
        let Pairs { spool, log_start, markers, damaged, complete, .. } = pass;
        let mut summary = Summary { name: log.name().clone(), log_start, end, markers, damaged, complete, totals };
        if let Some(gap) = unexplained(&summary) {
            summary.complete = false;
            output.finding(Finding::Unread(format!("{}: {gap}", summary.name)));
        }
        match self.view {
            View::Transactions => {}
            View::Partitions => output.row(&mut rows::partition(&summary))?,
            View::Records => self.records(log, &mut summary, spool.replay()?, output)?,
        }
        Ok(summary)
    }

    fn records(&self, log: &dyn Log, summary: &mut Summary, replay: Replay, output: &mut dyn Output) -> io::Result<()> {
        let scratch = Scratch::new();
        let mut pass = Verdicts { inspection: self, summary, output, replay, scratch, next: 0, records: 0 };
        log.read(&mut pass)?;
        if pass.records != pass.summary.records() {
            summary.complete = false;
            let message = "records were deleted or compacted during the read, and have no rows; run again";
            output.finding(Finding::Unread(format!("{}: {message}", summary.name)));
        }
        Ok(())
    }
}

fn unexplained(summary: &Summary) -> Option<String> {
    if summary.totals.overflowed {
        return Some(format!("over {OPEN_MAX} transactions are open at once, so the outcome of the others is unknown"));
    }
    let leaders = summary.end.leaders_stable.filter(|&leaders| Some(leaders) < summary.stable_offset())?;
    Some(format!(
        "the leader holds consumers at offset {leaders}, for a transaction that it does not describe and whose \
         records are gone; what is shown as committed from there on is held"
    ))
}

/// How many of its records retention has left.
fn records_from(entry: &Entry<'_>, log_start: i64, scratch: &mut Scratch) -> u64 {
    match entry.head {
        head if head.first >= log_start => head.records,
        head if head.last < log_start => 0,
        _ => entry.records(scratch).flatten().filter(|record| record.offset >= log_start).count() as u64,
    }
}

/// The first pass.
struct Pairs<'a> {
    inspection: &'a Inspection<'a>,
    name: &'a Name,
    output: &'a mut dyn Output,
    ledger: Ledger,
    spool: Spool,
    scratch: Scratch,
    /// The first offset and producer id of each transaction that was open at `expected_until`, the oldest last.
    expected: Vec<(i64, i64)>,
    expected_until: i64,
    log_start: i64,
    markers: u64,
    damaged: u64,
    complete: bool,
}

impl Pairs<'_> {
    /// Opens the expected transactions that began before `offset`, in case their batches were lost.
    fn catch_up(&mut self, offset: i64) {
        while let Some((first, producer_id)) = self.expected.pop_if(|(first, _)| *first < offset) {
            match offset <= self.expected_until {
                true => self.ledger.inherit(producer_id, first),
                false => self.ledger.suspect(producer_id, first),
            }
        }
    }

    fn is_shown(&mut self, entry: &Entry<'_>, place: Place<'_>) -> bool {
        let (Inspection { view, filter, .. }, log_start) = (self.inspection, self.log_start);
        match entry.head.kind {
            _ if *view != View::Transactions || !filter.may_pass(&entry.head) => false,
            Kind::Marker(_) => filter.passes_marker(&entry.head),
            Kind::Transactional if filter.looks_at_records() => {
                let passes = |record: &_| filter.passes(record) && record.offset >= log_start;
                let found = entry.records(&mut self.scratch).find(|record| record.as_ref().map_or(true, passes));
                let found = found.map(|record| record.map(drop)).transpose();
                found.map_err(|error| self.finding(entry.damage(self.name, place, error))) == Ok(Some(()))
            }
            _ => true,
        }
    }

    fn ended(&mut self, transaction: &Transaction) -> io::Result<()> {
        let Inspection { view, filter, coordinators } = self.inspection;
        let known = || coordinators.look_up(transaction, self.name.partition.as_ref());
        match view {
            View::Records => self.spool.put(transaction, known().holder),
            View::Transactions if transaction.shown => {
                let known = known();
                let id = coordinators.id(known.holder);
                if !filter.passes_producer(transaction.producer_id, id) {
                    return Ok(());
                }
                self.output.row(&mut rows::transaction(self.name, transaction, id, known.states))
            }
            _ => Ok(()),
        }
    }
}

impl Visitor for Pairs<'_> {
    fn start(&mut self, log_start: i64, open: &[(i64, i64)]) {
        self.log_start = log_start;
        let mut open = open.to_vec();
        open.sort_by_key(|&(_, first_offset)| first_offset);
        open.into_iter().for_each(|(producer_id, first_offset)| self.ledger.inherit(producer_id, first_offset));
    }

    fn expect(&mut self, snapshot: &Snapshot) {
        self.expected = snapshot.open.iter().map(|(&producer_id, &first)| (first, producer_id)).collect();
        self.expected.sort_by(|a, b| b.cmp(a));
        self.expected_until = snapshot.offset;
    }

    fn entry(&mut self, entry: &Entry<'_>, place: Place<'_>) -> io::Result<()> {
        let head = &entry.head;
        if place.scope != Scope::Later {
            self.catch_up(head.first);
        } else if !self.ledger.is_open(head.producer_id) {
            return Ok(());
        }
        let counted = place.scope == Scope::Asked && head.last >= self.log_start;
        self.markers += u64::from(counted && matches!(head.kind, Kind::Marker(_)));
        let records = records_from(entry, self.log_start, &mut self.scratch);
        let weight = Weight { records, counted, shown: counted && self.is_shown(entry, place) };
        self.ledger.feed(head, weight).map_or(Ok(()), |transaction| self.ended(&transaction))
    }

    fn lost(&mut self, producer_id: i64, offset: i64) {
        self.catch_up(offset + 1);
        self.ledger.suspect(producer_id, offset);
    }

    fn settle(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        let ended = self.ledger.settle(snapshot);
        // Compaction removes a marker only after its records.
        if ended.iter().any(|transaction| transaction.records > 0) {
            let Snapshot { offset, .. } = snapshot;
            let cause = "a transaction ended whose marker is not here, so a segment is missing or damaged";
            self.finding(Finding::Note(format!("{}: by the snapshot at offset {offset}, {cause}", self.name)));
        }
        ended.iter().try_for_each(|transaction| self.ended(transaction))
    }

    fn awaits_marker(&self) -> bool {
        self.ledger.awaits_marker()
    }

    fn doubt(&mut self) {
        self.ledger.doubt();
    }

    fn finding(&mut self, finding: Finding) {
        self.damaged += u64::from(matches!(finding, Finding::Damage(_)));
        self.complete &= matches!(finding, Finding::Note(_));
        self.output.finding(finding);
    }

    fn wants(&self, scope: Scope) -> bool {
        scope != Scope::Later || self.ledger.has_open()
    }
}

/// The second pass, which stops where the first did.
struct Verdicts<'a> {
    inspection: &'a Inspection<'a>,
    summary: &'a mut Summary,
    output: &'a mut dyn Output,
    replay: Replay,
    scratch: Scratch,
    next: i64,
    records: u64,
}

impl Visitor for Verdicts<'_> {
    fn entry(&mut self, entry: &Entry<'_>, place: Place<'_>) -> io::Result<()> {
        let (Inspection { filter, coordinators, .. }, head) = (self.inspection, &entry.head);
        self.next = head.last + 1;
        if place.scope != Scope::Asked || head.first >= self.summary.end.offset || head.records == 0 {
            return Ok(());
        }
        self.records += records_from(entry, self.summary.log_start, &mut self.scratch);
        let (outcome, holder) = match head.kind {
            Kind::Transactional => self.replay.of(head)?.map_or((Verdict::Unknown, None), |s| (s.outcome, s.holder)),
            _ => (Verdict::Committed, None),
        };
        let id = coordinators.id(holder);
        if !filter.may_pass(head) || !filter.passes_producer(head.producer_id, id) {
            return Ok(());
        }
        let verdict = self.summary.totals.verdict(outcome, head.first);
        for record in entry.records(&mut self.scratch) {
            match record {
                Ok(record) if record.offset < self.summary.log_start || !filter.passes(&record) => {}
                Ok(record) => self.output.row(&mut rows::record(&self.summary.name, head, record, verdict, id))?,
                Err(error) => {
                    (self.summary.damaged, self.summary.complete) = (self.summary.damaged + 1, false);
                    self.output.finding(entry.damage(&self.summary.name, place, error));
                }
            }
        }
        Ok(())
    }

    /// The first pass has listed the damage.
    fn finding(&mut self, finding: Finding) {
        if self.summary.complete && matches!(finding, Finding::Unread(_)) {
            self.output.finding(finding);
        }
    }

    fn wants(&self, scope: Scope) -> bool {
        scope != Scope::Later && self.next < self.summary.end.offset
    }
}
