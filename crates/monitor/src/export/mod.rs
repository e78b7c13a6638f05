//! Sends the reports' rows to Kafka, and spans to an OTLP receiver. Each is a task that works from the latest view, so
//! tracing never waits for either.

mod encoding;
mod health;
mod otlp;
mod publisher;
mod sender;
#[cfg(test)]
mod tests;
mod topics;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::Settings;
use hopline_journey::live::Tracker;
use hopline_runtime::Endpoint;
use tokio::task::JoinSet;

pub use self::encoding::Encoding;
pub(crate) use self::health::Health;
pub use self::health::Status;
use self::publisher::Publisher;
use self::sender::Sender;
pub use self::topics::{create_topics, rights};
use crate::{Error, Monitor};

/// How often an export looks for news.
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Options {
    pub reports: Option<Reports>,
    /// The base URL of an OTLP/HTTP receiver.
    pub otlp: Option<Endpoint>,
}

#[derive(Clone)]
pub struct Reports {
    pub encoding: Encoding,
    /// With a report's name, it names that report's topic.
    pub prefix: String,
}

impl Options {
    pub fn uses_registry(&self) -> bool {
        self.reports.as_ref().is_some_and(|reports| !matches!(reports.encoding, Encoding::Json))
    }
}

pub(crate) struct Exports {
    publisher: Option<Publisher>,
    sender: Option<Sender>,
}

impl Exports {
    /// Before the tracker's first look.
    pub fn open(options: Options, kafka: &Settings, tracker: &mut Tracker) -> Result<Exports, Error> {
        let publisher = |reports| tracker.row_feed().map(|feed| Publisher::new(feed, reports, kafka.clone()));
        let publisher = options.reports.map(publisher).transpose()?;
        let sender = options.otlp.map(|url| tracker.span_feed().map(|feed| Sender::new(feed, url))).transpose()?;
        Ok(Exports { publisher, sender })
    }

    pub fn healths(&self) -> Arc<[Arc<Health>]> {
        let publisher = self.publisher.iter().map(|publisher| publisher.health.clone());
        publisher.chain(self.sender.iter().map(|sender| sender.health.clone())).collect()
    }

    pub fn spawn(self, monitor: &Monitor, tasks: &mut JoinSet<Infallible>) {
        if let Some(publisher) = self.publisher {
            tasks.spawn(publisher.run(monitor.clone()));
        }
        if let Some(sender) = self.sender {
            tasks.spawn(sender.run(monitor.clone()));
        }
    }
}
