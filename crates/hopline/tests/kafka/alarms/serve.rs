//! The Alarms page, its API, and notifications.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use rdkafka::producer::FutureRecord;
use serde_json::{Value, json};
use testbed::browser::Browser;
use testbed::{Serve, send};

use super::*;

fn listed(serve: &Serve, view: &str) -> Rows {
    Rows::of(&serve.json(&format!("/api/v1/alarms?view={view}"))["alarms"])
}

#[track_caller]
fn await_listed(serve: &Serve, view: &str, expected: &[&str]) {
    wait_for(&format!("{expected:?}"), || (listed(serve, view).lines("name state") == expected).then_some(()));
}

#[test]
fn an_open_transaction_in_the_demo_is_one_alarm_that_is_acknowledged_mended_and_clears() {
    let (demo, browser) = (Serve::demo(&program()), Browser::start());
    browser.open(&demo.url("/alarms"));
    browser.wait_to_see("#content", &["No alarm is active"]);
    browser.click("#press-transaction");
    let only_the_cause = || {
        let names = listed(&demo, "active").lines("name");
        assert!(names.is_empty() || names == ["Blocking transaction: ship"], "{names:?}");
        names.len()
    };
    wait_for("a symptom", || (only_the_cause() == 1 && !listed(&demo, "suppressed").0.is_empty()).then_some(()));
    browser
        .wait_to_see("#alarms", &["P1 Critical", "Blocking transaction: ship", "Not acknowledged", "commit or abort"]);
    assert_eq!(browser.run("return document.querySelectorAll('#alarms tbody tr').length"), 1);
    browser.click("#view-suppressed");
    browser.wait_to_see("#alarms", &["Stuck step: enriched > ship > shipped", "Masked by Blocking transaction: ship"]);

    browser.click("#view-active");
    browser.wait_to_see("#alarms", &["Not acknowledged"]);
    browser.click("#choose-all");
    browser.click("#ack");
    browser.wait_to_see("#content", &["1 active, 0 not acknowledged"]);
    browser.click("#press-transaction");
    wait_for("it to clear", || (only_the_cause() == 0).then_some(()));
    browser.wait_to_see("#content", &["No alarm is active"]);
    assert_eq!((listed(&demo, "suppressed").0.len(), browser.console()), (0, Vec::new()));
}

#[test]
fn what_operators_did_outlives_a_kill_and_a_rebuild_and_both_kinds_are_told_and_shown() {
    let (kafka, topic) = (Kafka::shared(), unique("waiting"));
    kafka.create_topic(&topic, 1);
    send(&kafka.producer(&[]), FutureRecord::to(&topic).key("k").payload("v"));
    let groups = ["first", "second"].map(unique);
    groups.iter().for_each(|group| kafka.commit_as_member(group, &topic));
    let [first, second] = groups.each_ref().map(|group| format!("Group without members: {group}"));

    // It fails the first request on each path.
    let (runtime, posts) =
        (tokio::runtime::Runtime::new().unwrap(), Arc::new(Mutex::new(Vec::<(String, Value)>::new())));
    let (seen, listen) = (posts.clone(), "127.0.0.1:0".parse::<hopline_runtime::Address>().unwrap());
    let receiver = Router::new().fallback(async move |uri: Uri, body: String| {
        let mut seen = seen.lock().unwrap();
        let is_first = seen.iter().all(|(path, _)| *path != uri.to_string());
        seen.push((uri.to_string(), if is_first { Value::Null } else { serde_json::from_str(&body).unwrap() }));
        if is_first { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    });
    let (listener, address) = runtime.block_on(listen.bind("a receiver")).unwrap();
    let answer = move |request, _| tower::ServiceExt::oneshot(receiver.clone(), request);
    let _accepting = runtime.block_on(async {
        hopline_runtime::accepting::Accepting::start(listener, move |request, peer| {
            let answering = answer(request, peer);
            async { answering.await.unwrap() }
        })
    });

    let alarms = stocked(empty(&kafka));
    let _processor = alarms.processor();
    let routes = groups.each_ref().map(|group| format!("{topic} > {group}"));
    let (hook, manager) = (format!("http://{address}/hook?token=s3cr3t"), format!("http://{address}"));
    let hopline = alarms.hopline.with(&["--route", &routes[0], "--route", &routes[1], "--deadline", "1s"]);
    let hopline = hopline.with(&["--webhook", &hook, "--alertmanager", &manager]);
    let mut serve = Serve::start(&hopline);
    alarms.run(&["raise", "Pump 1", "Pump 2"]).exits(0);
    let all = [&first, &second, "Pump 1", "Pump 2"].map(|name| format!("{name} ActiveLatched"));
    await_listed(&serve, "active", &all.each_ref().map(String::as_str));
    serve.get("/metrics").says(&[r#"hopline_alarms_active{source="jaws",priority="P1_CRITICAL"} 2"#]);

    let post =
        |action: &str, body: Value| serve.request("POST", &format!("/api/v1/alarms/{action}"), &[], &body.to_string());
    let named =
        |own: &str, theirs: &str| json!([{ "source": "pipeline", "name": own }, { "source": "jaws", "name": theirs }]);
    post("ack", json!({ "alarms": named(&second, "Pump") })).has_status(400).says(&["did you mean"]);
    post("shelve", json!({ "alarms": named(&second, "Pump 2") })).has_status(400).says(&["needs a `duration`"]);
    post("ack", json!({ "alarms": named(&first, "Pump 1") })).has_status(204);
    let browser = Browser::start();
    browser.open(&serve.url("/alarms?find=pump+site"));
    browser.wait_to_see("#alarms", &["Pump 2", "Call <b>someone</b>"]);
    browser.click("#choose-all");
    browser.fill("#comment", "<i>known</i>");
    browser.click("#shelve");
    browser.wait_to_see("#content", &["No alarm in this view matches"]);
    post("shelve", json!({ "alarms": [{ "source": "pipeline", "name": second }], "duration": "1h" })).has_status(204);
    browser.open(&serve.url("/alarms?view=suppressed"));
    browser.wait_to_see("#alarms", &[&second, "Pump 2", "Shelved by operator until", "<i>known</i>"]);
    drop(browser);

    let told = |path: &str, each: &dyn Fn(&Value) -> Vec<Value>| {
        Vec::from_iter(
            posts
                .lock()
                .unwrap()
                .iter()
                .filter(|post| post.0 == path && !post.1.is_null())
                .flat_map(|post| each(&post.1)),
        )
    };
    wait_for("the webhook", || {
        let rows =
            Rows(told("/hook?token=s3cr3t", &|body| body["alarms"].as_array().unwrap().clone())).only("name", &second);
        (Vec::from_iter(rows.0.iter().map(|row| &row["state"])) == ["ActiveLatched", "NormalContinuousShelved"])
            .then_some(())
    });
    wait_for("Alertmanager", || {
        let mut alerts = told("/api/v2/alerts", &|body| body.as_array().unwrap().clone());
        alerts.retain(|alert| alert["labels"]["alertname"] == "Pump 2");
        let [fired, resolved] = &alerts[..] else { return None };
        assert!(resolved["endsAt"].as_str() < fired["endsAt"].as_str() && fired["labels"] == resolved["labels"]);
        Some(())
    });
    assert!(!serve.stderr().contains("s3cr3t"));

    serve.kill();
    for hopline in [hopline.clone(), hopline.with(&["--rebuild"])] {
        serve.restart_as(&hopline);
        serve.wait_until_quiet();
        std::thread::sleep(std::time::Duration::from_secs(3));
        await_listed(&serve, "active", &[&format!("{first} Active"), "Pump 1 Active"]);
        await_listed(
            &serve,
            "suppressed",
            &[&format!("{second} NormalContinuousShelved"), "Pump 2 NormalContinuousShelved"],
        );
        serve.stop().exits(0);
    }
}
