//! Reading small parts of one segment file, up to the length that it had when opened.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bytes::Buf;
use hopline_wire::{Batch, BatchError, BatchHeader};

/// How much is read at a time when every byte must be looked at.
const CHUNK_BYTES: usize = 64 << 10;
/// How far a search for the next batch looks at a time. Most often it is near.
const SEARCH_BYTES: usize = 4 << 10;
/// A larger batch gets no memory until its checksum has shown its length to be true.
const TRUSTED_BYTES_MAX: usize = 1 << 20;
/// What a search may read of false batches for each byte that it has passed, beside twice the file.
const WASTED_PER_BYTE_MAX: u64 = 16;
/// Where a batch's checksum lies. It covers all that follows.
const CHECKSUM: Range<usize> = 17..21;

pub(crate) struct SegmentFile {
    reader: BufReader<File>,
    position: u64,
    length: u64,
    buffer: Vec<u8>,
    /// Bytes that searches have read of what only looked like a batch.
    wasted: u64,
}

impl SegmentFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        Ok(Self { reader: BufReader::with_capacity(4 << 10, file), position: 0, length, buffer: Vec::new(), wasted: 0 })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Up to `size` bytes: fewer at the end, which moves closer when a broker trims the file.
    fn read(&mut self, position: u64, size: usize) -> io::Result<&[u8]> {
        let size = self.length.saturating_sub(position).min(size as u64);
        self.reader.seek_relative(position as i64 - self.position as i64)?;
        self.buffer.clear();
        self.buffer.reserve(size as usize);
        let read = self.reader.by_ref().take(size).read_to_end(&mut self.buffer)?;
        self.position = position + read as u64;
        Ok(&self.buffer)
    }

    /// The header at `position`, provided that the file holds all of its batch.
    pub fn header(&mut self, position: u64) -> io::Result<Result<BatchHeader, BatchError>> {
        let header = BatchHeader::parse(self.read(position, BatchHeader::SIZE)?);
        let needed = match header {
            Ok(header) => header.size(),
            Err(BatchError::Legacy { size, .. }) => size,
            Err(_) => return Ok(header),
        };
        let available = self.length.saturating_sub(position).min(needed as u64) as usize;
        Ok(if available < needed { Err(BatchError::CutOff { needed, available }) } else { header })
    }

    /// The whole batch of `size` bytes at `position`, if its checksum holds.
    pub fn verified(&mut self, position: u64, size: usize) -> io::Result<Result<Batch<'_>, BatchError>> {
        if size > TRUSTED_BYTES_MAX
            && let Err(error) = self.verify_in_chunks(position, size)?
        {
            return Ok(Err(error));
        }
        Ok(Batch::parse(self.read(position, size)?).and_then(|batch| batch.verify().map(|()| batch)))
    }

    fn verify_in_chunks(&mut self, position: u64, size: usize) -> io::Result<Result<(), BatchError>> {
        let stored = self.read(position + CHECKSUM.start as u64, CHECKSUM.len())?.try_get_u32().unwrap_or(0);
        let (mut computed, mut available) = (0, CHECKSUM.end);
        while available < size {
            let chunk = self.read(position + available as u64, CHUNK_BYTES.min(size - available))?;
            if chunk.is_empty() {
                return Ok(Err(BatchError::CutOff { needed: size, available }));
            }
            (computed, available) = (hopline_wire::crc32c_append(computed, chunk), available + chunk.len());
        }
        Ok(if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) })
    }

    /// The first position from `start` on where a batch that `fits` passes its checksum.
    pub fn find_batch(&mut self, start: u64, fits: impl Fn(&BatchHeader) -> bool) -> io::Result<Option<u64>> {
        for chunk_start in (start..self.length).step_by(SEARCH_BYTES) {
            let chunk = self.read(chunk_start, SEARCH_BYTES + BatchHeader::SIZE - 1)?;
            let candidates: Vec<_> = (chunk_start..)
                .zip(chunk.windows(BatchHeader::SIZE))
                .filter_map(|(position, bytes)| Some((position, BatchHeader::parse(bytes).ok().filter(&fits)?.size())))
                .collect();
            for (position, size) in candidates {
                // Else a file full of false headers takes time by the square of its length.
                let allowed = 2 * self.length + WASTED_PER_BYTE_MAX * position;
                if position + size as u64 > self.length || self.wasted + size as u64 > allowed {
                    continue;
                }
                if self.verified(position, size)?.is_ok() {
                    return Ok(Some(position));
                }
                self.wasted += size as u64;
            }
        }
        Ok(None)
    }

    /// Whether there are only zeros from `start` on, as in the unused part of a preallocated file.
    pub fn is_zero_from(&mut self, start: u64) -> io::Result<bool> {
        static ZEROS: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];
        for position in (start..self.length).step_by(CHUNK_BYTES) {
            if !ZEROS.starts_with(self.read(position, CHUNK_BYTES)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a second look, past the buffer, finds a sound batch at `position`.
    pub fn is_sound_now(&mut self, position: u64) -> io::Result<bool> {
        self.position = self.reader.seek(SeekFrom::Start(position))?;
        match self.header(position)? {
            Ok(header) => Ok(self.verified(position, header.size())?.is_ok()),
            Err(_) => Ok(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use hopline_wire::BatchBuilder;

    use super::*;

    fn open(bytes: &[u8]) -> SegmentFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        SegmentFile::open(file.path()).unwrap()
    }

    fn batch(value_bytes: usize) -> Vec<u8> {
        BatchBuilder::new(0).push(0, None, Some(&vec![7; value_bytes]), &[]).build()
    }

    #[test]
    fn false_headers_cost_in_proportion_to_the_file() {
        let false_headers = batch(30_000)[..BatchHeader::SIZE].repeat(2_000);
        let mut file = open(&[&false_headers[..], &batch(100)].concat());
        assert_eq!(file.find_batch(0, |_| true).unwrap(), Some(false_headers.len() as u64));
        assert!(file.wasted < 20 * file.length(), "{}", file.wasted);
    }

    #[test]
    fn a_large_batch_gets_memory_only_if_it_is_sound() {
        let mut bytes = batch(2 * TRUSTED_BYTES_MAX);
        assert_eq!(open(&bytes).verified(0, bytes.len()).unwrap().map(|batch| batch.size()), Ok(bytes.len()));
        assert!(open(&bytes[..bytes.len() - 1]).verified(0, bytes.len()).unwrap().unwrap_err().is_cut_off());

        bytes[100] ^= 1;
        let mut file = open(&bytes);
        assert_eq!(file.verified(0, bytes.len()).unwrap().map(drop), Batch::parse(&bytes).unwrap().verify());
        assert!(file.buffer.capacity() < TRUSTED_BYTES_MAX);
    }
}
