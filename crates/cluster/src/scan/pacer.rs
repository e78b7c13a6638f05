use std::time::Duration;

use tokio::time::Instant;

/// Spaces reads so that they average a rate. Idle time earns no credit, so there are no bursts.
#[derive(Debug)]
pub struct Pacer {
    bytes_per_second: u64,
    /// When everything booked so far is paid for.
    free_at: Instant,
}

impl Pacer {
    pub fn new(bytes_per_second: u64, now: Instant) -> Self {
        Self { bytes_per_second: bytes_per_second.max(1), free_at: now }
    }

    /// When a read of up to `bytes` may start.
    pub fn book(&mut self, bytes: usize, now: Instant) -> Instant {
        let start = self.free_at.max(now);
        self.free_at = start + self.time_for(bytes);
        start
    }

    /// Corrects a booking, once it is known how much the read gave.
    pub fn settle(&mut self, booked: usize, read: usize) {
        self.free_at = self.free_at + self.time_for(read) - self.time_for(booked);
    }

    fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_pay_for_what_they_gave() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut pacer = Pacer::new(100, start);
        assert_eq!(pacer.book(100, start), at(0));
        assert_eq!(pacer.book(100, start), at(1));
        pacer.settle(100, 0);
        pacer.settle(100, 500);
        assert_eq!(pacer.book(100, at(2)), at(5));
        assert_eq!(pacer.book(100, at(60)), at(60));
        assert_eq!(pacer.book(100, at(60)), at(61));
    }
}
