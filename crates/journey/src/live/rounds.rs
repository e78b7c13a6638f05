//! Reading up to a look's end offsets, in rounds of bounded size.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hopline_cluster::{Outcome, Plan, Scan, Span, Topic};

use super::Tracker;
use super::index::Piece;
use super::jobs::{Action, Job};
use super::keys::{Key, Table};
use super::revise::Revision;
use super::state::PartitionState;
use crate::error::Error;
use crate::intake::{Harvest, Intake, Lane};
use crate::judge::{Log, Partition, Transaction};
use crate::names::Name;
use crate::record::{Fact, Id, Position, Role};
use crate::route::Steps;
use crate::spill::{ALL_KEYS, Space};
use crate::time::Period;
use crate::trace::Trace;

/// A round aims at this many bytes of facts, and has between these numbers of offsets.
const ROUND_BYTES: u64 = 8 << 20;
const ROUND_OFFSETS: (u64, u64) = (10_000, 200_000);
const ROUND_MEMORY_BYTES: usize = 128 << 20;
/// A fetch brings at least a batch, so a smaller share of a partition would mostly be thrown away.
const SHARE_OFFSETS_MIN: u64 = 2000;
const PIECE_FILINGS_MAX: usize = 2048;
/// A log that ends before our offset at this many looks in a row is not the log that we read.
const SHORT_LOOKS_MAX: u32 = 5;
/// Of the records with headers under one correlation id, the newest so many are judged again at once when it changes.
const GUESTS_MAX: usize = 16;

/// A record's offset and timestamp, and an id that it is filed under.
type Filing = (i64, i64, Id);

/// The look being read up to.
#[derive(Default)]
pub(super) struct Reading {
    pub time_ms: i64,
    /// What is left of each partition, in the order of their turns.
    left: Vec<(Name, Span)>,
    pub ends: BTreeMap<(Name, i32), i64>,
    /// The stable offsets of the partitions that have been read to the end.
    finished: Vec<(Name, i32, i64)>,
    round_offsets: u64,
    short_looks: HashMap<Name, u32>,
}

/// Scan `plan` with a [`Tracker::intake`] for each thread, and give the result to [`Tracker::finish_round`].
pub struct Round {
    pub plan: Plan,
    lanes: Arc<[Lane]>,
    space: Arc<Space>,
}

impl Reading {
    pub fn offsets_left(&self) -> u64 {
        self.left.iter().map(|(_, span)| span.end.abs_diff(span.start)).sum()
    }
}

impl Tracker {
    pub(super) fn aim_at(&mut self, time_ms: i64, topics: &[Topic], spans: Vec<Span>) {
        let names = self.situation.names.clone();
        (self.reading.time_ms, self.reading.left, self.reading.finished) = (time_ms, Vec::new(), Vec::new());
        let ids: HashMap<&str, Option<u128>> = topics.iter().map(|topic| (topic.name.as_str(), topic.id)).collect();
        for spans in spans.chunk_by(|a, b| a.topic == b.topic) {
            let name = names.add(&spans[0].topic);
            if self.is_same_log(name, ids.get(spans[0].topic.as_str()).copied().flatten(), spans) {
                spans.iter().for_each(|span| self.aim_at_partition(name, span));
            }
        }
    }

    /// Begins to purge a topic that was deleted and made again, or cut back.
    fn is_same_log(&mut self, name: Name, id: Option<u128>, spans: &[Span]) -> bool {
        let topic = self.state.topics.entry(name).or_default();
        let is_short =
            spans.iter().any(|span| topic.partitions.get(&span.partition).is_some_and(|known| span.end < known.next));
        let short_looks = self.reading.short_looks.remove(&name).unwrap_or(0) + 1;
        if is_short {
            self.reading.short_looks.insert(name, short_looks);
        }
        let is_another = topic.id.zip(id).is_some_and(|(known, seen)| known != seen);
        if !topic.purging && (is_another || (is_short && (id.is_none() || short_looks >= SHORT_LOOKS_MAX))) {
            (topic.purging, topic.remade_at_ms) = (true, Some(self.reading.time_ms));
        }
        topic.id = id.or(topic.id);
        !topic.purging
    }

    fn aim_at_partition(&mut self, name: Name, span: &Span) {
        let partitions = &mut self.state.topics.entry(name).or_default().partitions;
        let state = partitions.entry(span.partition).or_insert_with(|| PartitionState {
            summary: Partition { judged_to: span.start, ..Partition::new(span) },
            next: span.start,
            ..PartitionState::default()
        });
        state.summary.log_start = span.log_start;
        if state.next < span.log_start {
            // The marker of a transaction that was open may be among the offsets that are gone.
            state.summary.missed = Some(state.next..span.log_start);
            (state.next, state.summary.lost_until) = (span.log_start, Some(i64::MAX));
            for (producer_id, first) in std::mem::take(&mut state.open) {
                let action = Action::Resolve { producer_id, committed: None };
                self.state.core.add_job(Job {
                    topic: name,
                    partition: span.partition,
                    offsets: first..span.log_start,
                    action,
                });
            }
        }
        self.reading.ends.insert((name, span.partition), span.end);
        if state.next < span.end || (state.next == span.end && span.stable < span.end) {
            self.reading.left.push((name, Span { start: state.next, first: state.summary.first, ..span.clone() }));
        } else if state.next == span.end {
            state.summary.open.clear();
            self.reading.finished.push((name, span.partition, span.stable));
        }
    }

    /// None when the look has been read to its end. Each partition gives the same part of what it has
    /// left, so that the records of one trace mostly come in one round.
    pub fn next_round(&mut self) -> Option<Round> {
        let total = self.reading.offsets_left().max(1);
        let budget = self.reading.round_offsets.clamp(ROUND_OFFSETS.0, ROUND_OFFSETS.1);
        let (mut spans, mut lanes, mut taken) = (Vec::new(), Vec::new(), 0);
        for (name, left) in &self.reading.left {
            if taken > 2 * budget {
                break;
            }
            let offsets = left.end.abs_diff(left.start);
            let share = (u128::from(offsets) * u128::from(budget)).div_ceil(u128::from(total)) as u64;
            let end = left.start.saturating_add_unsigned(share.max(SHARE_OFFSETS_MIN).min(offsets));
            taken += end.abs_diff(left.start);
            let awaited = self.state.partition(*name, left.partition).open.keys().copied().collect();
            lanes.push(Lane { awaited, ..Lane::new(left, &self.options, &self.situation.names) });
            spans.push(Span { end, stable: left.stable.min(end), ..left.clone() });
        }
        let plan = Plan { spans, ..Plan::default() };
        (!lanes.is_empty()).then(|| Round { plan, lanes: lanes.into(), space: Space::new(ROUND_MEMORY_BYTES, 1) })
    }

    pub fn intake(&self, round: &Round) -> Intake {
        let period = Period { from: self.state.core.from_ms, to: None };
        Intake::new(round.lanes.clone(), period, self.options.keys, true, &self.situation.names, &round.space)
            .in_store_order()
            .with_traceparents(self.feeds_spans)
    }

    /// Stores what the round read, with its offsets, in one write.
    pub fn finish_round(&mut self, round: Round, scan: Scan<Intake>, clock_ms: i64) -> Result<(), Error> {
        self.try_finish_round(round, scan, clock_ms).map_err(|source| self.failed(source))
    }

    fn try_finish_round(&mut self, round: Round, scan: Scan<Intake>, clock_ms: i64) -> io::Result<()> {
        let harvest = Harvest::of(scan.visitors, &round.space)?;
        self.state.core.census.merge(&harvest.census);
        let turns: Vec<(Name, Span)> = self.reading.left.drain(..round.lanes.len()).collect();
        for (index, ((name, left), span)) in turns.into_iter().zip(&round.plan.spans).enumerate() {
            let unread_from = scan.unread.iter().filter(|(span, _)| *span == index).map(|(_, offset)| *offset).min();
            let state = self.state.partition(name, span.partition);
            state.next = unread_from.unwrap_or(span.end);
            harvest.extend(index, state.next, &mut state.summary);
            let ended = harvest.ends.iter().filter(|end| end.span == index);
            let jobs: Vec<Job> = ended
                .filter_map(|end| {
                    let action = Action::Resolve { producer_id: end.producer_id, committed: end.committed };
                    Some(Job {
                        topic: name,
                        partition: span.partition,
                        offsets: state.open.remove(&end.producer_id)?..end.offset,
                        action,
                    })
                })
                .collect();
            let own = scan.problems.iter().filter(|problem| {
                problem.topic.as_ref() == Some(&span.topic) && problem.partition.is_none_or(|p| p == span.partition)
            });
            if unread_from.is_some() {
                self.problems.extend(own.cloned());
            } else {
                state.damage = own.map(|problem| (clock_ms, problem.to_string())).next_back().or(state.damage.take());
                if span.end < left.end {
                    self.reading.left.push((name, Span { start: span.end, ..left }));
                } else {
                    state.summary.open = Transaction::of_span(&scan.open, index);
                    self.reading.finished.push((name, span.partition, left.stable));
                }
            }
            jobs.into_iter().for_each(|job| self.state.core.add_job(job));
        }
        self.refresh();
        let bytes = self.commit(|revision, _| file(revision, &harvest, clock_ms))?;
        let offsets: u64 = round.plan.spans.iter().map(|span| span.end.abs_diff(span.start)).sum();
        if let Some(fitting) = offsets.saturating_mul(ROUND_BYTES).checked_div(bytes) {
            self.reading.round_offsets = fitting;
            self.audit.1 = true;
        }
        Ok(())
    }

    /// Moves the point up to which each partition can be judged, and gives up on markers that never came.
    pub(super) fn close_reading(&mut self) {
        let names = &self.situation.names;
        let mut log = Log { selection: self.selection.clone(), ..Log::default() };
        log.mark_unreadable(&self.problems, names);
        let finished: HashSet<Name> = self.reading.finished.iter().map(|(topic, ..)| *topic).collect();
        for (name, topic) in &mut self.state.topics {
            topic.whole = finished.contains(name) && !log.unreadable.contains(name);
        }
        for (topic, partition, stable) in std::mem::take(&mut self.reading.finished) {
            let state = self.state.partition(topic, partition);
            state.summary.judged_to = state.next;
            let (end, unmarked): (i64, Vec<(i64, i64)>) =
                (state.next, state.open.extract_if(.., |_, first| *first < stable).collect());
            for (producer_id, first) in unmarked {
                let action = Action::Resolve { producer_id, committed: None };
                self.state.core.add_job(Job { topic, partition, offsets: first..end, action });
            }
        }
    }
}

/// Adds each new fact to its trace, and writes the pieces. Returns the bytes of the facts.
fn file(revision: &mut Revision<'_>, harvest: &Harvest, clock_ms: i64) -> io::Result<u64> {
    let mut filings: HashMap<(Name, i32), Vec<Filing>> = HashMap::default();
    let steps = revision.situation.steps.clone();
    let mut bytes = 0;
    harvest.facts.each_group(ALL_KEYS, usize::MAX, |group| {
        let id = Id::from_store_order(group.key);
        bytes += group.entries().map(|fact| fact.len() as u64).sum::<u64>();
        let added = group.entries().map(Fact::decode).collect::<io::Result<Vec<Fact<'_>>>>()?;
        let mut touched: Vec<Position> = Vec::new();
        for fact in &added {
            filings.entry((fact.at.topic, fact.at.partition)).or_default().push((fact.at.offset, fact.timestamp, id));
            touched.extend(fact.sources.iter().filter(|source| steps.on(source.topic).next().is_some()));
            if let Outcome::Open { producer_id } = fact.outcome {
                let first = revision
                    .state
                    .partition(fact.at.topic, fact.at.partition)
                    .open
                    .entry(producer_id)
                    .or_insert(fact.at.offset);
                *first = fact.at.offset.min(*first);
            }
        }
        revision.revise(id, added, |_, _| false, |trace| touched.extend(answered_guests(trace, &steps)))?;
        touched.into_iter().for_each(|at| revision.state.core.add_job(Job::judge(at)));
        io::Result::Ok(())
    })?;
    for ((topic, partition), mut filings) in filings {
        filings.sort_unstable();
        write_pieces(revision, (topic, partition), &filings, clock_ms)?;
    }
    Ok(bytes)
}

/// Records with headers whose traces broke, and for which this correlation id may now hold an answer.
pub(super) fn answered_guests(trace: &Trace<'_>, steps: &Steps) -> Vec<Position> {
    let guests = trace.related.iter().rev().filter(|fact| fact.role == Role::Guest).take(GUESTS_MAX);
    let is_broken_on = |topic: Name| trace.facts().any(|fact| fact.at.topic == topic && fact.sign_of_break().is_some());
    guests
        .filter(|guest| steps.on(guest.at.topic).any(|step| step.targets().any(is_broken_on)))
        .map(|guest| guest.at)
        .collect()
}

/// `filings` are sorted.
fn write_pieces(
    revision: &mut Revision<'_>,
    (topic, partition): (Name, i32),
    mut filings: &[Filing],
    clock_ms: i64,
) -> io::Result<()> {
    while let Some((first, ..)) = filings.first() {
        let last = filings[filings.len().min(PIECE_FILINGS_MAX) - 1].0;
        let (taken, rest) = filings.split_at(filings.partition_point(|(offset, ..)| *offset <= last));
        let times = || taken.iter().map(|(_, time, _)| *time);
        let piece = Piece {
            first: *first,
            end: last + 1,
            read_at_ms: clock_ms,
            oldest_ms: times().min().unwrap_or_default(),
            newest_ms: times().max().unwrap_or_default(),
            filings: taken.iter().map(|(offset, _, id)| (offset.abs_diff(*first), id.0.to_le_bytes())).collect(),
        };
        let size = revision.batch.put(
            Table::Pieces,
            &Key::new().position(Position { topic, partition, offset: piece.end }),
            &piece,
        )?;
        revision.account(size, 1);
        let state = revision.state.partition(topic, partition);
        state.oldest = state.oldest.or(Some(piece.age()));
        state.ahead_ms = state.ahead_ms.max(piece.newest_ms.saturating_sub(clock_ms));
        filings = rest;
    }
    Ok(())
}
