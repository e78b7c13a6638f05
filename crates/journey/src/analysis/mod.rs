//! The engine run once over a fixed stretch of the log: file every fact, then group and judge.

mod answers;
mod gathering;
mod passes;

use std::collections::BTreeSet;

use hopline_cluster::access::{Questions, Sight};
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Mutex, PoisonError};

pub use answers::Check;
pub use gathering::{Gathering, Layout};

use crate::judge::{Situation, readers};

use crate::options::Options;
use crate::record::{Counts, Id};
use crate::route::Route;
use crate::spill::{Sorted, Space};
use crate::time::Period;

/// How much an answer needs to know. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Records,
    /// Also the routes and the consumer groups.
    Readers,
    /// Also keys, value hashes and untraced records.
    Verdicts,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub memory_bytes: usize,
    pub threads: usize,
}

impl Budget {
    /// The most facts of one trace, which must all be in memory to be judged.
    fn trace_facts_max(self) -> usize {
        (self.memory_bytes / 1024).max(100_000)
    }

    /// What one thread's rows of a windowed report may take.
    fn tally_bytes_max(self) -> usize {
        (self.memory_bytes / 3).max(32 << 20) / self.threads
    }
}

/// The facts of every record read, ready for questions.
pub struct Analysis {
    facts: Sorted,
    space: Arc<Space>,
    budget: Budget,
    depth: Depth,
    period: Period,
    options: Options,
    routes: Vec<Route>,
    situation: Situation,
    problems: Vec<String>,
    check: Option<Check>,
    /// Traces that were too large to look at.
    skipped: Mutex<BTreeSet<Id>>,
}

/// What an answer rests on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub topics: Vec<String>,
    pub period: Period,
    pub now_ms: i64,
    pub counts: Counts,
    /// The routes used, when they are suggested ones and not the user's.
    pub suggested_routes: Option<Vec<String>>,
    pub spilled_bytes: u64,
    pub notes: Vec<String>,
    /// What could not be read. With any of these, the answer is incomplete.
    pub problems: Vec<String>,
}

impl Analysis {
    /// The user's routes, else the suggested ones.
    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// The groups that have committed an offset on `topic`.
    pub fn readers(&self, topic: &str) -> Vec<String> {
        readers(self.situation.groups.as_deref(), topic)
    }

    /// What the cluster must still be asked, now that the records have named groups and routes.
    pub(crate) fn unasked(&self) -> Questions {
        let situation = &self.situation;
        situation.questions(&self.options, situation.groups.as_deref()).beyond(&situation.log.sight)
    }

    pub(crate) fn with_sight(mut self, sight: Sight) -> Analysis {
        let Situation { names, mut log, groups, now_ms, .. } = self.situation;
        log.sight.extend(sight);
        self.situation = Situation::new(&self.options, &self.routes, names, log, groups, now_ms);
        self
    }

    /// Complete once a question has been answered.
    pub fn coverage(&self) -> Coverage {
        let log = &self.situation.log;
        let mut notes = log.selection.notes.clone();
        if self.depth == Depth::Verdicts {
            notes.extend(self.situation.notes(&self.options, &self.routes));
        }
        if let Some(Check { stuck_earlier: traces @ 1.., .. }) = self.check {
            notes.push(format!("stuck traces lie just before --from ({traces}); an earlier --from shows them"));
        }
        let mut problems = [self.situation.access_problems(&self.options), self.problems.clone()].concat();
        if let skipped @ 1.. = self.skipped.lock().unwrap_or_else(PoisonError::into_inner).len() {
            problems.push(format!(
                "{skipped} traces were left out, each with over {} records or a vast number that share one hop; \
                 narrow --from, raise --memory, or correlate by an id that names one event",
                self.budget.trace_facts_max()
            ));
        }
        problems.extend(self.situation.names.problem());
        Coverage {
            topics: log.selection.read.clone(),
            period: self.period,
            now_ms: self.situation.now_ms,
            counts: log.census.counts.clone(),
            suggested_routes: (self.options.routes.is_empty() && self.depth >= Depth::Readers)
                .then(|| self.routes.iter().map(Route::to_string).collect()),
            spilled_bytes: self.space.spilled_bytes(),
            notes,
            problems,
        }
    }
}
