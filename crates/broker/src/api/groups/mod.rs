//! The requests about classic groups and their offsets.

mod admin;
mod find_coordinator;
mod join_group;
mod members;
mod offset_commit;
mod offset_fetch;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DescribeGroupsRequest, FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest,
    LeaveGroupRequest, ListGroupsRequest, OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest,
    SyncGroupRequest, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::Api;
use crate::groups::{Answer, Identity};
use crate::journal::Outcome;

pub const APIS: &[Api] = &[
    Api::of::<FindCoordinatorRequest>(),
    Api::of::<JoinGroupRequest>(),
    Api::of::<SyncGroupRequest>(),
    Api::of::<HeartbeatRequest>(),
    Api::of::<LeaveGroupRequest>(),
    Api::of::<OffsetCommitRequest>(),
    Api::of::<TxnOffsetCommitRequest>(),
    Api::of::<OffsetFetchRequest>(),
    Api::of::<OffsetDeleteRequest>(),
    Api::of::<ListGroupsRequest>(),
    Api::of::<DescribeGroupsRequest>(),
    Api::of::<DeleteGroupsRequest>(),
];

fn identity<'a>(member_id: &'a StrBytes, instance_id: &'a Option<StrBytes>) -> Identity<'a> {
    Identity { member_id, instance_id: instance_id.as_deref() }
}

/// No answer comes if the group could not be written.
async fn wait<T>(answer: Outcome<Answer<T>>) -> Outcome<T> {
    answer?.await.unwrap_or(Err(ResponseError::CoordinatorNotAvailable))
}
