//! The reading side of a scan: it limits memory and rate, and queues pieces for the workers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use hopline_wire::BatchHeader;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::pacer::Pacer;
use super::{Piece, Progress, ScanOptions};
use crate::problem::Problems;
use crate::{Outcome, Span};

/// More than this makes a scan no faster.
const MEMORY_BYTES_MAX: usize = 48 << 20;
const MEMORY_BYTES_MIN: usize = 64 << 10;
const READ_BYTES_MAX: usize = 4 << 20;
/// With many brokers, some wait their turn so that reads need not be smaller than this share.
const READS_AT_ONCE_MAX: usize = 32;
const PACED_READS_PER_SECOND: u64 = 8;

/// What the feed and the workers share.
pub struct Shared {
    pub spans: Vec<Span>,
    pub progress: Arc<Progress>,
    pub stopped: AtomicBool,
    pub problems: Mutex<Problems>,
    pub unread: Mutex<Vec<(usize, i64)>>,
}

impl Shared {
    pub fn report(&self, span: usize, message: &str) {
        lock(&self.problems).push(self.spans[span].problem(message));
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A piece on its way to a worker.
pub struct Job {
    pub span: usize,
    pub piece: Piece,
    /// One for each batch; `None` where it cannot be known.
    pub outcomes: Vec<Option<Outcome>>,
    _lease: Option<Arc<Lease>>,
}

/// Room for the bytes of one read, given back when its last piece has been visited.
pub struct Lease {
    permit: Option<OwnedSemaphorePermit>,
    booked: usize,
}

/// Dropping it tells the workers that no more will come.
pub struct Feed {
    shared: Arc<Shared>,
    /// Bounded by the leases of its jobs.
    jobs: mpsc::Sender<Job>,
    memory: Arc<Semaphore>,
    memory_bytes: usize,
    bytes_per_second: Option<u64>,
    pacer: Option<Mutex<Pacer>>,
}

impl Feed {
    pub(super) fn new(shared: Arc<Shared>, jobs: mpsc::Sender<Job>, options: &ScanOptions) -> Self {
        let memory_bytes = options.memory_bytes.clamp(MEMORY_BYTES_MIN, MEMORY_BYTES_MAX);
        let bytes_per_second = options.max_bytes_per_second;
        Self {
            shared,
            jobs,
            memory: Arc::new(Semaphore::new(memory_bytes)),
            memory_bytes,
            bytes_per_second,
            pacer: bytes_per_second.map(|rate| Mutex::new(Pacer::new(rate, Instant::now()))),
        }
    }

    pub fn spans(&self) -> &[Span] {
        &self.shared.spans
    }

    pub fn is_stopped(&self) -> bool {
        self.shared.stopped.load(Ordering::Relaxed)
    }

    pub fn report(&self, span: usize, message: &str) {
        self.shared.report(span, message);
    }

    /// Says that nothing of `span` from `offset` on will be visited. Pairing markers may have begun before its start.
    pub fn give_up(&self, span: usize, offset: i64) {
        lock(&self.shared.unread).push((span, offset.max(self.spans()[span].start)));
    }

    /// How much each of `readers` should ask for, to have one read under way and one being visited.
    pub fn read_size(&self, readers: usize) -> usize {
        let share = self.memory_bytes / (2 * readers).clamp(2, READS_AT_ONCE_MAX);
        let paced = self.bytes_per_second.map(|rate| rate / PACED_READS_PER_SECOND);
        let paced = paced.and_then(|bytes| usize::try_from(bytes).ok());
        share.min(paced.unwrap_or(share)).clamp(1, READ_BYTES_MAX)
    }

    /// Waits until `bytes` may be read.
    pub async fn lease(&self, bytes: usize) -> Lease {
        let room = bytes.min(self.memory_bytes) as u32;
        let permit = self.memory.clone().acquire_many_owned(room).await.ok();
        if let Some(pacer) = &self.pacer {
            let start = lock(pacer).book(bytes, Instant::now());
            tokio::time::sleep_until(start).await;
        }
        let booked = bytes;
        Lease { permit, booked }
    }

    /// Fits a lease to what was read. An outsize batch takes all the room that is free, up to its size.
    pub fn settle(&self, lease: &mut Lease, read: usize) {
        let progress = &self.shared.progress;
        progress.bytes.fetch_add(read as u64, Ordering::Relaxed);
        if let Some(pacer) = &self.pacer {
            lock(pacer).settle(lease.booked, read);
        }
        if let Some(permit) = &mut lease.permit {
            let held = permit.num_permits();
            drop(permit.split(held.saturating_sub(read)));
            let extra = read.saturating_sub(held).min(self.memory.available_permits());
            if let Ok(extra) = self.memory.clone().try_acquire_many_owned(extra as u32) {
                permit.merge(extra);
            }
        }
    }

    /// Queues a piece. `outcome` sees each of its batches, in order.
    pub fn deliver(
        &self,
        span: usize,
        piece: Piece,
        lease: Option<Arc<Lease>>,
        mut outcome: impl FnMut(&BatchHeader) -> Option<Outcome>,
    ) {
        let job = Job { span, outcomes: piece.batches().map(|batch| outcome(&batch)).collect(), piece, _lease: lease };
        // It fails only once every worker has stopped the scan.
        self.jobs.send(job).ok();
    }
}
