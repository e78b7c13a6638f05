//! How a batch's transaction ended, by the markers themselves, where no broker has listed the aborted ones.

use std::ops::Range;

use hopline_segment::Pairing;
use hopline_wire::BatchHeader;

use super::Piece;
use crate::Outcome;

/// Pairs a partition's transactions with their markers, and admits what damage leaves in doubt.
#[derive(Debug, Default)]
pub struct Ledger {
    pairing: Pairing,
    /// Offsets that may hide a marker, each with the pairing of what came before it.
    breaks: Vec<(Range<i64>, Pairing)>,
}

impl Ledger {
    /// Takes the next piece, and keeps none of its records.
    pub fn feed(&mut self, piece: &Piece) {
        if piece.damage.is_some() {
            self.break_at(piece.offsets.clone());
        }
        for batch in piece.batches() {
            if batch.base_offset() >= piece.offsets.end {
                break;
            }
            let may_be_marker = batch.may_be_marker();
            if !(may_be_marker || batch.is_transactional()) {
                continue;
            }
            let fed = batch.verify().and_then(|()| self.pairing.feed(&batch));
            if fed.is_err() && may_be_marker {
                self.break_at(batch.base_offset()..batch.base_offset() + 1);
            }
        }
    }

    /// Says that the next offsets cannot be read.
    pub fn break_at(&mut self, offsets: Range<i64>) {
        match self.breaks.last_mut() {
            Some((last, _)) if last.end == offsets.start => last.end = offsets.end,
            _ => self.breaks.push((offsets, std::mem::take(&mut self.pairing))),
        }
    }

    /// `None` if the batch's marker may lie in offsets that could not be read.
    pub fn outcome(&self, batch: &BatchHeader) -> Option<Outcome> {
        let offset = batch.base_offset();
        let next_break = self.breaks.partition_point(|(gap, _)| gap.end <= offset);
        match self.breaks.get(next_break) {
            Some((gap, before)) if batch.is_transactional() => match before.outcome(batch) {
                Outcome::Open { .. } => None,
                outcome => (offset < gap.start).then_some(outcome),
            },
            _ => Some(self.pairing.outcome(batch)),
        }
    }

    /// The producer id and first offset of each transaction that is certainly open.
    pub fn open(&self) -> impl Iterator<Item = (i64, i64)> + '_ {
        self.pairing.open()
    }
}
