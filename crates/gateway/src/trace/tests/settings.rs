use std::time::Duration;

use hopline_cluster::SizeLimit;
use hopline_wire::Codec;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::trace::limits::Known;
use crate::trace::{Config, naming};

fn config(settings: Value) -> Config {
    serde_json::from_value(settings).unwrap()
}

#[test]
fn a_client_is_named_without_what_its_library_adds() {
    let process = "totals-0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab";
    let streams = ["StreamThread-1-producer", "StreamThread-12-0_3-producer", "StreamThread-1-restore-consumer"];
    for suffix in streams.into_iter().chain(["global-consumer", "StateUpdater-1-restore-consumer"]) {
        assert_eq!(naming::service(&[], &format!("{process}-{suffix}"), Some("alice")), "totals");
    }
    let cases = [
        // client id, with a login, without
        ("order-api", "order-api", "order-api"),
        ("billing-producer-1", "billing", "billing"),
        ("billing-0", "billing", "billing"),
        ("s3-sink-v2", "s3-sink-v2", "s3-sink-v2"),
        ("connector-consumer-s3-sink-0", "s3-sink", "s3-sink"),
        ("consumer-billing-7", "alice", "billing"),
    ];
    let stock = ["", "rdkafka", "sarama", "kgo", "kafkajs", "producer-1", "consumer-2", "console-producer"];
    let stock = stock.into_iter().chain(["kafka-python-2.0.2", "kafka-python-producer-1"]);
    for (id, with, without) in cases.into_iter().chain(stock.map(|id| (id, "alice", "unknown"))) {
        assert_eq!([Some("alice"), None].map(|who| naming::service(&[], id, who)), [with, without], "{id}");
    }
    assert_eq!(naming::service(&[], &"é".repeat(9000), None), "é".repeat(127));
}

#[test]
fn the_first_rule_that_fits_names_a_client() {
    let rules = json!({ "service": [
        { "client-id": "(?<team>\\w+)\\.(\\w+)", "principal": "svc-.*", "name": "${team}-$2" },
        { "principal": "CN=(\\w+),.*", "name": "$1" },
        { "client-id": "old", "name": "legacy" },
    ]});
    let rules = config(rules).services;
    let name = |id, principal| naming::service(&rules, id, principal);
    assert_eq!(name("pay.api", Some("svc-1")), "pay-api");
    assert_eq!(name("pay.api", None), "pay.api");
    assert_eq!(name("old", Some("CN=ship,O=shop")), "ship");
    assert_eq!([name("old", None), name("older", None)], ["legacy", "older"]);
}

#[test]
fn internal_and_marker_topics_are_never_traced() {
    let mut all = config(json!({ "include": [".*"] }));
    all.marker_topic = "marks".to_owned();
    for topic in ["__consumer_offsets", "app-store-changelog", "marks", "isotope_consume_edge_markers"] {
        assert!(!all.traces(topic), "{topic}");
    }
    assert!(all.traces("app-store-repartition") && Config::default().traces("placed"));
    let some = config(json!({ "include": ["orders\\..*", "audit"], "exclude": [".*\\.raw"] }));
    assert_eq!(["orders.placed", "audit", "audits", "orders.raw"].map(|t| some.traces(t)), [true, true, false, false]);
}

#[test]
fn mistakes_in_the_settings_are_named() {
    let cases = [
        (json!({ "sample": 5 }), "from 0 to 1"),
        (json!({ "pipeline": "" }), "1 to 255 bytes"),
        (json!({ "exclude": ["a)|(b"] }), "unopened group"),
        (json!({ "service": [{ "client": "a", "name": "b" }] }), "unknown field `client`"),
    ];
    for (settings, words) in cases {
        let error = serde_json::from_value::<Config>(settings).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_batch_that_nobody_acknowledges_grows_only_within_a_limit_that_is_sure() {
    let (start, mut known) = (Instant::now(), Known::default());
    let room = |known: &Known, is_acknowledged, seconds| {
        let room = known.allowance(Codec::Lz4, is_acknowledged, start + Duration::from_secs(seconds))?.room;
        Some((room.bytes, room.counts_uncompressed))
    };
    assert_eq!([room(&known, true, 0), room(&known, false, 0)], [Some((1_048_588, false)), None]);
    known.tell(SizeLimit { bytes: 16_000, codec: None }, start);
    assert_eq!([room(&known, false, 9), room(&known, false, 10)], [Some((16_000, false)), None]);
    known.refuse(900, start);
    assert_eq!([room(&known, true, 59), room(&known, true, 60)], [Some((900, false)), Some((16_000, false))]);
    known.tell(SizeLimit { bytes: 16_000, codec: Some(Codec::Gzip) }, start);
    assert_eq!([room(&known, true, 0), room(&known, false, 0)], [Some((16_000, false)), Some((14_872, true))]);
}
