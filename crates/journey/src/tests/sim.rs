//! A cluster in memory: records with real headers, groups and lost offsets.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;

use hopline_cluster::access::{GroupSight, Name, Operation, Questions, Right, Sight, TopicSight};
use hopline_cluster::{Group, GroupKind, Groups, OpenTransaction, Outcome, Problem, Span, Topic, Visitor};
use hopline_isotope::format::{Consume, Context, Hop, MARKER_TOPIC, Position, TraceHeaders, TraceId};
use hopline_wire::{Batch, BatchBuilder, Scratch};
use serde_json::{Map, Value};

use crate::analysis::{Gathering, Layout};
use crate::judge::first_questions;
use crate::topics::Selection;
use crate::{Analysis, Budget, Depth, Options, Period, Report, Table, Window};

pub const NOW: i64 = 1_000_000;
pub const OPEN: Outcome = Outcome::Open { producer_id: 7 };
pub const ROOMY: Budget = Budget { memory_bytes: 1 << 30, threads: 2 };
const EXT: &str = "x-isotope-ext";

#[derive(Clone, Debug)]
pub struct Rec {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub time: i64,
    pub key: Option<String>,
    pub value: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub outcome: Outcome,
    /// Compaction has removed it.
    pub gone: bool,
}

/// A record, by the order in which it was written.
pub type Ref = usize;

#[derive(Clone, Debug, Default)]
pub struct Sim {
    pub options: Options,
    pub period: Period,
    pub records: Vec<Rec>,
    pub groups: Groups,
    pub problems: Vec<Problem>,
    /// The principal's rights; none for a cluster with no authorizer.
    pub rights: Option<Vec<Right>>,
    pub log_starts: BTreeMap<(String, i32), i64>,
    ends: BTreeMap<(String, i32), i64>,
}

impl std::ops::Index<Ref> for Sim {
    type Output = Rec;

    fn index(&self, record: Ref) -> &Rec {
        &self.records[record]
    }
}

impl std::ops::IndexMut<Ref> for Sim {
    fn index_mut(&mut self, record: Ref) -> &mut Rec {
        &mut self.records[record]
    }
}

impl Sim {
    pub fn new(routes: &[&str]) -> Sim {
        let mut sim = Sim::default();
        sim.options.routes = routes.iter().map(|route| route.parse().unwrap()).collect();
        for route in sim.options.routes.clone() {
            route.topics().chain(route.dead_letters()).for_each(|topic| sim.create(topic));
        }
        sim
    }

    pub fn create(&mut self, topic: &str) {
        self.ends.entry((topic.to_owned(), 0)).or_default();
    }

    /// A record with no headers. `topic` may end in `/N` to pick a partition.
    pub fn bare(&mut self, topic: &str, key: &str, time: i64) -> Ref {
        let (topic, partition) = split(topic);
        let end = self.ends.entry((topic.to_owned(), partition)).or_default();
        *end += 1;
        self.records.push(Rec {
            topic: topic.to_owned(),
            partition,
            offset: *end - 1,
            time,
            key: Some(key.to_owned()).filter(|key| !key.is_empty()),
            value: String::new(),
            headers: Vec::new(),
            outcome: Outcome::Committed,
            gone: false,
        });
        self.records.len() - 1
    }

    pub fn start(&mut self, topic: &str, key: &str, time: i64) -> Ref {
        self.start_in("orders", topic, key, time)
    }

    pub fn start_in(&mut self, pipeline: &str, topic: &str, key: &str, time: i64) -> Ref {
        let trace = TraceId((self.records.len() as u128 + 1).to_be_bytes());
        self.stamped(&Context::start(trace, time, "intake", pipeline), "intake", topic, key, time)
    }

    /// `service` continues `input`'s trace, with its key.
    pub fn pass(&mut self, input: Ref, service: &str, topic: &str, time: i64) -> Ref {
        self.join(&[input], service, topic, time)
    }

    pub fn join(&mut self, inputs: &[Ref], service: &str, topic: &str, time: i64) -> Ref {
        let context = inputs.iter().map(|input| self.headers(*input).context()).collect();
        self.stamped(&context, service, topic, &self[inputs[0]].key.clone().unwrap_or_default(), time)
    }

    /// As [`Sim::pass`], with only the Java library's headers.
    pub fn java(&mut self, input: Ref, service: &str, topic: &str, time: i64) -> Ref {
        let output = self.pass(input, service, topic, time);
        self.strip(output, EXT)
    }

    pub fn strip(&mut self, record: Ref, header: &str) -> Ref {
        self[record].headers.retain(|(name, _)| name != header);
        record
    }

    pub fn copy(&mut self, input: Ref, topic: &str, time: i64) -> Ref {
        let copy = self.bare(topic, &self[input].key.clone().unwrap_or_default(), time);
        self[copy].headers = self[input].headers.clone();
        copy
    }

    pub fn mark(&mut self, input: Ref, service: &str, time: i64) -> Ref {
        self.mark_as(input, service, None, false, time)
    }

    pub fn mark_as(&mut self, input: Ref, service: &str, group: Option<&str>, fetched_only: bool, time: i64) -> Ref {
        let Rec { topic, partition, offset, .. } = self[input].clone();
        let position = Position { topic: topic.into(), partition, offset };
        let headers = self.headers(input).marker(&Consume { service, position, group, fetched_only }).unwrap();
        let marker = self.bare(MARKER_TOPIC, "", time);
        self[marker].headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        marker
    }

    pub fn java_mark(&mut self, input: Ref, service: &str, time: i64) {
        let marker = self.mark(input, service, time);
        self.strip(marker, EXT);
    }

    /// Gives `letter` Spring's headers, naming `original`.
    pub fn name_source(&mut self, letter: Ref, original: Ref) {
        let Rec { topic, partition, offset, .. } = self[original].clone();
        let values = [
            ("topic", topic.into_bytes()),
            ("partition", partition.to_be_bytes().into()),
            ("offset", offset.to_be_bytes().into()),
        ];
        self[letter].headers.extend(values.map(|(name, value)| (format!("kafka_dlt-original-{name}"), value)));
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        let groups = &mut self.groups.groups;
        if !groups.iter().any(|group| group.name == name) {
            let offsets = BTreeMap::new();
            groups.push(Group {
                name: name.into(),
                kind: GroupKind::Classic,
                has_members: true,
                offsets,
                complete: true,
            });
        }
        groups.iter_mut().find(|group| group.name == name).unwrap()
    }

    pub fn commit_past(&mut self, group: &str, record: Ref) {
        let Rec { topic, partition, offset, .. } = self[record].clone();
        self.group(group).offsets.insert((topic, partition), offset + 1);
    }

    pub fn commit_all(&mut self, group: &str, topic: &str) {
        let ends: Vec<_> = self.ends.clone().into_iter().filter(|((name, _), _)| name == topic).collect();
        self.group(group).offsets.extend(ends);
    }

    fn stamped(&mut self, context: &Context, service: &str, topic: &str, key: &str, time_ms: i64) -> Ref {
        let record = self.bare(topic, key, time_ms);
        let hop = Hop { service: service.into(), topic: split(topic).0.into(), time_ms };
        let headers = context.stamp(&hop, NonZeroU64::new(record as u64 + 1).unwrap());
        self[record].headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        record
    }

    fn headers(&self, record: Ref) -> TraceHeaders<'_> {
        let mut headers = TraceHeaders::default();
        for (name, value) in &self[record].headers {
            headers.offer(name.as_bytes(), Some(value));
        }
        headers
    }

    pub fn topics(&self) -> Vec<Topic> {
        let mut topics: Vec<Topic> = self
            .ends
            .keys()
            .map(|(name, _)| Topic { name: name.clone(), id: None, internal: false, partitions: 1 })
            .collect();
        topics.dedup();
        topics.retain(|topic| self.may(Right::topic(Operation::Describe, Name::literal(&topic.name))));
        topics
    }

    fn may(&self, right: Right) -> bool {
        self.rights.as_ref().is_none_or(|rights| rights.iter().any(|granted| granted.covers(&right)))
    }

    /// What brokers list of `groups`.
    pub fn listed(&self, mut groups: Groups) -> Groups {
        groups.groups.retain(|group| self.may(Right::group(Operation::Describe, Name::literal(&group.name))));
        for group in &mut groups.groups {
            group.offsets.retain(|(topic, _), _| self.may(Right::topic(Operation::Describe, Name::literal(topic))));
        }
        groups
    }

    pub fn sight(&self, questions: Questions) -> Sight {
        let topics = questions.topics.into_iter().map(|topic| {
            let is_clear = self.may(Right::topic(Operation::Describe, Name::literal(&topic)));
            (topic, if is_clear { TopicSight::Clear } else { TopicSight::Hidden })
        });
        let groups = questions.groups.into_iter().map(|group| {
            let is_clear = self.may(Right::group(Operation::Describe, Name::literal(&group)));
            (group, if is_clear { GroupSight::Absent } else { GroupSight::Hidden })
        });
        Sight { topics: topics.collect(), groups: groups.collect() }
    }

    pub fn selection(&self) -> Selection {
        Selection::new(&self.options, &self.topics(), &self.sight(first_questions(&self.options))).unwrap()
    }

    /// Until `problems` is cleared.
    pub fn lose_leader(&mut self, topic: &str) {
        self.problems.push(Problem { topic: Some(topic.into()), partition: None, message: "no leader".into() });
    }

    /// Deletes `topic` and makes it again.
    pub fn delete(&mut self, topic: &str) {
        self.records.iter_mut().filter(|record| record.topic == topic).for_each(|record| record.gone = true);
        self.ends.insert((topic.to_owned(), 0), 0);
    }

    pub fn spans(&self) -> Vec<Span> {
        let sight = self.sight(first_questions(&self.options));
        let read = Selection::lenient(&self.options, &self.topics(), &sight).unwrap().read;
        let since = self.period.from.map_or(i64::MIN, |from| from - 60_000);
        let span = |(at @ (topic, partition), end): (&(String, i32), &i64)| {
            let log_start = self.log_starts.get(at).copied().unwrap_or(0);
            let first =
                self.on(topic, *partition, log_start..*end).find(|r| r.time >= since).map_or(*end, |r| r.offset);
            let first = if self.period.from.is_some() { first } else { log_start };
            Span {
                topic: topic.clone(),
                partition: *partition,
                log_start,
                first,
                start: log_start,
                stable: *end,
                end: *end,
            }
        };
        self.ends.iter().filter(|((topic, _), _)| read.contains(topic)).map(span).collect()
    }

    fn on<'s>(&'s self, topic: &'s str, partition: i32, offsets: Range<i64>) -> impl Iterator<Item = &'s Rec> {
        self.records
            .iter()
            .filter(move |r| r.topic == topic && r.partition == partition && offsets.contains(&r.offset) && !r.gone)
    }

    pub fn open(&self, spans: &[Span]) -> Vec<OpenTransaction> {
        let open = |(index, span): (usize, &Span)| {
            let first_offset = self.on(&span.topic, span.partition, 0..span.end).find(|r| r.outcome == OPEN)?.offset;
            Some(OpenTransaction { span: index, producer_id: 7, first_offset, transactional_id: Some("txn-7".into()) })
        };
        spans.iter().enumerate().filter_map(open).collect()
    }

    /// Shows `visitor` one piece of `spans[index]`.
    pub fn show(&self, visitor: &mut impl Visitor, spans: &[Span], index: usize, offsets: Range<i64>) {
        visitor.piece(index, offsets.clone());
        let mut next = offsets.start;
        for record in self.on(&spans[index].topic, spans[index].partition, offsets.clone()) {
            if record.offset > next {
                visitor.lost(next..record.offset);
            }
            next = record.offset + 1;
            let headers: Vec<_> =
                record.headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_slice()))).collect();
            let (key, value) = (record.key.as_ref().map(String::as_bytes), Some(record.value.as_bytes()));
            let bytes = BatchBuilder::new(record.offset).push(record.time, key, value, &headers).build();
            let (batch, mut scratch) = (Batch::parse(&bytes).unwrap(), Scratch::default());
            let decoded = batch.records(&mut scratch).unwrap().next().unwrap().unwrap();
            assert!(visitor.record(&decoded, record.outcome).is_continue());
        }
        if next < offsets.end {
            visitor.lost(next..offsets.end);
        }
    }

    /// Reads the pieces that `cut` makes of the spans: each a thread, a span's index and offsets.
    pub fn analyse_in(&self, budget: Budget, cut: impl FnOnce(&[Span]) -> Vec<(usize, usize, Range<i64>)>) -> Analysis {
        let spans = self.spans();
        let layout = Layout {
            selection: self.selection(),
            spans: spans.clone(),
            groups: Some(self.listed(self.groups.clone())),
            sight: Sight::default(),
            period: self.period,
        };
        let gathering = Gathering::new(self.options.clone(), layout, Depth::Verdicts, budget);
        let mut intakes: Vec<_> = (0..budget.threads).map(|_| gathering.intake()).collect();
        for (thread, span, offsets) in cut(&spans) {
            self.show(&mut intakes[thread], &spans, span, offsets);
        }
        let analysis = gathering.finish(intakes, &self.open(&spans), &self.problems, Some(NOW)).unwrap();
        let sight = self.sight(analysis.unasked());
        analysis.with_sight(sight)
    }

    pub fn analyse(&self) -> Analysis {
        self.analyse_in(ROOMY, |spans| {
            spans.iter().enumerate().map(|(index, span)| (0, index, span.start..span.end)).collect()
        })
    }

    /// Each row as its `columns`, joined by spaces.
    pub fn report(&self, report: Report, columns: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let rows = rows(&mut self.analyse(), report, Window::ALL);
        rows.iter()
            .map(|row| columns.split(' ').map(|column| text(&row[column])).collect::<Vec<_>>().join(" "))
            .collect()
    }

    pub fn stuck(&self) -> Vec<String> {
        let mut rows = self.report(Report::StuckTrace, "key waiting_for reason");
        rows.sort();
        rows
    }

    /// For each step: its service, and then each count that is not zero.
    pub fn delivery(&self) -> Vec<String> {
        let counts = ["dead_lettered", "aborted", "dropped", "pending", "unproven", "done", "duplicates"];
        let line = |row: &Map<String, Value>| {
            let counts =
                counts.iter().filter(|count| row[**count] != 0).map(|count| format!(" {count}={}", row[*count]));
            format!("{}{}", row["service"].as_str().unwrap(), counts.collect::<String>())
        };
        rows(&mut self.analyse(), Report::Delivery, Window::ALL).iter().map(line).collect()
    }
}

pub fn rows(analysis: &mut Analysis, report: Report, window: Window) -> Vec<Map<String, Value>> {
    rows_of(&analysis.report(report, window).unwrap(), report)
}

pub fn rows_of(table: &Table<'_>, report: Report) -> Vec<Map<String, Value>> {
    let mut rows = Vec::new();
    let collect = |row: Vec<Value>| {
        assert_eq!(row.len(), report.columns().len());
        rows.push(report.columns().into_iter().map(str::to_owned).zip(row).collect());
        std::io::Result::Ok(())
    };
    table.each(collect).unwrap();
    rows
}

fn split(topic: &str) -> (&str, i32) {
    topic.split_once('/').map_or((topic, 0), |(topic, partition)| (topic, partition.parse().unwrap()))
}
