//! Fetch (key 1): one request to one leader, with no session and no waiting for new records.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use tokio::time::Instant;

use super::connection::Call;
use super::leaders::{Target, by_topic};
use super::metadata::Partition;
use super::{Brokers, Fault};

/// Only reads from tiered storage take this long: they come back empty when it runs out.
const WAIT_MAX: Duration = Duration::from_millis(500);
const THROTTLE_MAX: Duration = Duration::from_secs(60);

impl Call for FetchRequest {
    /// Version 4 brought transactions, and 13 names topics by id.
    const SPOKEN: RangeInclusive<i16> = 4..=12;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

/// What a leader gave of one partition.
#[derive(Debug)]
pub struct Fetched {
    /// Whole batches, perhaps followed by part of one. A slice of the frame, not a copy.
    pub records: Bytes,
    /// The producer id and first offset of each aborted transaction among them.
    pub aborted: Vec<(i64, i64)>,
    pub high_watermark: i64,
    /// The offset up to which the leader serves records at this isolation level.
    pub visible_end: i64,
}

pub struct Response {
    /// In the order asked. Empty if a quota made the broker hold everything back.
    pub partitions: Vec<Result<Fetched, Fault>>,
    /// Whether the broker may have run out of time, so that no records is no proof of none.
    pub waited: bool,
}

impl Brokers {
    /// The leader fills `bytes_max` from the partitions in order. The first that has anything
    /// gets a whole batch, however large.
    pub(super) async fn fetch(
        &self,
        node: i32,
        isolation: Isolation,
        (targets, offsets): (&[Target], &[i64]),
        bytes_max: usize,
    ) -> Result<Response, Fault> {
        let request = request(isolation, targets, offsets, bytes_max);
        let connection = self.connection(node).await?;
        let sent = Instant::now();
        let response = connection.call(&request).await?;
        let waited = sent.elapsed() >= WAIT_MAX;
        Fault::check(response.error_code)?;

        if let (Ok(ms @ 1..), []) = (response.throttle_time_ms.try_into(), &*response.responses) {
            tokio::time::sleep(Duration::from_millis(ms).min(THROTTLE_MAX)).await;
            let partitions = Vec::new();
            return Ok(Response { partitions, waited });
        }
        let mut given = HashMap::new();
        for topic in response.responses {
            for data in topic.partitions {
                given.insert(Partition::new(&topic.topic, data.partition_index), data);
            }
        }
        let partitions =
            targets.iter().map(|(partition, _)| fetched(given.remove(partition).ok_or(Fault::Unanswered)?, isolation));
        let partitions = partitions.collect();
        Ok(Response { partitions, waited })
    }
}

pub(super) fn request(isolation: Isolation, targets: &[Target], offsets: &[i64], bytes: usize) -> FetchRequest {
    let bytes = i32::try_from(bytes).unwrap_or(i32::MAX);
    let mut offsets = offsets.iter().copied();
    let partition = |(partition, leader): &Target| {
        FetchPartition::default()
            .with_partition(partition.index)
            .with_current_leader_epoch(leader.epoch)
            .with_fetch_offset(offsets.next().unwrap_or_default())
            .with_partition_max_bytes(bytes)
    };
    let topic = |name, partitions| FetchTopic::default().with_topic(name).with_partitions(partitions);
    FetchRequest::default()
        .with_max_wait_ms(WAIT_MAX.as_millis() as i32)
        .with_min_bytes(0)
        .with_max_bytes(bytes)
        .with_isolation_level(isolation as i8)
        .with_topics(by_topic(targets, partition, topic))
}

pub(super) fn fetched(data: PartitionData, isolation: Isolation) -> Result<Fetched, Fault> {
    Fault::check(data.error_code)?;
    let aborted = data.aborted_transactions.iter().flatten();
    Ok(Fetched {
        aborted: aborted.map(|t| (t.producer_id.0, t.first_offset)).collect(),
        records: data.records.unwrap_or_default(),
        high_watermark: data.high_watermark,
        visible_end: match isolation {
            Isolation::Uncommitted => data.high_watermark,
            Isolation::Committed => data.last_stable_offset,
        },
    })
}
