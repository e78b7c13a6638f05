//! Posts the spans that the store's feed offers, one request at a time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hopline_journey::Error;
use hopline_journey::live::SpanFeed;
use hopline_runtime::{Endpoint, clock_ms};
use tokio::task::{block_in_place, yield_now};
use tokio::time::{Instant, sleep};

use super::LOOK_EVERY;
use super::health::{Backoff, Health};
use super::otlp::{self, Outcome};
use crate::Monitor;

/// A request has up to this many spans, or fewer if the receiver has called that too large.
const BATCH_MAX: usize = 1000;
/// As in OpenTelemetry's own exporters.
const REQUEST_TIME_MAX: Duration = Duration::from_secs(10);

pub(super) struct Sender {
    feed: SpanFeed,
    receiver: Endpoint,
    path: &'static str,
    batch: usize,
    backoff: Backoff,
    paused_until: Instant,
    pub health: Arc<Health>,
}

impl Sender {
    pub fn new(feed: SpanFeed, receiver: Endpoint) -> Sender {
        Sender {
            feed,
            path: if receiver.to_string().ends_with(otlp::PATH) { "" } else { otlp::PATH },
            receiver: receiver.with_time_max(REQUEST_TIME_MAX),
            batch: BATCH_MAX,
            backoff: Backoff::default(),
            paused_until: Instant::now(),
            health: Arc::new(Health::new("otlp")),
        }
    }

    pub async fn run(mut self, monitor: Monitor) -> Infallible {
        loop {
            // A stop waits for the answer, so that the next process does not send the same spans.
            match block_in_place(|| self.turn(&monitor)) {
                Ok(true) => yield_now().await,
                Ok(false) => sleep(LOOK_EVERY).await,
                Err(error) => {
                    self.health.fail(format!("cannot export spans: {error}"));
                    sleep(self.backoff.next(None)).await;
                }
            }
        }
    }

    /// Says whether there is more to do at once.
    fn turn(&mut self, monitor: &Monitor) -> Result<bool, Error> {
        // What expires is counted first, and so also while the receiver takes nothing.
        self.send(monitor, 0)?;
        let has_more = Instant::now() >= self.paused_until && self.send(monitor, self.batch)?;
        let queued = self.feed.queued(&monitor.view());
        self.health.counts().queued = queued;
        Ok(has_more)
    }

    fn send(&mut self, monitor: &Monitor, most: usize) -> Result<bool, Error> {
        let batch = self.feed.next(&monitor.view(), most, clock_ms())?;
        let (count, to) = (batch.spans.len() as u64, self.receiver.origin());
        let post =
            || self.receiver.call_with_bytes(self.path, Some((otlp::CONTENT_TYPE, &otlp::request(&batch.spans))));
        let rejected = match (count > 0).then(|| Outcome::of(post())) {
            None => 0,
            Some(Outcome::Taken { rejected: 0, .. }) => {
                (self.backoff, self.batch) = (Backoff::default(), BATCH_MAX.min(self.batch + 1));
                self.health.recover();
                0
            }
            Some(Outcome::Taken { rejected, why }) => {
                self.backoff = Backoff::default();
                self.health.fail(format!("{to} rejects some spans, which are dropped: {why}"));
                rejected.min(count)
            }
            Some(Outcome::TryAgain { why, after }) => {
                self.health.fail(format!("cannot send spans to {to}, and will keep trying: {why}"));
                self.paused_until = Instant::now() + self.backoff.next(after);
                return Ok(false);
            }
            Some(Outcome::TooLarge) if count > 1 => {
                self.health.counts().failures += 1;
                self.batch = batch.spans.len() / 2;
                return Ok(true);
            }
            Some(Outcome::TooLarge) => {
                self.health.fail(format!("{to} refuses a span as too large, which is dropped; raise its limit"));
                self.batch = BATCH_MAX;
                count
            }
            // The pause keeps a wrong token from costing all of the history at once.
            Some(Outcome::Refused(why)) => {
                self.health.fail(format!("{to} refuses spans, which are dropped: {why}"));
                self.paused_until = Instant::now() + self.backoff.next(None);
                count
            }
        };
        let (expired, has_more) = (batch.expired, batch.has_more);
        self.feed.done(batch)?;
        let mut counts = self.health.counts();
        (counts.sent, counts.dropped) = (counts.sent + count - rejected, counts.dropped + expired + rejected);
        Ok(has_more)
    }
}
