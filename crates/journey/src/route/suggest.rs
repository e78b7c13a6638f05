//! Routes guessed from the records. Every count here is a sum over traces, so reading order plays no part.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Leg, Route};
use crate::names::{Name, Names};
use crate::record::Fact;
use crate::topics::{is_dead_letter, is_retry};
use crate::trace::Trace;

/// A longer trace with headers is passed over, and so is an id that is on more topics.
const RECORDS_MAX: usize = 1000;
const TOPICS_MAX: usize = 32;
/// The most distinct patterns counted.
const PATTERNS_MAX: usize = 100_000;
/// The most pairs of a topic and a service that get a route.
const READERS_MAX: usize = 2000;
/// Fewer markers than this are too few to call a service a filter.
const FILTER_SAMPLE_MIN: i64 = 20;

/// A pipeline, a topic and a service that reads it.
type Reader = (Name, Name, Name);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    /// Traces, by the topics to which a reader took them. None at all when it left only a marker.
    outputs: HashMap<(Reader, Vec<Name>), i64>,
    /// Correlation ids, by two topics they were on: how many, and how many were first on the first.
    pairs: HashMap<(Name, Name), (i64, i64)>,
    /// Whether a topic is only a way round, as a retry or repartition topic is.
    #[serde(skip)]
    is_detour: HashMap<Name, bool>,
}

impl Observed {
    /// A `sign` of −1 takes a trace out again.
    pub fn add(&mut self, trace: &Trace<'_>, names: &Names, sign: i64) {
        if trace.is_inferred() {
            self.add_inferred(trace, sign);
        } else if trace.records.len() + trace.markers.len() <= RECORDS_MAX {
            self.add_stamped(trace, names, sign);
        }
    }

    fn add_stamped(&mut self, trace: &Trace<'_>, names: &Names, sign: i64) {
        let mut is_detour = |topic: Name| *self.is_detour.entry(topic).or_insert_with(|| is_detour(&names.text(topic)));
        let mut copies = trace.copies();
        copies.retain(|(_, real)| !is_detour(*real) && !is_dead_letter(&names.text(*real)));
        // Headers name the topic of the last stamp, but the next service most likely read its copy.
        let real = |service: Name, named: Name| {
            let exact =
                trace.marked().find(|(_, m)| m.consumer == service && m.label.topic == named).and_then(|(_, m)| m.of);
            let copy = || copies.iter().rev().find(|(stamped, _)| *stamped == named).map(|(_, real)| *real);
            exact.map(|at| at.topic).or_else(copy).unwrap_or(named)
        };
        let mut edges: Vec<(Reader, Option<Name>)> = Vec::new();
        for (_, marker) in trace.marked() {
            edges.push(((marker.label.pipeline, real(marker.consumer, marker.label.topic), marker.consumer), None));
        }
        for record in trace.committed() {
            let Some(stamp) = record.stamp() else { continue };
            let label = stamp.label;
            let reads =
                |topic: Name| trace.marked().any(|(_, m)| (m.consumer, m.label.topic) == (label.service, topic));
            if record.is_copy() {
                edges.push(((label.pipeline, label.topic, Name::UNKNOWN), Some(record.at.topic)));
            } else if let Some(feeder) = trace.feeder(stamp, reads) {
                let before_detours =
                    stamp.hops.iter().rev().skip_while(|hop| **hop != feeder).find(|hop| !is_detour(hop.topic));
                let topic = real(label.service, before_detours.unwrap_or(&feeder).topic);
                edges.push(((label.pipeline, topic, label.service), Some(record.at.topic)));
            }
        }
        edges.retain(|((_, topic, _), next)| {
            !is_detour(*topic) && next.is_none_or(|next| next != *topic && !is_detour(next))
        });
        edges.sort_unstable();
        edges.dedup();
        for same in edges.chunk_by(|a, b| a.0 == b.0) {
            self.count_outputs((same[0].0, same.iter().filter_map(|(_, next)| *next).collect()), sign);
        }
    }

    fn add_inferred(&mut self, trace: &Trace<'_>, sign: i64) {
        let mut firsts: Vec<(Name, i64)> = Vec::new();
        for record in trace.records.iter().chain(&trace.related).filter(|record| record.is_committed()) {
            match firsts.iter().position(|(topic, _)| *topic == record.at.topic) {
                Some(index) => firsts[index].1 = firsts[index].1.min(Fact::arrival(record)),
                None if firsts.len() == TOPICS_MAX => return,
                None => firsts.push((record.at.topic, record.arrival())),
            }
        }
        for (a, a_time) in &firsts {
            for (b, b_time) in &firsts {
                self.count_pair((*a, *b), (sign, sign * i64::from(a_time < b_time)));
            }
        }
    }

    fn count_outputs(&mut self, pattern: (Reader, Vec<Name>), traces: i64) {
        let total = self.outputs.remove(&pattern).unwrap_or(0) + traces;
        if total > 0 && self.outputs.len() < PATTERNS_MAX {
            self.outputs.insert(pattern, total);
        }
    }

    fn count_pair(&mut self, topics: (Name, Name), (both, first): (i64, i64)) {
        let counts = self.pairs.remove(&topics).unwrap_or_default();
        if counts.0 + both > 0 && self.pairs.len() < PATTERNS_MAX {
            self.pairs.insert(topics, (counts.0 + both, counts.1 + first));
        }
    }

    pub fn merge(&mut self, other: Observed) {
        other.outputs.into_iter().for_each(|(pattern, traces)| self.count_outputs(pattern, traces));
        other.pairs.into_iter().for_each(|(topics, counts)| self.count_pair(topics, counts));
    }

    /// Routes through the topics in `read`, which is sorted.
    pub fn routes(&self, read: &[String], names: &Names) -> Vec<Route> {
        let mut pipelines: BTreeMap<Option<String>, Vec<(String, Leg)>> = BTreeMap::new();
        let readers = self.readers(names).into_iter().filter(|((_, topic, _), _)| read.binary_search(topic).is_ok());
        for ((pipeline, topic, service), patterns) in readers.take(READERS_MAX) {
            pipelines
                .entry(Some(pipeline))
                .or_default()
                .extend(legs(&service, &patterns).map(|leg| (topic.clone(), leg)));
        }
        pipelines.values_mut().for_each(adopt_dead_letters);
        for (topic, leg) in self.inferred_legs(names) {
            let mut stamped = pipelines.iter().filter(|(name, _)| name.is_some()).flat_map(|(_, steps)| steps);
            if !stamped.any(|(t, l)| *t == topic && leg.next.iter().all(|next| l.next.contains(next))) {
                pipelines.entry(None).or_default().push((topic, leg));
            }
        }
        pipelines.into_iter().flat_map(|(name, steps)| chain(name.as_deref(), steps)).collect()
    }

    fn readers(&self, names: &Names) -> BTreeMap<(String, String, String), Vec<Pattern>> {
        let text = |name: Name| names.optional(name).unwrap_or_else(|| "unknown".to_owned());
        let mut readers: BTreeMap<_, Vec<Pattern>> = BTreeMap::new();
        for (((pipeline, topic, service), next), traces) in &self.outputs {
            let pattern = (next.iter().map(|topic| text(*topic)).collect(), *traces);
            readers.entry((text(*pipeline), text(*topic), text(*service))).or_default().push(pattern);
        }
        readers
    }

    /// Each topic follows the earlier one that shares most of its ids, and the latest of those.
    fn inferred_legs(&self, names: &Names) -> Vec<(String, Leg)> {
        let counts = |a: Name, b: Name| self.pairs.get(&(a, b)).copied().unwrap_or_default();
        let mut earlier: HashMap<Name, Vec<Name>> = HashMap::default();
        for ((a, b), (both, first)) in &self.pairs {
            let (from, to) = (names.text(*a), names.text(*b));
            let on_the_way = !is_detour(&from) && !is_dead_letter(&from) && !is_detour(&to);
            if on_the_way && *first > counts(*b, *a).1 && both * 2 > counts(*b, *b).0 {
                earlier.entry(*b).or_default().push(*a);
            }
        }
        let mut followers: BTreeMap<String, Vec<Name>> = BTreeMap::new();
        for (topic, candidates) in &earlier {
            let rank = |a: &&Name| (counts(**a, *topic).0, earlier.get(a).map_or(0, Vec::len), names.text(**a));
            if let Some(before) = candidates.iter().max_by_key(rank) {
                followers.entry(names.text(*before).to_string()).or_default().push(*topic);
            }
        }
        let mut steps = Vec::new();
        for (topic, next) in followers {
            let live = || next.iter().filter(|next| !is_dead_letter(&names.text(**next)));
            let together = live().all(|a| live().all(|b| is_nearly_all(counts(*a, *b).0, counts(*a, *a).0)));
            let texts = next.iter().map(|next| names.text(*next).to_string());
            let patterns: Vec<Pattern> =
                if together { vec![(texts.collect(), 1)] } else { texts.map(|t| ([t].into(), 1)).collect() };
            steps.extend(legs("unknown", &patterns).map(|leg| (topic.clone(), leg)));
        }
        steps
    }
}

/// The topics that some traces went to, and how many did.
type Pattern = (BTreeSet<String>, i64);

fn is_detour(topic: &str) -> bool {
    is_retry(topic) || topic.ends_with("-repartition")
}

fn is_nearly_all(part: i64, whole: i64) -> bool {
    part * 10 >= whole * 9
}

/// One leg for each topic when nearly every trace goes to all of them; else one, with alternatives.
fn legs(service: &str, patterns: &[Pattern]) -> impl Iterator<Item = Leg> + use<> {
    let traces =
        |fits: &dyn Fn(&BTreeSet<String>) -> bool| patterns.iter().filter(|p| fits(&p.0)).map(|p| p.1).sum::<i64>();
    let all: BTreeSet<String> = patterns.iter().flat_map(|(topics, _)| topics.iter().cloned()).collect();
    let (dead_letters, next): (Vec<String>, Vec<String>) = all.into_iter().partition(|topic| is_dead_letter(topic));
    let continued = traces(&|topics| next.iter().any(|topic| topics.contains(topic)));
    let silent = traces(&BTreeSet::is_empty);
    let filter = !next.is_empty() && silent > continued && silent + continued >= FILTER_SAMPLE_MIN;
    let fans_out =
        next.len() > 1 && next.iter().all(|topic| is_nearly_all(traces(&|topics| topics.contains(topic)), continued));
    let alternatives = if fans_out { next.into_iter().map(|topic| vec![topic]).collect() } else { vec![next] };
    let leg = Leg { service: service.to_owned(), filter, dead_letters, ..Leg::default() };
    alternatives.into_iter().map(move |next| Leg { next, ..leg.clone() })
}

/// An unstamped dead letter does not say who wrote it, so it goes to the topic's named readers.
fn adopt_dead_letters(steps: &mut Vec<(String, Leg)>) {
    let orphans: Vec<(String, Leg)> =
        steps.extract_if(.., |(_, leg)| leg.service == "unknown" && leg.next.is_empty()).collect();
    for (topic, orphan) in orphans {
        let mut adopted = false;
        for (_, leg) in steps.iter_mut().filter(|(t, _)| *t == topic) {
            leg.dead_letters.extend(orphan.dead_letters.iter().cloned());
            leg.dead_letters.sort();
            leg.dead_letters.dedup();
            adopted = true;
        }
        if !adopted {
            steps.push((topic, orphan));
        }
    }
}

/// Strings sorted steps together into as few routes as read naturally.
fn chain(name: Option<&str>, mut steps: Vec<(String, Leg)>) -> Vec<Route> {
    let mut routes = Vec::new();
    while !steps.is_empty() {
        let is_fed = |topic: &String| steps.iter().any(|(_, leg)| leg.next.contains(topic));
        let (first, leg) = steps.remove(steps.iter().position(|(topic, _)| !is_fed(topic)).unwrap_or(0));
        let mut legs = vec![leg];
        while let Some([topic]) = legs.last().map(|leg| leg.next.as_slice()) {
            let onward = steps.iter().enumerate().filter(|(_, (t, _))| t == topic);
            let Some((index, _)) = onward.min_by_key(|(_, (_, leg))| leg.next.is_empty()) else { break };
            legs.push(steps.remove(index).1);
        }
        routes.push(Route { name: name.map(str::to_owned), first: vec![first], legs });
    }
    routes
}
