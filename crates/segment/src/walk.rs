//! The first pass over one segment, which tells sound batches from damage and from an unfinished tail.
//!
//! A header is taken at its word when it agrees with its neighbours. A batch is read whole, and
//! checked, only when it does not, when it is a file's last, or when it opens or may end a
//! transaction, since an error there would spoil the outcome of other batches.

use std::io;
use std::sync::Arc;

use hopline_wire::{BatchError, BatchHeader, Marker};

use crate::file::SegmentFile;
use crate::log_dir::Segment;
use crate::{Cause, Outcome, Partition, Survey};

/// So many zeros at the end of a batch that fails its checksum mean that it is not all written.
const UNWRITTEN_BYTES_MIN: u64 = 16;

pub(crate) struct Walk<'a> {
    pub survey: &'a mut Survey,
    pub origin: &'a Arc<(Partition, Segment)>,
    /// `None` in the newest segment, to which a broker may be writing.
    pub next: Option<&'a Segment>,
    pub position: u64,
}

impl Walk<'_> {
    pub fn run(&mut self, file: &mut SegmentFile) -> io::Result<()> {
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
            Err(BatchError::Legacy { last_offset, size, .. }) => return self.examine_legacy(file, last_offset, size),
            Err(error) => return Ok(Err(Cause::Batch(error))),
        };
        let (base, last) = (batch.base_offset(), batch.last_offset());
        let following = file.header(self.position + batch.size() as u64)?.ok().map(|next| next.base_offset());
        let mut marker = None;
        if following.is_none_or(|next| next <= last) || !self.fits(base, last) || self.bears_on_others(&batch) {
            match file.verified(self.position, batch.size())?.and_then(|batch| batch.marker()) {
                Ok(found) => marker = found,
                Err(error) => return Ok(Err(Cause::Batch(error))),
            }
        }
        // No checksum covers a base offset. Of two batches out of order, this is the one at fault
        // if it would have fitted before the other.
        let jumped = following.is_some_and(|next| next <= last && last - base < next - self.survey.end);
        Ok(if self.fits(base, last) && !jumped { Ok(Entry::Batch(batch, marker)) } else { Err(Cause::Misplaced(base)) })
    }

    /// Stray bytes easily look like the old formats, so what follows must look right too.
    fn examine_legacy(
        &self,
        file: &mut SegmentFile,
        last_offset: i64,
        size: usize,
    ) -> io::Result<Result<Entry, Cause>> {
        let after = self.position + size as u64;
        let followed = matches!(file.header(after)?, Ok(_) | Err(BatchError::Legacy { .. })) || after == file.length();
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
            && self.next.is_none_or(|next| last < next.base_offset || !next.path.exists())
    }

    fn bears_on_others(&self, batch: &BatchHeader) -> bool {
        let opens = batch.is_transactional() && !matches!(self.survey.pairing.outcome(batch), Outcome::Open { .. });
        opens || batch.may_be_marker()
    }

    /// Lists what stopped the walk, unless it is only the end of the data, and finds where to go on.
    fn recover(&mut self, file: &mut SegmentFile, cause: Cause) -> io::Result<Option<u64>> {
        let complete = self.next.is_none_or(|next| next.base_offset <= self.survey.end);
        if file.is_zero_from(self.position)? {
            if !complete {
                self.report(cause);
            }
            return Ok(None);
        }
        let resume = file.find_batch(self.position + 1, |batch| self.fits(batch.base_offset(), batch.last_offset()))?;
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

    fn is_being_written(&self, file: &mut SegmentFile, cause: &Cause, resume: Option<u64>) -> io::Result<bool> {
        Ok(match cause {
            Cause::Misplaced(_) => false,
            // A broker has filled in preallocated space since the first look.
            _ if file.is_sound_now(self.position)? => true,
            _ if resume.is_some() => false,
            Cause::Batch(BatchError::CutOff { .. }) => true,
            _ => {
                let size = file.header(self.position)?.map_or(BatchHeader::SIZE, |batch| batch.size());
                let end = self.position + size as u64;
                end < file.length() && file.is_zero_from(end - UNWRITTEN_BYTES_MIN)?
            }
        })
    }

    pub fn report(&mut self, cause: Cause) {
        let (partition, segment) = &**self.origin;
        self.survey.report(partition.damage(self.survey.end, &segment.path, self.position, cause));
    }
}

enum Entry {
    Batch(BatchHeader, Option<Marker>),
    Legacy { last_offset: i64, size: usize },
}
