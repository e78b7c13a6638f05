//! ListGroups (key 16), DescribeGroups (key 15) and DeleteGroups (key 42). A group named twice is answered once.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, GroupId,
    ListGroupsRequest, ListGroupsResponse,
};
use kafka_protocol::protocol::StrBytes;

use crate::api::{Call, Handle};
use crate::groups::{Group, Phase};
use crate::journal::code;
use crate::node::State;

const TYPE: &str = "classic";
const GROUP_NOT_FOUND_SINCE: i16 = 6;
/// A bit for each of Read, Delete, Describe, DescribeConfigs and AlterConfigs: all that a group allows.
const OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

impl Handle for ListGroupsRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn handle(self, call: &Call) -> ListGroupsResponse {
        let filter = |names: &[StrBytes]| HashSet::from_iter(names.iter().map(|name| name.trim().to_lowercase()));
        let (states, types) = (filter(&self.states_filter), filter(&self.types_filter));
        let passes = |filter: &HashSet<String>, name: &str| filter.is_empty() || filter.contains(&name.to_lowercase());
        let state = call.node.lock();
        let groups = state.groups.iter().filter(|(_, g)| passes(&states, g.phase.name()) && passes(&types, TYPE));
        let listed = groups.map(|(id, group)| {
            ListedGroup::default()
                .with_group_id(GroupId(id.clone().into()))
                .with_protocol_type(group.protocol_type.clone().into())
                .with_group_state(group.phase.name().into())
                .with_group_type(TYPE.into())
        });
        ListGroupsResponse::default().with_groups(listed.collect())
    }
}

impl Handle for DescribeGroupsRequest {
    const SERVED: RangeInclusive<i16> = 0..=6;

    async fn handle(self, call: &Call) -> DescribeGroupsResponse {
        let state = call.node.lock();
        let groups = distinct(self.groups).map(|id| {
            let dead = DescribedGroup::default().with_group_state("Dead".into());
            let mut described = match state.groups.get(&id) {
                Some(group) => describe(group),
                None if call.version < GROUP_NOT_FOUND_SINCE => dead,
                None => dead
                    .with_error_code(ResponseError::GroupIdNotFound.code())
                    .with_error_message(Some(format!("Group {} not found.", id.as_str()).into())),
            };
            if self.include_authorized_operations && described.error_code == 0 {
                described.authorized_operations = OPERATIONS;
            }
            described.with_group_id(id)
        });
        DescribeGroupsResponse::default().with_groups(groups.collect())
    }
}

/// The protocol, and what members say in it, are told only of a stable group.
fn describe(group: &Group) -> DescribedGroup {
    let stable = group.phase == Phase::Stable;
    let members = group.members.iter().map(|member| {
        let described = DescribedGroupMember::default()
            .with_member_id(member.id.clone().into())
            .with_group_instance_id(member.instance_id.clone().map(Into::into))
            .with_client_id(member.client_id.clone().into())
            .with_client_host(member.client_host.clone().into());
        if !stable {
            return described;
        }
        described
            .with_member_metadata(member.metadata(&group.protocol))
            .with_member_assignment(member.assignment.clone())
    });
    DescribedGroup::default()
        .with_group_state(group.phase.name().into())
        .with_protocol_type(group.protocol_type.clone().into())
        .with_protocol_data(if stable { group.protocol.clone().into() } else { StrBytes::default() })
        .with_members(members.collect())
}

impl Handle for DeleteGroupsRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;

    async fn handle(self, call: &Call) -> DeleteGroupsResponse {
        let State { store, groups, .. } = &mut *call.node.lock();
        let results = distinct(self.groups_names).map(|id| {
            let outcome = groups.delete(store, &id, clock_ms());
            DeletableGroupResult::default().with_group_id(id).with_error_code(code(&outcome))
        });
        DeleteGroupsResponse::default().with_results(results.collect())
    }
}

fn distinct(ids: Vec<GroupId>) -> impl Iterator<Item = GroupId> {
    let mut seen = HashSet::new();
    ids.into_iter().filter(move |id| seen.insert(id.clone()))
}
