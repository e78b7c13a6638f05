//! Keeps the store in step with what the cluster is seen to be.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use hopline_cluster::access::{Questions, Sight, TopicSight};
use hopline_cluster::{Groups, Plan, Problem, Topic};
use xxhash_rust::xxh3::xxh3_64;

use super::DataDir;
use super::commits::Move;
use super::export::Journal;
use super::jobs::{Action, Job};
use super::keys::Key;
use super::rounds::Reading;
use super::state::State;
use super::store::Store;
use crate::error::Error;
use crate::judge::{GroupView, Log, Progress, Situation};
use crate::names::{Name, Names};
use crate::options::Options;
use crate::route::{Route, Step, StepKey};
use crate::time::millis;
use crate::topics::Selection;

/// What the store holds.
#[derive(Clone, Copy, Debug)]
pub struct Keeping {
    /// Where a new store begins; none for the start of the log.
    pub from_ms: Option<i64>,
    /// How long after it was read a record is kept.
    pub age: Duration,
    pub bytes: u64,
}

/// The cluster at one moment. The fields must be taken in this order.
pub struct Look {
    pub time_ms: i64,
    pub topics: Vec<Topic>,
    pub groups: Groups,
    /// When the groups had been read, which after retries may be much later.
    pub groups_at_ms: i64,
    /// The answers to [`Tracker::questions`].
    pub sight: Sight,
    pub plan: Plan,
}

/// What a step's unfinished verdicts depend on, besides offsets.
type Surroundings = (std::mem::Discriminant<GroupView>, Option<bool>, Option<Name>, [bool; 4]);

pub struct Tracker {
    pub(super) options: Options,
    pub(super) keeping: Keeping,
    pub(super) cluster_id: Option<String>,
    pub(super) state: State,
    pub(super) situation: Situation,
    pub(super) routes: Vec<Route>,
    pub(super) selection: Selection,
    pub(super) reading: Reading,
    /// What could not be read at the last look.
    pub(super) problems: Vec<Problem>,
    sight: Sight,
    /// The topics that were denied at the last look.
    denied: Vec<(String, TopicSight)>,
    surroundings: HashMap<StepKey, Surroundings>,
    /// Offsets whose waiting steps are to be judged again. A restart loses these, and so judges them all.
    pub(super) sweeps: BTreeMap<(StepKey, i32), Range<i64>>,
    /// No earlier timer is left.
    pub(super) due_from: i64,
    /// Where the slow round of the stuck steps goes on, and whether another must follow it.
    pub(super) audit: (Option<Key>, bool),
    pub(super) expired_at_ms: i64,
    /// The size of the store after it was last compacted.
    pub(super) compacted_bytes: u64,
    pub(super) journal: Journal,
    pub(super) feeds_spans: bool,
    pub(super) store: Store,
    /// Last, so that the lock outlives the store.
    pub(super) dir: Arc<DataDir>,
}

impl Tracker {
    pub fn open(
        dir: DataDir,
        cluster_id: Option<String>,
        options: Options,
        keeping: Keeping,
    ) -> Result<Tracker, Error> {
        let failed = |source: io::Error| Error::store(dir.path(), source);
        let store = Store::open(&dir.tables(cluster_id.as_deref(), &options)?, keeping.bytes).map_err(failed)?;
        let names = Arc::new(Names::default());
        let (state, progress) = State::load(&store.snapshot(), &names, keeping.from_ms).map_err(failed)?;
        let stored: Vec<Route> = state.core.routes.iter().filter_map(|route| route.parse().ok()).collect();
        let log = Log { partitions: state.summaries(), ..Log::default() };
        let mut situation = Situation::new(&options, &stored, names, log, None, i64::MIN);
        let routes = if options.routes.is_empty() { stored } else { options.routes.clone() };
        situation.progress = progress;
        let mut tracker = Tracker {
            options,
            keeping,
            cluster_id,
            state,
            situation,
            routes: Vec::new(),
            selection: Selection::default(),
            reading: Reading::default(),
            problems: Vec::new(),
            sight: Sight::default(),
            denied: Vec::new(),
            surroundings: HashMap::default(),
            sweeps: BTreeMap::new(),
            due_from: i64::MIN,
            audit: (None, false),
            expired_at_ms: i64::MIN,
            compacted_bytes: 0,
            journal: Journal::Unasked,
            feeds_spans: false,
            store,
            dir: Arc::new(dir),
        };
        tracker.adopt(routes);
        Ok(tracker)
    }

    /// The topics to look at, of those that there are.
    pub fn select(&self, topics: &[Topic]) -> Result<Vec<String>, Error> {
        Ok(Selection::lenient(&self.options, topics, &self.sight)?.read)
    }

    /// What a look must ask the cluster, once that has listed `groups`.
    pub fn questions(&self, groups: &Groups) -> Questions {
        self.situation.questions(&self.options, Some(groups))
    }

    /// What the records have pointed to since the look. Ask before the store is tended.
    pub fn unasked(&self) -> Questions {
        self.situation.questions(&self.options, self.situation.groups.as_deref()).beyond(&self.sight)
    }

    pub fn learn(&mut self, sight: Sight) {
        self.sight.extend(sight);
        self.refresh();
    }

    /// The time from which to plan `read`: none when every partition has its offset already.
    pub fn since(&self, topics: &[Topic], read: &[String], clock_ms: i64) -> Option<i64> {
        let is_new = |topic: &Topic| {
            let known = self.state.topics.get(&self.situation.names.add(&topic.name));
            known.is_none_or(|known| known.purging || known.id != topic.id || known.partitions.len() < topic.partitions)
        };
        topics.iter().filter(|topic| read.binary_search(&topic.name).is_ok()).find(|topic| is_new(topic))?;
        let oldest_kept = self.state.core.judged_at_ms.map(|_| clock_ms.saturating_sub(millis(self.keeping.age)));
        let from = self.state.core.from_ms?.max(oldest_kept.unwrap_or(i64::MIN));
        Some(from.saturating_sub(millis(self.options.longest_deadline()))).filter(|since| *since > 0)
    }

    /// Takes a new look. Rounds then read up to its end offsets.
    pub fn begin(&mut self, look: Look) -> Result<(), Error> {
        self.drop_unasked_journal().map_err(|source| self.failed(source))?;
        // A right that came just now may have come too late for this look's lists.
        let denied = look.sight.topics.iter().filter(|(_, sight)| **sight != TopicSight::Clear);
        let denied = denied.map(|(topic, sight)| (topic.clone(), *sight)).collect();
        self.sight = look.sight;
        self.sight.topics.extend(std::mem::replace(&mut self.denied, denied));
        self.selection = Selection::lenient(&self.options, &look.topics, &self.sight)?;
        self.problems = look.plan.problems;
        self.aim_at(look.time_ms, &look.topics, look.plan.spans);
        self.situation.groups = Some(Arc::new(look.groups));
        self.refresh();
        let steps = self.situation.steps.clone();
        for step in steps.all() {
            let offsets = match &self.situation.setting(step).group {
                GroupView::Known(group) => {
                    group.offsets.iter().map(|(partition, offset)| (*partition, *offset)).collect()
                }
                GroupView::None => BTreeMap::new(),
                GroupView::Unreadable => continue,
            };
            let moves =
                self.state.commits.entry(step.key()).or_default().see(look.groups_at_ms, offsets, steps.wait_ms(step));
            self.follow(step, moves);
        }
        self.trust();
        Ok(())
    }

    /// Says that no round is left, so that everything written before the look has been read.
    pub fn reach(&mut self) -> Result<(), Error> {
        let time_ms = self.reading.time_ms.max(self.state.core.judged_at_ms.unwrap_or(i64::MIN));
        self.state.core.judged_at_ms = Some(time_ms);
        self.close_reading();
        if self.options.routes.is_empty() && self.state.core.rejudge_from.is_none() {
            self.adopt(self.state.observed.routes(&self.selection.read, &self.situation.names));
        }
        let steps = self.situation.steps.clone();
        for step in steps.all() {
            let moves = self.state.commits.entry(step.key()).or_default().reach(time_ms, steps.wait_ms(step));
            self.follow(step, moves);
        }
        self.refresh();
        self.commit(|_, _| Ok(())).map_err(|source| self.failed(source))
    }

    /// Makes sure that all that was committed outlives a power cut.
    pub fn close(self) -> Result<(), Error> {
        self.store.sync().map_err(|source| self.failed(source))
    }

    #[cfg(test)]
    pub(crate) fn live_bytes(&self) -> u64 {
        self.state.core.bytes
    }

    #[cfg(test)]
    pub(crate) fn fill_names(&self) {
        (0..crate::names::NAMES_MAX).for_each(|number| _ = self.situation.names.add(&number.to_string()));
    }

    pub(super) fn failed(&self, source: io::Error) -> Error {
        Error::store(self.dir.path(), source)
    }

    /// Uses these routes from now on. If the rules differ from the stored verdicts', every trace is judged again.
    fn adopt(&mut self, routes: Vec<Route>) {
        let texts: Vec<String> = routes.iter().map(Route::to_string).collect();
        let Options { deadline, skew, groups, routes: given, .. } = &self.options;
        let rules = serde_json::json!([texts, given.is_empty(), millis(*deadline), millis(*skew), groups]);
        let (core, hash) = (&mut self.state.core, xxh3_64(rules.to_string().as_bytes()));
        if hash != core.rules_hash {
            core.rejudge_from = (core.bytes > 0).then(Vec::new);
            self.situation.progress = Progress::default();
        }
        (core.routes, core.rules_hash, self.routes) = (texts, hash, routes);
    }

    /// Builds the situation anew, and notes which verdicts its changes call into question.
    pub(super) fn refresh(&mut self) {
        let names = self.situation.names.clone();
        let mut log =
            Log { selection: self.selection.clone(), census: self.state.core.census.clone(), ..Log::default() };
        (log.partitions, log.sight) = (self.state.summaries(), self.sight.clone());
        log.mark_unreadable(&self.problems, &names);
        let is_whole = |name: &Name| self.state.topics.get(name).is_some_and(|topic| topic.whole && !topic.purging);
        log.unreadable.extend(self.selection.read.iter().map(|topic| names.add(topic)).filter(|name| !is_whole(name)));
        log.unreadable.extend(self.selection.missing.iter().map(|topic| names.add(topic)));
        let (groups, now_ms) = (self.situation.groups.take(), self.state.core.judged_at_ms.unwrap_or(i64::MIN));
        let progress = std::mem::take(&mut self.situation.progress);
        self.situation = Situation::new(&self.options, &self.routes, names, log, groups, now_ms);
        (self.situation.progress, self.situation.next_ms) = (progress, self.reading.time_ms);
        let steps = self.situation.steps.clone();
        let keys: foldhash::HashSet<StepKey> = steps.all().iter().map(Step::key).collect();
        self.state.commits.retain(|step, _| keys.contains(step));
        self.surroundings.retain(|step, _| keys.contains(step));
        steps.all().iter().for_each(|step| self.compare(step));
        self.trust();
    }

    fn compare(&mut self, step: &Step) {
        let setting = self.situation.setting(step);
        let group = setting.group.known();
        let surroundings = (
            std::mem::discriminant(&setting.group),
            group.map(|group| group.is_abandoned()),
            setting.unreadable,
            [
                setting.outputs_lost_until.is_some(),
                self.situation.log.unreadable.contains(&step.topic),
                setting.denied.own.is_some(),
                setting.denied.aside.is_some(),
            ],
        );
        let identity = (group.map(|group| group.name.clone()), setting.changelog.clone());
        let is_new = !self.state.commits.contains_key(&step.key());
        let commits = self.state.commits.entry(step.key()).or_default();
        let is_another = setting.group != GroupView::Unreadable && commits.identity != identity;
        if is_another {
            *commits = Default::default();
            commits.identity = identity;
        }
        let moved = self.surroundings.insert(step.key(), surroundings) != Some(surroundings);
        if moved || is_another {
            self.question(step, is_another && !is_new);
        }
    }

    /// Has the step's waiting records judged again or, if `finished_too`, all its records.
    pub(super) fn question(&mut self, step: &Step, finished_too: bool) {
        let partitions = self.state.topics.get(&step.topic).into_iter().flat_map(|topic| &topic.partitions);
        let whole =
            partitions.map(|(index, state)| Move { partition: *index, offsets: 0..state.next, backward: finished_too });
        self.follow(step, whole.collect());
    }

    fn follow(&mut self, step: &Step, moves: Vec<Move>) {
        for Move { partition, offsets, backward } in moves {
            if backward {
                self.state.core.add_job(Job { topic: step.topic, partition, offsets, action: Action::Judge });
            } else {
                let sweep = self.sweeps.entry((step.key(), partition)).or_insert(offsets.clone());
                *sweep = sweep.start.min(offsets.start)..sweep.end.max(offsets.end);
            }
        }
    }

    /// A plain last step needs nothing but the commit, so only the other steps wait to trust one.
    fn trust(&mut self) {
        for step in self.situation.steps.clone().all().iter().filter(|step| step.targets().next().is_some()) {
            let trusted = self.state.commits.get(&step.key()).map(|commits| commits.trusted().clone());
            self.situation.trust(step, trusted.unwrap_or_default());
        }
    }
}
