//! When a connection has to log in again (KIP-368).

use std::time::Duration;

use tokio::time::Instant;

/// A broker hangs up if it reads a request after the session's end, and one may wait behind others for a while.
const MARGIN_MAX: Duration = Duration::from_secs(60);
/// A broker refuses to log a connection in again twice within a second.
const INTERVAL_MIN: Duration = Duration::from_millis(1050);

#[derive(Clone, Copy, Debug)]
pub struct Session {
    /// None when it never ends.
    pub lifetime: Option<Duration>,
    asked: Instant,
    granted: Instant,
}

impl Session {
    /// The broker started its clock at some time between `asked` and `granted`.
    pub fn new(lifetime_ms: i64, asked: Instant, granted: Instant) -> Self {
        let lifetime = u64::try_from(lifetime_ms).ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        Self { lifetime, asked, granted }
    }

    /// If a new login has to come before the next request, the earliest time for it. An idle connection needs none,
    /// since a broker takes a login after the session's end as well.
    pub fn renewal(&self, now: Instant) -> Option<Instant> {
        let lifetime = self.lifetime?;
        let is_due = now - self.asked >= lifetime - MARGIN_MAX.min(lifetime / 2);
        is_due.then(|| now.max(self.granted + INTERVAL_MIN))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_renewed_well_before_its_end_but_not_twice_in_a_second() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        for (lifetime_ms, now, expected) in [
            (5000, 2499, None),
            (5000, 2500, Some(2500)),
            (5000, 60_000, Some(60_000)),
            (3_600_000, 3_539_999, None),
            (3_600_000, 3_540_000, Some(3_540_000)),
            (400, 300, Some(1060)),
            (0, 1 << 30, None),
            (-1, 1 << 30, None),
            (i64::MAX, 1 << 30, None),
        ] {
            assert_eq!(Session::new(lifetime_ms, start, at(10)).renewal(at(now)), expected.map(at), "{lifetime_ms}");
        }
    }
}
