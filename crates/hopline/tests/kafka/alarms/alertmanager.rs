//! Notifications, as a real Alertmanager takes them.

use serde_json::json;
use testbed::{Alertmanager, Record, Scope, Serve, now_ms};

use super::*;

#[test]
fn alertmanager_fires_an_alarm_once_and_resolves_it_when_it_is_shelved() {
    let (scope, manager) = (Scope::new(&["shipped"], 1), Alertmanager::start());
    scope.service("ship").send(Record::order(1, "shipped", 0, now_ms()));
    scope.kafka.commit_as_member(&scope.name("notify"), &scope.name("shipped"));
    let hopline = scope.on_brokers(env!("CARGO_BIN_EXE_hopline"));
    let hopline = hopline.with(&["--route", "@shipped > @notify", "--deadline", "1s", "--alertmanager", &manager.url]);
    let serve = Serve::start(&hopline);

    let name = format!("Group without members: {}", scope.name("notify"));
    let await_state = |state: &str| {
        wait_for(&format!("an alert that is {state}"), || {
            let mut alerts = manager.alerts();
            alerts.retain(|alert| alert["labels"]["alertname"] == *name);
            assert!(alerts.len() <= 1, "{alerts:#?}");
            alerts.pop().filter(|alert| alert["annotations"]["state"] == state)
        })
    };
    let alert = await_state("ActiveLatched");
    let (class, priority) = ("Group without members", "P2_MAJOR");
    assert_eq!(
        alert["labels"],
        json!({ "alertname": name, "source": "pipeline", "priority": priority, "class": class, "system": "pipeline" })
    );
    assert_eq!(alert["status"]["state"], "active");

    let post = |action: &str, body: serde_json::Value| {
        serve.request("POST", &format!("/api/v1/alarms/{action}"), &[], &body.to_string()).has_status(204)
    };
    let named = json!([{ "source": "pipeline", "name": name }]);
    post("ack", json!({ "alarms": named }));
    assert_eq!(await_state("Active")["fingerprint"], alert["fingerprint"]);
    post("shelve", json!({ "alarms": named, "duration": "1h" }));
    wait_for("no alert", || manager.alerts().is_empty().then_some(()));
    serve.get("/metrics").says(&["\nhopline_notifications_total{outcome=\"failed\"} 0\n"]);
}
