//! A backlog that is older than what a report reads must not vanish from it.

use testbed::{Scope, now_ms};

use super::{HOPLINE, an_hour_ago, place};

#[test]
fn a_group_behind_the_first_record_read_gets_a_row_of_its_own() {
    let scope = Scope::new(&["placed"], 1);
    let intake = scope.service("intake");
    place(&intake, 0..10, 0, now_ms() - 48 * 3_600_000);
    place(&intake, 10..11, 0, an_hour_ago());
    {
        let stopped = scope.service("stopped").subscribed("placed", &[]);
        stopped.commit(&stopped.receive());
    }
    for (group, offset) in [("slow", 3), ("one-behind", 9), ("caught-up", 11)] {
        scope.kafka.commit(&scope.name(group), &[(&scope.name("placed"), 0, offset)]);
    }
    let routes = ["stopped", "slow", "one-behind", "caught-up"].map(|service| format!("@placed > @{service}"));
    let hopline = routes.iter().fold(scope.on_brokers(HOPLINE), |hopline, route| hopline.with(&["--route", route]));

    let rows = hopline.rows(&["report", "stuck_trace"]);
    rows.are(
        "waiting_for last_topic partition key offsets reason",
        &[
            "stopped    placed 0 -        9 no-consumer",
            "stopped    placed 0 order-10 - no-consumer",
            "slow       placed 0 -        7 lagging",
            "slow       placed 0 order-10 - lagging",
            "one-behind placed 0 order-10 - lagging",
        ],
    );
    rows.only("key", "-").are("trace_id", &["-", "-"]);
}

#[test]
fn records_deleted_unread_are_expired() {
    let scope = Scope::new(&["placed"], 1);
    place(&scope.service("intake"), 0..10, 0, an_hour_ago());
    scope.kafka.commit(&scope.name("enrich"), &[(&scope.name("placed"), 0, 2)]);
    scope.kafka.delete_records(&scope.name("placed"), 0, 9);
    let hopline = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @enrich"]);
    hopline.rows(&["report", "stuck_trace"]).are("key offsets reason", &["- 7 expired", "order-9 - lagging"]);

    // With no record left at all, the loss is still a problem found.
    scope.kafka.delete_records(&scope.name("placed"), 0, 10);
    hopline.rows(&["report", "stuck_trace"]).are("key offsets reason", &["- 8 expired"]);
}
