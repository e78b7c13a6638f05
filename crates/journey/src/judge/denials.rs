//! Which rights the verdicts rest on, and which of those the principal lacks.
//!
//! Kafka's lists leave out what may not be seen, so nothing is concluded from an absence until the
//! cluster has been asked about it by name.

use std::collections::BTreeSet;
use std::fmt;

use hopline_cluster::Groups;
use hopline_cluster::access::Operation::{Describe, Read};
use hopline_cluster::access::{self, GroupSight, Questions, Right, Sight, TopicSight};

use super::groups::candidates;
use super::{Log, Situation};
use crate::names::{Name, Names};
use crate::options::Options;
use crate::rights::changelogs_of;
use crate::route::Step;
use crate::topics::{is_named_after, is_wanted, scope};

/// How Spring and Kafka Connect's users name a topic's retry and dead-letter topics.
const DETOUR_SUFFIXES: [&str; 7] = ["-retry", "-retry-0", ".retry", "-dlt", ".DLT", "-dlq", ".dlq"];
/// Of the topics that records name and the cluster does not list, so many are asked about.
const UNLISTED_MAX: usize = 1000;

/// A right that is missing, and what it would show.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    what: String,
    right: Right,
}

/// A right on topics, with the names whose refusal shows that it is missing.
struct Probe {
    denial: Denial,
    topics: Vec<String>,
}

/// What a step may not see.
#[derive(Clone, Debug, Default)]
pub struct Denied {
    /// Its group or one of its own topics: only an output that was seen still counts.
    pub own: Option<Denial>,
    /// Something that might explain why a record was read and has no output.
    pub aside: Option<Denial>,
}

/// The general rights that are missing, found once for all steps.
pub(super) struct Denials<'d> {
    options: &'d Options,
    log: &'d Log,
    groups: Option<&'d Groups>,
    names: &'d Names,
    general: Vec<Probe>,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "access to {} is denied; grant {}", self.what, self.right)
    }
}

impl Denial {
    fn of_group(group: &str) -> Denial {
        let right = Right::group(Describe, access::Name::literal(group));
        Denial { what: format!("group {}", group.escape_debug()), right }
    }
}

impl Probe {
    fn new(what: String, right: Right) -> Probe {
        Probe { topics: vec![right.name.sample()], denial: Denial { what, right } }
    }

    fn reading(topic: &str) -> Probe {
        Probe::new(format!("topic {topic}"), Right::topic(Read, access::Name::literal(topic)))
    }

    fn fails(&self, sight: &Sight) -> bool {
        self.topics.iter().any(|topic| match sight.topics.get(topic) {
            Some(TopicSight::Hidden) => true,
            Some(TopicSight::Closed) => self.denial.right.operation == Read,
            Some(TopicSight::Clear) | None => false,
        })
    }
}

/// The topics to ask about before any is selected.
pub fn first_questions(options: &Options) -> Questions {
    Questions { topics: configured(options).flat_map(|probe| probe.topics).collect(), ..Questions::default() }
}

fn configured(options: &Options) -> impl Iterator<Item = Probe> {
    let named: BTreeSet<&str> = options.named_topics().chain([options.marker_topic.as_str()]).collect();
    let described =
        |topic: &String| Probe::new(format!("topic {topic}"), Right::topic(Describe, access::Name::literal(topic)));
    let what = match options.topics {
        Some(_) => "some topics that --topics may match",
        None => "some topics, which --route or --topics would leave out,",
    };
    let scoped = scope(options).into_iter().map(|name| Probe::new(what.to_owned(), Right::topic(Read, name)));
    named.into_iter().map(Probe::reading).chain(options.correlate_by_topic.keys().map(described)).chain(scoped)
}

/// Those, and the topics that failed to be read, or that records point to and the cluster does not list.
fn general(options: &Options, log: &Log, names: &Names) -> Vec<Probe> {
    let marked = log.census.marker_groups.keys().map(|(_, topic, _)| *topic);
    let seen: BTreeSet<Name> = log.partitions.keys().map(|(topic, _)| *topic).chain(marked).collect();
    let unlisted = seen.into_iter().map(|topic| names.text(topic)).filter(|topic| {
        log.selection.read.binary_search_by(|read| read.as_str().cmp(topic)).is_err()
            && hopline_wire::is_topic_name(topic)
            && is_wanted(options, topic)
    });
    let unreadable = log.unreadable.iter().map(|topic| names.text(*topic));
    let topics: BTreeSet<_> = unlisted.take(UNLISTED_MAX).chain(unreadable).collect();
    let is_configured = |topic: &str| options.correlate_by_topic.contains_key(topic) && !is_wanted(options, topic);
    configured(options)
        .chain(topics.iter().filter(|topic| !is_configured(topic)).map(|topic| Probe::reading(topic)))
        .collect()
}

impl<'d> Denials<'d> {
    pub fn new(options: &'d Options, log: &'d Log, groups: Option<&'d Groups>, names: &'d Names) -> Self {
        let is_clear = log.sight.topics.values().all(|sight| *sight == TopicSight::Clear);
        let mut general = if is_clear { Vec::new() } else { general(options, log, names) };
        general.retain(|probe| probe.fails(&log.sight));
        Denials { options, log, groups, names, general }
    }

    /// `is_routed` says whether a topic is some step's own.
    pub fn of(&self, step: &Step, is_routed: impl Fn(&str) -> bool) -> Denied {
        let Denials { options, log, names, .. } = self;
        let failing = |probes: Vec<Probe>| probes.into_iter().find(|probe| probe.fails(&log.sight)).map(|p| p.denial);
        let markers = failing(vec![Probe::reading(&options.marker_topic)]);
        // Markers may name another group than the service's namesake.
        let naming = markers.clone().filter(|_| !options.groups.contains_key(&*names.text(step.service)));
        let hidden =
            self.unsure_groups(step).into_iter().find(|name| log.sight.groups.get(name) == Some(&GroupSight::Hidden));
        let own = failing(self.own(step)).or(naming).or(hidden.as_deref().map(Denial::of_group));

        let (topic, reads_others) = (names.text(step.topic), options.topics.is_some() || options.routes.is_empty());
        let may_hold_it = |other: &String| !is_routed(other) && (reads_others || is_named_after(other, &topic));
        let elsewhere = self.general.iter().find(|probe| probe.topics.iter().any(may_hold_it));
        let aside = markers.or(elsewhere.map(|probe| probe.denial.clone())).or_else(|| failing(self.aside(step)));
        Denied { own, aside }
    }

    /// Brokers also leave a hidden topic out of every group's offsets.
    fn own(&self, step: &Step) -> Vec<Probe> {
        [step.topic].into_iter().chain(step.targets()).map(|topic| Probe::reading(&self.names.text(topic))).collect()
    }

    fn aside(&self, step: &Step) -> Vec<Probe> {
        if step.is_last() || step.is_always_filter() {
            return Vec::new();
        }
        let topic = self.names.text(step.topic);
        let what = format!("any retry and dead-letter topics of {topic}");
        let mut detours = Probe::new(what, Right::topic(Read, access::Name::prefixed(&topic)));
        detours.topics = DETOUR_SUFFIXES.map(|suffix| format!("{topic}{suffix}")).into();
        detours.topics.retain(|topic| is_wanted(self.options, topic));
        let group = self.candidates(step).into_iter().next();
        let changelogs = group.filter(|group| self.log.selection.changelog_of(group).is_none()).and_then(|group| {
            Some(Probe::new(format!("any changelog topics of group {group}"), changelogs_of(&group)?))
        });
        [detours].into_iter().chain(changelogs).collect()
    }

    fn candidates(&self, step: &Step) -> Vec<String> {
        self.groups
            .map(|groups| candidates(step, self.options, &self.log.census, groups, self.names))
            .unwrap_or_default()
    }

    /// The groups that may be the step's, and that were not read. A likelier one with members rules out the rest.
    fn unsure_groups(&self, step: &Step) -> Vec<String> {
        let listed = |name: &str| self.groups.iter().flat_map(|all| &all.groups).find(|group| group.name == name);
        let mut unsure = Vec::new();
        for name in self.candidates(step) {
            match listed(&name).filter(|group| group.complete || group.kind == hopline_cluster::GroupKind::Share) {
                Some(group) if group.has_members => break,
                Some(_) => {}
                None => unsure.push(name),
            }
        }
        unsure
    }
}

impl Situation {
    /// What to ask the cluster, once it has listed `groups`.
    pub fn questions(&self, options: &Options, groups: Option<&Groups>) -> Questions {
        let denials = Denials { options, log: &self.log, groups, names: &self.names, general: Vec::new() };
        let (mut probes, mut groups) = (general(options, &self.log, &self.names), BTreeSet::new());
        for step in self.steps.all() {
            probes.extend(denials.own(step).into_iter().chain(denials.aside(step)));
            groups.extend(denials.unsure_groups(step));
        }
        Questions { topics: probes.into_iter().flat_map(|probe| probe.topics).collect(), groups }
    }

    /// A line for each missing right, and for each of the steps' groups that is in doubt.
    pub fn access_problems(&self, options: &Options) -> Vec<String> {
        let (sight, groups) = (&self.log.sight, self.groups.as_deref());
        let denials = Denials::new(options, &self.log, groups, &self.names);
        let mut lines: BTreeSet<String> = denials.general.iter().map(|probe| probe.denial.to_string()).collect();
        let is_explained = groups.is_some_and(|groups| !groups.problems.is_empty());
        for step in self.steps.all() {
            let probes = denials.own(step).into_iter().chain(denials.aside(step));
            lines.extend(probes.filter(|probe| probe.fails(sight)).map(|probe| probe.denial.to_string()));
            lines.extend(denials.unsure_groups(step).iter().filter_map(|name| match sight.groups.get(name)? {
                GroupSight::Hidden => Some(Denial::of_group(name).to_string()),
                GroupSight::Present if !is_explained => {
                    Some(format!("group {name:?} showed only after groups were read"))
                }
                GroupSight::NoCoordinator => {
                    Some(format!("no broker answers for group {name:?}; one is down, or no group has ever been used"))
                }
                GroupSight::Present | GroupSight::Absent => None,
            }));
        }
        lines.into_iter().collect()
    }
}
