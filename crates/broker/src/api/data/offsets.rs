//! ListOffsets (key 2), whose later versions are for tiered storage, and OffsetForLeaderEpoch (key 23), with which
//! consumers check a committed offset.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::*;

use super::{led, unread};
use crate::api::{Call, Handle};
use crate::store::{LEADER_EPOCH, Log};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;

impl Handle for ListOffsetsRequest {
    const SERVED: RangeInclusive<i16> = 1..=7;

    async fn handle(self, call: &Call) -> ListOffsetsResponse {
        let store = &call.node.lock().store;
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let answer = ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
                let log = led(store, &topic.name, asked.partition_index, asked.current_leader_epoch);
                match log.and_then(|log| find(log, asked.timestamp, self.isolation_level == 1, call.version)) {
                    Ok(Some((offset, timestamp))) => answer
                        .with_offset(offset)
                        .with_timestamp(timestamp)
                        .with_leader_epoch(if call.version >= 4 { LEADER_EPOCH } else { -1 }),
                    Ok(None) => answer,
                    Err(error) => answer.with_error_code(error.code()),
                }
            });
            ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }
}

/// An offset and its timestamp.
fn find(log: &Log, timestamp: i64, committed: bool, version: i16) -> Result<Option<(i64, i64)>, ResponseError> {
    let bound = if committed { log.stable() } else { log.end() };
    let found = match timestamp {
        LATEST => return Ok(Some((bound, -1))),
        EARLIEST => return Ok(Some((log.start(), -1))),
        MAX_TIMESTAMP if version >= 7 => log.find_latest(),
        0.. => log.find_time(timestamp),
        _ => return Err(ResponseError::UnsupportedVersion),
    };
    Ok(found.map_err(unread)?.filter(|&(offset, _)| offset < bound))
}

impl Handle for OffsetForLeaderEpochRequest {
    const SERVED: RangeInclusive<i16> = 2..=4;

    async fn handle(self, call: &Call) -> OffsetForLeaderEpochResponse {
        let store = &call.node.lock().store;
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let answer = EpochEndOffset::default().with_partition(asked.partition);
                match led(store, &topic.topic, asked.partition, asked.current_leader_epoch) {
                    Ok(log) if asked.leader_epoch == LEADER_EPOCH => {
                        answer.with_leader_epoch(LEADER_EPOCH).with_end_offset(log.end())
                    }
                    Ok(_) => answer,
                    Err(error) => answer.with_error_code(error.code()),
                }
            });
            OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
        });
        OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
    }
}
