//! Requests about groups and transactions that three brokers coordinate.

use hopline_wire::{Marker, Value};
use testbed::raw::{Raw, data, error_name};
use testbed::{Coordinator, Kafka, Spare, View, wait_for};

use super::super::start;
use super::{Call, all, errors, names, numbers, texts};

/// Not in the order of the brokers. The group on node N has committed the offset 10 N.
fn groups(kafka: &Kafka, topic: &str) -> [String; 3] {
    [3, 1, 2].map(|node| {
        let (group, mut raw) =
            (kafka.coordinated_by(node, Coordinator::Group, "split"), Raw::connect(&kafka.node(node)));
        wait_for("a commit", || (raw.commit(&group, ("", -1), topic, 10 * node as i64, "") == 0).then_some(()));
        group
    })
}

fn offsets_of(groups: &[String]) -> Call {
    let entry = |group: &String| [("GroupId", group.as_str().into()), ("MemberEpoch", (-1).into())];
    Call::new(9, 9).with("Groups", Value::from_iter(groups.iter().map(entry)))
}

/// How often a list has each of `wanted`.
fn counts(answer: &Value, field: &str, wanted: &[String; 3]) -> [usize; 3] {
    wanted.each_ref().map(|name| texts(answer, field).iter().filter(|listed| *listed == name).count())
}

#[test]
fn groups_on_three_coordinators_are_fetched_described_listed_and_deleted_in_one_request() {
    let kafka = Kafka::shared();
    let topic = kafka.spread_topic("split", 1);
    for view in View::BOTH {
        let (gateway, groups) = (start(&kafka, view, &[]), groups(&kafka, &topic));
        let fetched = offsets_of(&groups).to(gateway.kafka());
        assert_eq!(
            (texts(&fetched, "GroupId"), numbers(&fetched, "CommittedOffset")),
            (groups.to_vec(), vec![30, 10, 20])
        );

        let describe = |groups: &[String]| Call::new(15, 6).with("Groups", names(groups));
        let direct = [3, 1, 2].iter().zip(groups.chunks(1)).map(|(node, group)| describe(group).to(&kafka.node(*node)));
        let direct = Value::from_iter(direct.map(|answer| all(&answer, "Groups")[0].clone()));
        assert_eq!(describe(&groups).to(gateway.kafka()).get("Groups"), &direct);
        assert_eq!(counts(&Call::new(16, 5).to(gateway.kafka()), "GroupId", &groups), [1, 1, 1]);

        let deleted = Call::new(42, 2).with("GroupsNames", names(&groups)).to(gateway.kafka());
        assert_eq!((texts(&deleted, "GroupId"), numbers(&deleted, "ErrorCode")), (groups.to_vec(), vec![0; 3]));
        assert_eq!(errors(&describe(&groups).to(gateway.kafka())), ["GroupIdNotFound"; 3]);
    }
}

#[test]
fn transactions_on_three_coordinators_commit_offsets_elsewhere_and_are_described_and_listed() {
    let kafka = Kafka::shared();
    for view in View::BOTH {
        let (gateway, topic) = (start(&kafka, view, &[]), kafka.spread_topic("split", 1));
        let mut raw = Raw::connect(gateway.kafka());
        let ids = [2, 3, 1].map(|node| kafka.coordinated_by(node, Coordinator::Transaction, "split"));
        let writers = ids.each_ref().map(|id| raw.begin(id, &topic));
        let group = kafka.coordinated_by(3, Coordinator::Group, "split");
        raw.produce(&topic, Some(&ids[0]), data(&writers[0], 0, 2));
        assert_eq!(error_name(raw.add_group(&writers[0], &group)), "None");
        assert_eq!(error_name(raw.commit_in(&writers[0], &group, &topic, 2)), "None");
        raw.end(&writers[0], Marker::Commit);
        raw.end(&writers[1], Marker::Abort);
        assert_eq!(Raw::connect(&kafka.node(3)).committed(&group, &topic, true), Ok(2));

        let described = Call::new(65, 0).with("TransactionalIds", names(&ids)).to(gateway.kafka());
        assert_eq!(texts(&described, "TransactionalId"), ids);
        assert_eq!(texts(&described, "TransactionState"), ["CompleteCommit", "CompleteAbort", "Ongoing"]);
        let states = Value::from_iter(["CompleteCommit", "Ongoing", "Odd"]);
        let listed = Call::new(66, 0).with("StateFilters", states).to(gateway.kafka());
        assert_eq!(counts(&listed, "TransactionalId", &ids), [1, 0, 1]);
        assert_eq!(texts(&listed, "UnknownStateFilters"), ["Odd"]);
        raw.end(&writers[2], Marker::Abort);
    }
}

#[test]
fn only_the_mirror_view_tells_a_producer_that_its_groups_coordinator_has_moved() {
    let spare = Spare::take();
    let kafka = spare.kafka();
    let (topic, group) = (kafka.spread_topic("moved", 1), kafka.coordinated_by(2, Coordinator::Group, "moved"));
    let gateways = View::BOTH.map(|view| start(&kafka, view, &[]));
    // Two on each gateway: the first meets a stale route, and the second one that the first has mended.
    let mut producers = [0, 0, 1, 1].map(|at| {
        let mut raw = Raw::connect(gateways[at].kafka());
        let writer = raw.begin(&kafka.coordinated_by(1, Coordinator::Transaction, "moved"), &topic);
        assert_eq!(error_name(raw.add_group(&writer, &group)), "None");
        wait_for("a commit", || (raw.commit_in(&writer, &group, &topic, 1) == 0).then_some(()));
        (View::BOTH[at], raw, writer)
    });
    kafka.move_coordinator(Coordinator::Group, 2, 3);
    for node in 1..=3 {
        wait_for("the news", || (kafka.node(node).coordinator(Coordinator::Group, &group) == 3).then_some(()));
    }
    wait_for("the new coordinator", || Raw::connect(&kafka.node(3)).committed(&group, &topic, false).ok());

    for (view, raw, writer) in &mut producers {
        let request = writer.commit_offset(&group, &topic, 2);
        let answers = [(); 2].map(|()| error_name(raw.call(&request, 3).topics[0].partitions[0].error_code));
        let first = if matches!(view, View::Mirror) { "NotCoordinator" } else { "None" };
        assert_eq!(answers, [first, "None"], "{view:?}");
        raw.end(writer, Marker::Abort);
    }
}

#[test]
fn a_dead_broker_fails_only_its_own_groups_and_no_list_is_given_without_them() {
    let mut spare = Spare::take();
    let kafka = spare.kafka();
    let groups = groups(&kafka, &kafka.spread_topic("split", 1));
    let gateways = View::BOTH.map(|view| start(&kafka, view, &[]));
    for gateway in &gateways {
        assert_eq!(numbers(&offsets_of(&groups).to(gateway.kafka()), "CommittedOffset"), [30, 10, 20]);
    }

    // The cluster takes it for alive for some seconds more.
    spare.kill(3);
    for gateway in gateways.each_ref().map(|gateway| gateway.kafka()) {
        let fetched = offsets_of(&groups).to(gateway);
        assert_eq!((error_name(numbers(&fetched, "ErrorCode")[0] as i16).as_str()), "NotCoordinator");
        assert_eq!(numbers(&fetched, "CommittedOffset"), [10, 20]);
        let listed = Call::new(16, 5).to(gateway);
        assert_eq!((errors(&listed), texts(&listed, "GroupId")), (vec!["CoordinatorNotAvailable".to_owned()], vec![]));
        assert_eq!(errors(&Call::new(66, 0).to(gateway)), ["CoordinatorLoadInProgress"]);
        assert_eq!(errors(&Call::new(35, 4).to(gateway)), ["BrokerNotAvailable"]);
        assert_eq!(Call::new(35, 2).try_to(gateway), None, "this version has no error of its own");
    }
    for gateway in gateways.each_ref().map(|gateway| gateway.kafka()) {
        wait_for("another coordinator", || {
            (numbers(&offsets_of(&groups).to(gateway), "CommittedOffset") == [30, 10, 20]).then_some(())
        });
        let listed = wait_for("a list", || Some(Call::new(16, 5).to(gateway)).filter(|list| errors(list) == ["None"]));
        assert_eq!(counts(&listed, "GroupId", &groups), [1, 1, 1]);
    }
}

#[test]
fn a_request_about_too_many_things_costs_its_connection_and_no_more() {
    let gateway = start(&Kafka::shared(), View::Single, &[]);
    let producers = |name: &str, count: i32| {
        let topic = [("Name", name.into()), ("PartitionIndexes", (0..count).collect())];
        Call::new(61, 0).with("Topics", Value::from_iter([topic])).try_to(gateway.kafka())
    };
    assert_eq!(producers("absent", 100_001), None);
    assert_eq!(producers("absent", 700_000), None);
    // The name must not be copied for each partition.
    let answer = producers(&"x".repeat(30_000), 100_000).unwrap();
    assert_eq!(numbers(&answer, "ErrorCode"), vec![3; 100_000]);
    assert!(gateway.stderr().contains("asks about more than 100000 things"), "{}", gateway.stderr());
}
