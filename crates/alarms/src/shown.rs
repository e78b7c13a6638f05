//! An alarm as operators see it, whether it is a JAWS alarm or one of the pipeline.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use crate::engine::{Engine, Held, Name, Point};
use crate::jaws::model::{Action, Activation, Alarm, Kind, Override, Priority, ShelvedOverride, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Pipeline,
    Jaws,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shown {
    pub origin: Origin,
    pub name: Name,
    pub alarm: Option<Arc<Alarm>>,
    pub action: Option<Arc<Action>>,
    pub activation: Option<Activation>,
    pub held: Vec<Held>,
    pub state: State,
    pub since_ms: i64,
}

/// An object of the HTTP API, of webhooks and of `alarms list`, so a field keeps its name and meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    pub name: String,
    pub source: Origin,
    pub state: State,
    pub since_ms: Option<i64>,
    /// Whether its cause is present, whatever the state.
    pub active: bool,
    pub note: Option<String>,
    pub priority: Option<Priority>,
    pub class: Option<String>,
    pub system: Option<String>,
    pub locations: Vec<String>,
    pub masked_by: Option<String>,
    pub rationale: Option<String>,
    pub corrective_action: Option<String>,
    pub overrides: Vec<OverrideRow>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OverrideRow {
    pub r#type: Kind,
    /// `None` for one that the rules set.
    pub user: Option<String>,
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
    pub one_shot: bool,
    /// Or a filter's name.
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    /// Those that call for an operator.
    #[default]
    Active,
    /// Disabled, filtered, masked, shelved or in an on-delay.
    Suppressed,
    All,
}

/// Which alarms to show.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub view: View,
    /// In lower case. Each must be in the name, class, system, a location or the note.
    words: Vec<String>,
}

impl Origin {
    pub fn name(self) -> &'static str {
        if self == Origin::Pipeline { "pipeline" } else { "jaws" }
    }
}

impl View {
    pub fn has(self, state: State) -> bool {
        match self {
            View::Active => state.is_active(),
            View::Suppressed => !state.is_active() && state != State::Normal,
            View::All => true,
        }
    }
}

impl Query {
    pub fn new(view: View, search: &str) -> Query {
        Query { view, words: search.split_whitespace().map(str::to_lowercase).collect() }
    }

    pub fn matches(&self, shown: &Shown) -> bool {
        self.view.has(shown.state)
            && (self.words.is_empty() || {
                let of_alarm = shown.alarm.iter().flat_map(|alarm| alarm.location.iter().chain([&alarm.action]));
                let note = shown.activation.as_ref().and_then(Activation::note);
                let texts =
                    of_alarm.chain(shown.action.iter().map(|action| &action.system)).chain(&note).map(String::as_str);
                let text = Vec::from_iter(texts.chain([&*shown.name])).join("\n").to_lowercase();
                self.words.iter().all(|word| text.contains(word))
            })
    }
}

impl Shown {
    pub(crate) fn of(origin: Origin, engine: &Engine, name: &Name, point: &Point) -> Shown {
        let Point { alarm, activation, held, state, since_ms, .. } = point.clone();
        Shown {
            origin,
            name: name.clone(),
            alarm,
            action: engine.action_of(point).cloned(),
            activation,
            held,
            state,
            since_ms,
        }
    }

    /// What is left of one that was deleted.
    pub(crate) fn gone(self, since_ms: i64) -> Shown {
        Shown { activation: None, held: Vec::new(), state: State::Normal, since_ms, ..self }
    }

    pub fn priority(&self) -> Option<Priority> {
        self.action.as_ref().map(|action| action.priority)
    }

    /// The lowest comes first: active ones, by priority, those not acknowledged, and the newest.
    pub fn rank(&self) -> impl Ord + '_ {
        let is_normal = self.state == State::Normal;
        let urgency = (!self.state.is_active(), is_normal, self.priority().map_or(u8::MAX, |priority| priority as u8));
        (urgency, self.state != State::ActiveLatched, Reverse(if is_normal { 0 } else { self.since_ms }), &self.name)
    }

    pub fn row(&self) -> Row {
        let (alarm, action, known) = (self.alarm.as_deref(), self.action.as_deref(), |ms: i64| (ms > 0).then_some(ms));
        let overrides = self.held.iter().map(|Held { value, who, since_ms }| OverrideRow {
            r#type: value.kind(),
            user: who.as_ref().map(|who| who.user.clone()),
            since_ms: known(*since_ms),
            until_ms: value.expiration_ms(),
            one_shot: matches!(value, Override::Shelved(ShelvedOverride { oneshot: true, .. })),
            comment: value.comment().map(str::to_owned),
        });
        Row {
            name: self.name.to_string(),
            source: self.origin,
            state: self.state,
            since_ms: known(self.since_ms),
            active: self.activation.as_ref().is_some_and(Activation::is_active),
            note: self.activation.as_ref().and_then(Activation::note),
            priority: self.priority(),
            class: alarm.map(|alarm| alarm.action.clone()),
            system: action.map(|action| action.system.clone()),
            locations: alarm.map(|alarm| alarm.location.clone()).unwrap_or_default(),
            masked_by: alarm.and_then(|alarm| alarm.maskedby.clone()),
            rationale: action.map(|action| action.rationale.clone()),
            corrective_action: action.map(|action| action.correctiveaction.clone()),
            overrides: overrides.collect(),
        }
    }
}
