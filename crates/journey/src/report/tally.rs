//! The rows of a windowed report, as sums over traces.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::durations::Durations;
use super::{Report, Row};
use crate::error::Error;
use crate::judge::{Judged, Situation};
use crate::names::{Name, Names};
use crate::record::Id;
use crate::time::{Period, Window};

/// About what a row and one of its distinct durations cost in memory, hash tables included.
const ROW_BYTES: usize = 600;
const DURATION_BYTES: usize = 32;

#[derive(Debug)]
pub struct Tally {
    pub(super) report: Report,
    pub(super) window: Window,
    pub period: Period,
    rows: HashMap<Key, Sums>,
    durations: usize,
    /// The windows that are wanted, unless all are, and where the counts of the others go.
    only: Option<(BTreeSet<i64>, Box<Sums>)>,
}

/// A row's grouping columns. What a report does not group by stays none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub window: Option<i64>,
    pub pipeline: Name,
    pub topic: Name,
    pub origin: Name,
    pub producer: Name,
    pub consumer: Name,
    pub next: Name,
    pub hop_count: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Sums {
    records: u64,
    traces: u64,
    /// A trace is added all at once, so remembering the last one counts distinct traces exactly.
    last_trace: Option<Id>,
    durations: Durations,
    /// Traces by [`Fate`](super::delivery::Fate).
    pub fates: [u64; 6],
    pub duplicates: u64,
}

impl Tally {
    pub fn new(report: Report, window: Window, period: Period) -> Tally {
        Tally { report, window, period, rows: HashMap::default(), durations: 0, only: None }
    }

    /// Keeps only the rows of the windows with these starts.
    pub fn only(self, windows: BTreeSet<i64>) -> Tally {
        Tally { only: Some((windows, Box::default())), ..self }
    }

    pub fn add(&mut self, judged: &Judged<'_, '_>, situation: &Situation) {
        match self.report {
            Report::Delivery => self.add_delivery(judged, situation),
            _ => self.add_flow(judged.trace, situation),
        }
    }

    pub(super) fn count(&mut self, key: Key, trace: Id, duration_ms: Option<i64>) -> &mut Sums {
        if let Some((wanted, unwanted)) = &mut self.only
            && key.window.is_none_or(|window| !wanted.contains(&window))
        {
            return unwanted;
        }
        let sums = self.rows.entry(key).or_default();
        sums.records += 1;
        sums.traces += u64::from(sums.last_trace.replace(trace) != Some(trace));
        if let Some(ms) = duration_ms {
            let before = sums.durations.distinct();
            sums.durations.add(ms);
            self.durations += sums.durations.distinct() - before;
        }
        sums
    }

    pub fn check(&self, bytes_max: usize) -> Result<(), Error> {
        let bytes = self.rows.len() * ROW_BYTES + self.durations * DURATION_BYTES;
        if bytes > bytes_max { Err(Error::TooManyRows(self.rows.len())) } else { Ok(()) }
    }

    /// Adds a tally of other traces.
    pub fn merge(&mut self, other: Tally) {
        for (key, other) in other.rows {
            let sums = self.rows.entry(key).or_default();
            sums.records += other.records;
            sums.traces += other.traces;
            sums.durations.merge(&other.durations);
            sums.duplicates += other.duplicates;
            sums.fates.iter_mut().zip(other.fates).for_each(|(sum, other)| *sum += other);
        }
    }

    /// Sorted by window, pipeline and then the other names. Within those, `depth` keeps the
    /// topics of `delivery` in the order of their route.
    pub fn rows<'t>(&'t self, names: &'t Names, depth: impl Fn(Name) -> Option<u32>) -> impl Iterator<Item = Row> + 't {
        let mut rows: Vec<(&Key, &Sums)> = self.rows.iter().collect();
        rows.sort_by_cached_key(|(key, _)| {
            let depth = (self.report == Report::Delivery).then(|| depth(key.topic).unwrap_or(u32::MAX));
            let text = |name: Name| (name != Name::NONE).then(|| names.text(name));
            let rest: [Option<Arc<str>>; 5] = [key.topic, key.consumer, key.producer, key.origin, key.next].map(text);
            (key.window, text(key.pipeline), depth, rest, key.hop_count)
        });
        let columns = self.report.columns();
        rows.into_iter()
            .map(move |(key, sums)| columns.iter().map(|column| self.cell(column, key, sums, names)).collect())
    }

    fn cell(&self, column: &str, key: &Key, sums: &Sums, names: &Names) -> Value {
        let name = |name: Name| json!(names.optional(name));
        let [dead_lettered, aborted, dropped, pending, unproven, done] = sums.fates;
        match column {
            "window_start" => json!(key.window),
            "window_end" => json!(self.window.end(key.window)),
            "pipeline" => name(key.pipeline),
            "topic" | "this_topic" => name(key.topic),
            "origin_service" => name(key.origin),
            "producer_service" => name(key.producer),
            "consumer_service" | "service" => name(key.consumer),
            "next_topic" => name(key.next),
            "edge_type" => json!(if key.consumer == Name::NONE { "produce" } else { "consume" }),
            "hop_count" => json!(key.hop_count),
            "records" | "sample_count" => json!(sums.records),
            "distinct_traces" | "arrived" => json!(sums.traces),
            "avg_latency_ms" => json!(sums.durations.mean()),
            "min_latency_ms" => json!(sums.durations.min()),
            "max_latency_ms" => json!(sums.durations.max()),
            "p50_ms" => json!(sums.durations.percentile(50)),
            "p95_ms" => json!(sums.durations.percentile(95)),
            "p99_ms" => json!(sums.durations.percentile(99)),
            "dead_lettered" => json!(dead_lettered),
            "aborted" => json!(aborted),
            "dropped" => json!(dropped),
            "pending" => json!(pending),
            "unproven" => json!(unproven),
            "done" => json!(done),
            "duplicates" => json!(sums.duplicates),
            "drop_rate" => json!(dropped as f64 / sums.traces as f64),
            "duplicate_rate" => json!(sums.duplicates as f64 / sums.traces as f64),
            _ => unreachable!("column {column} has no value"),
        }
    }
}
