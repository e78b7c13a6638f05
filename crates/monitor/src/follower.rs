//! Looks at the cluster, reads up to what it saw, tends the store, and does so again.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::{ScanOptions, Source, Topic};
use hopline_inspect::watch::Glimpse;
use hopline_journey::live::{Look, Tracker};
use hopline_runtime::clock_ms;
use tokio::sync::watch;
use tokio::task::{JoinSet, block_in_place, yield_now};
use tokio::time::{Instant, sleep_until};

use crate::export::Exports;
use crate::transactions::Watcher;
use crate::{Error, Monitor, Published, alarms};

/// From one look to the next. On a cluster so large that a look is slow, it is a few times that look's length.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_EVERY_MAX: Duration = Duration::from_secs(5);
const LOOKS_PER_PAUSE: u32 = 4;
/// A long catch-up checks this often for new topics and partitions.
const TOPICS_EVERY: Duration = Duration::from_secs(5);
/// After a round, the store is tended for about this long before reading goes on.
const TEND_FOR: Duration = Duration::from_millis(200);
const FETCH_MEMORY_BYTES: usize = 16 << 20;
/// One thread stores what these take, so more would only wait for it.
const INTAKE_THREADS_MAX: usize = 4;

type Glimpses = watch::Sender<Arc<Glimpse>>;

pub struct Follower {
    tracing: Tracing,
    watcher: Watcher,
    /// What runs beside the tracing: the alarms, with their drop rate, and the exports.
    beside: (Monitor, f64, Exports),
}

struct Tracing {
    source: Arc<Source>,
    glimpses: Glimpses,
    tracker: Tracker,
    published: watch::Sender<Published>,
    max_bytes_per_second: Option<u64>,
    /// The topics of the look that was taken at the start.
    first_topics: Vec<Topic>,
    /// The problems that the log has told of, and that still hold.
    told: BTreeSet<String>,
}

/// Takes a look in the order that verdicts rely on: topics, then groups, then what those lists may hide, then end offsets.
/// Returns the topics that are read.
pub(crate) async fn look(source: &Source, tracker: &mut Tracker, glimpses: &Glimpses) -> Result<Vec<Topic>, Error> {
    let time_ms = clock_ms();
    let topics = source.topics().await?;
    let read = tracker.select(&topics)?;
    let groups = source.groups(&read).await?;
    let groups_at_ms = clock_ms();
    let sight = source.sight(&tracker.questions(&groups)).await?;
    let plan = source.plan_unsized(&read, tracker.since(&topics, &read, time_ms)).await?;
    glimpses.send_replace(Arc::new(Glimpse {
        time_ms: clock_ms(),
        topics: read.iter().cloned().collect(),
        spans: plan.spans.clone(),
        groups: groups.groups.clone(),
    }));
    let followed = among(&topics, &read);
    block_in_place(|| tracker.begin(Look { time_ms, topics, groups, groups_at_ms, sight, plan }))?;
    ask(source, tracker).await?;
    Ok(followed)
}

/// Asks about the groups and topics that have come to matter since the look.
async fn ask(source: &Source, tracker: &mut Tracker) -> Result<(), Error> {
    let questions = tracker.unasked();
    if !questions.is_empty() {
        tracker.learn(source.sight(&questions).await?);
    }
    Ok(())
}

fn among(topics: &[Topic], read: &[String]) -> Vec<Topic> {
    topics.iter().filter(|topic| read.binary_search(&topic.name).is_ok()).cloned().collect()
}

impl Follower {
    pub(crate) fn new(
        source: Source,
        tracker: Tracker,
        first_topics: Vec<Topic>,
        published: watch::Sender<Published>,
        (glimpses, watcher): (Glimpses, Watcher),
        max_bytes_per_second: Option<u64>,
        beside: (Monitor, f64, Exports),
    ) -> Self {
        let (source, told) = (Arc::new(source), BTreeSet::new());
        let tracing = Tracing { source, glimpses, tracker, published, max_bytes_per_second, first_topics, told };
        Follower { tracing, watcher, beside }
    }

    /// Follows the cluster until `stop`. It waits out any trouble with the cluster, and fails only when the store does.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Follower { mut tracing, watcher, beside: (monitor, drop_rate, exports) } = self;
        // Tasks of their own, since a long write to the store holds this one up.
        let mut tasks = JoinSet::new();
        tasks.spawn(alarms::raise(monitor.clone(), drop_rate));
        exports.spawn(&monitor, &mut tasks);
        tasks.spawn(async move { monitor.alarms().run().await });
        let source = tracing.source.clone();
        // Each write is whole, so the loop may be left wherever it waits.
        tokio::select! {
            biased;
            () = stop => {}
            error = tracing.follow() => return Err(error),
            never = watcher.run(&source) => match never {},
        }
        tasks.shutdown().await;
        Ok(block_in_place(|| tracing.tracker.close())?)
    }
}

impl Tracing {
    async fn follow(&mut self) -> Error {
        let (mut looked, mut next_look) = (Ok(std::mem::take(&mut self.first_topics)), Instant::now() + LOOK_EVERY);
        loop {
            let caught_up = match looked {
                Ok(topics) => self.catch_up(&topics, next_look).await,
                Err(error) => Err(error),
            };
            match caught_up {
                Ok(()) => self.set_outage(None),
                Err(Error::Cluster(error)) => self.set_outage(Some(error.to_string())),
                Err(error) => return error,
            }
            sleep_until(next_look).await;
            let began = Instant::now();
            looked = look(&self.source, &mut self.tracker, &self.glimpses).await;
            next_look = began + (began.elapsed() * LOOKS_PER_PAUSE).clamp(LOOK_EVERY, LOOK_EVERY_MAX);
        }
    }

    /// Reads to the ends of the last look, then tends the store for as long as the next look can wait.
    /// It breaks off for a new look when the topics are no longer `topics`.
    async fn catch_up(&mut self, topics: &[Topic], next_look: Instant) -> Result<(), Error> {
        let mut check_topics_at = Instant::now() + TOPICS_EVERY;
        // One core is left to the store's compactions.
        let threads = (std::thread::available_parallelism().map_or(1, NonZero::get) - 1).clamp(1, INTAKE_THREADS_MAX);
        while let Some(round) = self.tracker.next_round() {
            let intakes = (0..threads).map(|_| self.tracker.intake(&round)).collect();
            let options = ScanOptions {
                max_bytes_per_second: self.max_bytes_per_second,
                memory_bytes: FETCH_MEMORY_BYTES,
                ..ScanOptions::default()
            };
            let scan = self.source.scan(&round.plan, options, intakes).await?;
            block_in_place(|| self.tracker.finish_round(round, scan, clock_ms()))?;
            ask(&self.source, &mut self.tracker).await?;
            self.tend(Instant::now() + TEND_FOR).await?;
            if Instant::now() >= check_topics_at {
                let all = self.source.topics().await?;
                if among(&all, &self.tracker.select(&all)?) != topics {
                    return Ok(());
                }
                check_topics_at = Instant::now() + TOPICS_EVERY;
            }
        }
        block_in_place(|| self.tracker.reach())?;
        ask(&self.source, &mut self.tracker).await?;
        self.tend(next_look.max(Instant::now() + TEND_FOR)).await?;
        block_in_place(|| self.tracker.audit())?;
        self.publish();
        Ok(())
    }

    async fn tend(&mut self, until: Instant) -> Result<(), Error> {
        loop {
            let worked = block_in_place(|| self.tracker.tend(clock_ms()))?;
            self.publish();
            if !worked || (Instant::now() >= until && !self.tracker.is_swamped()) {
                return Ok(());
            }
            yield_now().await;
        }
    }

    fn publish(&mut self) {
        let view = Arc::new(self.tracker.view());
        let problems: BTreeSet<String> = view.status().coverage.problems.iter().cloned().collect();
        problems.difference(&self.told).for_each(|problem| tracing::warn!("{problem}"));
        self.told = problems;
        self.published.send_modify(|published| published.view = view);
    }

    fn set_outage(&self, outage: Option<String>) {
        self.published.send_modify(|published| {
            match &outage {
                Some(why) if published.outage.is_none() => {
                    tracing::warn!("cannot read the cluster, and will keep trying: {why}")
                }
                None if published.outage.is_some() => tracing::info!("the cluster can be read again"),
                _ => {}
            }
            published.outage = outage;
        });
    }
}
