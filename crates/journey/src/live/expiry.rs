//! Letting facts go: by age, by the store's size, and when their topic was made anew.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io;

use super::Tracker;
use super::index::Piece;
use super::jobs::SLICE_TRACES;
use super::keys::{Key, Table};
use super::revise::Revision;
use super::state::{State, TopicState};
use super::store::Snapshot;
use crate::encoding::decode;
use crate::names::Name;
use crate::record::{Fact, Id, Position, Role};
use crate::time::millis;

/// The files hold deleted entries until they are compacted, so the live ones get only this part of the limit.
const LIVE_PERCENT: u64 = 60;
/// Records expire by age at most this often, so that they go in batches.
const EVERY_MS: i64 = 10_000;

impl Tracker {
    pub(super) fn expire(&mut self, clock_ms: i64) -> io::Result<bool> {
        let excess = self.state.core.bytes.saturating_sub(self.keeping.bytes / 100 * LIVE_PERCENT);
        let age_ms = millis(self.keeping.age);
        if excess == 0 && clock_ms < self.expired_at_ms.saturating_add(EVERY_MS.min(age_ms / 4)) {
            return Ok(false);
        }
        let read_before = clock_ms.saturating_sub(age_ms);
        // To make room, take about as many traces as would free the excess and a little more.
        let core = &self.state.core;
        let for_room = (u128::from(excess + self.keeping.bytes / 50) * u128::from(core.traces.max(1)))
            .div_ceil(u128::from(core.bytes.max(1)));
        let for_room = if excess > 0 { usize::try_from(for_room).unwrap_or(usize::MAX) } else { 0 };
        for partition in self.state.topics.values_mut().flat_map(|topic| topic.partitions.values_mut()) {
            partition.damage.take_if(|(time, _)| *time < read_before);
        }
        let any = self.commit(|revision, snapshot| {
            revision.changes.iter_mut().for_each(|changes| changes.is_expiry = true);
            let ids = take_oldest(revision, snapshot, read_before, for_room)?;
            ids.iter().try_for_each(|id| revision.revise(*id, Vec::new(), drop_expired, |_| ()))?;
            Ok(!ids.is_empty())
        })?;
        if any {
            self.refresh();
        } else {
            self.expired_at_ms = clock_ms;
        }
        for topic in self.state.topics.values_mut() {
            topic.remade_at_ms.take_if(|time| *time < read_before);
        }
        Ok(any)
    }

    /// Gives back the space of what has expired, once the store is over its size.
    pub(super) fn compact(&mut self) -> io::Result<()> {
        // A reader's snapshot can keep compaction from freeing anything, so the next waits for the store to grow.
        let limit = self.keeping.bytes.max(self.compacted_bytes.saturating_add(self.keeping.bytes / 10));
        if self.store.bytes() > limit {
            self.store.compact()?;
            self.compacted_bytes = self.store.bytes();
        }
        Ok(())
    }

    /// Removes a slice of the facts of a topic that is not the one that they were read from.
    pub(super) fn purge(&mut self) -> io::Result<bool> {
        let Some(topic) = self.state.topics.iter().find(|(_, topic)| topic.purging).map(|(name, _)| *name) else {
            return Ok(false);
        };
        let is_done = self.commit(|revision, snapshot| {
            let mut ids = BTreeSet::new();
            for entry in snapshot.prefix(Table::Pieces, Key::new().name(topic)) {
                let (key, bytes) = entry?;
                ids.extend(decode::<Piece>(&bytes)?.all_ids());
                revision.batch.remove(Table::Pieces, &key);
                revision.account(key.len() + bytes.len(), -1);
                if ids.len() >= SLICE_TRACES {
                    break;
                }
            }
            let edit = |facts: &mut Vec<Fact<'_>>, _: &mut State| {
                facts.extract_if(.., |fact| fact.at.topic == topic).count() > 0
            };
            ids.iter().try_for_each(|id| revision.revise(*id, Vec::new(), edit, |_| ()))?;
            Ok(ids.is_empty())
        })?;
        if is_done {
            self.forget(topic);
        }
        Ok(true)
    }

    /// Forgets all that was concluded from `topic`, whose facts are gone.
    fn forget(&mut self, topic: Name) {
        let remade_at_ms = self.state.topics.remove(&topic).and_then(|topic| topic.remade_at_ms);
        self.state.topics.insert(topic, TopicState { remade_at_ms, ..TopicState::default() });
        self.state.core.jobs.retain(|job| job.topic != topic);
        self.state.core.census.forget(topic, *self.situation.names.text(topic) == self.options.marker_topic);
        for step in self.situation.steps.clone().all() {
            if step.topic == topic {
                self.state.commits.remove(&step.key());
                self.situation.progress.forget(step);
            } else if step.targets().any(|target| target == topic) {
                self.situation.progress.forget(step);
                self.question(step, true);
            }
        }
        self.refresh();
    }
}

/// Removes the oldest pieces: those read before `read_before`, and others until there are `for_room` ids.
fn take_oldest(
    revision: &mut Revision<'_>,
    snapshot: &Snapshot,
    read_before: i64,
    for_room: usize,
) -> io::Result<BTreeSet<Id>> {
    let kept = revision.state.partitions().filter(|((topic, _), _)| !revision.state.topics[topic].purging);
    let mut oldest: BinaryHeap<_> =
        kept.filter_map(|(at, state)| state.oldest.map(|(read_at, newest)| Reverse((newest, read_at, at)))).collect();
    let mut ids = BTreeSet::new();
    while ids.len() < SLICE_TRACES
        && let Some(Reverse((newest, read_at, (topic, partition)))) = oldest.pop()
    {
        if read_at >= read_before && ids.len() >= for_room {
            continue;
        }
        let state = revision.state.partition(topic, partition);
        let mut pieces = snapshot.pieces(Position { topic, partition, offset: state.summary.first });
        let (Some(piece), next) = (pieces.next().transpose()?, pieces.next().transpose()?) else { continue };
        state.oldest = next.as_ref().map(Piece::age);
        (state.summary.first, state.summary.clear_from) = (piece.end, piece.end);
        oldest.extend(state.oldest.map(|(read_at, newest)| Reverse((newest, read_at, (topic, partition)))));
        // An input that is no newer than this may have had its output in the piece.
        let from = newest.saturating_add(revision.situation.skew_ms).saturating_add(1);
        revision.state.core.from_ms = revision.state.core.from_ms.max(Some(from));
        let key = Key::new().position(Position { topic, partition, offset: piece.end });
        revision.account(snapshot.get(Table::Pieces, &key)?.map_or(0, |bytes| key.as_ref().len() + bytes.len()), -1);
        revision.batch.remove(Table::Pieces, key);
        ids.extend(piece.all_ids());
    }
    Ok(ids)
}

/// A correlation id may go on for ever, so it loses only its expired facts. A trace with headers goes
/// whole, since its clocks need not say which of its records came first.
fn drop_expired(facts: &mut Vec<Fact<'_>>, state: &mut State) -> bool {
    let by_header = facts.iter().any(|fact| fact.role == Role::Member && fact.stamp().is_some());
    let changed = facts.extract_if(.., |fact| state.has_expired(fact.at)).count() > 0;
    if changed && by_header {
        facts.clear();
    }
    changed
}
