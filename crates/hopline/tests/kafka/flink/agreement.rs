//! Flink's rows are those of `hopline report`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use hopline_journey::Report;
use serde_json::{Map, Value, json};
use testbed::{Flink, Hopline, ReportTopics, Rows, Scope, now_ms, wait_for};

use super::pipeline::{self, PARTITIONS, Pipeline, TOPICS};
use super::{HOPLINE, start};

const AGREE_WITHIN: Duration = Duration::from_secs(240);

#[test]
fn all_eight_reports_are_those_of_report_through_late_records_and_a_failure() {
    let seed = std::env::var("SEED").map_or(11, |seed| seed.parse().unwrap());
    let scope = Scope::new(&TOPICS, PARTITIONS).with_markers();
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, pipeline::config(&scope)).unwrap();
    let hopline = scope.on_brokers(HOPLINE).with(&["--config", config.path().to_str().unwrap()]);
    let connected = Hopline::new(HOPLINE).prefixed(&scope.name("")).with(&["-b", &scope.kafka.bootstrap]);
    let mut pipeline = Pipeline::new(&scope, now_ms() - 300_000, seed);
    pipeline.place(0..70);

    // Nothing more is written, so only the clock can bring these rows.
    let flink =
        start(&connected, &hopline, &["--idle-timeout", "2s", "--max-lag", "1h"], &[], "state.backend.type=rocksdb");
    let mut topics = ReportTopics::follow(&scope.kafka, &format!("hopline_report_{}", scope.name("")));
    let stuck = agree(&scope, &hopline, &mut topics, &flink);
    let delayed = pipeline.delayed[0].key_text();
    let at_enrich = |rows: &Rows| rows.only("key", &delayed).only("waiting_for", "enrich").lines("reason");
    assert_eq!(at_enrich(&stuck), ["dropped"]);
    let await_counted = |name: &str| wait_for(name, || (flink.counter(name) > 0).then_some(()));
    await_counted("bad_headers");
    await_counted("untraced_records");

    // All of these are late, and some continue traces that only the checkpoint remembers.
    pipeline.place(70..100);
    flink.fail_a_task_manager().unwrap();
    pipeline.place(100..120);
    wait_for("a restart from a checkpoint", || flink.get("/checkpoints")["latest"]["restored"].as_object().map(drop));
    agree(&scope, &hopline, &mut topics, &flink);
    pipeline.catch_up();
    let stuck = agree(&scope, &hopline, &mut topics, &flink);

    assert_eq!(at_enrich(&stuck), [""; 0]);
    await_counted("late_records");
    let reasons = BTreeSet::from_iter(stuck.lines("reason"));
    assert_eq!(Vec::from_iter(reasons), ["dead-lettered", "dropped", "no-output", "trace-broken", "unknown"]);
    assert!(!stuck.only("waiting_for", pipeline::SHIP).0.is_empty() && !stuck.only("inferred", "true").0.is_empty());
    let failures = flink.failures();
    assert!(failures.iter().all(|failure| !failure.contains("hopline.flink")), "{failures:#?}");
}

/// Waits until every report agrees, and returns Flink's stuck rows.
#[track_caller]
fn agree(scope: &Scope, hopline: &Hopline, topics: &mut ReportTopics, flink: &Flink) -> Rows {
    let unprefixed = |text: &str| text.replace(&scope.name(""), "");
    let expected = Report::ALL.map(|report| {
        let rows = hopline.rows(&["report", report.name()]).0;
        assert!(!rows.is_empty(), "{report}");
        BTreeSet::from_iter(rows.into_iter().map(|row| format!("{} {}", key(report, &row), comparable(row))))
    });
    let start = Instant::now();
    loop {
        topics.poll(Duration::from_millis(500));
        let mut differences = Vec::new();
        for (report, expected) in Report::ALL.iter().zip(&expected) {
            let line = |(key, row)| unprefixed(&format!("{key} {}", comparable(row)));
            let actual = BTreeSet::from_iter(topics.json(report.name()).into_iter().map(line));
            differences.extend(expected.difference(&actual).map(|row| format!("{report} lacks {row}")));
            differences.extend(actual.difference(expected).map(|row| format!("{report} has   {row}")));
        }
        if differences.is_empty() {
            let rows = topics.json("stuck_trace").into_values();
            return Rows(rows.map(|row| serde_json::from_str(&unprefixed(&row.to_string())).unwrap()).collect());
        }
        let failures = flink.failures();
        let is_failing = failures.iter().any(|failure| failure.contains("hopline.flink"));
        assert!(start.elapsed() < AGREE_WITHIN && !is_failing, "{}\n{}", differences.join("\n"), failures.join("\n"));
    }
}

/// As `serve` writes it.
fn key(report: Report, row: &Value) -> String {
    let columns = report.key_columns().into_iter().map(|column| format!("{}:{}", json!(column), row[column]));
    format!("{{{}}}", Vec::from_iter(columns).join(","))
}

/// Without what is as of the moment, or a sentence. Flink writes a double that is whole in its own way.
fn comparable(row: Value) -> Value {
    let mut cells = Map::from_iter(row.as_object().unwrap().clone());
    if let Some(stuck_for) = cells.remove("stuck_for_ms") {
        assert!(stuck_for.is_i64() && cells.remove("detail").is_some_and(|detail| detail.is_string()), "{row}");
    }
    cells.values_mut().filter(|cell| cell.is_number()).for_each(|cell| *cell = json!(cell.as_f64()));
    cells.sort_keys();
    Value::Object(cells)
}
