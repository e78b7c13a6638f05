//! Questions put to one state of the store. Journeys and reports are judged afresh from the stored facts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::keys::{Key, Table, last_id, number_before_id};
use super::revise::FACTS_MAX;
use super::state::TopicState;
use super::store::Snapshot;
use super::{DataDir, Status, Tracker};
use crate::analysis::Coverage;
use crate::error::Error;
use crate::journey::{Found, Search, Wanted};
use crate::judge::{Judged, Lookups, Reason, Situation};
use crate::names::Name;
use crate::record::{Id, Keys, Position, Role};
use crate::report::{self, Report, StuckRow, Tally};
use crate::route::StepKey;
use crate::spill::{ALL_KEYS, Sorted, Space, Writer};
use crate::time::{Period, Window};
use crate::trace::Lineage;

/// For one report's ids and stuck rows, beyond which they spill; and for its windowed rows.
const REPORT_MEMORY_BYTES: usize = 64 << 20;
pub(super) const TALLY_BYTES_MAX: usize = 64 << 20;
/// The most entries of one key that a search looks through for the newest.
const KEY_ENTRIES_MAX: usize = 20_000;
/// The most records of other traces that a search for one correlation id follows.
const GUESTS_MAX: usize = 1000;

/// The store as it was at one moment. Its methods read the disk, and so may block.
pub struct View {
    pub(super) snapshot: Snapshot,
    pub(super) situation: Situation,
    pub(super) status: Status,
    pub(super) keys: Keys,
    pub(super) marker_topic: String,
    pub(super) stuck: BTreeMap<(StepKey, Reason), u64>,
    pub(super) ends: BTreeMap<(Name, i32), i64>,
    pub(super) looked_at_ms: i64,
    pub(super) rules_hash: u64,
    /// Empty unless spans are exported.
    pub(super) topics: BTreeMap<Name, TopicState>,
    /// The most that any timestamp was ahead of the time it was read.
    ahead_ms: i64,
    pub(super) dir: Arc<DataDir>,
}

impl Tracker {
    pub fn view(&self) -> View {
        View {
            snapshot: self.store.snapshot(),
            situation: self.situation.clone(),
            status: self.status(),
            keys: self.options.keys,
            marker_topic: self.options.marker_topic.clone(),
            stuck: self.state.core.stuck.clone(),
            ends: self.reading.ends.clone(),
            looked_at_ms: self.reading.time_ms,
            rules_hash: self.state.core.rules_hash,
            topics: if self.feeds_spans { self.state.topics.clone() } else { BTreeMap::new() },
            ahead_ms: self.state.partitions().map(|(_, partition)| partition.ahead_ms).max().unwrap_or(0),
            dir: self.dir.clone(),
        }
    }

    fn status(&self) -> Status {
        let (core, names) = (&self.state.core, &self.situation.names);
        let group_problems = self.situation.groups.iter().flat_map(|groups| &groups.problems);
        let mut problems: Vec<String> = self.problems.iter().chain(group_problems).map(ToString::to_string).collect();
        problems.extend(self.situation.access_problems(&self.options));
        problems.extend(self.selection.problems.iter().cloned());
        problems
            .extend(self.state.partitions().filter_map(|(_, partition)| Some(partition.damage.as_ref()?.1.clone())));
        problems.extend(names.problem());
        let mut notes = [self.selection.notes.clone(), self.situation.notes(&self.options, &self.routes)].concat();
        if core.records_evicted > 0 {
            notes.push(format!(
                "{} records were let go, from ids that had over {FACTS_MAX}, or too many alike to match",
                core.records_evicted
            ));
        }
        for (name, topic) in &self.state.topics {
            let topic_name = names.text(*name);
            if topic.remade_at_ms.is_some() {
                notes.push(format!(
                    "{topic_name} was deleted and made again; earlier inputs whose outputs were on it may look dropped"
                ));
            }
            let missed = topic.partitions.values().filter_map(|partition| {
                partition.summary.missed.clone().filter(|missed| missed.end > partition.summary.first)
            });
            if let offsets @ 1.. = missed.map(|missed| missed.end - missed.start).sum::<i64>() {
                notes.push(format!("{offsets} offsets of {topic_name} were deleted before hopline read them"));
            }
        }
        let routes_suggested = self.options.routes.is_empty();
        Status {
            cluster_id: self.cluster_id.clone(),
            judged_at_ms: core.judged_at_ms,
            offsets_behind: self.reading.offsets_left(),
            busy: self.is_busy(),
            routes: core.routes.clone(),
            routes_suggested,
            traces: core.traces,
            stuck: core.stuck.values().sum(),
            store_bytes: self.store.bytes(),
            names_overflowed: names.overflowed(),
            records_evicted: core.records_evicted,
            coverage: Coverage {
                topics: self.selection.read.clone(),
                period: Period { from: core.from_ms, to: None },
                now_ms: core.judged_at_ms.unwrap_or(self.reading.time_ms),
                counts: core.census.counts.clone(),
                suggested_routes: routes_suggested.then(|| core.routes.clone()),
                spilled_bytes: 0,
                notes,
                problems,
            },
        }
    }
}

impl View {
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// The newest `most` journeys and untraced records that match.
    pub fn find(&self, wanted: &Wanted, most: usize) -> Result<Found, Error> {
        let search = Search::new(wanted, self.keys);
        let mut found = Found::default();
        let mut find = || {
            let mut ids = self.candidates(&search)?;
            found.omitted = ids.drain(most.min(ids.len())..).count();
            self.judge_each(ids.into_iter().map(Ok), Period::default(), |judged, period| {
                found.add(&search, judged, &self.situation, period, self.keys);
                Ok(())
            })
        };
        find().map_err(|source| self.failed(source))?;
        found.keep_newest();
        Ok(found)
    }

    /// Newest first.
    fn candidates(&self, search: &Search) -> io::Result<Vec<Id>> {
        let mut found: Vec<(i64, Id)> = Vec::new();
        match search {
            Search::Key(key) => {
                for entry in
                    self.snapshot.prefix(Table::Keys, Key::new().record_key(Some(key))).rev().take(KEY_ENTRIES_MAX)
                {
                    let (key, _) = entry?;
                    found.push((number_before_id(&key)?, last_id(&key)?));
                }
            }
            Search::Ids(ids) => {
                for id in ids.iter().collect::<BTreeSet<_>>() {
                    self.snapshot.with_trace(*id, |trace, _| {
                        found.extend(trace.records.last().map(|record| (record.timestamp, *id)));
                        for guest in trace.related.iter().rev().filter(|fact| fact.role == Role::Guest).take(GUESTS_MAX)
                        {
                            let others = self.snapshot.ids_at(guest.at)?.into_iter().filter(|other| other != id);
                            found.extend(others.map(|other| (guest.timestamp, other)));
                        }
                        Ok(())
                    })?;
                }
            }
        }
        found.sort_unstable_by_key(|found| Reverse(*found));
        let mut seen = BTreeSet::new();
        Ok(found.into_iter().map(|(_, id)| id).filter(|id| seen.insert(*id)).collect())
    }

    /// The rows that `hopline report` would give. It reads every trace with a record in `period`.
    pub fn report(&self, report: Report, window: Window, period: Period) -> Result<report::Table<'_>, Error> {
        let space = Space::new(REPORT_MEMORY_BYTES, 1);
        let stored = |source: io::Error| self.failed(source);
        let ids = self.ids_for(report, period, &space).map_err(stored)?;
        let (mut tally, mut rows) = (Tally::new(report, window, period), Writer::new(&space));
        let mut lookups = self.snapshot.lookups();
        ids.each_group(ALL_KEYS, 1, |group| {
            let add = |judged: &Judged<'_, '_>, period: Period| {
                tally.period = period;
                match report {
                    Report::StuckTrace => StuckRow::of_trace(judged, &self.situation, period, self.keys)
                        .iter()
                        .try_for_each(|row| row.write_to(&mut rows))?,
                    _ => tally.add(judged, &self.situation),
                }
                Ok(())
            };
            self.judge(Id::from_store_order(group.key), period, &mut lookups, add).map_err(stored)?;
            tally.check(TALLY_BYTES_MAX)
        })?;
        match report {
            Report::StuckTrace => Ok(report::Table::stuck(&self.situation, &space, vec![rows])?),
            _ => Ok(report::Table::windowed(&self.situation, tally)),
        }
    }

    fn ids_for(&self, report: Report, period: Period, space: &Arc<Space>) -> io::Result<Sorted> {
        let mut ids = Writer::new(space);
        let mut push = |id: Id| ids.push(id.in_store_order(), |_| Ok(()));
        if report == Report::StuckTrace {
            for entry in self.snapshot.prefix(Table::Stuck, Key::new()) {
                push(last_id(&entry?.0)?)?;
            }
            return Sorted::new(space, [ids]);
        }
        for ((topic, partition), summary) in &self.situation.log.partitions {
            for piece in
                self.snapshot.pieces(Position { topic: *topic, partition: *partition, offset: summary.first }).rev()
            {
                let piece = piece?;
                if period.from.is_some_and(|from| piece.read_at_ms.saturating_add(self.ahead_ms) < from) {
                    break;
                }
                if period.from.is_none_or(|from| piece.newest_ms >= from)
                    && period.to.is_none_or(|to| piece.oldest_ms < to)
                {
                    piece.all_ids().try_for_each(&mut push)?;
                }
            }
        }
        Sorted::new(space, [ids])
    }

    pub(super) fn judge_each(
        &self,
        mut ids: impl Iterator<Item = io::Result<Id>>,
        period: Period,
        mut visit: impl FnMut(&Judged<'_, '_>, Period) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut lookups = self.snapshot.lookups();
        ids.try_for_each(|id| self.judge(id?, period, &mut lookups, &mut visit))
    }

    /// Calls `visit` with the trace, and the part of `period` in which it can be judged.
    pub(super) fn judge(
        &self,
        id: Id,
        period: Period,
        lookups: &mut Lookups<'_>,
        visit: impl FnOnce(&Judged<'_, '_>, Period) -> io::Result<()>,
    ) -> io::Result<()> {
        let situation = &self.situation;
        let visited = self.snapshot.with_trace(id, |trace, cut_before| {
            let period = Period { from: period.from.max(self.status.coverage.period.from).max(cut_before), ..period };
            let lineage = &Lineage::new(trace);
            // Storing cuts a trace until it can be matched. One that new routes tangle is cut when it is judged again.
            let mut claims = trace.claims(lineage, &situation.steps, situation.skew_ms).unwrap_or_default();
            // An older record may have lost its evidence, so it gets no verdict.
            claims.retain(|claim| period.from.is_none_or(|from| trace.records[claim.record].timestamp >= from));
            let verdicts = situation.verdicts(trace, &mut claims, lookups)?;
            visit(&Judged { trace, lineage, claims: &claims, verdicts: &verdicts }, period)
        });
        visited.map(drop)
    }

    pub(super) fn failed(&self, source: io::Error) -> Error {
        Error::store(self.dir.path(), source)
    }
}
