//! Gathers markers into batches and writes them. Whatever becomes of the marker topic, nobody waits for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use hopline_wire::{BatchBuilder, Codec, HeaderList};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::lock;
use super::metrics::Metrics;
use super::own::Own;

/// Before compression, so that a batch fits Kafka's default limit however the topic stores it.
const BATCH_BYTES: usize = 900_000;
/// After compression: about 250,000 markers.
const QUEUE_BYTES_MAX: usize = 16 << 20;
const IN_FLIGHT_MAX: usize = 4;
/// How long a marker waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(100);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct Sink {
    metrics: Arc<Metrics>,
    queue: Mutex<Queue>,
    has_work: Notify,
}

#[derive(Default)]
struct Queue {
    open: Option<Open>,
    /// Each with its number of markers.
    sealed: VecDeque<(Bytes, u64)>,
    /// Of those that are sealed or in flight.
    bytes: usize,
}

struct Open {
    builder: BatchBuilder,
    markers: u64,
}

impl Sink {
    pub fn new(metrics: Arc<Metrics>) -> Sink {
        Sink { metrics, queue: Mutex::default(), has_work: Notify::new() }
    }

    pub fn push(&self, time_ms: i64, headers: &HeaderList) {
        let mut queue = lock(&self.queue);
        if queue.bytes >= QUEUE_BYTES_MAX {
            self.metrics.markers_queue_full.inc();
            return;
        }
        let open = queue.open.get_or_insert_with(|| {
            self.has_work.notify_one();
            Open { builder: BatchBuilder::new(0).codec(Codec::Lz4), markers: 0 }
        });
        open.builder.push_list(time_ms, None, None, headers);
        open.markers += 1;
        let full = queue.open.take_if(|open| open.builder.payload_bytes() >= BATCH_BYTES);
        drop(queue);
        self.seal(full);
    }

    /// Compresses outside the lock.
    fn seal(&self, open: Option<Open>) {
        let Some(Open { builder, markers }) = open else { return };
        let batch = Bytes::from(builder.build());
        let mut queue = lock(&self.queue);
        queue.bytes += batch.len();
        queue.sealed.push_back((batch, markers));
        self.has_work.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        let queue = lock(&self.queue);
        queue.open.is_none() && queue.bytes == 0
    }

    /// Never ends.
    pub async fn write(&self, own: &Own, topic: &str) {
        let (mut turn, mut warned) = (0usize, None::<Instant>);
        loop {
            if lock(&self.queue).sealed.is_empty() {
                self.has_work.notified().await;
                sleep(LINGER).await;
                let open = lock(&self.queue).open.take();
                self.seal(open);
            }
            let batches: Vec<_> = {
                let sealed = &mut lock(&self.queue).sealed;
                sealed.drain(..sealed.len().min(IN_FLIGHT_MAX)).collect()
            };
            let appends = batches.iter().map(|(batch, _)| {
                turn = turn.wrapping_add(1);
                let turn = turn;
                async move { anyhow::Ok(own.brokers().await?.append(topic, turn, batch).await?) }
            });
            for ((batch, markers), result) in batches.iter().zip(join_all(appends).await) {
                let counter = if result.is_ok() { &self.metrics.markers_written } else { &self.metrics.markers_failed };
                counter.inc_by(*markers);
                lock(&self.queue).bytes -= batch.len();
                if let Err(error) = result
                    && warned.is_none_or(|at| at.elapsed() > WARN_EVERY)
                {
                    warned = Some(Instant::now());
                    warn!(
                        "fetch markers are being lost; `hopline gateway init` creates {topic}, and the gateway's \
                         login needs Write on it: {error}"
                    );
                }
            }
        }
    }
}
