//! What is left of one partition for the feed of spans. It is stored.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::live::state::{PartitionState, TopicState};

/// The offsets of one partition whose spans are not sent yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Lane {
    /// This one, and all after it.
    pub next: i64,
    /// Those from before spans were first exported. They go when nothing newer waits.
    pub history: Range<i64>,
    /// Those in an open transaction, by producer id.
    pub open: Vec<(i64, Range<i64>)>,
    /// These tell the topic from an earlier one of its name.
    remade_at_ms: Option<i64>,
    topic_id: Option<u128>,
}

impl Lane {
    pub fn new(topic: &TopicState, next: i64) -> Lane {
        Lane { next, remade_at_ms: topic.remade_at_ms, topic_id: topic.id, ..Lane::default() }
    }

    /// The store forgets in time that a topic was made again, and spans may have been off until then.
    pub fn is_of(&self, topic: &TopicState, partition: &PartitionState) -> bool {
        self.remade_at_ms >= topic.remade_at_ms
            && self.topic_id.zip(topic.id).is_none_or(|(known, seen)| known == seen)
            && self.next <= partition.next
    }

    /// Gives up the offsets before `first`, and counts them.
    pub fn skip_to(&mut self, first: i64) -> u64 {
        let mut rest = self.next..i64::MAX;
        let runs = self.open.iter_mut().map(|(_, run)| run).chain([&mut self.history, &mut rest]);
        let skipped = runs.map(|run| {
            let start = first.min(run.end).max(run.start);
            std::mem::replace(&mut run.start, start).abs_diff(start)
        });
        let skipped = skipped.sum();
        self.open.retain(|(_, run)| !run.is_empty());
        self.next = rest.start;
        skipped
    }
}
