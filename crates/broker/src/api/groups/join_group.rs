//! JoinGroup (key 11) and SyncGroup (key 14), whose answers wait for the other members.

use std::ops::RangeInclusive;

use bytes::Bytes;
use hopline_runtime::clock_ms;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse};
use uuid::Uuid;

use super::{identity, wait};
use crate::api::{Call, Handle};
use crate::groups::{Join, Joined, Protocol, Sync};
use crate::node::State;

const REBALANCE_TIMEOUT_SINCE: i16 = 1;
const MEMBER_ID_REQUIRED_SINCE: i16 = 4;
const NULL_PROTOCOL_SINCE: i16 = 7;
const SKIP_ASSIGNMENT_SINCE: i16 = 9;

impl Handle for JoinGroupRequest {
    const SERVED: RangeInclusive<i16> = 0..=9;

    async fn handle(self, call: &Call) -> JoinGroupResponse {
        // A copy, since a slice would keep the whole request in memory.
        let protocol = |p: &JoinGroupRequestProtocol| Protocol {
            name: p.name.to_string(),
            metadata: Bytes::copy_from_slice(&p.metadata),
        };
        let has_rebalance_timeout = call.version >= REBALANCE_TIMEOUT_SINCE;
        let join = Join {
            who: identity(&self.member_id, &self.group_instance_id),
            nonce: Uuid::new_v4().to_string(),
            client_id: &call.client_id,
            client_host: format!("/{}", call.peer.ip()),
            session_timeout_ms: self.session_timeout_ms,
            rebalance_timeout_ms: if has_rebalance_timeout {
                self.rebalance_timeout_ms
            } else {
                self.session_timeout_ms
            },
            protocol_type: &self.protocol_type,
            protocols: self.protocols.iter().map(protocol).collect(),
            takes_name: call.version >= MEMBER_ID_REQUIRED_SINCE,
            skips_assignment: call.version >= SKIP_ASSIGNMENT_SINCE,
        };
        let answer = {
            let State { store, groups, .. } = &mut *call.node.lock();
            groups.join(store, &self.group_id, join, clock_ms())
        };
        let response = JoinGroupResponse::default();
        let (error, member_id) = match wait(answer).await {
            Ok(Joined::Member { member_id, generation, protocol_type, protocol, leader, members, skip_assignment }) => {
                return response
                    .with_member_id(member_id.into())
                    .with_generation_id(generation)
                    .with_protocol_type(Some(protocol_type.into()))
                    .with_protocol_name(Some(protocol.into()))
                    .with_leader(leader.into())
                    .with_members(members.into_iter().map(member).collect())
                    .with_skip_assignment(skip_assignment);
            }
            Ok(Joined::Named(member_id)) => (ResponseError::MemberIdRequired, member_id.into()),
            Err(error) => (error, self.member_id),
        };
        let no_protocol = (call.version < NULL_PROTOCOL_SINCE).then(Default::default);
        response.with_error_code(error.code()).with_member_id(member_id).with_protocol_name(no_protocol)
    }
}

fn member((id, instance_id, metadata): (String, Option<String>, Bytes)) -> JoinGroupResponseMember {
    let member = JoinGroupResponseMember::default().with_member_id(id.into());
    member.with_group_instance_id(instance_id.map(Into::into)).with_metadata(metadata)
}

impl Handle for SyncGroupRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn handle(self, call: &Call) -> SyncGroupResponse {
        let sync = Sync {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id,
            protocol_type: self.protocol_type.as_deref(),
            protocol: self.protocol_name.as_deref(),
            assignments: self.assignments.iter().map(|a| (a.member_id.as_str(), &a.assignment[..])).collect(),
        };
        let answer = {
            let State { store, groups, .. } = &mut *call.node.lock();
            groups.sync(store, &self.group_id, sync, clock_ms())
        };
        match wait(answer).await {
            Ok(synced) => SyncGroupResponse::default()
                .with_protocol_type(Some(synced.protocol_type.into()))
                .with_protocol_name(Some(synced.protocol.into()))
                .with_assignment(synced.assignment),
            Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
        }
    }
}
