//! Heartbeat (key 12) and LeaveGroup (key 13).

use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse, LeaveGroupRequest, LeaveGroupResponse};

use super::identity;
use crate::api::{Call, Handle};
use crate::journal::code;
use crate::node::State;

const MANY_LEAVE_SINCE: i16 = 3;

impl Handle for HeartbeatRequest {
    const SERVED: RangeInclusive<i16> = 0..=4;

    async fn handle(self, call: &Call) -> HeartbeatResponse {
        let who = identity(&self.member_id, &self.group_instance_id);
        let outcome = call.node.lock().groups.heartbeat(&self.group_id, who, self.generation_id, clock_ms());
        HeartbeatResponse::default().with_error_code(code(&outcome))
    }
}

impl Handle for LeaveGroupRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn handle(self, call: &Call) -> LeaveGroupResponse {
        let many = call.version >= MANY_LEAVE_SINCE;
        let members = if many { self.members } else { vec![MemberIdentity::default().with_member_id(self.member_id)] };
        let who: Vec<_> = members.iter().map(|m| identity(&m.member_id, &m.group_instance_id)).collect();
        let State { store, groups, .. } = &mut *call.node.lock();
        let response = LeaveGroupResponse::default();
        match groups.leave(store, &self.group_id, &who, clock_ms()) {
            Ok(outcomes) if many => {
                let answers = members.into_iter().zip(outcomes).map(|(member, outcome)| {
                    let answer = MemberResponse::default().with_member_id(member.member_id);
                    answer.with_group_instance_id(member.group_instance_id).with_error_code(code(&outcome))
                });
                response.with_members(answers.collect())
            }
            Ok(outcomes) => response.with_error_code(outcomes.first().map_or(0, code)),
            Err(error) => response.with_error_code(error.code()),
        }
    }
}
