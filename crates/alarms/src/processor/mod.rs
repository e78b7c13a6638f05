//! `hopline alarms run`: merges the inputs into one log, and keeps the JAWS topics as the rules say.

mod inputs;
mod last_error;
pub mod leader;
pub mod log;
mod metrics;
mod mirror;
mod sequencer;
mod snapshots;
mod term;
#[cfg(test)]
mod tests;

use std::sync::Once;
use std::time::Duration;

use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use self::last_error::LastError;
use self::metrics::Metrics;
use self::term::Term;
use crate::jaws::Who;
use crate::site::require;
use crate::{Address, Error};

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// After a term that never got to work: enough silence for a standby to try.
const GIVE_WAY: Duration = leader::SILENCE_MAX.saturating_add(Duration::from_secs(2));
/// How long the round under way may hold up a stop.
const STOP_TIME_MAX: Duration = Duration::from_secs(5);

/// One replica.
pub struct Processor {
    address: Address,
    who: Who,
    name: String,
    metrics: Metrics,
    told_ready: Once,
}

impl Processor {
    pub fn new(address: Address) -> Processor {
        let who = Who::here("hopline-alarms");
        let name = format!("{}, process {}, run {:08x}", who.host, std::process::id(), rand::random::<u32>());
        Processor { address, who, name, metrics: Metrics::default(), told_ready: Once::new() }
    }

    pub fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    pub fn is_ready(&self) -> bool {
        self.metrics.is_ready.get() == 1
    }

    /// It waits out every outage.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (stopping, stopped) = watch::channel(false);
        let stop = async {
            stop.await;
            stopping.send_replace(true);
            if self.metrics.is_leader.get() == 1 {
                sleep(STOP_TIME_MAX).await;
            }
        };
        tokio::select! {
            result = Box::pin(self.serve(&stopped)) => result,
            () = stop => Ok(()),
        }
    }

    async fn serve(&self, stop: &watch::Receiver<bool>) -> Result<(), Error> {
        let (mut last, mut has_begun) = (LastError::default(), false);
        loop {
            let Err(error) = self.term(stop, &mut last).await else { return Ok(()) };
            let led_in_vain = self.metrics.is_leader.get() == 1 && last.trouble().is_some();
            self.metrics.is_leader.set(0);
            self.metrics.is_ready.set(0);
            has_begun |= self.told_ready.is_completed();
            match &error {
                _ if *stop.borrow() => return Ok(()),
                // Later on, a topic or subject that is missing is more likely someone else's mishap than a mistake here.
                Error::Setup(_) if !has_begun => return Err(error),
                _ => {}
            }
            if last.note(&error, Instant::now()) {
                warn!("{error}; trying again");
            }
            self.metrics.failures.inc();
            sleep(if led_in_vain && !last.is_fence() { GIVE_WAY } else { RETRY_AFTER }).await;
        }
    }

    async fn term(&self, stop: &watch::Receiver<bool>, last: &mut LastError) -> Result<(), Error> {
        let (site, leader) = (self.address.connect().await?, self.address.names.leader());
        require(&site.brokers, &leader).await?;
        let standing_by = || {
            info!("standing by");
            self.be_ready();
        };
        // Whoever fenced us may not have been heard yet.
        leader::await_vacancy(&site.brokers, &leader, (!last.is_fence()).then_some(&*self.name), standing_by).await?;
        site.check_partitions().await?;
        Term::begin(self, site, last).await?.run(stop).await
    }

    fn be_ready(&self) {
        self.metrics.is_ready.set(1);
        self.told_ready.call_once(|| info!("ready"));
    }
}
