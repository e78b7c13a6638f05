//! The facts filed under one id, and what they show without looking anywhere else.

mod evidence;
mod lineage;
mod markers;
mod parent;
mod sightings;

use std::io;

pub use evidence::{Claim, Evidence, Output};
pub use lineage::{Lineage, TooTangled};
pub use sightings::{Sighting, Sightings};

use crate::names::Name;
use crate::record::{Body, Fact, Hop, Id, Label, Marker, Role, Shown, Stamp};
use crate::route::Steps;

pub struct Trace<'a> {
    pub id: Id,
    /// Its own records, of every outcome, in [`Fact::order`].
    pub records: Vec<Fact<'a>>,
    /// Its committed markers, in the same order.
    pub markers: Vec<Fact<'a>>,
    /// Other traces' records that link it, or that share its correlation id.
    pub related: Vec<Fact<'a>>,
    /// Its markers that are aborted or open, which show nothing.
    void_markers: Vec<Fact<'a>>,
}

impl<'a> Trace<'a> {
    pub fn decode(id: Id, facts: impl ExactSizeIterator<Item = &'a [u8]>) -> io::Result<Trace<'a>> {
        let mut decoded = Vec::with_capacity(facts.len());
        for bytes in facts {
            decoded.push(Fact::decode(bytes)?);
        }
        Ok(Trace::new(id, decoded))
    }

    pub fn new(id: Id, facts: Vec<Fact<'a>>) -> Trace<'a> {
        let mut trace =
            Trace { id, records: facts, markers: Vec::new(), related: Vec::new(), void_markers: Vec::new() };
        for fact in trace.records.extract_if(.., |fact| !fact.is_record()) {
            match fact.role {
                Role::Linked { .. } | Role::Guest => trace.related.push(fact),
                _ if fact.is_committed() => trace.markers.push(fact),
                _ => trace.void_markers.push(fact),
            }
        }
        for facts in [&mut trace.records, &mut trace.markers, &mut trace.related] {
            // Facts are large, so each is moved only once.
            if !facts.is_sorted_by_key(Fact::order) {
                facts.sort_by_cached_key(Fact::order);
            }
        }
        trace
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact<'a>> {
        [&self.records, &self.markers, &self.related, &self.void_markers].into_iter().flatten()
    }

    /// Not a trace at all, but one record that has none.
    pub fn is_untraced(&self) -> bool {
        self.records.first().is_some_and(|record| record.role == Role::Untraced)
    }

    /// Joined by a correlation id, not by headers.
    pub fn is_inferred(&self) -> bool {
        self.records.first().is_some_and(|record| record.role == Role::Member && record.stamp().is_none())
    }

    pub fn id_text(&self) -> String {
        match self.records.first().and_then(|record| record.correlation) {
            Some(id) if self.is_inferred() => Shown::new(id).text,
            _ => self.id.trace().to_string(),
        }
    }

    pub fn committed(&self) -> impl Iterator<Item = &Fact<'a>> {
        self.records.iter().filter(|record| record.is_committed())
    }

    pub fn marked(&self) -> impl Iterator<Item = (&Fact<'a>, &Marker)> {
        self.markers.iter().filter_map(|fact| match &fact.body {
            Body::Marker(marker) => Some((fact, marker)),
            _ => None,
        })
    }

    /// Describes each record as headers would, taking from the routes what headers do not say.
    pub fn labeller<'s>(&self, steps: &'s Steps) -> impl Fn(&Fact<'_>) -> Label + use<'s> {
        let earliest = || {
            let guests = self.related.iter().filter(|fact| fact.is_committed());
            // Within one millisecond, the route says which came first.
            let depth = |fact: &Fact<'_>| steps.place(fact.at.topic).depth.unwrap_or(u32::MAX);
            let first = self.committed().chain(guests).min_by_key(|fact| (fact.timestamp, depth(fact), fact.order()));
            first.or(self.records.first())
        };
        let origin = self.is_inferred().then(earliest).flatten().map(|first| match first.stamp() {
            Some(stamp) => (first.timestamp, stamp.label.service),
            None => (first.timestamp, steps.place(first.at.topic).writer),
        });
        move |record| {
            let topic = record.at.topic;
            match record.stamp() {
                Some(stamp) if record.is_copy() => Label { topic, service: steps.place(topic).writer, ..stamp.label },
                Some(stamp) => Label { topic, ..stamp.label },
                None => {
                    let place = steps.place(topic);
                    Label {
                        origin_ms: origin.map(|(time, _)| time),
                        origin_service: origin.map_or(Name::UNKNOWN, |(_, service)| service),
                        pipeline: place.pipeline,
                        service: place.writer,
                        topic,
                        hop_count: place.depth,
                    }
                }
            }
        }
    }

    /// Each topic that headers name, with a topic that holds an unstamped copy of them.
    pub fn copies(&self) -> Vec<(Name, Name)> {
        let copies = self.committed().filter(|record| record.is_copy());
        let mut pairs = Vec::new();
        for pair in copies.filter_map(|copy| Some((copy.stamp()?.label.topic, copy.at.topic))) {
            if !pairs.contains(&pair) {
                pairs.push(pair);
            }
        }
        pairs
    }

    /// The hop that the sender of `stamp` read, by the hop list or else by the hop count.
    ///
    /// The Java library adds each send to the one list, so the hops just before may be the
    /// sender's own earlier sends. They are passed over unless it `reads` their topic.
    pub fn feeder(&self, stamp: &Stamp, reads: impl Fn(Name) -> bool) -> Option<Hop> {
        let Some((own, earlier)) = stamp.hops.split_last() else {
            let count = stamp.label.hop_count?.checked_sub(1)?;
            let mut nearby = self.committed().take(lineage::NEARBY_RECORDS_MAX);
            let parent = nearby.find(|record| record.stamp().is_some_and(|s| s.label.hop_count == Some(count)))?;
            return Some(Hop {
                time_ms: parent.timestamp,
                service: parent.stamp()?.label.service,
                topic: parent.at.topic,
            });
        };
        let was_read = |hop: &&Hop| stamp.own_ids().is_some() || hop.service != own.service || reads(hop.topic);
        earlier.iter().rev().find(was_read).or(earlier.last()).copied()
    }
}
