//! A trace's records and markers as OpenTelemetry spans, named by its conventions for messaging.
//!
//! A span's id follows from its record's place in the log, so reading that again gives the same spans.

use std::cell::RefCell;

use foldhash::HashMap;
use hopline_cluster::Outcome;
use xxhash_rust::xxh3::Xxh3;

use crate::judge::Situation;
use crate::names::Name;
use crate::record::{Body, Fact, Keys, Label, Marker};
use crate::trace::{Lineage, Trace};

/// How far up a chain of parents a loop is looked for.
const LOOP_LENGTH_MAX: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    pub parent_id: Option<[u8; 8]>,
    pub operation: Operation,
    /// Who sent the record, or read it.
    pub service: String,
    pub name: String,
    pub start_ms: i64,
    pub end_ms: i64,
    pub attributes: Vec<(&'static str, Attribute)>,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send,
    /// A service marked the record as read.
    Process,
    /// A gateway saw it fetched.
    Receive,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Text(String),
    Number(i64),
    Flag(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    /// `parent`, `input` for a further input of a join, or `traceparent`.
    pub relation: &'static str,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Operation::Send => "send",
            Operation::Process => "process",
            Operation::Receive => "receive",
        }
    }
}

pub(crate) struct Spanner<'t, 'a> {
    trace: &'t Trace<'a>,
    lineage: Lineage<'t, 'a>,
    situation: &'t Situation,
    keys: Keys,
    /// Those that were worked out, by the index of the child.
    parents: RefCell<HashMap<usize, Option<usize>>>,
}

impl<'t, 'a> Spanner<'t, 'a> {
    pub fn new(trace: &'t Trace<'a>, situation: &'t Situation, keys: Keys) -> Self {
        Spanner { trace, lineage: Lineage::new(trace), situation, keys, parents: RefCell::default() }
    }

    /// The span of one of the trace's own facts, and whether no record that is still unread could change its parent.
    pub fn span(&self, fact: &Fact<'_>) -> (Span, bool) {
        match &fact.body {
            Body::Marker(marker) => self.of_marker(fact, marker),
            _ => self.of_record(fact),
        }
    }

    /// To the record of this trace that `fact`, of another one, names as an input.
    pub fn link(&self, fact: &Fact<'_>) -> Option<Link> {
        Some(self.link_to(&self.trace.records[self.nearest(fact)?], "input"))
    }

    fn of_record(&self, record: &Fact<'_>) -> (Span, bool) {
        let records = &self.trace.records;
        let index = records.iter().position(|other| other.at == record.at);
        let parent = index.and_then(|index| self.parent_in_tree(index)).map(|index| &records[index]);
        let label = self.trace.labeller(&self.situation.steps)(record);
        let mut span = self.begin(record, Operation::Send, label, parent);
        (span.start_ms, span.end_ms) = (record.arrival(), record.arrival().max(record.timestamp));
        self.locate(&mut span, record.at.partition, record.at.offset, Some(record));
        let flags = [
            ("hopline.duplicate", index.is_some_and(|index| self.lineage.is_duplicate(index))),
            ("hopline.unstamped_copy", record.is_copy()),
        ];
        span.attributes.extend(flags.into_iter().filter(|flag| flag.1).map(|(name, on)| (name, Attribute::Flag(on))));

        let hops = |fact: &Fact<'_>| fact.stamp().filter(|_| !fact.is_copy()).and_then(|stamp| stamp.label.hop_count);
        let before = parent.map_or(Some(0), hops).and_then(|hops| hops.checked_add(1));
        let is_plain = record.stamp().is_some_and(|stamp| !stamp.has_links);
        (span, is_plain && before.is_some() && hops(record) == before)
    }

    fn of_marker(&self, fact: &Fact<'_>, marker: &Marker) -> (Span, bool) {
        let (situation, read) = (self.situation, self.read_by(marker));
        let at = marker.of.or(read.map(|record| record.at));
        let topic = at.map_or(marker.label.topic, |at| at.topic);
        let operation = if marker.fetched_only { Operation::Receive } else { Operation::Process };
        let mut span = self.begin(fact, operation, Label { service: marker.consumer, topic, ..marker.label }, read);
        at.into_iter().for_each(|at| self.locate(&mut span, at.partition, at.offset, read));
        let step = situation.steps.on(topic).find(|step| step.service == marker.consumer);
        let group = step.and_then(|step| situation.setting(step).group.known()).filter(|group| group.exists);
        span.attributes
            .extend(group.map(|group| ("messaging.consumer.group.name", Attribute::Text(group.name.clone()))));
        (span, marker.of.is_some() && read.is_some())
    }

    /// A marker with no offset stands for a record only if no other fits.
    fn read_by(&self, marker: &Marker) -> Option<&'t Fact<'a>> {
        let records = self.trace.records.iter().enumerate().filter(|(_, record)| record.outcome != Outcome::Aborted);
        if let Some(at) = marker.of {
            return records.map(|(_, record)| record).find(|record| record.at == at);
        }
        let send = |label: Label| (label.service, label.topic);
        let fits = |record: &&Fact<'_>| {
            record.stamp().is_some_and(|stamp| {
                send(stamp.label) == send(marker.label) && stamp.marked_hop_count() == marker.label.hop_count
            })
        };
        let originals = records.filter(|(index, _)| !self.lineage.is_duplicate(*index)).map(|(_, record)| record);
        let (routed, others): (Vec<_>, Vec<_>) =
            originals.filter(fits).partition(|record| self.situation.steps.reads(marker.consumer, record.at.topic));
        match (&routed[..], &others[..]) {
            ([only], _) | ([], [only]) => Some(only),
            _ => None,
        }
    }

    /// Copies and routes with loops can make records each other's ancestors. The earliest of them then has no parent.
    fn parent_in_tree(&self, index: usize) -> Option<usize> {
        let parent = |child: usize| {
            *self.parents.borrow_mut().entry(child).or_insert_with(|| self.nearest(&self.trace.records[child]))
        };
        let later = |ancestor: &usize| (*ancestor > index).then(|| parent(*ancestor)).flatten();
        let mut ancestors = std::iter::successors(parent(index), later).take(LOOP_LENGTH_MAX);
        parent(index).filter(|_| !ancestors.any(|ancestor| ancestor == index))
    }

    /// An aborted record has no span to be a parent.
    fn nearest(&self, fact: &Fact<'_>) -> Option<usize> {
        let (records, Situation { steps, skew_ms, .. }) = (&self.trace.records, self.situation);
        let parent = self.lineage.parent(self.trace, fact, 0..records.len(), steps, *skew_ms);
        parent.filter(|index| records[*index].outcome != Outcome::Aborted)
    }

    fn begin(&self, fact: &Fact<'_>, operation: Operation, label: Label, parent: Option<&Fact<'_>>) -> Span {
        let names = &self.situation.names;
        let known = |name: Name| names.text(if name == Name::NONE { Name::UNKNOWN } else { name }).to_string();
        let texts = [
            ("messaging.system", Some("kafka".to_owned())),
            ("messaging.operation.type", Some(operation.name().to_owned())),
            ("messaging.operation.name", Some(operation.name().to_owned())),
            ("messaging.destination.name", names.optional(label.topic)),
            ("hopline.trace_id", Some(self.trace.id_text())),
            ("hopline.pipeline", names.optional(label.pipeline)),
            ("hopline.origin_service", names.optional(label.origin_service)),
        ];
        let mut attributes =
            Vec::from_iter(texts.into_iter().filter_map(|(name, text)| Some((name, Attribute::Text(text?)))));
        attributes.extend(label.hop_count.map(|hops| ("hopline.hop_count", Attribute::Number(hops.into()))));
        attributes.extend(self.trace.is_inferred().then_some(("hopline.inferred", Attribute::Flag(true))));
        let parent = parent.map(|parent| self.link_to(parent, "parent"));
        let application = fact.traceparent.and_then(|ids| {
            Some(Link { trace_id: *ids.first_chunk()?, span_id: *ids.last_chunk()?, relation: "traceparent" })
        });
        let Link { trace_id, span_id, .. } = self.link_to(fact, "");
        Span {
            trace_id,
            span_id,
            parent_id: parent.map(|link| link.span_id),
            operation,
            service: known(label.service),
            name: format!("{} {}", operation.name(), known(label.topic)),
            start_ms: fact.timestamp,
            end_ms: fact.timestamp,
            attributes,
            links: parent.into_iter().chain(application).collect(),
        }
    }

    fn locate(&self, span: &mut Span, partition: i32, offset: i64, record: Option<&Fact<'_>>) {
        span.attributes.push(("messaging.destination.partition.id", Attribute::Text(partition.to_string())));
        span.attributes.push(("messaging.kafka.offset", Attribute::Number(offset)));
        if let Some(key) = self.keys.show(record.and_then(|record| record.key)) {
            span.attributes.push(("messaging.kafka.message.key", Attribute::Text(key.text)));
            span.attributes.push(("hopline.key_encoding", Attribute::Text(key.encoding.to_owned())));
        }
    }

    /// Neither id may be all zeros. That of an inferred trace is a hash of its correlation id.
    fn link_to(&self, fact: &Fact<'_>, relation: &'static str) -> Link {
        let trace_id = self.trace.id.in_store_order().max(1).to_be_bytes();
        let mut hash = Xxh3::new();
        hash.update(&trace_id);
        hash.update(&fact.at.partition.to_be_bytes());
        hash.update(&fact.at.offset.to_be_bytes());
        hash.update(&fact.timestamp.to_be_bytes());
        hash.update(self.situation.names.text(fact.at.topic).as_bytes());
        Link { trace_id, span_id: hash.digest().max(1).to_be_bytes(), relation }
    }
}
