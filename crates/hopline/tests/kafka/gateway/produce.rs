//! Produce, request by request: splitting, order, acks=0, and leaders that move or fail.

use std::time::Duration;

use hopline_wire::BatchBuilder;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest, ProduceRequest, ProduceResponse};
use testbed::raw::{Raw, error_name, filled, plain, produce_request, text};
use testbed::{Kafka, Signal, Spare, View, now_ms, unique, wait_for};

use super::start;

const NOT_LEADER: &str = "NotLeaderOrFollower";

/// A record for each of these partitions.
fn spread(topic: &str, partitions: &[i32]) -> ProduceRequest {
    let mut request = produce_request(topic, None, Vec::new());
    let data = |index: &i32| PartitionProduceData::default().with_index(*index).with_records(Some(plain(1).into()));
    request.topic_data[0].partition_data = partitions.iter().map(data).collect();
    request
}

fn errors(response: &ProduceResponse) -> Vec<String> {
    let outcomes = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    outcomes.map(|outcome| error_name(outcome.error_code)).collect()
}

fn no_topics() -> MetadataRequest {
    MetadataRequest::default().with_topics(Some(Vec::new()))
}

fn end(kafka: &Kafka, topic: &str, partition: i32, leader: usize) -> i64 {
    Raw::connect(&kafka.node(leader)).list_offset(topic, partition, -1).1
}

#[test]
fn every_version_is_split_by_leader_and_its_batches_arrive_unchanged() {
    let kafka = Kafka::shared();
    let (topic, absent) = (kafka.spread_topic("split", 4), unique("absent"));
    let named = MetadataRequestTopic::default().with_name(Some(text(&topic)));
    let id = Raw::connect(&kafka.node(1)).call(&no_topics().with_topics(Some(vec![named])), 12).topics[0].topic_id;
    let gateway = start(&kafka, View::Single, &[]);
    let mut raw = Raw::connect(gateway.kafka());
    let mut large = BatchBuilder::new(0);
    large.push(now_ms(), Some(b"key"), Some(&Vec::from_iter((0..300_000).map(|at| (at % 251) as u8))), &[]);
    let large = large.build();

    // By id first, while the gateway has never heard of the topic.
    for (offset, version) in (0..).zip((3..=13).rev()) {
        let mut request = spread(&topic, &[3, 2, 9, 1, 0]);
        request.topic_data[0].topic_id = id;
        request.topic_data[0].partition_data[4].records = Some(large.clone().into());
        request.topic_data.push(
            spread(&absent, &[0])
                .topic_data
                .remove(0)
                .with_topic_id("00000000-0000-0000-0000-0000000000ff".parse().unwrap()),
        );
        let response = raw.call(&request, version);
        let unknown = if version == 13 { "UnknownTopicId" } else { "UnknownTopicOrPartition" };
        assert_eq!(
            errors(&response),
            ["None", "None", "UnknownTopicOrPartition", "None", "None", unknown],
            "v{version}"
        );
        let outcomes = response.responses[0].partition_responses.iter().map(|it| (it.index, it.base_offset));
        assert_eq!(Vec::from_iter(outcomes), [(3, offset), (2, offset), (9, -1), (1, offset), (0, offset)]);
    }
    let mut direct = Raw::connect(&kafka.node(1));
    let stored = direct.fetch(&topic, 0, false).records.unwrap();
    // The broker sets the offset and the leader epoch, which are in the first 16 bytes.
    assert!(stored.len() == 11 * large.len() && stored.chunks(large.len()).all(|batch| batch[16..] == large[16..]));
    assert_eq!(error_name(direct.metadata(&absent, false).error_code), "UnknownTopicOrPartition");
}

#[test]
fn pipelined_batches_keep_their_order_when_the_leader_moves_at_the_first() {
    let kafka = Kafka::shared();
    for view in View::BOTH {
        let (topic, gateway) = (kafka.spread_topic("moved", 1), start(&kafka, view, &[]));
        let mut raw = Raw::connect(gateway.kafka());
        let producer = wait_for("a producer id", || Some(raw.try_init(None, 60_000)).filter(|it| it.error_code == 0));
        let request = |sequence| {
            let batch = BatchBuilder::new(0).producer(producer.producer_id.0, producer.producer_epoch, sequence);
            produce_request(&topic, None, filled(batch, 1))
        };
        raw.metadata(&topic, false);
        kafka.move_leader(&topic, 0, 2);
        let mut old = Raw::connect(&kafka.node(1));
        wait_for("the old leader to step down", || (old.list_offset(&topic, 0, -1).0 != 0).then_some(()));

        let refused = raw.call(&request(0), 12);
        assert_eq!(errors(&refused), [NOT_LEADER]);
        let hint = refused.responses[0].partition_responses[0].current_leader.leader_id.0;
        let nodes = Vec::from_iter(refused.node_endpoints.iter().map(|node| format!("{}:{}", node.host, node.port)));
        match view {
            View::Single => assert_eq!((hint, nodes), (-1, vec![])),
            View::Mirror => assert_eq!((hint, nodes), (2, vec![gateway.address().replace("127.0.0.1", "lOcalhost")])),
        }
        // The gateway now knows the new leader. These were on their way before the client heard of the failure.
        (1..5).for_each(|sequence| assert_eq!(errors(&raw.call(&request(sequence), 12)), [NOT_LEADER]));

        (0..5).for_each(|sequence| raw.send(&request(sequence), 12));
        for sequence in 0..5 {
            let response = raw.receive_earlier::<ProduceRequest>(12, 4 - sequence);
            let outcome = &response.responses[0].partition_responses[0];
            assert_eq!((outcome.error_code, outcome.base_offset), (0, sequence.into()));
        }
    }
}

#[test]
fn requests_with_acks_0_all_arrive_and_a_moved_leader_closes_the_connection() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (kafka.spread_topic("unacked", 3), start(&kafka, View::Single, &[]));
    let connect = || Raw::connect(gateway.kafka());
    let send = |raw: &mut Raw, partition, count| {
        let request = spread(&topic, &[partition]).with_acks(0);
        (0..count).for_each(|_| raw.send(&request, 9));
    };
    let arrives = |partition, leader, count| {
        wait_for("every record", || (end(&kafka, &topic, partition, leader) == count).then_some(()));
    };

    // It leaves before the gateway has so much as a route.
    send(&mut connect(), 1, 10_000);
    let mut raw = connect();
    send(&mut raw, 0, 10_000);
    assert_eq!(raw.call(&no_topics(), 12).brokers.len(), 1, "the next answer is that to Metadata");
    arrives(1, 2, 10_000);
    arrives(0, 1, 10_000);

    // A gateway whose route is surely the old one: after the load above, the first may be about to look again.
    let unaware = start(&kafka, View::Single, &[]);
    let connect = || Raw::connect(unaware.kafka());
    let mut raw = connect();
    raw.metadata(&topic, false);
    kafka.move_leader(&topic, 0, 3);
    let mut old = Raw::connect(&kafka.node(1));
    wait_for("the old leader to step down", || (old.list_offset(&topic, 0, -1).0 != 0).then_some(()));
    send(&mut raw, 0, 1);
    assert!(raw.is_closed_by(&[]));
    send(&mut connect(), 0, 100);
    arrives(0, 3, 10_100);
}

#[test]
fn a_slow_produce_is_answered_first_and_outlasts_a_stop_and_a_dead_leader_fails_only_its_own() {
    let mut spare = Spare::take();
    let (kafka, topic) = (spare.kafka(), unique("slow"));
    kafka.create_placed(&topic, &[[1, 2], [2, 1], [3, 1], [2, 3]].map(Vec::from), &[("min.insync.replicas", "1")]);
    let gateways = [View::Single, View::Mirror, View::Single].map(|view| start(&kafka, view, &[]));
    let mut raws = gateways.each_ref().map(|gateway| Raw::connect(gateway.kafka()));
    raws.iter_mut().for_each(|raw| assert_eq!(errors(&raw.call(&spread(&topic, &[0, 1, 2, 3]), 12)), ["None"; 4]));
    let ([_single, _mirror, mut stopped], [raws @ .., mut last]) = (gateways, raws);
    let mut raws = raws;

    // Partition 3 waits for its follower.
    spare.signal(3, Signal::STOP);
    last.send(&spread(&topic, &[3]), 12);
    for raw in &mut raws {
        raw.send(&spread(&topic, &[3]), 12);
        raw.send(&spread(&topic, &[0]), 12);
        raw.send(&ApiVersionsRequest::default(), 2);
        raw.send(&no_topics(), 12);
    }
    wait_for("the second Produce to overlap the first", || (end(&kafka, &topic, 0, 1) == 5).then_some(()));
    wait_for("the request", || {
        (stopped.metric("hopline_gateway_upstream_requests_total", &["Produce"]) == 4.0).then_some(())
    });
    stopped.signal(Signal::TERM);
    wait_for("the drain", || stopped.stderr().contains("draining").then_some(()));
    assert!(raws[0].is_silent_for(Duration::from_millis(100)));
    spare.signal(3, Signal::CONT);
    for raw in &mut raws {
        let partition =
            |response: ProduceResponse| (errors(&response), response.responses[0].partition_responses[0].index);
        assert_eq!(partition(raw.receive_earlier::<ProduceRequest>(12, 3)), (vec!["None".to_owned()], 3));
        assert_eq!(partition(raw.receive_earlier::<ProduceRequest>(12, 2)), (vec!["None".to_owned()], 0));
        assert_eq!(raw.receive_earlier::<ApiVersionsRequest>(2, 1).error_code, 0);
        assert!(!raw.receive::<MetadataRequest>(12).brokers.is_empty());
    }
    assert_eq!(errors(&last.receive::<ProduceRequest>(12)), ["None"]);
    assert_eq!(stopped.wait(), Some(0));

    spare.signal(3, Signal::STOP);
    raws.iter_mut().for_each(|raw| raw.send(&spread(&topic, &[0, 1, 2]), 12));
    wait_for("the live leaders' records", || (end(&kafka, &topic, 0, 1) == 7).then_some(()));
    spare.kill(3);
    for raw in &mut raws {
        assert_eq!(
            errors(&raw.receive::<ProduceRequest>(12)),
            ["None", "None", "RequestTimedOut"],
            "it may have arrived"
        );
        assert_eq!(errors(&raw.call(&spread(&topic, &[0, 1, 2]), 12)), ["None", "None", NOT_LEADER], "it was not sent");
    }
}
