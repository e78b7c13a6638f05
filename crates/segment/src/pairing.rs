//! Which transaction each batch of a partition belongs to, and how that transaction ended.
//!
//! A producer's first transactional data batch opens a transaction, and its next marker ends it.
//! Epochs play no part: a timeout, a fence and the newer protocol all raise the marker's epoch.

use std::collections::BTreeMap;

use hopline_wire::{Batch, BatchError, BatchHeader, Marker};

/// What a `read_committed` consumer makes of a data record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Its transaction committed, or it was written outside any.
    Committed,
    Aborted,
    /// No marker has ended its transaction yet.
    Open {
        producer_id: i64,
    },
}

/// Fed one partition's batches in order, it then knows the outcome of each.
///
/// Only aborted and open transactions take memory.
#[derive(Clone, Debug, Default)]
pub struct Pairing {
    /// The first offset, by producer id.
    open: BTreeMap<i64, i64>,
    /// The marker's offset, by producer id and first offset.
    aborted: BTreeMap<(i64, i64), i64>,
}

impl Pairing {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next batch. Fails, and changes nothing, if it is a marker that cannot be read.
    pub fn feed(&mut self, batch: &Batch<'_>) -> Result<(), BatchError> {
        self.feed_header(batch, batch.marker()?);
        Ok(())
    }

    /// Takes the next batch as its header and its [`Batch::marker`], so that data need not be read.
    pub fn feed_header(&mut self, batch: &BatchHeader, marker: Option<Marker>) {
        let producer_id = batch.producer_id();
        if let Some(marker) = marker {
            // A marker with nothing open is legal: it was retried, or the data is gone or never came.
            if let (Some(first), Marker::Abort) = (self.open.remove(&producer_id), marker) {
                self.aborted.insert((producer_id, first), batch.base_offset());
            }
        } else if batch.is_control() {
            // Compaction empties a marker only after all its transaction's records have gone.
            if batch.record_count() == 0 {
                self.open.remove(&producer_id);
            }
        } else if batch.is_transactional() && batch.record_count() > 0 {
            // An empty batch opens nothing: compaction never reaches into an open transaction.
            self.open.entry(producer_id).or_insert(batch.base_offset());
        }
    }

    /// The outcome of a data batch that has been fed, as far as the batches fed so far tell.
    #[inline]
    pub fn outcome(&self, batch: &BatchHeader) -> Outcome {
        if !batch.is_transactional() {
            return Outcome::Committed;
        }
        let (producer_id, offset) = (batch.producer_id(), batch.base_offset());
        if self.open.get(&producer_id).is_some_and(|&first| first <= offset) {
            return Outcome::Open { producer_id };
        }
        match self.aborted.range((producer_id, 0)..=(producer_id, offset)).next_back() {
            Some((_, &marker)) if offset < marker => Outcome::Aborted,
            _ => Outcome::Committed,
        }
    }

    /// The producer id and first offset of each open transaction, in order of producer id.
    pub fn open(&self) -> impl Iterator<Item = (i64, i64)> + '_ {
        self.open.iter().map(|(&producer_id, &first)| (producer_id, first))
    }

    /// Where a `read_committed` consumer stops in a log that ends at `end`.
    pub fn stable_offset(&self, end: i64) -> i64 {
        self.open.values().copied().fold(end, i64::min)
    }
}
