//! `.txnindex` and `.snapshot` files.

use std::path::Path;

use bytes::Buf;

use super::source::{Name, Source};
use super::text::put;
use super::{Dump, Release, Stop};

const ABORT_BYTES: u64 = 34;
const SNAPSHOT_HEADER_BYTES: u64 = 10;
const PRODUCER_BYTES: u64 = 46;

impl Dump<'_> {
    pub(super) fn transaction_index(&mut self, name: &Name) -> Result<(), Stop> {
        name.base_offset()?;
        // Kafka takes a missing one for empty, and says nothing.
        if matches!(Path::new(name.path()).try_exists(), Ok(false)) {
            return self.warn(&format!("{} does not exist.", name.path()));
        }
        let mut source = Source::open(name, Source::STREAM)?;
        let positions = (0..source.size / ABORT_BYTES).map(|slot| slot * ABORT_BYTES);
        for position in positions.clone() {
            let version = source.read(position, 2)?.get_i16();
            if version != 0 {
                return Err(name.fault(position, format!("the entry has version {version}, and Kafka writes only 0")));
            }
        }
        for position in positions {
            let mut fields = source.read(position, ABORT_BYTES as usize)?;
            put!(self.out.text, "version: ", fields.get_i16());
            for label in [" producerId: ", " firstOffset: ", " lastOffset: ", " lastStableOffset: "] {
                put!(self.out.text, label, fields.get_i64());
            }
            self.out.end_line()?;
        }
        Ok(())
    }

    pub(super) fn producer_snapshot(&mut self, name: &Name) -> Result<(), Stop> {
        let mut source = Source::open(name, Source::STREAM)?;
        let count = match count_producers(&mut source)? {
            Ok(count) => count,
            Err(corruption) => return self.warn(&corruption),
        };
        for slot in 0..count {
            let fields = source.read(SNAPSHOT_HEADER_BYTES + slot * PRODUCER_BYTES, PRODUCER_BYTES as usize)?;
            put_producer(&mut self.out.text, fields, self.options.release);
            self.out.end_line()?;
        }
        Ok(())
    }
}

/// The inner error is Kafka's line for a corrupt snapshot, which does not stop the dump.
fn count_producers(source: &mut Source) -> Result<Result<u64, String>, Stop> {
    let invalid = |reason: &str| Ok(Err(format!("Snapshot failed schema validation: {reason}")));
    let size = source.size;
    let mut fields = source.read(0, size.min(SNAPSHOT_HEADER_BYTES) as usize)?;
    if let Ok(version @ (..=0 | 2..)) = fields.try_get_i16() {
        return invalid(&format!("Snapshot contained an unknown file version {version}"));
    }
    // Java's exception for bytes that end too soon has no message.
    let (Ok(stored), Ok(count)) = (fields.try_get_u32(), fields.try_get_i32()) else { return invalid("null") };
    let Ok(count) = u64::try_from(count) else {
        return invalid("non-nullable field producerEntries was serialized as null");
    };
    let remaining = size - SNAPSHOT_HEADER_BYTES;
    if count > remaining {
        return invalid(&format!(
            "Tried to allocate a collection of size {count}, but there are only {remaining} bytes remaining."
        ));
    }
    if count * PRODUCER_BYTES > remaining {
        return invalid("null");
    }
    Ok(match source.checksum(6, size, hopline_wire::crc32c_append)? {
        computed if computed == stored => Ok(count),
        computed => {
            Err(format!("Snapshot is corrupt (CRC is no longer valid). Stored crc: {stored}. Computed crc: {computed}"))
        }
    })
}

fn put_producer(text: &mut Vec<u8>, mut fields: &[u8], release: Release) {
    let (id, epoch, sequence, offset) = (fields.get_i64(), fields.get_i16(), fields.get_i32(), fields.get_i64());
    let (delta, timestamp, coordinator_epoch) = (fields.get_i32(), fields.get_i64(), fields.get_i32());
    put!(text, "producerId: ", id, " producerEpoch: ", epoch, " coordinatorEpoch: ", coordinator_epoch);
    put!(text, " currentTxnFirstOffset: ");
    match Some(fields.get_i64()).filter(|first| *first >= 0) {
        first if release >= Release(3, 5) => put!(text, first),
        Some(first) => put!(text, "Some(", first, ")"),
        None => put!(text, "None"),
    }
    put!(text, " lastTimestamp: ", timestamp);
    if offset >= 0 {
        let first_sequence = sequence.wrapping_sub(delta) ^ if sequence < delta { i32::MIN } else { 0 };
        put!(text, " firstSequence: ", first_sequence, " lastSequence: ", sequence, " lastOffset: ", offset);
        put!(text, " offsetDelta: ", delta, " timestamp: ", timestamp);
    } else if release < Release(4, 3) {
        text.push(b' ');
    }
}
