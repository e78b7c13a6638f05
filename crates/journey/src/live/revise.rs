//! The one way that a stored trace changes: load it, alter its facts, judge it, apply the difference.

use std::io;

use foldhash::HashMap;

use super::Tracker;
use super::export::Changes;
use super::index::Stored;
use super::keys::{Key, Table};
use super::marks::{Counted, Mark, Sums, difference, entries};
use super::state::State;
use super::store::{Batch, Snapshot};
use crate::encoding::decode;
use crate::judge::{Judged, Lookups, Situation};
use crate::record::{Fact, Id};
use crate::time::Period;
use crate::trace::{Lineage, TooTangled, Trace};

/// A trace is loaded and stored whole at every change, so beyond this many facts its oldest are let go.
pub const FACTS_MAX: usize = 10_000;
/// About what the store spends on an entry, besides its key and value.
const ENTRY_BYTES: usize = 12;

/// Changes that are committed together. Each trace may be revised once.
pub struct Revision<'t> {
    pub state: &'t mut State,
    pub situation: &'t mut Situation,
    pub batch: Batch,
    /// What it changes of the published rows, if there are any.
    pub changes: Option<Changes>,
    snapshot: &'t Snapshot,
    lookups: Lookups<'t>,
    suggests: bool,
    sums: HashMap<(i64, Counted), Sums>,
}

impl Tracker {
    /// Runs `work`, and commits what it did together with the state.
    pub(super) fn commit<T>(
        &mut self,
        work: impl FnOnce(&mut Revision<'_>, &Snapshot) -> io::Result<T>,
    ) -> io::Result<T> {
        let snapshot = &self.store.snapshot();
        let mut revision = Revision {
            state: &mut self.state,
            situation: &mut self.situation,
            batch: self.store.batch(),
            changes: self.journal.next_changes(),
            snapshot,
            lookups: snapshot.lookups(),
            suggests: self.options.routes.is_empty(),
            sums: HashMap::default(),
        };
        let result = work(&mut revision, snapshot)?;
        revision.commit()?;
        Ok(result)
    }
}

impl Revision<'_> {
    pub fn judge_again(&mut self, id: Id) -> io::Result<()> {
        self.revise(id, Vec::new(), |_, _| false, |_| ())
    }

    /// Adds `added` to the trace, lets `edit` alter its facts, and shows the result to `inspect`.
    /// `edit` says whether it changed anything.
    pub fn revise(
        &mut self,
        id: Id,
        added: Vec<Fact<'_>>,
        edit: impl FnOnce(&mut Vec<Fact<'_>>, &mut State) -> bool,
        inspect: impl FnOnce(&Trace<'_>),
    ) -> io::Result<()> {
        let key = Key::new().id(id);
        let bytes = self.snapshot.get(Table::Traces, &key)?;
        let old: Stored<Fact<'_>> = bytes.as_deref().map(decode).transpose()?.unwrap_or_default();
        let (has_new, mut facts) = (!added.is_empty(), added);
        facts.extend_from_slice(&old.facts);
        let mut changed = edit(&mut facts, self.state) || has_new;
        let (mut cut_before, mut keep) = (old.cut_before, FACTS_MAX);
        let (trace, marks) = loop {
            cut_before = cut_before.max(self.cut(&mut facts, keep));
            let trace = Trace::new(id, facts);
            if let Ok(marks) = self.judge(&trace, cut_before)? {
                break (trace, marks);
            }
            // Thousands of its records share a hop. The newer ones can still be judged.
            facts = trace.facts().cloned().collect();
            (keep, changed) = (facts.len() / 2, true);
        };
        inspect(&trace);
        if changed || marks != old.marks {
            self.note_rows(&old, (&trace, &marks), changed, cut_before);
        }

        difference(&old.marks, &marks, |mark, sign| self.apply(mark, id, sign));
        if changed {
            let (before, after) = (entries(id, old.facts.iter()), entries(id, trace.facts()));
            difference(&before, &after, |(table, key), sign| self.set(*table, key, sign));
            let [was, is] = [&old.facts, &trace.records].map(|facts| facts.iter().any(Fact::is_traced_record));
            self.state.core.traces = self.state.core.traces + u64::from(is) - u64::from(was);
        }
        let observed = self.suggests || (old.observed && !changed);
        if old.observed && changed {
            self.state.observed.add(&Trace::new(id, old.facts), &self.situation.names, -1);
        }
        if observed && (changed || !old.observed) {
            self.state.observed.add(&trace, &self.situation.names, 1);
        }
        if changed || marks != old.marks || observed != old.observed {
            self.account(bytes.as_ref().map_or(0, |bytes| key.as_ref().len() + bytes.len()), -1);
            let facts: Vec<&Fact<'_>> = trace.facts().collect();
            if facts.is_empty() {
                self.batch.remove(Table::Traces, &key);
            } else {
                let size = self.batch.put(Table::Traces, &key, &Stored { facts, marks, observed, cut_before })?;
                self.account(size, 1);
            }
        }
        Ok(())
    }

    /// Lets all but the newest `keep` facts go, and says from when on the trace's records can still be judged.
    fn cut(&mut self, facts: &mut Vec<Fact<'_>>, keep: usize) -> Option<i64> {
        let excess = facts.len().checked_sub(keep).filter(|excess| *excess > 0)?;
        facts.sort_unstable_by_key(Fact::order);
        self.state.core.records_evicted += excess as u64;
        let newest = facts.drain(..excess).next_back()?.timestamp;
        Some(newest.saturating_add(self.situation.skew_ms).saturating_add(1))
    }

    fn judge(&mut self, trace: &Trace<'_>, cut_before: Option<i64>) -> io::Result<Result<Vec<Mark>, TooTangled>> {
        let period = Period { from: self.state.core.from_ms.max(cut_before), to: None };
        let lineage = &Lineage::new(trace);
        let Situation { steps, progress, skew_ms, .. } = &mut *self.situation;
        let steps = steps.clone();
        let Ok(mut claims) = trace.claims(lineage, &steps, *skew_ms) else { return Ok(Err(TooTangled)) };
        claims.iter().for_each(|claim| progress.note(claim, trace.records[claim.record].at));
        let verdicts = self.situation.verdicts(trace, &mut claims, &mut self.lookups)?;
        for claim in claims.iter().filter(|claim| claim.evidence.output.is_some_and(|output| output.inferred)) {
            self.situation.progress.note(claim, trace.records[claim.record].at);
        }
        Ok(Ok(Mark::all(&Judged { trace, lineage, claims: &claims, verdicts: &verdicts }, self.situation, period)))
    }

    fn apply(&mut self, mark: &Mark, id: Id, sign: i64) {
        if let Some((table, key)) = mark.entry(id) {
            self.set(table, &key, sign);
        }
        for counted in mark.counted().into_iter().flatten() {
            self.sums.entry(counted).or_default().add(mark, sign);
        }
        if let Mark::Stuck { step, reason: Some(reason), .. } = *mark {
            let stuck = &mut self.state.core.stuck;
            let count = stuck.remove(&(step, reason)).unwrap_or(0).saturating_add_signed(sign);
            stuck.extend((count > 0).then_some(((step, reason), count)));
        }
    }

    fn set(&mut self, table: Table, key: &Key, sign: i64) {
        if sign > 0 {
            self.batch.put_bytes(table, key, &[])
        } else {
            self.batch.remove(table, key)
        }
        self.account(key.as_ref().len(), sign);
    }

    /// Counts an entry of `bytes` in or out of the store's size.
    pub fn account(&mut self, bytes: usize, sign: i64) {
        let size = if bytes > 0 { bytes + ENTRY_BYTES } else { 0 };
        self.state.core.bytes = self.state.core.bytes.saturating_add_signed(sign * size as i64);
    }

    fn commit(mut self) -> io::Result<()> {
        for ((minute, counted), change) in std::mem::take(&mut self.sums) {
            let key = counted.key(minute);
            let mut sums = Sums::default();
            if let Some(bytes) = self.snapshot.get(Table::Minutes, &key)? {
                (_, _, sums) = decode::<(i64, Counted, Sums)>(&bytes)?;
                self.account(key.as_ref().len() + bytes.len(), -1);
            }
            sums.merge(&change);
            if sums.count == 0 {
                self.batch.remove(Table::Minutes, &key);
            } else {
                let size = self.batch.put(Table::Minutes, &key, &(minute, counted, sums))?;
                self.account(size, 1);
            }
        }
        self.changes.iter().try_for_each(|changes| changes.save(&mut self.batch))?;
        self.state.save(&self.situation.progress, &self.situation.names, &mut self.batch)?;
        self.batch.commit()
    }
}
