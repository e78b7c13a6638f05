//! The sequencer over topics in memory, with restarts, stale leaders and writes that cross.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use super::log::{self, Deed, Entry, Source};
use super::sequencer::{Read, Sequencer};
use crate::engine::tests::{action, alarm, event};
use crate::engine::{Event, Name};
use crate::jaws::model::{AlarmOverrideUnion, EffectiveAlarm, EffectiveNotification, Kind, State};
use crate::jaws::{Key, Part, Topic, Who, Write};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone)]
struct Stored {
    time_ms: i64,
    key: Key,
    body: Option<Vec<u8>>,
    event: Option<Event>,
    is_own: bool,
}

#[derive(Clone, Default)]
struct World {
    topics: BTreeMap<Topic, Vec<Stored>>,
    log: Vec<Vec<u8>>,
    snapshot: Option<Vec<u8>>,
    sequencer: Sequencer,
    next: BTreeMap<Topic, usize>,
    now_ms: i64,
}

impl World {
    fn put(&mut self, name: &str, event: Event) {
        let (topic, kind, value) = match &event {
            Event::Classify(_) => (Topic::Actions, None, None),
            Event::Register(_) => (Topic::Alarms, None, None),
            Event::Override(kind, value) => (Topic::Overrides, Some(*kind), value.clone()),
            _ => (Topic::Activations, None, None),
        };
        self.now_ms += 1;
        let body = value.map(|union| Part::Value(topic).body(&AlarmOverrideUnion { union }));
        let stored = Stored {
            time_ms: self.now_ms,
            key: Key { name: name.into(), kind },
            body,
            event: Some(event),
            is_own: false,
        };
        self.topics.entry(topic).or_default().push(stored);
    }

    fn append(&mut self, Write { topic, key, body, .. }: Write) -> i64 {
        let value = || body.as_ref().map(|body| Part::Value(topic).decode::<AlarmOverrideUnion>(body).unwrap().union);
        let event = key.kind.map(|kind| Event::Override(kind, value()));
        let records = self.topics.entry(topic).or_default();
        records.push(Stored { time_ms: self.now_ms, key, body, event, is_own: true });
        records.len() as i64 - 1
    }

    /// Reads all that is there, and commits the entries.
    fn read(&mut self) {
        let head =
            |world: &World, topic: &Topic| world.topics.get(topic)?.get(*world.next.get(topic).unwrap_or(&0)).cloned();
        while let Some((topic, stored)) = (Topic::ALL.iter().filter_map(|topic| Some((*topic, head(self, topic)?))))
            .min_by_key(|(topic, stored)| self.sequencer.rank(*topic, stored.time_ms))
        {
            let next = self.next.entry(topic).or_default();
            let source =
                Source { lane: (topic, 0), offset: *next as i64, time_ms: stored.time_ms, who: Arc::default() };
            *next += 1;
            let (key, hash, event) = (Ok(stored.key), stored.body.as_deref().map(xxh3_64), stored.event.map(Ok));
            self.sequencer.take(Read { source, is_own: stored.is_own, key, hash, event }, self.now_ms);
        }
        self.sequencer.advance(self.now_ms);
        while self.sequencer.work_off() {}
        self.log.extend(self.sequencer.entries.drain(..).map(|entry| log::encode(&entry, Vec::new())));
        self.sequencer.log_offset = self.log.len() as i64;
    }

    /// Gives how many there were.
    fn write(&mut self, most: usize) -> usize {
        let writes = std::mem::take(&mut self.sequencer.writes);
        for write in writes.iter().take(most) {
            let offset = self.append(write.clone());
            self.sequencer.written(write, 0, offset);
        }
        writes.len()
    }

    fn settle(&mut self) {
        for _ in 0..5 {
            self.read();
            if !self.sequencer.is_live() {
                assert_eq!(self.sequencer.writes, [], "it writes before it has caught up");
                if !std::mem::replace(&mut self.sequencer.has_past, true) {
                    self.snapshot = Some(self.sequencer.snapshot());
                }
                self.sequencer.go_live();
            } else if self.write(usize::MAX) == 0 {
                return;
            }
        }
        panic!("reading its own writes back causes more");
    }

    fn restart(&mut self) {
        self.sequencer = self.snapshot.as_ref().map_or_else(Sequencer::default, |bytes| log::decode(bytes).unwrap());
        let after = if self.snapshot.is_some() { self.sequencer.log_offset as usize } else { self.log.len() };
        self.log[after..].iter().for_each(|bytes| self.sequencer.replay(&log::decode(bytes).unwrap()));
        self.next = Topic::ALL.map(|topic| (topic, self.sequencer.start_of((topic, 0)) as usize)).into();
    }

    /// What a reader of the compacted topics sees.
    fn shown(&self) -> BTreeMap<(Topic, Key), Vec<u8>> {
        let written = self.topics.range(Topic::Overrides..).flat_map(|(topic, records)| {
            records.iter().map(|stored| ((*topic, stored.key.clone()), stored.body.clone()))
        });
        BTreeMap::from_iter(written).into_iter().filter_map(|(key, body)| Some((key, body?))).collect()
    }

    fn state(&self, name: &str) -> Option<State> {
        let body = self.shown().remove(&(Topic::EffectiveAlarms, Key::named(name)))?;
        Some(Part::Value(Topic::EffectiveAlarms).decode::<EffectiveAlarm>(&body).unwrap().notification.state)
    }

    /// With one alarm, `a`.
    fn with(setup: &str) -> World {
        let mut world = World::default();
        world.put("own", action(setup, "r"));
        world.put("a", alarm("own", None, None));
        world
    }
}

fn any_input(random: &mut StdRng, now_ms: i64) -> (&'static str, Event) {
    const CLASSES: [&str; 5] = ["latch", "on=2 latch", "off=2 latch", "on=1 off=3", "unfilterable"];
    const WORDS: [&str; 13] = [
        "up", "up", "err", "down", "down", "ack", "ack", "unshelve", "disable", "enable", "filter", "unfilter", "mask",
    ];
    let (name, other) = (NAMES[random.random_range(0..4)], NAMES[random.random_range(0..4)]);
    let event = match random.random_range(0..20) {
        0 | 1 => action(CLASSES[random.random_range(0..5)], "r"),
        2 | 3 => alarm(other, NAMES.get(random.random_range(0..6)).copied(), None),
        4 => event("delete"),
        5 | 6 => event(&format!(
            "{}({})",
            ["shelve", "oneshot"][random.random_range(0..2)],
            now_ms / 1000 + random.random_range(0..6)
        )),
        _ => event(WORDS[random.random_range(0..WORDS.len())]),
    };
    (name, event)
}

#[test]
fn no_restart_stale_leader_or_crossed_write_changes_an_outcome_and_a_replay_gives_the_same() {
    for seed in 0..60 {
        let (mut random, mut calm) = (StdRng::seed_from_u64(seed), World::default());
        calm.settle();
        let (mut stormy, mut stale) = (calm.clone(), Vec::new());
        for _ in 0..120 {
            let (pause_ms, (name, input)) = (random.random_range(0..900), any_input(&mut random, calm.now_ms));
            for world in [&mut calm, &mut stormy] {
                world.now_ms += pause_ms;
                world.put(name, input.clone());
            }
            calm.settle();
            // The writes of the last step come after this input.
            if random.random_ratio(1, 8) {
                stale.extend(stormy.sequencer.writes.clone());
                stormy.write(random.random_range(0..4));
                stormy.restart();
            }
            stormy.write(usize::MAX);
            match random.random_range(0..8) {
                0 => std::mem::take(&mut stale).into_iter().for_each(|write| _ = stormy.append(write)),
                1 if stormy.sequencer.is_live() => stormy.snapshot = Some(stormy.sequencer.snapshot()),
                2 => {
                    stormy.settle();
                    assert_eq!(stormy.shown(), calm.shown(), "seed {seed}");
                }
                3..6 => stormy.read(),
                _ => {}
            }
        }
        stormy.settle();
        assert_eq!(stormy.shown(), calm.shown(), "seed {seed}");

        let mut replayed = Sequencer::default();
        stormy.log.iter().for_each(|bytes| replayed.replay(&log::decode(bytes).unwrap()));
        assert_eq!(replayed.engine, calm.sequencer.engine, "seed {seed}");
    }
}

#[test]
fn an_expiry_that_overtakes_a_newer_shelve_is_undone() {
    let mut world = World::with("plain");
    world.put("a", event("shelve(1)"));
    world.settle();
    world.now_ms = 1000;
    world.read();
    world.put("a", event("shelve(9)"));
    assert!(world.write(usize::MAX) > 0);
    world.settle();
    assert_eq!(world.state("a"), Some(State::NormalContinuousShelved));
    assert!(world.shown().contains_key(&(Topic::Overrides, Key { name: "a".into(), kind: Some(Kind::Shelved) })));
}

#[test]
fn taking_over_from_another_processor_latches_only_what_that_has_not_seen() {
    let mut world = World::with("latch");
    world.put("b", alarm("own", None, None));
    world.put("a", event("up"));
    let seen = EffectiveNotification { activation: None, overrides: Default::default(), state: State::Active };
    world.append(Write::new(Topic::EffectiveNotifications, Key::named("a"), Some(&seen)));
    world.put("b", event("up"));
    // As compaction leaves it: the class is newer than the activations.
    world.put("own", action("latch", "edited"));
    world.topics.get_mut(&Topic::Actions).unwrap().remove(0);
    world.settle();
    assert_eq!(["a", "b"].map(|name| world.state(name)), [Some(State::Active), Some(State::ActiveLatched)]);
}

#[test]
fn a_topic_that_lost_its_end_does_not_repeat_an_old_acknowledgement() {
    let mut world = World::with("latch");
    for word in ["up", "down", "ack", "up", "down"] {
        world.put("a", event(word));
        world.settle();
    }
    world.topics.get_mut(&Topic::Overrides).unwrap().pop();
    world.sequencer.rewind((Topic::Overrides, 0));
    world.next.remove(&Topic::Overrides);
    world.settle();
    assert_eq!(world.state("a"), Some(State::ActiveLatched));
    world.put("a", event("ack"));
    world.settle();
    assert_eq!(world.state("a"), Some(State::Normal));
}

#[test]
fn a_clock_that_once_ran_a_day_fast_holds_up_no_later_delay() {
    let mut world = World::with("on=1");
    world.sequencer.advance(86_400_000);
    assert_eq!([1, 2].map(|_| world.sequencer.set_back(world.now_ms)), [true, false]);
    world.put("a", event("up"));
    world.now_ms += 1000;
    world.settle();
    assert_eq!(world.state("a"), Some(State::Active));
}

#[test]
fn a_deleted_alarm_leaves_all_three_outputs_once_nothing_is_left_of_it() {
    let mut world = World::with("latch");
    let mut topics_after = |word| {
        world.put("a", event(word));
        world.settle();
        world.shown().len()
    };
    assert_eq!(["up", "delete", "down", "ack"].map(&mut topics_after), [4, 3, 3, 0]);
}

#[test]
fn format_1_of_the_snapshot_and_the_log_opens_and_a_later_one_is_refused() {
    let mut lines =
        include_str!("../../formats/1/snapshot-and-log.hex").lines().map(|line| const_hex::decode(line).unwrap());
    let mut sequencer: Sequencer = log::decode(&lines.next().unwrap()).unwrap();
    let states = |sequencer: &Sequencer| NAMES.map(|name| sequencer.engine.point(name).map(|point| point.state));
    assert_eq!(states(&sequencer), [Some(State::ActiveLatched), Some(State::NormalMasked), None, None]);
    lines.for_each(|bytes| sequencer.replay(&log::decode::<Entry>(&bytes).unwrap()));
    assert_eq!(
        states(&sequencer),
        [State::Normal, State::NormalOneShotShelved, State::NormalDisabled, State::NormalFiltered].map(Some)
    );
    let inputs = [Topic::Actions, Topic::Alarms, Topic::Activations];
    assert_eq!(inputs.map(|topic| sequencer.start_of((topic, 0))), [2, 3, 3]);
    assert_eq!(sequencer.engine.due(i64::MAX), Some((9000, Name::from("b"), Event::Expire(Kind::Shelved))));
    assert_eq!(log::decode::<Entry>(&[2, 0]).unwrap_err(), "has format 2, which needs a newer hopline");
}

#[test]
fn format_1_of_a_skipped_and_a_settled_entry_is_read_and_written_as_released() {
    let who = Arc::new(Who { user: "u".to_owned(), producer: "p".to_owned(), host: "h".to_owned() });
    let source = Source { lane: (Topic::Activations, 0), offset: 7, time_ms: 2, who };
    let entry = |deed, source| Entry { time_ms: 1, name: Name::from("a"), deed, source, new_state: None };
    let expected = [entry(Deed::Skipped("bad".to_owned()), Some(source)), entry(Deed::Event(Event::Settled(3)), None)];
    let lines = include_str!("../../formats/1/skipped-and-settled.hex").lines();
    let stored = Vec::from_iter(lines.map(|line| const_hex::decode(line).unwrap()));
    assert_eq!(stored, expected.each_ref().map(|entry| log::encode(entry, Vec::new())));
    assert_eq!(Vec::from_iter(stored.iter().map(|bytes| log::decode::<Entry>(bytes).unwrap())), expected);
}
