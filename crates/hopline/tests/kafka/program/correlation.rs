//! Untraced records: each way to name their id, and looking them up by key.

use testbed::{Record, Scope};

use super::{HOPLINE, an_hour_ago, place};

const ROUTE: &str = "@placed > @enrich > @enriched > @ship";

/// Three orders whose keys change at `enrich`, which drops the second. Its group is `enrich-v2`.
fn rekeyed_pipeline() -> Scope {
    let scope = Scope::new(&["placed", "enriched"], 1);
    let (writer, start_ms) = (scope.service("writer"), an_hour_ago());
    for order in 1..=3 {
        let mut record = Record::order(order, "placed", 0, start_ms + order as i64);
        record.value = format!(r#"{{"order":{{"id":"order-{order}"}}}}"#);
        record.headers = vec![
            ("order-id".into(), Some(format!("order-{order}").into())),
            ("traceparent".into(), Some(format!("00-{order:032x}-00f067aa0ba902b7-01").into())),
        ];
        writer.send_as_is(record.clone());
        if order != 2 {
            writer.send_as_is(Record { key: b"customer-1".into(), ..record.onto("enriched", 20) });
        }
    }
    scope.kafka.commit(&scope.name("enrich-v2"), &[(&scope.name("placed"), 0, 3)]);
    scope.kafka.commit(&scope.name("ship"), &[(&scope.name("enriched"), 0, 2)]);
    scope
}

#[test]
fn ids_come_from_a_header_a_traceparent_or_the_value() {
    let scope = rekeyed_pipeline();
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("hopline.toml");
    let groups = format!("[groups]\n{} = {:?}\n", scope.name("enrich"), scope.name("enrich-v2"));
    std::fs::write(&file, &groups).unwrap();
    let unconfigured = scope.on_brokers(HOPLINE).with(&["--route", ROUTE]);
    let hopline = unconfigured.with(&["--config", file.to_str().unwrap()]);
    let columns = "trace_id pipeline reason";
    for (correlate, id) in
        [("header:order-id", "order-2"), ("json:/order/id", "order-2"), ("traceparent", &format!("{:032x}", 2))]
    {
        hopline
            .rows(&["report", "stuck_trace", "--correlate", correlate])
            .are(columns, &[format!("{id} default dropped")]);
    }

    let per_topic =
        format!("[correlate]\n{} = 'key'\n{} = 'json:/order/id'\n", scope.name("placed"), scope.name("enriched"));
    std::fs::write(&file, groups + &per_topic).unwrap();
    hopline.rows(&["report", "stuck_trace"]).are(columns, &["order-2 default dropped"]);

    // With no known group nothing shows that it was read, and the groups of the topic are named.
    let answer = unconfigured.run(&["report", "stuck_trace", "--correlate", "header:order-id", "--format", "json"]);
    answer.exits(0).says(&["enrich-v2"]).rows().are(columns, &["order-2 default unknown"]);
}

#[test]
fn trace_by_key_shows_untraced_records_and_their_groups() {
    let scope = Scope::new(&["placed"], 1);
    let intake = scope.service("intake").traced(false);
    place(&intake, 0..3, 0, an_hour_ago());
    scope.kafka.commit(&scope.name("billing"), &[(&scope.name("placed"), 0, 1)]);
    let hopline = scope.on_brokers(HOPLINE).with(&["--topics", "@placed"]);

    let found = |key| hopline.rows(&["trace", "--key", key]);
    let (passed, waiting) = (found("order-0"), found("order-2"));
    waiting.are("untraced topic partition offset", &["true placed 0 2"]);
    assert!(waiting.one()["groups"].to_string().contains("billing"), "{waiting:?}");
    assert_ne!(passed.one()["groups"], waiting.one()["groups"]);
    hopline.run(&["report", "stuck_trace", "--check"]).exits(2).says(&["--correlate"]);
}

#[test]
fn binary_keys_are_pointed_out_and_found_by_hex() {
    let scope = Scope::new(&["placed"], 1);
    let key = vec![0, 0, 0, 0, 7, 0x0e, b'o', 0xff];
    let sent = scope.service("intake").send(Record { key, ..Record::order(0, "placed", 0, an_hour_ago()) });
    let hopline = scope.on_brokers(HOPLINE).with(&["--topics", "@placed"]);
    hopline.run(&["trace", "--key", "order-0"]).says(&["--key-hex"]);
    hopline.rows(&["trace", "--key-hex", "00000000070E6FFF"]).are("trace_id", &[sent.trace_id().unwrap()]);
}
