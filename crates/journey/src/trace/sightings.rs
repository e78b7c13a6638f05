//! Matching by correlation: the records of one id, and which of them answers which.

use hopline_cluster::Outcome;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Evidence, Output};
use crate::names::Name;
use crate::record::{Body, Fact, Position, StoredOutcome};
use crate::route::{Step, Steps};

/// Where and when a record was seen: enough of it for another trace to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub at: Position,
    pub arrival: i64,
    #[serde(with = "StoredOutcome")]
    pub outcome: Outcome,
    /// It continues no trace.
    pub fresh: bool,
    /// The topic of the record that it names by offset, if any.
    pub source_topic: Name,
}

impl Sighting {
    pub fn of(fact: &Fact<'_>) -> Sighting {
        Sighting {
            at: fact.at,
            arrival: fact.arrival(),
            outcome: fact.outcome,
            fresh: fact.is_fresh() || fact.body == Body::NotSampled,
            source_topic: fact.sources.first().map_or(Name::NONE, |source| source.topic),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Committed,
    Open,
    Aborted,
    /// A dead letter that names its original by offset, and so answers no other record.
    Pinned,
}

#[derive(Debug, Default)]
pub struct Sightings {
    /// By topic, class and time.
    sorted: SmallVec<[(Class, Sighting); 4]>,
    /// Each topic once, and whether it has a fresh record.
    topics: SmallVec<[(Name, bool); 4]>,
}

impl Sightings {
    pub fn new(sightings: impl Iterator<Item = Sighting>, steps: &Steps) -> Sightings {
        let class = |seen: &Sighting| match seen.outcome {
            _ if seen.source_topic != Name::NONE
                && steps.place(seen.at.topic).dead_letter
                && steps.on(seen.source_topic).next().is_some() =>
            {
                Class::Pinned
            }
            Outcome::Committed => Class::Committed,
            Outcome::Open { .. } => Class::Open,
            Outcome::Aborted => Class::Aborted,
        };
        let mut sorted: SmallVec<[_; 4]> = sightings.map(|seen| (class(&seen), seen)).collect();
        sorted.sort_unstable_by_key(|(class, seen)| (seen.at.topic, *class, seen.arrival, seen.at));
        let by_topic = sorted.chunk_by(|a, b| a.1.at.topic == b.1.at.topic);
        let topics = by_topic.map(|same| (same[0].1.at.topic, same.iter().any(|(_, seen)| seen.fresh))).collect();
        Sightings { sorted, topics }
    }

    pub fn len(&self) -> usize {
        self.sorted.len()
    }

    /// Whether a record of this id reached `topic` without a trace to continue.
    pub fn has_fresh(&self, topic: Name) -> bool {
        self.topics.contains(&(topic, true))
    }

    /// What this id's records show of `input`'s step. A record answers every input that is at
    /// most `skew_ms` newer than itself.
    pub fn answer(&self, input: &Fact<'_>, step: &Step, steps: &Steps, skew_ms: i64) -> Evidence {
        let answers = |topic: Name, class: Class| {
            let candidates = since(self.on(topic, class), input.arrival().saturating_sub(skew_ms));
            // On its own topic, only what came after the input can be an answer.
            let own = |(_, seen): &(Class, Sighting)| (seen.arrival, seen.at) <= (input.arrival(), input.at);
            &candidates[if topic == input.at.topic { candidates.partition_point(own) } else { 0 }..]
        };
        let mut evidence = Evidence::default();
        let nearest = step.next.iter().filter_map(|topic| {
            let outputs = answers(*topic, Class::Committed);
            since(outputs, input.arrival()).first().or(outputs.last()).map(|(_, seen)| seen.arrival)
        });
        if let Some(arrival) = nearest.min_by_key(|time| (*time < input.arrival(), time.abs_diff(input.arrival()))) {
            let shared = self.is_short_of_outputs(step, skew_ms);
            evidence.output = Some(Output { arrival: Some(arrival), signed: false, inferred: true, shared });
            return evidence;
        }
        for topic in step.targets() {
            for class in [Class::Committed, Class::Open, Class::Aborted] {
                if let Some((_, seen)) = answers(topic, class).first() {
                    evidence.add_attempt(seen.at, seen.outcome);
                }
            }
        }
        // A topic of the routes is accounted for when it begins one, or when another step had the id to take there.
        let accounted_for = |topic: Name| {
            let mut writers =
                steps.all().iter().filter(|other| other.targets().any(|target| target == topic)).peekable();
            let begins_a_route = writers.peek().is_none() && steps.is_routed(topic);
            let is_ours = |other: &Step| (other.service, other.topic) == (step.service, step.topic);
            begins_a_route || writers.any(|other| !is_ours(other) && !self.on(other.topic, Class::Committed).is_empty())
        };
        let could_have_written = |topic: &Name| step.targets().all(|target| target != *topic) && !accounted_for(*topic);
        let answered =
            |topic: &Name| [Class::Committed, Class::Open].iter().any(|class| !answers(*topic, *class).is_empty());
        evidence.elsewhere = self.topics.iter().map(|(topic, _)| *topic).filter(answered).find(could_have_written);
        evidence
    }

    fn is_short_of_outputs(&self, step: &Step, skew_ms: i64) -> bool {
        let inputs = || step.inputs.iter().map(|topic| self.on(*topic, Class::Committed));
        let Some(oldest) = inputs().filter_map(<[_]>::first).map(|(_, seen)| seen.arrival).min() else { return false };
        let outputs =
            || step.next.iter().map(|topic| since(self.on(*topic, Class::Committed), oldest.saturating_sub(skew_ms)));
        let Some(newest) = outputs().filter_map(<[_]>::last).map(|(_, seen)| seen.arrival).max() else { return false };
        let answered =
            inputs().map(|inputs| inputs.partition_point(|(_, seen)| seen.arrival <= newest.saturating_add(skew_ms)));
        outputs().map(<[_]>::len).sum::<usize>() < answered.sum()
    }

    fn on(&self, topic: Name, class: Class) -> &[(Class, Sighting)] {
        let start = self.sorted.partition_point(|(c, seen)| (seen.at.topic, *c) < (topic, class));
        &self.sorted[start..self.sorted.partition_point(|(c, seen)| (seen.at.topic, *c) <= (topic, class))]
    }
}

fn since(sorted: &[(Class, Sighting)], time: i64) -> &[(Class, Sighting)] {
    &sorted[sorted.partition_point(|(_, seen)| seen.arrival < time)..]
}
