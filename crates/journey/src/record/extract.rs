//! Turns a record into its fact, and says under which ids to file it.

use std::io;
use std::sync::Arc;

use hopline_cluster::Outcome;
use hopline_isotope::format::{self, Link, Reading, TraceHeaders, TraceId};
use hopline_wire::Record;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::correlate::traceparent;
use super::fact::HopIds;
use super::{Body, Census, Correlate, Fact, Hop, HopId, Id, Keys, Label, Marker, Position, Role, Stamp, source};
use crate::names::{Name, NameCache, Names};

pub struct Extractor {
    names: NameCache,
    keys: Keys,
    /// Keys and value hashes serve only verdicts, so a run that gives none leaves them out.
    for_verdicts: bool,
    pub keeps_traceparents: bool,
    pub census: Census,
}

/// A record as it was read.
pub struct Incoming<'r, 'a> {
    pub record: &'r Record<'a>,
    pub topic: Name,
    pub partition: i32,
    pub outcome: Outcome,
    pub correlate: Option<&'r Correlate>,
    /// Whether it lies in the reported period, and is not only evidence.
    pub reported: bool,
}

impl Extractor {
    pub fn new(names: Arc<Names>, keys: Keys, for_verdicts: bool) -> Extractor {
        Extractor {
            names: NameCache::new(names),
            keys,
            for_verdicts,
            keeps_traceparents: false,
            census: Census::default(),
        }
    }

    /// Calls `file` with the record's fact once for each id that it belongs under.
    pub fn extract(
        &mut self,
        read: &Incoming<'_, '_>,
        mut file: impl FnMut(Id, &Fact<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let record = read.record;
        let mut headers = TraceHeaders::default();
        let mut has_sources = false;
        for (name, value) in record.headers() {
            has_sources |= !headers.offer(name, value) && source::names_a_source(name);
        }
        let (reading, faults) = headers.read();
        let key = record.key.filter(|_| self.for_verdicts).map(|key| self.keys.keep(key));
        let correlation = read.correlate.and_then(|correlate| correlate.id(record));
        let correlation = correlation.as_deref().map(|id| self.keys.for_ids(read.correlate).keep(id));
        let (body, trace, links): (Body, Option<TraceId>, &[Link]) = match &reading {
            Reading::Bare => (Body::Bare, None, &[]),
            Reading::NotSampled => (Body::NotSampled, None, &[]),
            Reading::Stamp(stamp) => (Body::Stamped(self.stamp(stamp, record)), Some(stamp.trace), &stamp.links),
            Reading::Marker(marker) => (Body::Marker(self.marker(marker, read)), Some(marker.trace), &[]),
        };
        let traceparent = self.keeps_traceparents.then(|| traceparent(record)).flatten();
        let mut fact = Fact {
            role: Role::Member,
            at: Position { topic: read.topic, partition: read.partition, offset: record.offset },
            timestamp: record.timestamp,
            outcome: read.outcome,
            key: key.as_deref(),
            correlation: correlation.as_deref().filter(|_| !matches!(body, Body::Marker(_))),
            sources: if has_sources { source::sources(record, &mut self.names) } else { Vec::new() },
            traceparent: traceparent.as_ref().filter(|_| trace.is_some() || correlation.is_some()),
            body,
        };
        self.census.count(&fact, faults, read.reported);

        let correlated = fact.correlation.map(Id::of_correlation);
        let Some(trace) = trace else {
            if correlated.is_none() {
                fact.role = Role::Untraced;
            }
            return file(correlated.unwrap_or_else(|| Id::of_position(fact.at)), &fact);
        };
        file(Id::of_trace(trace), &fact)?;
        for link in links {
            fact.role = Role::Linked { trace: trace.0, parent: link.parent.map(|id| HopId(id.get())) };
            file(Id::of_trace(link.trace), &fact)?;
        }
        fact.role = Role::Guest;
        correlated.map_or(Ok(()), |id| file(id, &fact))
    }

    fn stamp(&mut self, stamp: &format::Stamp<'_>, record: &Record<'_>) -> Stamp {
        let names = &mut self.names;
        let mut hops = SmallVec::new();
        for hop in &stamp.hops {
            hops.push(Hop { time_ms: hop.time_ms, service: names.get(&hop.service), topic: names.get(&hop.topic) });
        }
        let label = Label {
            origin_ms: stamp.origin_ms,
            origin_service: names.optional(stamp.origin_service.as_deref()),
            pipeline: stamp.pipeline.as_deref().map_or(Name::UNKNOWN, |name| names.get(name)),
            service: names.optional(stamp.service.as_deref()),
            topic: names.optional(stamp.topic.as_deref()),
            hop_count: stamp.hop_count,
        };
        if stamp.links_omitted > 0 {
            self.census.omits_links.insert(label.service);
        }
        Stamp {
            label,
            hop_count_exact: stamp.hop_count_exact,
            hops,
            evicted: stamp.evicted,
            ids: stamp.ids.as_ref().map(|ids| HopIds {
                index: ids.index,
                id: HopId(ids.id.get()),
                parent: ids.parent.map(|id| HopId(id.get())),
            }),
            has_links: !stamp.links.is_empty(),
            value_hash: record.value.filter(|_| self.for_verdicts).map_or(0, xxh3_64),
        }
    }

    fn marker(&mut self, marker: &format::Marker<'_>, read: &Incoming<'_, '_>) -> Marker {
        let names = &mut self.names;
        let label = Label {
            origin_ms: marker.origin_ms,
            origin_service: names.optional(marker.origin_service.as_deref()),
            pipeline: marker.pipeline.as_deref().map_or(Name::UNKNOWN, |name| names.get(name)),
            service: names.optional(marker.service.as_deref()),
            topic: names.optional(marker.topic.as_deref()),
            hop_count: marker.hop_count,
        };
        let consumer = names.get(&marker.consumer);
        let of = marker.position.as_ref().map(|at| Position {
            topic: names.get(&at.topic),
            partition: at.partition,
            offset: at.offset,
        });
        if let Some(group) = marker.group.as_deref() {
            let topic = of.map_or(label.topic, |at| at.topic);
            self.census.note_group(consumer, topic, names.get(group), read.record.timestamp);
        }
        Marker { label, consumer, of, fetched_only: marker.fetched_only }
    }
}
