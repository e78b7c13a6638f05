//! Plain and idempotent producers, over three leaders.

use hopline_wire::batches;
use testbed::drivers::{Command, Driver, Library, Message};
use testbed::raw::Raw;
use testbed::{Kafka, View, wait_for};

use super::{Front, dealt, holds, reads, side_by_side};

pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

pub fn every_codec(driver: &mut Driver, brokers: &Kafka) {
    let topic = &brokers.spread_topic("codecs", 3);
    // kafkajs has the others only as plug-ins.
    let codecs = if driver.library == Library::KafkaJs { &CODECS[..2] } else { &CODECS };
    let mut sent = Vec::new();
    for (round, codec) in (0..).zip(codecs) {
        let mut records = dealt(codec, 12, 3);
        // Clients leave a batch uncompressed if it would not shrink.
        records.iter_mut().for_each(|record| record.headers = vec![("größe".to_owned(), Some("x".repeat(500)))]);
        (records[0].key, records[0].value) = (Some("snö ☃".to_owned()), None);
        records[1].timestamp -= 86_400_000;
        let id = driver.producer(&[("compression.type", codec)]);
        let offsets: Vec<i64> = driver.ask(Command::Send { id, topic, records: &records });
        assert_eq!(offsets, Vec::from_iter((0..12).map(|n| round * 4 + n / 3)), "offsets with {codec}");
        driver.close(&[id]);
        sent.extend(records);
    }
    assert_eq!(stored_codecs(brokers, topic), codecs);
    holds(brokers, topic, &sent);
    reads(driver, topic, "read_uncommitted", &sent);
}

/// The codecs of partition 0, which node 1 must lead, as they follow each other.
pub fn stored_codecs(brokers: &Kafka, topic: &str) -> Vec<String> {
    let stored = Raw::connect(&brokers.node(1)).fetch(topic, 0, false).records.unwrap();
    let data = batches(&stored).map(Result::unwrap).filter(|batch| !batch.is_control());
    let mut codecs = Vec::from_iter(data.map(|batch| format!("{:?}", batch.codec()).to_lowercase()));
    codecs.dedup();
    codecs
}

#[test]
fn five_in_flight_outlive_a_moved_leader_and_a_killed_gateway() {
    side_by_side([Library::Java, Library::Librdkafka], five_in_flight);
}

/// A broker takes any sequence from a producer that it does not know, so the first batches are those that could swap.
pub fn five_in_flight(library: Library) {
    const RECORDS: i32 = 3000;
    let brokers = Kafka::shared();
    let mut driver = Driver::start(library, &brokers);
    for view in View::BOTH {
        let topic = &brokers.spread_topic("in-flight", 3);
        let mut front = Front::start(&brokers, view, 1, &[]);
        driver.bootstrap = front.kafka.bootstrap.clone();
        let id = driver.producer(&[("max.in.flight.requests.per.connection", "5"), ("batch.size", "100")]);
        // The client and the gateway learn the leaders from a record for another partition.
        let first = [Message { partition: 2, ..dealt("first", 1, 1).remove(0) }];
        driver.ask::<Vec<i64>>(Command::Send { id, topic, records: &first });
        brokers.move_leader(topic, 0, 2);
        brokers.move_leader(topic, 1, 3);

        let records = dealt("later", RECORDS, 2);
        let mut leader = Raw::connect(&brokers.node(2));
        let offsets: Vec<i64> = std::thread::scope(|scope| {
            let sending = scope.spawn(|| driver.ask(Command::Send { id, topic, records: &records }));
            wait_for("the first batches", || (leader.list_offset(topic, 0, -1).1 > 0).then_some(()));
            front.gateways[0].kill();
            assert!(!sending.is_finished(), "{library:?} had sent everything before the gateway was killed");
            front.gateways[0].restart();
            sending.join().unwrap()
        });
        driver.close(&[id]);

        assert_eq!(offsets, Vec::from_iter((0..RECORDS).map(|n| i64::from(n / 2))), "{library:?}, {view:?}");
        let ends = [0, 1].map(|partition| brokers.watermarks(topic, partition).1);
        assert_eq!(ends, [i64::from(RECORDS / 2); 2], "{library:?}, {view:?}");
        holds(&brokers, topic, &[&first, &records[..]].concat());
    }
}
