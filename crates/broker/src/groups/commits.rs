//! Commits, reads, deletes and expires offsets.

use std::collections::BTreeSet;

use hopline_segment::internal::{GroupRecord, OffsetValue};
use hopline_wire::Marker;
use kafka_protocol::ResponseError;

use super::offsets::Key;
use super::{Groups, Identity, Phase, check_id};
use crate::journal::{self, Outcome, unavailable};
use crate::store::{OFFSETS_TOPIC, Producer, Store, StoreError};

/// Of all groups, with those in open transactions. A plain commit can always replace an offset.
const OFFSETS_MAX: usize = 100_000;
/// Kafka's `offset.metadata.max.bytes`, which counts UTF-16 units.
const METADATA_MAX: usize = 4096;
/// Kafka's `offsets.retention.minutes`.
const RETENTION_MS: i64 = 7 * 24 * 3_600_000;
const RECORDS_PER_BATCH: usize = 1000;

pub struct Commit<'a> {
    pub group: &'a str,
    pub who: Identity<'a>,
    /// Negative from a client that is no member.
    pub generation: i32,
    /// With it, the offsets count only once its transaction commits.
    pub producer: Option<Producer>,
    /// By topic and partition.
    pub offsets: Vec<(&'a str, i32, OffsetValue)>,
}

impl Groups {
    /// One outcome for each offset. `refusal` fails all those of partitions that exist.
    pub fn commit(&mut self, store: &mut Store, commit: Commit, refusal: Outcome, now_ms: i64) -> Vec<Outcome> {
        let any_exists = commit.offsets.iter().any(|(topic, partition, _)| store.has_partition(topic, *partition));
        let admitted = if any_exists { refusal.and_then(|()| self.admit(&commit, now_ms)) } else { refusal };
        let mut room = OFFSETS_MAX.saturating_sub(self.offsets.count());
        let mut accepted = Vec::new();
        let check = |(topic, partition, value): (&str, i32, OffsetValue)| {
            if !store.has_partition(topic, partition) {
                return Err(ResponseError::UnknownTopicOrPartition);
            }
            admitted?;
            if value.metadata.encode_utf16().count() > METADATA_MAX {
                return Err(ResponseError::OffsetMetadataTooLarge);
            }
            let key = Key { group: commit.group.to_owned(), topic: topic.to_owned(), partition };
            if commit.producer.is_some() || self.offsets.get(&key).is_none() || accepted.len() >= OFFSETS_MAX {
                room = room.checked_sub(1).ok_or(ResponseError::InvalidCommitOffsetSize)?;
            }
            accepted.push((key, value));
            Ok(())
        };
        let outcomes: Vec<_> = commit.offsets.into_iter().map(check).collect();
        let written = self.put(store, &accepted, commit.producer, now_ms).map_err(unavailable);
        outcomes.into_iter().map(|outcome| outcome.and(written)).collect()
    }

    fn admit(&mut self, commit: &Commit, now_ms: i64) -> Outcome {
        if commit.generation < 0 {
            self.create(commit.group)?;
        }
        let group = self.groups.get_mut(commit.group).ok_or(ResponseError::IllegalGeneration)?;
        group.admit_commit(commit.who, commit.generation, commit.producer.is_some(), now_ms)
    }

    fn put(
        &mut self,
        store: &mut Store,
        offsets: &[(Key, OffsetValue)],
        producer: Option<Producer>,
        now_ms: i64,
    ) -> Result<(), StoreError> {
        for offsets in offsets.chunks(RECORDS_PER_BATCH) {
            let records = offsets.iter().map(|(key, value)| record(key, Some(value)).encode());
            let first = journal::write(store, OFFSETS_TOPIC, producer, records, now_ms)?;
            for ((key, value), position) in offsets.iter().zip(first..) {
                self.offsets.put(key.clone(), value.clone(), position, producer.map(|producer| producer.id));
            }
        }
        Ok(())
    }

    /// Follows a marker that was written to `__consumer_offsets`.
    pub fn end_transaction(&mut self, producer: Producer, marker: Marker) {
        self.offsets.end(producer.id, marker);
    }

    /// With `stable`, an offset that an open transaction may yet change is an error.
    pub fn offset(&self, group: &str, topic: &str, partition: i32, stable: bool) -> Outcome<Option<&OffsetValue>> {
        if !self.groups.contains_key(group) {
            return Ok(None);
        }
        let key = Key { group: group.to_owned(), topic: topic.to_owned(), partition };
        if stable && self.offsets.is_pending(&key) {
            return Err(ResponseError::UnstableOffsetCommit);
        }
        Ok(self.offsets.get(&key))
    }

    /// Where the group has committed, in order.
    pub fn partitions<'a>(&'a self, group: &'a str) -> impl Iterator<Item = (&'a str, i32)> {
        self.offsets.committed_of(group).map(|(key, _)| (key.topic.as_str(), key.partition))
    }

    /// One outcome for each partition.
    pub fn delete_offsets(
        &mut self,
        store: &mut Store,
        id: &str,
        partitions: &[(&str, i32)],
        now_ms: i64,
    ) -> Outcome<Vec<Outcome>> {
        check_id(id)?;
        let group = self.groups.get(id).ok_or(ResponseError::GroupIdNotFound)?;
        if group.phase != Phase::Empty && group.protocol_type != "consumer" {
            return Err(ResponseError::NonEmptyGroup);
        }
        let mut keys = BTreeSet::new();
        let check = |&(topic, partition): &(&str, i32)| {
            if !store.has_partition(topic, partition) {
                return Err(ResponseError::UnknownTopicOrPartition);
            }
            if group.members.iter().any(|member| member.subscribes(topic) != Some(false)) {
                return Err(ResponseError::GroupSubscribedToTopic);
            }
            keys.insert(Key { group: id.to_owned(), topic: topic.to_owned(), partition });
            Ok(())
        };
        let outcomes = partitions.iter().map(check).collect();
        keys.retain(|key| self.offsets.get(key).is_some() || self.offsets.is_pending(key));
        self.forget(store, keys, now_ms).map_err(unavailable)?;
        Ok(outcomes)
    }

    /// A later topic of the same name must not inherit its offsets.
    pub fn topic_deleted(&mut self, store: &mut Store, topic: &str, now_ms: i64) -> Result<(), StoreError> {
        self.forget(store, self.offsets.keys().filter(|key| key.topic == topic).cloned().collect(), now_ms)
    }

    /// Drops the old offsets of groups that have long been empty, and then the empty groups that have none.
    pub(super) fn expire(&mut self, store: &mut Store, now_ms: i64) -> Result<(), StoreError> {
        let empty = self.groups.iter().filter(|(_, group)| group.phase == Phase::Empty && group.named.is_empty());
        for (id, emptied_ms) in Vec::from_iter(empty.map(|(id, group)| (id.clone(), group.changed_ms))) {
            let old = self.offsets.committed_of(&id).filter(|(key, value)| {
                value.committed_ms.max(emptied_ms) <= now_ms - RETENTION_MS && !self.offsets.is_pending(key)
            });
            self.forget(store, old.map(|(key, _)| key.clone()).collect(), now_ms)?;
            if self.offsets.keys_of(&id).next().is_none() {
                self.remove(store, &id, now_ms)?;
            }
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, store: &mut Store, keys: BTreeSet<Key>, now_ms: i64) -> Result<(), StoreError> {
        for keys in Vec::from_iter(keys).chunks(RECORDS_PER_BATCH) {
            journal::write(store, OFFSETS_TOPIC, None, keys.iter().map(|key| record(key, None).encode()), now_ms)?;
            keys.iter().for_each(|key| self.offsets.remove(key));
        }
        Ok(())
    }
}

fn record(key: &Key, value: Option<&OffsetValue>) -> GroupRecord {
    let Key { group, topic, partition } = key.clone();
    GroupRecord::Offset { group, topic, partition, value: value.cloned() }
}
