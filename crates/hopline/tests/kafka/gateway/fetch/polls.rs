//! The split long poll, request by request.

use std::time::Instant;

use hopline_wire::encode_request;
use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::{ApiVersionsRequest, BrokerId};
use rdkafka::producer::{FutureRecord, Producer};
use testbed::raw::{Raw, error_name, plain};
use testbed::{Kafka, PATIENCE, View, send, unique, wait_for};

use super::super::start;
use super::{BY_ID, BY_NAME, MOMENT, SOON, Topic, call, offsets, park, soon, words};

#[test]
fn every_version_gives_what_the_leaders_give_with_aborted_and_open_transactions() {
    let kafka = Kafka::shared();
    let topic = Topic::spread(&kafka, 3);
    let producer = kafka.transactional_producer(&unique("fetch"));
    let value = vec![7; 10_000];
    let write = |partitions: &[i32]| {
        producer.begin_transaction().unwrap();
        for partition in partitions {
            send(&producer, FutureRecord::<(), _>::to(&topic.name).partition(*partition).payload(&value));
        }
    };
    write(&[0, 1]);
    producer.abort_transaction(PATIENCE).unwrap();
    write(&[0, 1, 2]);
    producer.commit_transaction(PATIENCE).unwrap();
    write(&[1]);
    let direct = |isolation, version| {
        let request = topic.look(&[0; 3]).with_isolation_level(isolation);
        let of_leader = |partition| topic.leader(partition).call(&request, version).responses.remove(0).partitions;
        Vec::from_iter((0..3).map(|partition| of_leader(partition).remove(partition as usize)))
    };
    let stable = || Vec::from_iter(direct(1, BY_ID).iter().map(|data| data.last_stable_offset));
    wait_for("the markers", || (stable() == [4, 4, 2]).then_some(()));
    assert_eq!(direct(1, BY_ID)[1].aborted_transactions.as_ref().map(Vec::len), Some(1));

    let gateway = start(&kafka, View::Single, &[]);
    let mut raw = Raw::connect(gateway.kafka());
    for (version, isolation) in (4..=18).flat_map(|version| [(version, 0), (version, 1)]) {
        let response = raw.call(&topic.look(&[0; 3]).with_isolation_level(isolation), version);
        let is_same = response.responses[0].partitions == direct(isolation, version);
        assert!(is_same, "version {version}, isolation level {isolation}: {}", words(&response));
    }
}

#[test]
fn one_busy_broker_ends_the_wait_and_idle_ones_cost_few_requests() {
    let kafka = Kafka::shared();
    for view in View::BOTH {
        let (topic, gateway) = (Topic::spread(&kafka, 3), start(&kafka, view, &[]));
        topic.write(0, 2);
        let mut raw = Raw::connect(gateway.kafka());
        for offset in 0..3 {
            park(&mut raw, &topic.poll(&[2, offset, 0]), BY_ID);
            topic.write(1, 1);
            assert_eq!(words(&soon(&mut raw, BY_ID)), format!("/2 {offset}/{} /0", offset + 1));
        }

        let requests = || gateway.metric("hopline_gateway_upstream_requests_total", &[]);
        let (start, before) = (Instant::now(), requests());
        assert_eq!(call(&mut raw, &topic.poll(&[2, 3, 0]).with_max_wait_ms(1500), BY_ID), "/2 /3 /0");
        let (made, seconds) = (requests() - before, start.elapsed().as_secs_f64());
        assert!(seconds >= 1.5 && made >= 3.0 && made <= 12.0 * seconds, "{made} requests in {seconds} s");
    }
}

#[test]
fn a_request_behind_a_parked_fetch_has_it_answered_at_once() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (Topic::spread(&kafka, 3), start(&kafka, View::Single, &[]));
    for offsets in [&[0][..], &[0; 3]] {
        let mut raw = Raw::connect(gateway.kafka());
        park(&mut raw, &topic.poll(offsets), BY_ID);
        raw.send(&ApiVersionsRequest::default(), 0);
        assert!(!raw.is_silent_for(SOON));
    }
}

#[test]
fn what_a_parked_fetch_brings_is_not_given_after_a_seek() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (Topic::spread(&kafka, 3), start(&kafka, View::Single, &[]));
    topic.write(1, 2);
    let mut raw = Raw::connect(gateway.kafka());
    park(&mut raw, &topic.poll(&[0, 2, 0]), BY_ID);
    topic.write(0, 1);
    assert_eq!(words(&soon(&mut raw, BY_ID)), "0/1 /2 /0");
    // The Fetch for offset 2 is still parked, and gets this.
    topic.write(1, 1);
    assert_eq!(call(&mut raw, &topic.poll(&[1, 1, 0]), BY_ID), "/1 1,2/3 /0");
    assert_eq!(call(&mut raw, &topic.poll(&[1, 9, 0]), BY_ID), "/1 OffsetOutOfRange /0");

    // A lone broker is parked for as long as the client would wait, and a seek must not queue behind that.
    let mut raw = Raw::connect(gateway.kafka());
    park(&mut raw, &topic.poll(&[1]), BY_ID);
    raw.send(&ApiVersionsRequest::default(), 0);
    raw.skip_answer();
    raw.receive::<ApiVersionsRequest>(0);
    assert_eq!(call(&mut raw, &topic.poll(&[0]), BY_ID), "0/1");
}

#[test]
fn min_bytes_is_met_by_the_sum_of_the_brokers() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (Topic::spread(&kafka, 3), start(&kafka, View::Single, &[]));
    let mut raw = Raw::connect(gateway.kafka());
    let batches = |count: i32| count * plain(1).len() as i32;
    raw.send(&topic.poll(&[0; 3]).with_min_bytes(batches(4)), BY_ID);
    for partition in [0, 1, 0, 2] {
        assert!(raw.is_silent_for(MOMENT), "an answer came with less than min_bytes");
        topic.write(partition, 1);
    }
    assert_eq!(words(&soon(&mut raw, BY_ID)), "0,1/2 0/1 0/1");

    // Time enough for every broker, since one that is late is not waited for.
    let too_much = topic.poll(&[1, 0, 1]).with_min_bytes(batches(50)).with_max_wait_ms(3000);
    assert_eq!(call(&mut raw, &too_much, BY_ID), "1/2 0/1 /1");
}

#[test]
fn max_bytes_below_one_batch_gives_one_at_a_time_and_starves_no_partition() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (Topic::spread(&kafka, 6), start(&kafka, View::Single, &[]));
    (0..6).for_each(|partition| topic.write(partition, 8));
    let (mut raw, mut positions) = (Raw::connect(gateway.kafka()), [0; 6]);
    for answers in 1..=48 {
        let response = raw.call(&topic.poll(&positions).with_max_bytes(1), BY_NAME);
        for (position, data) in positions.iter_mut().zip(&response.responses[0].partitions) {
            assert!(offsets(data).iter().all(|offset| offset == position), "{}", words(&response));
            *position += offsets(data).len() as i64;
        }
        assert_eq!(positions.iter().sum::<i64>(), answers, "{}", words(&response));
        // Brokers may differ in speed, but the two partitions of one take turns.
        assert!((0..3).all(|first| (positions[first] - positions[first + 3]).abs() <= 2), "{positions:?}");
    }
}

#[test]
fn no_session_is_granted_and_a_replica_is_refused() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (Topic::spread(&kafka, 3), start(&kafka, View::Single, &[]));
    let mut raw = Raw::connect(gateway.kafka());
    assert_eq!(call(&mut raw, &topic.look(&[0; 3]).with_session_epoch(0), BY_ID), "/0 /0 /0");
    let incremental = topic.look(&[]).with_session_id(5).with_session_epoch(1);
    assert_eq!(error_name(raw.call(&incremental, BY_ID).error_code), "FetchSessionIdNotFound");
    assert_eq!(call(&mut raw, &topic.poll(&[]), BY_ID), "");

    let replica = ReplicaState::default().with_replica_id(BrokerId(2));
    let look = || topic.look(&[0]);
    for (request, version) in [(look().with_replica_id(BrokerId(2)), 12), (look().with_replica_state(replica), 17)] {
        let frame = encode_request(&request, version, 1, "follower").unwrap();
        assert!(Raw::connect(gateway.kafka()).is_closed_by(&frame));
    }
    wait_for("the reason in the log", || gateway.stderr().contains("it fetches as a replica").then_some(()));
}
