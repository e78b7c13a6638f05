//! Names and keys that would be markup, formulas or syntax anywhere else. Kafka limits a topic's name to plain
//! characters, so the hostile topic is one that a marker names.

use testbed::{Record, Rows, Scope, Serve, now_ms, wait_for};

use super::HOPLINE;

const SERVICE: &str = "=\"x\"} 1\\n\n<b>\u{1b}[2J";
const ORIGIN: &str = "@SUM(A1)";
const TOPIC: &str = "+\"<i>,\ntopic";
const KEY: &str = "-1+cmd|\"a,b\"\r\n</script>&é";

#[test]
fn names_and_keys_stay_text() {
    let scope = Scope::new(&["placed"], 1).with_markers();
    let order = Record { key: KEY.into(), ..Record::order(0, "placed", 0, now_ms() - 60_000) };
    let reader = scope.service(SERVICE);
    let placed = scope.service("intake").send(order.clone());
    reader.mark(&placed, placed.time_ms + 5);
    reader.mark(&Record { topic: TOPIC.into(), ..placed.clone() }, placed.time_ms + 5);
    scope.flush_markers();
    let unprefixed = Scope::with_prefix(scope.kafka.clone(), "");
    unprefixed.service(ORIGIN).send(Record { topic: scope.name("placed"), ..order });
    // With no route, the step is suggested from the marker, and has its service's name.
    let mut serve = Serve::start(&scope.on_brokers(HOPLINE).with(&["--topics", "@placed", "--deadline", "1s"]));
    wait_for("two stuck orders", || (serve.wait_until_quiet()["stuck"] == 2).then_some(()));

    assert_eq!(serve.json("/api/v1/stuck")[0]["service"], SERVICE);
    assert_eq!(serve.report("stuck_trace").lines("key"), [KEY, KEY]);
    let query: String = KEY.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let found = serve.get(&format!("/api/v1/journeys?key={query}"));
    assert_eq!(found.header("content-type"), Some("application/json"));
    assert_eq!(Rows::of(&found.json()["journeys"]).nested("records").only("key", KEY).0.len(), 2);

    let metrics = serve.get("/metrics").says(&["service=\"=\\\"x\\\"} 1\\\\n\\n<b>\u{1b}[2J\",next_topic=\"\""]);
    assert!(metrics.body.lines().all(|line| line.starts_with("hopline_") || line.starts_with("# ")));

    let stuck = cells(&serve, "stuck_trace");
    assert!([KEY, ORIGIN].iter().all(|text| stuck.contains(&format!("'{text}"))), "{stuck:?}");
    assert!(stuck.iter().any(|cell| cell.ends_with(SERVICE)), "{stuck:?}");
    assert!(cells(&serve, "bipartite_topology").iter().any(|cell| cell.ends_with(TOPIC)));

    let log = serve.stop().exits(0).stderr;
    assert!(!log.contains('\u{1b}') && log.lines().all(|line| line.starts_with("20")), "{log}");
}

fn cells(serve: &Serve, report: &str) -> Vec<String> {
    let body = serve.get(&format!("/api/v1/reports/{report}?format=csv")).has_status(200).body;
    let rows = csv::Reader::from_reader(body.as_bytes()).into_deserialize::<Vec<String>>();
    rows.flat_map(Result::unwrap).collect()
}
