//! `stuck_trace`, `delivery` and `--check`.

use std::collections::{BTreeMap, BTreeSet};

use testbed::orders::{Entry, Fate, HUNG_TRANSACTION, Outcome};

use super::{FIRST_WAVE, Run, percentile, window_start};

/// Topic, service and next topic.
type Step = [&'static str; 3];

pub const STEPS: [Step; 7] = [
    ["placed", "enrich", "enriched"],
    ["enriched", "ship", "shipped"],
    ["shipped", "notify", "-"],
    ["enriched", "audit", "-"],
    ["placed", "billing", "-"],
    ["placed", "export", "-"],
    ["placed", "archive", "-"],
];

pub fn check(run: &Run) {
    check_stuck(run);
    check_stuck_in_files(run);
    check_delivery(run);
    check_durations(run);
    check_exit_codes(run);
}

/// What became of `entry` at `service`: done, unproven, pending, or the reason why it is stuck.
pub fn verdict(run: &Run, entry: &Entry, service: &str) -> &'static str {
    match (service, entry.fate) {
        (_, Fate::Unread) => "pending",
        ("enrich", Fate::Dropped) => "dropped",
        ("enrich", Fate::Skipped) => "no-output",
        ("enrich", Fate::Aborted) => "aborted",
        ("enrich", Fate::DeadLettered) => "dead-lettered",
        ("enrich", Fate::Stripped) => "trace-broken",
        ("ship", Fate::Duplicated) if !run.traced => "unproven",
        ("ship", Fate::Hung) | ("notify", Fate::HeldBack) => "open-transaction",
        ("audit", _) if entry.order >= FIRST_WAVE.len() => "no-consumer",
        ("billing" | "export", _) if entry.order >= FIRST_WAVE.len() => "lagging",
        ("archive", _) => "unknown",
        _ => "done",
    }
}

pub fn is_reason(verdict: &str) -> bool {
    !["done", "unproven", "pending"].contains(&verdict)
}

/// Each trace's first record on `topic`. The records of one order on one topic all fare alike.
fn arrivals<'a>(run: &'a Run, topic: &'a str) -> impl Iterator<Item = &'a Entry> {
    let mut seen = BTreeSet::new();
    run.counted().filter(move |entry| entry.record.topic == topic && seen.insert(entry.order))
}

const STUCK_COLUMNS: &str = "trace_id pipeline origin_service last_service last_topic partition offset key \
                             last_seen_ts_ms stuck_for_ms waiting_for next_topic reason inferred";

fn stuck_rows(run: &Run, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let mut rows = Vec::new();
    for [topic, service, next] in STEPS {
        for entry in arrivals(run, topic) {
            let (record, reason) = (&entry.record, verdict(run, entry, service));
            if wanted(reason) {
                let trace = format!("{} orders {}", run.trace_id(entry), run.service(run.origin(entry)));
                let place = format!(
                    "{} {topic} {} {} {}",
                    run.service(entry),
                    record.partition,
                    record.offset,
                    record.key_text()
                );
                let times = format!("{} {}", record.time_ms, run.now_ms - record.time_ms);
                rows.push(format!("{trace} {place} {times} {service} {next} {reason} {}", !run.traced));
            }
        }
    }
    rows
}

fn check_stuck(run: &Run) {
    let rows = run.on_brokers().rows(&["report", "stuck_trace"]);
    rows.are(STUCK_COLUMNS, &stuck_rows(run, is_reason));
    let reasons: BTreeSet<_> = rows.lines("reason").into_iter().collect();
    assert_eq!(reasons.len(), if run.traced { 9 } else { 8 }, "the script brings about every reason: {reasons:?}");
    for detail in rows.only("reason", "open-transaction").lines("detail") {
        assert!(detail.contains(HUNG_TRANSACTION), "{detail}");
    }
}

/// Files hold no group offsets. They prove what the records alone show, and claim no more.
fn check_stuck_in_files(run: &Run) {
    let rows = run.on_files().rows(&["report", "stuck_trace"]);
    for reason in ["dead-lettered", "aborted", "open-transaction"] {
        rows.only("reason", reason).are(STUCK_COLUMNS, &stuck_rows(run, |verdict| verdict == reason));
    }
    for reason in ["dropped", "trace-broken"] {
        rows.only("reason", reason).are(STUCK_COLUMNS, &stuck_rows(run, |verdict| verdict == reason && run.traced));
    }
    for reason in ["no-consumer", "lagging"] {
        assert_eq!(rows.only("reason", reason).0.len(), 0);
    }
}

fn check_delivery(run: &Run) {
    const COUNTS: [&str; 8] =
        ["arrived", "dead_lettered", "aborted", "dropped", "pending", "unproven", "done", "duplicates"];
    let mut windows: BTreeMap<String, BTreeMap<&str, u32>> = BTreeMap::new();
    for [topic, service, next] in STEPS {
        for entry in arrivals(run, topic) {
            let start = window_start(run.origin(entry).record.time_ms);
            let row = windows.entry(format!("{start} {} orders {topic} {service} {next}", start + 60_000)).or_default();
            let column = match verdict(run, entry, service) {
                "dead-lettered" => "dead_lettered",
                column @ ("aborted" | "dropped" | "unproven" | "done") => column,
                _ => "pending",
            };
            let repeated = run
                .counted()
                .any(|other| other.order == entry.order && other.record.topic == topic && run.is_duplicate(other));
            for column in ["arrived", column].into_iter().chain(repeated.then_some("duplicates")) {
                *row.entry(column).or_default() += 1;
            }
        }
    }
    let line = |(key, row): (&String, &BTreeMap<_, _>)| {
        format!("{key} {}", COUNTS.map(|column| row.get(column).unwrap_or(&0).to_string()).join(" "))
    };
    let rows = run.on_brokers().rows(&["report", "delivery"]);
    let columns = format!("window_start window_end pipeline topic service next_topic {}", COUNTS.join(" "));
    rows.are(&columns, &windows.iter().map(line).collect::<Vec<_>>());
    for row in &rows.0 {
        let number = |column: &str| row[column].as_f64().unwrap();
        for (rate, count) in [("drop_rate", "dropped"), ("duplicate_rate", "duplicates")] {
            assert!((number(rate) - number(count) / number("arrived")).abs() < 0.0001, "{rate} of {row}");
        }
    }
}

/// From arrival to the output's arrival, or to a last step's marker.
fn duration_ms(run: &Run, entry: &Entry, [_, service, next]: Step) -> Option<i64> {
    let is_output = |output: &&Entry| {
        output.order == entry.order && output.record.topic == next && output.outcome == Outcome::Committed
    };
    let end_ms = match next {
        "-" => entry.readers.iter().find(|(reader, _)| reader == service)?.1?,
        _ => run.counted().find(is_output)?.record.time_ms,
    };
    (verdict(run, entry, service) == "done").then_some(end_ms - entry.record.time_ms)
}

fn check_durations(run: &Run) {
    let rows = run.on_brokers().report("delivery");
    for step @ [topic, service, _] in STEPS {
        let durations: Vec<_> = arrivals(run, topic).filter_map(|entry| duration_ms(run, entry, step)).collect();
        let row = rows.only("service", service);
        if durations.is_empty() {
            row.are("p50_ms p99_ms", &["- -"]);
        } else {
            row.is_near("p50_ms", percentile(&durations, 50));
            row.is_near("p99_ms", percentile(&durations, 99));
        }
    }
}

fn check_exit_codes(run: &Run) {
    let hopline = run.on_brokers().with(&["--check"]);
    hopline.run(&["report", "stuck_trace"]).exits(1);
    hopline.run(&["report", "delivery"]).exits(1);
    // Only the first order is this early. `archive` holds it up, until its deadline is long enough.
    let hopline = hopline.with(&["--to", &(run.orders.ledger[0].record.time_ms + 1000).to_string()]);
    hopline.run(&["report", "stuck_trace"]).exits(1);
    hopline.run(&["report", "stuck_trace", "--deadline", "1h"]).exits(0);
    run.on_brokers().run(&["report", "stuck_trace", "--check", "--to", "-3h"]).exits(2);
}
