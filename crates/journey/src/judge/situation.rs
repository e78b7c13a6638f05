//! Everything beyond one trace that a verdict depends on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use hopline_cluster::access::Sight;
use hopline_cluster::{Groups, OpenTransaction, Problem, Span};
use serde::{Deserialize, Serialize};

use super::denials::{Denials, Denied};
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
    /// What the cluster answered to [`Situation::questions`].
    pub sight: Sight,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The latest offsets that were deleted before they could be read, while the partition was followed.
    pub missed: Option<Range<i64>>,
    /// Records from here on came after the moment that verdicts are for.
    pub judged_to: i64,
}

impl Log {
    pub fn mark_unreadable(&mut self, problems: &[Problem], names: &Names) {
        for problem in problems {
            let topics = problem.topic.as_ref().map_or(self.selection.read.as_slice(), std::slice::from_ref);
            self.unreadable.extend(topics.iter().map(|topic| names.add(topic)));
        }
    }
}

impl Partition {
    /// Before any of `span` is read.
    pub fn new(span: &Span) -> Partition {
        // Offsets deleted from the front matter only when no record stands between them and the period.
        let lost_until = (span.log_start > 0 && span.start == span.log_start).then_some(i64::MAX);
        Partition {
            log_start: span.log_start,
            first: span.first,
            clear_from: span.start,
            lost_until,
            open: Vec::new(),
            missed: None,
            judged_to: span.end,
        }
    }
}

impl Transaction {
    /// Oldest first.
    pub fn of_span(open: &[OpenTransaction], span: usize) -> Vec<Transaction> {
        let own = open.iter().filter(|open| open.span == span);
        let mut own: Vec<Transaction> = own
            .map(|open| Transaction {
                first_offset: open.first_offset,
                producer_id: open.producer_id,
                id: open.transactional_id.clone(),
            })
            .collect();
        own.sort();
        own
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Transaction {
    pub first_offset: i64,
    pub producer_id: i64,
    pub id: Option<String>,
}

#[derive(Clone)]
pub struct Situation {
    pub now_ms: i64,
    /// What `now_ms` will be once the reading under way has ended.
    pub next_ms: i64,
    pub skew_ms: i64,
    pub names: Arc<Names>,
    pub steps: Arc<Steps>,
    pub log: Log,
    pub progress: Progress,
    /// None when reading files, which show no groups.
    pub groups: Option<Arc<Groups>>,
    settings: Vec<Setting>,
}

/// What surrounds one step.
#[derive(Clone)]
pub struct Setting {
    pub group: GroupView,
    /// By partition, how far the group's commits are old enough to show a read. None when all of them are.
    pub trusted: Option<BTreeMap<i32, i64>>,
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
    pub denied: Denied,
}

impl Situation {
    pub fn new(
        options: &Options,
        routes: &[Route],
        names: Arc<Names>,
        log: Log,
        groups: Option<Arc<Groups>>,
        now_ms: i64,
    ) -> Self {
        let steps = Arc::new(Steps::new(routes, millis(options.deadline), &names));
        let denials = Denials::new(options, &log, groups.as_deref(), &names);
        let setting = |step| {
            let denied = denials.of(step, |topic| steps.is_routed(names.add(topic)));
            Setting::new(step, denied, options, &log, groups.as_deref(), &names)
        };
        let settings = steps.all().iter().map(setting).collect();
        let progress = Progress::default();
        Situation {
            now_ms,
            next_ms: now_ms,
            skew_ms: millis(options.skew),
            names,
            steps,
            log,
            progress,
            groups,
            settings,
        }
    }

    pub fn setting(&self, step: &Step) -> &Setting {
        &self.settings[step.index]
    }

    pub fn trust(&mut self, step: &Step, offsets: BTreeMap<i32, i64>) {
        self.settings[step.index].trusted = Some(offsets);
    }

    pub fn open_transactions(&self, topic: Name, partition: i32) -> &[Transaction] {
        self.log.partitions.get(&(topic, partition)).map_or(&[], |partition| &partition.open)
    }
}

impl Setting {
    fn new(
        step: &Step,
        denied: Denied,
        options: &Options,
        log: &Log,
        groups: Option<&Groups>,
        names: &Names,
    ) -> Setting {
        let (service, topic) = (names.text(step.service), names.text(step.topic));
        let group =
            if denied.own.is_some() { GroupView::Unreadable } else { GroupView::of(step, options, log, groups, names) };
        let group_name = group.known().map(|group| &group.name).or(options.groups.get(&*service));
        let changelog = log.selection.changelog_of(group_name.map_or(&service, |name| name));
        let partitions = |topic: &Name| log.partitions.range((*topic, i32::MIN)..=(*topic, i32::MAX));
        let named_after = log.selection.detours.iter().filter(|other| topics::is_named_after(other, &topic));
        let detours: Vec<Name> =
            named_after.map(|other| names.add(other)).filter(|other| step.targets().all(|t| t != *other)).collect();
        Setting {
            group,
            trusted: None,
            readers: readers(groups, &topic),
            changelog: changelog.map(str::to_owned),
            outputs_lost_until: step.next.iter().flat_map(partitions).filter_map(|(_, p)| p.lost_until).max(),
            unreadable: step.targets().chain(detours.iter().copied()).find(|topic| log.unreadable.contains(topic)),
            detours,
            denied,
        }
    }
}
