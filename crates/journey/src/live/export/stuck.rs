//! The rows of `stuck_trace`. Traces whose verdicts changed come first. A round of all the stuck traces, and then of
//! all the rows on the topic, catches the rest: a new detail, and whatever changed while nobody published.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::Part;
use super::basis::is_shaky;
use super::ledger::{Change, Ledger, NO_TRACE, of_trace, trace_hash};
use crate::judge::Verdict;
use crate::live::View;
use crate::live::keys::{Key, Table, last_id};
use crate::record::Id;
use crate::report::{Report, StuckRow};
use crate::time::Period;

/// Beyond this many that wait, they are forgotten, and a hurried round finds them again.
const WAITING_MAX: usize = 200_000;
const TURN_TRACES: usize = 2000;
/// How far one turn takes the round.
const ROUND_STEP: usize = 1000;
const ROUND_PAUSE_MS: i64 = 3000;

pub(super) struct Stuck {
    /// By id in store order, its [`trace_hash`].
    waiting: BTreeMap<u128, u64>,
    round: Round,
    /// How many rounds must still end before they slow down.
    hurried: u8,
}

#[derive(Clone)]
enum Round {
    PausedUntil(i64),
    Traces(Key),
    Rows(Key),
}

pub(super) struct Turn {
    traces: Vec<u128>,
    /// None once it has ended.
    round: Option<Round>,
    pub has_more: bool,
}

impl Stuck {
    pub fn new() -> Stuck {
        Stuck { waiting: BTreeMap::new(), round: Round::Traces(Key::new()), hurried: 1 }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn note(&mut self, traces: Vec<(u128, u64)>) {
        self.waiting.extend(traces);
        if self.waiting.len() > WAITING_MAX {
            // The round under way may be past some of them.
            (self.waiting, self.hurried) = (BTreeMap::new(), 2);
        }
    }

    /// Adds to `changes` what the topic lacks, of the backlogs and of some traces.
    pub fn turn(&self, view: &View, ledger: &Ledger, now_ms: i64, changes: &mut Vec<Change>) -> io::Result<Turn> {
        // Rows that go unless they are found again, each with whether its trace's verdicts are known to have changed.
        let mut suspects = BTreeMap::new();
        let mut ids = BTreeSet::new();
        let round = match self.round.clone() {
            Round::PausedUntil(time) if now_ms < time && self.hurried == 0 => Some(Round::PausedUntil(time)),
            Round::PausedUntil(_) => Some(Round::Traces(Key::new())),
            Round::Traces(from) => {
                let mut entries = view.snapshot.range(Table::Stuck, from..Key::new().end());
                for entry in entries.by_ref().take(ROUND_STEP) {
                    ids.insert(last_id(&entry?.0)?.in_store_order());
                }
                let rest = entries.next().transpose()?.map(|(key, _)| Round::Traces(Key::new().bytes(&key)));
                rest.or(Some(Round::Rows(Part::StuckRow.key())))
            }
            Round::Rows(from) => {
                let mut entries = ledger.among(from..Part::StuckRow.key().end());
                for entry in entries.by_ref().take(ROUND_STEP) {
                    let (slot, held) = entry?;
                    ids.extend(held.trace());
                    suspects.insert(slot, (held, false));
                }
                entries.next().transpose()?.map(|(slot, _)| Round::Rows(slot))
            }
        };
        let taken = Vec::from_iter(self.waiting.iter().take(TURN_TRACES).map(|(id, hash)| (Some(*id), *hash)));
        for (id, hash) in taken.iter().copied().chain([(None, trace_hash(None))]) {
            ids.extend(id);
            for entry in ledger.under(of_trace(hash)) {
                let (slot, held) = entry?;
                if held.trace() == id {
                    suspects.insert(slot, (held, true));
                }
            }
        }

        let (situation, mut undecided) = (&view.situation, BTreeSet::new());
        let backlogs = situation.backlogs().into_iter();
        let mut rows = Vec::from_iter(backlogs.map(|backlog| (StuckRow::of_backlog(backlog, situation), NO_TRACE)));
        view.judge_each(
            ids.into_iter().map(|id| Ok(Id::from_store_order(id))),
            Period::default(),
            |judged, period| {
                let id = judged.trace.id.in_store_order();
                rows.extend(StuckRow::of_trace(judged, situation, period, view.keys).into_iter().map(|row| (row, id)));
                let is_undecided = judged.each().any(|(claim, record, verdict)| {
                    verdict == Verdict::Pending
                        && situation.now_ms.saturating_sub(record.arrival()) > claim.terms.deadline_ms
                });
                undecided.extend(is_undecided.then_some(id));
                Ok(())
            },
        )?;
        for (row, id) in rows {
            let Some((slot, change)) = ledger.offer(Report::StuckTrace, row.cells(), id)? else { continue };
            suspects.remove(&slot);
            changes.extend(change);
        }
        // A new store needs a deadline to trust a commit, and must not call a dropped record cleared meanwhile.
        // And while something cannot be read, a row that the round does not find again may still be true.
        let is_sure = !is_shaky(view);
        let gone = suspects.into_values().filter(|(held, has_changed)| {
            *has_changed || is_sure && held.trace().is_none_or(|id| !undecided.contains(&id))
        });
        changes.extend(gone.filter_map(|(held, _)| held.tombstone()));
        let has_more = self.waiting.len() > taken.len() || self.hurried > u8::from(round.is_none());
        Ok(Turn { traces: taken.into_iter().filter_map(|(id, _)| id).collect(), round, has_more })
    }

    pub fn done(&mut self, turn: Turn, now_ms: i64) {
        turn.traces.iter().for_each(|id| _ = self.waiting.remove(id));
        self.hurried = self.hurried.saturating_sub(turn.round.is_none().into());
        self.round = turn.round.unwrap_or(Round::PausedUntil(now_ms.saturating_add(ROUND_PAUSE_MS)));
    }
}
