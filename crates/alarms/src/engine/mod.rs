//! The rules of alarms: classes, delays, masking, latching and precedence. It has no socket or clock.
//!
//! Invariant: the states are a function of the events and their times alone. So a timer is an event too, which the
//! caller asks for with [`Engine::due`] and applies before any later one.

mod point;
mod stages;
#[cfg(test)]
pub mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use point::{Held, Point};

use crate::jaws::Who;
use crate::jaws::model::{Action, Activation, Alarm, Kind, Override};

pub type Name = Arc<str>;

/// What happens to one name. `None` deletes. The order is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The name is a class's.
    Classify(Option<Arc<Action>>),
    Register(Option<Arc<Alarm>>),
    Activate(Option<Activation>),
    /// To delete a latch is to acknowledge.
    Override(Kind, Option<Override>),
    Expire(Kind),
    /// Another processor's last output for it has this time.
    Settled(i64),
}

/// An alarm whose outputs may differ now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touched {
    pub name: Name,
    pub has_new_state: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Engine {
    actions: BTreeMap<Name, Arc<Action>>,
    points: HashMap<Name, Point>,
    #[serde(skip)]
    members: Index,
    #[serde(skip)]
    children: Index,
    #[serde(skip)]
    timers: BTreeSet<(i64, Name, Kind)>,
}

#[derive(Deserialize)]
struct Stored {
    actions: BTreeMap<Name, Arc<Action>>,
    points: HashMap<Name, Point>,
}

/// The alarms that name a class, or a parent.
#[derive(Clone, Debug, Default, PartialEq)]
struct Index(HashMap<String, BTreeSet<Name>>);

impl Engine {
    /// Gives each alarm that it touched, once.
    pub fn apply(&mut self, now_ms: i64, name: &Name, event: &Event, who: Option<&Arc<Who>>) -> Vec<Touched> {
        let mut others = Vec::new();
        let mut touched = Vec::with_capacity(1);
        if let Event::Classify(action) = event {
            match action {
                Some(action) => self.actions.insert(name.clone(), action.clone()),
                None => self.actions.remove(name),
            };
            touched.extend(self.members.of(name).into_iter().map(|member| self.stage(&member, now_ms).settle(false)));
            return touched;
        }

        let was_masking = self.is_masking(name);
        if let Event::Register(alarm) = event {
            others = self.cycle(name);
            self.register(name, alarm.clone());
            others.extend(self.cycle(name));
        }
        touched.push(self.stage(name, now_ms).take(event, who));
        if was_masking != self.is_masking(name) {
            others.extend(self.children.of(name));
        }
        for other in BTreeSet::from_iter(others).iter().filter(|other| *other != name) {
            let was_masked = self.points[other].has(Kind::Masked);
            let settled = self.stage(other, now_ms).settle(false);
            touched.extend((self.points[other].has(Kind::Masked) != was_masked).then_some(settled));
        }
        if self.points[name].is_void() && self.points[name].settled_ms < now_ms {
            self.points.remove(name);
        }
        touched
    }

    /// The first timer, if it is due by then: its deadline, and what to apply.
    pub fn due(&self, by_ms: i64) -> Option<(i64, Name, Event)> {
        let (deadline, name, kind) = self.timers.first().filter(|(deadline, ..)| *deadline <= by_ms)?;
        Some((*deadline, name.clone(), Event::Expire(*kind)))
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.timers.first().map(|(deadline, ..)| *deadline)
    }

    pub fn point(&self, name: &str) -> Option<&Point> {
        self.points.get(name).filter(|point| !point.is_void())
    }

    pub fn points(&self) -> impl Iterator<Item = (&Name, &Point)> {
        self.points.iter().filter(|(_, point)| !point.is_void())
    }

    pub fn action(&self, name: &str) -> Option<&Arc<Action>> {
        self.actions.get(name)
    }

    pub fn action_of(&self, point: &Point) -> Option<&Arc<Action>> {
        self.action(&point.alarm.as_ref()?.action)
    }

    fn register(&mut self, name: &Name, alarm: Option<Arc<Alarm>>) {
        let point = self.points.entry(name.clone()).or_default();
        if let Some(old) = std::mem::replace(&mut point.alarm, alarm.clone()) {
            self.members.remove(&old.action, name);
            old.maskedby.iter().for_each(|parent| self.children.remove(parent, name));
        }
        alarm.iter().for_each(|alarm| self.index(name, alarm));
    }

    fn index(&mut self, name: &Name, alarm: &Alarm) {
        self.members.add(&alarm.action, name);
        alarm.maskedby.iter().for_each(|parent| self.children.add(parent, name));
    }

    /// A parent that is masked or shelved still masks. One that is not registered does not.
    fn is_masking(&self, name: &str) -> bool {
        self.points
            .get(name)
            .is_some_and(|point| point.alarm.is_some() && point.is_active() && !point.has(Kind::Disabled))
    }

    /// The alarms that mask each other in a ring with this one, if it is in one.
    fn cycle(&self, name: &Name) -> Vec<Name> {
        let parent = |name: &str| self.points.get_key_value(self.points.get(name)?.parent()?).map(|(parent, _)| parent);
        let mut above = BTreeSet::new();
        let mut next = Some(name).filter(|name| self.children.0.contains_key(&***name)).and_then(|name| parent(name));
        while let Some(ancestor) = next.filter(|ancestor| above.insert(*ancestor)) {
            next = parent(ancestor);
        }
        if above.contains(name) { above.into_iter().cloned().collect() } else { Vec::new() }
    }
}

impl From<Stored> for Engine {
    fn from(Stored { actions, points }: Stored) -> Engine {
        let mut engine = Engine { actions, ..Engine::default() };
        for (name, point) in &points {
            point.alarm.iter().for_each(|alarm| engine.index(name, alarm));
            let timers = point
                .held
                .iter()
                .filter_map(|held| Some((held.value.expiration_ms()?, name.clone(), held.value.kind())));
            engine.timers.extend(timers);
        }
        Engine { points, ..engine }
    }
}

impl Index {
    fn of(&self, key: &str) -> Vec<Name> {
        self.0.get(key).into_iter().flatten().cloned().collect()
    }

    fn add(&mut self, key: &str, name: &Name) {
        self.0.entry(key.to_owned()).or_default().insert(name.clone());
    }

    fn remove(&mut self, key: &str, name: &Name) {
        if self.0.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(key);
        }
    }
}
