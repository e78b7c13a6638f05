//! Real consumers, where the split long poll could stall or mislead them.

use std::path::Path;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::raw::plain;
use testbed::{Kafka, PATIENCE, View, unique};

use super::super::start;
use super::{LONG_MS, SOON, Topic};

#[test]
fn java_works_off_one_partitions_backlog_without_waiting_for_the_idle_ones() {
    let kafka = Kafka::shared();
    let topic = Topic::spread(&kafka, 6);
    (0..20).for_each(|_| topic.write_batch(1, plain(50)));
    let [single, mirror] = View::BOTH.map(|view| start(&kafka, view, &[]));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/gateway/fetch/Backlog.java");
    let stalls = single.kafka().run_java(&source, &[mirror.address(), &topic.name, "1000", &LONG_MS.to_string()]);
    let stalls = Vec::from_iter(stalls.lines().map(|ms| Duration::from_millis(ms.parse().unwrap())));
    assert!(stalls.len() == 2 && stalls.iter().all(|stall| *stall < SOON), "{stalls:?}");
}

/// Expects just these records (`1@0`) and ends of partitions (`1.`), in any order among the partitions.
#[track_caller]
fn sees(consumer: &BaseConsumer, expected: &str) {
    let (start, mut seen) = (Instant::now(), Vec::new());
    while seen.len() < expected.split_whitespace().count() && start.elapsed() < PATIENCE {
        seen.extend(consumer.poll(Duration::from_millis(100)).map(|event| match event {
            Ok(record) => format!("{}@{}", record.partition(), record.offset()),
            Err(KafkaError::PartitionEOF(partition)) => format!("{partition}."),
            Err(error) => panic!("{error}"),
        }));
    }
    seen.sort_by_key(|event| event.chars().next());
    assert_eq!(seen.join(" "), expected);
}

#[test]
fn librdkafka_seeks_pauses_and_is_reassigned_with_no_stale_record_or_false_end() {
    let kafka = Kafka::shared();
    for view in View::BOTH {
        let (topic, gateway) = (Topic::spread(&kafka, 6), start(&kafka, view, &[]));
        let list = |entries: &[(i32, i64)]| {
            let mut list = TopicPartitionList::new();
            for (partition, offset) in entries {
                list.add_partition_offset(&topic.name, *partition, Offset::Offset(*offset)).unwrap();
            }
            list
        };
        [1, 4].into_iter().for_each(|partition| topic.write(partition, 2));
        let consumer = gateway.kafka().consumer(&unique("fetch"), &[("enable.partition.eof", "true")]);
        consumer.assign(&list(&[(0, 0), (1, 0), (2, 0)])).unwrap();
        sees(&consumer, "0. 1@0 1@1 1. 2.");

        consumer.seek(&topic.name, 1, Offset::Offset(1), PATIENCE).unwrap();
        sees(&consumer, "1@1 1.");

        consumer.pause(&list(&[(2, 0)])).unwrap();
        topic.write(2, 2);
        topic.write(0, 1);
        sees(&consumer, "0@0 0.");
        consumer.resume(&list(&[(2, 0)])).unwrap();
        sees(&consumer, "2@0 2@1 2.");

        consumer.assign(&list(&[(2, 1), (4, 0)])).unwrap();
        topic.write(1, 1);
        sees(&consumer, "2@1 2. 4@0 4@1 4.");
    }
}
