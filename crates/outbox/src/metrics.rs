//! What a relay counts, and its role.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tracing::info;

use crate::Status;

/// Not a number while it is not known.
type Reading = Gauge<f64, AtomicU64>;

#[derive(Debug)]
pub struct Metrics {
    pub dead_letters: Counter,
    pub stray_messages: Counter,
    pub failures: Counter,
    pub is_blocked: Gauge,
    is_leader: Gauge,
    sent: Counter,
    transaction_seconds: Histogram,
    backlog_rows: Reading,
    oldest_seconds: Reading,
    retained_bytes: Reading,
    lag_bytes: Reading,
    waiting_dead_letters: Reading,
    /// The origin of the first event that the leader holds unsent, or 0.
    held_ms: Gauge,
    is_ready: AtomicBool,
    was_ready: AtomicBool,
    pub is_registered: AtomicBool,
}

impl Metrics {
    pub fn new() -> Metrics {
        let metrics = Metrics {
            dead_letters: Counter::default(),
            stray_messages: Counter::default(),
            failures: Counter::default(),
            is_blocked: Gauge::default(),
            is_leader: Gauge::default(),
            sent: Counter::default(),
            transaction_seconds: Histogram::new(exponential_buckets(0.002, 2.5, 10)),
            backlog_rows: Reading::default(),
            oldest_seconds: Reading::default(),
            retained_bytes: Reading::default(),
            lag_bytes: Reading::default(),
            waiting_dead_letters: Reading::default(),
            held_ms: Gauge::default(),
            is_ready: AtomicBool::default(),
            was_ready: AtomicBool::default(),
            is_registered: AtomicBool::default(),
        };
        metrics.observe(None, 0);
        metrics
    }

    pub fn register(&self, registry: &mut Registry) {
        let own = registry.sub_registry_with_prefix("hopline_outbox");
        own.register("leader", "1 if this relay leads", self.is_leader.clone());
        own.register("blocked", "1 while this relay waits for a row that cannot be sent", self.is_blocked.clone());
        own.register("rows_sent", "Events that Kafka committed", self.sent.clone());
        own.register("rows_dead_lettered", "Events that were set aside", self.dead_letters.clone());
        own.register("messages_refused", "Logical messages that were not transactional", self.stray_messages.clone());
        own.register("failures", "Outages and takeovers after which the relay began again", self.failures.clone());
        own.register("transaction_seconds", "Time to write and commit a batch", self.transaction_seconds.clone());
        own.register("backlog_rows", "Rows in the table", self.backlog_rows.clone());
        own.register("oldest_row_age_seconds", "Age of the oldest row that waits", self.oldest_seconds.clone());
        own.register("retained_wal_bytes", "Log that Postgres keeps for the slot", self.retained_bytes.clone());
        own.register("lag_bytes", "Log that the slot has yet to pass", self.lag_bytes.clone());
        own.register("dead_letters", "Dead letters that await an operator", self.waiting_dead_letters.clone());
        self.is_registered.store(true, Relaxed);
    }

    /// Where rows have no time, or stay in the table, the leader goes by the commit of the first that it holds.
    pub fn observe(&self, status: Option<&Status>, now_ms: i64) {
        let set = |gauge: &Reading, value: Option<u64>| gauge.set(value.map_or(f64::NAN, |value| value as f64));
        set(&self.backlog_rows, status.and_then(|status| status.backlog_rows));
        set(&self.retained_bytes, status.and_then(|status| status.retained_wal_bytes));
        set(&self.lag_bytes, status.and_then(|status| status.lag_bytes));
        set(&self.waiting_dead_letters, status.map(|status| status.dead_letters));
        let age_ms = match (status, self.held_ms.get()) {
            (Some(Status { oldest_age_ms: Some(age), .. }), _) => Some(*age),
            (Some(Status { backlog_rows: Some(0), .. }), _) => Some(0),
            (_, 0) => (self.is_leader.get() == 1).then_some(0),
            (_, held) => Some(now_ms.saturating_sub(held).max(0)),
        };
        self.oldest_seconds.set(age_ms.map_or(f64::NAN, |ms| ms as f64 / 1000.0));
    }

    pub fn holds(&self, origin_ms: Option<i64>) {
        self.held_ms.set(origin_ms.unwrap_or(0));
    }

    pub fn committed(&self, events: usize, time: Duration) {
        self.sent.inc_by(events as u64);
        self.transaction_seconds.observe(time.as_secs_f64());
        self.holds(None);
    }

    pub fn take_role(&self, is_leader: bool) {
        self.is_leader.set(is_leader.into());
        self.is_ready.store(true, Relaxed);
        self.holds(None);
        if !self.was_ready.swap(true, Relaxed) {
            info!("ready");
        }
    }

    /// Whether it had one.
    pub fn lose_role(&self) -> bool {
        self.is_leader.set(0);
        self.is_blocked.set(0);
        self.is_ready.swap(false, Relaxed)
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    pub fn is_leader(&self) -> bool {
        self.is_leader.get() == 1
    }
}
