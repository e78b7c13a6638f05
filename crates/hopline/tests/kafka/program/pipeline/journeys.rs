//! `hopline trace` and `hopline routes`.

use std::collections::BTreeSet;

use testbed::Rows;
use testbed::orders::{Entry, Fate, Outcome};
use testbed::wait_for;

use super::verdicts::{STEPS, is_reason, verdict};
use super::{HOPLINE, Run};

/// The first order of each fate.
pub fn check(run: &Run) {
    let mut fates = Vec::new();
    for first in &run.orders.ledger {
        if !fates.contains(&first.fate) {
            fates.push(first.fate);
            check_journey(run, first);
        }
    }
}

fn check_journey(run: &Run, first: &Entry) {
    let hopline = run.on_brokers();
    let rows = hopline.rows(&["trace", "--key", &first.record.key_text()]);
    let (journeys, untraced) = rows.0.into_iter().partition(|row| row.get("trace_id").is_some());
    let (journey, untraced) = (Rows(journeys), Rows(untraced));
    let origin = run.origin(first);
    journey.are(
        "trace_id pipeline origin_service origin_ts_ms inferred",
        &[format!("{} orders {} {} {}", run.trace_id(first), run.service(origin), origin.record.time_ms, !run.traced)],
    );

    let (bare, traced): (Vec<_>, Vec<_>) = (run.orders.ledger.iter())
        .filter(|entry| entry.order == first.order)
        .partition(|entry| run.traced && entry.record.trace_id().is_none());
    let position = |Entry { record, .. }: &Entry| format!("{} {} {}", record.topic, record.partition, record.offset);
    untraced.are("topic partition offset", &bare.into_iter().map(position).collect::<Vec<_>>());
    let line = |entry: &&Entry| {
        let outcome = format!("{:?}", entry.outcome).to_lowercase();
        format!(
            "{} {} {} {outcome} {}",
            position(entry),
            entry.record.time_ms,
            run.service(entry),
            run.is_duplicate(entry)
        )
    };
    let records = journey.nested("records");
    records.are(
        "topic partition offset timestamp_ms service outcome duplicate",
        &traced.iter().map(line).collect::<Vec<_>>(),
    );
    for entry in traced {
        let record = records.only("topic", &entry.record.topic).only("offset", &entry.record.offset.to_string());
        record.nested("steps").are("service next_topic state reason", &steps(run, entry));
    }

    if first.fate == Fate::Dropped {
        let id = run.trace_id(first);
        // A detail counts the cluster's other topics, so two runs can be equal only when no other test made one between.
        wait_for("the same journey by id as by key", || {
            (hopline.rows(&["trace", &id]) == hopline.rows(&["trace", "--key", &first.record.key_text()])).then_some(())
        });
        let tree = hopline.run(&["trace", &id]).exits(0).stdout;
        assert!(tree.lines().any(|line| line.contains("enrich") && line.contains("dropped")), "{tree}");
    }
}

fn steps(run: &Run, entry: &Entry) -> Vec<String> {
    let owes = entry.outcome == Outcome::Committed && !run.is_duplicate(entry);
    let line = |[_, service, next]: [&str; 3]| match verdict(run, entry, service) {
        reason if is_reason(reason) => format!("{service} {next} stuck {reason}"),
        state => format!("{service} {next} {state} -"),
    };
    STEPS.into_iter().filter(|[topic, ..]| owes && *topic == entry.record.topic).map(line).collect()
}

/// The suggestion has the steps that the records show, and serves as a config file.
pub fn check_suggested_routes(run: &Run) {
    let hopline = run.scope.on_brokers(HOPLINE).with(&["--topics", "@.*"]);
    let toml = testbed::Hopline::new(HOPLINE)
        .with(&["-b", &run.scope.kafka.bootstrap, "--topics", &run.scope.name(".*")])
        .run(&["routes", "--marker-topic", &run.scope.name(hopline_isotope::format::MARKER_TOPIC)])
        .exits(0)
        .stdout;
    let dir = tempfile::tempdir().unwrap();
    let config = dir.path().join("hopline.toml");
    std::fs::write(&config, toml).unwrap();

    let steps = |rows: Rows| rows.lines("topic service next_topic").into_iter().collect::<BTreeSet<_>>();
    let configured = steps(hopline.with(&["--config", config.to_str().unwrap()]).report("delivery"));
    // `export` and `archive` left no record behind.
    assert_eq!(configured, STEPS[..5].iter().map(|step| step.join(" ")).collect());

    let unconfigured = hopline.run(&["report", "delivery", "--format", "json"]).exits(0).says(&["suggest"]);
    assert_eq!(steps(unconfigured.rows()), configured);
}
