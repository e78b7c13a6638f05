//! What the gateway advertises, for brokers of two releases and clients of a later one.

use hopline_wire::{Schema, Value};
use testbed::raw::Raw;
use testbed::{Cluster, ClusterOptions, Kafka, Process, View, java_of_kafka_3_4, output, wait_for};

use super::super::start;
use super::{Call, advertised, errors, exchange, numbers, texts};

#[test]
fn a_client_that_is_too_new_is_told_the_versions_in_the_oldest_layout() {
    let gateway = start(&Kafka::shared(), View::Single, &[]);
    let answer = exchange(gateway.kafka(), b"\0\x12\0\x63\0\0\0\x07\0\0\0a body of the future").unwrap();
    let answer = Schema::response(18).unwrap().decode(0, &answer[4..]).unwrap();
    assert_eq!(errors(&answer), ["UnsupportedVersion"]);
    let own = answer.get("ApiKeys").items().iter().find(|api| api.get("ApiKey").int() == Some(18)).unwrap();
    let newest = Call::new(18, own.get("MaxVersion").int().unwrap());
    let newest = newest.with("ClientSoftwareName", "test").with("ClientSoftwareVersion", "1").with("NodeId", -1);
    let [through, direct] = [gateway.kafka(), &Kafka::shared().node(1)].map(|kafka| newest.to(kafka));
    assert_eq!(errors(&through), ["None"]);
    let features = |answer: &Value| {
        let finalized = answer.get("FinalizedFeatures");
        std::collections::BTreeMap::from_iter(
            texts(finalized, "Name").into_iter().zip(numbers(finalized, "MaxVersionLevel")),
        )
    };
    assert_eq!(features(&through)["transaction.version"], features(&direct)["transaction.version"]);
}

#[test]
fn a_broker_of_an_older_release_lowers_the_versions_to_those_that_all_speak() {
    // Level 8 is 3.4-IV0.
    let options = ClusterOptions { features: &["metadata.version=8"], ..Default::default() };
    let cluster = Cluster::start_with(1, &options).unwrap();
    let (kafka, gateway) = (cluster.kafka(), start(cluster.kafka(), View::Single, &[]));
    let (new, before) = (advertised(kafka), advertised(gateway.kafka()));
    let (_broker, old) = old_broker(kafka);
    let old = advertised(&old);
    assert!(before[&1].end() > old[&1].end() && before.contains_key(&75) && !old.contains_key(&75));

    let topic = testbed::unique("mixed");
    kafka.create_placed(&topic, &[vec![1], vec![2]], &[]);
    let offered = wait_for("lower versions", || {
        // As any client's first request, this tells the gateway of the new broker.
        Raw::connect(gateway.kafka()).metadata(&topic, false);
        Some(advertised(gateway.kafka())).filter(|offered| offered != &before)
    });
    // The gateway answers these itself.
    for (key, versions) in offered.iter().filter(|(key, _)| ![17, 18, 36].contains(key)) {
        for broker in [&new[key], &old[key]] {
            assert!(broker.contains(versions.start()) && broker.contains(versions.end()), "key {key}: {versions:?}");
        }
    }
    assert_eq!(offered[&1].end(), old[&1].end());

    let producer = gateway.kafka().producer(&[]);
    for partition in [0, 1] {
        let record = rdkafka::producer::FutureRecord::to(&topic).partition(partition).key("k").payload("v");
        wait_for("a leader", || {
            (Raw::connect(gateway.kafka()).list_offset(&topic, partition, -1).0 == 0).then_some(())
        });
        assert_eq!(testbed::send(&producer, record), (partition, 0));
        assert_eq!(gateway.kafka().watermarks(&topic, partition), (0, 1));
    }
}

/// Kafka 3.4 as node 2 of a cluster of one.
fn old_broker(kafka: &Kafka) -> (Process, Kafka) {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let file = |node: usize| kafka.broker_log(node).with_extension("properties");
    let own = format!(
        "process.roles=broker\nnode.id=2\nlisteners=PLAINTEXT://{address}\nadvertised.listeners=PLAINTEXT://{address}\nlog.dirs={}",
        kafka.log_dir(2).display()
    );
    // Of two lines with one key, the last counts.
    std::fs::write(file(2), std::fs::read_to_string(file(1)).unwrap() + "\n" + &own).unwrap();
    let cluster_id = texts(&Call::new(60, 0).to(kafka), "ClusterId").remove(0);
    let format = ["kafka.tools.StorageTool", "format", "-t", &cluster_id, "-c"];
    output(java_of_kafka_3_4().unwrap().args(format).arg(file(2))).unwrap();
    let mut broker =
        Process::spawn(java_of_kafka_3_4().unwrap().arg("kafka.Kafka").arg(file(2)), &kafka.broker_log(2)).unwrap();
    wait_for("the old broker to join", || {
        broker.check_running().unwrap();
        let has_joined = numbers(&Call::new(60, 0).to(kafka), "BrokerId").len() == 2;
        (has_joined && std::net::TcpStream::connect(&address).is_ok()).then_some(())
    });
    (broker, kafka.at(&address))
}
