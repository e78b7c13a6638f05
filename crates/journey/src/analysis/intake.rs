//! Takes pieces of partitions, on any thread and in any order, and files their facts.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use hopline_cluster::{Groups, OpenTransaction, Outcome, Problem, Span, Visitor};
use hopline_wire::Record;

use super::{Analysis, Budget, Depth};

use crate::error::Error;
use crate::judge::{Log, Partition, Situation, Transaction};
use crate::names::{Name, Names};
use crate::options::Options;
use crate::record::{Correlate, Extractor, Fact, Id, Incoming, Role};
use crate::spill::{Sorted, Space, Writer};
use crate::time::Period;
use crate::topics::Selection;

/// What is about to be read, and what was known just before.
pub struct Layout {
    pub selection: Selection,
    pub spans: Vec<Span>,
    /// None when reading files, or when the answer needs no groups.
    pub groups: Option<Groups>,
    pub period: Period,
}

pub struct Gathering {
    options: Options,
    layout: Layout,
    depth: Depth,
    budget: Budget,
    names: Arc<Names>,
    space: Arc<Space>,
    lanes: Arc<[Lane]>,
}

/// What an intake needs to know of a span.
struct Lane {
    topic: Name,
    partition: i32,
    first: i64,
    correlate: Option<Correlate>,
}

/// One thread's share of the reading.
pub struct Intake {
    lanes: Arc<[Lane]>,
    period: Period,
    keeps_untraced: bool,
    extractor: Extractor,
    writer: Writer,
    pieces: Vec<Piece>,
    failure: Option<io::Error>,
}

/// What one piece shows of its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    span: usize,
    start: i64,
    has_gap: bool,
    /// The oldest timestamp after the piece's last gap.
    oldest: Option<i64>,
    /// The last record before the span's `first` that a consumer would get.
    last_earlier: Option<i64>,
}

impl Gathering {
    pub fn new(options: Options, layout: Layout, depth: Depth, budget: Budget) -> Gathering {
        let names = Arc::new(Names::default());
        // Ties between records fall back on their topics' numbers, so those must not depend on reading order.
        for topic in &layout.selection.read {
            names.add(topic);
        }
        let lane = |span: &Span| Lane {
            topic: names.add(&span.topic),
            partition: span.partition,
            first: span.first,
            correlate: options.correlate_on(&span.topic).cloned(),
        };
        let lanes = layout.spans.iter().map(lane).collect();
        Gathering {
            space: Space::new(budget.memory_bytes, budget.threads),
            options,
            layout,
            depth,
            budget,
            names,
            lanes,
        }
    }

    pub fn intake(&self) -> Intake {
        let for_verdicts = self.depth == Depth::Verdicts;
        Intake {
            lanes: self.lanes.clone(),
            period: self.layout.period,
            keeps_untraced: for_verdicts,
            extractor: Extractor::new(self.names.clone(), self.options.keys, for_verdicts),
            writer: Writer::new(&self.space),
            pieces: Vec::new(),
            failure: None,
        }
    }

    /// Ends the reading. With no `now_ms`, now is the newest timestamp read.
    pub fn finish(
        self,
        intakes: Vec<Intake>,
        open: &[OpenTransaction],
        problems: &[Problem],
        now_ms: Option<i64>,
    ) -> Result<Analysis, Error> {
        let mut log = Log { selection: self.layout.selection.clone(), ..Log::default() };
        let (mut writers, mut pieces) = (Vec::new(), Vec::new());
        for intake in intakes {
            intake.failure.map_or(Ok(()), Err)?;
            log.census.merge(&intake.extractor.census);
            pieces.extend(intake.pieces);
            writers.push(intake.writer);
        }
        pieces.sort_unstable();
        for (index, (span, lane)) in self.layout.spans.iter().zip(&*self.lanes).enumerate() {
            let own = &pieces[pieces.partition_point(|p| p.span < index)..pieces.partition_point(|p| p.span <= index)];
            log.partitions.insert(
                (lane.topic, lane.partition),
                summarise(span, own, open.iter().filter(|open| open.span == index)),
            );
        }
        for problem in problems {
            match &problem.topic {
                Some(topic) => log.unreadable.extend([self.names.add(topic)]),
                None => log.unreadable.extend(log.selection.read.iter().map(|topic| self.names.add(topic))),
            }
        }
        let group_problems = self.layout.groups.iter().flat_map(|groups| &groups.problems);
        let problems = problems.iter().chain(group_problems).map(Problem::to_string).collect();
        let now_ms = now_ms.or(log.census.counts.newest_ms).unwrap_or_default();
        let situation =
            Situation::new(&self.options, &self.options.routes, self.names, log, self.layout.groups, now_ms);
        let analysis = Analysis {
            facts: Sorted::new(&self.space, writers)?,
            space: self.space,
            budget: self.budget,
            depth: self.depth,
            period: self.layout.period,
            routes: self.options.routes.clone(),
            options: self.options,
            situation,
            problems,
            check: None,
            skipped: Mutex::default(),
        };
        // Without headers, even a record's hop count comes from the routes.
        let needs_routes = analysis.depth >= Depth::Readers || analysis.options.correlates();
        if needs_routes && analysis.routes.is_empty() { analysis.with_suggested_routes() } else { Ok(analysis) }
    }
}

/// `pieces` are those of `span`, in order.
fn summarise<'o>(span: &Span, pieces: &[Piece], open: impl Iterator<Item = &'o OpenTransaction>) -> Partition {
    let last_gap = pieces.iter().rposition(|piece| piece.has_gap);
    // Offsets deleted from the front matter only when no record stands between them and the period.
    let lost = last_gap.is_some() || (span.log_start > 0 && span.start == span.log_start);
    let oldest = pieces[last_gap.unwrap_or(0)..].iter().filter_map(|piece| piece.oldest).min();
    let transaction = |open: &OpenTransaction| Transaction {
        first_offset: open.first_offset,
        producer_id: open.producer_id,
        id: open.transactional_id.clone(),
    };
    let mut open: Vec<Transaction> = open.map(transaction).collect();
    open.sort();
    Partition {
        log_start: span.log_start,
        first: span.first,
        clear_from: pieces.iter().filter_map(|piece| piece.last_earlier).max().map_or(span.start, |last| last + 1),
        lost_until: lost.then(|| oldest.unwrap_or(i64::MAX)),
        open,
    }
}

impl Visitor for Intake {
    fn piece(&mut self, span: usize, offsets: Range<i64>) {
        self.pieces.push(Piece { span, start: offsets.start, ..Piece::default() });
    }

    fn record(&mut self, record: &Record<'_>, outcome: Outcome) -> ControlFlow<()> {
        let Some(piece) = self.pieces.last_mut() else { return ControlFlow::Continue(()) };
        let lane = &self.lanes[piece.span];
        piece.oldest = Some(piece.oldest.map_or(record.timestamp, |oldest| oldest.min(record.timestamp)));
        if record.offset < lane.first {
            if outcome != Outcome::Aborted {
                piece.last_earlier = Some(record.offset);
            }
            return ControlFlow::Continue(());
        }
        let incoming = Incoming {
            record,
            topic: lane.topic,
            partition: lane.partition,
            outcome,
            correlate: lane.correlate.as_ref(),
            reported: self.period.contains(record.timestamp),
        };
        let file = |id: Id, fact: &Fact<'_>| match fact.role {
            Role::Untraced if !self.keeps_untraced => Ok(()),
            _ => self.writer.push(id.0, |bytes| {
                fact.encode(bytes);
                Ok(())
            }),
        };
        match self.extractor.extract(&incoming, file) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => {
                self.failure = Some(error);
                ControlFlow::Break(())
            }
        }
    }

    fn lost(&mut self, _offsets: Range<i64>) {
        if let Some(piece) = self.pieces.last_mut() {
            (piece.has_gap, piece.oldest) = (true, None);
        }
    }
}
