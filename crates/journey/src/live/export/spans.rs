//! Offers the span of each stored record once. The store is the queue: the feed keeps only the offsets that are left.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use hopline_cluster::Outcome;

use super::basis::unread_topic;
use super::lane::Lane;
use crate::encoding::decode;
use crate::error::Error;
use crate::live::index::Piece;
use crate::live::keys::{Key, Table};
use crate::live::state::PartitionState;
use crate::live::store::Store;
use crate::live::{DataDir, Tracker, View};
use crate::names::Name;
use crate::record::{Id, Position, Role};
use crate::span::{Span, Spanner};
use crate::time::MINUTE_MS;

/// Of one partition. With so many runs of records in open transactions, the records behind them wait too.
const OPEN_RUNS_MAX: usize = 10_000;
/// Records that have waited so long for a whole look go without it, as far as their parents are certain.
const PATIENCE_MS: i64 = 3000;
/// For so long after a record was read, its parent may be on a topic that cannot be read.
const OUTAGE_PATIENCE_MS: i64 = 5 * MINUTE_MS;
/// One turn looks at this many records at most, however few of them have spans.
const TURN_RECORDS: usize = 50_000;
/// It looks at this many at a time at least, however little room is left.
const STEP_RECORDS: usize = 256;

type At = (Name, i32);

pub struct SpanFeed {
    lanes: BTreeMap<At, Lane>,
    /// Older records were read only as evidence.
    from_ms: Option<i64>,
    /// The partition that was served last.
    turn: Option<At>,
    /// When a partition last stopped at a record whose parent was not certain.
    stalled_at: HashMap<At, i64>,
    store: Store,
    /// Last, so that the lock outlives the store.
    dir: Arc<DataDir>,
}

/// The next spans to send.
#[derive(Default)]
pub struct Spans {
    pub spans: Vec<Span>,
    /// Offsets that left the store before their turn.
    pub expired: u64,
    /// More are ready at once.
    pub has_more: bool,
    /// How many more spans it may take.
    room: usize,
    /// How many records have had their turn.
    seen: usize,
    lanes: BTreeMap<At, Lane>,
}

impl Spans {
    fn is_full(&self) -> bool {
        self.room == 0 || self.seen >= TURN_RECORDS
    }
}

/// What one record comes to.
enum Fate {
    Gone,
    Spanless,
    Open { producer_id: i64 },
    Uncertain,
    Sent(Box<Span>),
}

impl Tracker {
    /// Call it before the first look. From then on, records are stored with their `traceparent`.
    pub fn span_feed(&mut self) -> Result<SpanFeed, Error> {
        self.feeds_spans = true;
        self.try_span_feed().map_err(|source| self.failed(source))
    }

    fn try_span_feed(&self) -> io::Result<SpanFeed> {
        let (snapshot, start) = (self.store.snapshot(), Key::new().bytes(b"f"));
        if snapshot.get(Table::Spans, &start)?.is_none() {
            let mut batch = self.store.batch();
            batch.put(Table::Spans, &start, &self.state.core.from_ms)?;
            for (at, state) in self.state.partitions() {
                let mut lane = Lane::new(&self.state.topics[&at.0], state.next);
                lane.history = state.summary.first..state.next;
                batch.put(Table::Spans, &lane_key(at), &(at, lane))?;
            }
            batch.commit()?;
        }
        let snapshot = self.store.snapshot();
        let lanes = snapshot.prefix(Table::Spans, Key::new().bytes(b"l")).map(|entry| decode(&entry?.1));
        Ok(SpanFeed {
            lanes: lanes.collect::<io::Result<_>>()?,
            from_ms: snapshot.value(Table::Spans, &start)?.flatten(),
            turn: None,
            stalled_at: HashMap::new(),
            store: self.store.clone(),
            dir: self.dir.clone(),
        })
    }
}

fn lane_key((topic, partition): At) -> Key {
    Key::new().bytes(b"l").name(topic).partition(partition)
}

impl SpanFeed {
    /// The stored offsets that have not had their turn.
    pub fn queued(&self, view: &View) -> u64 {
        let left = self.partitions(view).map(|(_, state, lane)| {
            let runs = lane.open.into_iter().map(|(_, run)| run).chain([lane.history, lane.next..state.next]);
            runs.map(|run| run.end.saturating_sub(run.start.max(state.summary.first)).max(0) as u64).sum::<u64>()
        });
        left.sum()
    }

    /// Up to `most` spans. With 0 it only counts what has expired.
    pub fn next(&mut self, view: &View, most: usize, now_ms: i64) -> Result<Spans, Error> {
        self.try_next(view, most, now_ms).map_err(|source| Error::store(self.dir.path(), source))
    }

    fn try_next(&mut self, view: &View, most: usize, now_ms: i64) -> io::Result<Spans> {
        let mut spans = Spans { room: most, ..Spans::default() };
        let mut partitions = Vec::from_iter(self.partitions(view));
        let served = partitions.partition_point(|(at, ..)| Some(*at) <= self.turn);
        partitions.rotate_left(served);
        for (at, state, lane) in &mut partitions {
            spans.expired += lane.skip_to(state.summary.first);
            let had_seen = spans.seen;
            for (producer_id, run) in std::mem::take(&mut lane.open) {
                let is_open = state.open.get(&producer_id).is_some_and(|first| *first < run.end);
                let mut reached = run.start;
                if !is_open {
                    reached = self.take(view, *at, run.clone(), &mut lane.open, &mut spans, now_ms)?;
                }
                lane.open.extend((reached < run.end).then_some((producer_id, reached..run.end)));
            }
            lane.next = self.take(view, *at, lane.next..state.next, &mut lane.open, &mut spans, now_ms)?;
            if spans.seen > had_seen {
                self.turn = Some(*at);
            }
        }
        for (at, _, mut lane) in partitions {
            lane.history.start = self.take(view, at, lane.history.clone(), &mut lane.open, &mut spans, now_ms)?;
            if self.lanes.get(&at) != Some(&lane) {
                spans.lanes.insert(at, lane);
            }
        }
        spans.has_more = most > 0 && spans.is_full();
        Ok(spans)
    }

    /// Says that `spans` have been delivered, or are given up. Without this, they come again.
    pub fn done(&mut self, spans: Spans) -> Result<(), Error> {
        let mut batch = self.store.batch();
        (spans.lanes.iter())
            .try_for_each(|(at, lane)| batch.put(Table::Spans, &lane_key(*at), &(at, lane)).map(drop))
            .and_then(|()| batch.commit())
            .map_err(|source| Error::store(self.dir.path(), source))?;
        self.lanes.extend(spans.lanes);
        Ok(())
    }

    /// In order, each with a copy of its lane.
    fn partitions<'v>(&self, view: &'v View) -> impl Iterator<Item = (At, &'v PartitionState, Lane)> {
        view.topics.iter().filter(|(_, topic)| !topic.purging).flat_map(move |(name, topic)| {
            topic.partitions.iter().map(move |(partition, state)| {
                let known = self.lanes.get(&(*name, *partition)).filter(|lane| lane.is_of(topic, state));
                let new = || Lane::new(topic, state.summary.first);
                ((*name, *partition), state, known.cloned().unwrap_or_else(new))
            })
        })
    }

    /// Adds the spans of `offsets` to `spans`, and those that are open to `open`. Gives the first offset that is left.
    fn take(
        &mut self,
        view: &View,
        at: At,
        offsets: Range<i64>,
        open: &mut Vec<(i64, Range<i64>)>,
        spans: &mut Spans,
        now_ms: i64,
    ) -> io::Result<i64> {
        if offsets.is_empty() || spans.is_full() {
            return Ok(offsets.start);
        }
        let is_whole = unread_topic(view).is_none();
        for piece in view.snapshot.pieces(Position { topic: at.0, partition: at.1, offset: offsets.start }) {
            let piece = piece?;
            if piece.first >= offsets.end {
                break;
            }
            let (mut from, last) = (offsets.start.max(piece.first), offsets.end.min(piece.end));
            // Once a later look has been read to its end, so has whatever its records come from.
            let is_settled = view.status.judged_at_ms.is_some_and(|judged| judged > piece.read_at_ms)
                && (is_whole || now_ms.saturating_sub(piece.read_at_ms) >= OUTAGE_PATIENCE_MS);
            let waits_since = self.stalled_at.get(&at).map_or(piece.read_at_ms, |time| piece.read_at_ms.max(*time));
            if spans.is_full() || !is_settled && now_ms.saturating_sub(waits_since) < PATIENCE_MS {
                return Ok(from);
            }
            while from < last {
                if spans.is_full() {
                    return Ok(from);
                }
                let end = piece.filed(from..last).nth(spans.room.max(STEP_RECORDS) - 1).map_or(last, |(at, _)| at + 1);
                for (offset, fate) in self.fates(view, at, &piece, from..end, is_settled)? {
                    match fate {
                        _ if spans.is_full() => return Ok(offset),
                        Fate::Gone => spans.expired += 1,
                        Fate::Spanless => {}
                        Fate::Open { .. } if open.len() >= OPEN_RUNS_MAX => return Ok(offset),
                        Fate::Open { producer_id } => match open.last_mut() {
                            Some((last, run)) if (*last, run.end) == (producer_id, offset) => run.end += 1,
                            _ => open.push((producer_id, offset..offset + 1)),
                        },
                        Fate::Uncertain => {
                            self.stalled_at.insert(at, now_ms);
                            return Ok(offset);
                        }
                        Fate::Sent(span) => {
                            spans.spans.push(*span);
                            spans.room -= 1;
                        }
                    }
                    spans.seen += 1;
                }
                from = end;
            }
        }
        Ok(offsets.end)
    }

    /// By offset, for each record of the piece among `offsets`.
    fn fates(
        &self,
        view: &View,
        (topic, partition): At,
        piece: &Piece,
        offsets: Range<i64>,
        is_settled: bool,
    ) -> io::Result<BTreeMap<i64, Fate>> {
        let mut by_id = BTreeMap::<Id, Vec<i64>>::new();
        piece.filed(offsets).for_each(|(offset, id)| by_id.entry(id).or_default().push(offset));
        let mut fates = BTreeMap::from_iter(by_id.values().flatten().map(|offset| (*offset, Fate::Gone)));
        let mut links = Vec::new();
        for (id, offsets) in by_id {
            view.snapshot.with_trace(id, |trace, _| {
                let spanner = Spanner::new(trace, &view.situation, view.keys);
                let here = trace.facts().filter(|fact| {
                    (fact.at.topic, fact.at.partition) == (topic, partition)
                        && offsets.binary_search(&fact.at.offset).is_ok()
                });
                for fact in here {
                    let fate = match (fact.role, fact.outcome) {
                        (Role::Guest, _) => continue,
                        (Role::Linked { .. }, _) => {
                            links.extend(spanner.link(fact).map(|link| (fact.at.offset, link)));
                            continue;
                        }
                        (Role::Untraced, _) | (_, Outcome::Aborted) => Fate::Spanless,
                        _ if self.from_ms.is_some_and(|from| fact.timestamp.max(fact.arrival()) < from) => {
                            Fate::Spanless
                        }
                        (_, Outcome::Open { producer_id }) => Fate::Open { producer_id },
                        (_, Outcome::Committed) => match spanner.span(fact) {
                            (span, is_certain) if is_certain || is_settled => Fate::Sent(Box::new(span)),
                            _ => Fate::Uncertain,
                        },
                    };
                    fates.insert(fact.at.offset, fate);
                }
                Ok(())
            })?;
        }
        for (offset, link) in links {
            if let Some(Fate::Sent(span)) = fates.get_mut(&offset)
                && !span.links.iter().any(|known| known.span_id == link.span_id)
            {
                span.links.push(link);
            }
        }
        Ok(fates)
    }
}
