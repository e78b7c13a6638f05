//! An external sort of byte strings by a 128-bit key: in memory while they fit, on disk beyond.
//!
//! Each thread sorts what it writes into runs of small blocks. Reading merges the runs, and holds
//! one block of each at a time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

/// An entry is its key, its length and its bytes.
const ENTRY_HEAD_BYTES: usize = 16 + 4;
pub const ALL_KEYS: RangeInclusive<u128> = 0..=u128::MAX;

/// The memory that all sorts of one report share, and the file that takes what does not fit.
#[derive(Debug)]
pub struct Space {
    resident_bytes_left: AtomicUsize,
    run_bytes: usize,
    block_bytes: usize,
    runs_max: usize,
    /// Unnamed, so that it goes away however the process ends.
    file: Mutex<Option<File>>,
    spilled_bytes: AtomicU64,
}

impl Space {
    /// Shares out `memory_bytes`: a sixth for sorted blocks, and an eighth each for the threads'
    /// unsorted entries and for the blocks being merged.
    pub fn new(memory_bytes: usize, threads: usize) -> Arc<Space> {
        let per_thread = memory_bytes / 8 / threads;
        let block_bytes = (per_thread / 1024).clamp(1 << 10, 16 << 10);
        Arc::new(Space {
            resident_bytes_left: AtomicUsize::new(memory_bytes / 6),
            run_bytes: (per_thread / 2).clamp(4 << 10, 8 << 20),
            block_bytes,
            runs_max: (per_thread / block_bytes).max(8),
            file: Mutex::new(None),
            spilled_bytes: AtomicU64::new(0),
        })
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled_bytes.load(Ordering::Relaxed)
    }

    fn store(&self, bytes: &[u8]) -> io::Result<Stored> {
        let take = |left: usize| left.checked_sub(bytes.len());
        if self.resident_bytes_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
            return Ok(Stored::Memory(bytes.into()));
        }
        self.with_file(|file| {
            let position = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes)?;
            self.spilled_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Ok(Stored::Disk { position, length: bytes.len() })
        })
    }

    fn load<'b>(&self, stored: &'b Stored) -> io::Result<Cow<'b, [u8]>> {
        match stored {
            Stored::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Stored::Disk { position, length } => {
                let mut bytes = vec![0; *length];
                self.with_file(|file| file.seek(SeekFrom::Start(*position)).and_then(|_| file.read_exact(&mut bytes)))?;
                Ok(Cow::Owned(bytes))
            }
        }
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut slot = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        match &mut *slot {
            Some(file) => work(file),
            None => work(slot.insert(tempfile::tempfile()?)),
        }
    }
}

#[derive(Debug)]
enum Stored {
    Memory(Box<[u8]>),
    Disk { position: u64, length: usize },
}

/// Blocks in key order, each with its first key.
type Run = Vec<(u128, Stored)>;

struct RunBuilder<'s> {
    space: &'s Space,
    block: Vec<u8>,
    run: Run,
}

impl<'s> RunBuilder<'s> {
    fn new(space: &'s Space) -> Self {
        RunBuilder { space, block: Vec::new(), run: Run::new() }
    }

    fn push(&mut self, key: u128, bytes: &[u8]) -> io::Result<()> {
        self.block.extend_from_slice(&key.to_le_bytes());
        self.block.extend_from_slice(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes());
        self.block.extend_from_slice(bytes);
        if self.block.len() >= self.space.block_bytes { self.seal() } else { Ok(()) }
    }

    fn seal(&mut self) -> io::Result<()> {
        if let Some((first, _)) = entry_at(&self.block, 0) {
            self.run.push((first, self.space.store(&self.block)?));
            self.block.clear();
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<Run> {
        self.seal()?;
        self.run.shrink_to_fit();
        Ok(self.run)
    }
}

fn entry_at(block: &[u8], at: usize) -> Option<(u128, &[u8])> {
    let (key, rest) = block.get(at..)?.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    Some((u128::from_le_bytes(*key), rest.get(..u32::from_le_bytes(*length) as usize)?))
}

/// One thread's entries.
pub struct Writer {
    space: Arc<Space>,
    bytes: Vec<u8>,
    entries: Vec<(u128, usize, usize)>,
    runs: Vec<Run>,
}

impl Writer {
    pub fn new(space: &Arc<Space>) -> Writer {
        Writer { space: space.clone(), bytes: Vec::new(), entries: Vec::new(), runs: Vec::new() }
    }

    /// Adds the entry that `write` appends to the buffer.
    pub fn push(&mut self, key: u128, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let start = self.bytes.len();
        write(&mut self.bytes)?;
        self.entries.push((key, start, self.bytes.len()));
        let held = self.bytes.len() + size_of_val(self.entries.as_slice());
        if held >= self.space.run_bytes { self.seal() } else { Ok(()) }
    }

    fn seal(&mut self) -> io::Result<()> {
        self.entries.sort_unstable_by_key(|(key, ..)| *key);
        let mut run = RunBuilder::new(&self.space);
        for (key, start, end) in self.entries.drain(..) {
            run.push(key, &self.bytes[start..end])?;
        }
        self.bytes.clear();
        self.runs.push(run.finish()?);
        Ok(())
    }
}

/// Entries in key order. Those with equal keys come in no particular order.
#[derive(Debug)]
pub struct Sorted {
    space: Arc<Space>,
    runs: Vec<Run>,
}

impl Sorted {
    pub fn new(space: &Arc<Space>, writers: impl IntoIterator<Item = Writer>) -> io::Result<Sorted> {
        let mut sorted = Sorted { space: space.clone(), runs: Vec::new() };
        for mut writer in writers {
            writer.seal()?;
            sorted.runs.extend(writer.runs.into_iter().filter(|run| !run.is_empty()));
        }
        sorted.merged_down_to(space.runs_max)
    }

    /// With one run, finding a key costs one block.
    pub fn merged_down_to(mut self, runs: usize) -> io::Result<Sorted> {
        while self.runs.len() > runs {
            let count = (self.runs.len() - runs + 1).min(self.space.runs_max);
            let part = Sorted { space: self.space.clone(), runs: self.runs.drain(..count).collect() };
            let mut merged = RunBuilder::new(&self.space);
            part.each(ALL_KEYS, |key, bytes| merged.push(key, bytes).map(|()| true))?;
            self.runs.push(merged.finish()?);
        }
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Visits the entries whose keys lie in `keys`, for as long as `visit` returns true.
    pub fn each<E: From<io::Error>>(
        &self,
        keys: RangeInclusive<u128>,
        mut visit: impl FnMut(u128, &[u8]) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut cursors = Vec::with_capacity(self.runs.len());
        let mut heads = BinaryHeap::with_capacity(self.runs.len());
        for run in &self.runs {
            let mut cursor = Cursor::new(run, *keys.start());
            while let Some(key) = cursor.advance(&self.space)? {
                if key >= *keys.start() {
                    heads.push(Reverse((key, cursors.len())));
                    break;
                }
            }
            cursors.push(cursor);
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, index)) = *head;
            if key > *keys.end() || !visit(key, cursors[index].bytes())? {
                break;
            }
            match cursors[index].advance(&self.space)? {
                Some(key) => *head = Reverse((key, index)),
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(())
    }

    /// Visits each key in `keys` with all its entries, of which at most `entries_max` are kept.
    pub fn each_group<E: From<io::Error>>(
        &self,
        keys: RangeInclusive<u128>,
        entries_max: usize,
        mut visit: impl FnMut(&Group) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut group = Group { key: 0, overflowed: false, bytes: Vec::new(), bounds: vec![0] };
        self.each(keys, |key, bytes| {
            if key != group.key && !group.is_empty() {
                visit(&group)?;
                group.clear();
            }
            group.key = key;
            group.overflowed |= group.bounds.len() > entries_max;
            if !group.overflowed {
                group.bytes.extend_from_slice(bytes);
                group.bounds.push(group.bytes.len());
            }
            Ok::<_, E>(true)
        })?;
        if group.is_empty() { Ok(()) } else { visit(&group) }
    }
}

impl Drop for Sorted {
    fn drop(&mut self) {
        for (_, stored) in self.runs.iter().flatten() {
            if let Stored::Memory(bytes) = stored {
                self.space.resident_bytes_left.fetch_add(bytes.len(), Ordering::Relaxed);
            }
        }
    }
}

pub struct Group {
    pub key: u128,
    /// Some entries were left out.
    pub overflowed: bool,
    bytes: Vec<u8>,
    bounds: Vec<usize>,
}

impl Group {
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bounds.windows(2).map(|bounds| &self.bytes[bounds[0]..bounds[1]])
    }

    fn is_empty(&self) -> bool {
        self.bounds.len() == 1
    }

    fn clear(&mut self) {
        self.overflowed = false;
        self.bytes.clear();
        self.bounds.truncate(1);
    }
}

struct Cursor<'r> {
    blocks: std::slice::Iter<'r, (u128, Stored)>,
    block: Cow<'r, [u8]>,
    /// Where the bytes of the current entry start and end in `block`.
    entry: (usize, usize),
}

impl<'r> Cursor<'r> {
    /// Stands before the first block that may hold `from`.
    fn new(run: &'r Run, from: u128) -> Self {
        let start = run.partition_point(|(first, _)| *first < from).saturating_sub(1);
        Cursor { blocks: run[start..].iter(), block: Cow::Borrowed(&[]), entry: (0, 0) }
    }

    fn advance(&mut self, space: &Space) -> io::Result<Option<u128>> {
        loop {
            if let Some((key, bytes)) = entry_at(&self.block, self.entry.1) {
                let start = self.entry.1 + ENTRY_HEAD_BYTES;
                self.entry = (start, start + bytes.len());
                return Ok(Some(key));
            }
            let Some((_, stored)) = self.blocks.next() else { return Ok(None) };
            (self.block, self.entry) = (space.load(stored)?, (0, 0));
        }
    }

    fn bytes(&self) -> &[u8] {
        &self.block[self.entry.0..self.entry.1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_entries_come_back_whole_and_in_order() {
        for (memory, spills) in [(1 << 30, false), (64 << 10, true)] {
            let space = Space::new(memory, 2);
            let mut writers = [Writer::new(&space), Writer::new(&space)];
            let mut expected = Vec::new();
            for n in 0..20_000_usize {
                let (key, bytes) = ((n * 7919 % 1000) as u128, n.to_string().repeat(n % 5).into_bytes());
                writers[n % 2].push(key, |buffer| buffer.write_all(&bytes)).unwrap();
                expected.push((key, bytes));
            }
            expected.sort();
            let sorted = Sorted::new(&space, writers).unwrap();
            assert_eq!(space.spilled_bytes() > 0, spills);

            let mut found = Vec::new();
            for keys in [0..=499, 500..=500, 501..=u128::MAX] {
                let collect = |group: &Group| {
                    let mut entries: Vec<_> = group.entries().map(|bytes| (group.key, bytes.to_vec())).collect();
                    entries.sort();
                    found.extend(entries);
                    io::Result::Ok(())
                };
                sorted.each_group(keys, 20, collect).unwrap();
            }
            assert_eq!(found, expected);

            let mut sizes = Vec::new();
            let measure = |group: &Group| {
                sizes.push((group.entries().len(), group.overflowed));
                io::Result::Ok(())
            };
            sorted.merged_down_to(1).unwrap().each_group(7..=7, 19, measure).unwrap();
            assert_eq!(sizes, [(19, true)]);
        }
    }
}
