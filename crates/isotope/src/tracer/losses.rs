//! Counts what tracing gave up so as not to get in the service's way.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::format::Fault;

/// Why a marker or a stamp was left out. The first of each kind is also logged as a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Loss {
    /// The producer refused a marker, or reported that it was not delivered.
    MarkerFailed,
    /// A marker was skipped during the pause after a failure.
    MarkerPaused,
    /// A marker was skipped to leave room in the producer's queue.
    MarkerQueueFull,
    /// A marker was skipped because the producer is transactional.
    MarkerTransactional,
    /// A marker was skipped because the producer has `enable.gapless.guarantee`.
    MarkerGapless,
    /// A record was left unstamped, because with a stamp it might have been over `max_record_bytes`.
    StampTooLarge,
}

impl Loss {
    /// Every reason.
    pub const ALL: &[Loss] = &[
        Loss::MarkerFailed,
        Loss::MarkerPaused,
        Loss::MarkerQueueFull,
        Loss::MarkerTransactional,
        Loss::MarkerGapless,
        Loss::StampTooLarge,
    ];

    /// The name used in metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Loss::MarkerFailed => "marker-failed",
            Loss::MarkerPaused => "marker-paused",
            Loss::MarkerQueueFull => "marker-queue-full",
            Loss::MarkerTransactional => "marker-transactional",
            Loss::MarkerGapless => "marker-gapless",
            Loss::StampTooLarge => "stamp-too-large",
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Loss::MarkerFailed => "a marker was not delivered; check that the marker topic exists and may be written to",
            Loss::MarkerPaused => "markers are skipped until one is delivered again",
            Loss::MarkerQueueFull => "markers are skipped while the producer's queue is long; give them a producer of their own, and poll it if it is a BaseProducer",
            Loss::MarkerTransactional => "markers are not sent through a transactional producer; give them one without transactional.id",
            Loss::MarkerGapless => "markers are not sent through a producer that one failure would stop; give them one without enable.gapless.guarantee",
            Loss::StampTooLarge => "a record near or over the size limit was left unstamped; set max_record_bytes if the limit is higher",
        })
    }
}

#[derive(Debug, Default)]
pub struct Counts {
    losses: [AtomicU64; Loss::ALL.len()],
    faults: [AtomicU64; Fault::ALL.len()],
}

impl Counts {
    /// Gives the new count.
    pub fn add_loss(&self, reason: Loss) -> u64 {
        self.losses[reason as usize].fetch_add(1, Relaxed) + 1
    }

    pub fn add_fault(&self, kind: Fault) {
        self.faults[kind as usize].fetch_add(1, Relaxed);
    }

    pub fn lost(&self, reason: Loss) -> u64 {
        self.losses[reason as usize].load(Relaxed)
    }

    pub fn faults(&self, kind: Fault) -> u64 {
        self.faults[kind as usize].load(Relaxed)
    }
}
