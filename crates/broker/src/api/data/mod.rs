//! The calls on topics and their records.

mod cluster;
mod configs;
mod fetch;
mod metadata;
mod offsets;
mod partitions;
mod produce;
#[cfg(test)]
mod tests;
mod topics;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::Api;
use crate::store::{Denied, LEADER_EPOCH, Log, Store, StoreError};

pub const APIS: &[Api] = &[
    Api::of::<ProduceRequest>(),
    Api::of::<FetchRequest>(),
    Api::of::<ListOffsetsRequest>(),
    Api::of::<OffsetForLeaderEpochRequest>(),
    Api::of::<MetadataRequest>(),
    Api::of::<CreateTopicsRequest>(),
    Api::of::<DeleteTopicsRequest>(),
    Api::of::<CreatePartitionsRequest>(),
    Api::of::<DeleteRecordsRequest>(),
    Api::of::<DescribeConfigsRequest>(),
    Api::of::<DescribeClusterRequest>(),
    Api::of::<DescribeLogDirsRequest>(),
    Api::of::<DescribeProducersRequest>(),
];

fn text(text: impl Into<String>) -> StrBytes {
    text.into().into()
}

/// An answer's error code and message.
fn outcome<T>(result: &Result<T, Denied>) -> (i16, Option<StrBytes>) {
    result.as_ref().map_or_else(|denied| (denied.error.code(), Some(text(&denied.message))), |_| (0, None))
}

/// The partition, for a client that takes its leader to be in `epoch`, or -1 if it does not say.
fn led<'a>(store: &'a Store, topic: &str, partition: i32, epoch: i32) -> Result<&'a Log, ResponseError> {
    let log = store.log(topic, partition)?;
    if epoch > LEADER_EPOCH { Err(ResponseError::UnknownLeaderEpoch) } else { Ok(log) }
}

/// A failed read costs only its own request.
fn unread(error: StoreError) -> ResponseError {
    tracing::warn!("{error}");
    ResponseError::KafkaStorageError
}

/// The bits of the operations that a client may do, which with no ACLs are all that apply. The least `i32` if not asked.
fn operations(asked: bool, codes: &[u8]) -> i32 {
    if asked { codes.iter().map(|code| 1 << code).sum() } else { i32::MIN }
}

/// Read, write, create, delete, alter, describe, and describe and alter configs.
const TOPIC_OPERATIONS: &[u8] = &[3, 4, 5, 6, 7, 8, 10, 11];
/// Create, alter, describe, cluster action, describe and alter configs, and idempotent write.
const CLUSTER_OPERATIONS: &[u8] = &[5, 7, 8, 9, 10, 11, 12];
