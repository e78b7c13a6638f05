//! Takes pieces of partitions, on any thread and in any order, and files their facts.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use hopline_cluster::{Outcome, Span, Visitor};
use hopline_wire::Record;

use crate::judge::Partition;
use crate::names::{Name, Names};
use crate::options::Options;
use crate::record::{Census, Correlate, Extractor, Fact, Id, Incoming, Keys, Role};
use crate::spill::{Sorted, Space, Writer};
use crate::time::Period;

/// What an intake needs to know of a span.
pub struct Lane {
    pub topic: Name,
    pub partition: i32,
    pub first: i64,
    pub correlate: Option<Correlate>,
    /// Producers whose transactions were open at an earlier read.
    pub awaited: Vec<i64>,
}

impl Lane {
    pub fn new(span: &Span, options: &Options, names: &Names) -> Lane {
        let correlate = options.correlate_on(&span.topic).cloned();
        Lane {
            topic: names.add(&span.topic),
            partition: span.partition,
            first: span.first,
            correlate,
            awaited: Vec::new(),
        }
    }
}

/// One thread's share of the reading.
pub struct Intake {
    lanes: Arc<[Lane]>,
    period: Period,
    keeps_untraced: bool,
    sort_key: fn(Id) -> u128,
    extractor: Extractor,
    writer: Writer,
    pieces: Vec<Piece>,
    ends: Vec<End>,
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

/// A marker of an awaited producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct End {
    pub span: usize,
    pub offset: i64,
    pub producer_id: i64,
    /// None when compaction has emptied the marker.
    pub committed: Option<bool>,
}

/// What all the intakes of one read took.
pub struct Harvest {
    pub facts: Sorted,
    pub census: Census,
    /// In the order of the log.
    pub ends: Vec<End>,
    pieces: Vec<Piece>,
}

impl Intake {
    pub(crate) fn new(
        lanes: Arc<[Lane]>,
        period: Period,
        keys: Keys,
        for_verdicts: bool,
        names: &Arc<Names>,
        space: &Arc<Space>,
    ) -> Intake {
        let (extractor, writer) = (Extractor::new(names.clone(), keys, for_verdicts), Writer::new(space));
        Intake {
            lanes,
            period,
            keeps_untraced: for_verdicts,
            sort_key: |id| id.0,
            extractor,
            writer,
            pieces: Vec::new(),
            ends: Vec::new(),
            failure: None,
        }
    }
    /// Sorts the facts by [`Id::in_store_order`], and not by the id itself.
    pub(crate) fn in_store_order(self) -> Intake {
        Intake { sort_key: Id::in_store_order, ..self }
    }

    pub(crate) fn with_traceparents(mut self, are_kept: bool) -> Intake {
        self.extractor.keeps_traceparents = are_kept;
        self
    }
}

impl Harvest {
    pub fn of(intakes: Vec<Intake>, space: &Arc<Space>) -> io::Result<Harvest> {
        let (mut census, mut writers, mut pieces, mut ends) = (Census::default(), Vec::new(), Vec::new(), Vec::new());
        for intake in intakes {
            intake.failure.map_or(Ok(()), Err)?;
            census.merge(&intake.extractor.census);
            pieces.extend(intake.pieces);
            ends.extend(intake.ends);
            writers.push(intake.writer);
        }
        pieces.sort_unstable();
        ends.sort_unstable();
        Ok(Harvest { facts: Sorted::new(space, writers)?, census, ends, pieces })
    }

    /// Adds to `partition` what the pieces of `span` that begin before `end` show.
    pub fn extend(&self, span: usize, end: i64, partition: &mut Partition) {
        let from_span = &self.pieces[self.pieces.partition_point(|piece| piece.span < span)..];
        for piece in from_span.iter().take_while(|piece| piece.span == span && piece.start < end) {
            if piece.has_gap {
                partition.lost_until = Some(i64::MAX);
            }
            partition.lost_until = partition.lost_until.map(|until| until.min(piece.oldest.unwrap_or(until)));
            partition.clear_from = piece.last_earlier.map_or(partition.clear_from, |last| last + 1);
        }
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
            _ => self.writer.push((self.sort_key)(id), |bytes| {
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

    fn marker(&mut self, offset: i64, producer_id: i64, committed: Option<bool>) {
        if let Some(piece) = self.pieces.last().filter(|piece| self.lanes[piece.span].awaited.contains(&producer_id)) {
            self.ends.push(End { span: piece.span, offset, producer_id, committed });
        }
    }

    fn lost(&mut self, _offsets: Range<i64>) {
        if let Some(piece) = self.pieces.last_mut() {
            (piece.has_gap, piece.oldest) = (true, None);
        }
    }
}
