//! Routes merged into the steps that records owe.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Route;
use crate::names::{Name, Names};
use crate::time::millis;

/// One service's duty to the records of one topic.
#[derive(Debug)]
pub struct Step {
    /// Its place in [`Steps::all`].
    pub index: usize,
    pub topic: Name,
    pub service: Name,
    pub next: Vec<Name>,
    /// `next`, joined by `|`; none for a last step.
    pub next_label: Name,
    pub dead_letters: Vec<Name>,
    /// `topic`, and the others that the service takes to the same next topics.
    pub inputs: Vec<Name>,
    /// One for each route that has the step, sorted by the route's name.
    pub scopes: Vec<Scope>,
}

/// Names a step, whatever other steps there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepKey {
    pub topic: Name,
    pub service: Name,
    pub next: Name,
}

#[derive(Debug)]
pub struct Scope {
    pub pipeline: Option<Name>,
    pub deadline_ms: Option<i64>,
    pub filter: bool,
}

/// What a step asks of one record.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub pipeline: Name,
    pub deadline_ms: i64,
    pub filter: bool,
}

impl Step {
    pub fn key(&self) -> StepKey {
        StepKey { topic: self.topic, service: self.service, next: self.next_label }
    }

    pub fn is_last(&self) -> bool {
        self.next.is_empty()
    }

    pub fn is_always_filter(&self) -> bool {
        self.scopes.iter().all(|scope| scope.filter)
    }

    /// Every topic where the step may leave an answer.
    pub fn targets(&self) -> impl Iterator<Item = Name> {
        self.next.iter().chain(&self.dead_letters).copied()
    }
}

/// What the routes say of a topic.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The service before the topic; `unknown` when there is none, or more than one.
    pub writer: Name,
    pub pipeline: Name,
    /// 1 for the first topic of a route.
    pub depth: Option<u32>,
    pub dead_letter: bool,
}

const NOWHERE: Place = Place { writer: Name::UNKNOWN, pipeline: Name::DEFAULT, depth: None, dead_letter: false };

#[derive(Debug, Default)]
pub struct Steps {
    all: Vec<Step>,
    by_topic: HashMap<Name, Vec<usize>>,
    services: HashSet<Name>,
    places: HashMap<Name, Place>,
    default_deadline_ms: i64,
}

impl Steps {
    pub fn new(routes: &[Route], default_deadline_ms: i64, names: &Names) -> Steps {
        let mut steps = Steps { all: merge(routes, names), default_deadline_ms, ..Steps::default() };
        for step in &steps.all {
            steps.by_topic.entry(step.topic).or_default().push(step.index);
            steps.services.insert(step.service);
        }
        steps.place_topics();
        steps
    }

    pub fn all(&self) -> &[Step] {
        &self.all
    }

    pub fn on(&self, topic: Name) -> impl Iterator<Item = &Step> {
        self.by_topic.get(&topic).into_iter().flatten().map(|index| &self.all[*index])
    }

    pub fn reads(&self, service: Name, topic: Name) -> bool {
        self.on(topic).any(|step| step.service == service)
    }

    /// Whether `service` belongs to some other step than `step`.
    pub fn is_other_service(&self, step: &Step, service: Name) -> bool {
        service != step.service && service != Name::UNKNOWN && self.services.contains(&service)
    }

    /// Whether the routes have another reader of `step`'s topic write to `topic`.
    pub fn is_rivals(&self, step: &Step, topic: Name) -> bool {
        self.on(step.topic).any(|other| other.service != step.service && other.targets().any(|target| target == topic))
    }

    pub fn place(&self, topic: Name) -> Place {
        self.places.get(&topic).copied().unwrap_or(NOWHERE)
    }

    pub fn is_routed(&self, topic: Name) -> bool {
        self.places.contains_key(&topic)
    }

    /// The terms for a record of `pipeline` (none when it has no headers), if it owes the step.
    /// Where routes disagree, the more lenient one holds.
    pub fn terms(&self, step: &Step, pipeline: Option<Name>) -> Option<Terms> {
        let scopes = || {
            let owed = |scope: &&Scope| pipeline.is_none() || scope.pipeline.is_none() || scope.pipeline == pipeline;
            step.scopes.iter().filter(owed)
        };
        scopes().next()?;
        Some(Terms {
            pipeline: pipeline.or_else(|| scopes().find_map(|scope| scope.pipeline)).unwrap_or(Name::DEFAULT),
            deadline_ms: scopes().filter_map(|scope| scope.deadline_ms).max().unwrap_or(self.default_deadline_ms),
            filter: scopes().any(|scope| scope.filter),
        })
    }

    pub fn longest_deadline_ms(&self, step: &Step) -> i64 {
        step.scopes.iter().map(|scope| scope.deadline_ms.unwrap_or(self.default_deadline_ms)).max().unwrap_or_default()
    }

    /// How long after a commit the step's output may still come.
    pub fn wait_ms(&self, step: &Step) -> i64 {
        if step.is_last() { 0 } else { self.longest_deadline_ms(step) }
    }

    fn place_topics(&mut self) {
        let mut writers: HashMap<Name, Name> = HashMap::default();
        for step in &self.all {
            let pipeline = step.scopes.iter().find_map(|scope| scope.pipeline);
            for topic in step.targets().chain([step.topic]) {
                let place = self.places.entry(topic).or_insert(NOWHERE);
                if place.pipeline == Name::DEFAULT {
                    place.pipeline = pipeline.unwrap_or(Name::DEFAULT);
                }
                place.dead_letter |= step.dead_letters.contains(&topic);
            }
            for topic in step.targets() {
                let writer = writers.entry(topic).or_insert(step.service);
                if *writer != step.service {
                    *writer = Name::UNKNOWN;
                }
            }
        }
        let mut level: Vec<Name> = self.places.keys().copied().filter(|topic| !writers.contains_key(topic)).collect();
        for depth in 1.. {
            level.retain(|topic| {
                let place = self.places.get_mut(topic).filter(|place| place.depth.is_none());
                place.map(|place| place.depth = Some(depth)).is_some()
            });
            if level.is_empty() {
                break;
            }
            level = level.iter().flat_map(|topic| self.on(*topic)).flat_map(Step::targets).collect();
        }
        for (topic, place) in &mut self.places {
            place.writer = writers.get(topic).copied().unwrap_or(Name::UNKNOWN);
        }
    }
}

/// Steps with the same topic, service and next topics become one.
fn merge(routes: &[Route], names: &Names) -> Vec<Step> {
    let mut routes: Vec<&Route> = routes.iter().collect();
    routes.sort_by_key(|route| &route.name);
    let mut merged = BTreeMap::new();
    for route in routes {
        let mut topics = &route.first;
        for leg in &route.legs {
            for topic in topics {
                let step = merged.entry((topic, &leg.service, &leg.next)).or_insert_with(|| Step {
                    index: 0,
                    topic: names.add(topic),
                    service: names.add(&leg.service),
                    next: leg.next.iter().map(|topic| names.add(topic)).collect(),
                    next_label: if leg.next.is_empty() { Name::NONE } else { names.add(&leg.next.join("|")) },
                    dead_letters: Vec::new(),
                    inputs: Vec::new(),
                    scopes: Vec::new(),
                });
                for topic in leg.dead_letters.iter().map(|topic| names.add(topic)) {
                    if !step.dead_letters.contains(&topic) {
                        step.dead_letters.push(topic);
                    }
                }
                step.scopes.push(Scope {
                    pipeline: route.name.as_deref().map(|name| names.add(name)),
                    deadline_ms: leg.deadline.map(millis),
                    filter: leg.filter,
                });
            }
            topics = &leg.next;
        }
    }
    let mut inputs: HashMap<(Name, Name), Vec<Name>> = HashMap::default();
    for step in merged.values() {
        inputs.entry((step.service, step.next_label)).or_default().push(step.topic);
    }
    let finish =
        |(index, step): (usize, Step)| Step { index, inputs: inputs[&(step.service, step.next_label)].clone(), ..step };
    merged.into_values().enumerate().map(finish).collect()
}
