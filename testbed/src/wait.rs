//! Polling, in place of sleeps that are too short on a busy machine and too long on an idle one.

use std::time::{Duration, Instant};

const WAIT_MAX: Duration = Duration::from_secs(120);

/// Calls `probe` until it gives a value.
///
/// # Panics
/// After two minutes, naming `what` was awaited.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < WAIT_MAX, "gave up waiting for {what} after {WAIT_MAX:?}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
