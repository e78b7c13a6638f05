//! Topics and their partitions, in Kafka's own file layout.
//!
//! A batch is written before it is acknowledged. No file stays open but the lock. After one failed write nothing more
//! is written, so the directory is as a crash would have left it.

mod admit;
mod catalog;
mod clean;
mod error;
mod files;
mod log;
mod producers;
mod read;
mod recover;
mod rules;
mod segment;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use hopline_segment::checkpoint_text;
pub use hopline_segment::internal::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use hopline_wire::{Batch, BatchBuilder, Marker};
use kafka_protocol::ResponseError;

pub use admit::Appended;
pub use error::{Denied, StoreError};
pub use log::Log;
pub use rules::{Configs, Setting};
pub use topics::{Topic, check_name, is_internal};

/// Leadership never moves.
pub const LEADER_EPOCH: i32 = 0;
/// So many producer ids are reserved with one write.
const PRODUCER_ID_BLOCK: i64 = 1000;
const SWEEP_MS: u64 = 1000;

/// For a topic that does not say otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Defaults {
    pub partitions: u16,
    pub segment_bytes: u64,
    pub retention_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

pub struct Store {
    dir: PathBuf,
    _lock: File,
    defaults: Defaults,
    cluster_id: String,
    topics: BTreeMap<String, Topic>,
    /// Reserved on disk, and not yet given out.
    producer_ids: std::ops::Range<i64>,
    swept_ms: i64,
    failure: Option<StoreError>,
}

impl Store {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    pub fn defaults(&self) -> Defaults {
        self.defaults
    }

    /// Deletes and compacts what is due. Fails once any write has failed.
    pub fn tick(&mut self, now_ms: i64) -> Result<(), StoreError> {
        self.write(|store| {
            if now_ms.abs_diff(store.swept_ms) < SWEEP_MS {
                return Ok(());
            }
            store.swept_ms = now_ms;
            store.logs_mut().try_for_each(|log| log.clean(now_ms))
        })
    }

    /// Brings the indexes and checkpoints up to date, and waits until the disk has every record.
    pub fn close(&mut self) -> Result<(), StoreError> {
        self.write(|store| {
            store.logs_mut().try_for_each(|log| log.flush())?;
            store.write_checkpoints()
        })
    }

    pub fn has_partition(&self, topic: &str, partition: i32) -> bool {
        self.log(topic, partition).is_ok()
    }

    pub fn log(&self, topic: &str, partition: i32) -> Result<&Log, ResponseError> {
        let log = self.topics.get(topic).and_then(|topic| topic.logs.get(usize::try_from(partition).ok()?));
        log.ok_or(ResponseError::UnknownTopicOrPartition)
    }

    /// Never the same twice, even after a crash.
    pub fn next_producer_id(&mut self) -> Result<i64, StoreError> {
        self.write(|store| {
            if store.producer_ids.is_empty() {
                store.producer_ids.end += PRODUCER_ID_BLOCK;
                store.catalog().save(&store.dir)?;
            }
            store.producer_ids.start += 1;
            Ok(store.producer_ids.start - 1)
        })
    }

    /// Appends keys and values to an internal topic as one batch, and gives its first offset. With a `producer` they
    /// are part of its transaction.
    pub fn append_internal(
        &mut self,
        topic: &str,
        producer: Option<Producer>,
        records: &[(Vec<u8>, Option<Vec<u8>>)],
        now_ms: i64,
    ) -> Result<i64, StoreError> {
        let offset = self.internal(topic).end();
        if records.is_empty() {
            return Ok(offset);
        }
        let mut builder = BatchBuilder::new(offset);
        if let Some(Producer { id, epoch }) = producer {
            builder = builder.transactional(id, epoch);
        }
        for (key, value) in records {
            builder.push(now_ms, Some(key), value.as_deref(), &[]);
        }
        self.write_log(topic, 0, |log| log.append(&builder.build()))?;
        Ok(offset)
    }

    /// Ends the producer's transaction in a partition, unless that has been deleted, and fences its older epochs.
    pub fn append_marker(
        &mut self,
        topic: &str,
        partition: i32,
        producer: Producer,
        marker: Marker,
        now_ms: i64,
    ) -> Result<(), StoreError> {
        self.write_log(topic, partition, |log| {
            log.append(&BatchBuilder::marker(log.end(), now_ms, producer.id, producer.epoch, marker))
        })
    }

    /// Every batch of an internal topic in order, markers included.
    pub fn replay(
        &self,
        topic: &str,
        mut each: impl FnMut(&Batch) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.internal(topic).segments.iter().try_for_each(|segment| segment.each(0, &mut each))
    }

    /// Moves a partition's start up to `offset`, or to its end for -1, and gives the start.
    pub fn delete_records(&mut self, topic: &str, partition: i32, offset: i64) -> Result<i64, ResponseError> {
        let log = self.log(topic, partition)?;
        let offset = if offset == -1 { log.end() } else { offset };
        if is_internal(topic) {
            return Err(ResponseError::InvalidTopicException);
        } else if !log.rules.delete {
            return Err(ResponseError::PolicyViolation);
        } else if !(0..=log.end()).contains(&offset) {
            return Err(ResponseError::OffsetOutOfRange);
        }
        let start = offset.max(log.start());
        self.write_log(topic, partition, |log| log.start_at(start))
            .and_then(|()| self.write(|store| store.write_checkpoints()))
            .map_err(|_| ResponseError::KafkaStorageError)?;
        Ok(start)
    }

    fn internal(&self, topic: &str) -> &Log {
        self.log(topic, 0).expect("internal topics always exist")
    }

    fn logs_mut(&mut self) -> impl Iterator<Item = &mut Log> {
        self.topics.values_mut().flat_map(|topic| &mut topic.logs)
    }

    /// Every change to the files goes through here.
    fn write<T>(&mut self, change: impl FnOnce(&mut Store) -> Result<T, StoreError>) -> Result<T, StoreError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        change(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Does nothing if there is no such partition.
    fn write_log(
        &mut self,
        topic: &str,
        partition: i32,
        change: impl FnOnce(&mut Log) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.write(|store| {
            let log = store.topics.get_mut(topic).and_then(|topic| topic.logs.get_mut(partition as usize));
            log.map_or(Ok(()), change)
        })
    }

    /// Only the starts are ever read back. The others are for Kafka's tools.
    fn write_checkpoints(&self) -> Result<(), StoreError> {
        let text = |offset: fn(&Log) -> i64| {
            checkpoint_text(self.topics.iter().flat_map(|(name, topic)| {
                (0..).zip(&topic.logs).map(move |(index, log)| (name.as_str(), index, offset(log)))
            }))
        };
        files::replace(&self.dir.join("log-start-offset-checkpoint"), text(Log::start).as_bytes())?;
        files::derive(&self.dir.join("replication-offset-checkpoint"), text(Log::end).as_bytes())?;
        files::derive(&self.dir.join("recovery-point-offset-checkpoint"), text(|log| log.flushed).as_bytes())
    }
}
