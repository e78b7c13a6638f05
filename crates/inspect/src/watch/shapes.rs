//! What the watch tells. These are objects of the HTTP API, so a field keeps its name and meaning.

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Transactions {
    /// None until the first look.
    pub looked_at_ms: Option<i64>,
    /// Those that ended before this are not known.
    pub since_ms: Option<i64>,
    /// Oldest first.
    pub open: Vec<Transaction>,
    /// The latest to end comes first.
    pub ended: Vec<Transaction>,
    /// What could not be asked, each with its remedy.
    pub problems: Vec<String>,
}

/// Once it has ended, all but `ending` is as it was last seen.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Transaction {
    #[serde(flatten)]
    pub account: Account,
    pub first_seen_ms: i64,
    pub last_seen_ms: i64,
    pub partitions: Vec<Hold>,
    pub ending: Option<Ending>,
}

/// What the brokers say of a transaction, and what follows from that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Account {
    pub transactional_id: Option<String>,
    pub producer_id: i64,
    pub producer_epoch: i32,
    pub coordinator_state: Option<String>,
    pub started_ms: Option<i64>,
    pub timeout_ms: Option<i64>,
    pub verdict: Verdict,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Live,
    Unknown,
    CoordinatorStuck,
    Hanging,
}

/// A transaction's part of one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hold {
    pub topic: String,
    pub partition: i32,
    pub first_offset: i64,
    /// From `first_offset` to the high watermark.
    pub held_offsets: i64,
    /// The groups that have committed on the partition and not past `first_offset`, nearest first.
    pub groups: Vec<Waiting>,
    pub groups_omitted: usize,
    pub command: Option<String>,
    pub marker_offset: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Waiting {
    pub group: String,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Ending {
    pub noticed_ms: i64,
    /// This and `ended_ms` come from its marker, if that was read.
    pub outcome: Option<Decision>,
    pub ended_ms: Option<i64>,
    pub duration_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Committed,
    Aborted,
}

/// The offsets `from..to` of one partition, around `offset`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Excerpt {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub from: i64,
    pub to: i64,
    pub last_stable_offset: i64,
    pub high_watermark: i64,
    pub runs: Vec<Run>,
    pub problems: Vec<String>,
}

/// A marker, or neighbouring records with one producer and one verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Run {
    pub first_offset: i64,
    pub last_offset: i64,
    pub verdict: RunVerdict,
    pub records: u64,
    /// None outside a transaction.
    pub producer_id: Option<i64>,
    pub producer_epoch: Option<i16>,
    /// The latest in its first batch.
    pub timestamp_ms: Option<i64>,
    /// It is at the offset asked for, or in the same transaction as that.
    pub selected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunVerdict {
    Committed,
    Aborted,
    Open,
    /// Committed, but behind an open transaction.
    Held,
    /// Its marker, if it has one, lies beyond the excerpt.
    Undecided,
    CommitMarker,
    AbortMarker,
    /// Compaction has removed what it said.
    EmptyMarker,
    /// Compaction has removed its records.
    Missing,
}

impl RunVerdict {
    pub fn is_marker(self) -> bool {
        matches!(self, Self::CommitMarker | Self::AbortMarker | Self::EmptyMarker)
    }
}

impl Transaction {
    /// It was open from this time at the latest.
    pub fn open_since_ms(&self) -> i64 {
        self.account.started_ms.unwrap_or(self.first_seen_ms)
    }

    /// Whether a record of `producer_id` at this place is known to be one of its own.
    pub fn has(&self, (topic, partition, offset): (&str, i32, i64), producer_id: Option<i64>) -> bool {
        self.partitions.iter().filter(|hold| hold.topic == topic && hold.partition == partition).any(|hold| {
            let last = hold.marker_offset.unwrap_or(hold.first_offset.saturating_add(hold.held_offsets - 1));
            let is_own = producer_id == Some(self.account.producer_id) && (hold.first_offset..=last).contains(&offset);
            is_own || offset == hold.first_offset
        })
    }
}

impl Transactions {
    pub fn all(&self) -> impl Iterator<Item = &Transaction> {
        self.open.iter().chain(&self.ended)
    }

    /// Only those that are on `topic`.
    pub fn on(&self, topic: Option<&str>) -> Transactions {
        let mut chosen = self.clone();
        for list in [&mut chosen.open, &mut chosen.ended] {
            list.retain(|one| topic.is_none_or(|topic| one.partitions.iter().any(|hold| hold.topic == topic)));
        }
        chosen
    }
}
