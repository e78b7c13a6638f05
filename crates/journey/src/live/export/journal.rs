//! The tracker's side of publishing rows: with each write, it notes which of them may have changed.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::ledger::trace_hash;
use super::{Part, first_whole_window};
use crate::live::Tracker;
use crate::live::index::Stored;
use crate::live::keys::{Key, Table, number_at};
use crate::live::marks::{Mark, difference};
use crate::live::revise::Revision;
use crate::live::store::{Batch, Snapshot};
use crate::record::{Fact, Role};
use crate::report::footprint;
use crate::time::minute;
use crate::trace::Trace;

pub enum Journal {
    /// Until the first look, a feed may still ask for it.
    Unasked,
    Off,
    /// With the number of its next entry.
    On(i64),
}

/// One entry of the journal.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    #[serde(skip)]
    number: i64,
    /// Facts go for their age or for room, which is no news about their windows.
    #[serde(skip)]
    pub is_expiry: bool,
    pub(super) windows: BTreeSet<i64>,
    /// Windows that have lost a trace which began in an earlier one.
    pub(super) eroded: BTreeSet<i64>,
    /// Windows that have lost records of a trace which outgrew its limit.
    pub(super) cut: BTreeSet<i64>,
    /// Traces that are or were stuck, each in store order and with its [`trace_hash`].
    pub(super) stuck: Vec<(u128, u64)>,
}

impl Journal {
    /// Goes on after the entries that the last process left.
    pub(super) fn resume(snapshot: &Snapshot) -> io::Result<Journal> {
        let last = snapshot.prefix(Table::Rows, Part::Journal.key()).next_back().transpose()?;
        Ok(Journal::On(last.map(|(key, _)| number_at(&key, 1)).transpose()?.map_or(0, |last| last + 1)))
    }

    pub fn next_changes(&mut self) -> Option<Changes> {
        let Journal::On(next) = self else { return None };
        *next += 1;
        Some(Changes { number: *next - 1, ..Changes::default() })
    }
}

impl Changes {
    pub fn save(&self, batch: &mut Batch) -> io::Result<()> {
        if !(self.windows.is_empty() && self.eroded.is_empty() && self.cut.is_empty() && self.stuck.is_empty()) {
            batch.put(Table::Rows, &Part::Journal.key().number(self.number), self)?;
        }
        Ok(())
    }
}

impl Tracker {
    /// A journal with a gap is of no use, so a later feed must begin anew.
    pub(in crate::live) fn drop_unasked_journal(&mut self) -> io::Result<()> {
        if matches!(self.journal, Journal::Unasked) {
            for table in [Table::Rows, Table::Windows] {
                self.store.remove_all(table, Key::new()..Key::new().end())?;
            }
            self.journal = Journal::Off;
        }
        Ok(())
    }
}

impl Revision<'_> {
    /// Notes that a trace went from `old` to `trace` and `marks`. Its records before `cut_before` no longer count.
    pub(in crate::live) fn note_rows(
        &mut self,
        old: &Stored<Fact<'_>>,
        (trace, marks): (&Trace<'_>, &[Mark]),
        has_other_facts: bool,
        cut_before: Option<i64>,
    ) {
        let Some(changes) = &mut self.changes else { return };
        let first = first_whole_window(self.state.core.from_ms);
        let before = has_other_facts.then(|| Trace::new(trace.id, old.facts.clone()));
        let is_stuck = |marks: &[Mark]| marks.iter().any(|mark| matches!(mark, Mark::Stuck { reason: Some(_), .. }));
        if is_stuck(&old.marks) || is_stuck(marks) {
            let named = before.as_ref().filter(|before| !before.records.is_empty()).unwrap_or(trace);
            changes.stuck.push((trace.id.in_store_order(), trace_hash(Some(&named.id_text()))));
        }
        let (mut touched, was_cut) = (Vec::new(), cut_before != old.cut_before);
        if !was_cut {
            difference(&old.marks, marks, |mark, _| {
                if let Mark::Delivered(delivered) = mark {
                    touched.extend(delivered.window);
                }
            });
        }
        if let Some(before) = &before {
            let (was_in, is_in) = (windows_of(before), windows_of(trace));
            difference(&was_in, &is_in, |window, sign| match Key::new().number(*window).id(trace.id) {
                key if sign > 0 => self.batch.put_bytes(Table::Windows, &key, &[]),
                key => self.batch.remove(Table::Windows, key),
            });
            if changes.is_expiry {
                changes.eroded.extend(was_in.iter().filter(|window| is_in.is_empty() && **window >= first));
            } else if was_cut {
                // Its origin has moved, and with it every latency. The older windows are better left as they were.
                changes.cut.extend(was_in.iter().filter(|window| **window >= first && Some(**window) < cut_before));
                let known = BTreeSet::from_iter(before.facts().map(|fact| fact.at));
                touched.extend(trace.facts().filter(|fact| !known.contains(&fact.at)).map(|new| minute(new.timestamp)));
            } else {
                let (was, is) = (footprint(before, self.situation), footprint(trace, self.situation));
                difference(&was, &is, |(window, _), _| touched.push(*window));
            }
        }
        if !changes.is_expiry {
            changes.windows.extend(touched.into_iter().filter(|window| *window >= first));
        }
    }
}

/// Every window in which the trace can count, whatever the routes, sorted.
pub(super) fn windows_of(trace: &Trace<'_>) -> Vec<i64> {
    let counts = |fact: &&Fact<'_>| fact.role == Role::Member || (fact.role == Role::Guest && trace.is_inferred());
    let origins = trace.records.iter().filter_map(|record| record.stamp()?.label.origin_ms);
    let mut windows =
        Vec::from_iter(trace.facts().filter(counts).map(|fact| fact.timestamp).chain(origins).map(minute));
    windows.sort_unstable();
    windows.dedup();
    windows
}
