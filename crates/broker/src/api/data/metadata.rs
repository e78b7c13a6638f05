//! Metadata (key 3), which also creates the topics that it names, if the client allows that.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::*;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};

use super::{CLUSTER_OPERATIONS, TOPIC_OPERATIONS, operations, text};
use crate::api::{Call, Handle};
use crate::node::NODE_ID;
use crate::store::{Configs, LEADER_EPOCH, Store, Topic, check_name, is_internal};

impl Handle for MetadataRequest {
    const SERVED: RangeInclusive<i16> = 0..=13;

    async fn handle(self, call: &Call) -> MetadataResponse {
        let store = &mut call.node.lock().store;
        let mut topics: Vec<_> = match &self.topics {
            // Version 0 has no null, and asks for all with an empty list.
            Some(asked) if call.version > 0 || !asked.is_empty() => {
                let mut seen = HashSet::new();
                let asked = asked.iter().filter(|asked| seen.insert((&asked.name, asked.topic_id)));
                asked.map(|asked| look_up(store, asked, self.allow_auto_topic_creation, call.version)).collect()
            }
            _ => store.topics().iter().map(|(name, topic)| describe(name, topic)).collect(),
        };
        for topic in &mut topics {
            topic.topic_authorized_operations = operations(self.include_topic_authorized_operations, TOPIC_OPERATIONS);
        }
        let broker = MetadataResponseBroker::default()
            .with_node_id(NODE_ID.into())
            .with_host(text(&call.node.host))
            .with_port(call.node.port.into());
        let allowed = operations(self.include_cluster_authorized_operations, CLUSTER_OPERATIONS);
        MetadataResponse::default()
            .with_brokers(vec![broker])
            .with_cluster_id(Some(text(store.cluster_id())))
            .with_controller_id(NODE_ID.into())
            .with_topics(topics)
            .with_cluster_authorized_operations(allowed)
    }
}

fn look_up(store: &mut Store, asked: &MetadataRequestTopic, create: bool, version: i16) -> MetadataResponseTopic {
    let found = match &asked.name {
        Some(name) if asked.topic_id.is_nil() => by_name(store, name, create),
        _ if version < 12 => Err(ResponseError::InvalidRequest),
        _ => {
            let name = store.topic_name(asked.topic_id).ok_or(ResponseError::UnknownTopicId);
            name.map(|name| describe(name, &store.topics()[name]))
        }
    };
    found.unwrap_or_else(|error| {
        let name = asked.name.clone().or((version < 12).then(Default::default));
        MetadataResponseTopic::default().with_error_code(error.code()).with_name(name).with_topic_id(asked.topic_id)
    })
}

fn by_name(store: &mut Store, name: &str, create: bool) -> Result<MetadataResponseTopic, ResponseError> {
    if let Some(topic) = store.topics().get(name) {
        return Ok(describe(name, topic));
    }
    check_name(name).map_err(|denied| denied.error)?;
    if !create {
        return Err(ResponseError::UnknownTopicOrPartition);
    }
    let created = store.create_topic(name, store.defaults().partitions.into(), Configs::new());
    created.map(|topic| describe(name, topic)).map_err(|denied| denied.error)
}

fn describe(name: &str, topic: &Topic) -> MetadataResponseTopic {
    let partition = |index| {
        MetadataResponsePartition::default()
            .with_partition_index(index as i32)
            .with_leader_id(NODE_ID.into())
            .with_leader_epoch(LEADER_EPOCH)
            .with_replica_nodes(vec![NODE_ID.into()])
            .with_isr_nodes(vec![NODE_ID.into()])
    };
    MetadataResponseTopic::default()
        .with_name(Some(text(name).into()))
        .with_topic_id(topic.id)
        .with_is_internal(is_internal(name))
        .with_partitions((0..topic.logs.len()).map(partition).collect())
}
