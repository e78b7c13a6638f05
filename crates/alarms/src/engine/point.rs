//! One alarm, and the state that follows from its overrides.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::jaws::Who;
use crate::jaws::model::{Action, Activation, Alarm, Kind, Override, State};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub alarm: Option<Arc<Alarm>>,
    pub activation: Option<Activation>,
    /// At most one of each kind.
    pub held: Vec<Held>,
    pub state: State,
    pub since_ms: i64,
    /// Its activity, once the delays have let it through.
    pub(super) is_raised: bool,
    pub(super) is_suppressed: bool,
    /// Another processor had dealt with it up to this time, so its inputs until then start no latch or delay.
    pub(super) settled_ms: i64,
}

/// An override, with who set it. `None` is the rules themselves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub value: Override,
    pub who: Option<Arc<Who>>,
    pub since_ms: i64,
}

impl Default for Point {
    fn default() -> Point {
        let (alarm, activation, held) = Default::default();
        let settled_ms = i64::MIN;
        Point {
            alarm,
            activation,
            held,
            state: State::Normal,
            since_ms: 0,
            is_raised: false,
            is_suppressed: false,
            settled_ms,
        }
    }
}

impl Point {
    pub fn is_active(&self) -> bool {
        self.activation.as_ref().is_some_and(Activation::is_active)
    }

    pub fn get(&self, kind: Kind) -> Option<&Held> {
        self.held.iter().find(|held| held.value.kind() == kind)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.get(kind).is_some()
    }

    /// Whether there is nothing to tell of it.
    pub fn is_void(&self) -> bool {
        self.alarm.is_none() && !self.is_active() && self.held.is_empty()
    }

    pub fn parent(&self) -> Option<&str> {
        self.alarm.as_ref()?.maskedby.as_deref()
    }

    pub(super) fn is_filtered(&self, action: Option<&Action>) -> bool {
        self.has(Kind::Filtered) && action.is_none_or(|action| action.filterable)
    }

    /// The first that matches wins.
    pub(super) fn precedence(&self, action: Option<&Action>) -> State {
        match self.get(Kind::Shelved).map(|held| &held.value) {
            _ if self.has(Kind::Disabled) => State::NormalDisabled,
            _ if self.is_filtered(action) => State::NormalFiltered,
            _ if self.has(Kind::Masked) => State::NormalMasked,
            Some(Override::Shelved(shelved)) if shelved.oneshot => State::NormalOneShotShelved,
            Some(_) => State::NormalContinuousShelved,
            None if self.has(Kind::OnDelayed) => State::NormalOnDelayed,
            None if self.has(Kind::Latched) => State::ActiveLatched,
            None if self.has(Kind::OffDelayed) => State::ActiveOffDelayed,
            None if self.is_active() => State::Active,
            None => State::Normal,
        }
    }
}
