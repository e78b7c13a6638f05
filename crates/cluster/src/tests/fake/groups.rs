//! The scripted brokers as group coordinators.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;

use super::{State, code, name};

impl State {
    pub fn list_groups(&self, node: i32) -> ListGroupsResponse {
        let ours = self.groups.iter().filter(|(_, group)| group.coordinator == node);
        let groups = ours.map(|(id, group)| {
            list_groups_response::ListedGroup::default()
                .with_group_id(GroupId(id.clone().into()))
                .with_group_type(group.types.0.into())
                .with_protocol_type(group.types.1.into())
                .with_group_state(if group.members > 0 { "Stable" } else { "Empty" }.into())
        });
        ListGroupsResponse::default().with_groups(groups.collect())
    }

    pub fn describe_groups(&self, node: i32, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
        let groups = request.groups.into_iter().map(|id| {
            let group = self.groups.get(id.as_str());
            // The first broker coordinates those that do not exist.
            let is_elsewhere = group.map_or(0, |group| group.coordinator) != node;
            let error = group.and_then(|group| group.error).or(is_elsewhere.then_some(ResponseError::NotCoordinator));
            describe_groups_response::DescribedGroup::default()
                .with_group_id(id)
                .with_error_code(code(error))
                .with_group_state(if group.is_some() { "Stable" } else { "Dead" }.into())
                .with_members(vec![Default::default(); group.map_or(0, |group| group.members)])
        });
        DescribeGroupsResponse::default().with_groups(groups.collect())
    }

    pub fn group_offsets(&self, request: OffsetFetchRequest, version: i16) -> OffsetFetchResponse {
        use offset_fetch_response::*;
        if version < 8 {
            let group = &self.groups[request.group_id.as_str()];
            let topics = group.offsets.iter().map(|&(topic, offset)| {
                let partition = OffsetFetchResponsePartition::default().with_committed_offset(offset);
                OffsetFetchResponseTopic::default().with_name(name(topic)).with_partitions(vec![partition])
            });
            return OffsetFetchResponse::default().with_topics(topics.collect()).with_error_code(code(group.error));
        }
        let groups = request.groups.into_iter().map(|asked| {
            let group = &self.groups[asked.group_id.as_str()];
            let topics = group.offsets.iter().map(|&(topic, offset)| {
                let partition = OffsetFetchResponsePartitions::default().with_committed_offset(offset);
                OffsetFetchResponseTopics::default().with_name(name(topic)).with_partitions(vec![partition])
            });
            OffsetFetchResponseGroup::default()
                .with_group_id(asked.group_id)
                .with_topics(topics.collect())
                .with_error_code(code(group.error))
        });
        OffsetFetchResponse::default().with_groups(groups.collect())
    }
}
