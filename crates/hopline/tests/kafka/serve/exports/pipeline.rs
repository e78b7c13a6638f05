//! The pipeline with every kind of fault, exported while it runs and afterwards.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::orders::{Entry, Orders, Outcome, PARTITIONS, TOPICS};
use testbed::{
    Collector, Embedded, Hopline, REPORTS, Record, Rows, Scope, Serve, Span, confluent_python, output, wait_for,
};

use super::{await_drained, comparable, export, latest, publishing, records, registry, topic};
use crate::serve::pipeline::{ROUTE, SCRIPT};
use crate::serve::{DEADLINE, DEADLINE_MS, HOPLINE, half_an_hour_ago, settle};

/// Runs the script, and calls `after` with the number of each order.
fn run_orders(scope: &Scope, mut after: impl FnMut(usize)) -> Orders {
    let (mut orders, start_ms) = (Orders::start(scope, true), half_an_hour_ago());
    for (order, fate) in SCRIPT.into_iter().enumerate() {
        orders.place(order, order as i32 % PARTITIONS, start_ms + 7000 * order as i64, fate);
        after(order);
    }
    orders.settle();
    scope.flush_markers();
    orders
}

/// Until `published` gives each report's rows as `expected` has them.
#[track_caller]
fn await_equal(expected: &[Vec<String>], published: impl Fn() -> Vec<Rows>) {
    let began = Instant::now();
    loop {
        let published = Vec::from_iter(published().into_iter().map(comparable));
        assert_eq!(published.len(), expected.len());
        let Some(index) = (0..expected.len()).find(|index| published[*index] != expected[*index]) else { return };
        if began.elapsed() > Duration::from_secs(60) {
            assert_eq!(published[index], expected[index], "{}", REPORTS[index % REPORTS.len()]);
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[test]
fn every_format_holds_the_rows_of_report() {
    let (scope, dir) = (Scope::new(&TOPICS, PARTITIONS).with_markers(), tempfile::tempdir().unwrap());
    let (_registry, url) = registry(&dir, "127.0.0.1:0");
    let hopline = scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", DEADLINE]);
    let mut killed = Serve::start(&publishing(&hopline, "json", "json", &url));
    let _orders = run_orders(&scope, |order| {
        if order % 12 == 6 {
            await_drained(&killed, "reports");
        } else if order % 12 == 8 {
            killed.kill();
            killed.restart();
        }
    });
    let framed = ["avro", "protobuf"];
    let late = framed.map(|format| Serve::start(&publishing(&hopline, format, format, &url)));
    let expected = REPORTS.map(|report| comparable(hopline.rows(&["report", report])));
    assert!(expected.iter().all(|rows| rows.len() > 5));
    for serve in late.iter().chain([&killed]) {
        settle(serve, DEADLINE_MS);
    }
    late.iter().for_each(|serve| await_drained(serve, "reports"));

    let topics = REPORTS.map(|report| topic(&scope, "json", report));
    await_equal(&expected, || records(&scope, &topics).into_iter().map(latest).collect());
    let topics = framed.map(|format| REPORTS.map(|report| (format, topic(&scope, format, report)))).concat();
    await_equal(&[expected.clone(), expected].concat(), || {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/serve/exports/decode.py");
        let mut python = confluent_python().unwrap();
        python.env("NO_PROXY", "127.0.0.1").arg(script).args([&scope.kafka.bootstrap, &url]);
        let lines = output(python.args(topics.iter().map(|(format, topic)| format!("{format}={topic}")))).unwrap();
        let of_topic = |topic: &str| {
            let lines = lines.lines().filter(|line| line.starts_with(&format!(r#"{{"topic": "{topic}""#)));
            let row =
                |line: &str| serde_json::from_str::<Value>(&line.replace(&scope.name(""), "")).unwrap()["row"].take();
            Rows(lines.map(row).collect())
        };
        topics.iter().map(|(_, topic)| of_topic(topic)).collect()
    });
    for serve in &late {
        assert_eq!(export(serve, "reports")["dropped"], 0);
    }
}

/// On a broker of its own, since other tests make JAWS topics on the shared cluster.
#[test]
fn a_registry_that_is_only_for_reports_needs_no_jaws_system() {
    let (broker, dir) = (Embedded::start(&Hopline::new(HOPLINE)), tempfile::tempdir().unwrap());
    let (_registry, url) = registry(&dir, "127.0.0.1:0");
    let scope = Scope::with_prefix(broker.kafka().clone(), "");
    scope.create(&["placed"], 1, &[]);
    scope.service("intake").send(Record::order(1, "placed", 0, half_an_hour_ago()));
    let serve = Serve::start(&publishing(&scope.on_brokers(HOPLINE), "avro", "avro", &url));
    await_drained(&serve, "reports");
    assert!(!serve.stderr().contains("WARN"), "{}", serve.stderr());
    assert_eq!(serve.json("/api/v1/alarms")["trouble"], json!(null));
}

#[test]
#[ignore = "builds the Collector's receiver: cargo xtask soak exports"]
fn the_collector_takes_each_span_once_with_the_right_parent_and_time() {
    let (scope, mut collector) = (Scope::new(&TOPICS, PARTITIONS).with_markers(), Collector::start());
    let flags = ["--route", ROUTE, "--deadline", DEADLINE, "--otlp", &collector.url()];
    let mut serve = Serve::start(&scope.on_brokers(HOPLINE).with(&flags));
    let orders = run_orders(&scope, |order| match order {
        4 => {
            await_drained(&serve, "otlp");
            collector.stop();
        }
        10 => {
            wait_for("a failure", || export(&serve, "otlp")["problem"].as_str().map(drop));
            serve.stop().exits(0);
            serve.restart();
        }
        14 => collector.restart(),
        _ => {}
    });
    let (trace, span) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
    let intake = scope.service("intake");
    let mut linked = intake.stamp(testbed::Record::order(99, "placed", 0, half_an_hour_ago()));
    linked.headers.push(("traceparent".into(), Some(format!("00-{trace}-{span}-01").into())));
    let linked = intake.send_as_is(linked);

    let sent = |entry: &&Entry| entry.outcome == Outcome::Committed && entry.record.trace_id().is_some();
    let mut expected = vec![format!("{} < -", send("intake", &linked))];
    for entry in orders.ledger.iter().filter(sent) {
        let (own, parent) = (send(entry.service, &entry.record), entry.parent.map(|index| &orders.ledger[index]));
        expected.push(format!("{own} < {}", parent.map_or("-".to_owned(), |input| send(input.service, &input.record))));
        for (reader, time_ms) in entry.readers.iter().filter_map(|(reader, time)| Some((reader, (*time)?))) {
            expected.push(format!("{} < {own}", line(reader, "Consumer process", time_ms, &entry.record)));
        }
    }
    let spans = wait_for("every span", || Some(collector.spans()).filter(|spans| spans.len() >= expected.len()));
    let received = spans.iter().map(|span| {
        let parent = spans.iter().find(|parent| parent.span_id == span.parent_id);
        let links = span.links.iter().filter(|link| link.attributes["hopline.relation"] == "parent");
        let links = Vec::from_iter(links.map(|link| (&link.trace_id, &link.span_id)));
        assert_eq!(links, Vec::from_iter(parent.map(|parent| (&parent.trace_id, &parent.span_id))));
        format!("{} < {}", describe(span), parent.map_or("-".to_owned(), describe)).replace(&scope.name(""), "")
    });
    Rows(received.map(|line| json!({ "span": line })).collect()).are("span", &expected);
    let links = &spans.iter().find(|span| Some(&span.trace_id) == linked.trace_id().as_ref()).unwrap().links;
    assert_eq!(Vec::from_iter(links.iter().map(|link| (&*link.trace_id, &*link.span_id))), [(trace, span)]);
    assert_eq!(export(&serve, "otlp")["dropped"], 0);
}

fn send(service: &str, record: &testbed::Record) -> String {
    line(service, "Producer send", record.time_ms, record)
}

fn line(service: &str, what: &str, time_ms: i64, record: &testbed::Record) -> String {
    let (trace, key, ns) = (record.trace_id().unwrap(), record.key_text(), time_ms * 1_000_000);
    format!(r#"{trace} {service} {what} {} {ns}..{ns} "{}" {} "{key}""#, record.topic, record.partition, record.offset)
}

fn describe(span: &Span) -> String {
    let [partition, offset, key] = ["destination.partition.id", "kafka.offset", "kafka.message.key"]
        .map(|name| &span.attributes[&format!("messaging.{name}")]);
    let Span { trace_id, kind, name, start_ns, end_ns, .. } = span;
    format!("{trace_id} {} {kind} {name} {start_ns}..{end_ns} {partition} {offset} {key}", span.service())
}
