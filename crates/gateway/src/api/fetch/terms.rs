//! What the merge takes and gives.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use uuid::Uuid;

use crate::routes::TopicKey;

pub type Partition = (TopicKey, i32);

/// A client's Fetch.
pub struct Want {
    pub max_wait: Duration,
    pub min_bytes: usize,
    pub terms: Terms,
    /// Each once, in the client's order, with the error code if it has no route.
    pub partitions: Vec<(Partition, Result<Ask, i16>)>,
}

/// What a Fetch says for all of its partitions, and their results depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub version: i16,
    pub is_committed_only: bool,
    pub max_bytes: usize,
}

/// All that one partition's result depends on. A result serves a later Fetch only if this is equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    pub broker: i32,
    /// From the routes, so that it tells a recreated topic from the old one also where clients give only a name.
    pub topic_id: Uuid,
    pub offset: i64,
    pub leader_epoch: i32,
    pub last_fetched_epoch: i32,
    pub max_bytes: i32,
    pub terms: Terms,
}

/// A broker takes one request of a connection at a time, and a Fetch cannot be called back. So when the one on
/// `Main` no longer asks for all that the client wants, the rest goes by `Side`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    Main,
    Side,
}

/// A Fetch to send. It stays in the air until it is handed back with its [`Reply`].
#[derive(Debug)]
pub struct Flight {
    pub broker: i32,
    pub track: Track,
    pub max_wait: Duration,
    pub min_bytes: usize,
    pub max_bytes: usize,
    /// A partition is not known to be at its end.
    pub expects_records: bool,
    /// Whoever has waited longest for records comes first.
    pub partitions: Vec<(Partition, Ask)>,
}

/// A broker's answer, or the one to a client.
#[derive(Debug, Default)]
pub struct Reply {
    pub error_code: i16,
    pub throttle: Duration,
    pub partitions: Vec<(TopicKey, PartitionData)>,
}

/// Kafka's "not known" for each watermark. The records are empty, since librdkafka rejects null.
pub fn blank(partition: i32) -> PartitionData {
    PartitionData::default()
        .with_partition_index(partition)
        .with_high_watermark(-1)
        .with_last_stable_offset(-1)
        .with_log_start_offset(-1)
        .with_aborted_transactions(None)
        .with_records(Some(Bytes::new()))
}

/// Every client answers this by asking for metadata and trying again.
pub fn unreachable(partition: i32) -> PartitionData {
    blank(partition).with_error_code(ResponseError::NotLeaderOrFollower.code())
}

pub fn record_bytes(data: &PartitionData) -> usize {
    data.records.as_ref().map_or(0, Bytes::len)
}

/// Whether the client has to act on this, so that a broker would not let it wait either.
pub fn is_urgent(data: &PartitionData) -> bool {
    data.error_code != 0 || data.diverging_epoch.epoch >= 0
}
