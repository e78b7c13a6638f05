use rdkafka::producer::Producer;
use testbed::{PATIENCE, wait_for};

use super::*;

/// Each record's key is the outcome that the test gives it.
fn assert_outcomes_match_keys(seen: &Seen) {
    for row in &seen.rows {
        let expected = match row.key.as_str() {
            "committed" => Outcome::Committed,
            "aborted" => Outcome::Aborted,
            _ => Outcome::Open { producer_id: seen.open[0].producer_id },
        };
        assert_eq!(row.outcome, expected, "{row:?}");
    }
}

fn await_end(kafka: &Kafka, topic: &str, end: i64) {
    wait_for("a marker", || (kafka.watermarks(topic, 0).1 == end).then_some(()));
}

#[test]
fn brokers_and_their_files_agree_on_every_outcome() {
    let kafka = Kafka::shared();
    let (topic, stuck_id) = (topic(&kafka, &[]), unique("stuck"));
    let stuck = kafka.transactional_producer(&stuck_id);
    let (busy, plain) = (kafka.transactional_producer(&unique("busy")), kafka.producer(&[]));
    let round = || {
        put(&plain, &topic, "committed", "");
        busy.begin_transaction().unwrap();
        put(&busy, &topic, "committed", "");
        busy.commit_transaction(PATIENCE).unwrap();
        busy.begin_transaction().unwrap();
        let last = put(&busy, &topic, "aborted", "");
        busy.abort_transaction(PATIENCE).unwrap();
        await_end(&kafka, &topic, last + 2);
    };
    round();
    stuck.begin_transaction().unwrap();
    assert_eq!(put(&stuck, &topic, "open", ""), 5);
    round();

    let brokers = Reader::of(&kafka);
    let plan = brokers.plan(&topic, None);
    assert_eq!((plan.spans[0].stable, plan.spans[0].end), (5, 11));
    let mut seen = brokers.scan(&plan);
    assert_eq!(seen.offsets(), [0, 1, 3, 5, 6, 7, 9]);
    assert_outcomes_match_keys(&seen);
    assert_eq!((seen.open.len(), seen.open[0].first_offset), (1, 5));
    assert_eq!(seen.open[0].transactional_id.take(), Some(stuck_id));

    let files = wait_for("the first broker's copy", || {
        let files = Reader::of_files(&kafka, &topic);
        (files.plan(&topic, None).spans == plan.spans).then_some(files)
    });
    assert_eq!(files.read(&topic), seen);
    assert_eq!(files.plan(&topic, None).estimated_bytes, plan.estimated_bytes);

    // What happens after the plan's end changes nothing.
    stuck.commit_transaction(PATIENCE).unwrap();
    await_end(&kafka, &topic, 12);
    assert_eq!(brokers.scan(&plan).rows, seen.rows);
    assert_eq!(brokers.read(&topic).rows[3].outcome, Outcome::Committed);
}

#[test]
fn a_time_behind_an_open_transaction_is_found_and_the_transaction_named() {
    let kafka = Kafka::shared();
    let (topic, id) = (topic(&kafka, &[]), unique("stuck"));
    let (stuck, plain) = (kafka.transactional_producer(&id), kafka.producer(&[]));
    let put_at = |producer, key, time| {
        send(producer, FutureRecord::to(&topic).key(key).payload("").timestamp(time));
    };
    stuck.begin_transaction().unwrap();
    put_at(&stuck, "open", 1000);
    (1001..1100).for_each(|time| put_at(&plain, "committed", time));

    let brokers = Reader::of(&kafka);
    let plan = brokers.plan(&topic, Some(1090));
    let span = &plan.spans[0];
    assert_eq!([span.stable, span.start, span.first, span.end], [0, 58, 90, 100]);
    assert_eq!(Reader::of_files(&kafka, &topic).plan(&topic, Some(1090)).spans, plan.spans);
    let seen = brokers.scan(&plan);
    assert_eq!(seen.offsets(), Vec::from_iter(58..100));
    assert_outcomes_match_keys(&seen);
    let open: Vec<_> = seen.open.into_iter().map(|t| (t.first_offset, t.transactional_id)).collect();
    assert_eq!(open, [(0, Some(id))]);

    assert_eq!(brokers.plan(&topic, Some(2000)).spans[0].first, 100);
    assert_eq!(brokers.plan(&topic, Some(-1)).spans[0].first, 0);
    stuck.abort_transaction(PATIENCE).unwrap();
}

#[test]
fn a_log_of_nothing_but_aborted_data_ends() {
    let kafka = Kafka::shared();
    let topic = topic(&kafka, &[]);
    let producer = kafka.transactional_producer(&unique("reader"));
    for end in [2, 4] {
        producer.begin_transaction().unwrap();
        put(&producer, &topic, "aborted", "");
        producer.abort_transaction(PATIENCE).unwrap();
        await_end(&kafka, &topic, end);
    }
    let seen = Reader::of(&kafka).read(&topic);
    assert_outcomes_match_keys(&seen);
    assert_eq!((seen.offsets(), seen.lost), (vec![0, 2], vec![]));
}
