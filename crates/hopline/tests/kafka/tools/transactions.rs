use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use testbed::raw::{Raw, data};
use testbed::{Answer, Cluster, ClusterOptions, Hopline, Kafka, PATIENCE, send, unique, wait_for};

use super::{PROGRAM, column, compare, lines};

/// `%B` is the bootstrap flag, `%A` its address, and `@` the start of every name.
const CASES: &str = r#"
produce %A @java-ü😀 @t
transactions %B list --transactional-id-pattern @.*
transactions --boot=http://%A lis --tr=x --tr @.* --d -1 --
transactions %B list --transactional-id-pattern @.* --duration-filter 0
transactions %B list --transactional-id-pattern @.* --duration-filter 86400000
~ transactions %B list --transactional-id-pattern (
transactions %B describe --transactional-id @java-ü😀
transactions %B describe --transactional-id @open
transactions %B describe --transactional-id @empty
transactions %B describe --transactional-id @nobody
transactions %B describe-producers --topic @t --partition 0
transactions %B describe-producers --topic @t --partition 13
transactions %B describe-producers --topic @idle --partition 0
~ transactions %B describe-producers --topic a/b --partition 0
transactions %B find-hanging --topic @t
transactions %B find-hanging --topic @t --max-transaction-timeout -1
transactions %B find-hanging --topic @t --partition 0 --max-transaction-timeout 0
transactions %B find-hanging --topic @t --broker-id 1 --max-transaction-timeout 0
transactions %B find-hanging --topic @t --broker-id 99
~ transactions %B find-hanging --topic @none
transactions %B find-hanging
transactions %B find-hanging --broker-id 1 --partition 0
transactions %B abort --topic @t --partition 0
transactions %B abort --topic @t --partition 0 --start-offset 99
transactions %B abort --topic @t --partition 0 --producer-id 1
transactions %B abort --topic @t --partition 0 --producer-id 1 --producer-epoch 0
~ transactions %B abort --topic @t --partition 0 --producer-id 1 --producer-epoch 70000
~ transactions %B abort --topic @t --p 0
transactions %B desc
transactions %B abort
transactions %B forceTerminateTransaction
transactions %B describe
transactions %B describe --transactional-id
transactions %B list extra more
transactions %B list --x
transactions %B list %B
transactions %B -- list
transactions %B bogus
transactions %B
transactions list
transactions
~ transactions %B --command-config /no/such/file list
"#;

/// Leaves a transaction open under the older protocol, and returns its producer and first offset.
pub fn leave_open(kafka: &Kafka, id: &str, topic: &str) -> (FutureProducer, i64) {
    let producer = kafka.transactional_producer_with(id, &[("transaction.timeout.ms", "600000")]);
    producer.begin_transaction().unwrap();
    let (_, offset) = send(&producer, FutureRecord::<str, _>::to(topic).partition(0).payload("v"));
    (producer, offset)
}

fn transactions(kafka: &Kafka, line: &str) -> Answer {
    let words: Vec<_> = ["transactions"].into_iter().chain(line.split(' ')).collect();
    Hopline::new(PROGRAM).with(&["-b", &kafka.bootstrap]).run(&words)
}

#[test]
fn it_answers_as_kafkas_tool_does() {
    let (kafka, prefix) = (Kafka::shared(), unique("tools") + "-");
    let (address, topic) = (kafka.bootstrap.split(',').next().unwrap(), format!("{prefix}t"));
    kafka.create_topic(&topic, 14);
    kafka.create_topic(&format!("{prefix}idle"), 1);
    let idempotent = kafka.producer(&[("enable.idempotence", "true")]);
    send(&idempotent, FutureRecord::<str, _>::to(&topic).partition(0).payload("v"));
    let _open = leave_open(&kafka, &format!("{prefix}open"), &topic);
    let _empty = kafka.transactional_producer(&format!("{prefix}empty"));

    let flag = format!("--bootstrap-server {address}");
    let answers = compare(&lines(CASES, &[("%B", &flag), ("%A", address), ("@", &prefix)]));
    let mut states = column(&answers[0], "TransactionState");
    states.sort();
    assert_eq!(states, ["Empty", "Ongoing", "Ongoing"]);
    assert_eq!(column(&answers[5], "TopicPartitions")[0].split(',').count(), 14);
    assert_eq!(column(&answers[9], "ProducerId").len(), 3);

    transactions(&kafka, &format!("forceTerminateTransaction --transactionalId {prefix}java-ü😀")).exits(0);
    wait_for("the abort", || {
        let answer = transactions(&kafka, &format!("describe-producers --topic {topic} --partition 13"));
        (column(&answer, "CurrentTransactionStartOffset") == ["None"]).then_some(())
    });
}

#[test]
fn abort_and_force_terminate_end_a_transaction_in_silence() {
    let (kafka, topic) = (Kafka::shared(), unique("tools"));
    kafka.create_topic(&topic, 1);
    let partition = format!("--topic {topic} --partition 0");
    let producers = || transactions(&kafka, &format!("describe-producers {partition}")).exits(0);
    let ends = |line: String| {
        assert!(column(&producers(), "CurrentTransactionStartOffset").iter().any(|start| start != "None"));
        let answer = transactions(&kafka, &line).exits(0);
        assert_eq!(answer.stdout + &answer.stderr, "");
        let are_closed = || column(&producers(), "CurrentTransactionStartOffset").iter().all(|start| start == "None");
        wait_for("the marker", || are_closed().then_some(()));
    };

    let _first = leave_open(&kafka, &unique("tools"), &topic);
    let [id, epoch] = ["ProducerId", "ProducerEpoch"].map(|name| column(&producers(), name).remove(0));
    ends(format!("abort {partition} --producer-id {id} --producer-epoch {epoch} --coordinator-epoch -1"));

    let (_second, offset) = leave_open(&kafka, &unique("tools"), &topic);
    ends(format!("abort {partition} --start-offset {offset}"));

    let id = unique("tools");
    let (fenced, _) = leave_open(&kafka, &id, &topic);
    ends(format!("forceTerminateTransaction --transactionalId {id}"));
    assert!(fenced.commit_transaction(PATIENCE).is_err());

    // Each was an abort: the first record that a read_committed consumer gets is a later one.
    let (_, after) = send(&kafka.producer(&[]), FutureRecord::<str, _>::to(&topic).payload("v"));
    let consumer = kafka.consumer(&unique("tools"), &[("isolation.level", "read_committed")]);
    let mut start = rdkafka::TopicPartitionList::new();
    start.add_partition_offset(&topic, 0, rdkafka::Offset::Beginning).unwrap();
    rdkafka::consumer::Consumer::assign(&consumer, &start).unwrap();
    assert_eq!(rdkafka::Message::offset(&consumer.poll(PATIENCE).unwrap().unwrap()), after);
}

#[test]
fn a_hanging_transaction_is_found_as_kafkas_tool_finds_it_and_cleared() {
    let settings = &["transaction.partition.verification.enable=false"];
    let cluster = Cluster::start_with(1, &ClusterOptions { settings, ..ClusterOptions::default() }).unwrap();
    let kafka = cluster.kafka();
    transactions(kafka, "describe --transactional-id x").exits(1).says(&["could not be found"]);
    Hopline::new(PROGRAM).run(&["get-offsets", "-b", &kafka.bootstrap]).exits(1).says(&["Could not match any"]);

    let mut raw = Raw::connect(kafka);
    raw.await_coordinators();
    let topic = raw.new_topic(1);
    // It writes to a partition that it never added to its transaction.
    let writer = raw.init("hangs");
    raw.produce(&topic, Some("hangs"), data(&writer, 0, 2));
    let _live = leave_open(kafka, "lives", &topic);

    let cases = "
        transactions %B find-hanging --topic @ --max-transaction-timeout -1
        transactions %B find-hanging --broker-id 1 --max-transaction-timeout -1
        transactions %B find-hanging --topic @ --max-transaction-timeout 2147483647
        transactions %B list";
    let flag = format!("--bootstrap-server {}", kafka.bootstrap);
    let answers = compare(&lines(cases, &[("%B", &flag), ("@", &topic)]));
    assert_eq!(column(&answers[0], "ProducerId"), [writer.id.to_string()]);

    transactions(kafka, &format!("abort --topic {topic} --partition 0 --start-offset 0")).exits(0);
    let after = transactions(kafka, &format!("find-hanging --topic {topic} --max-transaction-timeout -1"));
    assert_eq!(after.exits(0).stdout, answers[2].stdout);
    assert_eq!(raw.fetch(&topic, 0, true).last_stable_offset, 2, "only the live one holds it back");
}
