//! Which record of a trace descends from which, by hop id and hop list and never by clock.

use std::cell::Cell;

use smallvec::SmallVec;

use super::Trace;
use crate::record::{Fact, Hop, HopId, Role, Stamp};

/// The most pairs of records compared for one trace. Only a vast number of records with one and
/// the same hop, or with no hop list, comes near it.
const COMPARISONS_MAX: u64 = 20_000_000;
/// How many of a trace's records are searched for a hint that no verdict depends on.
pub(super) const NEARBY_RECORDS_MAX: usize = 1000;

#[derive(Debug, PartialEq, Eq)]
pub struct TooTangled;

/// A record that another one comes from.
#[derive(Clone, Copy, Debug)]
pub struct Ancestor {
    /// Its index in the trace's records.
    pub record: usize,
    /// The index of its hop in the descendant's hop list, when the list shows the descent.
    pub hop: Option<usize>,
    /// The descendant is an unstamped copy of it.
    pub copied: bool,
}

pub struct Lineage<'t, 'a> {
    records: &'t [Fact<'a>],
    /// Records with a hop list, sorted by their own hop and hop id.
    by_hop: SmallVec<[(Hop, Option<HopId>, usize); 4]>,
    listless: Vec<usize>,
    /// For each record, the one that it duplicates, or itself.
    originals: SmallVec<[usize; 4]>,
    comparisons: Cell<u64>,
}

impl<'t, 'a> Lineage<'t, 'a> {
    pub fn new(trace: &'t Trace<'a>) -> Self {
        let records = trace.records.as_slice();
        let (mut by_hop, mut listless) = (SmallVec::new(), Vec::new());
        for (index, stamp) in records.iter().enumerate().filter_map(|(index, r)| Some((index, r.stamp()?))) {
            match stamp.hops.last() {
                Some(hop) => by_hop.push((*hop, stamp.own_ids().map(|ids| ids.id), index)),
                None => listless.push(index),
            }
        }
        by_hop.sort_unstable();
        Lineage { records, by_hop, listless, originals: originals(records), comparisons: Cell::new(0) }
    }

    pub fn original(&self, record: usize) -> usize {
        self.originals[record]
    }

    pub fn is_duplicate(&self, record: usize) -> bool {
        self.originals[record] != record
    }

    /// Visits every record that `fact` comes from, the nearest first.
    pub fn ancestors(&self, fact: &Fact<'_>, mut visit: impl FnMut(Ancestor)) -> Result<(), TooTangled> {
        let Role::Linked { parent, .. } = fact.role else {
            return self.own_ancestors(fact, &mut visit);
        };
        let mut linked = |record: usize| visit(Ancestor { record, hop: None, copied: false });
        let others = || (0..self.records.len()).filter(|index| self.records[*index].at != fact.at);
        self.spend(self.records.len())?;
        if parent.is_none() {
            others().for_each(linked);
            return Ok(());
        }
        let id_of = |index: usize| self.records[index].stamp().and_then(Stamp::own_ids).map(|ids| ids.id);
        for input in others().filter(|index| id_of(*index) == parent) {
            linked(input);
            self.own_ancestors(&self.records[input], &mut |ancestor| linked(ancestor.record))?;
        }
        Ok(())
    }

    fn own_ancestors(&self, fact: &Fact<'_>, visit: &mut impl FnMut(Ancestor)) -> Result<(), TooTangled> {
        let Some(stamp) = fact.stamp() else { return Ok(()) };
        if stamp.hops.is_empty() {
            return self.by_hop_count(fact, stamp, 0..self.records.len(), visit);
        }
        // The hop id of the hop in hand, for as long as the chain of parents can be followed.
        let mut known: Option<HopId> = None;
        for (index, hop) in stamp.hops.iter().enumerate().rev() {
            let mut parent = None;
            if let Some(ids) = stamp.ids.filter(|ids| ids.index == index) {
                (known, parent) = (Some(ids.id), ids.parent);
            }
            let copied = index + 1 == stamp.hops.len();
            if !copied || fact.is_copy() {
                for (_, id, record) in self.with_hop(*hop, known) {
                    self.spend(1)?;
                    let other = &self.records[*record];
                    let Some(path) = other.stamp().filter(|path| leads_to(path, stamp, index)) else { continue };
                    if known.is_some() && *id == known {
                        parent = parent.or(path.ids.and_then(|ids| ids.parent));
                    }
                    if !copied || may_be_copied(other, fact) {
                        visit(Ancestor { record: *record, hop: Some(index), copied });
                    }
                }
            }
            known = parent;
        }
        self.by_hop_count(fact, stamp, self.listless.iter().copied(), visit)
    }

    /// Records whose own hop is `hop`, but for those known to have another id than `id`.
    fn with_hop(&self, hop: Hop, id: Option<HopId>) -> impl Iterator<Item = &(Hop, Option<HopId>, usize)> {
        let from =
            |id: Option<HopId>| &self.by_hop[self.by_hop.partition_point(|entry| (entry.0, entry.1) < (hop, id))..];
        let unnamed = from(None).iter().take_while(move |entry| entry.0 == hop && (id.is_none() || entry.1.is_none()));
        let named = if id.is_some() { from(id) } else { &[] };
        unnamed.chain(named.iter().take_while(move |entry| (entry.0, entry.1) == (hop, id)))
    }

    /// Where either record lacks a hop list, a lower hop count is all that there is to go by.
    fn by_hop_count(
        &self,
        fact: &Fact<'_>,
        stamp: &Stamp,
        candidates: impl ExactSizeIterator<Item = usize>,
        visit: &mut impl FnMut(Ancestor),
    ) -> Result<(), TooTangled> {
        self.spend(candidates.len())?;
        for record in candidates {
            let other = &self.records[record];
            let Some(label) = other.stamp().map(|stamp| stamp.label).filter(|_| other.at != fact.at) else { continue };
            let copied = label == stamp.label;
            let descends = match (label.hop_count, stamp.label.hop_count) {
                _ if copied => fact.is_copy() && may_be_copied(other, fact),
                (Some(earlier), Some(later)) => earlier < later,
                _ => other.at.topic != fact.at.topic,
            };
            if descends {
                visit(Ancestor { record, hop: None, copied });
            }
        }
        Ok(())
    }

    fn spend(&self, comparisons: usize) -> Result<(), TooTangled> {
        self.comparisons.set(self.comparisons.get() + comparisons as u64);
        if self.comparisons.get() > COMPARISONS_MAX { Err(TooTangled) } else { Ok(()) }
    }
}

/// Whether `path`'s hop list is `later`'s up to `index`, but for hops that `later` has evicted.
fn leads_to(path: &Stamp, later: &Stamp, index: usize) -> bool {
    let start = &later.hops[..=index];
    if later.evicted { path.hops.ends_with(start) } else { path.hops.as_slice() == start }
}

fn may_be_copied(source: &Fact<'_>, copy: &Fact<'_>) -> bool {
    let same_partition = (source.at.topic, source.at.partition) == (copy.at.topic, copy.at.partition);
    !same_partition || source.at.offset < copy.at.offset
}

fn originals(records: &[Fact<'_>]) -> SmallVec<[usize; 4]> {
    let identity = |index: usize| {
        let record = &records[index];
        let stamp = record.stamp().filter(|_| record.is_committed() && !record.is_copy())?;
        // Where the count has stopped, only the hops before tell one lap of a loop from the next.
        let lap = if stamp.hop_count_exact { None } else { stamp.hops.split_last().map(|(_, earlier)| earlier) };
        Some((stamp.value_hash, record.at.topic, stamp.label.service, stamp.label.hop_count, record.key, lap))
    };
    let mut sorted: SmallVec<[_; 4]> = (0..records.len()).filter_map(|index| Some((identity(index)?, index))).collect();
    sorted.sort_unstable();
    let mut originals: SmallVec<[usize; 4]> = (0..records.len()).collect();
    for same in sorted.chunk_by(|a, b| a.0 == b.0) {
        for (_, duplicate) in &same[1..] {
            originals[*duplicate] = same[0].1;
        }
    }
    originals
}
