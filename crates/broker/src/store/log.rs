//! One partition: appending, and rolling to a new segment.
//!
//! Every segment but the one at offset 0 has a snapshot of the producers at its base. So neither retention nor
//! compaction can make a restart forget a sequence or an open transaction.

use std::path::PathBuf;

use hopline_segment::ProducerEntry;
use hopline_wire::Batch;
use tokio::sync::watch;

use super::producers::Producers;
use super::rules::Rules;
use super::segment::{Segment, path_of};
use super::{StoreError, files};

pub struct Log {
    pub(super) dir: PathBuf,
    pub(super) rules: Rules,
    /// Oldest first, and never none.
    pub(super) segments: Vec<Segment>,
    pub(super) producers: Producers,
    /// Where clients have asked the log to start.
    pub(super) deleted_below: i64,
    /// The offset below which the disk is known to have everything.
    pub(super) flushed: i64,
    /// The offset below which compaction has been.
    pub(super) compacted: i64,
    pub(super) changes: watch::Sender<()>,
}

impl Log {
    pub fn start(&self) -> i64 {
        self.deleted_below.max(self.segments[0].base)
    }

    /// With one replica, also the high watermark.
    pub fn end(&self) -> i64 {
        self.active().end
    }

    /// Where a `read_committed` consumer stops.
    pub fn stable(&self) -> i64 {
        self.producers.first_open().unwrap_or(self.end()).max(self.start())
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    pub fn producers(&self) -> Vec<ProducerEntry> {
        self.producers.snapshot()
    }

    /// Signals the next append, move of the start, or deletion.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) fn active(&self) -> &Segment {
        self.segments.last().expect("a log has a segment")
    }

    /// Takes one batch that begins at the log's end.
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        let parsed = Batch::parse(bytes).and_then(|batch| Ok((batch, batch.marker()?)));
        let (batch, marker) = parsed.map_err(|error| self.active().corrupt(self.active().size, error))?;
        let Segment { base, size, .. } = *self.active();
        let full = size + bytes.len() as u64 > self.rules.segment_bytes as u64;
        if size > 0 && (full || batch.last_offset() - base > i32::MAX.into()) {
            self.roll()?;
        }
        let active = self.segments.last_mut().expect("a log has a segment");
        files::append(&active.path, bytes, false)?;
        active.note(&batch);
        self.changes.send_replace(());
        if let Some(aborted) = self.producers.apply(&batch, marker) {
            active.aborted.push(aborted);
            let mut entry = Vec::new();
            aborted.encode(&mut entry);
            files::append(&active.path.with_extension("txnindex"), &entry, true)?;
        }
        Ok(())
    }

    /// The old segment reaches the disk before the new one exists, so only the last can ever be torn.
    pub(super) fn roll(&mut self) -> Result<(), StoreError> {
        self.flush()?;
        let segment = Segment::new(&self.dir, self.end());
        files::append(&segment.path, &[], true)?;
        segment.write_indexes()?;
        self.segments.push(segment);
        files::sync_dir(&self.dir)
    }

    pub(super) fn flush(&mut self) -> Result<(), StoreError> {
        if self.flushed < self.end() {
            files::sync(&self.active().path)?;
            self.active().write_indexes()?;
            let snapshot = ProducerEntry::encode_all(&self.producers());
            files::replace(&path_of(&self.dir, self.end(), "snapshot"), &snapshot)?;
            self.flushed = self.end();
        }
        Ok(())
    }

    pub(super) fn start_at(&mut self, offset: i64) -> Result<(), StoreError> {
        self.deleted_below = offset;
        self.changes.send_replace(());
        Ok(())
    }
}
