//! Writes to the report topics what the store's feed finds that they lack.

use std::convert::Infallible;
use std::sync::Arc;

use hopline_cluster::Settings;
use hopline_journey::live::{RowFeed, View};
use hopline_runtime::clock_ms;
use tokio::task::{block_in_place, yield_now};
use tokio::time::sleep;
use tracing::warn;

use super::health::{Backoff, Health};
use super::topics::Topics;
use super::{LOOK_EVERY, Reports};
use crate::Monitor;

pub(super) struct Publisher {
    feed: RowFeed,
    reports: Reports,
    kafka: Settings,
    /// None before the first attempt, and after each failure to read or write them.
    topics: Option<Topics>,
    /// The feed's knowledge of the topics is void.
    are_topics_new: bool,
    pub health: Arc<Health>,
}

impl Publisher {
    pub fn new(feed: RowFeed, reports: Reports, kafka: Settings) -> Publisher {
        let health = Arc::new(Health::new("reports"));
        Publisher { feed, reports, kafka, topics: None, are_topics_new: false, health }
    }

    pub async fn run(mut self, monitor: Monitor) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            match self.turn(&monitor).await {
                Ok(true) => yield_now().await,
                Ok(false) => sleep(LOOK_EVERY).await,
                Err(why) => {
                    self.health.fail(format!("cannot publish the reports, and will keep trying: {why}"));
                    sleep(backoff.next(None)).await;
                    continue;
                }
            }
            backoff = Backoff::default();
        }
    }

    /// Says whether there is more to do at once.
    async fn turn(&mut self, monitor: &Monitor) -> Result<bool, String> {
        // The journal is taken in even while nothing can be written, so that it stays short.
        self.follow(&monitor.view())?;
        let mut topics = match self.topics.take() {
            Some(topics) => topics,
            None => self.connect().await?,
        };
        loop {
            let read = topics.read().await?;
            if read.is_rewound {
                self.are_topics_new = true;
                return Ok(true);
            }
            block_in_place(|| self.feed.hear(read.heard, read.offsets)).map_err(text)?;
            if read.is_at_end {
                break;
            }
        }
        let rows = {
            let view = monitor.view();
            self.follow(&view)?;
            block_in_place(|| self.feed.next(&view, clock_ms())).map_err(text)?
        };
        if let Some(topic) = &rows.awaited_topic {
            self.topics = Some(topics);
            return Err(format!("topic {topic} cannot be read, and rows made without it could replace whole ones"));
        }
        let left_out = topics.write(&rows.changes).await?;
        let (sent, too_large, has_more) = (rows.changes.len() as u64 - left_out, rows.too_large, rows.has_more);
        block_in_place(|| self.feed.done(rows, clock_ms())).map_err(text)?;
        self.topics = Some(topics);
        if too_large > 0 {
            warn!("{too_large} windows have more rows than fit in memory, and are not published");
        }
        // A turn with nothing to write does not show that writing works.
        if sent > 0 || self.feed.queued() == 0 {
            self.health.recover();
        }
        let mut counts = self.health.counts();
        (counts.sent, counts.dropped) = (counts.sent + sent, counts.dropped + left_out + too_large);
        counts.queued = self.feed.queued();
        Ok(has_more)
    }

    fn follow(&mut self, view: &View) -> Result<(), String> {
        let dropped = block_in_place(|| self.feed.follow(view, clock_ms())).map_err(text)?;
        let mut counts = self.health.counts();
        (counts.dropped, counts.queued) = (counts.dropped + dropped, self.feed.queued());
        Ok(())
    }

    async fn connect(&mut self) -> Result<Topics, String> {
        let mut topics = Topics::open(&self.kafka, &self.reports, &mut self.are_topics_new).await?;
        let (names, encoding) = topics.identity();
        topics.seek(block_in_place(|| self.feed.resume(&names, &encoding, self.are_topics_new)).map_err(text)?);
        self.are_topics_new = false;
        Ok(topics)
    }
}

fn text(error: hopline_journey::Error) -> String {
    error.to_string()
}
