//! What a [`View`](super::View) tells. These are the objects of the HTTP API, so a field keeps its name and meaning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::Coverage;
use crate::journey::Place;
use crate::judge::Reason;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub cluster_id: Option<String>,
    /// Verdicts are as of this time: everything written before it has been read. None until that first holds.
    pub judged_at_ms: Option<i64>,
    /// Offsets that were there at the last look, and are not yet read.
    pub offsets_behind: u64,
    /// Some stored verdicts are still to be brought up to date.
    pub busy: bool,
    pub routes: Vec<String>,
    pub routes_suggested: bool,
    pub traces: u64,
    /// Pairs of a trace and a step.
    pub stuck: u64,
    pub store_bytes: u64,
    /// Times that a name found no room in the table of names.
    pub names_overflowed: u64,
    /// Records let go because their trace had too many.
    pub records_evicted: u64,
    /// Its counts are of every record since the store began.
    pub coverage: Coverage,
}

/// Names a step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepName {
    pub topic: String,
    pub service: String,
    /// Alternatives joined by `|`; none for a last step.
    pub next_topic: Option<String>,
}

/// The counts of the `delivery` report, over all pipelines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub arrived: u64,
    pub dead_lettered: u64,
    pub aborted: u64,
    pub dropped: u64,
    pub pending: u64,
    pub unproven: u64,
    pub done: u64,
    pub duplicates: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

/// The pipeline since `from_ms`: the first minute of the period that has a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub from_ms: i64,
    /// How long the counts took to add up, for rates: from `from_ms` to the last look.
    pub seconds: f64,
    pub steps: Vec<StepSummary>,
    pub writes: Vec<Writes>,
    pub topics: Vec<TopicSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSummary {
    #[serde(flatten)]
    pub step: StepName,
    pub next_topics: Vec<String>,
    pub dead_letter_topics: Vec<String>,
    pub deadline_ms: i64,
    pub group: Option<GroupLag>,
    /// Of the traces that came to the step in the period.
    pub delivery: Delivery,
    /// Traces that are stuck now, whenever they began.
    pub stuck: BTreeMap<Reason, u64>,
    /// Offsets that the group has not read, and that are older than anything stored.
    pub backlog_offsets: u64,
}

/// Committed records that one service wrote to one topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writes {
    /// None for records with no trace.
    pub service: Option<String>,
    pub topic: String,
    pub records: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSummary {
    pub topic: String,
    pub partitions: usize,
    /// Committed records in the period, traced or not.
    pub records: u64,
    pub groups: Vec<GroupLag>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupLag {
    pub group: String,
    pub has_members: bool,
    /// Its clients assign their own partitions, so it never has members.
    pub simple: bool,
    /// Offsets to the end of the topic, on the partitions where it has committed. Transaction markers take offsets too.
    pub lag: u64,
}

/// One step's delivery over time, by the traces' origin time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    #[serde(flatten)]
    pub step: StepName,
    /// Oldest first. A window with no trace has no point.
    pub points: Vec<Point>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub window_start: i64,
    pub window_end: i64,
    #[serde(flatten)]
    pub delivery: Delivery,
}

/// Everything that is stuck at one step for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StuckGroup {
    #[serde(flatten)]
    pub step: StepName,
    pub reason: Reason,
    pub traces: u64,
    pub backlog_offsets: u64,
    /// Of the trace that has waited longest.
    pub stuck_for_ms: Option<i64>,
    /// That trace's evidence, or the backlog's.
    pub detail: String,
    /// What to do.
    pub advice: String,
    /// That of the trace that has waited longest.
    #[serde(skip)]
    pub transaction: Option<Place>,
}
