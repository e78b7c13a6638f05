//! Exports while things go away: the server itself, a topic, the registry and the receiver.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use hopline_runtime::Address;
use hopline_runtime::accepting::Accepting;
use serde_json::json;
use testbed::{Hopline, Record, Scope, Serve, now_ms, wait_for};

use super::{await_drained, export, latest, publishing, records, registry, topic};
use crate::serve::{DEADLINE, HOPLINE, half_an_hour_ago};

fn on_one_step(scope: &Scope) -> Hopline {
    scope.on_brokers(HOPLINE).with(&["--route", "@placed > @ship", "--deadline", DEADLINE])
}

fn place(scope: &Scope, orders: std::ops::Range<usize>, time_ms: i64) {
    scope.service("intake").send_all(orders.map(|order| Record::order(order, "placed", 0, time_ms)));
}

#[track_caller]
fn await_problem(serve: &Serve, to: &str, text: &str) {
    wait_for(text, || export(serve, to)["problem"].as_str()?.contains(text).then_some(()));
}

#[test]
fn a_late_record_revises_its_row_and_what_cleared_unseen_is_deleted() {
    let (scope, time_ms) = (Scope::new(&["placed"], 1), half_an_hour_ago());
    let hopline = publishing(&on_one_step(&scope), "json", "r", "");
    let commit = |offset| scope.kafka.commit(&scope.name("ship"), &[(&scope.name("placed"), 0, offset)]);
    let topics = ["coverage", "stuck_trace"].map(|report| topic(&scope, "r", report));
    let await_rows = |count: &str, stuck: &[&str]| {
        wait_for(&format!("{count} records, and {stuck:?} stuck"), || {
            let rows = Vec::from_iter(records(&scope, &topics).into_iter().map(latest));
            (rows[0].lines("records") == [count] && rows[1].lines("key") == stuck).then_some(())
        })
    };
    place(&scope, 0..2, time_ms);
    commit(0);
    let mut serve = Serve::start(&hopline);
    await_drained(&serve, "reports");
    await_rows("2", &["order-0", "order-1"]);
    place(&scope, 2..3, time_ms);
    await_rows("3", &["order-0", "order-1", "order-2"]);
    let [coverage, stuck] = records(&scope, &topics).try_into().unwrap();
    let (start, end) = (time_ms - time_ms % 60_000, time_ms - time_ms % 60_000 + 60_000);
    let key = format!(
        r#"{{"window_start":{start},"window_end":{end},"pipeline":"orders","this_topic":"placed","origin_service":"intake"}}"#
    );
    assert_eq!((Vec::from_iter(coverage.iter().map(|(key, _)| key)), stuck.len()), (vec![&key, &key], 3));

    serve.kill();
    commit(1);
    serve.restart_as(&hopline.with(&["--rebuild"]));
    await_rows("3", &["order-1", "order-2"]);

    scope.kafka.delete_topic(&topics[0]);
    wait_for("the topic to be missed", || (export(&serve, "reports")["failures"] != 0).then_some(()));
    wait_for("the topic to be made again", || export(&serve, "reports")["problem"].is_null().then_some(()));
    commit(3);
    await_rows("3", &[]);
}

#[test]
fn rows_wait_for_a_registry_that_is_down_and_tracing_does_not() {
    let (scope, dir) = (Scope::new(&["placed"], 1), tempfile::tempdir().unwrap());
    let (stopped, url) = registry(&dir, "127.0.0.1:0");
    stopped.stop();
    place(&scope, 0..3, half_an_hour_ago());
    let hopline = on_one_step(&scope).with(&["--publish-reports", "avro", "--report-prefix", "hopline_report_@"]);
    let serve = Serve::start(&hopline.with_variable("HOPLINE_SCHEMA_REGISTRY", &url.replace("//", "//me:s3cr3t@")));
    assert_eq!(serve.wait_until_quiet()["traces"], 3);
    await_problem(&serve, "reports", &format!("the schema registry at {url} cannot be asked"));
    wait_for("rows to wait", || (export(&serve, "reports")["queued"] != 0).then_some(()));
    let page = serve.get("/").says(&["An export is failing"]).body;
    let at_zero = ["sent", "dropped"].map(|name| format!("hopline_export_{name}_total{{to=\"reports\"}} 0\n"));
    let others = ["hopline_export_failures_total{to=\"reports\"}", "hopline_export_queued{to=\"reports\"}"];
    assert!(!serve.get("/metrics").says(&[&at_zero[0], &at_zero[1]]).says(&others).body.contains("otlp"));

    let _registry = registry(&dir, &url["http://".len()..]);
    await_drained(&serve, "reports");
    assert_eq!(json!([export(&serve, "reports")["problem"], export(&serve, "reports")["dropped"]]), json!([null, 0]));
    assert!(!(serve.stderr() + &page).contains("s3cr3t"));
}

/// A request's time, path, token, and how many spans it has.
type Received = (Instant, String, String, usize);
/// A status and a body.
type Reply = (u16, &'static [u8]);

/// Gives the answers of its script in turn, and then takes everything.
struct Receiver {
    url: String,
    script: Arc<Mutex<VecDeque<Reply>>>,
    received: Arc<Mutex<Vec<Received>>>,
    _server: (Accepting, tokio::runtime::Runtime),
}

impl Receiver {
    fn start() -> Receiver {
        let (script, received) = (Arc::<Mutex<VecDeque<_>>>::default(), Arc::<Mutex<Vec<Received>>>::default());
        let (runtime, shared) = (tokio::runtime::Runtime::new().unwrap(), (script.clone(), received.clone()));
        let (accepting, address) = runtime.block_on(async {
            let (listener, address) = "127.0.0.1:0".parse::<Address>().unwrap().bind("--listen").await.unwrap();
            let answer = move |request: Request, _| {
                let (script, received) = shared.clone();
                async move {
                    let (head, body) = request.into_parts();
                    let body = to_bytes(body, usize::MAX).await.unwrap();
                    let spans = String::from_utf8_lossy(&body).matches("messaging.system").count();
                    let token = head.headers["authorization"].to_str().unwrap().to_owned();
                    received.lock().unwrap().push((Instant::now(), head.uri.to_string(), token, spans));
                    let (status, body): Reply = script.lock().unwrap().pop_front().unwrap_or((200, b""));
                    let asked = [("retry-after", if status == 429 { "2" } else { "0" })];
                    (StatusCode::from_u16(status).unwrap(), asked, body).into_response()
                }
            };
            (Accepting::start(listener, answer), address)
        });
        Receiver { url: format!("http://{address}"), script, received, _server: (accepting, runtime) }
    }
}

#[test]
fn each_answer_of_a_receiver_is_heeded_and_what_is_dropped_is_counted() {
    let (scope, receiver) = (Scope::new(&["placed"], 1), Receiver::start());
    let hopline = on_one_step(&scope).with(&["--otlp", &format!("{}/otel/?key=s3cr3t", receiver.url)]);
    let hopline = hopline.with_variable("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a, Authorization=Bearer%20s3cr3t");
    // Too busy twice; too large; then of the halves, one rejected span of four, and all four.
    let partly = b"\x0a\x07\x08\x01\x12\x03old";
    receiver.script.lock().unwrap().extend([(503, &b""[..]), (429, b""), (413, b""), (200, partly), (400, b"")]);
    place(&scope, 0..8, half_an_hour_ago());
    let serve = Serve::start(&hopline);
    await_problem(&serve, "otlp", "refuses spans, which are dropped: HTTP 400");
    place(&scope, 8..9, now_ms());
    wait_for("the next span", || (export(&serve, "otlp")["sent"] == 4).then_some(()));
    await_drained(&serve, "otlp");

    let received = receiver.received.lock().unwrap().clone();
    assert_eq!(Vec::from_iter(received.iter().map(|request| request.3)), [8, 8, 8, 4, 4, 1]);
    assert!(received[2].0 - received[1].0 >= Duration::from_secs(2));
    assert_eq!((&*received[0].1, &*received[0].2), ("/otel/v1/traces?key=s3cr3t", "Bearer s3cr3t"));
    let expected = json!({ "to": "otlp", "sent": 4, "dropped": 5, "failures": 5, "queued": 0, "problem": null });
    assert_eq!(export(&serve, "otlp"), expected);
    serve.get("/metrics").says(&["hopline_export_dropped_total{to=\"otlp\"} 5\n"]);
    assert!(serve.stderr().contains("HTTP 503") && !serve.stderr().contains("s3cr3t"));
}

#[test]
fn a_receiver_that_never_answers_holds_up_nothing_and_what_expires_is_counted() {
    let (scope, silent) = (Scope::new(&["placed"], 1), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", silent.local_addr().unwrap());
    let serve = Serve::start(&on_one_step(&scope).with(&["--otlp", &url, "--retention", "4s"]));
    place(&scope, 0..3, now_ms());
    let request = silent.accept().unwrap();
    place(&scope, 3..5, now_ms());
    assert_eq!(serve.wait_until_quiet()["coverage"]["counts"]["by_header"], 5);
    wait_for("the traces to expire", || (serve.status()["traces"] == 0).then_some(()));
    drop((request, silent));
    wait_for("the count", || (export(&serve, "otlp")["dropped"] == 5).then_some(()));
    await_problem(&serve, "otlp", "will keep trying");
    assert_eq!(export(&serve, "otlp")["sent"], 0);
}
