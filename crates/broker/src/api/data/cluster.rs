//! DescribeCluster (key 60) and DescribeLogDirs (key 35).

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::describe_log_dirs_response::*;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse, DescribeLogDirsRequest};

use super::{CLUSTER_OPERATIONS, operations, text};
use crate::api::{Call, Handle};
use crate::node::NODE_ID;

const BROKER_ENDPOINTS: i8 = 1;

impl Handle for DescribeClusterRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;

    async fn handle(self, call: &Call) -> DescribeClusterResponse {
        if self.endpoint_type != BROKER_ENDPOINTS {
            return DescribeClusterResponse::default()
                .with_error_code(ResponseError::MismatchedEndpointType.code())
                .with_error_message(Some(text("this is a broker, and there is no controller to connect to")));
        }
        let broker = DescribeClusterBroker::default()
            .with_broker_id(NODE_ID.into())
            .with_host(text(&call.node.host))
            .with_port(call.node.port.into());
        let allowed = operations(self.include_cluster_authorized_operations, CLUSTER_OPERATIONS);
        DescribeClusterResponse::default()
            .with_cluster_id(text(call.node.lock().store.cluster_id()))
            .with_controller_id(NODE_ID.into())
            .with_brokers(vec![broker])
            .with_cluster_authorized_operations(allowed)
    }
}

impl Handle for DescribeLogDirsRequest {
    /// Version 4 adds the size of the disk.
    const SERVED: RangeInclusive<i16> = 1..=3;

    async fn handle(self, call: &Call) -> DescribeLogDirsResponse {
        let asked: Option<HashSet<_>> = self.topics.as_ref().map(|topics| {
            topics.iter().flat_map(|t| t.partitions.iter().map(|&index| (t.topic.as_str(), index))).collect()
        });
        let store = &call.node.lock().store;
        let topics = store.topics().iter().map(|(name, topic)| {
            let wanted = |index| asked.as_ref().is_none_or(|asked| asked.contains(&(name.as_str(), index)));
            let partitions = (0..).zip(&topic.logs).filter(|&(index, _)| wanted(index)).map(|(index, log)| {
                DescribeLogDirsPartition::default().with_partition_index(index).with_partition_size(log.size() as i64)
            });
            DescribeLogDirsTopic::default().with_name(text(name).into()).with_partitions(partitions.collect())
        });
        let dir = DescribeLogDirsResult::default()
            .with_log_dir(text(store.dir().to_string_lossy()))
            .with_topics(topics.filter(|topic| !topic.partitions.is_empty()).collect());
        DescribeLogDirsResponse::default().with_results(vec![dir])
    }
}
