//! Fetch (key 1). No session is ever granted, so clients name every partition each time. Version 13 names topics by id.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::select_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{AbortedTransaction, FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{led, unread};
use crate::api::{Call, Handle};
use crate::store::{Log, Store};

/// Kafka's `fetch.max.bytes`. Only a first batch may take an answer beyond it.
const ANSWER_BYTES_MAX: i32 = 55 << 20;
const WAIT_MS_MAX: i32 = 300_000;

impl Handle for FetchRequest {
    const SERVED: RangeInclusive<i16> = 4..=12;

    async fn handle(mut self, call: &Call) -> FetchResponse {
        if self.session_epoch > 0 {
            return FetchResponse::default().with_error_code(ResponseError::FetchSessionIdNotFound.code());
        }
        // A partition that is named twice would be read twice, and its records delivered twice.
        let mut seen = HashSet::new();
        for topic in &mut self.topics {
            topic.partitions.retain(|asked| seen.insert((topic.topic.clone(), asked.partition)));
        }
        let deadline = Instant::now() + Duration::from_millis(self.max_wait_ms.clamp(0, WAIT_MS_MAX) as u64);
        loop {
            let mut pass = Pass { request: &self, bytes: 0, urgent: false, watches: Vec::new() };
            let response = pass.run(&call.node.lock().store);
            let enough = pass.urgent || pass.bytes >= self.min_bytes.max(0) as usize;
            if enough || pass.watches.is_empty() || Instant::now() >= deadline {
                return response;
            }
            let changes = select_all(pass.watches.iter_mut().map(|watch| Box::pin(watch.changed())));
            if timeout_at(deadline, changes).await.is_err() {
                return response;
            }
        }
    }
}

/// One look at all the partitions.
struct Pass<'a> {
    request: &'a FetchRequest,
    bytes: usize,
    /// Waiting is no use: there is an error, or more than the answer has room for.
    urgent: bool,
    watches: Vec<watch::Receiver<()>>,
}

impl Pass<'_> {
    fn run(&mut self, store: &Store) -> FetchResponse {
        let topics = self.request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let log = led(store, &topic.topic, asked.partition, asked.current_leader_epoch);
                let data = log.and_then(|log| self.read(log, asked)).unwrap_or_else(|error| {
                    self.urgent = true;
                    PartitionData::default().with_error_code(error.code()).with_high_watermark(-1)
                });
                data.with_partition_index(asked.partition)
            });
            FetchableTopicResponse::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
        });
        FetchResponse::default().with_responses(topics.collect())
    }

    fn read(&mut self, log: &Log, asked: &FetchPartition) -> Result<PartitionData, ResponseError> {
        let (offset, committed) = (asked.fetch_offset, self.request.isolation_level == 1);
        if !(log.start()..=log.end()).contains(&offset) {
            return Err(ResponseError::OffsetOutOfRange);
        }
        let bound = if committed { log.stable() } else { log.end() };
        let room = (self.request.max_bytes.clamp(0, ANSWER_BYTES_MAX) as usize).saturating_sub(self.bytes);
        let room = room.min(asked.partition_max_bytes.max(0) as usize);
        let fetched = log.read(offset, bound, room, self.bytes == 0).map_err(unread)?;
        self.bytes += fetched.bytes.len();
        self.urgent |= !fetched.bytes.is_empty() && fetched.end < bound;
        self.watches.push(log.watch());
        let aborted = if committed && !fetched.bytes.is_empty() { log.aborted(offset, fetched.end) } else { vec![] };
        let aborted = aborted.iter().map(|aborted| {
            AbortedTransaction::default()
                .with_producer_id(aborted.producer_id.into())
                .with_first_offset(aborted.first_offset)
        });
        Ok(PartitionData::default()
            .with_high_watermark(log.end())
            .with_last_stable_offset(log.stable())
            .with_log_start_offset(log.start())
            .with_aborted_transactions(committed.then(|| aborted.collect()))
            .with_records(Some(fetched.bytes.into())))
    }
}
