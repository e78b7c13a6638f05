//! The cluster is what the other tests take it for.

use rdkafka::producer::FutureRecord;
use testbed::{Kafka, send, unique};

#[test]
fn every_broker_holds_a_replica() {
    let kafka = Kafka::shared();
    let topic = unique("replicated");
    kafka.create_topic(&topic, 1);
    let position = send(&kafka.producer(&[]), FutureRecord::to(&topic).key("k").payload("needle"));
    assert_eq!(position, (0, 0));
    assert_eq!(kafka.watermarks(&topic, 0), (0, 1));
    for node in 1..=3 {
        let segment = kafka.log_dir(node).join(format!("{topic}-0/00000000000000000000.log"));
        assert!(std::fs::read(segment).unwrap().windows(6).any(|bytes| bytes == b"needle"));
    }
}
