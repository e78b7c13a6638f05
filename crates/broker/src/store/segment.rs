//! One `.log` file and its indexes, which are kept in memory and written out only for Kafka's tools.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use hopline_segment::{Aborted, OffsetEntry, TimeEntry};
use hopline_wire::{Batch, BatchError, BatchHeader};

use super::error::At;
use super::{StoreError, files};

/// Kafka's `index.interval.bytes`.
const INDEX_INTERVAL_BYTES: u64 = 4096;
/// The log comes first: without it the others are leftovers, which a start removes.
pub const EXTENSIONS: [&str; 5] = ["log", "index", "timeindex", "txnindex", "snapshot"];

pub struct Segment {
    pub base: i64,
    pub path: PathBuf,
    pub size: u64,
    /// The offset after its last batch.
    pub end: i64,
    pub latest: TimeEntry,
    /// The transactions whose abort marker is here.
    pub aborted: Vec<Aborted>,
    index: Vec<(OffsetEntry, TimeEntry)>,
}

impl Segment {
    /// Touches no file.
    pub fn new(dir: &Path, base: i64) -> Segment {
        let (path, latest) = (path_of(dir, base, "log"), TimeEntry { timestamp: -1, relative_offset: 0 });
        Segment { base, path, size: 0, end: base, latest, aborted: Vec::new(), index: Vec::new() }
    }

    /// Takes note of the file's next batch.
    pub fn note(&mut self, batch: &BatchHeader) {
        let relative_offset = (batch.last_offset() - self.base) as i32;
        if batch.max_timestamp() > self.latest.timestamp {
            self.latest = TimeEntry { timestamp: batch.max_timestamp(), relative_offset };
        }
        if self.size - self.index.last().map_or(0, |(entry, _)| entry.position as u64) > INDEX_INTERVAL_BYTES {
            self.index.push((OffsetEntry { relative_offset, position: self.size as i32 }, self.latest));
        }
        self.size += batch.size() as u64;
        self.end = batch.last_offset() + 1;
    }

    /// A position at or shortly before the first batch that reaches both `offset` and `timestamp`.
    pub fn position_before(&self, offset: i64, timestamp: i64) -> u64 {
        let passed = self.index.partition_point(|(entry, time)| {
            self.base + i64::from(entry.relative_offset) <= offset || time.timestamp < timestamp
        });
        self.index[..passed].last().map_or(0, |(entry, _)| entry.position as u64)
    }

    pub fn reader(&self, position: u64) -> Result<Reader<'_>, StoreError> {
        Reader::open(&self.path, position)
    }

    /// Every batch from `position` on.
    pub fn each(
        &self,
        position: u64,
        mut each: impl FnMut(&Batch) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut reader = self.reader(position)?;
        while reader.position < self.size {
            each(&reader.sound()?)?;
        }
        Ok(())
    }

    pub fn write_indexes(&self) -> Result<(), StoreError> {
        let (mut offsets, mut times, mut aborted) = (Vec::new(), Vec::new(), Vec::new());
        self.index.iter().for_each(|(entry, _)| entry.encode(&mut offsets));
        let mut entries: Vec<_> = self.index.iter().map(|(_, time)| time).chain([&self.latest]).collect();
        entries.dedup();
        entries.iter().filter(|entry| entry.timestamp >= 0).for_each(|entry| entry.encode(&mut times));
        self.aborted.iter().for_each(|entry| entry.encode(&mut aborted));
        files::derive(&self.path.with_extension("index"), &offsets)?;
        files::derive(&self.path.with_extension("timeindex"), &times)?;
        let path = self.path.with_extension("txnindex");
        if aborted.is_empty() { files::remove(&path) } else { files::derive(&path, &aborted) }
    }

    pub fn remove(&self) -> Result<(), StoreError> {
        EXTENSIONS.iter().try_for_each(|extension| files::remove(&self.path.with_extension(extension)))
    }

    pub fn corrupt(&self, position: u64, reason: impl ToString) -> StoreError {
        StoreError::Corrupt { path: self.path.clone(), position, reason: reason.to_string() }
    }
}

pub fn path_of(dir: &Path, offset: i64, extension: &str) -> PathBuf {
    dir.join(format!("{offset:020}.{extension}"))
}

/// Reads a file batch by batch.
pub struct Reader<'a> {
    path: &'a Path,
    file: BufReader<File>,
    buffer: Vec<u8>,
    /// Of the next batch, or of the one that could not be read.
    pub position: u64,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path, position: u64) -> Result<Self, StoreError> {
        let mut file = BufReader::with_capacity(16 << 10, File::open(path).at(path)?);
        file.seek(SeekFrom::Start(position)).at(path)?;
        Ok(Reader { path, file, buffer: Vec::new(), position })
    }

    /// The next batch, if it is whole and passes its checksum.
    pub fn next(&mut self) -> Result<Result<Batch<'_>, BatchError>, StoreError> {
        self.buffer.clear();
        self.read(BatchHeader::SIZE)?;
        if let Ok(header) = BatchHeader::parse(&self.buffer) {
            self.read(header.size() - BatchHeader::SIZE)?;
        }
        let batch = Batch::parse(&self.buffer).and_then(|batch| batch.verify().map(|()| batch));
        self.position += batch.map_or(0, |batch| batch.size() as u64);
        Ok(batch)
    }

    /// The next batch, where there must be one.
    pub fn sound(&mut self) -> Result<Batch<'_>, StoreError> {
        let (path, position) = (self.path, self.position);
        self.next()?.map_err(|error| StoreError::Corrupt { path: path.to_owned(), position, reason: error.to_string() })
    }

    /// After a batch that could not be read, its bytes and all that follow.
    pub fn rest(mut self) -> Result<Vec<u8>, StoreError> {
        self.file.read_to_end(&mut self.buffer).at(self.path)?;
        Ok(self.buffer)
    }

    fn read(&mut self, bytes: usize) -> Result<usize, StoreError> {
        self.file.by_ref().take(bytes as u64).read_to_end(&mut self.buffer).at(self.path)
    }
}
