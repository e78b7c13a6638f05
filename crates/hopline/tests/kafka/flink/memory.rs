//! What the job remembers, and for how long. It runs as it would in production: with a login that has only the printed
//! rights, hashed keys and Avro.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use testbed::{Hopline, Record, ReportTopics, Rows, Scope, Secured, confluent_python, now_ms, output, wait_for};

use super::{HOPLINE, start};
use crate::security::access::printed;
use crate::serve::exports::registry;

const ORDERS: usize = 2_000;
const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;
const KEY_SECRET: &str = "0123456789abcdef";

/// Time moves only as the test's records say, since no partition is ever taken for idle.
#[test]
#[ignore = "cargo xtask soak flink"]
fn state_is_freed_and_a_closed_window_is_never_written_again() {
    let (secured, user) = (Secured::shared(), Secured::shared().principal());
    let scope = secured.scope(&["placed", "enriched"], 2);
    let (intake, enrich) = (scope.service("intake"), scope.service("enrich"));
    let start_ms = (now_ms() - 3 * DAY_MS) / MINUTE_MS * MINUTE_MS;
    let placed = intake.send_all((0..ORDERS).map(|order| Record::order(order, "placed", 0, start_ms + order as i64)));
    let enriched =
        enrich.send_all(placed.iter().filter(|record| record.offset != 7).map(|record| record.onto("enriched", 40)));
    let advance = |ms: i64| {
        for (topic, partition) in [("placed", 0), ("placed", 1), ("enriched", 0), ("enriched", 1)] {
            intake.send_as_is(Record { key: Vec::new(), ..Record::order(0, topic, partition, start_ms + ms) });
        }
    };
    advance(3 * MINUTE_MS);

    let dir = tempfile::tempdir().unwrap();
    let (_registry, url) = registry(&dir, "127.0.0.1:0");
    let connected = Hopline::new(HOPLINE).prefixed(&scope.name("")).with(&["-F", &user.file]);
    let route = ["--route", "@placed > @enrich > @enriched", "--marker-topic", "@markers"];
    let hopline = connected.with(&route).with_variable("HOPLINE_KEY_SECRET", KEY_SECRET);
    let unprefixed = Hopline::new(HOPLINE).with(&["-F", &user.file]);
    let named = route.map(|word| word.replace('@', &scope.name("")));
    secured.run_acls(&printed(&unprefixed.with(&named.each_ref().map(String::as_str)), &user, "flink"));
    secured.allow(&user, &[&format!("Create Topic hopline_report_{}*", scope.name(""))]);
    let flags = ["--from", "start", "--idle-timeout", "1h", "--publish-reports", "avro", "--schema-registry", &url];
    let variables = [("HOPLINE_KAFKA_SASL_PASSWORD", &user.password[..]), ("HOPLINE_KEY_SECRET", KEY_SECRET)];
    // RocksDB's checkpoints shrink only when it compacts.
    let flink = start(&connected, &hopline, &flags, &variables, "state.backend.type=hashmap");
    let mut topics = ReportTopics::follow(secured.kafka(), &format!("hopline_report_{}", scope.name("")));
    let mut await_rows = |report: &str, count: usize| {
        wait_for(&format!("{count} rows of {report}"), || {
            topics.poll(Duration::from_millis(200));
            let failures = flink.failures();
            assert!(failures.len() < 3, "{}", failures.join("\n"));
            (topics.values(report).count() == count).then_some(())
        });
    };
    // The second from now began after all that went before.
    let state_bytes = || {
        let (_, count) = wait_for("a checkpoint", || flink.checkpoint());
        wait_for("two more checkpoints", || flink.checkpoint().filter(|(_, later)| *later >= count + 2)).0
    };

    await_rows("stuck_trace", 1);
    let remembering = state_bytes();
    // The keyed hash of order-7 that `report` shows.
    decoded(&scope, &url, "stuck_trace").are("key reason", &["hmac-ea261d34061217485852473979d3d57f unknown"]);
    let delivery = [format!("{start_ms} {ORDERS} 1 {} 40", ORDERS - 1)];
    let delivered = || decoded(&scope, &url, "delivery").are("window_start arrived pending done p99_ms", &delivery);
    delivered();

    advance(DAY_MS + 10 * MINUTE_MS);
    await_rows("stuck_trace", 0);
    let forgetting = state_bytes();
    // What is left describes the job's operators and their serializers.
    assert!(forgetting < remembering / 5, "{forgetting} bytes of state, after {remembering}");

    intake.send(Record::order(ORDERS, "placed", 0, start_ms));
    enrich.send_as_is(enriched[0].clone());
    advance(DAY_MS + 11 * MINUTE_MS);
    wait_for("what is too late to be counted", || (flink.counter("left_out") >= 3).then_some(()));
    state_bytes();
    delivered();
    decoded(&scope, &url, "coverage")
        .are("this_topic records", &[format!("placed {ORDERS}"), format!("enriched {}", ORDERS - 1)]);
}

/// By Confluent's deserializer.
fn decoded(scope: &Scope, registry: &str, report: &str) -> Rows {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/serve/exports/decode.py");
    let topic = format!("avro=hopline_report_{}", scope.name(report));
    let mut python = confluent_python().unwrap();
    let lines =
        output(python.env("NO_PROXY", "127.0.0.1").arg(script).args([&scope.kafka.bootstrap, registry, &topic]));
    let row = |line: &str| serde_json::from_str::<Value>(&line.replace(&scope.name(""), "")).unwrap()["row"].take();
    Rows(lines.unwrap().lines().map(row).collect())
}
