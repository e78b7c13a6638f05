//! One client Fetch in the merge: what to ask each broker, and whom to wait for.
//!
//! A broker is asked in one of three ways. A *look* does not wait, and fetches current watermarks. A *watch* parks
//! until there is any record. A *top-up* asks again for what is held, and parks until that has grown towards the
//! client's `min_bytes`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::merge::FETCH_BYTES_MAX;
use super::slot::Slot;
use super::terms::{Flight, Partition, Track, Want};

/// How long a watch parks, whatever the client's own wait, which makes an idle broker cost two requests a second.
const PARK: Duration = Duration::from_millis(500);
/// With both tracks taken a newly wanted partition has to wait, so the side track parks only briefly.
const SIDE_PARK_MIN: Duration = Duration::from_millis(50);
/// How long watermarks count as current with nobody watching. A client that asks again at once takes less.
pub const UNWATCHED_MAX: Duration = Duration::from_millis(20);
/// How long a slow broker may hold up what the others have given.
pub const GRACE: Duration = Duration::from_millis(500);
/// How long it may when the answer would say nothing anyway.
pub const GRACE_IF_EMPTY: Duration = Duration::from_secs(5);

pub struct Round {
    start: Instant,
    pub deadline: Instant,
    /// The client does not wait for records, so it is told how things stand after it asked.
    is_instant: bool,
    pub min_bytes: usize,
    pub max_bytes: usize,
    /// In the client's order: the place of the partition's slot, or why it has no route.
    pub listed: Vec<Result<usize, (Partition, i16)>>,
    pub by_broker: BTreeMap<i32, Vec<usize>>,
}

#[derive(Default)]
pub struct Broker {
    pub tracks: [Option<Sent>; 2],
    /// After a failure, or while it throttles this client.
    pub paused_until: Option<Instant>,
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub at: Instant,
    max_wait: Duration,
    min_bytes: usize,
}

impl Sent {
    fn due(&self) -> Instant {
        self.at + self.max_wait
    }
}

impl Broker {
    fn carrying(&self, slot: &Slot) -> impl Iterator<Item = Sent> + use<> {
        self.tracks.into_iter().zip(slot.aboard).filter_map(|(sent, is_aboard)| sent.filter(|_| is_aboard))
    }
}

impl Round {
    pub fn new(want: &Want, now: Instant) -> Self {
        let max_bytes = want.terms.max_bytes.min(FETCH_BYTES_MAX);
        let is_instant = want.max_wait.is_zero() || want.min_bytes == 0;
        Self {
            start: now,
            deadline: if is_instant { now } else { now + want.max_wait },
            is_instant,
            min_bytes: want.min_bytes.min(max_bytes).max(1),
            max_bytes,
            listed: Vec::with_capacity(want.partitions.len()),
            by_broker: BTreeMap::new(),
        }
    }

    /// Whether there is nothing to say of a partition that is known to be true.
    pub fn is_blind(&self, slot: &Slot, broker: &Broker, now: Instant) -> bool {
        if slot.held().is_some() {
            return false;
        }
        let Some(marks) = slot.marks else { return true };
        if self.is_instant {
            return marks.asked < self.start || marks.offset != slot.ask.offset;
        }
        let current_until = marks.heard + UNWATCHED_MAX;
        let is_watch = |sent: Sent| sent.min_bytes == 1 && sent.at <= current_until && now < sent.due() + GRACE;
        let is_current = self.start <= current_until || broker.carrying(slot).any(is_watch);
        let is_at_end = slot.end() == Some(slot.ask.offset) || marks.offset == slot.ask.offset;
        !(slot.has_backlog() || (is_current && is_at_end))
    }

    fn look_for(&self, slot: &Slot, broker: &Broker) -> Option<Sent> {
        broker.carrying(slot).find(|sent| sent.max_wait.is_zero())
    }

    /// The next Fetch for a broker, if it needs one and has a free track. `missing_bytes` is 0 once the answer is due.
    pub fn launch(
        &self,
        id: i32,
        broker: &mut Broker,
        places: &[usize],
        slots: &mut [Slot],
        missing_bytes: usize,
        now: Instant,
    ) -> Option<Flight> {
        let track = [Track::Main, Track::Side].into_iter().find(|track| broker.tracks[*track as usize].is_none())?;
        let ours = || places.iter().map(|place| &slots[*place]);
        let needs_look = |slot: &Slot| self.is_blind(slot, broker, now) && self.look_for(slot, broker).is_none();
        let is_look = ours().any(needs_look);
        // What is held is about to be served, and the client's next Fetch will ask for what follows it.
        let is_spent = missing_bytes == 0 && (self.is_instant || ours().any(|slot| slot.held().is_some()));
        if !is_look && (is_spent || ours().all(Slot::is_aboard)) {
            return None;
        }
        let boards = |slot: &Slot| match (is_look, slot.is_aboard()) {
            (true, is_aboard) => needs_look(slot) || (!is_aboard && slot.held().is_none()),
            // The quiet ones come over from the side track, so that it falls idle.
            (false, true) => track == Track::Main && slot.is_quiet(),
            (false, false) => true,
        };
        let mut boarding: Vec<usize> = places.iter().copied().filter(|place| boards(&slots[*place])).collect();
        boarding.sort_by_key(|place| slots[*place].turn);

        let held_bytes = boarding.iter().map(|place| slots[*place].held_bytes()).sum();
        let (max_wait, min_bytes) =
            if is_look { (Duration::ZERO, 1) } else { self.park(held_bytes, missing_bytes, now) };
        let max_wait = match broker.tracks[Track::Main as usize] {
            Some(main) => max_wait.min((main.due().saturating_duration_since(now) / 10).clamp(SIDE_PARK_MIN, PARK)),
            None => max_wait,
        };
        broker.tracks[track as usize] = Some(Sent { at: now, max_wait, min_bytes });
        let expects_records = boarding.iter().any(|place| slots[*place].end() != Some(slots[*place].ask.offset));
        let partitions = boarding.into_iter().map(|place| {
            slots[place].aboard[track as usize] = true;
            (slots[place].partition.clone(), slots[place].ask)
        });
        let max_bytes = (self.max_bytes / self.by_broker.len()).max(self.min_bytes);
        Some(Flight {
            broker: id,
            track,
            max_wait,
            min_bytes,
            max_bytes,
            expects_records,
            partitions: partitions.collect(),
        })
    }

    /// The wait and the least size of a watch or a top-up. A lone broker gets the client's own.
    fn park(&self, held_bytes: usize, missing_bytes: usize, now: Instant) -> (Duration, usize) {
        // Brokers count in whole milliseconds.
        let left = Duration::from_millis(self.deadline.saturating_duration_since(now).as_millis() as u64 + 1);
        match self.by_broker.len() {
            1 if missing_bytes > 1 || held_bytes > 0 => (left, held_bytes + missing_bytes),
            1 => (left.max(PARK), 1),
            // When the sum is enough, at least one broker has grown by its share of what was missing.
            brokers if held_bytes > 0 => (left.min(PARK), held_bytes + missing_bytes.div_ceil(brokers)),
            _ => (PARK, 1),
        }
    }

    /// Until when an answer that is due waits to hear of this partition. It `is_pressing` if it has more cause than
    /// the deadline.
    pub fn awaited(
        &self,
        slot: &Slot,
        broker: &Broker,
        is_pressing: bool,
        has_records: bool,
        now: Instant,
    ) -> Option<Instant> {
        let grace = if is_pressing || has_records { GRACE } else { GRACE_IF_EMPTY };
        if self.is_blind(slot, broker, now) {
            // With no look in the air both tracks are taken, and the side one comes free first.
            let sent = self.look_for(slot, broker).or(broker.tracks[Track::Side as usize])?;
            return Some(sent.due().min(self.start + PARK).max(sent.at) + grace);
        }
        let ends = broker.carrying(slot).filter_map(|sent| match sent.min_bytes {
            1 => (!has_records && slot.has_backlog()).then_some(sent.at + GRACE),
            // A top-up ends with the client's wait, and brings more than is held.
            _ => (!is_pressing && sent.due() <= self.deadline + UNWATCHED_MAX).then_some(sent.due() + GRACE),
        });
        ends.max()
    }
}
