//! OffsetCommit (key 8), TxnOffsetCommit (key 28) and OffsetDelete (key 47).

use std::ops::RangeInclusive;

use hopline_runtime::clock_ms;
use hopline_segment::internal::OffsetValue;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
};

use super::identity;
use crate::api::{Call, Handle};
use crate::groups::Commit;
use crate::journal::code;
use crate::node::State;
use crate::store::{OFFSETS_TOPIC, Producer};

const GROUP_NOT_FOUND_SINCE: i16 = 9;

/// The offsets of a request. The two commits have the same fields, in types that share no trait.
macro_rules! offsets {
    ($request:expr, $now_ms:expr) => {
        Vec::from_iter($request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|p| {
                let (offset, leader_epoch) = (p.committed_offset, p.committed_leader_epoch);
                let metadata = p.committed_metadata.as_deref().unwrap_or_default().to_owned();
                let value = OffsetValue { offset, leader_epoch, metadata, committed_ms: $now_ms };
                (topic.name.as_str(), p.partition_index, value)
            })
        }))
    };
}

/// The topics of an answer, from one outcome for each partition of the request.
macro_rules! answers {
    ($request:expr, $outcomes:expr, $topic:ty, $partition:ty) => {{
        let mut codes = $outcomes.iter().map(code);
        Vec::from_iter($request.topics.iter().map(|topic| {
            let partitions =
                topic.partitions.iter().zip(&mut codes).map(|(p, code)| {
                    <$partition>::default().with_partition_index(p.partition_index).with_error_code(code)
                });
            <$topic>::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        }))
    }};
}

impl Handle for OffsetCommitRequest {
    /// The retention time of versions 2 to 4 is passed over, but clients that use them are common.
    const SERVED: RangeInclusive<i16> = 2..=9;

    async fn handle(self, call: &Call) -> OffsetCommitResponse {
        let State { store, groups, .. } = &mut *call.node.lock();
        let (group, generation, now_ms) = (self.group_id.as_str(), self.generation_id_or_member_epoch, clock_ms());
        let not_found = call.version >= GROUP_NOT_FOUND_SINCE && generation >= 0 && groups.get(group).is_none();
        let refusal = if not_found { Err(ResponseError::GroupIdNotFound) } else { Ok(()) };
        let who = identity(&self.member_id, &self.group_instance_id);
        let commit = Commit { group, who, generation, producer: None, offsets: offsets!(self, now_ms) };
        let outcomes = groups.commit(store, commit, refusal, now_ms);
        let topics = answers!(self, outcomes, OffsetCommitResponseTopic, OffsetCommitResponsePartition);
        OffsetCommitResponse::default().with_topics(topics)
    }
}

impl Handle for TxnOffsetCommitRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;

    async fn handle(self, call: &Call) -> TxnOffsetCommitResponse {
        let State { store, groups, transactions } = &mut *call.node.lock();
        let (group, generation, now_ms) = (self.group_id.as_str(), self.generation_id, clock_ms());
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let refusal = match group {
            "" => Err(ResponseError::InvalidGroupId),
            _ => transactions.verify(Some(&self.transactional_id), producer, OFFSETS_TOPIC, 0),
        };
        let who = identity(&self.member_id, &self.group_instance_id);
        let commit = Commit { group, who, generation, producer: Some(producer), offsets: offsets!(self, now_ms) };
        let outcomes = groups.commit(store, commit, refusal, now_ms);
        let topics = answers!(self, outcomes, TxnOffsetCommitResponseTopic, TxnOffsetCommitResponsePartition);
        TxnOffsetCommitResponse::default().with_topics(topics)
    }
}

impl Handle for OffsetDeleteRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;

    async fn handle(self, call: &Call) -> OffsetDeleteResponse {
        let State { store, groups, .. } = &mut *call.node.lock();
        let partitions =
            self.topics.iter().flat_map(|t| t.partitions.iter().map(|p| (t.name.as_str(), p.partition_index)));
        let response = OffsetDeleteResponse::default();
        match groups.delete_offsets(store, &self.group_id, &Vec::from_iter(partitions), clock_ms()) {
            Ok(outcomes) => {
                response.with_topics(answers!(self, outcomes, OffsetDeleteResponseTopic, OffsetDeleteResponsePartition))
            }
            Err(error) => response.with_error_code(error.code()),
        }
    }
}
