//! Turns what is read, and the timers that come due, into entries of the log and writes to the JAWS topics. It has no
//! socket or clock.
//!
//! Invariant: its caller commits the entries before it makes the writes, so nothing is shown that a replay would lack.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::log::{Deed, Entry, Lane, Source};
use super::mirror::Mirror;
use crate::engine::{Engine, Event, Name, Touched};
use crate::jaws::{Key, Topic, Write};

/// A record of a JAWS topic.
#[derive(Clone, Debug)]
pub struct Read {
    pub source: Source,
    pub is_own: bool,
    /// Or why it has none that can be read.
    pub key: Result<Key, String>,
    pub hash: Option<u64>,
    /// Of an input. Or why it is bad.
    pub event: Option<Result<Event, String>>,
}

/// As it is serialized, it is the snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sequencer {
    pub engine: Engine,
    clock_ms: i64,
    /// Where each lane's next entry would come from.
    logged: BTreeMap<Lane, i64>,
    /// The time of each lane's last record in the log.
    reached_ms: BTreeMap<Lane, i64>,
    /// Lanes that are read again from their start, and have not yet passed that time.
    repeating: BTreeSet<Lane>,
    mirror: Mirror,
    /// How far the mirror has seen each lane. The log does not have that, so after a restart it is behind `logged`.
    mirrored: BTreeMap<Lane, i64>,
    /// The offset of the first entry that is not in here.
    pub log_offset: i64,
    /// False while a processor with no past takes in what the topics hold.
    pub has_past: bool,
    /// It has caught up with its inputs, and so may write.
    #[serde(skip)]
    is_live: bool,
    #[serde(skip)]
    pub entries: Vec<Entry>,
    #[serde(skip)]
    pub writes: Vec<Write>,
    /// Alarms that one event touched in bulk, as a class's change does. Their writes are made a part at a time.
    #[serde(skip)]
    backlog: BTreeSet<Name>,
}

impl Sequencer {
    const AT_ONCE_MAX: usize = 500;
    /// Leaders' clocks may differ by this much before one is taken to have been wrong.
    const SKEW_MS_MAX: i64 = 5000;

    pub fn start_of(&self, lane: Lane) -> i64 {
        let positions = if lane.0 >= Topic::Overrides { &self.mirrored } else { &self.logged };
        positions.get(&lane).copied().unwrap_or(0)
    }

    /// The lowest is taken first. Inputs go by their own times, so that what happened while no processor ran has the
    /// outcome that it would have had. With no past, those times say nothing of registrations, which are compacted.
    pub fn rank(&self, topic: Topic, time_ms: i64) -> (i64, Topic) {
        match topic {
            _ if topic.is_output() => (i64::MIN, topic),
            Topic::Actions | Topic::Alarms if !self.has_past => (i64::MIN + 1, topic),
            _ => (time_ms, topic),
        }
    }

    pub fn replay(&mut self, entry: &Entry) {
        self.clock_ms = entry.time_ms;
        if let Some(source) = &entry.source {
            self.note(source);
        }
        if let Deed::Event(event) = &entry.deed {
            self.engine.apply(entry.time_ms, &entry.name, event, entry.source.as_ref().map(|source| &source.who));
        }
    }

    fn note(&mut self, source: &Source) {
        self.logged.insert(source.lane, source.offset + 1);
        self.reached_ms.insert(source.lane, source.time_ms.min(self.clock_ms));
        self.repeating.remove(&source.lane);
    }

    pub fn take(&mut self, Read { source, is_own, key, hash, event }: Read, now_ms: i64) {
        let (lane, mut differs) = (source.lane, false);
        if lane.0 >= Topic::Overrides {
            self.mirrored.insert(lane, source.offset + 1);
            differs = key.as_ref().is_ok_and(|key| self.mirror.read(lane, source.offset, key, hash));
        }
        let name = key.as_ref().map_or_else(|_| Name::default(), |key| key.name.clone());
        if self.repeating.contains(&lane) && self.reached_ms.get(&lane).is_some_and(|ms| source.time_ms <= *ms) {
            self.logged.insert(lane, source.offset + 1);
        }
        let is_logged = self.logged.get(&lane).is_some_and(|next| source.offset < *next);
        if lane.0.is_output() {
            if lane.0 == Topic::EffectiveNotifications && !self.has_past && key.is_ok() {
                self.log(name.clone(), Deed::Event(Event::Settled(source.time_ms.min(now_ms))), None);
            }
        } else if let Some(event) = event.filter(|_| !(is_logged || is_own && self.has_past)) {
            self.advance(self.rank(lane.0, source.time_ms).0.min(now_ms));
            self.note(&source);
            self.log(name.clone(), event.map_or_else(Deed::Skipped, Deed::Event), Some(source));
        }
        if differs && self.is_live {
            self.mirror.mend(&self.engine, &name, &mut self.writes);
        }
    }

    /// The clock never goes back, unless it is far ahead: on-delays would not end until that time came. True if it did.
    pub fn set_back(&mut self, now_ms: i64) -> bool {
        let is_ahead = self.clock_ms > now_ms.saturating_add(Sequencer::SKEW_MS_MAX);
        if is_ahead {
            self.clock_ms = now_ms;
        }
        is_ahead
    }

    /// Every input before this time has been taken.
    pub fn advance(&mut self, time_ms: i64) {
        while let Some((deadline_ms, name, event)) = self.engine.due(time_ms.max(self.clock_ms)) {
            self.clock_ms = self.clock_ms.max(deadline_ms);
            self.log(name, Deed::Event(event), None);
        }
        self.clock_ms = self.clock_ms.max(time_ms);
    }

    fn log(&mut self, name: Name, deed: Deed, source: Option<Source>) {
        let time_ms = self.clock_ms;
        let touched = match &deed {
            Deed::Event(event) => self.engine.apply(time_ms, &name, event, source.as_ref().map(|source| &source.who)),
            _ => Vec::new(),
        };
        let (first, is_of_class) = (self.entries.len(), matches!(deed, Deed::Event(Event::Classify(_))));
        self.entries.push(Entry { time_ms, name: name.clone(), deed, source, new_state: None });
        for (index, Touched { name: other, has_new_state }) in touched.into_iter().enumerate() {
            let new_state = self.engine.point(&other).map(|point| point.state).filter(|_| has_new_state);
            if other == name && !is_of_class {
                self.entries[first].new_state = new_state;
            } else if has_new_state {
                let deed = Deed::Followed(name.clone());
                self.entries.push(Entry { time_ms, name: other.clone(), deed, source: None, new_state });
            }
            match self.is_live {
                true if index < Sequencer::AT_ONCE_MAX => self.mirror.mend(&self.engine, &other, &mut self.writes),
                true => drop(self.backlog.insert(other)),
                false => {}
            }
        }
    }

    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// From now on it writes, beginning with all that differs.
    pub fn go_live(&mut self) {
        self.backlog = self.engine.points().map(|(name, _)| name).chain(self.mirror.names()).cloned().collect();
        self.is_live = true;
        self.repeating.clear();
    }

    /// Makes a part of the writes that were put off. False if there were none.
    pub fn work_off(&mut self) -> bool {
        let names = Vec::from_iter(std::iter::from_fn(|| self.backlog.pop_first()).take(Sequencer::AT_ONCE_MAX));
        names.iter().for_each(|name| self.mirror.mend(&self.engine, name, &mut self.writes));
        !names.is_empty()
    }

    pub fn written(&mut self, write: &Write, partition: i32, offset: i64) {
        self.mirror.written(write, partition, offset);
    }

    /// Our own writes, up to `next`, which need not be read back.
    pub fn pass(&mut self, lane: Lane, next: i64) {
        self.mirrored.insert(lane, next);
    }

    /// The lane's topic was made anew, or lost its end. What it still has from before must not count twice: an old
    /// acknowledgement would remove a new latch.
    pub fn rewind(&mut self, lane: Lane) {
        self.repeating.insert(lane);
        self.logged.remove(&lane);
        self.mirrored.remove(&lane);
        self.mirror.forget(lane);
        self.is_live = false;
    }

    /// Only when no entry or write is under way.
    pub fn snapshot(&mut self) -> Vec<u8> {
        self.mirror.prune(|topic, partition, offset| {
            self.mirrored.get(&(topic, partition)).is_some_and(|next| offset < *next)
        });
        super::log::encode(self, Vec::new())
    }
}
