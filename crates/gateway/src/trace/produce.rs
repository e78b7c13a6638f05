//! Stamps the batches of one Produce, and learns from what the brokers make of them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hopline_isotope::format::Hop;
use hopline_runtime::clock_ms;
use hopline_wire::{BatchHeader, Codec};
use kafka_protocol::messages::RequestHeader;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use uuid::Uuid;

use super::limits::Allowance;
use super::stamp::{Room, Sending, Tally};
use super::unpack::Unpacker;
use super::{LIGHT_BYTES_MAX, Tracer, naming};
use crate::api::produce::Batch;
use crate::client::Client;
use crate::routes::Topic;

/// The most that one request's stamped batches come to.
const REQUEST_BYTES_MAX: usize = 16 << 20;
/// Brokers hang up on a request above `socket.request.max.bytes`, 100 MiB by default. One this large is left alone.
const UNSTAMPED_FROM_BYTES: usize = 80 << 20;
/// No stamp adds more, whatever the names in it.
const STAMP_BYTES_MAX: usize = 4096;
const MEMORY_WAIT_MAX: Duration = Duration::from_secs(1);

/// A batch of a traced topic.
struct Job {
    place: usize,
    topic: Arc<Topic>,
    partition: i32,
    records: Bytes,
    header: BatchHeader,
    allowance: Allowance,
}

/// It holds its share of memory for as long as it is kept.
struct Stamped {
    bytes: Vec<u8>,
    _share: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Stamped {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Tracer {
    pub(crate) async fn stamp(
        self: &Arc<Self>,
        client: &Client,
        header: &RequestHeader,
        acks: i16,
        batches: &mut [Batch],
    ) {
        // The limits are those of the gateway's own tenant, and with acks=0 a wrong one would lose records unnoticed.
        if acks == 0 && client.identity.tenant.is_some() {
            let headers = batches.iter().filter_map(|batch| BatchHeader::parse(&batch.records).ok());
            self.metrics.limit_unknown.inc_by(headers.map(|header| u64::from(header.record_count())).sum());
            return;
        }
        let jobs = self.jobs(batches, acks != 0).await;
        if jobs.is_empty() {
            return;
        }
        let Some(mut memory) = self.reserve(&jobs, batches).await else {
            self.metrics.busy.inc_by(jobs.iter().map(|job| u64::from(job.header.record_count())).sum());
            return;
        };
        let client_id = header.client_id.as_deref().unwrap_or_default();
        let service = naming::service(&self.config.services, client_id, client.identity.principal.as_deref());
        let is_light =
            jobs.iter().all(|job| job.header.codec() == Codec::None) && memory.num_permits() <= LIGHT_BYTES_MAX;
        let tracer = self.clone();
        let work = move || {
            let mut unpacker = Unpacker::default();
            let stamp = |job| Some((tracer.stamp_one(&job, &service, &mut unpacker, &mut memory)?, job));
            jobs.into_iter().filter_map(stamp).collect::<Vec<_>>()
        };
        for (stamped, job) in if is_light { work() } else { self.work(work).await.unwrap_or_default() } {
            // A broker that has no state for a producer would take its second batch in place of its first.
            let is_first = job.header.base_sequence() == 0;
            let batch = &mut batches[job.place];
            batch.is_tight = acks != 0 && (is_first || stamped.len() > job.allowance.proven_bytes);
            batch.stamped = Some(stamped);
        }
    }

    /// Hears whether a broker took a stamped batch, or found it too large.
    pub(crate) fn landed(&self, batch: &Batch, is_too_large: bool) {
        let topic = &batch.leader.topic.name;
        if is_too_large {
            self.metrics.resent.inc();
            self.limits.refuse(topic, batch.records.len());
        } else if let Some(stamped) = batch.stamped.as_ref().filter(|_| batch.is_tight) {
            self.limits.prove(topic, stamped.len());
        }
    }

    async fn jobs(&self, batches: &[Batch], is_acknowledged: bool) -> Vec<Job> {
        let is_traced = |topic: &Topic| !topic.is_internal && self.config.traces(&topic.name);
        let traced = batches.iter().enumerate().filter(|(_, batch)| is_traced(&batch.leader.topic));
        let jobs = traced.map(async |(place, batch)| {
            let Ok(header) = BatchHeader::parse(&batch.records) else {
                self.metrics.count(Tally { unreadable: 1, ..Tally::default() });
                return None;
            };
            let topic = batch.leader.topic.clone();
            let Some(allowance) = self.limits.allowance(&topic.name, header.codec(), is_acknowledged).await else {
                self.metrics.limit_unknown.inc_by(header.record_count().into());
                return None;
            };
            Some(Job { place, topic, partition: batch.partition, records: batch.records.clone(), header, allowance })
        });
        // Together, so that the limits of many new topics take no longer than one.
        futures_util::future::join_all(jobs).await.into_iter().flatten().collect()
    }

    /// Memory for the stamped copies.
    async fn reserve(&self, jobs: &[Job], batches: &[Batch]) -> Option<OwnedSemaphorePermit> {
        let most = |job: &Job| {
            let stamps = STAMP_BYTES_MAX.saturating_mul(job.header.record_count() as usize);
            // Our compression may be weaker than the client's.
            job.allowance.room.bytes.min(stamps.saturating_add(2 * job.records.len()))
        };
        let is_huge = batches.iter().map(|batch| batch.records.len()).sum::<usize>() >= UNSTAMPED_FROM_BYTES;
        let bytes = if is_huge { 0 } else { jobs.iter().map(most).sum::<usize>().min(REQUEST_BYTES_MAX) };
        timeout(MEMORY_WAIT_MAX, self.stamped_bytes.clone().acquire_many_owned(bytes as u32)).await.ok()?.ok()
    }

    fn stamp_one(
        &self,
        job: &Job,
        service: &str,
        unpacker: &mut Unpacker,
        memory: &mut OwnedSemaphorePermit,
    ) -> Option<Bytes> {
        let (topic, room) = (job.topic.name.as_str(), job.allowance.room);
        let sending = Sending {
            hop: Hop { service: service.into(), topic: topic.into(), time_ms: clock_ms() },
            partition: job.partition,
            pipeline: &self.config.pipeline.0,
            sample: self.config.sample.0,
            room: Room { bytes: room.bytes.min(memory.num_permits()), ..room },
            nonce: if job.header.producer_id() < 0 { Uuid::new_v4().as_u128() } else { 0 },
        };
        let (stamped, tally) = sending.stamp(&job.records, unpacker);
        self.metrics.count(tally);
        if tally.no_room > 0 {
            self.limits.warn_of_no_room(topic);
        }
        stamped.map(|bytes| Bytes::from_owner(Stamped { _share: memory.split(bytes.len()), bytes }))
    }
}
