//! Which consumer group is a service's, and where it stands.

use foldhash::HashMap;
use hopline_cluster::access::GroupSight;
use hopline_cluster::{Group, GroupKind, Groups};
use serde::{Deserialize, Serialize};

use super::Log;
use crate::names::{Name, Names};
use crate::options::Options;
use crate::record::Census;
use crate::route::Step;

/// Of the groups on a service's markers, the likeliest so many are considered.
const CANDIDATES_MAX: usize = 8;

/// A step's consumer group, as far as it can be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupView {
    Known(KnownGroup),
    /// The service may have one, but it could not be read. Nothing may be concluded from its absence.
    Unreadable,
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownGroup {
    pub name: String,
    pub exists: bool,
    pub has_members: bool,
    /// Its clients assign their own partitions, so having no members means nothing.
    pub simple: bool,
    /// Committed offsets on the step's topic, by partition.
    pub offsets: HashMap<i32, i64>,
}

impl KnownGroup {
    pub fn is_past(&self, partition: i32, offset: i64) -> bool {
        self.offsets.get(&partition).is_some_and(|committed| *committed > offset)
    }

    pub fn is_abandoned(&self) -> bool {
        !self.has_members && !self.simple
    }
}

impl GroupView {
    /// The group in the configuration, else the one on the service's markers, else its namesake.
    /// `groups` is none when reading files, which show no groups.
    pub fn of(step: &Step, options: &Options, log: &Log, groups: Option<&Groups>, names: &Names) -> GroupView {
        let Some(groups) = groups else { return GroupView::None };
        let service = names.text(step.service);
        let named = named_groups(step, options, &log.census, groups, names).into_iter().next();
        if named.is_none() && step.service == Name::UNKNOWN {
            return GroupView::None;
        }
        let name = named.as_deref().unwrap_or(&service);
        let is_absent = groups.problems.is_empty() && log.sight.groups.get(name) == Some(&GroupSight::Absent);
        match groups.groups.iter().find(|group| group.name == name) {
            // It commits no offsets.
            Some(group) if group.kind == GroupKind::Share => GroupView::None,
            Some(group) if group.complete => GroupView::Known(known(group, &names.text(step.topic))),
            Some(_) => GroupView::Unreadable,
            None if !is_absent => GroupView::Unreadable,
            None => {
                named.map_or(GroupView::None, |name| GroupView::Known(KnownGroup { name, ..KnownGroup::default() }))
            }
        }
    }

    pub fn known(&self) -> Option<&KnownGroup> {
        match self {
            GroupView::Known(group) => Some(group),
            GroupView::Unreadable | GroupView::None => None,
        }
    }
}

/// The groups that may be the step's, the likeliest first.
pub fn candidates(step: &Step, options: &Options, census: &Census, groups: &Groups, names: &Names) -> Vec<String> {
    let mut named = named_groups(step, options, census, groups, names);
    if named.is_empty() && step.service != Name::UNKNOWN {
        named.push(names.text(step.service).to_string());
    }
    named
}

/// The group in the configuration, else those on the service's markers, from the step's own topic if there
/// are any. First is one that has members, and the same one whichever wrote last; else the one that wrote last.
fn named_groups(step: &Step, options: &Options, census: &Census, groups: &Groups, names: &Names) -> Vec<String> {
    if let Some(group) = options.groups.get(&*names.text(step.service)) {
        return vec![group.clone()];
    }
    let own = census.marker_groups.iter().filter(|((service, ..), _)| *service == step.service);
    let ranked = own.map(|((_, topic, name), time)| {
        let name = names.text(*name);
        let has_members = groups.groups.iter().any(|group| group.has_members && group.name == *name);
        (*topic == step.topic, if has_members { i64::MAX } else { *time }, name)
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    let best = ranked.iter().take(CANDIDATES_MAX).take_while(|(on_topic, ..)| *on_topic == ranked[0].0);
    best.map(|(.., name)| name.to_string()).collect()
}

fn known(group: &Group, topic: &str) -> KnownGroup {
    KnownGroup {
        name: group.name.clone(),
        exists: true,
        has_members: group.has_members,
        simple: group.kind == GroupKind::Simple,
        offsets: offsets_on(group, topic).collect(),
    }
}

pub fn offsets_on(group: &Group, topic: &str) -> impl Iterator<Item = (i32, i64)> {
    let range = (topic.to_owned(), i32::MIN)..=(topic.to_owned(), i32::MAX);
    group.offsets.range(range).map(|((_, partition), offset)| (*partition, *offset))
}

/// The names of the groups that have committed an offset on `topic`, sorted.
pub fn readers(groups: Option<&Groups>, topic: &str) -> Vec<String> {
    let reading = groups.iter().flat_map(|all| &all.groups).filter(|group| offsets_on(group, topic).next().is_some());
    let mut names: Vec<String> = reading.map(|group| group.name.clone()).collect();
    names.sort();
    names
}

/// Where one group stands relative to one record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Standing {
    pub group: String,
    pub committed: Option<i64>,
    pub committed_past: bool,
    pub has_members: bool,
}

impl Standing {
    /// One for each group that reads `topic`.
    pub fn all(groups: Option<&Groups>, topic: &str, partition: i32, offset: i64) -> Vec<Standing> {
        let standing = |group: &Group| {
            offsets_on(group, topic).next()?;
            let committed = group.offsets.get(&(topic.to_owned(), partition)).copied();
            let committed_past = committed.is_some_and(|committed| committed > offset);
            Some(Standing { group: group.name.clone(), committed, committed_past, has_members: group.has_members })
        };
        let mut all: Vec<Standing> = groups.iter().flat_map(|all| &all.groups).filter_map(standing).collect();
        all.sort();
        all
    }
}
