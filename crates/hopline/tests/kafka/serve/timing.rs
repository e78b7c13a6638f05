//! Verdicts that come with time alone.

use testbed::{Record, Scope, Serve, now_ms, wait_for};

use super::flow::ROUTE;
use super::{HOPLINE, check_nothing_is_lost, half_an_hour_ago, overview_steps, settle, stuck_groups};

#[test]
fn a_step_on_an_idle_topic_is_stuck_when_due_and_clears_when_done() {
    let scope = Scope::new(&["placed", "enriched"], 1);
    let commit = |group, topic, offset| scope.kafka.commit(&scope.name(group), &[(&scope.name(topic), 0, offset)]);
    commit("enrich", "placed", 0);
    commit("ship", "enriched", 0);
    let serve = Serve::start(&scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", "3s"]));
    let input = scope.service("intake").send(Record::order(0, "placed", 0, now_ms()));
    check_stuck_just_after(&serve, input.time_ms + 3000);
    stuck_groups(&serve).are("service reason traces", &["enrich lagging 1"]);

    let output = scope.service("enrich").send(Record { time_ms: now_ms(), ..input.onto("enriched", 0) });
    commit("enrich", "placed", 1);
    serve.wait_until_quiet();
    check_stuck_just_after(&serve, output.time_ms + 3000);
    stuck_groups(&serve).are("service reason traces", &["ship lagging 1"]);

    commit("ship", "enriched", 1);
    assert_eq!(serve.wait_until_quiet()["stuck"], 0);
    assert_eq!(stuck_groups(&serve).0.len(), 0);
    overview_steps(&serve).are("service arrived pending done", &["enrich 1 0 1", "ship 1 0 1"]);
}

/// Goes by the server's own time of judgement, so that a slow machine changes nothing.
#[track_caller]
fn check_stuck_just_after(serve: &Serve, due_ms: i64) {
    serve.wait_until_quiet();
    let status = wait_for("the deadline", || {
        let status = serve.status();
        assert!(status["stuck"] == 0 || status["judged_at_ms"].as_i64() > Some(due_ms), "due at {due_ms}: {status}");
        serve.quiet_at(due_ms)
    });
    assert_eq!(status["stuck"], 1);
}

/// The service works off a backlog, commits each batch as soon as it has it, and finishes its records out of order.
/// So those in hand are overdue, committed past, and between finished ones: all that a dropped record is.
#[test]
fn a_healthy_service_that_commits_early_drops_nothing() {
    const DEADLINE_MS: i64 = 15_000;
    let scope = Scope::new(&["placed", "enriched"], 1).with_markers();
    let hopline = scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", &format!("{DEADLINE_MS}ms")]);
    let (serve, intake) = (Serve::start(&hopline), scope.service("intake"));
    let settings = [("enable.auto.commit", "true"), ("auto.commit.interval.ms", "100")];
    let enrich = scope.service("enrich").subscribed("placed", &settings);
    let finish = |inputs: &[Record]| {
        enrich.send_all(inputs.iter().map(|input| Record { time_ms: now_ms(), ..input.onto("enriched", 0) }));
    };
    let take_batch = |first: usize| {
        intake.send_all((first..first + 5).map(|order| Record::order(order, "placed", 0, half_an_hour_ago())));
        let batch = [(); 5].map(|()| enrich.receive());
        batch.iter().for_each(|input| _ = enrich.mark(input, now_ms()));
        scope.flush_markers();
        let committed = || scope.kafka.committed(&scope.name("enrich"), &scope.name("placed"), 0);
        wait_for("the automatic commit", || committed().filter(|offset| *offset == batch[4].offset + 1));
        finish(&[batch[0].clone(), batch[4].clone()]);
        batch
    };
    for first in [0, 5] {
        let batch = take_batch(first);
        serve.wait_until_quiet();
        check_nothing_is_lost(&serve);
        finish(&batch[1..4]);
    }

    // The same evidence does prove a drop, once it has stood for a deadline.
    let batch = take_batch(10);
    finish(&batch[2..4]);
    settle(&serve, DEADLINE_MS);
    serve.report("stuck_trace").only("waiting_for", "enrich").are("key reason", &["order-11 dropped"]);
    overview_steps(&serve).only("service", "enrich").are("arrived dropped done", &["15 1 14"]);
}
