//! Reads one segment file, verifies every batch, and finds the next sound one after damage.

use std::fs::File;
use std::io;
use std::path::Path;

use hopline_wire::{BatchError, BatchHeader};

use super::entry::Head;
use super::window::Window;
use super::{Finding, Place, Scope, Visitor};

pub struct Walk<'a> {
    pub path: &'a Path,
    pub scope: Scope,
    /// From the file's name.
    pub base_offset: Option<i64>,
    /// The base offset and path of the segment that follows.
    pub next: Option<(i64, &'a Path)>,
    /// The offset after the last sound batch, in this file or before it.
    pub end: &'a mut i64,
    pub visitor: &'a mut dyn Visitor,
}

/// Why a walk ended early.
pub enum Stop {
    File(io::Error),
    Visitor(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

impl Walk<'_> {
    pub fn run(&mut self, file: File) -> Result<(), Stop> {
        let mut window = Window::new(file)?;
        // Compaction has merged this segment into the one before, since the listing.
        let repeated = if self.base_offset.is_some_and(|base| base < *self.end) { *self.end } else { 0 };
        *self.end = self.base_offset.unwrap_or(0).max(*self.end);
        let mut position = 0;
        while position < window.length && self.visitor.wants(self.scope) {
            let (entry, following) = match window.entry(position)? {
                Ok(found) => found,
                Err(error) => {
                    position = self.recover(&mut window, position, error)?;
                    continue;
                }
            };
            let Head { first, last, .. } = entry.head;
            // No checksum covers a base offset. Of two batches out of order, this is the one at fault
            // if it would have fitted before the other.
            let jumped = following.is_some_and(|next| next <= last && last - first < next - *self.end);
            if self.fits(first, last) && !jumped {
                *self.end = last + 1;
                let place = Place { file: Some((self.path, position)), scope: self.scope };
                self.visitor.entry(&entry, place).map_err(Stop::Visitor)?;
            } else if last >= repeated {
                let cause = format!("the batch gives its offset as {first}, which does not fit between its neighbours");
                self.report(position, &cause, entry.size() as u64, entry.head.records == 0);
            }
            position += entry.size() as u64;
        }
        Ok(())
    }

    fn fits(&self, first: i64, last: i64) -> bool {
        first >= *self.end
            && self.base_offset.is_none_or(|base| last - base <= i32::MAX.into())
            && self.next.is_none_or(|(base, path)| last < base || !path.exists())
    }

    /// Lists what is wrong at `position`, unless it is only the end of the data, and gives where to go on.
    fn recover(&mut self, window: &mut Window, position: u64, error: BatchError) -> io::Result<u64> {
        let rest = window.length - position;
        if window.is_zero_from(position)? {
            if self.next.is_some_and(|(base, _)| base > *self.end) {
                self.report(position, "there are only zeros where batches should be", rest, true);
            }
            return Ok(window.length);
        }
        if self.next.is_none() && window.is_being_written(position)? {
            return Ok(window.length);
        }
        // A header that agrees with both its neighbours shows that one batch is lost, and a marker's size is fixed.
        let header = BatchHeader::parse(window.bytes(position, BatchHeader::SIZE)?).ok();
        if let Some(header) = header.filter(|header| header.base_offset() >= *self.end) {
            let after = position + header.size() as u64;
            let is_last = self.next.is_none_or(|(base, _)| base == header.last_offset() + 1);
            if (after == window.length && is_last) || window.offset_at(after)? == Some(header.last_offset() + 1) {
                let may_be_marker = header.may_be_marker();
                // The batch after bears the offsets out. With none, they count only if they follow on.
                if after < window.length || header.base_offset() == *self.end {
                    let may_hide_more = after == window.length && !window.is_one_batch(position)?;
                    self.report(position, &error.to_string(), header.size() as u64, may_be_marker || may_hide_more);
                    if header.is_transactional() && !header.is_control() && self.scope != Scope::Later {
                        self.visitor.lost(header.producer_id(), header.base_offset());
                    }
                    if after < window.length {
                        *self.end = header.last_offset() + 1;
                    }
                    return Ok(after);
                }
            }
        }
        let found = window.find(position + 1, |first, last| self.fits(first, last))?;
        let (resume, offset) = found.unzip();
        let resume = resume.unwrap_or(window.length);
        let cause = match (position, found) {
            (0, None) => format!("{error}; no sound batch follows, so this may not be a Kafka segment"),
            _ => error.to_string(),
        };
        self.report(position, &cause, resume - position, offset != Some(*self.end));
        Ok(resume)
    }

    fn report(&mut self, position: u64, cause: &str, bytes: u64, may_hide_marker: bool) {
        let cause = format!("{cause}; {bytes} bytes are passed over, from offset {} on", self.end);
        self.visitor.finding(Finding::damage(self.path, position, cause));
        if may_hide_marker {
            self.visitor.doubt();
        }
    }
}
