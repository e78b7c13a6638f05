//! Healthy services that leave the traces of a drop. Each test first makes sure that its case came about.

use std::time::Duration;

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use testbed::{Hopline, Process, Record, Scope, Service, now_ms, wait_for};

use super::{HOPLINE, an_hour_ago, java_source, keyed, place};

/// The program, going by key where headers fail. The first step of its route is the one under test.
fn by_key(scope: &Scope) -> Hopline {
    scope.on_brokers(HOPLINE).with(&["--route", "@placed > @enrich > @enriched > @ship", "--correlate", "key"])
}

/// The same, going by headers alone.
fn by_header(scope: &Scope) -> Hopline {
    scope.on_brokers(HOPLINE).with(&["--route", "@placed > @enrich > @enriched > @ship"])
}

/// Expects these `key reason` rows for `enrich`, and these counts of `arrived pending unproven done`.
#[track_caller]
fn check(hopline: &Hopline, stuck: &[String], counts: &str) {
    hopline.rows(&["report", "stuck_trace"]).only("waiting_for", "enrich").are("key reason", stuck);
    let delivery = hopline.report("delivery").only("service", "enrich");
    delivery.are("dropped arrived pending unproven done", &[format!("0 {counts}")]);
}

/// Reads, marks, forwards and commits one record.
fn enrich_one(enrich: &Service) -> Record {
    let input = enrich.receive();
    enrich.mark(&input, input.time_ms + 5);
    enrich.send(input.onto("enriched", 20));
    enrich.commit(&input);
    input
}

fn both_ways(test: fn(&Scope, bool, &Hopline)) {
    let traced = Scope::new(&["placed", "enriched"], 1).with_markers();
    test(&traced, true, &by_header(&traced));
    let untraced = Scope::new(&["placed", "enriched"], 1);
    test(&untraced, false, &by_key(&untraced));
}

#[test]
fn a_new_group_that_starts_at_the_end() {
    both_ways(|scope, traced, hopline| {
        let (intake, start_ms) = (scope.service("intake").traced(traced), an_hour_ago());
        place(&intake, 0..6, 0, start_ms);
        let settings = [("auto.offset.reset", "latest"), ("enable.partition.eof", "true")];
        let enrich = scope.service("enrich").traced(traced).subscribed("placed", &settings);
        wait_for("the end of the log", || {
            matches!(enrich.consumer().poll(Duration::from_secs(1))?, Err(KafkaError::PartitionEOF(_))).then_some(())
        });
        place(&intake, 6..10, 0, start_ms);
        assert_eq!([(); 4].map(|()| enrich_one(&enrich).offset), [6, 7, 8, 9]);
        scope.flush_markers();
        check(hopline, &keyed(0..6, "no-output"), "10 6 0 4");
    });
}

#[test]
fn auto_commit_that_runs_ahead_of_the_work() {
    both_ways(|scope, traced, hopline| {
        let hopline = hopline.with(&["--deadline", "30m"]);
        place(&scope.service("intake").traced(traced), 0..10, 0, an_hour_ago());
        let settings = [("enable.auto.commit", "true"), ("auto.commit.interval.ms", "100")];
        let enrich = scope.service("enrich").traced(traced).subscribed("placed", &settings);
        // It is working off a backlog: the records are past the deadline, and its markers are fresh.
        let batch = [(); 10].map(|()| enrich.receive());
        for input in &batch {
            enrich.mark(input, now_ms());
        }
        scope.flush_markers();
        let finish = |inputs: &[Record]| {
            for input in inputs {
                enrich.send(Record { time_ms: now_ms(), ..input.onto("enriched", 0) });
            }
        };
        finish(&batch[..4]);
        let committed = || scope.kafka.committed(&scope.name("enrich"), &scope.name("placed"), 0);
        wait_for("the automatic commit", || committed().filter(|offset| *offset == 10));
        check(&hopline, &keyed(4..10, "no-output"), "10 6 0 4");
        finish(&batch[4..]);
        check(&hopline, &[], "10 0 0 10");
    });
}

#[test]
fn a_service_with_half_its_instances_traced() {
    let scope = Scope::new(&["placed", "enriched"], 2).with_markers();
    let instances = [true, false]
        .map(|traced| scope.service("enrich").traced(traced).subscribed("placed", &[("heartbeat.interval.ms", "200")]));
    let partitions = wait_for("a partition for each instance", || {
        let held = instances.each_ref().map(|instance| {
            instance.consumer().poll(Duration::from_millis(100));
            instance
                .consumer()
                .assignment()
                .unwrap()
                .elements()
                .iter()
                .map(|entry| entry.partition())
                .collect::<Vec<_>>()
        });
        (held[0].len() == 1 && held[1].len() == 1 && held[0] != held[1]).then(|| [held[0][0], held[1][0]])
    });
    let (intake, start_ms) = (scope.service("intake"), an_hour_ago());
    place(&intake, 0..4, partitions[0], start_ms);
    place(&intake, 4..8, partitions[1], start_ms);
    for instance in &instances {
        (0..4).for_each(|_| _ = enrich_one(instance));
    }
    scope.flush_markers();
    check(&by_header(&scope), &keyed(4..8, "trace-broken"), "8 4 0 4");
    check(&by_key(&scope), &[], "8 0 0 8");
}

/// The untraced instance's records have traced neighbours on both sides, as dropped ones do.
#[test]
fn a_partition_that_passes_through_an_untraced_instance() {
    let scope = Scope::new(&["placed", "enriched"], 1).with_markers();
    place(&scope.service("intake"), 0..9, 0, an_hour_ago());
    for (traced, first) in [(true, 0), (false, 3), (true, 6)] {
        let instance = scope.service("enrich").traced(traced).subscribed("placed", &[]);
        assert_eq!([(); 3].map(|()| enrich_one(&instance).offset), [first, first + 1, first + 2]);
    }
    scope.flush_markers();
    check(&by_header(&scope), &keyed(3..6, "trace-broken"), "9 3 0 6");
    check(&by_key(&scope), &[], "9 0 0 9");
}

#[test]
fn a_retry_topic_named_after_its_source() {
    both_ways(|scope, traced, hopline| {
        scope.create(&["placed-retry", "placed.RETRY-5m"], 1, &[]);
        place(&scope.service("intake").traced(traced), 0..8, 0, an_hour_ago());
        let enrich = scope.service("enrich").traced(traced).subscribed("placed", &[]);
        for order in 0..8 {
            let input = enrich.receive();
            enrich.mark(&input, input.time_ms + 5);
            match order {
                2 | 4 => enrich.send(input.onto("placed-retry", 20)),
                // As a framework does it: with the headers copied, and no hop added.
                6 => enrich.send_as_is(input.onto("placed.RETRY-5m", 20)),
                _ => enrich.send(input.onto("enriched", 20)),
            };
            enrich.commit(&input);
        }
        let retrier = scope.service("enrich").traced(traced).assigned("placed-retry", 1);
        let retried = retrier.receive();
        assert_eq!(retried.key_text(), "order-2");
        retrier.send(retried.onto("enriched", 30_000));
        scope.flush_markers();
        check(hopline, &keyed([4, 6], "no-output"), "8 2 0 6");
    });
}

/// The committed records of partition 0, by key.
fn keys_in(scope: &Scope, topic: &str) -> Vec<String> {
    let reader = scope.kafka.consumer(&scope.name("probe"), &[("enable.partition.eof", "true")]);
    let mut partitions = rdkafka::TopicPartitionList::new();
    partitions.add_partition_offset(&scope.name(topic), 0, rdkafka::Offset::Beginning).unwrap();
    reader.assign(&partitions).unwrap();
    let mut keys = Vec::new();
    loop {
        match reader.poll(testbed::PATIENCE).expect("a record or the end") {
            Ok(message) => keys.push(String::from_utf8_lossy(message.key().unwrap()).into_owned()),
            Err(KafkaError::PartitionEOF(_)) => return keys,
            Err(_) => {}
        }
    }
}

/// Thirty orders that share three keys.
fn place_for_three_customers(scope: &Scope) {
    let (intake, start_ms) = (scope.service("intake"), an_hour_ago());
    for order in 0..30 {
        let key = format!("customer-{}", order % 3).into();
        intake.send(Record { key, ..Record::order(order, "placed", 0, start_ms + order as i64) });
    }
}

#[test]
fn a_compacted_output() {
    let scope = Scope::new(&["placed"], 1).with_markers();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0")];
    scope.create(&["enriched"], 1, &settings);
    place_for_three_customers(&scope);
    let enrich = scope.service("enrich").subscribed("placed", &[]);
    for _ in 0..30 {
        let input = enrich.receive();
        enrich.mark(&input, input.time_ms + 5);
        enrich.send(input.onto("enriched", 100));
        enrich.commit(&input);
    }
    scope.flush_markers();
    // An hour newer than the rest, so it begins a segment, and the cleaner may have the one before.
    enrich.send_as_is(Record::order(99, "enriched", 0, now_ms()));
    wait_for("compaction", || (keys_in(&scope, "enriched").len() == 3 + 1).then_some(()));
    check(&by_header(&scope), &[], "30 0 27 3");
}

#[test]
fn a_kafka_streams_aggregate() {
    let scope = Scope::new(&["placed", "enriched"], 1);
    place_for_three_customers(&scope);
    let dir = tempfile::tempdir().unwrap();
    let mut java = testbed::java().unwrap();
    java.arg(java_source("Totals.java")).arg(&scope.kafka.bootstrap);
    java.args(["enrich", "placed", "enriched"].map(|name| scope.name(name))).arg(dir.path());
    let mut streams = Process::spawn(&java, &dir.path().join("log")).unwrap();
    wait_for("Kafka Streams to commit all its input", || {
        streams.check_running().unwrap();
        scope.kafka.committed(&scope.name("enrich"), &scope.name("placed"), 0).filter(|offset| *offset == 30)
    });
    let outputs = keys_in(&scope, "enriched").len();
    assert!((3..30).contains(&outputs), "{outputs} outputs: the cache should have merged some");

    check(&by_header(&scope), &[], "30 0 0 30");
    by_header(&scope).run(&["report", "delivery"]).exits(0).says(&["changelog"]);
}
