//! While markers fail, lets one through now and then to learn whether they work again.

use std::time::{Duration, Instant};

const PAUSE_FIRST: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Backoff {
    pause: Option<Pause>,
}

#[derive(Debug)]
struct Pause {
    since: Instant,
    length: Duration,
}

impl Backoff {
    /// Whether a marker may go. One that ends a pause is a probe, and begins a longer pause.
    pub fn admit(&mut self, now: Instant) -> bool {
        let Some(pause) = &mut self.pause else {
            return true;
        };
        let over = now.duration_since(pause.since) >= pause.length;
        if over {
            *pause = Pause { since: now, length: PAUSE_MAX.min(pause.length * 2) };
        }
        over
    }

    /// A whole batch fails at once, so failures within a pause do not lengthen it.
    pub fn failed(&mut self, now: Instant) {
        self.pause.get_or_insert(Pause { since: now, length: PAUSE_FIRST });
    }

    pub fn delivered(&mut self) {
        self.pause = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_grow_rarer_up_to_a_limit_and_one_delivery_ends_the_pause() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let mut backoff = Backoff::default();
        assert!(backoff.admit(start) && backoff.admit(start));

        let mut probes = Vec::new();
        for second in 0..100 {
            backoff.failed(at(second));
            probes.extend((0..3).filter(|_| backoff.admit(at(second))).map(|_| second));
        }
        assert_eq!(probes, [1, 3, 7, 15, 31, 61, 91]);

        backoff.delivered();
        assert!(backoff.admit(at(100)) && backoff.admit(at(100)));
        backoff.failed(at(100));
        assert!(!backoff.admit(at(100)) && backoff.admit(at(101)));
    }
}
