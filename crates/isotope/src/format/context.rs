//! What a send continues, and the headers that it writes.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::document::Quoted;
use super::ext::{self, HopExt};
use super::headers::Name;
use super::{Faults, HOPS_KEPT, Header, Hop, LINKS_MAX, Link, Reading, Stamp, TraceHeaders, TraceId, UNKNOWN};

/// The cause of a send: a trace to continue, a decision not to trace, or nothing.
///
/// It is a plain value, cheap to clone and safe to hold across `.await`. Sending does not change it, so
/// two sends from one context are siblings. Collect several contexts into one for a join or a batch.
#[derive(Clone, Debug, Default)]
pub struct Context(State);

#[derive(Clone, Debug, Default)]
enum State {
    #[default]
    None,
    NotSampled,
    Traced(Arc<Trace>),
}

#[derive(Clone, Debug)]
pub(crate) struct Trace {
    id: TraceId,
    pub origin_ms: Option<i64>,
    pub origin_service: Option<String>,
    pub pipeline: Option<String>,
    /// Each as JSON.
    hops: Vec<String>,
    evicted: bool,
    /// The true number of hops so far, if known.
    count: Option<u32>,
    last_hop_id: Option<NonZeroU64>,
    links: BTreeSet<Link>,
    links_omitted: u32,
}

impl Context {
    /// Nothing to continue. This is the default, and what a record without a trace gives.
    pub const fn none() -> Context {
        Context(State::None)
    }

    /// The decision not to trace, which every later hop passes on.
    pub const fn not_sampled() -> Context {
        Context(State::NotSampled)
    }

    /// A trace with no hop yet. Ask [`TraceId::is_sampled`] first, to sample.
    pub fn start(trace: TraceId, origin_ms: i64, service: &str, pipeline: &str) -> Context {
        Context(State::Traced(Arc::new(Trace {
            id: trace,
            origin_ms: Some(origin_ms),
            origin_service: Some(service.to_owned()),
            pipeline: Some(pipeline.to_owned()),
            hops: Vec::new(),
            evicted: false,
            count: Some(0),
            last_hop_id: None,
            links: BTreeSet::new(),
            links_omitted: 0,
        })))
    }

    /// Whether there is nothing to continue.
    pub fn is_none(&self) -> bool {
        matches!(self.0, State::None)
    }

    /// The trace's id, for logs. `None` if there is no trace, or it is not sampled.
    pub fn trace_id(&self) -> Option<TraceId> {
        self.trace().map(|trace| trace.id)
    }

    /// Adds a further input to what the next send serves.
    ///
    /// The first traced input is continued and the others become links, so the output is sampled if any
    /// input is. An input given twice counts once. Links beyond [`LINKS_MAX`] are only counted.
    pub fn link(&mut self, input: &Context) {
        match (&mut self.0, &input.0) {
            (State::Traced(trace), State::Traced(input)) => Arc::make_mut(trace).link(input),
            (State::Traced(_), _) | (_, State::None) => {}
            _ => self.clone_from(input),
        }
    }

    /// The headers for a send with this hop, whose random id is `id`. Empty if there is nothing to continue.
    ///
    /// Remove the record's [`STAMP_HEADERS`](super::STAMP_HEADERS) first, and add these after its own.
    pub fn stamp(&self, hop: &Hop<'_>, id: NonZeroU64) -> Vec<Header> {
        match &self.0 {
            State::None => Vec::new(),
            State::NotSampled => vec![Name::Ext.with(ext::NOT_SAMPLED)],
            State::Traced(trace) => trace.stamp(hop, id),
        }
    }

    /// The same context, with its links only counted.
    #[cfg(feature = "rdkafka")]
    pub(crate) fn without_links(&self) -> Context {
        let mut context = self.clone();
        if let State::Traced(trace) = &mut context.0 {
            let trace = Arc::make_mut(trace);
            let links = std::mem::take(&mut trace.links).len() as u32;
            trace.links_omitted = trace.links_omitted.saturating_add(links);
        }
        context
    }

    pub(crate) fn trace(&self) -> Option<&Trace> {
        match &self.0 {
            State::Traced(trace) => Some(trace),
            _ => None,
        }
    }
}

/// Links each to the first. See [`Context::link`].
impl<C: std::borrow::Borrow<Context>> FromIterator<C> for Context {
    fn from_iter<I: IntoIterator<Item = C>>(inputs: I) -> Context {
        let mut output = Context::none();
        inputs.into_iter().for_each(|input| output.link(input.borrow()));
        output
    }
}

impl TraceHeaders<'_> {
    /// What a send caused by this record continues. Scalar headers alone continue nothing.
    pub fn context(&self) -> Context {
        let faults = &mut Faults::default();
        let mut stamp = Stamp::blank();
        let Some(hops_with_nulls) = self.read_json(&mut stamp, self.ext(faults).as_ref(), faults) else {
            return match self.read().0 {
                Reading::NotSampled => Context::not_sampled(),
                _ => Context::none(),
            };
        };
        let mut hops: Vec<String> = stamp.hops.iter().map(Hop::to_json).collect();
        for (index, json) in hops_with_nulls {
            hops[index] = json;
        }
        Context(State::Traced(Arc::new(Trace {
            id: stamp.trace,
            origin_ms: stamp.origin_ms,
            origin_service: stamp.origin_service.map(String::from),
            pipeline: stamp.pipeline.map(String::from),
            evicted: stamp.evicted,
            count: stamp.hop_count.filter(|_| stamp.hop_count_exact),
            last_hop_id: stamp.ids.filter(|ids| ids.index + 1 == hops.len()).map(|ids| ids.id),
            hops,
            links: BTreeSet::new(),
            links_omitted: 0,
        })))
    }
}

impl Trace {
    /// The length of the hop list after one more send.
    pub fn next_length(&self) -> usize {
        self.hops.len() + usize::from(self.hops.len() < HOPS_KEPT)
    }

    fn as_link(&self) -> Link {
        Link { trace: self.id, parent: self.last_hop_id }
    }

    fn link(&mut self, input: &Trace) {
        // Without hop ids, only the hop list tells two records of one trace apart.
        let same_record = input.as_link() == self.as_link() && input.hops == self.hops;
        let own = (!same_record).then(|| input.as_link());
        for link in own.iter().chain(&input.links) {
            if link.parent.is_some() && *link == self.as_link() {
                continue;
            }
            if self.links.len() < LINKS_MAX {
                self.links.insert(*link);
            } else if !self.links.contains(link) {
                self.links_omitted = self.links_omitted.saturating_add(1);
            }
        }
        self.links_omitted = self.links_omitted.saturating_add(input.links_omitted);
    }

    fn stamp(&self, hop: &Hop<'_>, id: NonZeroU64) -> Vec<Header> {
        let ext = HopExt {
            trace: self.id,
            hop,
            id,
            parent: self.last_hop_id,
            count: self.count.map(|count| count.saturating_add(1)),
            links: &self.links,
            links_omitted: self.links_omitted,
        };
        vec![
            Name::Json.with(self.json_with(hop)),
            Name::TraceId.with(self.id.to_string()),
            Name::OriginTs.with(self.origin_ms.unwrap_or(0).to_string()),
            Name::OriginService.with(self.origin_service.as_deref().unwrap_or(UNKNOWN)),
            Name::Pipeline.with(self.pipeline.as_deref().unwrap_or(UNKNOWN)),
            Name::ThisService.with(&*hop.service),
            Name::ThisTopic.with(&*hop.topic),
            Name::HopCount.with(self.next_length().to_string()),
            Name::Ext.with(ext.encode()),
        ]
    }

    fn json_with(&self, hop: &Hop<'_>) -> String {
        let full = self.hops.len() >= HOPS_KEPT;
        let mut json = format!(
            r#"{{"t":"{}","o":{},"s":{},"p":{},"h":["#,
            BASE64_STANDARD.encode(self.id.0),
            self.origin_ms.unwrap_or(0),
            Quoted(self.origin_service.as_deref()),
            Quoted(self.pipeline.as_deref()),
        );
        json.extend(self.hops.iter().skip(usize::from(full)).flat_map(|hop| [hop, ","]));
        json += &hop.to_json();
        json += if full || self.evicted { r#"],"x":true}"# } else { r#"],"x":false}"# };
        json
    }
}
