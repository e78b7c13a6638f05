//! Fetches while topics, leaders and connections change, and brokers push back.

use kafka_protocol::messages::AlterClientQuotasRequest;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use testbed::raw::{Raw, error_name, plain, text};
use testbed::{Cluster, ClusterOptions, Kafka, Spare, View, unique, wait_for};

use super::super::start;
use super::{BY_ID, BY_NAME, Topic, call, park, soon, words};

#[test]
fn a_recreated_topic_is_read_afresh_and_a_cold_gateway_finds_it_by_id() {
    let kafka = Kafka::shared();
    let (old, gateway) = (Topic::spread(&kafka, 3), start(&kafka, View::Single, &[]));
    (0..3).for_each(|partition| old.write(partition, 2));
    // The new topic's epochs are lower than this one.
    kafka.move_leader(&old.name, 0, 2);
    let mut connections = [BY_NAME, BY_ID].map(|version| (Raw::connect(gateway.kafka()), version));
    let reads = |raw: &mut Raw, topic: &Topic, version, expected: &str| {
        wait_for(expected, || (call(raw, &topic.look(&[0; 3]), version) == expected).then_some(()));
    };
    connections.iter_mut().for_each(|(raw, version)| reads(raw, &old, *version, "0,1/2 0,1/2 0,1/2"));

    kafka.delete_topic(&old.name);
    kafka.create_placed(&old.name, &[vec![3], vec![1], vec![2]], &[]);
    let new = Topic::named(&kafka, &old.name);
    (0..3).for_each(|partition| new.write(partition, 1));
    for (raw, version) in &mut connections {
        reads(raw, &new, *version, "0/1 0/1 0/1");
        assert_eq!(call(raw, &old.poll(&[0]), BY_ID), "UnknownTopicId");
    }

    let cold = start(&kafka, View::Mirror, &[]);
    assert_eq!(call(&mut Raw::connect(cold.kafka()), &new.look(&[0; 3]), BY_ID), "0/1 0/1 0/1");
}

#[test]
fn an_unknown_topic_or_partition_fails_alone_and_is_not_created() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (Topic::spread(&kafka, 2), start(&kafka, View::Single, &[]));
    let absent = Topic::named(&kafka, &unique("absent"));
    let mut request = topic.poll(&[0; 3]);
    request.topics.extend(absent.poll(&[0]).topics);
    let answer = call(&mut Raw::connect(gateway.kafka()), &request, BY_NAME);
    assert_eq!(answer, "/0 /0 UnknownTopicOrPartition UnknownTopicOrPartition");
    // Topics are created in order, so an earlier one would show by now.
    kafka.spread_topic("later", 1);
    let found = Raw::connect(&kafka.node(1)).metadata(&absent.name, false);
    assert_eq!(error_name(found.error_code), "UnknownTopicOrPartition");
}

#[test]
fn a_leader_that_moves_under_a_parked_fetch_is_followed_and_its_address_is_kept_back() {
    let kafka = Kafka::shared();
    for view in View::BOTH {
        let (topic, gateway) = (Topic::spread(&kafka, 3), start(&kafka, view, &[]));
        let mut raw = Raw::connect(gateway.kafka());
        let mut request = topic.poll(&[0; 3]);
        request.topics[0].partitions[1].current_leader_epoch = kafka.partition(&topic.name, 1).leader_epoch;
        park(&mut raw, &request, BY_ID);
        kafka.move_leader(&topic.name, 1, 3);
        let first = soon(&mut raw, BY_ID);
        assert!(["/0 NotLeaderOrFollower /0", "/0 FencedLeaderEpoch /0"].contains(&words(&first).as_str()));

        // A broker that refuses a stale epoch names the leader and its address.
        assert!(!topic.leader(1).call(&request, BY_ID).node_endpoints.is_empty());
        let stale = raw.call(&request, BY_ID);
        let leader = stale.responses[0].partitions[1].current_leader.leader_id.0;
        let nodes = stale.node_endpoints.iter();
        let nodes =
            Vec::from_iter(nodes.map(|node| (node.node_id.0, format!("{}:{}", node.host, node.port).to_lowercase())));
        let ours = gateway.address().replace("127.0.0.1", "localhost");
        assert_eq!((leader, nodes), if view == View::Mirror { (3, vec![(3, ours)]) } else { (-1, vec![]) });

        topic.write(1, 1);
        request.topics[0].partitions[1].current_leader_epoch = kafka.partition(&topic.name, 1).leader_epoch;
        assert_eq!(call(&mut raw, &request, BY_ID), "/0 0/1 /0");
    }
}

#[test]
fn a_consumer_that_names_its_rack_is_served_by_the_leaders() {
    let spare = Spare::take();
    let kafka = spare.kafka();
    let topic = Topic::spread(&kafka, 3);
    (0..3).for_each(|partition| topic.write(partition, 1));
    let request = topic.look(&[0; 3]).with_rack_id(text("rack-2"));
    let preferred = || topic.leader(0).call(&request, BY_ID).responses[0].partitions[0].preferred_read_replica.0;
    wait_for("the leader to send a direct consumer to its rack", || (preferred() == 2).then_some(()));
    for view in View::BOTH {
        let gateway = start(&kafka, view, &[]);
        let response = Raw::connect(gateway.kafka()).call(&request, BY_ID);
        assert_eq!(words(&response), "0/1 0/1 0/1");
        assert!(response.responses[0].partitions.iter().all(|data| data.preferred_read_replica.0 == -1));
    }
}

#[test]
fn a_throttled_client_hears_of_it_with_every_partition_listed_and_loses_nothing() {
    let spare = Spare::take();
    let kafka = spare.kafka();
    let (topic, client_id) = (Topic::spread(&kafka, 3), unique("slow"));
    topic.write_batch(1, plain(1000));
    let entity = EntityData::default().with_entity_type(text("client-id")).with_entity_name(Some(text(&client_id)));
    let rate = OpData::default().with_key(text("consumer_byte_rate")).with_value(20_000.0);
    let quota = EntryData::default().with_entity(vec![entity]).with_ops(vec![rate]);
    let altered = Raw::connect(&kafka.node(1)).call(&AlterClientQuotasRequest::default().with_entries(vec![quota]), 1);
    assert_eq!(error_name(altered.entries[0].error_code), "None");

    let gateway = start(&kafka, View::Single, &[]);
    let mut raw = Raw::connect(gateway.kafka()).named(&client_id);
    let throttled = wait_for("the quota to bite", || {
        (0..10).map(|_| raw.call(&topic.look(&[0; 3]), BY_ID)).find(|response| response.throttle_time_ms > 0)
    });
    assert_eq!(words(&throttled), "/0 /1000 /0");
    topic.write(1, 1);
    wait_for("the record", || (call(&mut raw, &topic.poll(&[0, 1000, 0]), BY_ID) == "/0 1000/1001 /0").then_some(()));
}

#[test]
fn an_upstream_that_the_broker_closed_for_idleness_is_opened_again_unnoticed() {
    let options = ClusterOptions { settings: &["connections.max.idle.ms=1500"], ..Default::default() };
    let cluster = Cluster::start_with(1, &options).unwrap();
    let kafka = cluster.kafka();
    let (topic, gateway) = (Topic::spread(kafka, 1), start(kafka, View::Single, &[]));
    let mut raw = Raw::connect(gateway.kafka());
    assert_eq!(call(&mut raw, &topic.look(&[0]), BY_ID), "/0");
    // Each of the broker's network threads looks for idle connections in its own time, so one wait is too few.
    (0..2).for_each(|_| assert!(Raw::connect(kafka).is_closed_by(&[])));
    topic.write(0, 1);
    assert_eq!(call(&mut raw, &topic.look(&[0]), BY_ID), "0/1");
}
