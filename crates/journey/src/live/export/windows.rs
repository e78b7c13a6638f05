//! The windowed rows. A window that may have changed is added up afresh from its traces, just as `report` does it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};

use super::basis::{Basis, is_shaky};
use super::journal::{Changes, windows_of};
use super::ledger::{Change, Ledger, NO_TRACE};
use super::{Part, first_whole_window};
use crate::encoding::decode;
use crate::live::View;
use crate::live::index::Stored;
use crate::live::keys::{Key, Table, last_id, number_at};
use crate::live::store::{Batch, Snapshot};
use crate::live::view::TALLY_BYTES_MAX;
use crate::record::Fact;
use crate::report::{Report, Tally};
use crate::time::{MINUTE_MS, Period, Window};
use crate::trace::Trace;

/// Beyond this many that wait, the oldest are dropped.
const WAITING_MAX: usize = 100_000;
/// One turn takes further windows until it has this many of them, or of their traces.
const TURN_WINDOWS: usize = 120;
const TURN_TRACES: usize = 20_000;
/// A window waits this long for its next turn, or as long as its last one took.
const REST_MS: i64 = 2000;
/// A window that began so lately is published even if it loses a trace: to stop would lose more.
const FILLING_MS: i64 = 3 * MINUTE_MS;

/// What is left to publish.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Windows {
    /// Every topic has been read to its end at some time, so the store is not a mere part of the log.
    pub was_whole: bool,
    /// The next turn is to make every window wait.
    pub is_all_in_doubt: bool,
    waiting: BTreeSet<i64>,
    /// They have lost records, so their rows stay as they were last published.
    frozen: BTreeSet<i64>,
    /// They have lost records to a trace's limit. The next turn freezes those that have rows to keep.
    cut: BTreeSet<i64>,
    /// They were added up while something could not be read.
    shaky: BTreeSet<i64>,
    basis: Basis,
    #[serde(skip)]
    indexed_to: Option<Key>,
    #[serde(skip)]
    resting_until: BTreeMap<i64, i64>,
    #[serde(skip)]
    turns: u64,
    /// Where the next turn of the older windows begins.
    #[serde(skip)]
    next_old: i64,
}

/// Some windows, added up.
#[derive(Default)]
pub(super) struct Turn {
    pub windows: BTreeSet<i64>,
    /// They have too many rows to hold, and are dropped.
    pub is_too_large: bool,
    pub has_more: bool,
    is_shaky: bool,
}

impl Windows {
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn note(&mut self, changes: &Changes, now_ms: i64) {
        self.waiting.extend(&changes.windows);
        let filled = ..now_ms.saturating_sub(FILLING_MS);
        self.frozen.extend(changes.eroded.range(filled));
        self.cut.extend(changes.cut.range(filled));
    }

    /// Catches up with `view`, whose changes have been noted. Returns how many windows it gave up.
    pub fn follow(&mut self, view: &View) -> io::Result<u64> {
        let first = first_whole_window(view.status.coverage.period.from);
        match self.basis.follow(view)? {
            Some(windows) => self.doubt(windows, first),
            None => self.is_all_in_doubt = true,
        }
        if !is_shaky(view) {
            let shaky = std::mem::take(&mut self.shaky);
            self.doubt(shaky, first);
        }
        let waited = self.waiting.len();
        for windows in [&mut self.waiting, &mut self.frozen, &mut self.cut, &mut self.shaky] {
            *windows = windows.split_off(&first);
            while windows.len() > WAITING_MAX {
                windows.pop_first();
            }
        }
        self.waiting.retain(|window| !self.frozen.contains(window));
        Ok((waited - self.waiting.len()) as u64)
    }

    /// Has every window added up again: those with traces, and those with rows on a topic.
    fn doubt_all(&mut self, snapshot: &Snapshot, first: i64) -> io::Result<()> {
        for (table, prefix) in [(Table::Windows, Key::new()), (Table::Rows, Part::WindowRow.key())] {
            let (mut from, mut windows) = (prefix.clone().number(first), BTreeSet::new());
            while let Some(entry) = snapshot.range(table, from..prefix.clone().end()).next() {
                let window = number_at(&entry?.0, prefix.as_ref().len())?;
                windows.insert(window);
                if windows.len() > WAITING_MAX {
                    break;
                }
                from = prefix.clone().number(window).end();
            }
            self.doubt(windows, first);
        }
        Ok(())
    }

    pub fn doubt(&mut self, windows: BTreeSet<i64>, first: i64) {
        self.waiting.extend(windows.range(first..).filter(|window| !self.frozen.contains(window)));
    }

    /// Enters some more of the traces that were stored while no rows were published.
    pub fn index(&mut self, view: &View, batch: &mut Batch) -> io::Result<()> {
        let from = self.indexed_to.take().unwrap_or_else(Key::new);
        for (count, entry) in view.snapshot.range(Table::Traces, from..Key::new().end()).enumerate() {
            let (key, bytes) = entry?;
            if count == TURN_TRACES {
                self.indexed_to = Some(Key::new().bytes(&key));
                return Ok(());
            }
            let trace = Trace::new(last_id(&key)?, decode::<Stored<Fact<'_>>>(&bytes)?.facts);
            for window in windows_of(&trace) {
                batch.put_bytes(Table::Windows, &Key::new().number(window).id(trace.id), &[]);
            }
        }
        batch.put_bytes(Table::Rows, &Part::Indexed.key(), &[]);
        self.is_all_in_doubt = true;
        Ok(())
    }

    /// Adds up some waiting windows, and adds to `changes` what their topics lack.
    pub fn turn(&mut self, view: &View, ledger: &Ledger, now_ms: i64, changes: &mut Vec<Change>) -> io::Result<Turn> {
        while let Some(&window) = self.cut.first() {
            let has_rows = ledger.under(Part::WindowRow.key().number(window)).next().transpose()?.is_some();
            self.frozen.extend(has_rows.then_some(window));
            self.cut.remove(&window);
        }
        if std::mem::take(&mut self.is_all_in_doubt) {
            self.doubt_all(&ledger.snapshot, first_whole_window(view.status.coverage.period.from))?;
        }
        let mut turn = Turn { is_shaky: is_shaky(view), ..Turn::default() };
        let (mut ids, mut known) = (Vec::new(), Vec::new());
        let lost_until = view.situation.log.partitions.values().filter_map(|partition| partition.lost_until).max();
        for window in self.order(now_ms) {
            if turn.windows.len() >= TURN_WINDOWS || ids.len() >= TURN_TRACES {
                turn.has_more = true;
                break;
            }
            turn.windows.insert(window);
            let earlier_ids = ids.len();
            for entry in view.snapshot.prefix(Table::Windows, Key::new().number(window)) {
                ids.push(last_id(&entry?.0)?);
            }
            // An earlier store may have read what Kafka has since deleted. Its rows are then all that is left.
            // And a row that seems to be gone may rest on what cannot be read just now.
            if !turn.is_shaky && (ids.len() > earlier_ids || lost_until < Some(window)) {
                known.push(window);
            }
            if self.turns % 2 == 1 {
                self.next_old = window.saturating_add(1);
            }
        }
        self.turns += 1;
        ids.sort_unstable_by_key(|id| id.in_store_order());
        ids.dedup();

        let reports = Report::ALL.into_iter().filter(|report| *report != Report::StuckTrace);
        let tally = |report| (report, Tally::new(report, Window::MINUTE, Period::default()).only(turn.windows.clone()));
        let (mut tallies, situation) = (Vec::from_iter(reports.map(tally)), &view.situation);
        let mut lookups = view.snapshot.lookups();
        for id in ids {
            view.judge(id, Period::default(), &mut lookups, |judged, period| {
                for (_, tally) in &mut tallies {
                    tally.period = period;
                    tally.add(judged, situation);
                }
                Ok(())
            })?;
            if tallies.iter().any(|(_, tally)| tally.check(TALLY_BYTES_MAX).is_err()) {
                return Ok(Turn { is_too_large: true, ..turn });
            }
        }

        let mut present = BTreeSet::new();
        for (report, tally) in &tallies {
            for row in tally.rows(&situation.names, |_| None) {
                let Some((slot, change)) = ledger.offer(*report, row, NO_TRACE)? else { continue };
                present.insert(slot);
                changes.extend(change);
            }
        }
        for held in known.into_iter().flat_map(|window| ledger.under(Part::WindowRow.key().number(window))) {
            let (slot, held) = held?;
            changes.extend(held.tombstone().filter(|_| !present.contains(&slot)));
        }
        Ok(turn)
    }

    /// Every other turn begins with the present, and the rest go round all that wait, so that neither starves.
    fn order(&mut self, now_ms: i64) -> Vec<i64> {
        self.resting_until.retain(|_, until| *until > now_ms);
        let waiting = &self.waiting;
        let order: Box<dyn Iterator<Item = &i64>> = match self.turns % 2 {
            0 => Box::new(waiting.range(..now_ms).rev().chain(waiting.range(now_ms..))),
            _ => Box::new(waiting.range(self.next_old..).chain(waiting.range(..self.next_old))),
        };
        let is_due = |window: &i64| !self.resting_until.contains_key(window) && !self.frozen.contains(window);
        order.copied().filter(is_due).take(TURN_WINDOWS + 1).collect()
    }

    pub fn done(&mut self, turn: Turn, began_ms: i64, now_ms: i64) {
        let until = now_ms.saturating_add(now_ms.saturating_sub(began_ms).clamp(REST_MS, MINUTE_MS));
        for window in turn.windows {
            self.waiting.remove(&window);
            self.resting_until.insert(window, until);
            self.shaky.extend(turn.is_shaky.then_some(window));
        }
    }
}
