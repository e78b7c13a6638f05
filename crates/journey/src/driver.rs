//! Reads a cluster or a folder of segments into an [`Analysis`], which itself has no socket or clock.

use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::access::Sight;
use hopline_cluster::{GroupKind, Groups, Plan, Progress, ScanOptions, Source};
use hopline_runtime::clock_ms;

use crate::analysis::{Analysis, Budget, Depth, Gathering, Layout};
use crate::error::Error;
use crate::judge::first_questions;
use crate::options::Options;
use crate::time::{Period, millis};
use crate::topics::Selection;

/// A client may commit an offset while its output is still on the way. Outputs get this long to
/// land between our look at the groups and our look at the end offsets.
const SETTLE: Duration = Duration::from_secs(2);
/// Topics with no record as new as this are at rest, and need no time to settle.
const AT_REST: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub period: Period,
    /// None for the present, or for the newest timestamp when reading files.
    pub now_ms: Option<i64>,
    pub depth: Depth,
}

/// A read that is planned, so that its size is known, and not yet begun.
pub struct Planned<'s> {
    source: &'s Source,
    options: Options,
    request: Request,
    selection: Selection,
    sight: Sight,
    groups: Option<Groups>,
    plan: Plan,
}

impl<'s> Planned<'s> {
    pub async fn new(source: &'s Source, options: Options, mut request: Request) -> Result<Planned<'s>, Error> {
        let live = matches!(source, Source::Brokers(_));
        request.now_ms = request.now_ms.or(live.then(clock_ms));
        let topics = source.topics().await?;
        let sight = source.sight(&first_questions(&options)).await?;
        let selection = Selection::new(&options, &topics, &sight)?;
        // Groups come before end offsets: else a healthy service would seem to have read records and written nothing.
        let groups =
            if live && request.depth >= Depth::Readers { Some(source.groups(&selection.read).await?) } else { None };
        if let Some(groups) = groups.as_ref().filter(|_| request.depth == Depth::Verdicts)
            && is_busy(source, &selection, groups).await?
        {
            tokio::time::sleep(SETTLE).await;
        }
        let since = request.period.from.map(|from| from.saturating_sub(millis(options.longest_deadline())));
        let plan = source.plan(&selection.read, since.filter(|since| *since > 0)).await?;
        Ok(Planned { source, options, request, selection, sight, groups, plan })
    }

    pub fn estimated_bytes(&self) -> u64 {
        self.plan.estimated_bytes
    }

    pub fn offsets(&self) -> u64 {
        self.plan.spans.iter().map(|span| span.end.abs_diff(span.start)).sum()
    }

    pub async fn read(
        self,
        budget: Budget,
        max_bytes_per_second: Option<u64>,
        progress: Arc<Progress>,
    ) -> Result<Analysis, Error> {
        let Planned { source, options, request, selection, sight, groups, plan } = self;
        let layout = Layout { selection, spans: plan.spans.clone(), groups, sight, period: request.period };
        let gathering = Gathering::new(options, layout, request.depth, budget);
        let intakes = (0..budget.threads).map(|_| gathering.intake()).collect();
        let scan_options = ScanOptions { max_bytes_per_second, memory_bytes: budget.memory_bytes / 4, progress };
        let scan = source.scan(&plan, scan_options, intakes).await?;
        let problems = [plan.problems, scan.problems].concat();
        let analysis = gathering.finish(scan.visitors, &scan.open, &problems, request.now_ms)?;
        let sight = source.sight(&analysis.unasked()).await?;
        Ok(analysis.with_sight(sight))
    }
}

/// Whether a consumer may be running, and the topics have been written to just now.
async fn is_busy(source: &Source, selection: &Selection, groups: &Groups) -> Result<bool, Error> {
    let mut consuming = groups.groups.iter().filter(|group| !group.offsets.is_empty());
    if !consuming.any(|group| group.has_members || group.kind == GroupKind::Simple) {
        return Ok(false);
    }
    let recent = source.plan_unsized(&selection.read, Some(clock_ms() - millis(AT_REST))).await?;
    Ok(recent.spans.iter().any(|span| span.first < span.end))
}
