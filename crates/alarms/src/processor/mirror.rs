//! What the JAWS topics hold, as far as is known. Whatever differs from the rules' state is written anew. That is how
//! outputs come about, and also how a stale leader's are mended, or a shelve that our tombstone overtook.

use foldhash::HashMap;
use hopline_registry::FRAME_BYTES;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::{Engine, Name};
use crate::jaws::model::{
    AlarmActivationUnion, AlarmOverrideUnion, EffectiveNotification, EffectiveRegistration, Kind,
};
use crate::jaws::{Key, Part, Topic, Write};

/// The offset of a write that is on its way. Whatever is read meanwhile is older.
const UNDER_WAY: i64 = i64::MAX;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mirror(HashMap<Name, Vec<Latest>>);

/// The newest record of a key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Latest {
    slot: Slot,
    partition: Option<i32>,
    offset: i64,
    /// Of its body; `None` for a tombstone.
    hash: Option<u64>,
}

type Slot = (Topic, Option<Kind>);

/// Of a record's value.
pub fn hash(framed: Option<&[u8]>) -> Option<u64> {
    framed.map(|bytes| xxh3_64(bytes.get(FRAME_BYTES..).unwrap_or_default()))
}

impl Mirror {
    /// Whether that changes what the key is known to hold.
    pub fn read(&mut self, (topic, partition): (Topic, i32), offset: i64, key: &Key, hash: Option<u64>) -> bool {
        let (all, slot) = (self.0.entry(key.name.clone()).or_default(), (topic, key.kind));
        let read = Latest { slot, partition: Some(partition), offset, hash };
        match all.iter_mut().find(|latest| latest.slot == slot) {
            Some(latest) if latest.offset >= offset && latest.partition.is_none_or(|own| own == partition) => false,
            Some(latest) => std::mem::replace(latest, read).hash != hash,
            None => {
                all.push(read);
                hash.is_some()
            }
        }
    }

    /// In the order of writing.
    pub fn written(&mut self, write: &Write, partition: i32, offset: i64) {
        let mut all = self.0.get_mut(&write.key.name).into_iter().flatten();
        if let Some(latest) = all.find(|latest| latest.slot == (write.topic, write.key.kind)) {
            (latest.partition, latest.offset) = (Some(partition), offset);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    /// Drops the tombstones that no record still to be read can be older than.
    pub fn prune(&mut self, is_read: impl Fn(Topic, i32, i64) -> bool) {
        self.0.retain(|_, all| {
            all.retain(|latest| {
                latest.hash.is_some() || !is_read(latest.slot.0, latest.partition.unwrap_or(0), latest.offset)
            });
            !all.is_empty()
        });
    }

    pub fn forget(&mut self, (topic, partition): (Topic, i32)) {
        let is_there = |latest: &Latest| (latest.slot.0, latest.partition) == (topic, Some(partition));
        self.0.values_mut().for_each(|all| all.retain(|latest| !is_there(latest)));
    }

    /// Adds the writes that make the topics say of this alarm what the engine does.
    pub fn mend(&mut self, engine: &Engine, name: &Name, writes: &mut Vec<Write>) {
        let (point, all) = (engine.point(name), self.0.entry(name.clone()).or_default());
        let mut want = |slot: Slot, body: Option<Vec<u8>>, who| {
            let (hash, known) = (body.as_deref().map(xxh3_64), all.iter_mut().find(|latest| latest.slot == slot));
            if known.as_ref().and_then(|latest| latest.hash) != hash {
                let partition = known.as_ref().and_then(|latest| latest.partition);
                let latest = Latest { slot, partition, offset: UNDER_WAY, hash };
                match known {
                    Some(known) => *known = latest,
                    None => all.push(latest),
                }
                writes.push(Write {
                    topic: slot.0,
                    key: Key { name: name.clone(), kind: slot.1 },
                    body,
                    who,
                    partition,
                });
            }
        };
        for kind in Kind::ALL {
            let held = point.and_then(|point| point.get(*kind));
            let body =
                held.map(|held| Part::Value(Topic::Overrides).body(&AlarmOverrideUnion { union: held.value.clone() }));
            want((Topic::Overrides, Some(*kind)), body, held.and_then(|held| held.who.clone()));
        }
        let registration = point.map(|point| {
            let registration =
                EffectiveRegistration { alarm: point.alarm.clone(), action: engine.action_of(point).cloned() };
            let mut body = Vec::with_capacity(512);
            Part::Value(Topic::EffectiveRegistrations).encode(&registration, &mut body);
            body
        });
        let notification = point.map(|point| {
            Part::Value(Topic::EffectiveNotifications).body(&EffectiveNotification {
                activation: point.activation.clone().map(|union| AlarmActivationUnion { union }),
                overrides: point.held.iter().map(|held| held.value.clone()).collect(),
                state: point.state,
            })
        });
        // A record in Avro is its fields, one after the other.
        let whole =
            registration.as_deref().zip(notification.as_deref()).map(|(first, second)| [first, second].concat());
        let is_registered = point.is_some_and(|point| point.alarm.is_some());
        want((Topic::EffectiveRegistrations, None), registration.filter(|_| is_registered), None);
        want((Topic::EffectiveNotifications, None), notification, None);
        want((Topic::EffectiveAlarms, None), whole, None);
    }
}
