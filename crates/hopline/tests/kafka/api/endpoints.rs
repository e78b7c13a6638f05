use serde_json::json;
use testbed::{Rows, Serve};

use super::{Orders, idle, send_raw};

const STUCK: &str = "/api/v1/stuck/traces?topic=@placed&service=@enrich&next_topic=@enriched&reason=lagging";

#[test]
fn every_endpoint_tells_of_the_same_five_orders() {
    let orders = Orders::new();
    let serve = orders.serve();

    let status = serve.status();
    assert_eq!(status.get("outage"), Some(&json!(null)));
    assert_eq!([&status["traces"], &status["coverage"]["counts"]["by_header"]], [5, 8]);

    let overview = serve.json("/api/v1/overview");
    Rows::of(&overview["topics"]).are("topic records", &["placed 5", "enriched 3"]);
    let step = &overview["steps"][0];
    assert_eq!([&step["delivery"]["done"], &step["stuck"]["lagging"], &step["group"]["lag"]], [3, 2, 2]);
    assert_eq!(serve.json("/api/v1/overview?from=%2B1h")["steps"][0]["delivery"]["arrived"], 0);

    let points = Rows::of(&serve.json("/api/v1/series?from=-10m&window=2m")).nested("points").0;
    assert_eq!(points.iter().filter_map(|point| point["arrived"].as_u64()).sum::<u64>(), 5);
    assert_eq!(points[0]["window_end"], points[0]["window_start"].as_i64().unwrap() + 120_000);

    Rows::of(&serve.json("/api/v1/stuck")).are("topic service reason traces", &["placed enrich lagging 2"]);
    for (page, keys) in [("", &["order-3", "order-4"][..]), ("&limit=1", &["order-3"]), ("&skip=1", &["order-4"])] {
        Rows::of(&serve.json(&format!("{STUCK}{page}"))).are("key", keys);
    }
    assert_eq!(serve.json(&STUCK.replace("lagging", "dropped")), json!([]));

    let id = orders.placed[1].trace_id().unwrap();
    for query in
        [format!("id={}", id.to_uppercase()), "key=order-1".into(), format!("key_hex={}", hex::encode("order-1"))]
    {
        let found = serve.json(&format!("/api/v1/journeys?{query}"));
        Rows::of(&found["journeys"]).are("trace_id", &[&id]);
        assert_eq!(found["coverage"]["problems"], json!([]));
    }
    assert_eq!(serve.json("/api/v1/journeys?key=order-9")["journeys"], json!([]));

    let step = r#"topic="placed",service="enrich",next_topic="enriched""#;
    let metrics = serve.get("/metrics").has_status(200).says(&[
        "\nhopline_records_total{kind=\"by_header\"} 8\n",
        "\nhopline_names_overflowed_total 0\n",
        "\nhopline_offsets_behind 0.0\n",
        "\nhopline_kafka_outage 0.0\n",
        &format!("\nhopline_step_stuck_traces{{{step},reason=\"lagging\"}} 2.0\n"),
        &format!("\nhopline_step_lag_offsets{{{step},group=\"enrich\"}} 2.0\n"),
        &format!("\nhopline_step_recent_traces{{{step},state=\"done\"}} 3.0\n"),
    ]);
    let median = format!("hopline_step_recent_latency_seconds{{{step},percentile=\"50\"}} ");
    let median: f64 = metrics.body.lines().find_map(|line| line.strip_prefix(&median)).unwrap().parse().unwrap();
    assert!((median - 0.2).abs() <= 0.002, "{median}");
    assert!(metrics.body.lines().all(|line| line.starts_with("hopline_") || line.starts_with('#')));
}

#[test]
fn reports_read_as_the_command_prints_them() {
    let orders = Orders::new();
    let serve = orders.serve();
    let windowed = "delivery latency latency_percentiles topology bipartite_topology hop_distribution coverage";
    for (name, format) in windowed.split(' ').flat_map(|name| [(name, "json"), (name, "csv")]) {
        let printed = orders.hopline.run(&["report", name, "--format", format]).exits(0).stdout;
        assert!(printed.contains("placed"), "{name}");
        assert_eq!(serve.get(&format!("/api/v1/reports/{name}?format={format}")).has_status(200).body, printed);
    }
    serve.rows("/api/v1/reports/stuck_trace").are("key", &["order-3", "order-4"]);
    let (from, to) = (orders.placed[1].time_ms, orders.placed[4].time_ms);
    serve.rows(&format!("/api/v1/reports/delivery?window=all&from={from}&to={to}")).are("arrived done", &["3 2"]);
    let empty = serve.get("/api/v1/reports/coverage?format=csv&from=%2B1h");
    assert_eq!(empty.body.lines().count(), 1);
    assert_eq!(empty.header("content-disposition"), Some("attachment; filename=\"coverage.csv\""));
}

#[test]
fn a_bad_request_is_told_the_remedy() {
    let serve = Serve::start(&idle().with(&["--from", "start"]));
    let table = "
        status?verbose=1                          | 400 | this address takes none
        overview?form=-1h                         | 400 | this address takes from
        overview?from=yesterday                   | 400 | -15m or start
        overview?from=-1h&from=-2h                | 400 | give it once
        series?window=90s                         | 400 | whole minutes
        series?window=0s                          | 400 | whole minutes
        series?from=-30d                          | 400 | a wider `window`
        stuck/traces?topic=a                      | 400 | `service` is missing
        stuck/traces?topic=a&service=b&reason=x   | 400 | lagging
        stuck/traces?topic=a&service=b&reason=dropped            | 400 | from /api/v1/stuck
        stuck/traces?topic=a&service=b&reason=dropped&limit=1001 | 400 | from 1 to 1000
        journeys                                  | 400 | exactly one of
        journeys?id=a&key=b                       | 400 | exactly one of
        journeys?key_hex=xyz                      | 400 | hex digits
        reports/delivery?format=xml               | 400 | json or csv
        reports/delivery?window=0s                | 400 | at least 1ms
        reports/delivery?from=-1h&to=-2h          | 400 | an earlier `from`
        reports/delivery?to=start                 | 400 | a value for `from`
        reports/delivry                           | 404 | did you mean delivery?
        reports/%FF                               | 404 | no such report
        nothing                                   | 404 | /api/v1/status";
    for row in table.trim().lines() {
        let [path, status, said] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{row}") };
        let answer = serve.get(&format!("/api/v1/{path}")).has_status(status.parse().unwrap()).json();
        assert!(answer["error"].as_str().unwrap().contains(said), "{path}: {answer}");
    }
    assert!(serve.request("POST", "/api/v1/status", &[], "").has_status(405).json()["error"].is_string());
    for extreme in ["overview?from=9223372036854775807", "overview?from=-290000000y", "series?from=9223372036854775807"]
    {
        serve.get(&format!("/api/v1/{extreme}")).has_status(200);
    }
}

#[test]
fn a_request_that_is_too_large_or_too_slow_is_cut_off() {
    let serve = Serve::start(&idle());
    let post = format!("POST /api/v1/status HTTP/1.1\r\nHost: {}\r\n", serve.address());
    let cases = [
        (format!("{post}Cookie: {}\r\n\r\n", "a".repeat(200_000)), Some("431")),
        (format!("{post}Connection: close\r\nContent-Length: 70000\r\n\r\n{}", "a".repeat(70_000)), Some("413")),
        (format!("{post}Content-Length: 10\r\n\r\nhalf"), Some("408")),
        (post.clone(), None),
        (String::new(), None),
        ("not HTTP at all\r\n\r\n".to_owned(), Some("400")),
    ];
    std::thread::scope(|threads| {
        for (request, status) in &cases {
            threads.spawn(|| assert_eq!(send_raw(&serve, request).split(' ').nth(1), *status));
        }
    });
    serve.get("/api/v1/status").has_status(200);
}
