//! Files: named as Java names them, and read through one reused buffer.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::Stop;

/// A path without doubled and trailing slashes.
#[derive(Clone)]
pub struct Name(String);

impl Name {
    pub fn new(path: &str) -> Self {
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        Self(format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/")))
    }

    pub fn path(&self) -> &str {
        &self.0
    }

    pub fn base(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Like Java's, it keeps `.` and `..`.
    pub fn absolute(&self) -> String {
        std::env::current_dir().unwrap_or_default().join(&self.0).to_string_lossy().into_owned()
    }

    fn stem(&self) -> &str {
        self.base().split('.').next().unwrap_or_default()
    }

    pub fn base_offset(&self) -> Result<i64, Stop> {
        self.stem().parse().map_err(|_| self.misnamed("its first offset, as in 00000000000000000000.log"))
    }

    pub fn misnamed(&self, by: &str) -> Stop {
        Stop::Input(format!("{} is not named as Kafka names it: by {by}. Rename it.", self.0))
    }

    pub fn sibling(&self, suffix: &str) -> Self {
        Self(format!("{}{}.{suffix}", &self.0[..self.0.len() - self.base().len()], self.stem()))
    }

    pub fn fault(&self, position: u64, cause: impl Display) -> Stop {
        Stop::Input(format!("{}, byte {position}: {cause}", self.0))
    }
}

pub struct Source {
    pub name: Name,
    /// When it was opened. What a broker appends later is not read.
    pub size: u64,
    /// The least that is read at a time.
    pub read_ahead: usize,
    file: Arc<File>,
    buffer: Vec<u8>,
    /// The part of the file that is at the front of the buffer.
    start: u64,
    filled: usize,
}

impl Source {
    /// For reading from front to back. It is small enough to stay in the processor's cache.
    pub const STREAM: usize = 256 << 10;
    pub const LOOK_UP: usize = 4 << 10;

    pub fn open(name: &Name, read_ahead: usize) -> Result<Self, Stop> {
        let open = || {
            // Opening a named pipe would wait for a writer.
            let metadata = fs::metadata(name.path())?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            Ok((Arc::new(File::open(name.path())?), metadata.len()))
        };
        let (file, size) = open().map_err(|error| Stop::Input(format!("cannot read {}: {error}", name.path())))?;
        Ok(Self { name: name.clone(), size, file, read_ahead, buffer: Vec::new(), start: 0, filled: 0 })
    }

    /// The same open file at the same size, with a buffer of its own.
    pub fn another(&self) -> Self {
        Self { name: self.name.clone(), file: self.file.clone(), buffer: Vec::new(), start: 0, filled: 0, ..*self }
    }

    #[inline]
    pub fn read(&mut self, position: u64, length: usize) -> Result<&[u8], Stop> {
        if position < self.start || position + length as u64 > self.start + self.filled as u64 {
            self.fill(position, length)?;
        }
        Ok(&self.buffer[(position - self.start) as usize..][..length])
    }

    /// Folds `step` over a range of any length, a piece at a time.
    pub fn checksum(&mut self, mut from: u64, to: u64, step: fn(u32, &[u8]) -> u32) -> Result<u32, Stop> {
        let mut checksum = 0;
        while from < to {
            let piece = self.read(from, (to - from).min(Self::STREAM as u64) as usize)?;
            checksum = step(checksum, piece);
            from += piece.len() as u64;
        }
        Ok(checksum)
    }

    fn fill(&mut self, position: u64, length: usize) -> Result<(), Stop> {
        let available = self.size.saturating_sub(position);
        if available < length as u64 {
            return Err(self.name.fault(position, format!("the file ends before the {length} bytes that belong here")));
        }
        let wanted = available.min(length.max(self.read_ahead) as u64) as usize;
        let skipped = position.checked_sub(self.start).map_or(self.filled, |skipped| self.filled.min(skipped as usize));
        let kept = self.filled - skipped;
        self.buffer.copy_within(skipped..self.filled, 0);
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        (self.start, self.filled) = (position, 0);
        let read = self.file.read_exact_at(&mut self.buffer[kept..wanted], position + kept as u64);
        read.map_err(|error| self.name.fault(position, error))?;
        self.filled = wanted;
        Ok(())
    }
}
