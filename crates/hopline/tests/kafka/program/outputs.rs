//! Outputs that do not continue their input's trace in the plain way.

use hopline_isotope::{Context, Tracer};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::producer::FutureRecord;
use testbed::{Record, Scope, send, wait_for};

use super::{HOPLINE, an_hour_ago, place};

#[test]
fn one_output_serves_every_input_that_it_links() {
    let scope = Scope::new(&["placed", "batches"], 1);
    place(&scope.service("intake"), 0..7, 0, an_hour_ago());
    let (batcher, tracer) =
        (scope.service("batch").subscribed("placed", &[]), Tracer::new(&scope.name("batch"), "orders"));
    let inputs =
        [(); 7].map(|()| tracer.adopt(&wait_for("a record", || batcher.consumer().poll(testbed::PATIENCE)?.ok())));
    let (producer, topic) = (scope.kafka.producer(&[]), scope.name("batches"));
    for batch in [&inputs[..3], &inputs[4..]] {
        let context: Context = batch.iter().collect();
        send(&producer, tracer.stamp(FutureRecord::to(&topic).key("batch").payload("{}"), &context));
    }
    batcher.consumer().commit_consumer_state(CommitMode::Sync).unwrap();

    let hopline = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @batch > @batches > @ship"]);
    hopline.rows(&["report", "stuck_trace"]).are("key waiting_for reason", &["order-3 batch dropped"]);
    hopline.report("delivery").only("service", "batch").are("arrived done", &["7 6"]);
}

#[test]
fn dead_letters_are_found_by_springs_and_connects_original_offset() {
    let scope = Scope::new(&["placed", "dead"], 1);
    let sink = scope.service("sink");
    let placed = place(&scope.service("intake"), 0..4, 0, an_hour_ago());
    let topic = scope.name("placed").into_bytes();
    let spring = [
        ("kafka_dlt-original-topic", topic.clone()),
        ("kafka_dlt-original-partition", 0_i32.to_be_bytes().into()),
        ("kafka_dlt-original-offset", 1_i64.to_be_bytes().into()),
    ];
    let connect = [
        ("__connect.errors.topic", topic),
        ("__connect.errors.partition", b"0".into()),
        ("__connect.errors.offset", b"2".into()),
    ];
    for (input, headers) in [(&placed[1], spring), (&placed[2], connect)] {
        let headers = headers.map(|(name, value)| (name.to_owned(), Some(value))).into();
        sink.send_as_is(Record { headers, ..input.onto("dead", 20) });
    }
    scope.kafka.commit(&scope.name("sink"), &[(&scope.name("placed"), 0, 4)]);

    let hopline = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @sink > @dead!"]);
    hopline.rows(&["report", "stuck_trace"]).are("key reason", &["order-1 dead-lettered", "order-2 dead-lettered"]);
    hopline.report("delivery").are("arrived dead_lettered done", &["4 2 2"]);
}

#[test]
fn an_unstamped_copy_is_an_output_and_no_duplicate() {
    let scope = Scope::new(&["placed", "mirrored"], 1);
    let mirror = scope.service("mirror");
    let placed = place(&scope.service("intake"), 0..3, 0, an_hour_ago());
    for order in [0, 0, 2] {
        mirror.send_as_is(placed[order].onto("mirrored", 0));
    }
    scope.kafka.commit(&scope.name("mirror"), &[(&scope.name("placed"), 0, 3)]);
    scope.kafka.commit(&scope.name("ship"), &[(&scope.name("mirrored"), 0, 3)]);

    let hopline = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @mirror > @mirrored > @ship"]);
    hopline
        .report("delivery")
        .are("service arrived dropped done duplicates p50_ms", &["mirror 3 1 2 0 -", "ship 2 0 2 0 -"]);
    hopline.report("coverage").are("this_topic records", &["placed 3", "mirrored 3"]);
    let records = hopline.rows(&["trace", "--key", "order-2"]).nested("records");
    records.are("topic unstamped_copy", &["placed false", "mirrored true"]);
}
