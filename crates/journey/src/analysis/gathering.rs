//! From a plan of offsets to the [`Analysis`] of what they hold.

use std::sync::{Arc, Mutex};

use hopline_cluster::access::Sight;
use hopline_cluster::{Groups, OpenTransaction, Problem, Span};

use super::{Analysis, Budget, Depth};
use crate::error::Error;
use crate::intake::{Harvest, Intake, Lane};
use crate::judge::{Log, Partition, Situation, Transaction};
use crate::names::Names;
use crate::options::Options;
use crate::spill::Space;
use crate::time::Period;
use crate::topics::Selection;

/// What is about to be read, and what was known just before.
pub struct Layout {
    pub selection: Selection,
    pub spans: Vec<Span>,
    /// None when reading files, or when the answer needs no groups.
    pub groups: Option<Groups>,
    pub sight: Sight,
    pub period: Period,
}

pub struct Gathering {
    options: Options,
    layout: Layout,
    depth: Depth,
    budget: Budget,
    names: Arc<Names>,
    space: Arc<Space>,
    lanes: Arc<[Lane]>,
}

impl Gathering {
    pub fn new(options: Options, layout: Layout, depth: Depth, budget: Budget) -> Gathering {
        let names = Arc::new(Names::default());
        // Ties between records fall back on their topics' numbers, so those must not depend on reading order.
        for topic in &layout.selection.read {
            names.add(topic);
        }
        let lanes = layout.spans.iter().map(|span| Lane::new(span, &options, &names)).collect();
        Gathering {
            space: Space::new(budget.memory_bytes, budget.threads),
            options,
            layout,
            depth,
            budget,
            names,
            lanes,
        }
    }

    pub fn intake(&self) -> Intake {
        let for_verdicts = self.depth == Depth::Verdicts;
        Intake::new(self.lanes.clone(), self.layout.period, self.options.keys, for_verdicts, &self.names, &self.space)
    }

    /// Ends the reading. With no `now_ms`, now is the newest timestamp read.
    pub fn finish(
        self,
        intakes: Vec<Intake>,
        open: &[OpenTransaction],
        problems: &[Problem],
        now_ms: Option<i64>,
    ) -> Result<Analysis, Error> {
        let harvest = Harvest::of(intakes, &self.space)?;
        let mut log = Log {
            selection: self.layout.selection,
            census: harvest.census.clone(),
            sight: self.layout.sight,
            ..Log::default()
        };
        for (index, (span, lane)) in self.layout.spans.iter().zip(&*self.lanes).enumerate() {
            let mut partition = Partition { open: Transaction::of_span(open, index), ..Partition::new(span) };
            harvest.extend(index, span.end, &mut partition);
            log.partitions.insert((lane.topic, lane.partition), partition);
        }
        log.mark_unreadable(problems, &self.names);
        let group_problems = self.layout.groups.iter().flat_map(|groups| &groups.problems);
        let problems = problems.iter().chain(group_problems).map(Problem::to_string).collect();
        let now_ms = now_ms.or(log.census.counts.newest_ms).unwrap_or_default();
        let situation = Situation::new(
            &self.options,
            &self.options.routes,
            self.names,
            log,
            self.layout.groups.map(Arc::new),
            now_ms,
        );
        let analysis = Analysis {
            facts: harvest.facts,
            space: self.space,
            budget: self.budget,
            depth: self.depth,
            period: self.layout.period,
            routes: self.options.routes.clone(),
            options: self.options,
            situation,
            problems,
            check: None,
            skipped: Mutex::default(),
        };
        // Without headers, even a record's hop count comes from the routes.
        let needs_routes = analysis.depth >= Depth::Readers || analysis.options.correlates();
        if needs_routes && analysis.routes.is_empty() { analysis.with_suggested_routes() } else { Ok(analysis) }
    }
}
