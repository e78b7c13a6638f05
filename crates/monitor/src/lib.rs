//! The loop behind `hopline serve`: it follows a cluster into the journey store, and offers the latest view of that.
//!
//! Internal to hopline: its interface may change with any release.

mod alarms;
pub mod export;
mod follower;
mod transactions;

use std::sync::Arc;

use hopline_alarms::{Desk, DeskOptions};
use hopline_cluster::{Settings, Source};
use hopline_inspect::watch::{Excerpt, ExcerptError, Transactions};
use hopline_journey::Options;
use hopline_journey::live::{DataDir, Keeping, Tracker, View};
use tokio::sync::watch;
use tokio::task::block_in_place;

pub use follower::Follower;
use transactions::{Watched, Watcher};

pub struct Config {
    pub settings: Settings,
    pub options: Options,
    pub keeping: Keeping,
    pub dir: DataDir,
    /// Delete the stored journeys first, once the cluster is known to be there.
    pub rebuild: bool,
    pub max_bytes_per_second: Option<u64>,
    pub alarms: DeskOptions,
    /// The share of a step's recent traces that may be dropped without an alarm.
    pub drop_rate: f64,
    pub exports: export::Options,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] hopline_cluster::Error),
    #[error(transparent)]
    Journey(#[from] hopline_journey::Error),
    #[error(transparent)]
    Alarms(#[from] hopline_alarms::Error),
}

/// What the follower has made known so far.
#[derive(Clone)]
pub struct Monitor {
    published: watch::Receiver<Published>,
    watched: Watched,
    desk: Arc<Desk>,
    exports: Arc<[Arc<export::Health>]>,
}

struct Published {
    view: Arc<View>,
    outage: Option<String>,
}

impl Monitor {
    pub fn view(&self) -> Arc<View> {
        self.published.borrow().view.clone()
    }

    pub fn alarms(&self) -> &Desk {
        &self.desk
    }

    /// Why the cluster cannot be read just now.
    pub fn outage(&self) -> Option<String> {
        self.published.borrow().outage.clone()
    }

    /// One for each export that is on.
    pub fn exports(&self) -> Vec<export::Status> {
        self.exports.iter().map(|health| health.status()).collect()
    }

    /// Those that hold a followed partition back, or lately did.
    pub fn transactions(&self) -> Arc<Transactions> {
        self.watched.published.borrow().clone()
    }

    /// Reads the log around one offset of a followed topic.
    pub async fn excerpt(&self, topic: String, partition: i32, offset: i64) -> Result<Excerpt, ExcerptError> {
        self.watched.excerpt(topic, partition, offset).await
    }
}

/// Reaches the cluster, opens the store and takes a first look. It needs a multi-thread runtime.
pub async fn start(config: Config) -> Result<(Monitor, Follower), Error> {
    let Config { settings, options, keeping, dir, rebuild, max_bytes_per_second, alarms, drop_rate, exports } = config;
    let desk = Arc::new(Desk::open(dir.path(), alarms)?);
    let source = Source::connect(&settings).await?;
    if rebuild {
        block_in_place(|| dir.forget_journeys())?;
    }
    let cluster_id = source.cluster_id().map(str::to_owned);
    let mut tracker = block_in_place(|| Tracker::open(dir, cluster_id, options, keeping))?;
    let exports = block_in_place(|| export::Exports::open(exports, &settings, &mut tracker))?;
    let glimpses = watch::Sender::default();
    let bootstrap: Vec<String> = settings.bootstrap().iter().map(ToString::to_string).collect();
    let (watcher, watched) = Watcher::new(bootstrap.join(","), glimpses.subscribe());
    // Until it has seen the groups, a view would call every unread record unknown.
    let topics = follower::look(&source, &mut tracker, &glimpses).await?;
    let (published, monitor) = watch::channel(Published { view: Arc::new(tracker.view()), outage: None });
    let monitor = Monitor { published: monitor, watched, desk, exports: exports.healths() };
    let beside = (monitor.clone(), drop_rate, exports);
    Ok((monitor, Follower::new(source, tracker, topics, published, (glimpses, watcher), max_bytes_per_second, beside)))
}
