//! `.index` and `.timeindex` files, checked against their log.

use std::cmp::Ordering;

use bytes::Buf;

use super::reports::Kind;
use super::segment::{Frame, Segment};
use super::source::{Name, Source};
use super::text::put;
use super::{Dump, Release, Stop};

const OFFSET_ENTRY_BYTES: u64 = 8;
const TIME_ENTRY_BYTES: u64 = 12;
/// Kafka searches the entries of the last 8 KiB first.
const WARM_ENTRIES: u64 = 1024;

struct Index {
    source: Source,
    base_offset: i64,
    entry_bytes: u64,
    entries: u64,
}

impl Index {
    fn open(name: &Name, entry_bytes: u64) -> Result<Self, Stop> {
        let (base_offset, source) = (name.base_offset()?, Source::open(name, Source::LOOK_UP)?);
        Ok(Self { entries: source.size / entry_bytes, source, base_offset, entry_bytes })
    }

    /// An offset, and its position in the log.
    fn offset_entry(&mut self, slot: u64) -> Result<(i64, i32), Stop> {
        let mut fields = self.source.read(slot * OFFSET_ENTRY_BYTES, OFFSET_ENTRY_BYTES as usize)?;
        Ok((self.base_offset.wrapping_add(fields.get_i32().into()), fields.get_i32()))
    }

    /// A timestamp, and its offset.
    fn time_entry(&mut self, slot: u64) -> Result<(i64, i64), Stop> {
        let mut fields = self.source.read(slot * TIME_ENTRY_BYTES, TIME_ENTRY_BYTES as usize)?;
        Ok((fields.get_i64(), self.base_offset.wrapping_add(fields.get_i32().into())))
    }

    /// Where to start looking for `offset`. It probes the slots that Kafka does, since a preallocated or damaged index
    /// is not sorted.
    fn position_for(&mut self, offset: i64) -> Result<i32, Stop> {
        let Some(last) = self.entries.checked_sub(1) else { return Ok(0) };
        let warm = last.saturating_sub(WARM_ENTRIES);
        let (mut low, mut high) = if self.offset_entry(warm)?.0 < offset { (warm, last) } else { (0, warm) };
        if low == 0 && self.offset_entry(0)?.0 > offset {
            return Ok(0);
        }
        while low < high {
            let middle = (low + high).div_ceil(2);
            match self.offset_entry(middle)?.0.cmp(&offset) {
                Ordering::Greater => high = middle - 1,
                Ordering::Less => low = middle,
                Ordering::Equal => (low, high) = (middle, middle),
            }
        }
        Ok(self.offset_entry(low)?.1)
    }

    fn check_sanity(&mut self) -> Result<(), Stop> {
        if let Some(last) = self.entries.checked_sub(1) {
            let (offset, falls) = if self.entry_bytes == TIME_ENTRY_BYTES {
                let (timestamp, offset) = self.time_entry(last)?;
                (offset, timestamp < self.time_entry(0)?.0)
            } else {
                (self.offset_entry(last)?.0, false)
            };
            if falls || offset < self.base_offset {
                let what = if falls { "timestamp" } else { "offset" };
                return Err(self.corrupt(last, &format!("its last {what} is less than its first")));
            }
        }
        match self.source.size % self.entry_bytes {
            0 => Ok(()),
            _ => Err(self.corrupt(self.entries, "it ends inside an entry")),
        }
    }

    fn corrupt(&self, slot: u64, why: &str) -> Stop {
        self.source.name.fault(slot * self.entry_bytes, format!("the index is corrupt, or still in use: {why}"))
    }
}

/// Finds the first batch that reaches an offset. In a live segment every search starts at byte 0, so it goes on from
/// the last one where it can.
#[derive(Default)]
struct Search(Option<(i32, i64, u64)>);

impl Search {
    fn find(&mut self, segment: &mut Segment, start: i32, offset: i64) -> Result<Option<(Frame, i64)>, Stop> {
        let end = segment.slice_end(start, i32::MAX)?;
        let mut position = match self.0 {
            Some((earlier_start, earlier, reached)) if earlier_start == start && earlier <= offset => reached,
            _ => start as u64,
        };
        let found = loop {
            let Some(frame) = segment.frame(position, end)? else { break None };
            match segment.last_offset(&frame)? {
                last if last >= offset => break Some((frame, last)),
                _ => position = frame.end(),
            }
        };
        self.0 = Some((start, offset, position));
        Ok(found)
    }
}

impl Dump<'_> {
    pub(super) fn offset_index(&mut self, name: &Name) -> Result<(), Stop> {
        let mut index = Index::open(name, OFFSET_ENTRY_BYTES)?;
        let mut segment = Segment::open(&name.sibling("log"))?;
        if index.entries == 0 {
            put!(self.out.text, name.path(), " is empty.\n");
            return Ok(());
        }
        if self.options.index_sanity_check {
            return self.sanity_check(&mut index);
        }
        let path = name.absolute();
        for slot in 0..index.entries {
            let (offset, position) = index.offset_entry(slot)?;
            if offset == index.base_offset && slot > 0 {
                break;
            }
            let end = segment.slice_end(position, self.options.max_message_size)?;
            let Some(frame) = segment.frame(position as u64, end)? else {
                let cause = "the index names this place, but no whole batch within --max-message-size starts here";
                return Err(segment.source.name.fault(position as u64, cause));
            };
            let found = segment.last_offset(&frame)?;
            if found != offset {
                self.reports.add(Kind::OffsetMismatch, &path, offset, found);
            }
            if !self.options.verify_index_only {
                put!(self.out.text, "offset: ", offset, " position: ", position);
                self.out.end_line()?;
            }
        }
        Ok(())
    }

    pub(super) fn time_index(&mut self, name: &Name) -> Result<(), Stop> {
        let mut index = Index::open(name, TIME_ENTRY_BYTES)?;
        let mut segment = Segment::open(&name.sibling("log"))?;
        let mut offsets = Index::open(&name.sibling("index"), OFFSET_ENTRY_BYTES)?;
        if self.options.index_sanity_check {
            return self.sanity_check(&mut index);
        }
        let (mut previous, mut search, path) = (-1, Search::default(), name.absolute());
        for slot in 0..index.entries {
            let (timestamp, offset) = index.time_entry(slot)?;
            if offset == index.base_offset && slot > 0 {
                break;
            }
            let start = offsets.position_for(offset)?;
            if slot == 0 && self.options.release >= Release(4, 3) {
                // These releases list every later batch first, and so fail early on a padded log.
                Search::default().find(&mut segment, start, i64::MAX)?;
            }
            match search.find(&mut segment, start, offset)? {
                Some((frame, last)) if last == offset => {
                    let (header, mut largest) = (segment.header(&frame)?, -1);
                    segment.records(&frame, &header, |entry| {
                        largest = entry.timestamp.max(largest);
                        Ok(())
                    })?;
                    if largest != timestamp {
                        self.reports.add(Kind::TimeMismatch, &path, timestamp, largest);
                    }
                    if previous >= timestamp {
                        self.reports.add(Kind::OutOfOrder, &path, timestamp, previous);
                    }
                }
                other => self.reports.add(Kind::NotFound, &path, offset, other.map_or(-1, |(_, last)| last)),
            }
            if !self.options.verify_index_only {
                put!(self.out.text, "timestamp: ", timestamp, " offset: ", offset);
                self.out.end_line()?;
            }
            previous = timestamp;
        }
        Ok(())
    }

    fn sanity_check(&mut self, index: &mut Index) -> Result<(), Stop> {
        index.check_sanity()?;
        put!(self.out.text, index.source.name.path(), " passed sanity check.\n");
        Ok(())
    }
}
