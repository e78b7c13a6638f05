//! The embedded broker beside Apache Kafka: the same scenarios must give the same, stated results.

mod files;

use std::sync::{Arc, Mutex, Weak};

use testbed::conformance::{Library, Transcript, with_client, with_raw_requests};
use testbed::{Cluster, ClusterOptions, Embedded, Hopline, Kafka};

fn hopline() -> Hopline {
    Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}

/// One node on the classic transaction protocol. Tests that run side by side share it, and it goes with the last.
fn apache_kafka() -> Arc<Cluster> {
    static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock().unwrap();
    running.upgrade().unwrap_or_else(|| {
        let settings = &[
            "transaction.abort.timed.out.transaction.cleanup.interval.ms=200",
            "offsets.topic.num.partitions=1",
            "transaction.state.log.num.partitions=1",
        ];
        let options = ClusterOptions { settings, features: &["transaction.version=0"], ..Default::default() };
        let cluster = Arc::new(Cluster::start_with(1, &options).unwrap());
        *running = Arc::downgrade(&cluster);
        cluster
    })
}

fn agree(suite: impl Fn(&Kafka) -> Transcript + Sync) {
    let (theirs, ours) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| suite(apache_kafka().kafka()));
        let ours = scope.spawn(|| suite(Embedded::start(&hopline()).kafka()));
        (theirs.join(), ours.join())
    });
    let theirs = theirs.expect("Apache Kafka runs the suite");
    assert!(theirs.differences().is_empty(), "Apache Kafka:\n{}", theirs.differences());
    let ours = ours.expect("hopline broker runs the suite");
    assert!(ours.differences().is_empty(), "hopline broker:\n{}", ours.differences());
    assert_eq!(ours, theirs);
}

#[test]
fn both_brokers_agree_through_librdkafka() {
    agree(|kafka| with_client(kafka, Library::Librdkafka));
}

#[test]
fn both_brokers_agree_through_the_java_client() {
    agree(|kafka| with_client(kafka, Library::Java));
}

#[test]
fn both_brokers_agree_through_kafka_python() {
    agree(|kafka| with_client(kafka, Library::Python));
}

#[test]
fn both_brokers_agree_on_raw_requests() {
    agree(with_raw_requests);
}
