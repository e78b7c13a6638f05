//! Alarms that their owner registers and raises itself, on the same rules. It has no socket or clock.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::console::{Operation, unknown};
use crate::engine::{Engine, Event, Name};
use crate::jaws::Who;
use crate::jaws::model::{Action, Activation, Alarm, Kind};
use crate::shown::{Origin, Shown};

pub const FORMAT: u32 = 1;

/// An alarm as it should be now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub name: String,
    pub class: &'static str,
    pub action: Arc<Action>,
    pub location: Vec<String>,
    pub parent: Option<String>,
    /// What is wrong, while something is.
    pub note: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Book {
    engine: Engine,
    #[serde(skip)]
    pub changes: Vec<Shown>,
    /// More than a note has changed since it was stored.
    #[serde(skip)]
    pub is_unsaved: bool,
}

impl Book {
    pub fn advance(&mut self, now_ms: i64) {
        while let Some((deadline_ms, name, event)) = self.engine.due(now_ms) {
            self.apply(deadline_ms, &name, event, None);
        }
    }

    /// Each parent must come before its children. With `is_all`, alarms that are not named clear, and go once no latch
    /// or shelve is left on them.
    pub fn update(&mut self, conditions: &[Condition], is_all: bool, now_ms: i64) {
        self.advance(now_ms);
        let named = BTreeSet::from_iter(conditions.iter().map(|condition| &*condition.name));
        let unnamed =
            self.engine.points().map(|(name, _)| name.clone()).filter(|name| is_all && !named.contains(&**name));
        let mut unnamed = Vec::from_iter(unnamed);
        // Children clear first and are raised last, so that none shows for a moment without its cause.
        unnamed.sort_by_key(|name| self.engine.point(name).is_some_and(|point| point.parent().is_none()));
        conditions
            .iter()
            .rev()
            .filter(|condition| condition.note.is_none())
            .for_each(|condition| self.set(condition, now_ms));
        conditions
            .iter()
            .filter(|condition| condition.note.is_some())
            .for_each(|condition| self.set(condition, now_ms));
        for name in unnamed {
            if self.engine.point(&name).is_some_and(|point| point.is_active()) {
                self.apply(now_ms, &name, Event::Activate(None), None);
            }
            if self.engine.point(&name).is_some_and(|point| point.held.is_empty()) {
                self.apply(now_ms, &name, Event::Register(None), None);
            }
        }
    }

    fn set(&mut self, Condition { name, class, action, location, parent, note }: &Condition, now_ms: i64) {
        if self.engine.action(class) != Some(action) {
            self.apply(now_ms, &Name::from(*class), Event::Classify(Some(action.clone())), None);
        }
        let alarm = Some(Arc::new(Alarm { location: location.clone(), ..Alarm::new(class, parent.as_deref()) }));
        let activation = note.clone().map(|note| Activation::NoteActivation { note });
        let (name, point) = (Name::from(&**name), self.engine.point(name).cloned().unwrap_or_default());
        let mut events = Vec::from_iter((point.alarm != alarm).then_some(Event::Register(alarm)));
        if point.activation != activation {
            events.insert(if note.is_some() { events.len() } else { 0 }, Event::Activate(activation));
        }
        events.into_iter().for_each(|event| self.apply(now_ms, &name, event, None));
    }

    /// Does nothing unless every name is known.
    pub fn operate(
        &mut self,
        names: &[String],
        operation: &Operation,
        who: &Arc<Who>,
        now_ms: i64,
    ) -> Result<(), Error> {
        self.check(names)?;
        let (kind, value) = match operation {
            Operation::Set(value) => (value.kind(), Some(value.clone())),
            Operation::Remove(kind) => (*kind, None),
            Operation::Activate(_) => {
                return Err(Error::Setup("only the pipeline itself raises its alarms".to_owned()));
            }
        };
        self.advance(now_ms);
        for name in names {
            self.apply(now_ms, &Name::from(&**name), Event::Override(kind, value.clone()), Some(who));
        }
        Ok(())
    }

    pub fn check(&self, names: &[String]) -> Result<(), Error> {
        let missing = names.iter().find(|name| self.engine.point(name).is_none());
        missing.map_or(Ok(()), |name| Err(unknown(name, self.engine.points().map(|(name, _)| &**name))))
    }

    pub fn shown(&self) -> impl Iterator<Item = Shown> {
        self.engine.points().map(|(name, point)| Shown::of(Origin::Pipeline, &self.engine, name, point))
    }

    fn apply(&mut self, now_ms: i64, name: &Name, event: Event, who: Option<&Arc<Who>>) {
        let facts = |engine: &Engine| engine.point(name).map(|point| (point.is_active(), point.has(Kind::Latched)));
        let before = facts(&self.engine);
        for touched in self.engine.apply(now_ms, name, &event, who) {
            let point = self.engine.point(&touched.name);
            self.changes.extend(point.map(|point| Shown::of(Origin::Pipeline, &self.engine, &touched.name, point)));
        }
        self.is_unsaved |= !matches!(event, Event::Activate(_)) || before != facts(&self.engine);
    }
}
