//! A moving view of a segment file, up to the length that it had when opened.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use hopline_wire::{BatchError, BatchHeader, MARKER_BYTES, Scratch, legacy};

use super::entry::Entry;

/// Small enough to be still in the processor's cache when its checksums are computed.
const WINDOW_BYTES: usize = 256 << 10;
/// A length above this gets no memory until the checksum has borne it out.
const TRUSTED_BYTES: usize = 4 << 20;
/// How long a broker is given to finish a write, if the file has changed within `LIVE_TIME`.
const WRITE_TIME: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 100 });
const LIVE_TIME: Duration = Duration::from_secs(2);
const LOOKS_MAX: u8 = 10;

pub struct Window {
    file: File,
    pub length: u64,
    buffer: Vec<u8>,
    /// The part of the file that is at the front of `buffer`.
    start: u64,
    filled: usize,
    scratch: Scratch,
    /// How many more bytes may be checked. Without it, a file of false headers takes quadratic time.
    patience: u64,
    looks: u8,
}

impl Window {
    pub fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let patience = length.saturating_mul(16).saturating_add(64 << 20);
        Ok(Self { file, length, buffer: Vec::new(), start: 0, filled: 0, scratch: Scratch::new(), patience, looks: 0 })
    }

    /// Up to `size` bytes: fewer at the end, which moves closer when a broker trims the file.
    pub fn bytes(&mut self, position: u64, size: usize) -> io::Result<&[u8]> {
        let range = self.load(position, size)?;
        Ok(&self.buffer[range])
    }

    fn load(&mut self, position: u64, size: usize) -> io::Result<std::ops::Range<usize>> {
        let left = self.length.saturating_sub(position);
        let size = left.min(size as u64) as usize;
        if position < self.start || position + size as u64 > self.start + self.filled as u64 {
            let wanted = left.min(size.max(WINDOW_BYTES) as u64) as usize;
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            self.file.seek(SeekFrom::Start(position))?;
            (self.start, self.filled) = (position, 0);
            while self.filled < wanted {
                match self.file.read(&mut self.buffer[self.filled..wanted])? {
                    0 => break,
                    read => self.filled += read,
                }
            }
            if self.filled < wanted {
                self.length = position + self.filled as u64;
            }
        }
        let from = (position - self.start) as usize;
        Ok(from..self.filled.min(from + size))
    }

    /// The sound batch at `position`, with the offset that the one after it claims.
    pub fn entry(&mut self, position: u64) -> io::Result<Result<(Entry<'_>, Option<i64>), BatchError>> {
        let claim = match Claim::of(self.bytes(position, BatchHeader::SIZE)?) {
            Ok(claim) => claim,
            Err(error) => return Ok(Err(error)),
        };
        let available = self.length.saturating_sub(position);
        if claim.size as u64 > available {
            return Ok(Err(BatchError::CutOff { needed: claim.size, available: available as usize }));
        }
        self.patience = self.patience.checked_sub(claim.size as u64).ok_or_else(|| {
            io::Error::other(format!("from byte {position} on it holds too many false batch headers to search"))
        })?;
        if claim.size > TRUSTED_BYTES
            && let Err(error) = self.verify_in_parts(position, claim)?
        {
            return Ok(Err(error));
        }
        let range = self.load(position, claim.size + BatchHeader::SIZE)?;
        let bytes = &self.buffer[range];
        let following = bytes.get(claim.size..).and_then(|rest| Claim::of(rest).ok()).map(|next| next.first);
        Ok(Entry::parse(bytes, &mut self.scratch).map(|entry| (entry, following)))
    }

    fn verify_in_parts(&mut self, position: u64, claim: Claim) -> io::Result<Result<(), BatchError>> {
        type Append = fn(u32, &[u8]) -> u32;
        let (at, append): (u64, Append) =
            if claim.is_legacy { (12, legacy::checksum) } else { (17, hopline_wire::crc32c_append) };
        let stored = self.bytes(position + at, 4)?.try_into().map_or(0, u32::from_be_bytes);
        let (end, mut computed) = (position + claim.size as u64, 0);
        for part in (position + at + 4..end).step_by(WINDOW_BYTES) {
            computed = append(computed, self.bytes(part, WINDOW_BYTES.min((end - part) as usize))?);
        }
        Ok(if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) })
    }

    /// The offset that a header at `position` claims. The window stays where it is.
    pub fn offset_at(&mut self, position: u64) -> io::Result<Option<i64>> {
        let header = if position < self.length { self.fresh(position, BatchHeader::SIZE)? } else { Vec::new() };
        Ok(Claim::of(&header).ok().map(|claim| claim.first))
    }

    fn fresh(&mut self, position: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(position))?;
        (&self.file).take(size as u64).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Whether no sound batch lies within the rest, as would if a wrong length happened to reach the end.
    pub fn is_one_batch(&mut self, position: u64) -> io::Result<bool> {
        Ok(self.find(position + 1, |_, _| true)?.is_none())
    }

    /// The position and offset of the first sound batch from `start` on whose offsets fit.
    pub fn find(&mut self, start: u64, fits: impl Fn(i64, i64) -> bool) -> io::Result<Option<(u64, i64)>> {
        let mut position = start;
        while position < self.length {
            let claim = Claim::of(self.bytes(position, BatchHeader::SIZE)?).ok();
            if let Some(claim) = claim.filter(|claim| fits(claim.first, claim.last)) {
                // Stray bytes easily look like the old formats, so a long one must lead to another header.
                let after = position + claim.size as u64;
                let is_likely = !claim.is_legacy
                    || claim.size <= MARKER_BYTES
                    || after == self.length
                    || self.offset_at(after)?.is_some_and(|next| next > claim.last);
                if is_likely && let Ok((entry, _)) = self.entry(position)? {
                    return Ok(Some((position, entry.head.first)));
                }
            }
            position += 1;
        }
        Ok(None)
    }

    /// As in the unused part of a preallocated file.
    pub fn is_zero_from(&mut self, start: u64) -> io::Result<bool> {
        static ZEROS: [u8; WINDOW_BYTES] = [0; WINDOW_BYTES];
        let (mut position, mut size) = (start, BatchHeader::SIZE);
        while position < self.length {
            if !ZEROS.starts_with(self.bytes(position, size)?) {
                return Ok(false);
            }
            (position, size) = (position + size as u64, WINDOW_BYTES);
        }
        Ok(true)
    }

    /// Whether a second look finds a sound batch at `position`.
    pub fn is_being_written(&mut self, position: u64) -> io::Result<bool> {
        let now = self.file.metadata()?;
        // Past a few, only a file that has grown is worth the time.
        if self.looks >= LOOKS_MAX && (now.len() == self.length || position + (TRUSTED_BYTES as u64) < self.length) {
            return Ok(false);
        }
        self.looks = self.looks.saturating_add(1);
        if self.looks <= LOOKS_MAX && now.modified()?.elapsed().is_ok_and(|age| age < LIVE_TIME) {
            std::thread::sleep(WRITE_TIME);
        }
        Ok(Self::new(self.file.try_clone()?)?.entry(position)?.is_ok())
    }
}

/// What a header says, in any format.
#[derive(Clone, Copy)]
struct Claim {
    first: i64,
    last: i64,
    size: usize,
    is_legacy: bool,
}

impl Claim {
    #[inline]
    fn of(bytes: &[u8]) -> Result<Self, BatchError> {
        match BatchHeader::parse(bytes) {
            Ok(v2) => Ok(Self { first: v2.base_offset(), last: v2.last_offset(), size: v2.size(), is_legacy: false }),
            Err(BatchError::Legacy { last_offset: last, size, .. }) => {
                Ok(Self { first: last, last, size, is_legacy: true })
            }
            Err(error) => Err(error),
        }
    }
}
