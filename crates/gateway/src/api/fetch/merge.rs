//! One client connection's long polls over several brokers, as a state machine with no socket or clock.
//!
//! A Fetch is answered as soon as any brokers have given enough. The others' Fetches stay parked, and what they
//! bring is held for the client's next one.
//!
//! - Every partition that was asked about gets exactly one answer.
//! - Records are given only for the very [`Ask`](super::terms::Ask) that they were fetched with.
//! - Watermarks are a broker's own. They say "you are at the end" only while that is current, for clients report it.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_response::PartitionData;

use super::round::{Broker, Round, Sent};
use super::slot::Slot;
use super::terms::{Flight, Partition, Reply, Want, blank, is_urgent, record_bytes, unreachable};

/// The most record bytes in an answer, its first batch aside, and the most held for partitions that the client has
/// stopped listing.
pub const FETCH_BYTES_MAX: usize = 16 << 20;
/// Keeps a client that retries at once from dialling a dead broker in a tight loop.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
const ABSENT_WAIT_MIN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Merge {
    slots: Vec<Slot>,
    places: HashMap<Partition, usize>,
    brokers: BTreeMap<i32, Broker>,
    news: News,
    turns: u64,
}

/// What brokers said about a whole Fetch, and the client has yet to hear.
#[derive(Default)]
struct News {
    error_code: i16,
    throttled_until: Option<Instant>,
    /// A broker answered early with less than it was asked for. Asking again would only spin.
    is_cut_short: bool,
}

pub enum Next {
    Answer(Reply),
    /// Poll again then, or when a flight has landed.
    Wait(Instant),
}

impl Merge {
    /// Starts on a Fetch. The round before it must be over.
    pub fn begin(&mut self, want: Want, now: Instant) -> Round {
        self.expire(now);
        self.slots.retain(Slot::is_worth_keeping);
        if self.slots.len() != self.places.len() {
            self.places = self.slots.iter().enumerate().map(|(place, slot)| (slot.partition.clone(), place)).collect();
        }
        self.slots.iter_mut().for_each(|slot| slot.is_wanted = false);
        let mut round = Round::new(&want, now);
        for (partition, ask) in want.partitions {
            match ask {
                Ok(ask) => {
                    let place = *self.places.entry(partition).or_insert_with_key(|partition| {
                        self.slots.push(Slot::new(partition.clone(), ask));
                        self.slots.len() - 1
                    });
                    self.slots[place].want(ask);
                    self.brokers.entry(ask.broker).or_default();
                    round.by_broker.entry(ask.broker).or_default().push(place);
                    round.listed.push(Ok(place));
                }
                Err(code) => round.listed.push(Err((partition, code))),
            }
        }
        self.mind_the_absent(&mut round, now);
        round
    }

    /// Java leaves a partition out while it has records of it to hand over, and can ask for more only once this
    /// Fetch is answered. So the wait is short at first, and grows in case the partition is paused or gone.
    fn mind_the_absent(&mut self, round: &mut Round, now: Instant) {
        let mut held_bytes = 0;
        for slot in self.slots.iter_mut().filter(|slot| !slot.is_wanted) {
            held_bytes += slot.held_bytes();
            if held_bytes > FETCH_BYTES_MAX {
                slot.drop_held();
            }
            let waits_on_others = round.by_broker.keys().any(|broker| *broker != slot.ask.broker);
            if let Some(served) = slot.served.filter(|served| served.left_backlog || waits_on_others) {
                round.deadline = round.deadline.min(now + ABSENT_WAIT_MIN.max((now - served.at) / 8));
            }
        }
    }

    /// The Fetches to send now, and what to do after that. `is_hurried` cuts the wait for records short.
    pub fn poll(&mut self, round: &Round, is_hurried: bool, now: Instant) -> (Vec<Flight>, Next) {
        let wanted = || round.listed.iter().flatten().map(|place| &self.slots[*place]);
        let held_bytes: usize = wanted().map(Slot::held_bytes).sum();
        let is_pressing = is_hurried
            || held_bytes >= round.min_bytes.max(1)
            || round.listed.is_empty()
            || round.listed.iter().any(Result::is_err)
            || wanted().any(|slot| slot.held().is_some_and(is_urgent))
            || self.news.error_code != 0
            || self.news.throttled_until.is_some()
            || self.news.is_cut_short;
        let is_due = is_pressing || now >= round.deadline;
        let missing_bytes = if is_due { 0 } else { round.min_bytes - held_bytes };

        let mut flights = Vec::new();
        let mut wake = (!is_due).then_some(round.deadline);
        // With this much to give, nobody is asked for more.
        for (id, places) in round.by_broker.iter().filter(|_| held_bytes < FETCH_BYTES_MAX) {
            let broker = self.brokers.entry(*id).or_default();
            broker.paused_until.take_if(|until| now >= *until);
            if let Some(until) = broker.paused_until {
                wake = if is_due { wake } else { wake.min(Some(until)) };
                continue;
            }
            flights.extend(round.launch(*id, broker, places, &mut self.slots, missing_bytes, now));
            if is_due {
                let slots = places.iter().map(|place| &self.slots[*place]);
                let awaited = slots.filter_map(|slot| round.awaited(slot, broker, is_pressing, held_bytes > 0, now));
                wake = wake.max(awaited.max().filter(|until| *until > now));
            }
        }
        (flights, wake.map_or_else(|| Next::Answer(self.answer(round, now)), Next::Wait))
    }

    fn answer(&mut self, round: &Round, now: Instant) -> Reply {
        let news = take(&mut self.news);
        // A client reads no further than an error for the whole Fetch, so the records keep for its next one.
        let mut served = if news.error_code == 0 { self.choose(round, now) } else { HashMap::new() };
        let partitions = round.listed.iter().map(|listed| match listed {
            Err(((topic, partition), code)) => (topic.clone(), blank(*partition).with_error_code(*code)),
            Ok(place) => {
                let slot = &self.slots[*place];
                let is_blind = || round.is_blind(slot, &self.brokers[&slot.ask.broker], now) && !slot.has_backlog();
                let without = || if is_blind() { blank(slot.partition.1) } else { slot.marks_alone() };
                (slot.partition.0.clone(), served.remove(place).unwrap_or_else(without))
            }
        });
        let throttle = news.throttled_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        Reply { error_code: news.error_code, throttle, partitions: partitions.collect() }
    }

    /// Takes whole partitions in turn, as many as fit. The first with records always does.
    fn choose(&mut self, round: &Round, now: Instant) -> HashMap<usize, PartitionData> {
        let holds = |place: &usize| self.slots[*place].held().is_some();
        let mut places: Vec<usize> = round.listed.iter().flatten().copied().filter(holds).collect();
        places.sort_by_key(|place| self.slots[*place].turn);
        let (mut served, mut total) = (HashMap::new(), 0);
        for place in places {
            let size = self.slots[place].held_bytes();
            if size == 0 || total == 0 || total + size <= round.max_bytes {
                total += size;
                self.turns += 1;
                served.extend(self.slots[place].serve(self.turns, now).map(|data| (place, data)));
            }
        }
        served
    }

    /// Takes a flight back with its reply, or with none if the broker could not be reached. Any time will do.
    pub fn land(&mut self, flight: Flight, reply: Option<Reply>, now: Instant) {
        let broker = self.brokers.entry(flight.broker).or_default();
        let Some(Sent { at: asked, .. }) = broker.tracks[flight.track as usize].take() else { return };
        let has_failed = reply.as_ref().is_none_or(|reply| reply.error_code != 0);
        let Reply { error_code, throttle, partitions } = reply.unwrap_or_default();
        if has_failed || !throttle.is_zero() {
            broker.paused_until = Some(now + if has_failed { throttle.max(PAUSE_AFTER_FAILURE) } else { throttle });
        }
        if !throttle.is_zero() {
            self.news.throttled_until = self.news.throttled_until.max(Some(now + throttle));
        }
        let bytes: usize = partitions.iter().map(|(_, data)| record_bytes(data)).sum();
        let is_cut_short = bytes < flight.min_bytes && now < asked + flight.max_wait / 2;
        let is_excused = error_code != 0 || !throttle.is_zero();
        let mut results: HashMap<Partition, _> =
            partitions.into_iter().map(|(topic, data)| ((topic, data.partition_index), data)).collect();
        for (partition, ask) in &flight.partitions {
            let Some(slot) = self.places.get(partition).map(|place| &mut self.slots[*place]) else { continue };
            if slot.ask != *ask {
                continue;
            }
            slot.aboard[flight.track as usize] = false;
            if slot.is_wanted {
                self.news.is_cut_short |= is_cut_short;
                self.news.error_code = if error_code == 0 { self.news.error_code } else { error_code };
            }
            let result = results.remove(partition).filter(|_| error_code == 0);
            if let Some(data) = result.or_else(|| (!is_excused).then(|| unreachable(partition.1))) {
                slot.hear(data, asked, now);
            }
        }
    }

    /// Lets go of results that nobody came for.
    pub fn expire(&mut self, now: Instant) {
        self.slots.iter_mut().for_each(|slot| slot.expire(now));
    }

    #[cfg(test)]
    pub fn held_bytes(&self) -> usize {
        self.slots.iter().map(Slot::held_bytes).sum()
    }
}
