//! Retention and compaction.
//!
//! Both change one segment at a time, oldest first. So a crash between two steps never leaves a record without the
//! marker that aborts it or the tombstone that deletes it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};

use hopline_wire::{Batch, BatchBuilder, BatchError, Record, Scratch};

use super::error::At;
use super::segment::Segment;
use super::{Log, StoreError, files};

/// The memory for one compaction's keys. Keys beyond it keep all their records.
const KEY_BYTES_MAX: usize = 128 << 20;
const KEY_OVERHEAD_BYTES: usize = 64;
/// How long an internal topic keeps a tombstone. Other topics keep them, as their timestamps prove no age.
const TOMBSTONE_MS: i64 = 86_400_000;

impl Log {
    pub(super) fn clean(&mut self, now_ms: i64) -> Result<(), StoreError> {
        self.producers.expire(now_ms);
        if self.rules.delete {
            self.delete_old(now_ms)?;
        }
        if self.rules.compact { self.compact(now_ms) } else { Ok(()) }
    }

    fn delete_old(&mut self, now_ms: i64) -> Result<(), StoreError> {
        let (rules, mut size) = (self.rules, self.size());
        // A first segment that compaction has emptied goes with the next.
        while let Some(oldest) = self.segments.iter().find(|segment| segment.size > 0) {
            let expired =
                rules.retention_ms >= 0 && (0..now_ms - rules.retention_ms).contains(&oldest.latest.timestamp);
            let surplus = rules.retention_bytes >= 0 && size - oldest.size >= rules.retention_bytes as u64;
            if !(expired || surplus || oldest.end <= self.deleted_below) {
                break;
            }
            if self.segments.len() == 1 {
                self.roll()?;
            }
            let oldest = self.segments.remove(0);
            size -= oldest.size;
            oldest.remove()?;
            self.changes.send_replace(());
        }
        Ok(())
    }

    /// Covers the closed segments below the last stable offset, once at least half their bytes are new.
    fn compact(&mut self, now_ms: i64) -> Result<(), StoreError> {
        let stable = self.producers.first_open().unwrap_or(self.end());
        let count = self.segments[1..].partition_point(|next| next.base <= stable);
        let closed = &self.segments[..count];
        let bytes = |new| closed.iter().filter(|s| (s.end > self.compacted) == new).map(|s| s.size).sum::<u64>();
        if bytes(true) < bytes(false).max(1) {
            return Ok(());
        }
        let end = closed[count - 1].end;
        let mut sieve = Sieve {
            end,
            aborted: HashMap::new(),
            newest: HashMap::new(),
            key_bytes: 0,
            unmarked: HashSet::new(),
            tombstones_from_ms: if self.rules.internal { now_ms - TOMBSTONE_MS } else { i64::MIN },
            scratch: Scratch::new(),
        };
        for aborted in self.aborted(0, end) {
            sieve.aborted.entry(aborted.producer_id).or_default().push((aborted.first_offset, aborted.last_offset));
        }
        for segment in closed {
            segment.each(0, |batch| sieve.learn(batch).map_err(|error| unreadable(segment, error)))?;
        }
        let mut index = 0;
        for _ in 0..count {
            self.segments[index] = self.rewrite(&self.segments[index], &mut sieve)?;
            // The first segment stays, since it says where the log starts.
            if index > 0 && self.segments[index].size == 0 {
                self.segments.remove(index).remove()?;
            } else {
                index += 1;
            }
        }
        self.compacted = end;
        Ok(())
    }

    fn rewrite(&self, old: &Segment, sieve: &mut Sieve) -> Result<Segment, StoreError> {
        let (mut new, mut changed) = (Segment::new(&self.dir, old.base), false);
        let path = &old.path.with_added_extension(files::UNFINISHED);
        let mut file = BufWriter::new(File::create(path).at(path)?);
        old.each(0, |batch| {
            let kept = sieve.sift(batch).map_err(|error| unreadable(old, error))?;
            changed |= kept.as_deref() != Some(batch.bytes());
            let Some(bytes) = kept else { return Ok(()) };
            new.note(Batch::parse(&bytes).map_err(|error| unreadable(old, error))?.header());
            let marked = old.aborted.binary_search_by_key(&batch.base_offset(), |aborted| aborted.last_offset);
            new.aborted.extend(marked.map(|index| old.aborted[index]));
            file.write_all(&bytes).at(path)
        })?;
        file.flush().at(path)?;
        drop(file);
        if changed { files::promote(path, &old.path) } else { files::remove(path) }?;
        new.write_indexes()?;
        Ok(new)
    }
}

fn unreadable(segment: &Segment, error: BatchError) -> StoreError {
    StoreError::Unreadable { path: segment.path.clone(), reason: error.to_string() }
}

/// Sees every batch below `end` twice: to learn each key's newest record, then to say what stays.
struct Sieve {
    end: i64,
    /// First and last offsets in order, by producer.
    aborted: HashMap<i64, Vec<(i64, i64)>>,
    newest: HashMap<Vec<u8>, i64>,
    key_bytes: usize,
    /// The producers with records that stay and still await their marker.
    unmarked: HashSet<i64>,
    tombstones_from_ms: i64,
    scratch: Scratch,
}

impl Sieve {
    fn is_aborted(&self, batch: &Batch) -> bool {
        let offset = batch.base_offset();
        let spans = self.aborted.get(&batch.producer_id()).filter(|_| batch.is_transactional());
        let next = spans.and_then(|spans| spans.get(spans.partition_point(|&(_, last)| last < offset)));
        next.is_some_and(|&(first, _)| first <= offset)
    }

    fn learn(&mut self, batch: &Batch) -> Result<(), BatchError> {
        if batch.is_control() || self.is_aborted(batch) {
            return Ok(());
        }
        for record in batch.records(&mut self.scratch)? {
            let Record { key: Some(key), offset, .. } = record? else { continue };
            if let Some(newest) = self.newest.get_mut(key) {
                *newest = offset;
            } else if self.key_bytes < KEY_BYTES_MAX {
                self.key_bytes += key.len() + KEY_OVERHEAD_BYTES;
                self.newest.insert(key.to_vec(), offset);
            }
        }
        Ok(())
    }

    /// What stays of a batch. The last one stays whole, so that a consumer's position can reach `end`.
    fn sift(&mut self, batch: &Batch) -> Result<Option<Vec<u8>>, BatchError> {
        let (id, last) = (batch.producer_id(), batch.last_offset() + 1 == self.end);
        if last || batch.is_control() {
            return Ok((last || self.unmarked.remove(&id)).then(|| batch.bytes().to_vec()));
        }
        if self.is_aborted(batch) {
            return Ok(None);
        }
        let mut records = batch.records(&mut self.scratch)?.collect::<Result<Vec<_>, _>>()?;
        records.retain(|record| {
            let spent = record.value.is_none() && record.timestamp < self.tombstones_from_ms;
            record.key.and_then(|key| self.newest.get(key)).is_none_or(|&newest| newest == record.offset && !spent)
        });
        if records.is_empty() {
            return Ok(None);
        }
        if batch.is_transactional() {
            self.unmarked.insert(id);
        }
        let whole = records.len() == batch.record_count() as usize;
        Ok(Some(if whole { batch.bytes().to_vec() } else { rebuild(batch, &records) }))
    }
}

/// The batch with only these records, over the same range of offsets.
fn rebuild(batch: &Batch, records: &[Record]) -> Vec<u8> {
    let (id, epoch) = (batch.producer_id(), batch.producer_epoch());
    let mut builder = BatchBuilder::new(batch.base_offset()).codec(batch.codec());
    if batch.is_transactional() {
        builder = builder.transactional(id, epoch);
    }
    if batch.is_log_append_time() {
        builder = builder.log_append_time(batch.max_timestamp());
    }
    let (mut builder, mut next) = (builder.producer(id, epoch, batch.base_sequence()), batch.base_offset());
    for record in records {
        let headers: Vec<_> = record.headers().collect();
        builder.skip((record.offset - next) as i32).push(record.timestamp, record.key, record.value, &headers);
        next = record.offset + 1;
    }
    builder.skip((batch.last_offset() + 1 - next) as i32).build()
}
