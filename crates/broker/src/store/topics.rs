//! Creating, growing and deleting topics.

use std::collections::BTreeMap;
use std::fs;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::catalog::new_id;
use super::error::At;
use super::rules::Rules;
use super::{Configs, Denied, Log, OFFSETS_TOPIC, Setting, Store, StoreError, TRANSACTIONS_TOPIC, files};

/// Of all topics together.
const PARTITIONS_MAX: usize = 10_000;

pub struct Topic {
    pub id: Uuid,
    pub configs: Configs,
    pub logs: Vec<Log>,
    pub(super) rules: Rules,
}

impl Topic {
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.rules.settings().into_iter()
    }
}

pub fn is_internal(topic: &str) -> bool {
    [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&topic)
}

impl Store {
    pub fn topics(&self) -> &BTreeMap<String, Topic> {
        &self.topics
    }

    /// The name of the topic with this id.
    pub fn topic_name(&self, id: Uuid) -> Option<&str> {
        self.topics.iter().find(|(_, topic)| topic.id == id).map(|(name, _)| name.as_str())
    }

    /// The topic as it would be, with no partitions yet. Changes nothing.
    pub fn plan_topic(&self, name: &str, partitions: i32, configs: Configs) -> Result<Topic, Denied> {
        check_name(name)?;
        if self.topics.contains_key(name) {
            return Err(Denied::new(ResponseError::TopicAlreadyExists, format!("Topic '{name}' already exists.")));
        }
        let plain = |byte| if byte == b'.' { b'_' } else { byte };
        if let Some(other) = self.topics.keys().find(|other| other.bytes().map(plain).eq(name.bytes().map(plain))) {
            let message = format!("Topic '{name}' collides with existing topic: {other}");
            return Err(Denied::new(ResponseError::InvalidTopicException, message));
        }
        self.check_room(name, 0, partitions)?;
        let rules = Rules::new(name, &configs, self.defaults)?;
        Ok(Topic { id: new_id(), configs, rules, logs: Vec::new() })
    }

    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: Configs) -> Result<&Topic, Denied> {
        let topic = self.plan_topic(name, partitions, configs)?;
        self.write(|store| {
            store.topics.insert(name.to_owned(), topic);
            store.grow(name, partitions as usize).inspect_err(|_| drop(store.topics.remove(name)))
        })?;
        Ok(&self.topics[name])
    }

    /// How many partitions the topic would gain. Changes nothing.
    pub fn plan_partitions(&self, name: &str, count: i32) -> Result<usize, Denied> {
        let present = self.user_topic(name)?.logs.len();
        self.check_room(name, present, count)?;
        Ok(count as usize - present)
    }

    pub fn create_partitions(&mut self, name: &str, count: i32) -> Result<(), Denied> {
        self.plan_partitions(name, count)?;
        Ok(self.write(|store| store.grow(name, count as usize))?)
    }

    /// Gives the id that the topic had.
    pub fn delete_topic(&mut self, name: &str) -> Result<Uuid, Denied> {
        let id = self.user_topic(name)?.id;
        self.write(|store| {
            let topic = store.topics.remove(name);
            let mut catalog = store.catalog();
            catalog.deleting = Some(name.to_owned());
            catalog.save(&store.dir)?;
            for log in topic.iter().flat_map(|topic| &topic.logs) {
                fs::remove_dir_all(&log.dir).at(&log.dir)?;
            }
            files::sync_dir(&store.dir)?;
            // A new topic of this name must not inherit the starts.
            store.write_checkpoints()?;
            store.catalog().save(&store.dir)
        })?;
        Ok(id)
    }

    pub(super) fn grow(&mut self, name: &str, count: usize) -> Result<(), StoreError> {
        let topic = self.topics.get_mut(name).expect("the caller has the topic");
        for index in topic.logs.len()..count {
            let dir = self.dir.join(format!("{name}-{index}"));
            fs::create_dir(&dir).at(&dir)?;
            topic.logs.push(Log::open(dir, topic.id, topic.rules, 0)?);
        }
        self.catalog().save(&self.dir)
    }

    /// A topic that clients may change.
    fn user_topic(&self, name: &str) -> Result<&Topic, Denied> {
        if is_internal(name) {
            return Err(Denied::new(ResponseError::InvalidRequest, format!("{name} is internal, and cannot change")));
        }
        Ok(self.topics.get(name).ok_or(ResponseError::UnknownTopicOrPartition)?)
    }

    fn check_room(&self, name: &str, present: usize, count: i32) -> Result<(), Denied> {
        let Some(added @ 1..) = usize::try_from(count).ok().and_then(|count| count.checked_sub(present)) else {
            let message = format!("the number of partitions must be above {present}");
            return Err(Denied::new(ResponseError::InvalidPartitions, message));
        };
        if self.topics.values().map(|topic| topic.logs.len()).sum::<usize>() + added > PARTITIONS_MAX {
            let message = format!("this broker holds at most {PARTITIONS_MAX} partitions; delete some topics");
            return Err(Denied::new(ResponseError::PolicyViolation, message));
        }
        // Some file systems take Orders-0 for orders-0.
        let mut dirs = (present..present + added).map(|index| self.dir.join(format!("{name}-{index}")));
        dirs.find(|dir| dir.exists()).map_or(Ok(()), |dir| {
            let message = format!("{} is in the way; choose another name", dir.display());
            Err(Denied::new(ResponseError::InvalidTopicException, message))
        })
    }
}

/// Kafka's rule, which also keeps a name from leaving the directory.
pub fn check_name(name: &str) -> Result<(), Denied> {
    if hopline_wire::is_topic_name(name) && name != "__cluster_metadata" {
        return Ok(());
    }
    let message = format!("a topic's name is 1 to 249 ASCII letters, digits, '.', '_' or '-', and cannot be '{name}'");
    Err(Denied::new(ResponseError::InvalidTopicException, message))
}
