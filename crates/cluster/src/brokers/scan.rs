//! A scan of brokers, in three passes.
//!
//! Below a span's stable offset, `read_committed` fetches list the aborted transactions. From there
//! on no broker says, so that tail is read twice: first for its markers, then for its records.

use std::collections::BTreeMap;
use std::ops::Range;

use hopline_segment::Outcome;
use hopline_wire::AbortList;

use super::Brokers;
use super::fetch::Isolation::{Committed, Uncommitted};
use super::metadata::{Partition, topic_name};
use super::pump::{Arrival, Pump, Reading};
use crate::scan::{Cursor, Feed, Ledger};
use crate::{OpenTransaction, Span};

/// What is known of the offsets from a span's stable offset on.
struct Tail {
    /// The first offset of each transaction that the leader says is open, by producer id.
    described: BTreeMap<i64, i64>,
    pair_from: i64,
    ledger: Ledger,
}

impl Brokers {
    pub(crate) async fn scan(&self, feed: Feed) -> Vec<OpenTransaction> {
        let (feed, spans) = (&feed, feed.spans());
        let mut failed = BTreeMap::new();
        let mut tails = self.tails(spans).await;

        let unpaired = tails.iter().map(|(&i, t)| (i, t.pair_from..spans[i].end));
        let unpaired = readings(spans, unpaired);
        let pair = |arrival: Arrival| {
            for piece in &arrival.pieces {
                if let Some(damage) = &piece.damage {
                    feed.report(arrival.span, damage);
                }
                if let Some(tail) = tails.get_mut(&arrival.span) {
                    tail.ledger.feed(piece);
                }
            }
        };
        Pump::new((self, feed), Uncommitted, &mut failed, pair).run(unpaired).await;

        // Named early: a transaction that ends may get a new producer id.
        let mut open: Vec<_> = tails.iter().flat_map(|(&i, tail)| tail.open(i)).collect();
        self.name_transactions(&mut open).await;

        // The oldest records go first, since retention takes them first.
        let decided = spans.iter().map(|span| span.start..span.stable).enumerate();
        let decided = readings(spans, decided);
        let deliver = |arrival: Arrival| {
            let mut aborts = AbortList::new(arrival.aborted);
            for piece in arrival.pieces {
                let lease = arrival.lease.clone();
                feed.deliver(arrival.span, piece, lease, |batch| {
                    Some(if aborts.is_aborted(batch) { Outcome::Aborted } else { Outcome::Committed })
                });
            }
        };
        Pump::new((self, feed), Committed, &mut failed, deliver).run(decided).await;

        let paired = spans.iter().map(|s| s.start.max(s.stable)..s.end).enumerate();
        let paired = readings(spans, paired);
        let deliver = |arrival: Arrival| {
            let ledger = &tails[&arrival.span].ledger;
            for piece in arrival.pieces {
                let lease = arrival.lease.clone();
                feed.deliver(arrival.span, piece, lease, |batch| ledger.outcome(batch));
            }
        };
        Pump::new((self, feed), Uncommitted, &mut failed, deliver).run(paired).await;
        open
    }

    /// By span, for those that have one.
    async fn tails(&self, spans: &[Span]) -> BTreeMap<usize, Tail> {
        let unstable: Vec<_> = (0..spans.len()).filter(|&i| spans[i].stable < spans[i].end).collect();
        let partitions: Vec<_> = unstable.iter().map(|&i| partition(&spans[i])).collect();
        let mut answers = self.open_now(&partitions).await;
        let tails = unstable.into_iter().zip(partitions).map(|(i, partition)| {
            let described = answers.remove(&partition).and_then(Result::ok);
            (i, Tail::new(&spans[i], described))
        });
        tails.collect()
    }
}

impl Tail {
    /// If the leader would not describe its producers, only the log shows what opened before `start`.
    fn new(span: &Span, described: Option<Vec<(i64, i64)>>) -> Self {
        Self {
            pair_from: match described {
                Some(_) => span.start.max(span.stable),
                None => span.stable,
            },
            // One that began before the plan's end and is open now was open then.
            described: (described.into_iter().flatten()).filter(|&(_, first_offset)| first_offset < span.end).collect(),
            ledger: Ledger::default(),
        }
    }

    fn open(&self, span: usize) -> Vec<OpenTransaction> {
        let mut firsts: BTreeMap<_, _> = self.ledger.open().collect();
        firsts.extend(&self.described);
        OpenTransaction::unnamed(span, firsts)
    }
}

fn partition(span: &Span) -> Partition {
    Partition::new(&topic_name(&span.topic), span.partition)
}

fn readings(spans: &[Span], ranges: impl Iterator<Item = (usize, Range<i64>)>) -> Vec<Reading> {
    ranges
        .filter(|(_, offsets)| !offsets.is_empty())
        .map(|(i, offsets)| Reading::new(i, partition(&spans[i]), Cursor::new(offsets)))
        .collect()
}
