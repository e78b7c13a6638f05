//! Reading a partition by offset and by time.

use hopline_segment::Aborted;
use hopline_wire::Scratch;

use super::{Log, StoreError};

#[derive(Default)]
pub struct Fetched {
    /// Whole batches. The first may begin before the offset asked for.
    pub bytes: Vec<u8>,
    /// The offset after them.
    pub end: i64,
}

impl Log {
    /// The batches with offsets from `offset` to before `bound`, up to `bytes_max`. With `at_least_one` the first may
    /// be larger.
    pub fn read(&self, offset: i64, bound: i64, bytes_max: usize, at_least_one: bool) -> Result<Fetched, StoreError> {
        let mut fetched = Fetched { bytes: Vec::new(), end: offset };
        for segment in &self.segments[self.segments.partition_point(|segment| segment.end <= offset)..] {
            if fetched.end >= bound || bytes_max == 0 && !at_least_one {
                break;
            }
            let mut reader = segment.reader(segment.position_before(offset, i64::MIN))?;
            while reader.position < segment.size && fetched.end < bound {
                let batch = reader.sound()?;
                if batch.last_offset() < offset {
                    continue;
                }
                let fits = fetched.bytes.len() + batch.size() <= bytes_max || at_least_one && fetched.bytes.is_empty();
                if !fits || batch.base_offset() >= bound {
                    return Ok(fetched);
                }
                fetched.bytes.extend_from_slice(batch.bytes());
                fetched.end = batch.last_offset() + 1;
            }
        }
        Ok(fetched)
    }

    /// The aborted transactions that overlap the offsets from `offset` to before `end`.
    pub fn aborted(&self, offset: i64, end: i64) -> Vec<Aborted> {
        let later = self.segments.iter().flat_map(|segment| {
            &segment.aborted[segment.aborted.partition_point(|aborted| aborted.last_offset < offset)..]
        });
        let mut found = Vec::new();
        for aborted in later {
            found.extend((aborted.first_offset < end).then_some(*aborted));
            if aborted.stable_offset >= end {
                break;
            }
        }
        found
    }

    /// The offset and timestamp of the first record that is not older than `timestamp`.
    pub fn find_time(&self, timestamp: i64) -> Result<Option<(i64, i64)>, StoreError> {
        let (start, mut scratch) = (self.start(), Scratch::new());
        for segment in self.segments.iter().filter(|s| s.end > start && s.latest.timestamp >= timestamp) {
            let mut reader = segment.reader(segment.position_before(start, timestamp))?;
            while reader.position < segment.size {
                let (position, batch) = (reader.position, reader.sound()?);
                if batch.max_timestamp() < timestamp {
                    continue;
                }
                for record in batch.records(&mut scratch).map_err(|error| segment.corrupt(position, error))? {
                    let record = record.map_err(|error| segment.corrupt(position, error))?;
                    if record.timestamp >= timestamp && record.offset >= start {
                        return Ok(Some((record.offset, record.timestamp)));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The offset and timestamp of the first record with the largest timestamp.
    pub fn find_latest(&self) -> Result<Option<(i64, i64)>, StoreError> {
        let (start, mut scratch, mut latest) = (self.start(), Scratch::new(), -1);
        for segment in self.segments.iter().filter(|segment| segment.end > start) {
            if segment.base >= start {
                latest = latest.max(segment.latest.timestamp);
                continue;
            }
            // This segment's own latest may be among the deleted records.
            segment.each(segment.position_before(start, i64::MIN), |batch| {
                let records = batch.records(&mut scratch).into_iter().flatten().flatten();
                latest = records.filter(|r| r.offset >= start).map(|r| r.timestamp).fold(latest, i64::max);
                Ok(())
            })?;
        }
        if latest < 0 { Ok(None) } else { self.find_time(latest) }
    }
}
