//! The loop behind `hopline serve`: it follows a cluster into the journey store, and offers the latest view of that.
//!
//! Internal to hopline: its interface may change with any release.

mod follower;

use std::sync::Arc;

use hopline_cluster::{Settings, Source};
use hopline_journey::Options;
use hopline_journey::live::{DataDir, Keeping, Tracker, View};
use tokio::sync::watch;
use tokio::task::block_in_place;

pub use follower::Follower;

pub struct Config {
    pub settings: Settings,
    pub options: Options,
    pub keeping: Keeping,
    pub dir: DataDir,
    /// Delete the stored journeys first, once the cluster is known to be there.
    pub rebuild: bool,
    pub max_bytes_per_second: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] hopline_cluster::Error),
    #[error(transparent)]
    Journey(#[from] hopline_journey::Error),
}

/// What the follower has made known so far.
#[derive(Clone)]
pub struct Monitor(watch::Receiver<Published>);

struct Published {
    view: Arc<View>,
    outage: Option<String>,
}

impl Monitor {
    pub fn view(&self) -> Arc<View> {
        self.0.borrow().view.clone()
    }

    /// Why the cluster cannot be read just now.
    pub fn outage(&self) -> Option<String> {
        self.0.borrow().outage.clone()
    }
}

/// Reaches the cluster, opens the store and takes a first look. It needs a multi-thread runtime.
pub async fn start(config: Config) -> Result<(Monitor, Follower), Error> {
    let Config { settings, options, keeping, dir, rebuild, max_bytes_per_second } = config;
    let source = Source::connect(&settings).await?;
    if rebuild {
        block_in_place(|| dir.forget_journeys())?;
    }
    let cluster_id = source.cluster_id().map(str::to_owned);
    let mut tracker = block_in_place(|| Tracker::open(dir, cluster_id, options, keeping))?;
    // Until it has seen the groups, a view would call every unread record unknown.
    let topics = follower::look(&source, &mut tracker).await?;
    let (published, monitor) = watch::channel(Published { view: Arc::new(tracker.view()), outage: None });
    Ok((Monitor(monitor), Follower::new(source, tracker, topics, published, max_bytes_per_second)))
}
