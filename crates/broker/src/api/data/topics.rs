//! CreateTopics (key 19), DeleteTopics (key 20) and CreatePartitions (key 37). Each is done before it is answered.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use kafka_protocol::ResponseError::{self, InvalidReplicaAssignment, InvalidRequest};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::configs::source;
use super::{outcome, text};
use crate::api::{Call, Handle};
use crate::node::{NODE_ID, State};
use crate::store::{Configs, Denied, Store, Topic};

impl Handle for CreateTopicsRequest {
    const SERVED: RangeInclusive<i16> = 2..=7;

    async fn handle(self, call: &Call) -> CreateTopicsResponse {
        let store = &mut call.node.lock().store;
        let (mut seen, mut answered) = (HashSet::new(), HashSet::new());
        let repeated: HashSet<_> = self.topics.iter().map(|t| &t.name).filter(|name| !seen.insert(*name)).collect();
        let topics = self.topics.iter().filter(|asked| answered.insert(&asked.name)).map(|asked| {
            let created = match repeated.contains(&asked.name) {
                true => Err(Denied::new(InvalidRequest, "the request names this topic more than once")),
                false => create(store, asked, self.validate_only),
            };
            let (code, message) = outcome(&created);
            created.unwrap_or_default().with_name(asked.name.clone()).with_error_code(code).with_error_message(message)
        });
        CreateTopicsResponse::default().with_topics(topics.collect())
    }
}

fn create(store: &mut Store, asked: &CreatableTopic, validate_only: bool) -> Result<CreatableTopicResult, Denied> {
    let mut configs = Configs::new();
    for config in &asked.configs {
        let null = || Denied::new(ResponseError::InvalidConfig, format!("{} has no value", config.name));
        configs.insert(config.name.to_string(), config.value.as_ref().ok_or_else(null)?.to_string());
    }
    let partitions = partition_count(asked, store.defaults().partitions)?;
    let planned = store.plan_topic(&asked.name, partitions, configs.clone())?;
    if ![-1, 1].contains(&asked.replication_factor) {
        let message = "this broker is one node; give a replication factor of 1";
        return Err(Denied::new(ResponseError::InvalidReplicationFactor, message));
    }
    let topic: &Topic = if validate_only { &planned } else { store.create_topic(&asked.name, partitions, configs)? };
    let configs = topic.settings().map(|setting| {
        CreatableTopicConfigs::default()
            .with_name(text(setting.name))
            .with_config_source(source(topic, &setting))
            .with_value(Some(text(setting.value)))
    });
    Ok(CreatableTopicResult::default()
        .with_topic_id(if validate_only { Uuid::nil() } else { topic.id })
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(Some(configs.collect())))
}

fn partition_count(asked: &CreatableTopic, default: u16) -> Result<i32, Denied> {
    if asked.assignments.is_empty() {
        return Ok(if asked.num_partitions == -1 { default.into() } else { asked.num_partitions });
    }
    if (asked.num_partitions, asked.replication_factor) != (-1, -1) {
        return Err(Denied::new(InvalidRequest, "give either assignments, or partitions and a replication factor"));
    }
    let count = asked.assignments.len() as i32;
    let indexes: HashSet<_> = asked.assignments.iter().map(|assignment| assignment.partition_index).collect();
    if !(0..count).all(|index| indexes.contains(&index)) {
        return Err(Denied::new(InvalidReplicaAssignment, "partitions are numbered from 0, with no gap"));
    }
    asked.assignments.iter().try_for_each(|assignment| check_replicas(&assignment.broker_ids))?;
    Ok(count)
}

fn check_replicas(brokers: &[BrokerId]) -> Result<(), Denied> {
    let denied = || Denied::new(InvalidReplicaAssignment, format!("the only broker is {NODE_ID}"));
    (brokers == [BrokerId(NODE_ID)]).then_some(()).ok_or_else(denied)
}

impl Handle for DeleteTopicsRequest {
    const SERVED: RangeInclusive<i16> = 1..=6;

    async fn handle(self, call: &Call) -> DeleteTopicsResponse {
        let state = &mut *call.node.lock();
        let by_name = self.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
        let asked = by_name.chain(self.topics.into_iter().map(|topic| (topic.name, topic.topic_id)));
        let results = asked.map(|(name, id)| {
            let name = name.or_else(|| state.store.topic_name(id).map(|name| text(name).into()));
            let deleted = name.as_ref().map_or(Err(ResponseError::UnknownTopicId.into()), |name| delete(state, name));
            let (code, message) = outcome(&deleted);
            DeletableTopicResult::default()
                .with_name(name)
                .with_topic_id(deleted.unwrap_or(id))
                .with_error_code(code)
                .with_error_message(message)
        });
        DeleteTopicsResponse::default().with_responses(results.collect())
    }
}

fn delete(State { store, groups, .. }: &mut State, name: &str) -> Result<Uuid, Denied> {
    // The topic goes first, so that a crash never leaves it without its offsets. A start drops those that are left.
    let id = store.delete_topic(name)?;
    groups.topic_deleted(store, name, clock_ms())?;
    Ok(id)
}

impl Handle for CreatePartitionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;

    async fn handle(self, call: &Call) -> CreatePartitionsResponse {
        let store = &mut call.node.lock().store;
        let results = self.topics.iter().map(|asked| {
            let (code, message) = outcome(&grow(store, asked, self.validate_only));
            CreatePartitionsTopicResult::default()
                .with_name(asked.name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        CreatePartitionsResponse::default().with_results(results.collect())
    }
}

fn grow(store: &mut Store, asked: &CreatePartitionsTopic, validate_only: bool) -> Result<(), Denied> {
    let added = store.plan_partitions(&asked.name, asked.count)?;
    if let Some(assignments) = &asked.assignments {
        if assignments.len() != added {
            return Err(Denied::new(InvalidReplicaAssignment, format!("give {added} assignments, or none")));
        }
        assignments.iter().try_for_each(|assignment| check_replicas(&assignment.broker_ids))?;
    }
    if validate_only { Ok(()) } else { store.create_partitions(&asked.name, asked.count) }
}
