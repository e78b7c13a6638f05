//! The cluster changes under a running server, which itself changes nothing.

use std::path::Path;

use rdkafka::consumer::{BaseConsumer, Consumer};
use testbed::{PATIENCE, Record, Scope, Serve, wait_for};

use super::agreement::Reports;
use super::flow::{Flow, PARTITIONS};
use super::{DEADLINE, DEADLINE_MS, HOPLINE, half_an_hour_ago, journeys, settle};

#[test]
fn a_leader_that_moves_and_a_new_partition() {
    let mut flow = Flow::new();
    let serve = Serve::start(&flow.hopline());
    flow.pass_but_one(20);
    serve.wait_until_quiet();

    let (kafka, placed) = (flow.scope.kafka.clone(), flow.scope.name("placed"));
    for topic in ["placed", "enriched"] {
        kafka.grow_topic(&flow.scope.name(topic), PARTITIONS + 1);
    }
    // New producers, which know of the new partitions.
    (flow.intake, flow.enrich) = (flow.scope.service("intake"), flow.scope.service("enrich"));
    let orders = flow.draft(5, PARTITIONS..PARTITIONS + 1);
    flow.forward(&flow.intake.send_all(orders));
    wait_for("the new partition", || (serve.status()["traces"] == flow.placed).then_some(()));

    let client = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/reader/Client.java");
    kafka.run_java(&client, &["move", &placed]);
    flow.pass_but_one(20);
    flow.check(&serve);
}

#[test]
fn a_topic_that_is_deleted_and_made_again() {
    let mut flow = Flow::new();
    let mut serve = Serve::start(&flow.hopline());
    flow.pass_but_one(10);
    serve.wait_until_quiet();

    // The new `placed` grows past the old one's end while the server is down, so only its id tells them apart.
    serve.kill();
    make_again(&flow.scope, "placed", "enrich");
    flow.intake = flow.scope.service("intake");
    flow.pass_but_one(30);
    serve.restart();
    settle(&serve, DEADLINE_MS);
    serve.report("coverage").are("this_topic records", &["placed 30", "enriched 38"]);
    journeys(&serve, "order-0").nested("records").are("topic", &["enriched"]);
    Reports::of(&flow.hopline()).check(&serve);

    make_again(&flow.scope, "enriched", "ship");
    flow.enrich = flow.scope.service("enrich");
    flow.pass(4);
    wait_for("the new topic", || (journeys(&serve, "order-43").nested("records").0.len() == 2).then_some(()));
    settle(&serve, DEADLINE_MS);
    serve.report("coverage").are("this_topic records", &["placed 34", "enriched 4"]);
    assert_eq!(journeys(&serve, "order-0").0.len(), 0);
    Reports::of(&flow.hopline()).check(&serve);
}

fn make_again(scope: &Scope, topic: &str, group: &str) {
    let (kafka, name) = (&scope.kafka, scope.name(topic));
    kafka.delete_topic(&name);
    wait_for("its offsets to go", || kafka.committed(&scope.name(group), &name, 0).is_none().then_some(()));
    scope.create(&[topic], PARTITIONS, &[]);
}

#[test]
fn a_new_topic_is_followed_from_its_first_record() {
    let scope = Scope::new(&["placed"], 1);
    let hopline = scope.on_brokers(HOPLINE).with(&["--topics", "@.*", "--deadline", DEADLINE]);
    let serve = Serve::start(&hopline);
    let inputs =
        scope.service("intake").send_all((0..5).map(|order| Record::order(order, "placed", 0, half_an_hour_ago())));
    serve.wait_until_quiet();

    scope.create(&["enriched"], 1, &[]);
    scope.service("enrich").send_all(inputs.iter().map(|input| input.onto("enriched", 20)));
    wait_for("the new topic", || (journeys(&serve, "order-4").nested("records").0.len() == 2).then_some(()));
    settle(&serve, DEADLINE_MS);
    serve.report("coverage").are("this_topic records", &["placed 5", "enriched 5"]);
    Reports::of(&hopline).check(&serve);
}

/// The brokers would create a topic for anyone who asked for it, and neither `enriched` nor the marker topic exists.
#[test]
fn it_joins_no_group_and_creates_no_topic() {
    let mut flow = Flow::on(Scope::new(&["placed"], PARTITIONS));
    let orders = flow.draft(4, 0..PARTITIONS);
    let inputs = flow.intake.send_all(orders);
    let serve = Serve::start(&flow.hopline());
    settle(&serve, DEADLINE_MS);
    assert_eq!(serve.status()["traces"], 4);

    let client: BaseConsumer = flow.scope.kafka.config(&[]).create().unwrap();
    let is_of_other_tests = |name: &str| {
        ["hopline-outbox-", "hopline-alarm-", "hopline_report_t-"].iter().any(|start| name.starts_with(start))
    };
    let is_its =
        |name: &&str| name.starts_with(&flow.scope.name("")) || name.contains("hopline") && !is_of_other_tests(name);
    let metadata = client.fetch_metadata(None, PATIENCE).unwrap();
    let topics: Vec<_> = metadata.topics().iter().map(|topic| topic.name()).filter(is_its).collect();
    assert_eq!(topics, [flow.scope.name("placed")]);
    for group in wait_for("the groups", || client.fetch_group_list(None, PATIENCE).ok()).groups() {
        let mut names = group.members().iter().map(|member| member.client_id()).chain([group.name()]);
        assert_eq!(names.find(is_its), None);
    }

    // A route's topic is followed once someone else creates it.
    flow.scope.create(&["enriched"], PARTITIONS, &[]);
    flow.forward(&inputs);
    wait_for("the new topic", || (journeys(&serve, "order-3").nested("records").0.len() == 2).then_some(()));
    flow.check(&serve);
}
