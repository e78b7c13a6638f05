//! Everything beyond one trace that a verdict depends on.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use hopline_cluster::Groups;

use super::{GroupView, Progress, readers};
use crate::names::{Name, Names};
use crate::options::Options;
use crate::record::Census;
use crate::route::{Route, Step, Steps};
use crate::time::millis;
use crate::topics::{self, Selection};

/// What reading the topics showed, record by record.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub selection: Selection,
    pub partitions: BTreeMap<(Name, i32), Partition>,
    /// Topics of which some part could not be read.
    pub unreadable: HashSet<Name>,
    pub census: Census,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partition {
    pub log_start: i64,
    /// The first offset whose record became a fact.
    pub first: i64,
    /// A group that stands here or later has no record before `first` left to read.
    pub clear_from: i64,
    /// Offsets were lost, and no record after them is older than this.
    pub lost_until: Option<i64>,
    /// Oldest first.
    pub open: Vec<Transaction>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transaction {
    pub first_offset: i64,
    pub producer_id: i64,
    pub id: Option<String>,
}

pub struct Situation {
    pub now_ms: i64,
    pub skew_ms: i64,
    pub names: Arc<Names>,
    pub steps: Steps,
    pub log: Log,
    pub progress: Progress,
    /// None when reading files, which show no groups.
    pub groups: Option<Groups>,
    settings: Vec<Setting>,
}

/// What surrounds one step.
pub struct Setting {
    pub group: GroupView,
    /// The groups that do read the step's topic.
    pub readers: Vec<String>,
    /// A changelog of the service's, which makes it a filter though no route says so.
    pub changelog: Option<String>,
    /// An input no newer than this may have had an output that is gone.
    pub outputs_lost_until: Option<i64>,
    /// A topic that may hold the step's answer, and could not be read whole.
    pub unreadable: Option<Name>,
    /// Topics named as retry or dead-letter topics of the step's, and not in its route.
    pub detours: Vec<Name>,
}

impl Situation {
    pub fn new(
        options: &Options,
        routes: &[Route],
        names: Arc<Names>,
        log: Log,
        groups: Option<Groups>,
        now_ms: i64,
    ) -> Self {
        let steps = Steps::new(routes, millis(options.deadline), &names);
        let settings =
            steps.all().iter().map(|step| Setting::new(step, options, &log, groups.as_ref(), &names)).collect();
        let progress = Progress::default();
        Situation { now_ms, skew_ms: millis(options.skew), names, steps, log, progress, groups, settings }
    }

    pub fn setting(&self, step: &Step) -> &Setting {
        &self.settings[step.index]
    }

    pub fn open_transactions(&self, topic: Name, partition: i32) -> &[Transaction] {
        self.log.partitions.get(&(topic, partition)).map_or(&[], |partition| &partition.open)
    }
}

impl Setting {
    fn new(step: &Step, options: &Options, log: &Log, groups: Option<&Groups>, names: &Names) -> Setting {
        let (service, topic) = (names.text(step.service), names.text(step.topic));
        let group = GroupView::of(step, options, &log.census, groups, names);
        let group_name = group.known().map(|group| &group.name).or(options.groups.get(&*service));
        let changelog = log.selection.changelog_of(group_name.map_or(&service, |name| name));
        let partitions = |topic: &Name| log.partitions.range((*topic, i32::MIN)..=(*topic, i32::MAX));
        let named_after = log.selection.read.iter().filter(|other| topics::is_named_after(other, &topic));
        let detours: Vec<Name> =
            named_after.map(|other| names.add(other)).filter(|other| step.targets().all(|t| t != *other)).collect();
        Setting {
            group,
            readers: readers(groups, &topic),
            changelog: changelog.map(str::to_owned),
            outputs_lost_until: step.next.iter().flat_map(partitions).filter_map(|(_, p)| p.lost_until).max(),
            unreadable: step.targets().chain(detours.iter().copied()).find(|topic| log.unreadable.contains(topic)),
            detours,
        }
    }
}
