//! Journeys that begin in the database.

use testbed::{Rows, Serve, now_ms};

use super::*;

in_both_modes!(an_event_starts_or_continues_a_trace_and_is_found_before_it_leaves);

fn an_event_starts_or_continues_a_trace_and_is_found_before_it_leaves(mode: &str) {
    let rig = Rig::new(mode);
    let alone = program().with(&["--postgres", &rig.db.url()]);
    let trace = |hopline: &Hopline, key: &str| hopline.with(&["--topics", &rig.topic]).rows(&["trace", "--key", key]);
    let state = |rows: &Rows| rows.0[0]["outbox"].as_str().unwrap().to_owned();
    let written_ms = now_ms() - 60_000;
    let event_id = rig.db.value(&format!(
        "INSERT INTO hopline_outbox (topic, key, value, created_at)
         VALUES ('{}', 'k', 'first', to_timestamp({written_ms} / 1000.0)) RETURNING event_id",
        rig.topic
    ));
    let waiting = trace(&rig.hopline(), "k");
    waiting.are("outbox id topic since_ms", &[format!("waiting 1 {} {written_ms}", rig.topic)]);
    assert!(waiting.one()["detail"].as_str().unwrap().contains("no relay is leading"));
    assert_eq!(state(&trace(&alone, "other")), "not known");

    let (before_ms, _relay) = (now_ms(), rig.lead(&["--trace", "--service", "shop", "--pipeline", "orders"]));
    rig.await_empty();
    let first = rig.read(1).remove(0);
    let names = ["trace-id", "origin-ts", "origin-service", "pipeline", "hop-count"];
    let stamp = |sent: &Sent| names.map(|name| sent.header(&format!("x-isotope-{name}"))).join(" ");
    let origin = format!("{} {written_ms} shop orders", event_id.replace('-', ""));
    assert_eq!(stamp(&first), format!("{origin} 1"));
    let json: Value = serde_json::from_str(&first.header("x-isotope")).unwrap();
    assert!(json["h"][0]["m"].as_i64().unwrap() >= before_ms, "{json}");
    let journey = trace(&rig.hopline(), "k");
    assert_eq!((state(&journey), &journey.0[1]["trace_id"]), ("sent".to_owned(), &event_id.replace('-', "").into()));
    assert_eq!(state(&trace(&alone, "k")), "not known");

    let forwarded = serde_json::json!({ "x-isotope": first.header("x-isotope") });
    for given in [format!("trace_context => '{}'", first.header("x-isotope")), format!("headers => '{forwarded}'")] {
        rig.db.run(&format!("SELECT hopline_send('{}', 'k', 'next', {given})", rig.topic));
    }
    for next in &rig.read(3)[1..] {
        assert_eq!((stamp(next), next.headers.len()), (format!("{origin} 2"), 10));
    }

    // A stamp never costs a row its place.
    let tight = unique("tight");
    rig.kafka.create_placed(&tight, &[vec![1]], &[("max.message.bytes", "300")]);
    rig.db.run(&format!("SELECT hopline_send('{tight}', 'k', 'v'), hopline_send('absent-{tight}', 'stuck', 'v')"));
    assert_eq!(read(&rig.kafka, &tight, 1)[0].headers.len(), 1);
    wait_for("the blocking row", || (state(&trace(&alone, "stuck")) == "blocking").then_some(()));
}

#[test]
fn a_row_with_no_time_has_its_commits_and_is_known_as_sent_though_it_stays() {
    let rig = Rig::bare();
    rig.db.run(
        "CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), aggregatetype text, aggregateid int, payload bytea)",
    );
    let hopline = rig.hopline().with(&["--layout", "debezium", "--router", "route.topic.replacement=${routedByValue}"]);
    hopline.run(&["outbox", "init"]).exits(0);
    let before_ms = now_ms();
    rig.db
        .run(&format!("INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('{}', 7, '\\xff')", rig.topic));
    let committed = before_ms..=now_ms();
    let state = || hopline.with(&["--topics", &rig.topic]).rows(&["trace", "--key", "7"]).0[0]["outbox"].clone();
    assert_eq!(state(), "not known");

    let _relay = relay_of(&hopline.with(&["--trace"]));
    let sent = rig.read(1).remove(0);
    assert!(committed.contains(&sent.header("x-isotope-origin-ts").parse().unwrap()), "{sent:?}");
    assert_eq!((text(&sent.key), sent.value), ("7".to_owned(), Some(vec![255])));
    wait_for("the slot to pass it", || (state() == "sent").then_some(()));
}

#[test]
fn the_demo_takes_its_orders_through_an_outbox_and_leaves_nothing() {
    let db = Postgres::shared().new_database();
    let mut demo = Serve::demo(&program().with(&["--postgres", &db.url()]));
    let schemas = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'hopline%'";
    let schema = db.value(schemas);
    db.wait_until(&format!("(SELECT count(*) FROM {schema}.orders) > 12"));
    let stuck = wait_for("the orders that go wrong", || {
        let stuck = demo.report("stuck_trace").lines("origin_service reason");
        (stuck.len() >= 3).then_some(stuck)
    });
    assert_eq!(stuck, ["checkout aborted", "checkout dead-lettered", "checkout dropped"]);
    demo.stop().exits(0);
    assert_eq!(db.run(schemas), [""; 0]);
}
