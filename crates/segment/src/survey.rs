//! The first pass over a partition: what it holds, how its transactions ended, and what is damaged.
//!
//! A header is taken at its word when it agrees with its neighbours. A batch is read whole, and
//! checked, only when it does not, when it is a file's last, or when it opens or may end a
//! transaction, since an error there would spoil the outcome of other batches.

use std::io;
use std::sync::Arc;

use hopline_wire::{BatchError, BatchHeader, Marker};

use crate::file::SegmentFile;
use crate::log_dir::Segment;
use crate::{Cause, Damage, Outcome, PIECE_BYTES, Pairing, Partition, Piece};

/// How many damaged places are listed for one partition. One more entry counts the rest.
pub const DAMAGE_LISTED_MAX: usize = 100;

const MARKER_BYTES: usize = 78;
/// So many zeros at the end of a batch that fails its checksum mean that it is not all written.
const UNWRITTEN_BYTES_MIN: u64 = 16;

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
        let mut candidates = self
            .pieces
            .iter()
            .filter(|piece| piece.max_timestamp >= timestamp);
        candidates
            .find_map(|piece| piece.first_offset_since(timestamp))
            .unwrap_or(self.end)
    }

    fn report(&mut self, mut damage: Damage) {
        let listed = self.damage.len();
        match (
            self.damage.last_mut().map(|last| &mut last.cause),
            &damage.cause,
        ) {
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
    fn add(&mut self, origin: &Arc<(Partition, Segment)>, position: u64, batch: BatchHeader) {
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

    fn start_piece(
        &mut self,
        origin: &Arc<(Partition, Segment)>,
        position: u64,
        batch: Option<BatchHeader>,
    ) {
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
        self.pieces
            .last()
            .map_or(self.log_start, |piece| piece.offsets.end)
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
        let mut survey = Survey {
            log_start: self.checkpointed_start.max(0),
            ..Survey::default()
        };
        let mut started = false;
        for (index, segment) in segments.iter().enumerate() {
            let (file, next) = (SegmentFile::open(&segment.path), segments.get(index + 1));
            if !started {
                survey.log_start = survey.log_start.max(segment.base_offset);
            }
            let deleted = file
                .as_ref()
                .is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
            // Retention has taken it since the listing, or compaction has merged it into the last.
            if deleted && next.is_some() && (!started || survey.end > segment.base_offset) {
                continue;
            }
            started = true;
            survey.end = survey.end.max(segment.base_offset);
            let origin = Arc::new((self.clone(), segment.clone()));
            let mut walk = Walk {
                survey: &mut survey,
                origin: &origin,
                next,
                position: 0,
            };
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

/// The pass over one segment.
struct Walk<'a> {
    survey: &'a mut Survey,
    origin: &'a Arc<(Partition, Segment)>,
    /// `None` in the newest segment, to which a broker may be writing.
    next: Option<&'a Segment>,
    position: u64,
}

impl Walk<'_> {
    fn run(&mut self, file: &mut SegmentFile) -> io::Result<()> {
        while self.position < file.length() {
            match self.examine(file)? {
                Ok(Entry::Batch(batch, marker)) => {
                    self.survey.pairing.feed_header(&batch, marker);
                    self.survey.add(self.origin, self.position, batch);
                    self.position += batch.size() as u64;
                }
                Ok(Entry::Legacy { last_offset, size }) => {
                    if last_offset >= self.survey.log_start {
                        self.report(Cause::Legacy { last_offset });
                    }
                    self.survey.end = last_offset + 1;
                    self.position += size as u64;
                }
                Err(cause) => self.position = self.recover(file, cause)?.unwrap_or(file.length()),
            }
        }
        Ok(())
    }

    /// Judges what is at the present position.
    fn examine(&self, file: &mut SegmentFile) -> io::Result<Result<Entry, Cause>> {
        let batch = match file.header(self.position)? {
            Ok(batch) => batch,
            Err(BatchError::Legacy {
                last_offset, size, ..
            }) => return self.examine_legacy(file, last_offset, size),
            Err(error) => return Ok(Err(Cause::Batch(error))),
        };
        let (base, last) = (batch.base_offset(), batch.last_offset());
        let following = file
            .header(self.position + batch.size() as u64)?
            .ok()
            .map(|next| next.base_offset());
        let mut marker = None;
        if following.is_none_or(|next| next <= last)
            || !self.fits(base, last)
            || self.bears_on_others(&batch)
        {
            match file
                .verified(self.position, batch.size())?
                .and_then(|batch| batch.marker())
            {
                Ok(found) => marker = found,
                Err(error) => return Ok(Err(Cause::Batch(error))),
            }
        }
        // No checksum covers a base offset. Of two batches out of order, this is the one at fault
        // if it would have fitted before the other.
        let jumped =
            following.is_some_and(|next| next <= last && last - base < next - self.survey.end);
        Ok(if self.fits(base, last) && !jumped {
            Ok(Entry::Batch(batch, marker))
        } else {
            Err(Cause::Misplaced(base))
        })
    }

    /// Stray bytes easily look like the old formats, so what follows must look right too.
    fn examine_legacy(
        &self,
        file: &mut SegmentFile,
        last_offset: i64,
        size: usize,
    ) -> io::Result<Result<Entry, Cause>> {
        let after = self.position + size as u64;
        let followed = matches!(file.header(after)?, Ok(_) | Err(BatchError::Legacy { .. }))
            || after == file.length();
        let sound = followed && self.fits(last_offset, last_offset);
        Ok(if sound {
            Ok(Entry::Legacy { last_offset, size })
        } else {
            Err(Cause::Batch(BatchError::Header("format or length")))
        })
    }

    /// Whether these offsets can come next in this segment.
    fn fits(&self, first: i64, last: i64) -> bool {
        first >= self.survey.end
            && last - self.origin.1.base_offset <= i32::MAX.into()
            && self
                .next
                .is_none_or(|next| last < next.base_offset || !next.path.exists())
    }

    fn bears_on_others(&self, batch: &BatchHeader) -> bool {
        let opens = batch.is_transactional()
            && !matches!(self.survey.pairing.outcome(batch), Outcome::Open { .. });
        opens || batch.is_control() || batch.size() == MARKER_BYTES
    }

    /// Lists what stopped the walk, unless it is only the end of the data, and finds where to go on.
    fn recover(&mut self, file: &mut SegmentFile, cause: Cause) -> io::Result<Option<u64>> {
        let complete = self
            .next
            .is_none_or(|next| next.base_offset <= self.survey.end);
        if file.is_zero_from(self.position)? {
            if !complete {
                self.report(cause);
            }
            return Ok(None);
        }
        let resume = file.find_batch(self.position + 1, |batch| {
            self.fits(batch.base_offset(), batch.last_offset())
        })?;
        if self.next.is_none() && self.is_being_written(file, &cause, resume)? {
            return Ok(None);
        }
        self.report(cause);
        if resume.is_none() && self.next.is_none() {
            // The log goes on at least this far, and readers should know that they lack a part.
            self.survey.end = self.survey.end.saturating_add(1);
        }
        Ok(resume)
    }

    fn is_being_written(
        &self,
        file: &mut SegmentFile,
        cause: &Cause,
        resume: Option<u64>,
    ) -> io::Result<bool> {
        Ok(match cause {
            Cause::Misplaced(_) => false,
            // A broker has filled in preallocated space since the first look.
            _ if file.is_sound_now(self.position)? => true,
            _ if resume.is_some() => false,
            Cause::Batch(BatchError::CutOff { .. }) => true,
            _ => {
                let size = file
                    .header(self.position)?
                    .map_or(BatchHeader::SIZE, |batch| batch.size());
                let end = self.position + size as u64;
                end < file.length() && file.is_zero_from(end - UNWRITTEN_BYTES_MIN)?
            }
        })
    }

    fn report(&mut self, cause: Cause) {
        let (partition, segment) = &**self.origin;
        self.survey
            .report(partition.damage(self.survey.end, &segment.path, self.position, cause));
    }
}

enum Entry {
    Batch(BatchHeader, Option<Marker>),
    Legacy { last_offset: i64, size: usize },
}
