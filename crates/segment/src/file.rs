//! Reading small parts of one segment file, up to the length that it had when opened.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use hopline_wire::{Batch, BatchError, BatchHeader};

/// How much is read at a time when every byte must be looked at.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) struct SegmentFile {
    reader: BufReader<File>,
    position: u64,
    length: u64,
    buffer: Vec<u8>,
}

impl SegmentFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        Ok(Self { reader: BufReader::with_capacity(4 << 10, file), position: 0, length, buffer: Vec::new() })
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
        Ok(Batch::parse(self.read(position, size)?).and_then(|batch| batch.verify().map(|()| batch)))
    }

    /// The first position from `start` on where a batch that `fits` passes its checksum.
    pub fn find_batch(&mut self, start: u64, fits: impl Fn(&BatchHeader) -> bool) -> io::Result<Option<u64>> {
        for chunk_start in (start..self.length).step_by(CHUNK_BYTES) {
            let chunk = self.read(chunk_start, CHUNK_BYTES + BatchHeader::SIZE - 1)?;
            let candidates: Vec<_> = (chunk_start..)
                .zip(chunk.windows(BatchHeader::SIZE))
                .filter_map(|(position, bytes)| Some((position, BatchHeader::parse(bytes).ok().filter(&fits)?.size())))
                .collect();
            for (position, size) in candidates {
                if self.verified(position, size)?.is_ok() {
                    return Ok(Some(position));
                }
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
