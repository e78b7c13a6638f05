//! Follows JAWS topics, a queue for each partition.

use std::collections::VecDeque;
use std::sync::Arc;

use hopline_cluster::{Brokers, Cursor, Tailed};
use tracing::warn;

use crate::Error;
use crate::jaws::{Incoming, Topic, Who};
use crate::site::Site;

pub struct Reader {
    pub lanes: Vec<Lane>,
    cursors: Vec<Cursor>,
    who: Arc<Who>,
}

pub struct Lane {
    pub id: (Topic, i32),
    /// At most one fetch.
    pub queue: VecDeque<Incoming>,
    /// Its topic was made anew, and is read from its start.
    pub is_rewound: bool,
}

impl Reader {
    pub fn new(site: &Site, topics: &[Topic], start: impl Fn((Topic, i32)) -> i64) -> Reader {
        let ids = topics.iter().flat_map(|topic| (0..site.partitions(*topic)).map(|partition| (*topic, partition)));
        let lane = |id| {
            (Lane { id, queue: VecDeque::new(), is_rewound: false }, Cursor::new(&site.names.of(id.0), id.1, start(id)))
        };
        let (lanes, cursors) = ids.map(lane).unzip();
        Reader { lanes, cursors, who: Arc::default() }
    }

    /// Fetches for every lane whose queue is empty, without waiting for new records.
    pub async fn fill(&mut self, brokers: &Brokers) -> Result<(), Error> {
        let Reader { lanes, cursors, who } = self;
        cursors.iter_mut().zip(&*lanes).for_each(|(cursor, lane)| cursor.is_wanted = lane.queue.is_empty());
        let visit = |at: usize, tailed: Tailed<'_>| match tailed {
            Tailed::Record(record) => lanes[at].queue.push_back(Incoming::new(record, who)),
            Tailed::Rewound => lanes[at].is_rewound = true,
            Tailed::Damaged(offset) => {
                warn!("a damaged batch at offset {offset} of {} is skipped", lanes[at].id.0.name())
            }
        };
        Ok(brokers.tail(cursors, visit).await?)
    }

    /// Whether every lane has either a record at hand or no more.
    pub fn is_decided(&self) -> bool {
        self.lanes.iter().zip(&self.cursors).all(|(lane, cursor)| cursor.is_at_end || !lane.queue.is_empty())
    }

    /// Whether the last fetch reached the end of every lane, and all of it has been taken.
    pub fn is_drained(&self) -> bool {
        self.lanes.iter().zip(&self.cursors).all(|(lane, cursor)| cursor.is_at_end && lane.queue.is_empty())
    }

    /// Passes over a record that we wrote, if it is the very next.
    pub fn pass(&mut self, id: (Topic, i32), offset: i64) -> bool {
        let mut lanes = self.lanes.iter().zip(&mut self.cursors);
        let next = lanes.find(|(lane, cursor)| lane.id == id && lane.queue.is_empty() && cursor.next == offset);
        next.map(|(_, cursor)| cursor.next += 1).is_some()
    }
}
