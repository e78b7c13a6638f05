//! The broker after `kill -9`.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use hopline_wire::Marker;
use rdkafka::consumer::Consumer;
use rdkafka::producer::FutureRecord;
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::raw::{Raw, data, plain};
use testbed::{Embedded, PATIENCE, send, wait_for};

use crate::hopline;

#[test]
fn every_acknowledged_record_outlives_kills_under_load() {
    let mut broker = Embedded::start(&hopline().with(&["--segment-size", "4KB"]));
    let (kafka, topic) = (broker.kafka().clone(), &Raw::connect(broker.kafka()).new_topic(1));
    let (acknowledged, done) = (AtomicU32::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let producer = kafka.producer(&[("reconnect.backoff.ms", "10"), ("reconnect.backoff.max.ms", "50")]);
            for n in (0..).take_while(|_| !done.load(SeqCst)) {
                let place = send(&producer, FutureRecord::<(), _>::to(topic).payload(&n.to_string()));
                assert_eq!(place, (0, n));
                acknowledged.fetch_add(1, SeqCst);
            }
        });
        for round in 0..6 {
            let goal = acknowledged.load(SeqCst) + 100;
            wait_for("more acknowledgements", || (acknowledged.load(SeqCst) >= goal).then_some(()));
            if round < 5 {
                broker.kill();
                broker.restart();
            }
        }
        done.store(true, SeqCst);
    });
    broker.kill();
    broker.restart();

    let total = i64::from(acknowledged.into_inner());
    assert_eq!(kafka.watermarks(topic, 0), (0, total));
    let (consumer, mut start) = (kafka.consumer("reader", &[("check.crcs", "true")]), TopicPartitionList::new());
    start.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&start).unwrap();
    for n in 0..total {
        let message = consumer.poll(PATIENCE).unwrap().unwrap();
        assert_eq!((message.offset(), message.payload()), (n, Some(n.to_string().as_bytes())));
    }
}

#[test]
fn transactions_and_offsets_outlive_a_kill() {
    let mut broker = Embedded::start(&hopline());
    let mut raw = Raw::connect(broker.kafka());
    let topic = &raw.new_topic(1);
    let (aborted, open) = (raw.begin("aborted", topic), raw.begin("open", topic));
    raw.produce(topic, Some("aborted"), data(&aborted, 0, 2));
    raw.end(&aborted, Marker::Abort);
    let batch = data(&open, 0, 3);
    raw.produce(topic, Some("open"), batch.clone());
    let commits = [
        raw.commit("readers", ("", -1), topic, 1, ""),
        raw.add_group(&open, "readers"),
        raw.commit_in(&open, "readers", topic, 2),
    ];
    assert_eq!(commits, [0; 3]);

    broker.kill();
    broker.restart();
    let mut raw = Raw::connect(broker.kafka());
    assert_eq!(raw.produce(topic, Some("open"), batch), 3, "a retry is known for one");
    let log = "data 0-1 a/0, Abort 2 a/0, data 3-5 b/0";
    assert_eq!(raw.log(topic), format!("{log}; high 6, stable 3, aborted a from 0"));
    assert_eq!(raw.committed("readers", topic, false), Ok(1));
    assert_eq!(raw.committed("readers", topic, true), Err("UnstableOffsetCommit".to_owned()));
    assert!(raw.init("newcomer").id > open.id, "no producer id is given twice");
    raw.end(&open, Marker::Commit);

    broker.kill();
    broker.restart();
    let mut raw = Raw::connect(broker.kafka());
    assert_eq!(raw.log(topic), format!("{log}, Commit 6 b/0; high 7, stable 7, aborted a from 0"));
    assert_eq!(raw.committed("readers", topic, true), Ok(2));
}

#[test]
fn a_torn_tail_is_cut_and_reported_but_damage_before_it_is_refused() {
    let mut broker = Embedded::start(&hopline());
    let mut raw = Raw::connect(broker.kafka());
    let topic = &raw.new_topic(1);
    raw.produce(topic, None, plain(2));
    raw.produce(topic, None, plain(3));
    broker.kill();
    let path = broker.data_dir().join(format!("{topic}-0/{:020}.log", 0));
    let (name, sound) = (&*path.to_string_lossy(), fs::read(&path).unwrap());

    let mut flipped = sound.clone();
    flipped[66] ^= 1;
    fs::write(&path, &flipped).unwrap();
    broker.attempt().exits(2).says(&[name, "byte 0"]);
    assert_eq!(fs::read(&path).unwrap(), flipped);

    fs::write(&path, [&sound, &plain(5)[..70]].concat()).unwrap();
    broker.restart();
    assert_eq!(fs::read(&path).unwrap(), sound);
    assert_eq!(Raw::connect(broker.kafka()).produce(topic, None, plain(1)), 5);
    broker.stop().exits(0).says(&["torn tail of 70 bytes", name, &format!("at byte {}", sound.len())]);
}
