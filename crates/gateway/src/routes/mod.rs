//! What is known of who leads and coordinates what, for one tenant.
//!
//! It serves routing alone. Nothing in it is ever told to a client, whose rights only the brokers can judge.

#[cfg(test)]
mod tests;
mod topics;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hopline_cluster::Address;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataResponse;

use topics::Topics;
pub use topics::{Found, Leader, Topic, TopicKey};

/// Beyond this many of a kind, all are forgotten and looked up again. A longer name is looked up each time.
const COORDINATORS_MAX: usize = 50_000;
const COORDINATOR_KEY_BYTES_MAX: usize = 512;

/// The values are FindCoordinator's key types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coordinator {
    Group = 0,
    Transaction = 1,
}

#[derive(Default)]
pub struct Routes {
    table: Mutex<Table>,
    /// Held during a look-up of leaders, so that many clients who miss at once cause one.
    pub looking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Table {
    brokers: BTreeMap<i32, Address>,
    topics: Topics,
    coordinators: [HashMap<String, i32>; 2],
}

impl Routes {
    /// As last seen, in order.
    pub fn brokers(&self) -> Vec<i32> {
        self.table().brokers.keys().copied().collect()
    }

    pub fn address(&self, broker: i32) -> Option<Address> {
        self.table().brokers.get(&broker).cloned()
    }

    pub fn topic(&self, topic: &TopicKey) -> Option<Arc<Topic>> {
        self.table().topics.topic(topic)
    }

    /// For each topic, partition and the leader epoch that a client knows.
    pub fn leaders(&self, wanted: &[(TopicKey, i32, i32)], now: Instant) -> Vec<Found> {
        let table = self.table();
        wanted.iter().map(|(topic, partition, epoch)| table.topics.find(topic, *partition, *epoch, now)).collect()
    }

    pub fn coordinator(&self, kind: Coordinator, key: &str) -> Option<i32> {
        self.table().coordinators[kind as usize].get(key).copied()
    }

    /// Tells whether the brokers are others than before.
    pub fn learn(&self, metadata: &MetadataResponse, now: Instant) -> bool {
        let brokers = metadata.brokers.iter();
        let brokers = BTreeMap::from_iter(brokers.filter_map(|it| Some((it.node_id.0, address(&it.host, it.port)?))));
        let mut table = self.table();
        table.topics.learn(&metadata.topics, now);
        // A broker that has only just started may know of none.
        let is_new = !brokers.is_empty() && brokers != table.brokers;
        if is_new {
            table.brokers = brokers;
        }
        is_new
    }

    pub fn learn_broker(&self, id: i32, host: &str, port: i32) {
        self.table().brokers.extend(address(host, port).filter(|_| id >= 0).map(|address| (id, address)));
    }

    pub fn learn_coordinator(&self, kind: Coordinator, key: &str, broker: i32) {
        let known = &mut self.table().coordinators[kind as usize];
        if known.len() >= COORDINATORS_MAX {
            known.clear();
        }
        if key.len() <= COORDINATOR_KEY_BYTES_MAX {
            known.insert(key.to_owned(), broker);
        }
    }

    /// Takes the leader that a broker named in an error.
    pub fn hint(&self, topic: &TopicKey, partition: i32, leader: i32, epoch: i32) {
        self.table().topics.hint(topic, partition, leader, epoch);
    }

    pub fn evict(&self, topic: &TopicKey) {
        self.table().topics.doubt(topic);
    }

    pub fn evict_coordinator(&self, kind: Coordinator, key: &str) {
        self.table().coordinators[kind as usize].remove(key);
    }

    /// Evicts the topic if a broker's error code casts doubt on its route.
    pub fn heed(&self, topic: &TopicKey, error_code: i16) {
        if is_misrouted(error_code) {
            self.evict(topic);
        }
    }

    /// Evicts every route to a broker that has failed.
    pub fn suspect(&self, broker: i32) {
        let mut table = self.table();
        table.topics.doubt_broker(broker);
        table.coordinators.iter_mut().for_each(|known| known.retain(|_, own| *own != broker));
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a partition's error says that another broker may lead it.
pub fn is_misrouted(error_code: i16) -> bool {
    use ResponseError::*;
    matches!(
        ResponseError::try_from_code(error_code),
        Some(
            UnknownTopicOrPartition
                | LeaderNotAvailable
                | NotLeaderOrFollower
                | ReplicaNotAvailable
                | KafkaStorageError
                | FencedLeaderEpoch
                | UnknownLeaderEpoch
                | UnknownTopicId
                | InconsistentTopicId
        )
    )
}

fn address(host: &str, port: i32) -> Option<Address> {
    Some(Address { host: host.to_owned(), port: port.try_into().ok()? })
}
