//! The leaders of partitions, by topic name and id. Within one id, a partition never moves to a lower epoch.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

/// A producer with acks=0 is told of no error, so routes also age.
const FRESH_FOR: Duration = Duration::from_secs(30);
const KEPT_FOR: Duration = Duration::from_secs(600);

/// How a request names a topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TopicKey {
    Name(TopicName),
    Id(Uuid),
}

impl TopicKey {
    pub fn new(name: &TopicName, id: Uuid) -> TopicKey {
        if id.is_nil() { TopicKey::Name(name.clone()) } else { TopicKey::Id(id) }
    }

    pub fn named(name: &str) -> TopicKey {
        TopicKey::Name(copy(name))
    }

    /// One that does not hold on to the frame that it was read from.
    pub fn owned(&self) -> TopicKey {
        match self {
            TopicKey::Name(name) => TopicKey::named(name),
            TopicKey::Id(id) => TopicKey::Id(*id),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Topic {
    pub name: TopicName,
    /// Nil if the brokers have no ids.
    pub id: Uuid,
    pub is_internal: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub broker: i32,
    pub topic: Arc<Topic>,
}

pub struct Found {
    /// Or the error code for a client.
    pub leader: Result<Leader, i16>,
    /// If not, a look-up may know better.
    pub is_sure: bool,
}

#[derive(Default)]
pub struct Topics {
    by_name: HashMap<TopicName, Entry>,
    names: HashMap<Uuid, TopicName>,
    swept: Option<Instant>,
}

struct Entry {
    topic: Arc<Topic>,
    /// Each partition's leader and epoch.
    partitions: Vec<(i32, i32)>,
    seen: Instant,
    /// It is kept all the same, for its epochs, and for when no broker answers a look-up.
    is_doubted: bool,
}

impl Topics {
    pub fn topic(&self, key: &TopicKey) -> Option<Arc<Topic>> {
        self.entry(key).map(|entry| entry.topic.clone())
    }

    pub fn find(&self, key: &TopicKey, partition: i32, client_epoch: i32, now: Instant) -> Found {
        let none = |error: ResponseError| Found { leader: Err(error.code()), is_sure: false };
        let Some(entry) = self.entry(key) else { return none(ResponseError::NotLeaderOrFollower) };
        match entry.partitions.get(partition as usize) {
            None => none(ResponseError::UnknownTopicOrPartition),
            Some((..0, _)) => none(ResponseError::NotLeaderOrFollower),
            Some(&(broker, epoch)) => Found {
                leader: Ok(Leader { broker, topic: entry.topic.clone() }),
                is_sure: !entry.is_doubted && now < entry.seen + FRESH_FOR && (epoch < 0 || client_epoch <= epoch),
            },
        }
    }

    pub fn learn(&mut self, topics: &[MetadataResponseTopic], now: Instant) {
        if self.swept.is_none_or(|swept| now > swept + KEPT_FOR) {
            self.swept = Some(now);
            self.by_name.retain(|_, entry| now < entry.seen + KEPT_FOR);
            self.names.retain(|_, name| self.by_name.contains_key(name));
        }
        for topic in topics {
            match (ResponseError::try_from_code(topic.error_code), &topic.name) {
                (None, Some(name)) => self.put(name, topic, now),
                (Some(ResponseError::UnknownTopicId), _) => self.remove(&TopicKey::Id(topic.topic_id)),
                (Some(ResponseError::UnknownTopicOrPartition), Some(name)) => {
                    self.remove(&TopicKey::Name(name.clone()))
                }
                _ => {}
            }
        }
    }

    fn put(&mut self, name: &str, topic: &MetadataResponseTopic, now: Instant) {
        let (name, id) = (copy(name), topic.topic_id);
        let mut partitions = vec![(-1, -1); topic.partitions.len()];
        for partition in &topic.partitions {
            if let Some(place) = partitions.get_mut(partition.partition_index as usize) {
                *place = (partition.leader_id.0, partition.leader_epoch);
            }
        }
        match self.by_name.get_mut(&name) {
            // From a client's Metadata of an old version, which cannot tell whether this is the same topic.
            Some(old) if id.is_nil() && !old.topic.id.is_nil() => {
                return old.is_doubted |= !old.partitions.iter().map(|it| it.0).eq(partitions.iter().map(|it| it.0));
            }
            // The broker that answered may be behind.
            Some(old) if !id.is_nil() && old.topic.id == id => {
                partitions.resize(partitions.len().max(old.partitions.len()), (-1, -1));
                partitions
                    .iter_mut()
                    .zip(&old.partitions)
                    .filter(|(new, old)| new.1 < old.1)
                    .for_each(|it| *it.0 = *it.1);
            }
            Some(old) => drop(self.names.remove(&old.topic.id)),
            None => {}
        }
        if !id.is_nil() {
            self.names.insert(id, name.clone());
        }
        let topic = Arc::new(Topic { name: name.clone(), id, is_internal: topic.is_internal });
        self.by_name.insert(name, Entry { topic, partitions, seen: now, is_doubted: false });
    }

    pub fn hint(&mut self, key: &TopicKey, partition: i32, leader: i32, epoch: i32) {
        let place = self.entry_mut(key).and_then(|entry| entry.partitions.get_mut(partition as usize));
        if let Some(place) = place.filter(|place| leader >= 0 && epoch > place.1) {
            *place = (leader, epoch);
        }
    }

    pub fn doubt(&mut self, key: &TopicKey) {
        self.entry_mut(key).into_iter().for_each(|entry| entry.is_doubted = true);
    }

    pub fn doubt_broker(&mut self, broker: i32) {
        for entry in self.by_name.values_mut() {
            entry.is_doubted = entry.is_doubted || entry.partitions.iter().any(|(leader, _)| *leader == broker);
        }
    }

    fn remove(&mut self, key: &TopicKey) {
        if let Some(topic) = self.topic(key) {
            self.by_name.remove(&topic.name);
            self.names.remove(&topic.id);
        }
    }

    fn entry(&self, key: &TopicKey) -> Option<&Entry> {
        match key {
            TopicKey::Name(name) => self.by_name.get(name),
            TopicKey::Id(id) => self.by_name.get(self.names.get(id)?),
        }
    }

    fn entry_mut(&mut self, key: &TopicKey) -> Option<&mut Entry> {
        match key {
            TopicKey::Name(name) => self.by_name.get_mut(name),
            TopicKey::Id(id) => self.by_name.get_mut(self.names.get(id)?),
        }
    }
}

fn copy(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.to_owned()))
}
