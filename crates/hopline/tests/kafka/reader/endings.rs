//! A scan ends, with each offset accounted for, whatever happens to the log.

use std::io::{Seek, SeekFrom, Write};

use hopline_wire::batches;
use rdkafka::admin::AdminOptions;
use testbed::wait_for;

use super::*;

/// Forty batches, each of which takes a fetch under [`Reader::scan_during`].
fn long_topic(kafka: &Kafka) -> String {
    let (topic, producer) = (topic(kafka, &[]), kafka.producer(&[]));
    for _ in 0..40 {
        put(&producer, &topic, "key", &"x".repeat(30_000));
    }
    topic
}

#[test]
fn empty_and_emptied_partitions() {
    let kafka = Kafka::shared();
    let (topic, reader) = (topic(&kafka, &[]), Reader::of(&kafka));
    assert_eq!(reader.read(&topic), Seen::default());
    put(&kafka.producer(&[]), &topic, "key", "");
    kafka.delete_records(&topic, 0, 1);
    assert_eq!(reader.plan(&topic, None).spans[0].log_start, 1);
    assert_eq!(reader.read(&topic), Seen::default());
}

#[test]
fn a_missing_topic_is_a_problem_and_is_not_created() {
    let (reader, topic) = (Reader::of(&Kafka::shared()), unique("absent"));
    let plan = reader.plan(&topic, None);
    assert_eq!((plan.spans.len(), plan.problems.len()), (0, 1));
    let expected = format!("topic {topic}: left out, because it does not exist; check the name");
    assert_eq!(plan.problems[0].to_string(), expected);
    let topics = reader.runtime.block_on(reader.source.topics()).unwrap();
    assert!(topics.iter().all(|listed| listed.name != topic));
}

#[test]
fn what_is_written_meanwhile_is_not_read() {
    let kafka = Kafka::shared();
    let (topic, reader) = (long_topic(&kafka), Reader::of(&kafka));
    let seen = reader.scan_during(&reader.plan(&topic, None), move || {
        put(&kafka.producer(&[]), &topic, "key", "late");
    });
    assert_eq!(seen.offsets(), Vec::from_iter(0..40));
}

#[test]
fn offsets_deleted_meanwhile_are_lost() {
    let kafka = Kafka::shared();
    let (topic, reader) = (long_topic(&kafka), Reader::of(&kafka));
    let plan = reader.plan(&topic, None);
    let seen = reader.scan_during(&plan, move || kafka.delete_records(&topic, 0, 30));
    let first_lost = seen.lost[0];
    assert_eq!(seen.lost, Vec::from_iter(first_lost..30));
    assert_eq!(seen.offsets(), Vec::from_iter((0..first_lost).chain(30..40)));
}

#[test]
fn a_leader_that_moves_meanwhile_is_followed() {
    let kafka = Kafka::shared();
    let (topic, reader) = (long_topic(&kafka), Reader::of(&kafka));
    let seen = reader.scan_during(&reader.plan(&topic, None), move || {
        java_client(&kafka, &["move", &topic]);
    });
    assert_eq!(seen.offsets(), Vec::from_iter(0..40));
}

#[test]
fn a_tail_that_compaction_removed_is_lost() {
    let kafka = Kafka::shared();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let (topic, producer) = (topic(&kafka, &settings), kafka.producer(&[]));
    for key in ["kept", "old", "old", "old"] {
        put(&producer, &topic, key, "");
    }
    let reader = Reader::of(&kafka);
    let plan = reader.plan(&topic, None);
    let seen = wait_for("compaction", || {
        put(&producer, &topic, "old", "newer");
        Some(reader.scan(&plan)).filter(|seen| seen.rows.len() == 1)
    });
    assert_eq!((seen.offsets(), seen.lost), (vec![0], vec![1, 2, 3]));
}

#[test]
fn a_batch_that_is_corrupt_on_the_brokers_disks_is_named() {
    let kafka = Kafka::shared();
    let (topic, producer) = (topic(&kafka, &[]), kafka.producer(&[]));
    for value in ["sound", "spoilt", "sound"] {
        put(&producer, &topic, "key", value);
    }
    for node in 1..=kafka.brokers() {
        let path = kafka.log_dir(node).join(format!("{topic}-0/{:020}.log", 0));
        let sizes = wait_for("a full replica", || {
            let bytes = std::fs::read(&path).unwrap();
            let sizes: Vec<_> = batches(&bytes).flatten().map(|b| b.size() as u64).collect();
            (sizes.len() == 3).then_some(sizes)
        });
        let mut file = std::fs::File::options().write(true).open(path).unwrap();
        file.seek(SeekFrom::Start(sizes[0] + sizes[1] - 3)).unwrap();
        file.write_all(b"?").unwrap();
    }
    for reader in [Reader::of(&kafka), Reader::of_files(&kafka, &topic)] {
        let plan = reader.plan(&topic, None);
        let scan = reader.source.scan(&plan, ScanOptions::default(), vec![Collector::default()]);
        let scan = reader.runtime.block_on(scan).unwrap();
        let seen = &scan.visitors[0].seen;
        assert_eq!((seen.offsets(), &seen.lost[..]), (vec![0, 2], &[1][..]));
        let expected = format!("topic {topic} partition 0: offset 1: the batch fails its checksum");
        assert!(scan.problems[0].to_string().starts_with(&expected), "{:?}", scan.problems);
    }
    let admin = kafka.admin();
    let deleted = admin.delete_topics(&[&topic], &AdminOptions::new());
    Runtime::new().unwrap().block_on(deleted).unwrap();
}
