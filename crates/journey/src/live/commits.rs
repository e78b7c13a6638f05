//! One step's group over time: which of its commits can be trusted yet, and what each move changes.
//!
//! Clients may commit before they process. So a commit counts as a read only once the topics have
//! been read up to a moment one deadline after it was first seen.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Commits are remembered at about this many moments of a deadline.
const MOMENTS: i64 = 32;

pub type Offsets = BTreeMap<i32, i64>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Commits {
    /// The group, and the changelog that makes the service a filter. A change can undo a finished step.
    pub identity: (Option<String>, Option<String>),
    current: Offsets,
    trusted: Offsets,
    /// Offsets that are not trusted yet, with the time when they were first seen.
    #[serde(skip)]
    young: VecDeque<(i64, Offsets)>,
}

/// Offsets of one partition whose verdicts may have changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub partition: i32,
    pub offsets: Range<i64>,
    pub backward: bool,
}

impl Commits {
    pub fn trusted(&self) -> &Offsets {
        &self.trusted
    }

    /// Takes the group's offsets as seen at `time_ms`.
    pub fn see(&mut self, time_ms: i64, offsets: Offsets, wait_ms: i64) -> Vec<Move> {
        let moves = moves(&self.current, &offsets);
        for earlier in self.young.iter_mut().map(|(_, offsets)| offsets).chain([&mut self.trusted]) {
            earlier
                .retain(|partition, offset| offsets.get(partition).map(|now| *offset = (*offset).min(*now)).is_some());
        }
        let is_news = match self.young.back() {
            Some((last, earlier)) => *earlier != offsets && time_ms.saturating_sub(*last) >= wait_ms / MOMENTS,
            None => self.trusted != offsets,
        };
        if is_news {
            self.young.push_back((time_ms, offsets.clone()));
        }
        self.current = offsets;
        moves
    }

    /// Everything written before `time_ms` has been read.
    pub fn reach(&mut self, time_ms: i64, wait_ms: i64) -> Vec<Move> {
        let aged = self.young.partition_point(|(seen, _)| seen.saturating_add(wait_ms) <= time_ms);
        let Some((_, offsets)) = self.young.drain(..aged).next_back() else { return Vec::new() };
        moves(&std::mem::replace(&mut self.trusted, offsets), &self.trusted)
    }
}

pub fn moves(before: &Offsets, after: &Offsets) -> Vec<Move> {
    let partitions = before.keys().chain(after.keys().filter(|partition| !before.contains_key(partition)));
    let moved = partitions.filter_map(|partition| {
        let [from, to] = [before, after].map(|offsets| offsets.get(partition).copied().unwrap_or(0));
        (from != to).then(|| Move { partition: *partition, offsets: from.min(to)..from.max(to), backward: to < from })
    });
    moved.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_trusted_a_deadline_later_and_a_reset_at_once() {
        let mut commits = Commits::default();
        let mut trusted = Vec::new();
        for (time, offset) in
            [(0, 5), (50, 9), (100, 9), (149, 12), (150, 12), (160, 7), (170, 20), (260, 20), (270, 20)]
        {
            commits.see(time, [(0, offset)].into(), 100);
            commits.reach(time, 100);
            trusted.push(commits.trusted().get(&0).copied().unwrap_or(0));
        }
        assert_eq!(trusted, [0, 0, 5, 5, 9, 7, 7, 7, 20]);
        assert_eq!(commits.see(280, Offsets::new(), 100), [Move { partition: 0, offsets: 0..20, backward: true }]);
    }
}
