//! All that the engine knows of one record.

use hopline_cluster::Outcome;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::names::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct Fact<'a> {
    pub role: Role,
    pub at: Position,
    pub timestamp: i64,
    pub outcome: Outcome,
    pub key: Option<&'a [u8]>,
    pub correlation: Option<&'a [u8]>,
    /// The records that this one says it is a dead letter or a retry of.
    pub sources: Vec<Position>,
    /// The application's own span, when spans are exported.
    pub traceparent: Option<&'a Traceparent>,
    pub body: Body,
}

/// The ids in a W3C `traceparent` header: sixteen bytes of the trace, and eight of the span.
pub type Traceparent = [u8; 24];

/// Why a fact is filed under an id. One record may be filed under several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It belongs to this trace.
    Member,
    /// It belongs to `trace`, and links the record of this trace whose hop id is `parent`.
    Linked { trace: [u8; 16], parent: Option<HopId> },
    /// It has headers of its own, and shares this correlation id.
    Guest,
    /// It has no trace, and is filed under its own position.
    Untraced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub topic: Name,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Bare,
    NotSampled,
    Stamped(Stamp),
    Marker(Marker),
}

/// The scalar headers, which describe one send. A marker repeats those of the record it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub origin_ms: Option<i64>,
    pub origin_service: Name,
    pub pipeline: Name,
    pub service: Name,
    pub topic: Name,
    pub hop_count: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub label: Label,
    /// False when the hop count has stopped at the length of a full list.
    pub hop_count_exact: bool,
    /// Empty when only the scalar headers could be read.
    pub hops: SmallVec<[Hop; 4]>,
    pub evicted: bool,
    pub ids: Option<HopIds>,
    pub has_links: bool,
    pub value_hash: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hop {
    pub time_ms: i64,
    pub service: Name,
    pub topic: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HopId(pub u64);
/// The ids of `hops[index]`: an ancestor's, when a service forwarded them stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HopIds {
    pub index: usize,
    pub id: HopId,
    pub parent: Option<HopId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub label: Label,
    pub consumer: Name,
    /// The record that was read, when the marker says so.
    pub of: Option<Position>,
    /// A gateway saw it fetched, which does not show that the service took it.
    pub fetched_only: bool,
}

/// What a service writes when it has lost a record's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Break {
    /// A bare record, or the start of a new trace.
    Fresh,
    /// The start of a new trace that sampling then left out.
    NotSampled,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Outcome")]
pub enum StoredOutcome {
    Committed,
    Aborted,
    Open { producer_id: i64 },
}

impl Fact<'_> {
    /// Whether it is filed as a record in its own right, and is no marker.
    pub fn is_record(&self) -> bool {
        matches!(self.role, Role::Member | Role::Untraced) && !matches!(self.body, Body::Marker(_))
    }

    pub fn is_traced_record(&self) -> bool {
        self.is_record() && self.role == Role::Member
    }

    pub fn is_committed(&self) -> bool {
        self.outcome == Outcome::Committed
    }

    pub fn stamp(&self) -> Option<&Stamp> {
        match &self.body {
            Body::Stamped(stamp) => Some(stamp),
            _ => None,
        }
    }

    /// Its headers were written for another topic, and came here unchanged.
    pub fn is_copy(&self) -> bool {
        self.stamp().is_some_and(|stamp| stamp.label.topic != self.at.topic && stamp.label.topic != Name::NONE)
    }

    /// It is bare or starts a trace: what a service writes when it fails to continue one.
    pub fn is_fresh(&self) -> bool {
        match &self.body {
            Body::Bare => true,
            Body::Stamped(stamp) => stamp.label.hop_count == Some(1) && !stamp.has_links && !self.is_copy(),
            Body::NotSampled | Body::Marker(_) => false,
        }
    }

    /// How it would show that a trace with its key broke on the way here.
    pub fn sign_of_break(&self) -> Option<Break> {
        match self.body {
            _ if self.outcome == Outcome::Aborted => None,
            Body::NotSampled => Some(Break::NotSampled),
            _ => self.is_fresh().then_some(Break::Fresh),
        }
    }

    /// The time of its own hop, else its timestamp.
    pub fn arrival(&self) -> i64 {
        let hop = self.stamp().and_then(|stamp| stamp.hops.last()).filter(|_| !self.is_copy());
        hop.map_or(self.timestamp, |hop| hop.time_ms)
    }

    /// Orders records the same way however they were read.
    pub fn order(&self) -> (i64, Option<u32>, i32, i64, Name, Role) {
        let hop_count = self.stamp().and_then(|stamp| stamp.label.hop_count);
        (self.timestamp, hop_count, self.at.partition, self.at.offset, self.at.topic, self.role)
    }
}

impl Stamp {
    /// The hop count that a marker with no offset gives for this record: the length of its list, if it has one.
    pub fn marked_hop_count(&self) -> Option<u32> {
        u32::try_from(self.hops.len()).ok().filter(|hops| *hops > 0).or(self.label.hop_count)
    }

    /// The ids of the record's own hop.
    pub fn own_ids(&self) -> Option<HopIds> {
        self.ids.filter(|ids| ids.index + 1 == self.hops.len())
    }
}
