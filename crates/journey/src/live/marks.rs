//! What a judged trace leaves outside itself: entries in the indexes, and parts of the sums.

use serde::{Deserialize, Serialize};

use super::keys::{Key, Table};
use crate::judge::{Doubt, Judged, Reason, Situation, Verdict};
use crate::names::Name;
use crate::record::{Fact, Id, Role};
use crate::report::{Delivered, Histogram};
use crate::route::StepKey;
use crate::time::{Period, Window, minute};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// One committed record. A record with no trace has no service.
    Wrote {
        minute: i64,
        service: Name,
        topic: Name,
    },
    Delivered(Delivered),
    Waiting {
        step: StepKey,
        partition: i32,
        offset: i64,
    },
    /// With no reason: unproven, for a cause that lies outside the trace and may pass.
    Stuck {
        step: StepKey,
        reason: Option<Reason>,
        arrival: i64,
    },
    Due(i64),
}

/// What is counted in a minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Counted {
    Writes {
        service: Name,
        topic: Name,
    },
    /// Traces at a step, by when they began.
    Begun(StepKey),
    /// The same, by when they came to it.
    Arrived(StepKey),
}

/// Sums that a trace can be taken out of again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sums {
    /// Records for writes, and traces for a step.
    pub count: i64,
    pub fates: [i64; 6],
    pub duplicates: i64,
    pub durations: Histogram,
}

impl Sums {
    pub fn add(&mut self, mark: &Mark, sign: i64) {
        self.count += sign;
        if let Mark::Delivered(delivered) = mark {
            self.fates[delivered.fate as usize] += sign;
            self.duplicates += sign * i64::from(delivered.duplicated);
            delivered.duration_ms.into_iter().for_each(|ms| self.durations.add(ms, sign));
        }
    }

    pub fn merge(&mut self, other: &Sums) {
        self.count += other.count;
        self.fates.iter_mut().zip(other.fates).for_each(|(sum, other)| *sum += other);
        self.duplicates += other.duplicates;
        self.durations.merge(&other.durations);
    }
}

impl Counted {
    pub fn key(self, minute: i64) -> Key {
        match self {
            Counted::Writes { service, topic } => Key::new().number(minute).bytes(b"w").name(service).name(topic),
            Counted::Begun(step) => Key::new().number(minute).bytes(b"b").step(step),
            Counted::Arrived(step) => Key::new().number(minute).bytes(b"a").step(step),
        }
    }
}

impl Mark {
    /// Sorted.
    pub fn all(judged: &Judged<'_, '_>, situation: &Situation, period: Period) -> Vec<Mark> {
        let trace = judged.trace;
        let label_of = trace.labeller(&situation.steps);
        let mut marks = Vec::with_capacity(2 * trace.records.len());
        for record in trace.committed().filter(|record| period.contains(record.timestamp)) {
            let service = if record.role == Role::Untraced { Name::NONE } else { label_of(record).service };
            marks.push(Mark::Wrote { minute: minute(record.timestamp), service, topic: record.at.topic });
        }
        marks.extend(Delivered::all(judged, situation, Window::MINUTE, period).into_iter().map(Mark::Delivered));
        let mut due = None;
        let mut stuck = Vec::new();
        for (claim, record, verdict) in judged.each().filter(|(_, record, _)| period.contains(record.timestamp)) {
            let (step, arrival) = (claim.step.key(), record.arrival());
            match verdict {
                Verdict::Done { .. } | Verdict::Unproven(Doubt::SharedOutput) => continue,
                Verdict::Pending => {}
                Verdict::Unproven(_) => marks.push(Mark::Stuck { step, reason: None, arrival }),
                Verdict::Stuck(cause) => stuck.push((step, cause.reason(), arrival)),
            }
            marks.push(Mark::Waiting { step, partition: record.at.partition, offset: record.at.offset });
            due = due.into_iter().chain(situation.next_change(claim, record)).min();
        }
        // As in `stuck_trace`, a trace is stuck at a step once, for the reason of its earliest record.
        stuck.sort_by_key(|(step, ..)| *step);
        stuck.dedup_by_key(|(step, ..)| *step);
        marks.extend(stuck.into_iter().map(|(step, reason, arrival)| Mark::Stuck {
            step,
            reason: Some(reason),
            arrival,
        }));
        marks.extend(due.map(Mark::Due));
        marks.sort_unstable();
        marks.dedup_by(|a, b| a == b && matches!(a, Mark::Stuck { .. }));
        marks
    }

    pub fn entry(&self, id: Id) -> Option<(Table, Key)> {
        let (table, key) = match *self {
            Mark::Wrote { .. } | Mark::Delivered(_) => return None,
            Mark::Waiting { step, partition, offset } => {
                (Table::Waiting, Key::new().step(step).partition(partition).number(offset))
            }
            Mark::Stuck { step, reason, arrival } => {
                (Table::Stuck, Key::new().step(step).reason(reason).number(arrival))
            }
            Mark::Due(time) => (Table::Due, Key::new().number(time)),
        };
        Some((table, key.id(id)))
    }

    pub fn counted(&self) -> [Option<(i64, Counted)>; 2] {
        match *self {
            Mark::Wrote { minute, service, topic } => [Some((minute, Counted::Writes { service, topic })), None],
            Mark::Delivered(Delivered { step, window, arrival, .. }) => {
                [window.map(|minute| (minute, Counted::Begun(step))), Some((minute(arrival), Counted::Arrived(step)))]
            }
            _ => [None, None],
        }
    }
}

/// The entries by which searches and other traces find these facts, sorted.
pub fn entries<'f>(id: Id, facts: impl Iterator<Item = &'f Fact<'f>>) -> Vec<(Table, Key)> {
    let mut entries = Vec::new();
    let mut keys = smallvec::SmallVec::<[_; 4]>::new();
    for fact in facts.filter(|fact| fact.is_record()) {
        entries.extend(fact.sources.iter().map(|source| (Table::Sources, Key::new().position(*source).id(id))));
        let place = fact.sign_of_break().map(|sign| (fact.at.topic, sign as u8));
        if fact.key.is_some() || place.is_some() {
            keys.push((fact.key, place, fact.timestamp));
        }
    }
    // One entry a key is enough for a search, so the plain one is needed only where there is no sign of a break.
    keys.sort_unstable_by_key(|(key, place, time)| (*key, place.is_none(), *place, *time));
    keys.dedup_by(|later, first| later.0 == first.0 && (later.1.is_none() || later.1 == first.1));
    for (key, place, time) in keys {
        let (topic, sign) = place.unwrap_or((Name::NONE, 0));
        entries.push((Table::Keys, Key::new().record_key(key).name(topic).bytes(&[sign]).number(time).id(id)));
    }
    entries.sort_unstable();
    entries.dedup();
    entries
}

/// Calls `apply` with −1 for each item that only `before` has, and +1 for each that only `after` has. Both are sorted.
pub fn difference<T: Ord>(mut before: &[T], mut after: &[T], mut apply: impl FnMut(&T, i64)) {
    loop {
        match (before.split_first(), after.split_first()) {
            (Some((old, olds)), Some((new, news))) if old == new => (before, after) = (olds, news),
            (Some((old, olds)), new) if new.is_none_or(|(new, _)| old < new) => {
                apply(old, -1);
                before = olds;
            }
            (_, Some((new, news))) => {
                apply(new, 1);
                after = news;
            }
            _ => return,
        }
    }
}
