//! `cargo xtask soak gateway`: the other clients, and the combinations that `cargo xtask test` leaves out.

use std::process::Command;

use hopline_isotope::format::MARKER_TOPIC;
use testbed::drivers::{Driver, Library};
use testbed::{Kafka, Process, Scope, Spare, View, output, require, unique, wait_for};

use super::records::{CODECS, stored_codecs};
use super::{Front, everyday_use, groups, in_both_views, streams, upheaval};

#[test]
#[ignore = "cargo xtask soak gateway"]
fn franz_go() {
    in_both_views(Library::FranzGo);
}

#[test]
#[ignore = "cargo xtask soak gateway"]
fn kafkajs() {
    in_both_views(Library::KafkaJs);
}

#[test]
#[ignore = "cargo xtask soak gateway"]
fn kafka_python() {
    in_both_views(Library::Python);
}

/// Tells a fault of a client or its driver from one of the gateway.
#[test]
#[ignore = "cargo xtask soak gateway"]
fn every_client_with_no_gateway() {
    use Library::*;
    let brokers = Kafka::shared();
    for library in [Librdkafka, Sarama, Java, FranzGo, KafkaJs, Python] {
        eprintln!("{library:?}");
        everyday_use(&mut Driver::start(library, &brokers), &brokers);
    }
}

#[test]
#[ignore = "cargo xtask soak gateway"]
fn rebalances_go_on_when_the_coordinator_moves() {
    groups::rebalance_across_a_move(&[Library::FranzGo, Library::KafkaJs, Library::Python]);
}

#[test]
#[ignore = "cargo xtask soak gateway"]
fn stamped_transactions_outlive_gateways_and_brokers() {
    let markers = Spare::take().kafka().spread_topic(MARKER_TOPIC, 3);
    upheaval::upheave(
        &[Library::Java, Library::Librdkafka, Library::FranzGo],
        &["--trace", "--marker-topic", &markers],
    );
}

#[test]
#[ignore = "cargo xtask soak gateway"]
fn streams_in_the_other_views() {
    streams::tally(&Scope::new(&["placed", "counted"], 3), View::Single, &[]);
    streams::journey(View::Mirror);
}

/// Before 2.10, librdkafka takes brokers with one address for one broker. It also compresses only if the broker offers
/// version 0 of Produce.
#[test]
#[ignore = "cargo xtask soak gateway"]
fn an_old_librdkafka() {
    require("kcat", "kcat", "kcat").unwrap();
    let version = output(Command::new("kcat").arg("-V")).unwrap();
    assert!(version.contains("librdkafka 2.0."), "this needs a kcat with librdkafka 2.0, as Debian 12 has:\n{version}");
    let (brokers, dir) = (Kafka::shared(), tempfile::tempdir().unwrap());
    for view in View::BOTH {
        let front = Front::start(&brokers, view, 2, &[]);
        let kcat = |arguments: &[&str]| {
            let mut command = Command::new("kcat");
            command.args(["-q", "-b", &front.kafka.bootstrap]).args(arguments);
            let mut process = Process::spawn(&command, &dir.path().join("output")).unwrap();
            let status = wait_for("kcat to end", || process.status().unwrap());
            assert!(status.success(), "{command:?}:\n{}", process.log().unwrap());
            process.log().unwrap()
        };
        let (topic, group, file) = (&brokers.spread_topic("kcat", 6), &unique("kcat"), dir.path().join("input"));
        let mut sent = Vec::new();
        for codec in CODECS {
            let lines = Vec::from_iter((0..120).map(|n| format!("key-{n}:{codec}{}", "x".repeat(500))));
            std::fs::write(&file, lines.join("\n")).unwrap();
            let mode = if codec == "zstd" { format!("transactional.id={group}") } else { "acks=all".to_owned() };
            let codec = format!("compression.codec={codec}");
            kcat(&["-P", "-t", topic, "-K:", "-X", &codec, "-X", &mode, "-l", file.to_str().unwrap()]);
            sent.extend(lines);
        }
        assert_eq!(stored_codecs(&brokers, topic), CODECS, "{view:?}");

        sent.sort();
        for source in [&["-C", "-t", topic][..], &["-G", group, topic]] {
            let read = kcat(&[&["-e", "-K:", "-X", "auto.offset.reset=earliest"], source].concat());
            let mut read = Vec::from_iter(read.lines());
            read.sort();
            assert!(read == sent, "{} of {} records by {source:?} in the {view:?} view", read.len(), sent.len());
        }
        assert!(brokers.committed(group, topic, 0).is_some_and(|offset| offset > 0), "{view:?}");
    }
}
