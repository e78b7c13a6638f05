//! What a source tells about its topics, groups and logs.

use std::collections::BTreeMap;

use crate::Problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    /// A topic that is deleted and made again gets a new one. None from files, and before Kafka 2.8.
    pub id: Option<u128>,
    /// Whether Kafka itself marks it so.
    pub internal: bool,
    pub partitions: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Groups {
    /// By name. A group that the caller may not describe is left out, or is not complete. Neither is a problem here.
    pub groups: Vec<Group>,
    /// When there are any, the list or some offsets may be incomplete.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub kind: GroupKind,
    pub has_members: bool,
    /// The committed offset, by topic and partition.
    pub offsets: BTreeMap<(String, i32), i64>,
    /// False when its offsets or state could not be read, and for a share group, which commits none.
    pub complete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// Consumers on the classic rebalance protocol.
    Classic,
    /// Consumers on the protocol of KIP-848.
    Consumer,
    /// Clients that assign their own partitions and only commit, so it never has members.
    Simple,
    Streams,
    Share,
    /// Not consumers at all, such as Kafka Connect's workers.
    Other,
}

/// What a scan will read, fixed before it starts.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// By topic and partition. One that could not be planned has a problem instead.
    pub spans: Vec<Span>,
    pub estimated_bytes: u64,
    pub problems: Vec<Problem>,
}

/// The offsets of one partition: `log_start <= start <= first <= end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub topic: String,
    pub partition: i32,
    pub log_start: i64,
    /// The first offset whose timestamp is not before the time asked for; `end` if there is none.
    pub first: i64,
    /// Where reading begins: a little before `first`, so that the caller sees what lies there.
    pub start: i64,
    /// Every transaction with a record below this offset had ended.
    pub stable: i64,
    /// The high watermark.
    pub end: i64,
}

const LOOK_BACK_OFFSETS: i64 = 32;

impl Span {
    /// Puts offsets in order that were taken one after another from a moving log.
    pub(crate) fn new((topic, partition): (&str, i32), log: std::ops::Range<i64>, first: i64, stable: i64) -> Self {
        let end = log.end.max(0);
        let log_start = log.start.clamp(0, end);
        let first = first.clamp(log_start, end);
        Self {
            topic: topic.to_owned(),
            partition,
            log_start,
            first,
            start: log_start.max(first - LOOK_BACK_OFFSETS),
            stable: stable.clamp(log_start, end),
            end,
        }
    }

    /// The part of a log of `log_bytes` that a scan reads, if its offsets are of equal size.
    pub(crate) fn share_of(&self, log_bytes: u64) -> u64 {
        let read = u128::from(self.end.abs_diff(self.start));
        let held = u128::from(self.end.abs_diff(self.log_start));
        (u128::from(log_bytes) * read).checked_div(held).unwrap_or(0) as u64
    }

    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::on_partition(&self.topic, self.partition, message)
    }
}

/// A transaction that had not ended at its span's `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenTransaction {
    /// An index into the plan's spans.
    pub span: usize,
    pub producer_id: i64,
    /// It may lie before the span's `start`.
    pub first_offset: i64,
    /// `None` when no coordinator names it.
    pub transactional_id: Option<String>,
}

impl OpenTransaction {
    /// From pairs of producer id and first offset; the oldest comes first.
    pub(crate) fn unnamed(span: usize, open: impl IntoIterator<Item = (i64, i64)>) -> Vec<Self> {
        let open = open.into_iter().map(|(producer_id, first_offset)| Self {
            span,
            producer_id,
            first_offset,
            transactional_id: None,
        });
        let mut open: Vec<_> = open.collect();
        open.sort_by_key(|transaction| transaction.first_offset);
        open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_of_a_moving_log_are_put_in_order() {
        let offsets = |s: Span| [s.log_start, s.start, s.first, s.stable, s.end];
        let span = |log, first, stable| offsets(Span::new(("t", 0), log, first, stable));
        assert_eq!(span(0..100, 50, 90), [0, 18, 50, 90, 100]);
        assert_eq!(span(40..100, 50, 30), [40, 40, 50, 40, 100]);
        assert_eq!(span(0..100, 120, 100), [0, 68, 100, 100, 100]);
    }

    #[test]
    fn the_estimate_follows_the_offsets() {
        assert_eq!(Span::new(("t", 0), 0..1000, 782, 0).share_of(4000), 1000);
        assert_eq!(Span::new(("t", 0), 7..7, 7, 7).share_of(4000), 0);
    }
}
