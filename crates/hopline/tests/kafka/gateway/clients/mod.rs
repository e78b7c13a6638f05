//! Real clients through the gateway. What they wrote is checked on the brokers themselves.

mod front;
mod groups;
mod records;
mod soak;
mod streams;
mod transactions;
mod upheaval;

use std::collections::BTreeMap;

pub use front::Front;
use testbed::drivers::{Command, Driver, Id, Library, Message};
use testbed::{Kafka, View, now_ms, wait_for};

/// Each partition's records, in order.
type Log = BTreeMap<i32, Vec<Message>>;

#[test]
fn java() {
    in_both_views(Library::Java);
}

#[test]
fn librdkafka() {
    in_both_views(Library::Librdkafka);
}

#[test]
fn sarama() {
    in_both_views(Library::Sarama);
}

fn in_both_views(library: Library) {
    let brokers = Kafka::shared();
    let mut driver = Driver::start(library, &brokers);
    for view in View::BOTH {
        eprintln!("{library:?} in the {} view", view.name());
        let front = Front::start(&brokers, view, 2, &[]);
        driver.bootstrap = front.kafka.bootstrap.clone();
        everyday_use(&mut driver, &brokers);
    }
}

fn everyday_use(driver: &mut Driver, brokers: &Kafka) {
    records::every_codec(driver, brokers);
    transactions::commit_abort_and_fence(driver, brokers);
}

/// `count` records, dealt round the partitions. Their values are `label/0`, `label/1` and so on.
fn dealt(label: &str, count: i32, partitions: i32) -> Vec<Message> {
    let message = |n| Message {
        timestamp: now_ms(),
        value: Some(format!("{label}/{n}")),
        partition: n % partitions,
        ..Message::default()
    };
    (0..count).map(message).collect()
}

fn by_partition(messages: impl IntoIterator<Item = Message>) -> Log {
    let mut log = Log::new();
    messages.into_iter().for_each(|message| log.entry(message.partition).or_default().push(message));
    log
}

/// Polls a member until it has been given at least `count` records.
#[track_caller]
fn receive(driver: &mut Driver, id: Id, count: usize) -> Log {
    let mut received = Vec::new();
    wait_for("a member's records", || {
        while received.len() < count {
            let (records, _) = driver.poll(id);
            records.first()?;
            received.extend(records.into_iter().map(|(_, message)| message));
        }
        Some(())
    });
    by_partition(received)
}

/// Expects a new group to be given `expected` first, in each partition's order.
#[track_caller]
fn reads(driver: &mut Driver, topic: &str, isolation: &str, expected: &[Message]) {
    let id = driver.consumer(&testbed::unique("reader"), isolation);
    driver.tell(Command::Subscribe { id, topic });
    assert_eq!(receive(driver, id, expected.len()), by_partition(expected.to_vec()), "{isolation}");
    driver.close(&[id]);
}

/// As [`reads`], with librdkafka and no gateway.
#[track_caller]
fn holds(brokers: &Kafka, topic: &str, expected: &[Message]) {
    reads(&mut Driver::start(Library::Librdkafka, brokers), topic, "read_committed", expected);
}

/// Runs `work` on all `items` at once, and gives the results in their order.
fn side_by_side<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| work(item))));
        threads.into_iter().map(|thread| thread.join().expect("no failure beside")).collect()
    })
}
