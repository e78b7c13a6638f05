//! One trace laid out for people: its records, what came from what, and each step's verdict.

use hopline_cluster::Outcome;
use hopline_isotope::format::TraceId;
use serde::{Deserialize, Serialize};

use crate::judge::{Judged, Reason, Situation, Standing, Verdict};
use crate::record::{Fact, Id, Keys, Role};
use crate::time::Period;
use crate::trace::{Claim, Trace};

/// A search shows this many journeys and as many untraced records, the newest ones.
const FOUND_MAX: usize = 1000;
/// A journey shows this many records: the newest, or those from its first stuck one on.
const RECORDS_MAX: usize = 1000;

/// Which journeys to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// A trace id in either letter case, or a correlation id.
    Id(String),
    Key(Vec<u8>),
}

/// [`Wanted`], in the form that facts keep.
pub(crate) enum Search {
    Ids(Vec<Id>),
    Key(Vec<u8>),
}

impl Search {
    pub fn new(wanted: &Wanted, keys: Keys) -> Search {
        let text = match wanted {
            Wanted::Key(key) => return Search::Key(keys.sought(key).into_owned()),
            Wanted::Id(text) => text,
        };
        let trace: Option<TraceId> = text.trim().replace('-', "").parse().ok();
        // A binary id is shown in hex, and a `traceparent`'s in lower case.
        let spellings =
            [Some(text.clone().into_bytes()), hex::decode(text).ok(), trace.map(|id| id.to_string().into_bytes())];
        let correlated = spellings
            .iter()
            .flatten()
            .flat_map(|id| [keys, Keys::Shown].map(|keys| Id::of_correlation(&keys.sought(id))));
        Search::Ids(correlated.chain(trace.map(Id::of_trace)).collect())
    }

    pub fn finds(&self, trace: &Trace<'_>) -> bool {
        match self {
            Search::Ids(ids) => {
                let has_id =
                    |record: &Fact<'_>| record.correlation.is_some_and(|id| ids.contains(&Id::of_correlation(id)));
                (ids.contains(&trace.id) && !trace.records.is_empty()) || trace.records.iter().any(has_id)
            }
            Search::Key(key) => trace.records.iter().any(|record| record.key == Some(key)),
        }
    }
}

/// What a search found, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub journeys: Vec<Journey>,
    pub untraced: Vec<UntracedRecord>,
    /// Older matches that are not shown.
    pub omitted: usize,
}

impl Found {
    pub(crate) fn add(
        &mut self,
        search: &Search,
        judged: &Judged<'_, '_>,
        situation: &Situation,
        period: Period,
        keys: Keys,
    ) {
        let trace = judged.trace;
        if !search.finds(trace) || !trace.records.iter().any(|record| period.contains(record.timestamp)) {
            return;
        }
        if trace.is_untraced() {
            self.untraced.extend(trace.records.iter().map(|record| UntracedRecord::new(record, situation)));
        } else {
            self.journeys.push(Journey::new(judged, situation, keys));
        }
        if self.journeys.len().max(self.untraced.len()) > 2 * FOUND_MAX {
            self.keep_newest();
        }
    }

    pub(crate) fn keep_newest(&mut self) {
        self.journeys.sort_by(|a, b| (a.origin_ts_ms, &a.trace_id).cmp(&(b.origin_ts_ms, &b.trace_id)));
        self.untraced.sort_by(|a, b| {
            (a.timestamp_ms, &a.topic, a.partition, a.offset).cmp(&(b.timestamp_ms, &b.topic, b.partition, b.offset))
        });
        self.omitted += self.journeys.drain(..self.journeys.len().saturating_sub(FOUND_MAX)).count();
        self.omitted += self.untraced.drain(..self.untraced.len().saturating_sub(FOUND_MAX)).count();
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Journey {
    pub trace_id: String,
    pub pipeline: Option<String>,
    pub origin_service: Option<String>,
    pub origin_ts_ms: Option<i64>,
    /// Joined by a correlation id, not by headers.
    pub inferred: bool,
    pub records: Vec<JourneyRecord>,
    pub records_omitted: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JourneyRecord {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    pub arrival_ms: i64,
    pub service: Option<String>,
    pub hop_count: Option<u32>,
    pub key: Option<String>,
    pub key_encoding: Option<String>,
    pub outcome: RecordOutcome,
    pub duplicate: bool,
    pub unstamped_copy: bool,
    /// The trace that it belongs to, when that is another one which links this.
    pub linked_trace_id: Option<String>,
    /// The index of the record that it came from.
    pub parent: Option<usize>,
    pub steps: Vec<JourneyStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordOutcome {
    Committed,
    Aborted,
    Open,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JourneyStep {
    pub service: String,
    pub next_topic: Option<String>,
    pub state: StepState,
    pub reason: Option<Reason>,
    pub detail: String,
    /// From arrival to the output's arrival, or to a last step's marker.
    pub duration_ms: Option<i64>,
    /// From arrival to the service's marker: the part spent waiting in the topic.
    pub waited_ms: Option<i64>,
    pub stuck_for_ms: Option<i64>,
    #[serde(skip)]
    pub transaction: Option<Place>,
}

/// Where a record of the transaction that holds up a step is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepState {
    Done,
    Unproven,
    Pending,
    Stuck,
}

/// A record that has the wanted key and no trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UntracedRecord {
    /// Always true: it tells these from journeys in one stream of JSON.
    pub untraced: bool,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    pub outcome: RecordOutcome,
    pub groups: Vec<Standing>,
}

impl UntracedRecord {
    pub(crate) fn new(record: &Fact<'_>, situation: &Situation) -> UntracedRecord {
        let (topic, at) = (situation.names.text(record.at.topic), record.at);
        UntracedRecord {
            untraced: true,
            groups: Standing::all(situation.groups.as_deref(), &topic, at.partition, at.offset),
            topic: topic.to_string(),
            partition: at.partition,
            offset: at.offset,
            timestamp_ms: record.timestamp,
            outcome: record.outcome.into(),
        }
    }
}

impl From<Outcome> for RecordOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Committed => RecordOutcome::Committed,
            Outcome::Aborted => RecordOutcome::Aborted,
            Outcome::Open { .. } => RecordOutcome::Open,
        }
    }
}

impl Journey {
    pub(crate) fn new(judged: &Judged<'_, '_>, situation: &Situation, keys: Keys) -> Journey {
        let (trace, names) = (judged.trace, &situation.names);
        let label_of = trace.labeller(&situation.steps);
        let first_stuck =
            judged.each().find(|(.., verdict)| matches!(verdict, Verdict::Stuck(_))).map(|(claim, ..)| claim.record);
        let start = trace.records.len().saturating_sub(RECORDS_MAX).min(first_stuck.unwrap_or(usize::MAX));
        let shown = start..trace.records.len().min(start + RECORDS_MAX);
        let own = shown.clone().map(|index| (Some(index), &trace.records[index]));
        let is_foreign = |record: &&Fact<'_>| !matches!(record.role, Role::Linked { trace: id, .. } if Id::of_trace(TraceId(id)) == trace.id);
        let related = trace.related.iter().filter(is_foreign).take(RECORDS_MAX).map(|record| (None, record));
        let mut records: Vec<JourneyRecord> = own
            .chain(related)
            .map(|(index, record)| {
                let (label, key) = (label_of(record), keys.show(record.key));
                JourneyRecord {
                    topic: names.text(record.at.topic).to_string(),
                    partition: record.at.partition,
                    offset: record.at.offset,
                    timestamp_ms: record.timestamp,
                    arrival_ms: record.arrival(),
                    service: names.optional(label.service),
                    hop_count: label.hop_count,
                    key_encoding: key.as_ref().map(|key| key.encoding.to_owned()),
                    key: key.map(|key| key.text),
                    outcome: record.outcome.into(),
                    duplicate: index.is_some_and(|index| judged.lineage.is_duplicate(index)),
                    unstamped_copy: record.is_copy(),
                    linked_trace_id: match record.role {
                        Role::Linked { trace, .. } => Some(TraceId(trace).to_string()),
                        _ => None,
                    },
                    parent: (judged.lineage)
                        .parent(trace, record, shown.clone(), &situation.steps, situation.skew_ms)
                        .map(|index| index - start),
                    steps: Vec::new(),
                }
            })
            .collect();
        for (claim, record, verdict) in judged.each().filter(|(claim, ..)| shown.contains(&claim.record)) {
            records[claim.record - start].steps.push(JourneyStep::new(claim, record, verdict, situation));
        }
        break_cycles(&mut records);
        let label = trace.records.first().map(label_of);
        Journey {
            trace_id: trace.id_text(),
            pipeline: label.and_then(|label| names.optional(label.pipeline)),
            origin_service: label.and_then(|label| names.optional(label.origin_service)),
            origin_ts_ms: label.and_then(|label| label.origin_ms),
            inferred: trace.is_inferred(),
            records,
            records_omitted: trace.records.len() - shown.len(),
        }
    }
}

/// Copies and routes with loops can make two records each other's parent.
fn break_cycles(records: &mut [JourneyRecord]) {
    for start in 0..records.len() {
        let mut ancestors =
            std::iter::successors(records[start].parent, |index| records[*index].parent).take(records.len());
        if ancestors.any(|index| index == start) {
            records[start].parent = None;
        }
    }
}

impl JourneyStep {
    fn new(claim: &Claim<'_>, record: &Fact<'_>, verdict: Verdict, situation: &Situation) -> JourneyStep {
        let (state, reason) = match verdict {
            Verdict::Done { .. } => (StepState::Done, None),
            Verdict::Unproven(_) => (StepState::Unproven, None),
            Verdict::Pending => (StepState::Pending, None),
            Verdict::Stuck(cause) => (StepState::Stuck, Some(cause.reason())),
        };
        let since_arrival = |time: i64| time.saturating_sub(record.arrival());
        JourneyStep {
            service: situation.names.text(claim.step.service).to_string(),
            next_topic: situation.names.optional(claim.step.next_label),
            state,
            reason,
            detail: situation.explain(claim, record, verdict),
            duration_ms: verdict.duration_ms(),
            waited_ms: claim.evidence.marker.or(claim.evidence.fetched).map(since_arrival),
            stuck_for_ms: reason.map(|_| since_arrival(situation.now_ms)),
            transaction: situation.transaction_of(record, verdict),
        }
    }
}
