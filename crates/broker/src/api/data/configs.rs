//! DescribeConfigs (key 32): only the configs that this broker honours. What is asked twice is answered once.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::*;
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::{outcome, text};
use crate::api::{Call, Handle};
use crate::node::NODE_ID;
use crate::store::{Defaults, Denied, Setting, Store, Topic, check_name};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

const FROM_TOPIC: i8 = 1;
const FROM_BROKER: i8 = 4;
const FROM_DEFAULT: i8 = 5;

impl Handle for DescribeConfigsRequest {
    const SERVED: RangeInclusive<i16> = 1..=4;

    async fn handle(self, call: &Call) -> DescribeConfigsResponse {
        let store = &call.node.lock().store;
        let mut seen = HashSet::new();
        let resources = self.resources.iter().filter(|r| seen.insert((r.resource_type, &r.resource_name)));
        let results = resources.map(|resource| {
            let settings = settings(store, resource);
            let (code, message) = outcome(&settings);
            let keys = resource.configuration_keys.as_deref().unwrap_or_default();
            let mut settings = settings.unwrap_or_default();
            settings.retain(|(_, setting)| keys.is_empty() || keys.iter().any(|key| key.as_str() == setting.name));
            let configs = settings.into_iter().map(|(source, setting)| {
                let (name, value) = (text(setting.name), Some(text(setting.value)));
                let itself = DescribeConfigsSynonym::default().with_name(name.clone()).with_value(value.clone());
                DescribeConfigsResourceResult::default()
                    .with_name(name)
                    .with_value(value)
                    .with_config_source(source)
                    .with_read_only(resource.resource_type == BROKER)
                    .with_synonyms(self.include_synonyms.then(|| itself.with_source(source)).into_iter().collect())
                    .with_config_type(setting.kind)
                    .with_documentation(None)
            });
            DescribeConfigsResult::default()
                .with_error_code(code)
                .with_error_message(message)
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone())
                .with_configs(configs.collect())
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }
}

pub fn source(topic: &Topic, setting: &Setting) -> i8 {
    if topic.configs.contains_key(setting.name) { FROM_TOPIC } else { FROM_DEFAULT }
}

/// Each with its source.
fn settings(store: &Store, resource: &DescribeConfigsResource) -> Result<Vec<(i8, Setting)>, Denied> {
    match (resource.resource_type, resource.resource_name.as_str()) {
        (TOPIC, name) => {
            check_name(name)?;
            let topic = store.topics().get(name).ok_or(ResponseError::UnknownTopicOrPartition)?;
            Ok(topic.settings().map(|setting| (source(topic, &setting), setting)).collect())
        }
        // The defaults that were set for the whole cluster while it ran.
        (BROKER, "") => Ok(Vec::new()),
        (BROKER, name) if name.parse() == Ok(NODE_ID) => {
            let Defaults { partitions, segment_bytes, retention_bytes } = store.defaults();
            let settings = [
                ("auto.create.topics.enable", "true".to_owned(), Setting::BOOLEAN),
                ("default.replication.factor", "1".to_owned(), Setting::INT),
                ("log.retention.bytes", retention_bytes.to_string(), Setting::LONG),
                ("log.segment.bytes", segment_bytes.to_string(), Setting::INT),
                ("num.partitions", partitions.to_string(), Setting::INT),
            ];
            Ok(settings.map(|(name, value, kind)| (FROM_BROKER, Setting { name, value, kind })).into())
        }
        _ => Err(Denied::new(ResponseError::InvalidRequest, format!("only topics and broker {NODE_ID} have configs"))),
    }
}
