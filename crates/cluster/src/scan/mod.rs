//! From a log's bytes to visited records, whatever the source.
//!
//! A [`Cursor`] cuts bytes into pieces, an [`AbortList`] or a [`Ledger`] gives each batch its
//! outcome, and the [`Feed`] takes them to [`Workers`], which verify, decompress and visit.

mod cursor;
mod feed;
mod outcomes;
mod pacer;
mod visit;
mod workers;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hopline_wire::Record;

pub use cursor::{Cursor, Piece};
pub use feed::{Feed, Lease};
pub use outcomes::Ledger;
pub use workers::{Workers, joined};

use crate::{OpenTransaction, Outcome, Problem};

/// Takes the records of a scan, on one thread.
pub trait Visitor: Send {
    /// Starts a piece: consecutive offsets of `plan.spans[span]`. Pieces tile `start..end` exactly,
    /// and reach any visitor in any order.
    fn piece(&mut self, span: usize, offsets: Range<i64>);

    /// A data record of the current piece, in offset order, once. `Break` ends the whole scan early.
    fn record(&mut self, record: &Record<'_>, outcome: Outcome) -> ControlFlow<()>;

    /// Offsets of the current piece that hold nothing any more (compaction, retention during the
    /// read) or could not be read; in offset order with [`Self::record`]. Markers are not lost.
    fn lost(&mut self, offsets: Range<i64>);

    /// A transaction's marker in the current piece. `committed` is none when compaction has emptied it.
    fn marker(&mut self, _offset: i64, _producer_id: i64, _committed: Option<bool>) {}
}

#[derive(Clone, Debug)]
pub struct ScanOptions {
    /// Counts bytes as stored, over all brokers.
    pub max_bytes_per_second: Option<u64>,
    /// For bytes that are read but not yet visited; at most 48 MiB of it is used.
    /// A single batch that is larger still gets through.
    pub memory_bytes: usize,
    pub progress: Arc<Progress>,
}

impl Default for ScanOptions {
    fn default() -> Self {
        Self { max_bytes_per_second: None, memory_bytes: usize::MAX, progress: Arc::default() }
    }
}

/// How far a scan has come, for another thread to watch.
#[derive(Debug, Default)]
pub struct Progress {
    offsets: AtomicU64,
    bytes: AtomicU64,
}

impl Progress {
    /// Offsets visited. It ends at the sum of `end - start` over the plan's spans.
    pub fn offsets(&self) -> u64 {
        self.offsets.load(Ordering::Relaxed)
    }

    /// Bytes read, as stored.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

/// A finished scan.
#[derive(Debug)]
pub struct Scan<V> {
    /// In the order given.
    pub visitors: Vec<V>,
    /// By span, then first offset.
    pub open: Vec<OpenTransaction>,
    /// Spans that were given up on, each with an offset from which a later scan may fare better.
    pub unread: Vec<(usize, i64)>,
    pub problems: Vec<Problem>,
}
