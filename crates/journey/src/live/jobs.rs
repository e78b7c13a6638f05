//! Judging again what has changed without a new record: in slices, so that reading goes on between them.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use hopline_cluster::Outcome;
use serde::{Deserialize, Serialize};

use super::Tracker;
use super::keys::{Key, Table, last_id, number_before_id};
use super::rounds::answered_guests;
use super::state::{Core, State};
use super::store::Snapshot;
use crate::error::Error;
use crate::names::Name;
use crate::record::{Fact, Id, Position, Role};

/// The most traces revised in one write.
pub(super) const SLICE_TRACES: usize = 10_000;
/// How many stuck steps are judged again after each look that brought records, for the evidence that sets off no job.
const AUDIT_TRACES: usize = 500;
/// Beyond this many jobs, reading should wait.
const JOBS_MAX: usize = 10_000;
/// Jobs on one partition that are this close become one.
const JOIN_OFFSETS: i64 = 16;
/// A new job is compared with so many of the latest.
const JOIN_JOBS_MAX: usize = 64;

/// Work on every trace that has a record in some offsets. It is stored, and so outlives a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub topic: Name,
    pub partition: i32,
    pub offsets: Range<i64>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Judge,
    /// A transaction has ended. If nobody can tell how, its records are forgotten.
    Resolve {
        producer_id: i64,
        committed: Option<bool>,
    },
}

impl Job {
    pub fn judge(at: Position) -> Job {
        Job {
            topic: at.topic,
            partition: at.partition,
            offsets: at.offset..at.offset.saturating_add(1),
            action: Action::Judge,
        }
    }

    /// Settles the open facts that this job is about, and says whether there were any.
    fn resolve(&self, facts: &mut Vec<Fact<'_>>, state: &mut State) -> bool {
        let Action::Resolve { producer_id, committed } = self.action else { return false };
        let mut changed = false;
        facts.retain_mut(|fact| {
            let here = (fact.at.topic, fact.at.partition) == (self.topic, self.partition)
                && self.offsets.contains(&fact.at.offset);
            if !here || fact.outcome != (Outcome::Open { producer_id }) {
                return true;
            }
            changed = true;
            fact.outcome = if committed == Some(true) { Outcome::Committed } else { Outcome::Aborted };
            if matches!(fact.role, Role::Member | Role::Untraced) {
                state.core.census.count_ended(fact, state.core.from_ms.is_none_or(|from| fact.timestamp >= from));
            }
            committed.is_some()
        });
        if changed && committed.is_none() {
            state.partition(self.topic, self.partition).summary.lost_until = Some(i64::MAX);
        }
        changed
    }
}

impl Core {
    pub fn add_job(&mut self, job: Job) {
        let joins = |other: &&mut Job| {
            (other.topic, other.partition, other.action, job.action)
                == (job.topic, job.partition, Action::Judge, Action::Judge)
                && other.offsets.start <= job.offsets.end.saturating_add(JOIN_OFFSETS)
                && job.offsets.start <= other.offsets.end.saturating_add(JOIN_OFFSETS)
        };
        match self.jobs.iter_mut().rev().take(JOIN_JOBS_MAX).find(joins) {
            Some(other) => {
                other.offsets = other.offsets.start.min(job.offsets.start)..other.offsets.end.max(job.offsets.end)
            }
            None if job.offsets.is_empty() => {}
            None => self.jobs.push_back(job),
        }
    }
}

impl Tracker {
    /// Does one slice of the work that is waiting, and says whether there was any.
    pub fn tend(&mut self, clock_ms: i64) -> Result<bool, Error> {
        let mut tend = || {
            let worked = self.purge()? || self.run_jobs()? | self.judge_changed()? | self.expire(clock_ms)?;
            self.compact().map(|()| worked)
        };
        tend().map_err(|source| self.failed(source))
    }

    /// Whether reading should wait for [`Tracker::tend`], so that the jobs and the store stay bounded.
    pub fn is_swamped(&self) -> bool {
        self.state.core.jobs.len() > JOBS_MAX || self.state.core.bytes > self.keeping.bytes
    }

    pub(super) fn is_busy(&self) -> bool {
        let core = &self.state.core;
        let timers_left = core.judged_at_ms.is_some_and(|now| self.due_from <= now);
        let purging = self.state.topics.values().any(|topic| topic.purging);
        timers_left
            || purging
            || !core.jobs.is_empty()
            || !self.sweeps.is_empty()
            || core.rejudge_from.is_some()
            || self.audit != (None, false)
    }

    /// Judges again a few of the stuck steps, if any record came since the last round of them began.
    pub fn audit(&mut self) -> Result<(), Error> {
        let from = match self.audit.0.take() {
            Some(from) => from,
            None if std::mem::take(&mut self.audit.1) => Key::new(),
            None => return Ok(()),
        };
        let mut audit = || {
            let mut ids = BTreeSet::new();
            self.audit.0 =
                take(&self.store.snapshot(), Table::Stuck, from.clone()..Key::new().end(), &mut ids, AUDIT_TRACES)?;
            self.judge_again(ids).map(drop)
        };
        audit().map_err(|source| self.failed(source))
    }

    fn run_jobs(&mut self) -> io::Result<bool> {
        if self.state.core.jobs.is_empty() {
            return Ok(false);
        }
        let steps = self.situation.steps.clone();
        self.commit(|revision, snapshot| {
            let (mut jobs, mut ids, mut pieces) = (Vec::new(), Vec::new(), 0);
            while ids.len() < SLICE_TRACES
                && pieces < SLICE_TRACES / 10
                && let Some(mut job) = revision.state.core.jobs.pop_front()
            {
                for piece in
                    snapshot.pieces(Position { topic: job.topic, partition: job.partition, offset: job.offsets.start })
                {
                    let piece = piece?;
                    pieces += 1;
                    ids.extend(piece.ids(job.offsets.clone()).map(|id| (id, jobs.len())));
                    if piece.end >= job.offsets.end {
                        break;
                    }
                    if ids.len() >= SLICE_TRACES {
                        revision.state.core.jobs.push_front(Job { offsets: piece.end..job.offsets.end, ..job.clone() });
                        job.offsets.end = piece.end;
                        break;
                    }
                }
                jobs.push(job);
            }
            ids.sort_unstable();
            ids.dedup();
            for same in ids.chunk_by(|a, b| a.0 == b.0) {
                let mut touched: Vec<Position> = Vec::new();
                let resolves = same.iter().any(|(_, job)| jobs[*job].action != Action::Judge);
                let edit = |facts: &mut Vec<Fact<'_>>, state: &mut State| {
                    same.iter().filter(|(_, job)| jobs[*job].resolve(facts, state)).count() > 0
                };
                revision.revise(same[0].0, Vec::new(), edit, |trace| {
                    if resolves {
                        touched.extend(trace.records.iter().flat_map(|record| &record.sources));
                        touched.extend(answered_guests(trace, &steps));
                    }
                })?;
                touched.into_iter().for_each(|at| revision.state.core.add_job(Job::judge(at)));
            }
            Ok(())
        })?;
        self.audit.1 = true;
        self.refresh();
        Ok(true)
    }

    /// Takes the timers that are due, then the waiting steps that a commit has passed, then a change of rules.
    fn judge_changed(&mut self) -> io::Result<bool> {
        let (snapshot, mut ids) = (self.store.snapshot(), BTreeSet::new());
        if let Some(now) = self.state.core.judged_at_ms.filter(|now| self.due_from <= *now) {
            let due = Key::new().number(self.due_from)..Key::new().number(now).end();
            let rest = take(&snapshot, Table::Due, due, &mut ids, SLICE_TRACES / 2)?;
            self.due_from = rest.map_or(Ok(now.saturating_add(1)), |key| number_before_id(key.as_ref()))?;
        }
        while ids.len() < SLICE_TRACES
            && let Some(((step, partition), offsets)) = self.sweeps.pop_first()
        {
            let key = |offset: i64| Key::new().step(step).partition(partition).number(offset);
            if let Some(rest) =
                take(&snapshot, Table::Waiting, key(offsets.start)..key(offsets.end), &mut ids, SLICE_TRACES)?
            {
                self.sweeps.insert((step, partition), number_before_id(rest.as_ref())?..offsets.end);
            }
        }
        let rejudging = self.state.core.rejudge_from.take();
        if let Some(from) = &rejudging {
            let rest =
                take(&snapshot, Table::Traces, Key::new().bytes(from)..Key::new().end(), &mut ids, SLICE_TRACES)?;
            self.state.core.rejudge_from = rest.map(|key| key.as_ref().to_vec());
        }
        // What was judged here may show that a service got further than its stuck steps were judged by.
        self.audit.1 |= !ids.is_empty();
        Ok(self.judge_again(ids)? || rejudging.is_some())
    }

    fn judge_again(&mut self, ids: BTreeSet<Id>) -> io::Result<bool> {
        if !ids.is_empty() {
            self.commit(|revision, _| ids.iter().try_for_each(|id| revision.judge_again(*id)))?;
        }
        Ok(!ids.is_empty())
    }
}

/// Adds the ids of `keys` until there are `most`, and returns the first key that it left.
fn take(
    snapshot: &Snapshot,
    table: Table,
    keys: Range<Key>,
    ids: &mut BTreeSet<Id>,
    most: usize,
) -> io::Result<Option<Key>> {
    for entry in snapshot.range(table, keys) {
        let (key, _) = entry?;
        if ids.len() >= most {
            return Ok(Some(Key::new().bytes(&key)));
        }
        ids.insert(last_id(&key)?);
    }
    Ok(None)
}
