//! `hopline serve` on a live cluster, held against `hopline report` and against what each test wrote.

mod agreement;
mod cluster_changes;
mod data_dir;
pub mod exports;
mod flow;
mod pipeline;
mod restarts;
mod retention;
mod timing;

use testbed::{Rows, Serve, now_ms};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
/// The `--deadline` of most tests, which wait this long for a commit to be trusted.
const DEADLINE: &str = "1s";
const DEADLINE_MS: i64 = 1000;

/// Inside the default `--from` of both commands, and far past any deadline.
fn half_an_hour_ago() -> i64 {
    now_ms() - 1_800_000
}

/// Waits until every commit so far has been seen, and has been so for `deadline_ms`.
#[track_caller]
fn settle(serve: &Serve, deadline_ms: i64) {
    serve.wait_until_quiet();
    serve.wait_until_quiet_at(now_ms() + deadline_ms + deadline_ms / 10);
}

/// The rows of `/api/v1/stuck`.
#[track_caller]
fn stuck_groups(serve: &Serve) -> Rows {
    Rows::of(&serve.json("/api/v1/stuck"))
}

/// The steps of `/api/v1/overview`, each with the fields of its `delivery` among its own.
#[track_caller]
fn overview_steps(serve: &Serve) -> Rows {
    let mut steps = Rows::of(&serve.json("/api/v1/overview?from=-2h")["steps"]);
    for step in &mut steps.0 {
        let delivery = step["delivery"].as_object().unwrap().clone();
        step.as_object_mut().unwrap().extend(delivery);
    }
    steps
}

/// The journeys that hold `key`.
#[track_caller]
fn journeys(serve: &Serve, key: &str) -> Rows {
    Rows::of(&serve.json(&format!("/api/v1/journeys?key={key}"))["journeys"])
}

/// Neither the stored verdicts nor fresh ones blame a service for a record.
#[track_caller]
fn check_nothing_is_lost(serve: &Serve) {
    for stuck in [stuck_groups(serve), serve.report("stuck_trace")] {
        assert_eq!(stuck.only("reason", "dropped").0.first(), None);
    }
    for row in [overview_steps(serve).0, serve.report("delivery").0].concat() {
        assert_eq!(row["dropped"], 0, "{row}");
    }
}
