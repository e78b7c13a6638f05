//! The group coordinator.

use bytes::Bytes;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{JoinGroupRequest, LeaveGroupRequest, OffsetCommitRequest, OffsetFetchRequest};

use super::{Raw, error_name, text};

/// A consumer that subscribes to nothing.
pub fn join_request(group: &str, member: &str) -> JoinGroupRequest {
    let subscription = Bytes::from_static(&[0, 0, 0, 0, 0, 0, 255, 255, 255, 255]);
    let protocol = JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata(subscription);
    let request = JoinGroupRequest::default().with_group_id(text(group)).with_member_id(text(member));
    let request = request.with_session_timeout_ms(300_000).with_rebalance_timeout_ms(300_000);
    request.with_protocol_type(text("consumer")).with_protocols(vec![protocol])
}

/// `by` is a member and its generation, or `("", -1)` from outside the group.
pub fn commit_request(group: &str, by: (&str, i32), topic: &str, offset: i64, metadata: &str) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let partitions = vec![partition.with_committed_metadata(Some(text(metadata)))];
    let topic = OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(partitions);
    let request = OffsetCommitRequest::default().with_group_id(text(group)).with_member_id(text(by.0));
    request.with_generation_id_or_member_epoch(by.1).with_topics(vec![topic])
}

impl Raw {
    pub fn commit(&mut self, group: &str, by: (&str, i32), topic: &str, offset: i64, metadata: &str) -> i16 {
        self.call(&commit_request(group, by, topic, offset, metadata), 7).topics[0].partitions[0].error_code
    }

    /// The offset, which is -1 if there is none, or the name of the error.
    pub fn committed(&mut self, group: &str, topic: &str, stable: bool) -> Result<i64, String> {
        let topic = OffsetFetchRequestTopic::default().with_name(text(topic)).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(Some(vec![topic]));
        let answer = self.call(&request.with_require_stable(stable), 7);
        if answer.error_code != 0 {
            return Err(error_name(answer.error_code));
        }
        let result = &answer.topics[0].partitions[0];
        if result.error_code == 0 { Ok(result.committed_offset) } else { Err(error_name(result.error_code)) }
    }

    pub fn leave(&mut self, group: &str, member: &str) -> i16 {
        self.call(&LeaveGroupRequest::default().with_group_id(text(group)).with_member_id(text(member)), 1).error_code
    }
}
