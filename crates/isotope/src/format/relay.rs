//! Stamps and markers written for a client by a proxy, which sees whole batches and must not allocate per record.
//!
//! Invariant: the headers are those of [`Context::stamp`] and [`TraceHeaders::marker`], but for `v=1` on a stamp.

use std::num::NonZeroU64;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::document::{self, Quoted};
use super::ext::{self, RELAYED};
use super::headers::Name;
use super::{Fault, Faults, HOPS_KEPT, Hop, Reading, Stamp, TraceHeaders, TraceId};

#[cfg(doc)]
use super::Context;

/// How the JSON ends while no hop has been evicted.
const JSON_END: &str = r#"],"x":false}"#;

/// What a record on its way to a topic needs from a [`Relay`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// It has no trace: [`Relay::start`] one, or [`Relay::decline`].
    Start,
    /// Its sender passed on the headers of an input: [`Relay::forward`] them.
    Forward,
    /// A library has stamped it for this send, it is not sampled, or its headers cannot be continued.
    Nothing,
}

/// Adds one hop, on its sender's behalf, to each record of a batch.
///
/// Each method gives `put` the names and values to write. Remove the record's
/// [`STAMP_HEADERS`](super::STAMP_HEADERS) first, and add these after its own.
#[derive(Debug)]
pub struct Relay<'a> {
    hop: Hop<'a>,
    pipeline: &'a str,
    /// The JSON of a new trace, between its origin time and its first hop.
    origin: String,
    /// The JSON from this hop on.
    tail: String,
    /// The extension between the trace id and the hop id.
    checksum: String,
    text: Vec<u8>,
}

/// What the scalar headers and the extension say beside the hop.
struct Scalars<'a> {
    trace: TraceId,
    origin_ms: &'a str,
    origin_service: &'a str,
    pipeline: &'a str,
    count: usize,
    parent: Option<NonZeroU64>,
}

impl<'a> Relay<'a> {
    /// `pipeline` names the traces that it starts.
    pub fn new(hop: Hop<'a>, pipeline: &'a str) -> Relay<'a> {
        Relay {
            origin: format!(r#","s":{},"p":{},"h":["#, Quoted(Some(&hop.service)), Quoted(Some(pipeline))),
            tail: hop.to_json() + JSON_END,
            checksum: format!(";h={:08x};i=", ext::checksum(&hop)),
            text: Vec::new(),
            hop,
            pipeline,
        }
    }

    /// A stamp for this very topic is a library's, made for this send, unless a relay wrote it: then the record has
    /// been read from the topic, and is going round again.
    #[inline]
    pub fn due(&self, headers: &TraceHeaders<'_>) -> Due {
        let stamp = match headers.read() {
            (Reading::Stamp(stamp), _) => stamp,
            // With a trace id, it would read as a marker.
            (Reading::Bare, _) if headers.get(Name::Consumer).is_some() => return Due::Nothing,
            (Reading::Bare, faults) if !faults.contains(Fault::UnknownVersion) => return Due::Start,
            _ => return Due::Nothing,
        };
        let Some(last) = stamp.hops.last() else { return Due::Nothing };
        let is_for_here = last.topic == self.hop.topic || stamp.topic.as_ref() == Some(&self.hop.topic);
        let is_relayed = || {
            stamp.ids.is_some_and(|ids| ids.index + 1 == stamp.hops.len())
                && headers.ext(&mut Faults::default()).is_some_and(|ext| ext.relayed)
        };
        if is_for_here && !is_relayed() { Due::Nothing } else { Due::Forward }
    }

    /// The decision not to trace.
    #[inline]
    pub fn decline(&self, mut put: impl FnMut(&'static str, &[u8])) {
        put(Name::Ext.text(), ext::NOT_SAMPLED.as_bytes());
    }

    /// The first hop of `trace`, with the hop id `id`.
    #[inline]
    pub fn start(&mut self, trace: TraceId, origin_ms: i64, id: NonZeroU64, mut put: impl FnMut(&'static str, &[u8])) {
        let mut base64 = [0; 24];
        let length = BASE64_STANDARD.encode_slice(trace.0, &mut base64).unwrap_or_default();
        let mut digits = itoa::Buffer::new();
        let origin_ms = digits.format(origin_ms);
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        append(&mut text, [br#"{"t":""#, &base64[..length], br#"","o":"#, origin_ms.as_bytes()]);
        append(&mut text, [self.origin.as_bytes(), self.tail.as_bytes()]);
        put(Name::Json.text(), &text);
        let (origin_service, pipeline) = (&*self.hop.service, self.pipeline);
        self.finish(
            &Scalars { trace, origin_ms, origin_service, pipeline, count: 1, parent: None },
            id,
            &mut text,
            put,
        );
        self.text = text;
    }

    /// The next hop of the trace in `headers`, with the hop id `id`.
    #[inline]
    pub fn forward(&mut self, headers: &TraceHeaders<'_>, id: NonZeroU64, mut put: impl FnMut(&'static str, &[u8])) {
        let mut stamp = Stamp::blank();
        let json = headers.get(Name::Json).unwrap_or_default();
        let hops = document::canonical(json, &mut stamp).and_then(|()| json.strip_suffix(JSON_END.as_bytes()));
        let Some(hops) = hops.filter(|_| stamp.hops.len() < HOPS_KEPT) else {
            for (name, mut value) in headers.context().stamp(&self.hop, id) {
                if name == Name::Ext.text() {
                    value.extend_from_slice(RELAYED.as_bytes());
                }
                put(name, &value);
            }
            return;
        };
        let ext = headers.ext(&mut Faults::default());
        let parent = ext.filter(|ext| ext.locate(&stamp) == Some(stamp.hops.len() - 1)).and_then(|ext| ext.id);
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        append(&mut text, [hops, b",", self.tail.as_bytes()]);
        put(Name::Json.text(), &text);
        let mut digits = itoa::Buffer::new();
        let scalars = Scalars {
            trace: stamp.trace,
            origin_ms: digits.format(stamp.origin_ms.unwrap_or(0)),
            origin_service: stamp.origin_service.as_deref().unwrap_or_default(),
            pipeline: stamp.pipeline.as_deref().unwrap_or_default(),
            count: stamp.hops.len() + 1,
            parent,
        };
        self.finish(&scalars, id, &mut text, put);
        self.text = text;
    }

    /// Every header after the JSON.
    #[inline]
    fn finish(&self, of: &Scalars<'_>, id: NonZeroU64, text: &mut Vec<u8>, mut put: impl FnMut(&'static str, &[u8])) {
        let trace = hex(of.trace.0);
        let mut digits = itoa::Buffer::new();
        let count = digits.format(of.count).as_bytes();
        put(Name::TraceId.text(), trace.as_flattened());
        put(Name::OriginTs.text(), of.origin_ms.as_bytes());
        put(Name::OriginService.text(), of.origin_service.as_bytes());
        put(Name::Pipeline.text(), of.pipeline.as_bytes());
        put(Name::ThisService.text(), self.hop.service.as_bytes());
        put(Name::ThisTopic.text(), self.hop.topic.as_bytes());
        put(Name::HopCount.text(), count);
        text.clear();
        append(text, [b"1;t=", trace.as_flattened(), self.checksum.as_bytes()]);
        append(text, [hex(id.get().to_be_bytes()).as_flattened()]);
        if let Some(parent) = of.parent {
            append(text, [b";p=", hex(parent.get().to_be_bytes()).as_flattened()]);
        }
        append(text, [b";n=", count, RELAYED.as_bytes()]);
        put(Name::Ext.text(), text);
    }
}

/// Writes the markers for the records that one service fetched from one partition.
#[derive(Debug)]
pub struct FetchMarkers<'a> {
    service: &'a str,
    /// The extension between the trace id and the offset.
    place: String,
    text: Vec<u8>,
}

impl<'a> FetchMarkers<'a> {
    /// `service` is the one that fetched.
    pub fn new(service: &'a str, topic: &str, partition: i32) -> FetchMarkers<'a> {
        FetchMarkers { service, place: format!(";r={};q={partition};o=", ext::escape(topic)), text: Vec::new() }
    }

    /// Gives `put` the headers of the marker for the record at `offset`. False if that record gets none.
    #[inline]
    pub fn mark(&mut self, headers: &TraceHeaders<'_>, offset: i64, mut put: impl FnMut(&'static str, &[u8])) -> bool {
        let Some(trace) = headers.marked_trace() else { return false };
        headers.copied().for_each(|(name, value)| put(name.text(), value));
        put(Name::Consumer.text(), self.service.as_bytes());
        self.text.clear();
        append(&mut self.text, [b"1;t=", hex(trace.0).as_flattened(), self.place.as_bytes()]);
        append(&mut self.text, [itoa::Buffer::new().format(offset).as_bytes(), b";f=1"]);
        put(Name::Ext.text(), &self.text);
        true
    }
}

#[inline(always)]
fn append<const N: usize>(text: &mut Vec<u8>, parts: [&[u8]; N]) {
    for part in parts {
        text.extend_from_slice(part);
    }
}

#[inline]
fn hex<const N: usize>(bytes: [u8; N]) -> [[u8; 2]; N] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    bytes.map(|byte| [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]])
}
