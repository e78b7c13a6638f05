//! The coordinator of classic groups. It writes to `__consumer_offsets` before it acknowledges anything.

mod commits;
mod group;
mod joining;
mod member;
mod offsets;

use std::collections::BTreeMap;

use hopline_segment::internal::GroupRecord;
use hopline_wire::Batch;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

pub use self::commits::Commit;
pub use self::group::{Group, Phase, Sync};
pub use self::joining::Join;
pub use self::member::{Answer, Identity, Joined, Protocol, Synced};
use self::offsets::{Key, Offsets};
use crate::journal::{self, ID_BYTES_MAX, Outcome, unavailable};
use crate::store::{OFFSETS_TOPIC, Store, StoreError};

const GROUPS_MAX: usize = 10_000;
/// The ids, subscriptions and assignments of the members of all groups.
const MEMBER_BYTES_MAX: usize = 64 << 20;
/// Kafka's `offsets.retention.check.interval.ms`.
const SWEEP_MS: i64 = 600_000;

#[derive(Default)]
pub struct Groups {
    groups: BTreeMap<String, Group>,
    offsets: Offsets,
    member_bytes: usize,
    swept_ms: i64,
}

impl Groups {
    /// Every member starts a new session, so it may carry on in its generation.
    pub fn recover(store: &mut Store, now_ms: i64) -> Result<Groups, StoreError> {
        let mut groups = Groups { swept_ms: now_ms, ..Groups::default() };
        store.replay(OFFSETS_TOPIC, |batch| groups.replay(batch, now_ms))?;
        groups.member_bytes = groups.groups.values().map(Group::bytes).sum();
        // A crash may have come between a topic's deletion and that of its offsets.
        let orphans = groups.offsets.keys().filter(|key| !store.has_partition(&key.topic, key.partition));
        groups.forget(store, orphans.cloned().collect(), now_ms)?;
        Ok(groups)
    }

    fn replay(&mut self, batch: &Batch, now_ms: i64) -> Result<(), StoreError> {
        if let Some(marker) = batch.marker().map_err(|error| journal::damaged(OFFSETS_TOPIC, batch, error))? {
            self.offsets.end(batch.producer_id(), marker);
        }
        let producer_id = batch.is_transactional().then(|| batch.producer_id());
        for (position, record) in journal::read(OFFSETS_TOPIC, batch, GroupRecord::decode)? {
            match record {
                GroupRecord::Offset { group, topic, partition, value: Some(value) } => {
                    self.groups.entry(group.clone()).or_default();
                    self.offsets.put(Key { group, topic, partition }, value, position, producer_id);
                }
                GroupRecord::Offset { group, topic, partition, value: None } => {
                    self.offsets.remove(&Key { group, topic, partition });
                }
                GroupRecord::Group { group, value: Some(value) } => {
                    self.groups.insert(group, Group::restore(value, now_ms));
                }
                GroupRecord::Group { group, value: None } => drop(self.groups.remove(&group)),
            }
        }
        Ok(())
    }

    pub fn tick(&mut self, store: &mut Store, now_ms: i64) -> Result<(), StoreError> {
        for (id, group) in self.groups.iter_mut().filter(|(_, group)| group.is_due(now_ms)) {
            let before = group.bytes();
            group.tick(now_ms);
            self.member_bytes = self.member_bytes - before + group.bytes();
            settle(store, id, group, now_ms)?;
        }
        if now_ms - self.swept_ms >= SWEEP_MS {
            self.swept_ms = now_ms;
            self.expire(store, now_ms)?;
        }
        Ok(())
    }

    pub fn get(&self, id: &str) -> Option<&Group> {
        self.groups.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Group)> {
        self.groups.iter()
    }

    pub fn join(&mut self, store: &mut Store, id: &str, join: Join, now_ms: i64) -> Outcome<Answer<Joined>> {
        check_id(id)?;
        join.check()?;
        if join.who.member_id.is_empty() {
            self.create(id)?;
        }
        let (waiter, answer) = oneshot::channel();
        self.change(store, id, now_ms, |group, room| group.join(join, waiter, room, now_ms))?;
        Ok(answer)
    }

    pub fn sync(&mut self, store: &mut Store, id: &str, sync: Sync, now_ms: i64) -> Outcome<Answer<Synced>> {
        let (waiter, answer) = oneshot::channel();
        self.change(store, id, now_ms, |group, room| group.sync(sync, waiter, room, now_ms))?;
        Ok(answer)
    }

    pub fn heartbeat(&mut self, id: &str, who: Identity, generation: i32, now_ms: i64) -> Outcome {
        check_id(id)?;
        self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?.heartbeat(who, generation, now_ms)
    }

    /// One outcome for each that leaves.
    pub fn leave(&mut self, store: &mut Store, id: &str, who: &[Identity], now_ms: i64) -> Outcome<Vec<Outcome>> {
        match self.change(store, id, now_ms, |group, _| Ok(group.leave(who, now_ms))) {
            Err(error @ ResponseError::UnknownMemberId) => Ok(vec![Err(error); who.len()]),
            outcomes => outcomes,
        }
    }

    pub fn delete(&mut self, store: &mut Store, id: &str, now_ms: i64) -> Outcome {
        match self.groups.get(id).ok_or(ResponseError::GroupIdNotFound)?.phase {
            Phase::Empty => self.remove(store, id, now_ms).map_err(unavailable),
            _ => Err(ResponseError::NonEmptyGroup),
        }
    }

    fn remove(&mut self, store: &mut Store, id: &str, now_ms: i64) -> Result<(), StoreError> {
        self.forget(store, self.offsets.keys_of(id).cloned().collect(), now_ms)?;
        let tombstone = GroupRecord::Group { group: id.to_owned(), value: None };
        journal::write(store, OFFSETS_TOPIC, None, [tombstone.encode()], now_ms)?;
        self.member_bytes -= self.groups.remove(id).map_or(0, |group| group.bytes());
        Ok(())
    }

    fn create(&mut self, id: &str) -> Outcome {
        if self.groups.contains_key(id) {
            return Ok(());
        }
        if id.len() > ID_BYTES_MAX {
            return Err(ResponseError::InvalidGroupId);
        }
        if self.groups.len() >= GROUPS_MAX {
            tracing::warn!("refused a group, since there are {GROUPS_MAX} already; delete some");
            return Err(ResponseError::PolicyViolation);
        }
        self.groups.insert(id.to_owned(), Group::default());
        Ok(())
    }

    /// `change` is told by how many bytes the group may grow.
    fn change<T>(
        &mut self,
        store: &mut Store,
        id: &str,
        now_ms: i64,
        change: impl FnOnce(&mut Group, usize) -> Outcome<T>,
    ) -> Outcome<T> {
        check_id(id)?;
        let group = self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
        let before = group.bytes();
        let outcome = change(group, MEMBER_BYTES_MAX.saturating_sub(self.member_bytes));
        self.member_bytes = self.member_bytes - before + group.bytes();
        settle(store, id, group, now_ms).map_err(unavailable)?;
        outcome
    }
}

fn check_id(id: &str) -> Outcome {
    if id.is_empty() { Err(ResponseError::InvalidGroupId) } else { Ok(()) }
}

/// Writes the group if it must, and only then lets its replies go.
fn settle(store: &mut Store, id: &str, group: &mut Group, now_ms: i64) -> Result<(), StoreError> {
    let replies = std::mem::take(&mut group.replies);
    if group.unsaved {
        let record = GroupRecord::Group { group: id.to_owned(), value: Some(group.value()) };
        journal::write(store, OFFSETS_TOPIC, None, [record.encode()], now_ms)?;
        group.unsaved = false;
    }
    replies.into_iter().for_each(member::Reply::send);
    Ok(())
}
