//! The six reports that count records, a row per minute.

use std::collections::{BTreeMap, BTreeSet};

use testbed::orders::Entry;
use testbed::{Hopline, Rows};

use super::{Run, percentile, window_start};

type Groups<'a> = BTreeMap<String, Vec<&'a Entry>>;

pub fn check(run: &Run) {
    for hopline in [run.on_brokers(), run.on_files()] {
        check_produce_reports(run, &hopline);
        check_latency(run, &hopline);
    }
    check_consume_edges(run);
}

/// The counted records by window, pipeline and `key`.
fn grouped<'a>(run: &'a Run, key: impl Fn(&Entry) -> String) -> Groups<'a> {
    let mut groups = Groups::new();
    for entry in run.counted() {
        let start = window_start(entry.record.time_ms);
        groups.entry(format!("{start} {} orders {}", start + 60_000, key(entry))).or_default().push(entry);
    }
    groups
}

fn counts(entries: &[&Entry]) -> String {
    format!("{} {}", entries.len(), entries.iter().map(|entry| entry.order).collect::<BTreeSet<_>>().len())
}

#[track_caller]
fn check_counts(rows: &Rows, columns: &str, groups: &Groups) {
    let expected: Vec<_> = groups.iter().map(|(key, entries)| format!("{key} {}", counts(entries))).collect();
    rows.are(&format!("window_start window_end pipeline {columns} distinct_traces"), &expected);
}

fn by_origin_and_topic(run: &Run) -> Groups<'_> {
    grouped(run, |entry| format!("{} {}", run.service(run.origin(entry)), entry.record.topic))
}

fn check_produce_reports(run: &Run, hopline: &Hopline) {
    let report = |name| hopline.rows(&["report", name]);
    check_counts(&report("coverage"), "origin_service this_topic records", &by_origin_and_topic(run));

    let edges = grouped(run, |entry| {
        format!("{} {} {}", run.service(run.origin(entry)), run.service(entry), entry.record.topic)
    });
    let columns = "origin_service producer_service topic records";
    check_counts(&report("topology"), columns, &edges);
    check_counts(&report("bipartite_topology").only("edge_type", "produce"), columns, &edges);

    let hops = grouped(run, |entry| {
        let hop = std::iter::successors(Some(entry), |entry| Some(&run.orders.ledger[entry.parent?])).count();
        format!("{} {hop}", entry.record.topic)
    });
    check_counts(&report("hop_distribution"), "this_topic hop_count records", &hops);
}

fn check_latency(run: &Run, hopline: &Hopline) {
    const KEY: &str = "window_start window_end pipeline origin_service this_topic";
    let (latency, percentiles) =
        (hopline.rows(&["report", "latency"]), hopline.rows(&["report", "latency_percentiles"]));
    let groups = by_origin_and_topic(run);
    check_counts(&latency, "origin_service this_topic sample_count", &groups);
    assert_eq!(percentiles.lines(&format!("{KEY} sample_count")), latency.lines(&format!("{KEY} sample_count")));

    for (key, entries) in &groups {
        let row_of = |rows: &Rows| {
            KEY.split(' ').zip(key.split(' ')).fold(rows.clone(), |rows, (column, text)| rows.only(column, text))
        };
        let samples: Vec<_> =
            entries.iter().map(|entry| entry.record.time_ms - run.origin(entry).record.time_ms).collect();
        let (min, max) = (samples.iter().min().unwrap(), samples.iter().max().unwrap());
        row_of(&latency).are("min_latency_ms max_latency_ms", &[format!("{min} {max}")]);
        let average = samples.iter().sum::<i64>() as f64 / samples.len() as f64;
        let reported = row_of(&latency).one()["avg_latency_ms"].as_f64().unwrap();
        assert!((reported - average).abs() < 0.01, "{key}: average {reported}, should be {average}");
        for percent in [50, 95, 99] {
            row_of(&percentiles).is_near(&format!("p{percent}_ms"), percentile(&samples, percent));
        }
    }
}

/// From markers where a service writes them, else from its committed offsets.
fn check_consume_edges(run: &Run) {
    let mut edges = Groups::new();
    for entry in run.counted() {
        for (reader, marked_ms) in &entry.readers {
            if marked_ms.is_some() || !run.traced || reader == "export" {
                let key = format!("- {} {reader} {}", entry.record.topic, run.service(run.origin(entry)));
                edges.entry(format!("- - orders {key}")).or_default().push(entry);
            }
        }
    }
    let rows = run.on_brokers().report("bipartite_topology").only("edge_type", "consume");
    check_counts(&rows, "producer_service topic consumer_service origin_service records", &edges);
}
