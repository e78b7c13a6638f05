//! How an export fares, and how long it pauses after a failure.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tracing::{info, warn};

const PAUSE_MIN: Duration = Duration::from_millis(250);
/// Short, so that what waits leaves soon after an outage ends.
const PAUSE_MAX: Duration = Duration::from_secs(5);
/// The longest that a receiver can ask for.
const ASKED_PAUSE_MAX: Duration = Duration::from_secs(300);

/// The counts are of this process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Status {
    /// `reports` or `otlp`.
    pub to: &'static str,
    pub sent: u64,
    pub dropped: u64,
    pub failures: u64,
    pub queued: u64,
    /// Why its last attempt failed.
    pub problem: Option<String>,
}

pub(crate) struct Health(Mutex<Status>);

impl Health {
    pub fn new(to: &'static str) -> Health {
        Health(Mutex::new(Status { to, ..Status::default() }))
    }

    pub fn status(&self) -> Status {
        self.counts().clone()
    }

    pub fn counts(&self) -> MutexGuard<'_, Status> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The log tells of it once, unless the cause changes at one of the ever rarer failures whose number is a power of two.
    pub fn fail(&self, problem: String) {
        let mut status = self.counts();
        status.failures += 1;
        if status.problem.as_ref().is_none_or(|last| *last != problem && status.failures.is_power_of_two()) {
            warn!("{problem}");
        }
        status.problem = Some(problem);
    }

    pub fn recover(&self) {
        let mut status = self.counts();
        if status.problem.take().is_some() {
            info!("the export to {} works again", status.to);
        }
    }
}

/// Pauses that double.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub fn next(&mut self, asked: Option<Duration>) -> Duration {
        self.0 = (self.0 * 2).clamp(PAUSE_MIN, PAUSE_MAX);
        self.0.max(asked.unwrap_or_default().min(ASKED_PAUSE_MAX))
    }
}
