//! `--trace`: stamps the records that clients produce, and writes markers for those that they fetch.
//!
//! Invariant: tracing never fails a request. Whatever goes wrong here, records pass as they came, and are counted.

mod config;
mod fetch;
mod limits;
mod mark;
mod metrics;
mod naming;
mod own;
mod produce;
mod sink;
mod stamp;
#[cfg(test)]
mod tests;
mod unpack;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

pub use config::{Config, Name, Share, Whole};
pub(crate) use fetch::Marking;
pub use naming::Rule;
pub use own::init;

use hopline_cluster::Settings;
use limits::Limits;
use metrics::Metrics;
use own::Own;
use sink::Sink;

/// Each may hold a batch, decompressed and then stamped.
const WORKERS_MAX: usize = 4;
/// The most that stamped copies take while they wait for brokers.
const STAMPED_BYTES_MAX: usize = 32 << 20;
/// Uncompressed work that makes no more than this is done sooner than it is handed to another thread.
const LIGHT_BYTES_MAX: usize = 256 << 10;
const FLUSH_TIME_MAX: Duration = Duration::from_secs(2);

pub struct Tracer {
    config: Config,
    metrics: Arc<Metrics>,
    limits: Limits,
    sink: Arc<Sink>,
    writer: AbortHandle,
    workers: Arc<Semaphore>,
    stamped_bytes: Arc<Semaphore>,
    /// Each answer whose markers are still to be made holds a clone.
    unmarked: Arc<()>,
}

impl Tracer {
    /// `settings` are the gateway's own. Needs a tokio runtime.
    pub fn start(config: Config, settings: &Settings, registry: &mut Registry) -> Arc<Tracer> {
        let (own, metrics) = (Arc::new(Own::new(settings)), Arc::new(Metrics::register(registry)));
        let sink = Arc::new(Sink::new(metrics.clone()));
        let writer = tokio::spawn({
            let (sink, own, topic) = (sink.clone(), own.clone(), config.marker_topic.clone());
            async move { sink.write(&own, &topic).await }
        });
        Arc::new(Tracer {
            config,
            metrics,
            limits: Limits::new(own),
            sink,
            writer: writer.abort_handle(),
            workers: Arc::new(Semaphore::new(WORKERS_MAX)),
            stamped_bytes: Arc::new(Semaphore::new(STAMPED_BYTES_MAX)),
            unmarked: Arc::default(),
        })
    }

    /// Waits a little for the markers that are not written yet.
    pub async fn flush(&self) {
        let written = async {
            while Arc::strong_count(&self.unmarked) > 1 || !self.sink.is_empty() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(FLUSH_TIME_MAX, written).await.is_err() {
            tracing::warn!("the last fetch markers could not be written to {} in time", self.config.marker_topic);
        }
    }

    /// Runs `job` where it holds up no other connection. `None` if the runtime is shutting down.
    async fn work<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let worker = self.workers.clone().acquire_owned().await.ok()?;
        spawn_blocking(move || (job(), worker).0).await.ok()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
