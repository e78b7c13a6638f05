//! Reads ranges of many partitions to their ends, with one stream of fetches to each leader.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use kafka_protocol::ResponseError::{CorruptMessage, OffsetOutOfRange};
use tokio::time::Instant;

use super::fault::Retry;
use super::fetch::{Fetched, Isolation, Response};
use super::metadata::{Leader, Partition};
use super::plan::Position;
use super::{Brokers, Fault};
use crate::scan::{Cursor, Feed, Lease, Piece};

/// Bounds on the partitions in one request. It names about twice as many as the last one served.
const WIDTH_MIN: usize = 16;
const WIDTH_MAX: usize = 8192;
/// How many prompt, empty answers show that nothing is left before the leader's end.
const EMPTY_ANSWERS_MAX: u8 = 3;

/// What one answer gave of one span.
pub struct Arrival {
    pub span: usize,
    pub pieces: Vec<Piece>,
    /// As in [`Fetched::aborted`].
    pub aborted: Vec<(i64, i64)>,
    pub lease: Option<Arc<Lease>>,
}

/// One range being read. It is in exactly one place: a lane, a fetch or a detour.
pub struct Reading {
    span: usize,
    partition: Partition,
    cursor: Cursor,
    retry: Retry,
    empty_answers: u8,
}

impl Reading {
    pub fn new(span: usize, partition: Partition, cursor: Cursor) -> Self {
        Self { span, partition, cursor, retry: Retry::default(), empty_answers: 0 }
    }
}

/// The readings of one leader. Those that were served go to the back.
struct Lane {
    queue: VecDeque<(Reading, Leader)>,
    width: usize,
    busy: bool,
}

enum Event {
    Fetched {
        node: i32,
        asked: Vec<(Reading, Leader)>,
        response: Result<Response, Fault>,
        lease: Lease,
    },
    /// Readings whose leaders were looked up again, with the log's start if that was in doubt.
    Rerouted(Vec<(Reading, Option<i64>)>),
}

pub struct Pump<'a, S> {
    brokers: &'a Brokers,
    feed: &'a Feed,
    isolation: Isolation,
    sink: S,
    lanes: BTreeMap<i32, Lane>,
    /// Readings that failed, and whether their offset was out of range.
    detours: Vec<(Reading, bool)>,
    pause: Duration,
    /// The spans given up on, so that a later pass need not wait for them again.
    failed: &'a mut BTreeMap<usize, Fault>,
    pending: FuturesUnordered<BoxFuture<'a, Event>>,
}

impl<'a, S: FnMut(Arrival)> Pump<'a, S> {
    pub fn new(
        (brokers, feed): (&'a Brokers, &'a Feed),
        isolation: Isolation,
        failed: &'a mut BTreeMap<usize, Fault>,
        sink: S,
    ) -> Self {
        Self {
            brokers,
            feed,
            isolation,
            sink,
            lanes: BTreeMap::new(),
            detours: Vec::new(),
            pause: Duration::ZERO,
            failed,
            pending: FuturesUnordered::new(),
        }
    }

    /// Gives the sink pieces that tile every reading's range, unless the scan is stopped.
    pub async fn run(mut self, readings: Vec<Reading>) {
        for reading in readings {
            match self.failed.get(&reading.span) {
                Some(fault) => self.abandon(reading, fault.clone()),
                None => self.route(reading),
            }
        }
        while !self.feed.is_stopped() {
            self.start_fetches();
            self.start_detour();
            match self.pending.next().await {
                Some(Event::Fetched { node, asked, response, lease }) => {
                    self.on_response(node, asked, response, lease);
                }
                Some(Event::Rerouted(readings)) => self.on_rerouted(readings),
                None => return,
            }
        }
    }

    /// Queues a reading with its leader, unless it is done.
    fn route(&mut self, reading: Reading) {
        if reading.cursor.is_done() {
            return;
        }
        let leader = self.brokers.view().leader(&reading.partition);
        match leader {
            Ok(leader) => self.lane(leader.node).queue.push_back((reading, leader)),
            Err(fault) => self.on_fault(reading, fault),
        }
    }

    fn lane(&mut self, node: i32) -> &mut Lane {
        self.lanes.entry(node).or_insert(Lane { queue: VecDeque::new(), width: WIDTH_MAX, busy: false })
    }

    fn start_fetches(&mut self) {
        let (brokers, feed, isolation) = (self.brokers, self.feed, self.isolation);
        let bytes = feed.read_size(self.lanes.len());
        for (&node, lane) in &mut self.lanes {
            if lane.busy || lane.queue.is_empty() {
                continue;
            }
            lane.busy = true;
            let asked: Vec<_> = lane.queue.drain(..lane.width.min(lane.queue.len())).collect();
            let (targets, offsets): (Vec<_>, Vec<_>) =
                (asked.iter()).map(|(r, leader)| ((r.partition.clone(), *leader), r.cursor.position())).unzip();
            let fetch = async move {
                let lease = feed.lease(bytes).await;
                let response = brokers.fetch(node, isolation, (&targets, &offsets), bytes).await;
                Event::Fetched { node, asked, response, lease }
            };
            self.pending.push(fetch.boxed());
        }
    }

    fn start_detour(&mut self) {
        if !self.detours.is_empty() {
            let (readings, pause) = (std::mem::take(&mut self.detours), self.pause);
            self.pause = Duration::ZERO;
            self.pending.push(detour(self.brokers, readings, pause).boxed());
        }
    }

    fn on_response(
        &mut self,
        node: i32,
        asked: Vec<(Reading, Leader)>,
        response: Result<Response, Fault>,
        mut lease: Lease,
    ) {
        self.lane(node).busy = false;
        let Response { partitions, waited } = response.unwrap_or_else(|fault| Response {
            partitions: asked.iter().map(|_| Err(fault.clone())).collect(),
            waited: false,
        });
        let bytes = partitions.iter().flatten().map(|f| f.records.len()).sum();
        self.feed.settle(&mut lease, bytes);
        let lease = Arc::new(lease);

        let (mut answers, mut passed_over, mut served) = (partitions.into_iter(), Vec::new(), 0);
        // Until the first partition with records, the leader had room for a whole batch.
        let mut had_room = true;
        for (mut reading, leader) in asked {
            match answers.next() {
                None => passed_over.push((reading, leader)),
                Some(Err(fault)) => self.on_fault(reading, fault),
                Some(Ok(fetched)) if had_room && fetched.records.is_empty() => {
                    self.on_nothing(reading, fetched.visible_end, waited);
                }
                Some(Ok(fetched)) => {
                    if self.on_records(&mut reading, fetched, had_room, &lease) {
                        served += 1;
                        self.route(reading);
                    } else {
                        passed_over.push((reading, leader));
                    }
                    had_room = false;
                }
            }
        }
        let lane = self.lane(node);
        if !passed_over.is_empty() {
            lane.width = (2 * served).clamp(WIDTH_MIN, WIDTH_MAX);
        } else {
            lane.width = (2 * lane.width).min(WIDTH_MAX);
        }
        for waiting in passed_over.into_iter().rev() {
            lane.queue.push_front(waiting);
        }
    }

    /// Says whether the reading moved, as it always does if the leader `had_room`.
    fn on_records(&mut self, reading: &mut Reading, fetched: Fetched, had_room: bool, lease: &Arc<Lease>) -> bool {
        let mut pieces = reading.cursor.cut(&fetched.records, fetched.high_watermark);
        if pieces.is_empty() && had_room {
            pieces.extend(reading.cursor.leap("the broker sends no whole batch there"));
        }
        if pieces.is_empty() {
            return false;
        }
        (reading.retry, reading.empty_answers) = (Retry::default(), 0);
        (self.sink)(Arrival { span: reading.span, pieces, aborted: fetched.aborted, lease: Some(lease.clone()) });
        true
    }

    fn on_nothing(&mut self, mut reading: Reading, visible_end: i64, waited: bool) {
        if visible_end <= reading.cursor.position() {
            // A new leader's offsets lag for a moment.
            return self.on_fault(reading, Fault::Truncated);
        }
        if waited {
            return self.on_fault(reading, Fault::Unanswered);
        }
        reading.empty_answers += 1;
        if reading.empty_answers == EMPTY_ANSWERS_MAX {
            reading.empty_answers = 0;
            let gap = reading.cursor.pass_to(visible_end);
            self.emit(reading.span, gap);
        }
        self.route(reading);
    }

    fn on_fault(&mut self, mut reading: Reading, fault: Fault) {
        if let Fault::Kafka(CorruptMessage) = fault {
            let skipped = reading.cursor.leap("the broker finds its log corrupt");
            self.emit(reading.span, skipped);
            return self.route(reading);
        }
        let out_of_range = matches!(fault, Fault::Kafka(OffsetOutOfRange));
        let fault = if out_of_range { Fault::Truncated } else { fault };
        match reading.retry.after(&fault, Instant::now()) {
            Some(pause) => {
                self.pause = self.pause.max(pause);
                self.detours.push((reading, out_of_range));
            }
            None => self.abandon(reading, fault),
        }
    }

    fn on_rerouted(&mut self, readings: Vec<(Reading, Option<i64>)>) {
        for (mut reading, log_start) in readings {
            if let Some(deleted) = log_start.and_then(|start| reading.cursor.pass_to(start)) {
                reading.retry = Retry::default();
                self.emit(reading.span, Some(deleted));
            }
            self.route(reading);
        }
    }

    fn abandon(&mut self, mut reading: Reading, fault: Fault) {
        // A span that failed in an earlier pass is given up from its start in each later one.
        self.feed.give_up(reading.span, reading.cursor.position());
        let rest = reading.cursor.abandon(&fault);
        self.emit(reading.span, rest);
        self.failed.insert(reading.span, fault);
    }

    fn emit(&mut self, span: usize, piece: Option<Piece>) {
        (self.sink)(Arrival { span, pieces: Vec::from_iter(piece), aborted: Vec::new(), lease: None });
    }
}

async fn detour(brokers: &Brokers, readings: Vec<(Reading, bool)>, pause: Duration) -> Event {
    tokio::time::sleep(pause).await;
    let (mut all, mut out_of_range) = (Vec::new(), Vec::new());
    for (reading, is_out) in &readings {
        all.push(reading.partition.clone());
        out_of_range.extend(is_out.then(|| reading.partition.clone()));
    }
    brokers.find_leaders(&all).await;
    out_of_range.sort();
    let mut starts = brokers.list_offsets(&out_of_range, Position::LogStart).await;
    let rerouted = readings.into_iter().map(|(reading, _)| {
        let start = starts.remove(&reading.partition).and_then(Result::ok);
        (reading, start)
    });
    Event::Rerouted(rerouted.collect())
}
