//! `hopline why` on real groups and transactions.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::raw::{Raw, data, plain};
use testbed::{Answer, Hopline, Kafka, PATIENCE, Secured, send, unique, wait_for};

const PROGRAM: &str = env!("CARGO_BIN_EXE_hopline");

fn on(kafka: &Kafka) -> Hopline {
    Hopline::new(PROGRAM).with(&["-b", &kafka.bootstrap])
}

fn why(hopline: &Hopline, group: &str) -> Answer {
    hopline.run(&["why", "--group", group, "--wait", "0s", "--format", "json"])
}

/// Other tests change the ACLs of the secured broker, and a proof does not hold across that.
fn settled(run: impl Fn() -> Answer) -> Answer {
    wait_for("steady ACLs", || Some(run()).filter(|it| !format!("{}{}", it.stdout, it.stderr).contains("run again")))
}

fn write(producer: &FutureProducer, topic: &str, partition: i32) {
    send(producer, FutureRecord::<str, _>::to(topic).partition(partition).payload("v"));
}

fn at(topic: &str, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    list
}

fn member(kafka: &Kafka, group: &str, topic: &str, protocol: &str) -> BaseConsumer {
    let consumer = kafka.consumer(group, &[("client.id", "reader"), ("group.protocol", protocol)]);
    consumer.subscribe(&[topic]).unwrap();
    wait_for("a record", || consumer.poll(Duration::from_millis(100))).unwrap();
    consumer
}

#[test]
fn each_partition_of_a_simple_group_gets_its_reason() {
    let (kafka, topic, group, id) = (Kafka::shared(), &unique("why"), &unique("why"), &unique("why"));
    kafka.create_topic(topic, 6);
    let (producer, open) = (kafka.producer(&[]), kafka.transactional_producer(id));
    (0..6).for_each(|partition| write(&producer, topic, partition));
    open.begin_transaction().unwrap();
    (0..3).for_each(|partition| write(&open, topic, partition));
    open.abort_transaction(PATIENCE).unwrap();
    open.begin_transaction().unwrap();
    (2..5).for_each(|partition| write(&open, topic, partition));
    write(&producer, topic, 1);
    kafka.commit(group, &Vec::from_iter((0..).zip([1, 1, 1, 0, 2, 9]).map(|(index, at)| (&**topic, index, at))));

    let rows = why(&on(&kafka), group).exits(1).rows();
    rows.are(
        "partition reason next_offset last_stable_offset moved transactional_id",
        &[
            &*format!("2 open-transaction - 3 false {id}"),
            "5 unknown   - 1 false -",
            "1 lagging   3 4 false -",
            "3 lagging   0 1 false -",
            "0 caught-up - 3 false -",
            "4 caught-up - 1 false -",
        ],
    );
    let all = on(&kafka).run(&["why", "--wait", "0s", "--format", "json"]).rows();
    assert_eq!(all.only("group", group).lines("partition reason"), rows.lines("partition reason"));
    on(&kafka).run(&["why", "--group", &group[..group.len() - 1]]).exits(2).says(&["no group", "did you mean"]);

    let command = rows.only("reason", "open-transaction").lines("command").remove(0);
    let words = shlex::split(&command).unwrap();
    Hopline::new(PROGRAM).run(&Vec::from_iter(words[1..].iter().map(String::as_str))).exits(0);
    let rows = why(&on(&kafka), group).rows();
    assert!(!rows.lines("reason").contains(&"open-transaction".to_owned()), "{rows:?}");
}

#[test]
fn members_are_named_and_missed_on_both_protocols() {
    let (kafka, topic) = (Kafka::shared(), &unique("why"));
    kafka.create_topic(topic, 1);
    (0..3).for_each(|_| write(&kafka.producer(&[]), topic, 0));
    for protocol in ["classic", "consumer"] {
        let group = &unique("why");
        let consumer = member(&kafka, group, topic, protocol);
        why(&on(&kafka), group).exits(1).rows().are("reason committed_offset", &["unknown -"]);
        consumer.commit(&at(topic, 1), CommitMode::Sync).unwrap();
        let rows = why(&on(&kafka), group).exits(1).rows();
        rows.are("reason next_offset lag moved member", &["lagging 1 2 false reader at 127.0.0.1"]);
        if protocol == "classic" {
            // The first member is not polled, so it never joins again.
            let second = kafka.consumer(group, &[]);
            second.subscribe(&[topic]).unwrap();
            wait_for("a rebalance", || {
                (why(&on(&kafka), group).rows().lines("reason") == ["rebalancing"]).then_some(())
            });
            drop((consumer, second));
        } else {
            drop(consumer);
        }
        wait_for("no member", || (why(&on(&kafka), group).rows().lines("reason") == ["no-consumer"]).then_some(()));
    }
}

#[test]
fn a_busy_exactly_once_pipeline_is_not_accused_until_it_stalls() {
    let (kafka, topic, group, id) = (Kafka::shared(), &unique("why"), &unique("why"), &unique("why"));
    kafka.create_topic(topic, 1);
    let (producer, metadata) = (kafka.transactional_producer(id), kafka.consumer(group, &[]).group_metadata().unwrap());
    // Each transaction commits the group up to its own first record, so the group always stands at an open one.
    let begin = |round: u32| {
        producer.begin_transaction().unwrap();
        producer.send_offsets_to_transaction(&at(topic, i64::from(round) * 2 + 2), &metadata, PATIENCE).unwrap();
        write(&producer, topic, 0);
    };
    let (rounds, done) = (AtomicU32::new(0), AtomicBool::new(false));
    let answers = std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            wait_for("a commit", || (rounds.load(SeqCst) > 0).then_some(()));
            // On a starved machine one transaction can really last from look to look, so only quicker runs count.
            let quick = (0..100).filter_map(|_| {
                let (before, start) = (rounds.load(SeqCst), std::time::Instant::now());
                let answer = why(&on(&kafka), group);
                (f64::from(rounds.load(SeqCst) - before) > 3.0 * start.elapsed().as_secs_f64()).then_some(answer)
            });
            let answers = Vec::from_iter(quick.take(3));
            done.store(true, SeqCst);
            answers
        });
        while !asking.is_finished() && !done.load(SeqCst) {
            begin(rounds.load(SeqCst));
            std::thread::sleep(Duration::from_millis(30));
            producer.commit_transaction(PATIENCE).unwrap();
            rounds.fetch_add(1, SeqCst);
        }
        asking.join().unwrap()
    });
    assert_eq!(answers.len(), 3);
    answers.into_iter().for_each(|answer| answer.exits(0).rows().are("moved", &["true"]));

    write(&kafka.producer(&[]), topic, 0);
    begin(rounds.into_inner());
    let rows = why(&on(&kafka), group).exits(1).rows();
    rows.are("reason hanging", &["pending-offset-commit false"]);
}

#[test]
fn a_hanging_transaction_is_found_explained_and_cleared() {
    let (secured, group, id) = (Secured::shared(), &unique("why"), &unique("hangs"));
    let (kafka, mut raw) = (secured.kafka(), Raw::connect(secured.kafka()));
    raw.await_coordinators();
    let topic = &raw.new_topic(1);
    raw.produce(topic, None, plain(1));
    // It writes to a partition that it never added to its transaction.
    let writer = raw.init(id);
    raw.produce(topic, Some(id), data(&writer, 0, 2));
    raw.produce(topic, None, plain(1));
    let consumer = member(kafka, group, topic, "classic");
    consumer.commit(&at(topic, 1), CommitMode::Sync).unwrap();

    let user = secured.principal();
    let hopline = Hopline::new(PROGRAM).with(&["-F", &user.file]);
    let grant = |command| {
        let route = format!("{topic} > {group}");
        let doctor = hopline.run(&["doctor", "--for", command, "--route", &route, "--format", "json"]).exits(1);
        secured.run_acls(&doctor.rows().only("check", "acl").lines("detail").join("\n"));
    };
    why(&hopline, group).exits(2).says(&[&format!("grant Describe on group {group}")]);
    grant("why");
    let rows = settled(|| why(&hopline, group)).exits(1).rows();
    rows.are(
        "reason last_stable_offset transactional_id producer_id",
        &[format!("hanging-transaction 1 {id} {}", writer.id)],
    );
    assert!(rows.lines("command")[0].ends_with("--abort") && rows.lines("detail")[0].contains("hangs"), "{rows:?}");

    let abort = |more: &[&str]| settled(|| hopline.run(&[&["why", "--group", group, "--abort"], more].concat()));
    abort(&[]).exits(1).says(&["Plan:", &format!("{topic}-0, from offset 1"), "nothing was aborted"]);
    abort(&["--yes"]).exits(2).says(&["cannot abort", "grant Alter on the cluster"]);
    assert!(consumer.poll(Duration::ZERO).is_none());
    grant("abort");
    abort(&["--yes"]).exits(0).says(&["aborted the transaction"]);
    assert_eq!(wait_for("a record", || consumer.poll(Duration::from_millis(100))).unwrap().offset(), 3);

    // The same for offsets that were never added to the transaction.
    drop(consumer);
    let answer = raw.call(&writer.commit_offset(group, topic, 4), 0);
    assert_eq!(answer.topics[0].partitions[0].error_code, 0);
    settled(|| why(&hopline, group)).exits(1).rows().are("reason hanging", &["pending-offset-commit true"]);
    abort(&["--yes"]).exits(0);
    assert_eq!(raw.committed(group, topic, true), Ok(1));
}

#[test]
fn a_live_transaction_is_never_offered_to_a_restricted_principal() {
    let (secured, topic, group, id) = (Secured::shared(), &unique("why"), &unique("why"), &unique("live"));
    let kafka = secured.kafka();
    kafka.create_topic(topic, 1);
    let producer = kafka.transactional_producer(id);
    producer.begin_transaction().unwrap();
    write(&producer, topic, 0);
    kafka.commit(group, &[(topic, 0, 0)]);

    let (blind, denied) = (secured.principal(), secured.principal());
    let rights = ["Read Topic *", "Describe Group *", "Alter Cluster", "Describe TransactionalId *"];
    secured.allow(&blind, &rights[..3]);
    secured.allow(&denied, &rights);
    secured.deny(&denied, &[&format!("Describe TransactionalId {id}")]);
    for user in [blind, denied] {
        let arguments = ["why", "-F", &user.file, "--group", group, "--abort", "--yes", "--format", "json"];
        let rows = settled(|| Hopline::new(PROGRAM).run(&arguments)).exits(2).says(&["nothing to abort"]).rows();
        rows.are("reason hanging transactional_id command", &["open-transaction false - -"]);
        assert!(rows.lines("detail")[0].contains("grant Describe on every transactional id"), "{rows:?}");
    }
    producer.commit_transaction(PATIENCE).unwrap();
}

#[test]
fn the_acls_that_doctor_prints_are_enough_to_look_inside() {
    let (secured, topic, id) = (Secured::shared(), &unique("why"), &unique("seen"));
    secured.kafka().create_topic(topic, 1);
    let producer = secured.kafka().transactional_producer(id);
    producer.begin_transaction().unwrap();
    write(&producer, topic, 0);

    let (user, route) = (secured.principal(), format!("{topic} > reader"));
    let hopline = Hopline::new(PROGRAM);
    let server = secured.address(testbed::secured::Listener::SaslSsl);
    // Each command's rights include those of the one before.
    for (command, words, shown) in [
        ("get-offsets", format!("--topic {topic}"), format!("{topic}:0:1")),
        ("inspect", format!("--topic {topic} --records"), "open".to_owned()),
        ("transactions", format!("describe --transactional-id {id}"), format!("{topic}-0")),
    ] {
        let doctor =
            hopline.run(&["doctor", "-F", &user.file, "--for", command, "--route", &route, "--format", "json"]);
        secured.run_acls(&doctor.exits(1).rows().only("check", "acl").lines("detail").join("\n"));
        let start = [command, "--bootstrap-server", server, "--command-config", &user.file];
        let output = hopline.run(&Vec::from_iter(start.into_iter().chain(words.split(' ')))).exits(0).stdout;
        assert!(output.contains(&shown), "{output}");
    }
}
