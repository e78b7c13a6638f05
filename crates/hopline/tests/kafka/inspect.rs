//! `inspect` beside real consumers.

use std::path::Path;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::{FutureRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::{Embedded, Hopline, Kafka, PATIENCE, send, unique, wait_for};

const STEPS: usize = 50;

fn hopline() -> Hopline {
    Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}

fn consume(kafka: &Kafka, topic: &str, isolation: &str) -> Vec<String> {
    let consumer = kafka.consumer(topic, &[("isolation.level", isolation), ("enable.partition.eof", "true")]);
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Beginning).and_then(|()| consumer.assign(&list)).unwrap();
    let mut seen = Vec::new();
    loop {
        match consumer.poll(PATIENCE).expect("the end of the partition") {
            Ok(record) => seen.push(format!("{} {}", record.offset(), record.payload_view::<str>().unwrap().unwrap())),
            Err(KafkaError::PartitionEOF(_)) => break,
            Err(error) => panic!("{error}"),
        }
    }
    seen.sort();
    seen
}

/// Which of three producers acts, and whether it sends, commits, aborts or sends a plain record. Each takes an offset.
fn steps(mut seed: u64) -> Vec<(usize, char)> {
    let mut is_open = [false; 3];
    let step = |_| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let who = (seed >> 33) as usize % 3;
        let what = match ((seed >> 50) % 6, is_open[who]) {
            (0, true) => 'c',
            (1, true) => 'a',
            (2, _) => 'p',
            _ => 's',
        };
        is_open[who] = what == 's' || (what == 'p' && is_open[who]);
        (who, what)
    };
    (0..STEPS).map(step).collect()
}

fn interleave(kafka: &Kafka, log_dir: &Path, seed: u64) {
    let topic = &unique("inspected");
    kafka.create_topic(topic, 1);
    let ids = [0, 1, 2].map(|number| format!("{topic}.{number}"));
    let (plain, producers) = (kafka.producer(&[]), ids.each_ref().map(|id| kafka.transactional_producer(id)));
    let mut is_open = [false; 3];
    for (step, (who, what)) in steps(seed).into_iter().enumerate() {
        let value = step.to_string();
        let record = FutureRecord::to(topic).key(&ids[who]).payload(&value);
        match what {
            'c' => producers[who].commit_transaction(PATIENCE).unwrap(),
            'a' => producers[who].abort_transaction(PATIENCE).unwrap(),
            'p' => drop(send(&plain, record)),
            _ => {
                if !is_open[who] {
                    producers[who].begin_transaction().unwrap();
                }
                send(&producers[who], record);
            }
        }
        is_open[who] = what == 's' || (what == 'p' && is_open[who]);
    }
    agrees_with_consumers(kafka, log_dir, topic);
    for (producer, _) in producers.iter().zip(is_open).filter(|(_, is_open)| *is_open) {
        producer.abort_transaction(PATIENCE).unwrap();
    }
}

/// Each record's key is its transactional id.
fn agrees_with_consumers(kafka: &Kafka, log_dir: &Path, topic: &str) {
    let wire = hopline().with(&["-b", &kafka.bootstrap, "--topic", topic]);
    let summary = wait_for("the markers", || {
        Some(wire.rows(&["inspect", "--summary"])).filter(|rows| rows.one()["high_watermark"] == STEPS)
    });
    let (committed, all) = (consume(kafka, topic, "read_committed"), consume(kafka, topic, "read_uncommitted"));
    assert!(!committed.is_empty() && committed.len() < all.len() && summary.one()["open"] != 0);
    let reader = kafka.consumer(topic, &[("isolation.level", "read_committed")]);
    assert_eq!(summary.one()["last_stable_offset"], reader.fetch_watermarks(topic, 0, PATIENCE).unwrap().1);
    assert_eq!(summary.one()["read_committed"], committed.len());

    let folder = log_dir.join(format!("{topic}-0"));
    let files = hopline().with(&[folder.to_str().unwrap()]);
    let watermarks = "last_stable_offset high_watermark committed aborted open held";
    files.rows(&["inspect", "--summary"]).are(watermarks, &summary.lines(watermarks));
    let [from_wire, from_files] = [&wire, &files].map(|source| source.rows(&["inspect", "--records"]));
    for rows in [&from_wire, &from_files] {
        rows.are("offset value", &all);
        rows.only("verdict", "committed").are("offset value", &committed);
        let aborted = rows.only("verdict", "aborted");
        assert!(!aborted.0.is_empty() && aborted.0.iter().all(|row| row["transactional_id"] == row["key"]));
    }
    from_files.are("offset verdict", &from_wire.lines("offset verdict"));

    let transactions = files.rows(&["inspect"]);
    let columns = "transactional_id first_offset marker_offset records outcome duration_ms";
    transactions.are(columns, &wire.rows(&["inspect"]).lines(columns));
    for (outcome, state) in [("committed", "PrepareCommit"), ("aborted", "PrepareAbort"), ("open", "Ongoing")] {
        let states = transactions.only("outcome", outcome).lines("states");
        assert!(states.iter().any(|states| states.contains(state)), "{states:?}");
        assert!(states.iter().all(|states| states.contains(state) || states == "-"), "{states:?}");
    }
}

#[test]
fn the_committed_view_is_what_a_consumer_gets_from_kafka() {
    let kafka = Kafka::shared();
    for seed in [1, 2, 3] {
        interleave(&kafka, &kafka.log_dir(1), seed);
    }
}

#[test]
fn the_committed_view_holds_under_the_newer_transaction_protocol() {
    let (kafka, topic) = (Kafka::shared(), &unique("inspected"));
    kafka.create_topic(topic, 1);
    let steps = steps(2).into_iter().map(|(who, what)| format!("{who}{what}"));
    let arguments = Vec::from_iter([topic.clone()].into_iter().chain(steps));
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/Interleaving.java");
    kafka.run_java(&program, &Vec::from_iter(arguments.iter().map(String::as_str)));
    agrees_with_consumers(&kafka, &kafka.log_dir(1), topic);

    let rows = hopline().rows(&["inspect", kafka.log_dir(1).join(format!("{topic}-0")).to_str().unwrap()]);
    for row in &rows.only("outcome", "committed").0 {
        assert!(row["marker_epoch"].as_i64() > row["producer_epoch"].as_i64(), "the older protocol: {row:?}");
        assert!(row["states"].as_str().is_some_and(|states| states.contains("Ongoing > PrepareCommit")), "{row:?}");
    }
    // A new producer aborts what its id has open.
    rows.only("outcome", "open").lines("transactional_id").iter().for_each(|id| drop(kafka.transactional_producer(id)));
}

#[test]
fn the_committed_view_is_what_a_consumer_gets_from_the_embedded_broker() {
    let broker = Embedded::start(&hopline().with(&["--segment-size", "12KB"]));
    interleave(broker.kafka(), &broker.data_dir(), 1);
    hopline().run(&["inspect", broker.data_dir().to_str().unwrap()]).exits(0).says(&["the end of the log on disk"]);
}
