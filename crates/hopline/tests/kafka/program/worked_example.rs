//! Twelve records on which the Flink reports of the Java isotope library go wrong: they cut latencies to whole
//! seconds, lose the late record and call every trace stuck. The headers here are that library's, without ours.

use hopline_isotope::format::MARKER_TOPIC;
use testbed::{Hopline, Record, Scope};

use super::HOPLINE;

const ZERO_MS: i64 = 1_781_291_100_000;

#[test]
fn the_worked_example_gives_the_true_values() {
    let scope = Scope::new(&["placed", "enriched", MARKER_TOPIC], 1);
    write(&scope);
    let now = (ZERO_MS + 130_000).to_string();
    // For files, now is the newest timestamp anyway.
    let on_brokers = scope.on_brokers(HOPLINE).with(&["--now", &now]);
    for hopline in [on_brokers, scope.on_files(HOPLINE)] {
        let hopline = hopline.with(&["--route", "@placed > @enrich > @enriched > @ship"]);
        check_counts(&hopline.with(&["--from", "start"]));
        check_steps(&hopline.with(&["--from", "start"]));
        check_range(&hopline);
    }
}

/// Traces A to E are orders 0 to 4.
fn write(scope: &Scope) {
    let (intake, enrich) = (scope.service("intake"), scope.service("enrich"));
    let as_java = |mut record: Record, time_ms: i64| {
        record.headers.retain(|(name, _)| name != "x-isotope-ext");
        intake.send_as_is(Record { time_ms: ZERO_MS + time_ms, ..record })
    };
    let place = |order, origin_ms, time_ms| {
        as_java(intake.stamp(Record::order(order, "placed", 0, ZERO_MS + origin_ms)), time_ms)
    };
    let forward = |input: &Record, time_ms| {
        as_java(enrich.stamp(Record { time_ms: ZERO_MS + time_ms, ..input.onto("enriched", 0) }), time_ms)
    };
    let mark = |input: &Record, service, time_ms| {
        let mut marker = Record { key: Vec::new(), value: String::new(), ..input.onto(MARKER_TOPIC, 0) };
        marker.headers.retain(|(name, _)| name != "x-isotope");
        marker.headers.push(("x-isotope-consumer-service".into(), Some(scope.name(service).into())));
        as_java(marker, time_ms);
    };

    let a = place(0, 1000, 1000);
    mark(&a, "enrich", 1100);
    mark(&forward(&a, 1200), "ship", 1500);
    let b = place(1, 2000, 2000);
    forward(&b, 4400);
    forward(&b, 9100);
    let c = place(2, 30_000, 30_000);
    forward(&place(3, 59_000, 59_000), 60_000);
    place(4, 132_500, 130_000);
    forward(&c, 50_000);
}

/// `W0`, `W1` and `W2` become the starts of those minutes.
fn windowed(lines: &[&str]) -> Vec<String> {
    let expand = |line: &&str| {
        (0..3).fold(line.to_string(), |line, n| line.replace(&format!("W{n}"), &(ZERO_MS + n * 60_000).to_string()))
    };
    lines.iter().map(expand).collect()
}

fn check_counts(hopline: &Hopline) {
    let report = |name| hopline.rows(&["report", name]);
    report("latency").are(
        "window_start this_topic sample_count distinct_traces avg_latency_ms min_latency_ms max_latency_ms",
        &windowed(&[
            "W0 placed   4 4     0     0     0",
            "W0 enriched 4 3  7425   200 20000",
            "W1 enriched 1 1  1000  1000  1000",
            "W2 placed   1 1 -2500 -2500 -2500",
        ]),
    );
    let percentiles = report("latency_percentiles");
    let first_minute = percentiles.only("window_start", &ZERO_MS.to_string()).only("this_topic", "enriched");
    for (column, value) in [("sample_count", 4), ("p50_ms", 2400), ("p95_ms", 20_000), ("p99_ms", 20_000)] {
        first_minute.is_near(column, value);
    }
    percentiles.only("window_start", &(ZERO_MS + 120_000).to_string()).is_near("p50_ms", -2500);

    let counts = windowed(&["W0 placed 4 4", "W0 enriched 4 3", "W1 enriched 1 1", "W2 placed 1 1"]);
    report("coverage").are("window_start this_topic records distinct_traces", &counts);
    report("hop_distribution").are("window_start this_topic records distinct_traces", &counts);
    report("topology").are("window_start topic records distinct_traces", &counts);
    report("bipartite_topology").only("edge_type", "consume").are(
        "window_start topic consumer_service records distinct_traces",
        &windowed(&["W0 placed enrich 1 1", "W0 enriched ship 1 1"]),
    );
}

fn check_steps(hopline: &Hopline) {
    hopline.rows(&["report", "delivery"]).are(
        "window_start service arrived dropped pending done duplicates",
        &windowed(&["W0 enrich 4 0 0 4 0", "W0 ship 4 0 3 1 1", "W2 enrich 1 0 1 0 0"]),
    );
    hopline.rows(&["report", "stuck_trace"]).are(
        "key last_service last_topic last_hop_count waiting_for stuck_for_ms reason",
        &[
            "order-1 enrich enriched 2 ship 125600 unknown",
            "order-2 enrich enriched 2 ship  80000 unknown",
            "order-3 enrich enriched 2 ship  70000 unknown",
        ],
    );
    let steps_of_a = hopline.rows(&["trace", "--key", "order-0"]).nested("records").nested("steps");
    steps_of_a.are("service state duration_ms", &["enrich done 200", "ship done 300"]);
}

/// `--from` is inclusive and `--to` exclusive. D's output lies at `--to`, and still counts as evidence.
fn check_range(hopline: &Hopline) {
    let hopline = hopline.with(&["--from", "2026-06-12T19:05:30Z", "--to", &(ZERO_MS + 60_000).to_string()]);
    hopline.report("coverage").are("this_topic records", &["placed 2", "enriched 1"]);
    hopline.report("delivery").only("service", "enrich").are("arrived done", &["2 2"]);
}
