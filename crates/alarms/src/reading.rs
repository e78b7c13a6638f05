//! Follows JAWS topics, a queue for each partition.

use std::collections::VecDeque;
use std::sync::Arc;

use hopline_cluster::{Brokers, Cursor, Tailed};
use tracing::warn;

use crate::Error;
use crate::jaws::{Incoming, Names, Topic, Who};
use crate::site::Site;

pub struct Reader {
    pub lanes: Vec<Lane>,
    cursors: Vec<Cursor>,
    who: Arc<Who>,
}

pub struct Lane {
    pub id: (Topic, i32),
    /// Its topic's, on the cluster.
    name: String,
    /// At most one fetch.
    pub queue: VecDeque<Incoming>,
    /// Its topic was made anew, and is read from its start.
    pub is_rewound: bool,
    /// Batches that were passed over, until its reader takes the count.
    pub damaged: usize,
}

impl Lane {
    pub fn new(id: (Topic, i32), names: &Names) -> Lane {
        Lane { id, name: names.of(id.0), queue: VecDeque::new(), is_rewound: false, damaged: 0 }
    }

    /// `who` is as for [`Incoming::new`].
    pub fn take(&mut self, tailed: Tailed<'_>, who: &mut Arc<Who>) {
        match tailed {
            Tailed::Record(record) => self.queue.push_back(Incoming::new(record, who)),
            Tailed::Rewound => self.is_rewound = true,
            Tailed::Damaged(offset) => {
                self.damaged += 1;
                warn!("a damaged batch at offset {offset} of {}-{} is skipped", self.name, self.id.1);
            }
        }
    }
}

impl Reader {
    pub fn new(site: &Site, topics: &[Topic], start: impl Fn((Topic, i32)) -> i64) -> Reader {
        let ids = topics.iter().flat_map(|topic| (0..site.partitions(*topic)).map(|partition| (*topic, partition)));
        let lanes = Vec::from_iter(ids.map(|id| Lane::new(id, &site.names)));
        let cursors = lanes.iter().map(|lane| Cursor::new(&lane.name, lane.id.1, start(lane.id))).collect();
        Reader { lanes, cursors, who: Arc::default() }
    }

    /// Fetches for every lane whose queue is empty, without waiting for new records.
    pub async fn fill(&mut self, brokers: &Brokers) -> Result<(), Error> {
        let Reader { lanes, cursors, who } = self;
        cursors.iter_mut().zip(&*lanes).for_each(|(cursor, lane)| cursor.is_wanted = lane.queue.is_empty());
        Ok(brokers.tail(cursors, |at, tailed| lanes[at].take(tailed, who)).await?)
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
