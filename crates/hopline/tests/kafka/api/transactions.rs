//! Open and ended transactions, as the API and the page tell them.

use serde_json::{Value, json};
use testbed::{Hopline, Record, Rows, Scope, Secured, Serve, now_ms, wait_for};

use super::HOPLINE;

const PATH: &str = "/api/v1/transactions";

fn order(number: usize, partition: i32) -> Record {
    Record::order(number, "placed", partition, now_ms())
}

/// Waits for the one transaction in `list` that is as wanted, and has been seen more than once.
#[track_caller]
fn one(serve: &Serve, list: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("a transaction among the {list}"), || {
        let all = serve.json(PATH)[list].as_array()?.clone();
        all.into_iter().find(|one| one["first_seen_ms"] != one["last_seen_ms"] && is_wanted(one))
    })
}

#[test]
fn transactions_are_followed_to_their_markers() {
    let scope = Scope::new(&["placed"], 2);
    let (plain, ship) = (scope.service("intake"), scope.service("ship").transactional("ship-1"));
    plain.send(order(0, 0));
    scope.kafka.commit(&scope.name("billing"), &[(&scope.name("placed"), 0, 1)]);
    ship.begin();
    ship.send_all([order(1, 0), order(2, 0), order(3, 1)]);
    plain.send(order(4, 0));
    let serve = Serve::start(&scope.on_brokers(HOPLINE).with(&["--topics", "@placed"]));
    let runs = |offset: i64| {
        Rows::of(&serve.json(&format!("{PATH}/around?topic=@placed&partition=0&offset={offset}"))["runs"])
    };

    let open = one(&serve, "open", |_| true);
    Rows::of(&json!([open])).are("transactional_id coordinator_state verdict", &["ship-1 Ongoing live"]);
    let holds = Rows::of(&open["partitions"]);
    holds.are("topic partition first_offset held_offsets", &["placed 0 1 3", "placed 1 0 1"]);
    holds.nested("groups").are("group offset", &["billing 1"]);
    runs(1).are("first_offset verdict selected", &["0 committed false", "1 open true", "3 held false"]);

    ship.abort();
    let ended = one(&serve, "ended", |one| one["partitions"][0]["marker_offset"] == 4);
    let (ending, started_ms) = (&ended["ending"], open["started_ms"].as_i64().unwrap());
    assert_eq!(ending["outcome"], "aborted");
    assert_eq!(ending["duration_ms"], ending["ended_ms"].as_i64().unwrap() - started_ms);
    runs(2).only("selected", "true").are("first_offset verdict", &["1 aborted", "4 abort-marker"]);

    for (query, text) in [
        ("?topic=other", "not followed"),
        ("/around?topic=other&partition=0&offset=0", "not followed"),
        ("/around?topic=@placed&partition=2&offset=0", "no readable partition 2"),
        ("/around?topic=@placed&partition=0&offset=5", "holds 0 to 4"),
        ("/around?topic=@placed&partition=0", "`offset` is missing"),
    ] {
        serve.get(&format!("{PATH}{query}")).has_status(400).says(&[text]);
    }
    serve.get("/transactions?topic=other").has_status(200).says(&["That topic is not followed"]);
    serve.get("/transactions?topic=@placed&partition=0&offset=9").has_status(200).says(&["holds 0 to 4"]);
    serve.get("/transactions?topic=@placed&offset=1").has_status(400).says(&["partition and offset together"]);
}

#[test]
fn a_principal_that_cannot_see_a_live_transaction_is_told_the_right_and_traces_on() {
    let secured = Secured::shared();
    let (scope, user) = (secured.scope(&["placed"], 1), secured.principal());
    secured.allow(&user, &[&format!("Read Topic {}*", scope.name("")), "Describe Topic *", "Describe Group *"]);
    let ship = scope.service("ship").transactional("ship-1");
    ship.begin();
    ship.send(order(1, 0));
    let flags = ["-F", &user.file, "--topics", "@placed", "--marker-topic", "@markers"];
    let serve = Serve::start(&Hopline::new(HOPLINE).prefixed(&scope.name("")).with(&flags));

    let open = one(&serve, "open", |_| true);
    assert_eq!((&open["verdict"], &open["transactional_id"]), (&json!("unknown"), &Value::Null));
    let page = serve.get("/transactions").says(&["grant Describe on every transactional id"]);
    assert!(!page.body.contains("abort"), "{}", page.body);
    assert_eq!(serve.wait_until_quiet()["coverage"]["problems"], json!([]));
    ship.commit_transaction(None);
    one(&serve, "ended", |one| one["ending"]["outcome"] == "committed");
}
