//! What a record's headers say.

use std::borrow::Cow;
use std::num::NonZeroU64;

use smallvec::SmallVec;

use super::TraceId;

/// What kind of record the headers make it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading<'a> {
    /// It has no usable trace id.
    Bare,
    /// Its origin decided not to trace it.
    NotSampled,
    /// It is a record of a trace.
    Stamp(Stamp<'a>),
    /// It says that a service consumed a record of a trace.
    Marker(Marker<'a>),
}

/// The headers of a traced record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    /// The trace that the record belongs to.
    pub trace: TraceId,
    /// When the trace began, in epoch milliseconds.
    pub origin_ms: Option<i64>,
    /// The service that began it.
    pub origin_service: Option<Cow<'a, str>>,
    /// The pipeline that it began in.
    pub pipeline: Option<Cow<'a, str>>,
    /// The service that stamped the record.
    pub service: Option<Cow<'a, str>>,
    /// The topic that it was stamped for. A copy may lie on another.
    pub topic: Option<Cow<'a, str>>,
    /// The true count where it can be known, else the length of `hops` or the scalar header.
    pub hop_count: Option<u32>,
    /// False when hops were, or may have been, evicted and nothing tells how many.
    pub hop_count_exact: bool,
    /// Oldest first. Empty when only the scalar headers were usable.
    pub hops: SmallVec<[Hop<'a>; 4]>,
    /// Whether older hops were dropped from the list.
    pub evicted: bool,
    /// The ids of the newest hop that has any.
    pub ids: Option<HopIds>,
    /// The other inputs that this record serves.
    pub links: Vec<Link>,
    /// How many more inputs it serves, beyond `links`.
    pub links_omitted: u32,
}

/// One send. A name that the sender left out reads as `unknown`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Hop<'a> {
    /// The sender.
    pub service: Cow<'a, str>,
    /// The topic that it sent to.
    pub topic: Cow<'a, str>,
    /// The sender's clock, in epoch milliseconds.
    pub time_ms: i64,
}

/// The ids of one hop of a [`Stamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HopIds {
    /// Which of `hops`. Not the last, if a service that writes no ids forwarded these.
    pub index: usize,
    /// The hop's own id.
    pub id: NonZeroU64,
    /// The id of the hop before it, if that had one.
    pub parent: Option<NonZeroU64>,
}

/// A further input of a join or batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    /// The input's trace.
    pub trace: TraceId,
    /// The input's hop id, if it had one.
    pub parent: Option<NonZeroU64>,
}

/// The headers of a consume marker. Up to `hop_count`, they are those of the consumed record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker<'a> {
    /// The consumed record's trace.
    pub trace: TraceId,
    /// When the trace began, in epoch milliseconds.
    pub origin_ms: Option<i64>,
    /// The service that began it.
    pub origin_service: Option<Cow<'a, str>>,
    /// The pipeline that it began in.
    pub pipeline: Option<Cow<'a, str>>,
    /// The service that stamped the consumed record.
    pub service: Option<Cow<'a, str>>,
    /// The topic that the consumed record was stamped for.
    pub topic: Option<Cow<'a, str>>,
    /// The scalar header, which stops at 32.
    pub hop_count: Option<u32>,
    /// The service that consumed it.
    pub consumer: Cow<'a, str>,
    /// Where it was read from. The Java library does not say.
    pub position: Option<Position<'a>>,
    /// The consumer's group.
    pub group: Option<Cow<'a, str>>,
    /// The record was seen in a fetch, and the application may never have got it.
    pub fetched_only: bool,
}

/// Where a record lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position<'a> {
    /// The topic that it was really read from.
    pub topic: Cow<'a, str>,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}
