//! The first pass over a partition: what it holds, how its transactions ended, and what is damaged.

use std::io;
use std::sync::Arc;

use hopline_wire::BatchHeader;

use crate::file::SegmentFile;
use crate::log_dir::Segment;
use crate::walk::Walk;
use crate::{Cause, Damage, PIECE_BYTES, Pairing, Partition, Piece};

/// How many damaged places are listed for one partition. One more entry counts the rest.
pub const DAMAGE_LISTED_MAX: usize = 100;

/// One partition as it was when surveyed.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub log_start: i64,
    /// The offset after the last on disk. Files do not say how much of that has been replicated.
    pub end: i64,
    /// In order. Their offsets tile `log_start..end`.
    pub pieces: Vec<Piece>,
    pub pairing: Pairing,
    /// What the pieces leave out. A batch inside a piece may still fail when it is verified.
    pub damage: Vec<Damage>,
}

impl Survey {
    /// Where a `read_committed` consumer would stop.
    pub fn stable_offset(&self) -> i64 {
        self.pairing.stable_offset(self.end).max(self.log_start)
    }

    /// The first offset whose timestamp is `timestamp` or later, else `end`. Reads a piece to see.
    pub fn first_offset_since(&self, timestamp: i64) -> i64 {
        let mut candidates = self.pieces.iter().filter(|piece| piece.max_timestamp >= timestamp);
        candidates.find_map(|piece| piece.first_offset_since(timestamp)).unwrap_or(self.end)
    }

    pub(crate) fn report(&mut self, mut damage: Damage) {
        let listed = self.damage.len();
        match (self.damage.last_mut().map(|last| &mut last.cause), &damage.cause) {
            (Some(Cause::Unlisted(count)), _) => *count += 1,
            (Some(Cause::Legacy { last_offset }), &Cause::Legacy { last_offset: next })
                if *last_offset + 1 == self.end =>
            {
                *last_offset = next;
            }
            _ => {
                if listed == DAMAGE_LISTED_MAX {
                    damage.cause = Cause::Unlisted(1);
                }
                damage.transactions_in_doubt = self.pairing.open().count();
                self.damage.push(damage);
            }
        }
    }

    /// Adds a batch to the last piece, or starts the next piece with it.
    pub(crate) fn add(&mut self, origin: &Arc<(Partition, Segment)>, position: u64, batch: BatchHeader) {
        self.end = batch.last_offset() + 1;
        if self.end <= self.log_start {
            return;
        }
        match self.pieces.last_mut() {
            Some(piece)
                if Arc::ptr_eq(&piece.origin, origin)
                    && piece.position + piece.bytes as u64 == position
                    && piece.bytes + batch.size() <= PIECE_BYTES =>
            {
                piece.offsets.end = self.end;
                piece.max_timestamp = piece.max_timestamp.max(batch.max_timestamp());
                piece.bytes += batch.size();
                piece.ends = piece.ends.map(|(first, _)| (first, batch));
            }
            _ => self.start_piece(origin, position, Some(batch)),
        }
    }

    fn start_piece(&mut self, origin: &Arc<(Partition, Segment)>, position: u64, batch: Option<BatchHeader>) {
        self.pieces.push(Piece {
            offsets: self.tiled()..self.end,
            max_timestamp: batch.map_or(i64::MIN, |batch| batch.max_timestamp()),
            bytes: batch.map_or(0, |batch| batch.size()),
            origin: origin.clone(),
            position,
            ends: batch.map(|batch| (batch, batch)),
        });
    }

    fn tiled(&self) -> i64 {
        self.pieces.last().map_or(self.log_start, |piece| piece.offsets.end)
    }
}

impl Partition {
    /// Makes the first pass. What cannot be read is listed as damage, so this cannot fail.
    pub fn survey(&self) -> Survey {
        match self.segments() {
            Ok(segments) => self.survey_segments(&segments),
            Err(error) => {
                let mut survey = self.survey_segments(&[]);
                survey.report(self.damage(survey.log_start, &self.path, 0, error.into()));
                survey
            }
        }
    }

    pub(crate) fn survey_segments(&self, segments: &[Segment]) -> Survey {
        let mut survey = Survey { log_start: self.checkpointed_start.max(0), ..Survey::default() };
        let mut started = false;
        for (index, segment) in segments.iter().enumerate() {
            let (file, next) = (SegmentFile::open(&segment.path), segments.get(index + 1));
            if !started {
                survey.log_start = survey.log_start.max(segment.base_offset);
            }
            let deleted = file.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
            // Retention has taken it since the listing, or compaction has merged it into the last.
            if deleted && next.is_some() && (!started || survey.end > segment.base_offset) {
                continue;
            }
            started = true;
            survey.end = survey.end.max(segment.base_offset);
            let origin = Arc::new((self.clone(), segment.clone()));
            let mut walk = Walk { survey: &mut survey, origin: &origin, next, position: 0 };
            if let Err(error) = file.and_then(|mut file| walk.run(&mut file)) {
                walk.report(error.into());
            }
            if next.is_none() && survey.tiled() < survey.end {
                survey.start_piece(&origin, 0, None);
            }
        }
        survey.end = survey.end.max(survey.log_start);
        survey
    }
}
