//! Shows one piece to a visitor: each of its offsets is a record, a marker or lost, exactly once.

use std::ops::{ControlFlow, Range};

use hopline_wire::{Batch, BatchError, Marker, Scratch};

use super::Visitor;
use super::cursor::damage_at;
use super::feed::Job;
use crate::Outcome;

pub fn visit(job: &Job, visitor: &mut impl Visitor, scratch: &mut Scratch, report: impl Fn(&str)) -> ControlFlow<()> {
    let piece = &job.piece;
    if let Some(damage) = &piece.damage {
        report(damage);
    }
    if !piece.offsets.is_empty() {
        visitor.piece(job.span, piece.offsets.clone());
    }
    let mut walk = Walk { visitor, rest: piece.offsets.clone() };
    for (batch, &outcome) in piece.batches().zip(&job.outcomes) {
        if batch.base_offset() >= piece.offsets.end {
            break;
        }
        match walk.batch(&batch, outcome, scratch) {
            Ok(flow) => flow?,
            Err(error) => report(&damage_at(batch.base_offset(), error)),
        }
    }
    if !walk.rest.is_empty() {
        walk.visitor.lost(walk.rest);
    }
    ControlFlow::Continue(())
}

struct Walk<'a, V> {
    visitor: &'a mut V,
    /// The offsets not yet accounted for.
    rest: Range<i64>,
}

impl<V: Visitor> Walk<'_, V> {
    /// Whatever this leaves out is lost when the walk next moves.
    fn batch(
        &mut self,
        batch: &Batch<'_>,
        outcome: Option<Outcome>,
        scratch: &mut Scratch,
    ) -> Result<ControlFlow<()>, BatchError> {
        batch.verify()?;
        if batch.is_control() {
            if self.claim(batch.base_offset()..batch.last_offset() + 1) {
                let committed = batch.marker()?.map(|marker| marker == Marker::Commit);
                self.visitor.marker(batch.base_offset(), batch.producer_id(), committed);
            }
        } else if let Some(outcome) = outcome {
            for record in batch.records(scratch)? {
                let record = record?;
                if self.claim(record.offset..record.offset + 1) && self.visitor.record(&record, outcome).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Moves past `offsets`, if they start within the piece.
    #[inline]
    fn claim(&mut self, offsets: Range<i64>) -> bool {
        if !self.rest.contains(&offsets.start) {
            return false;
        }
        if self.rest.start < offsets.start {
            self.visitor.lost(self.rest.start..offsets.start);
        }
        self.rest.start = offsets.end;
        true
    }
}
