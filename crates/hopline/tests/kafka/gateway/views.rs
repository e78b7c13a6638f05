//! What Metadata, FindCoordinator and ApiVersions show, in every version.

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiVersionsRequest, BrokerId, FindCoordinatorRequest, MetadataRequest};
use testbed::raw::{Raw, error_name, text};
use testbed::{Coordinator, Kafka, View};

use super::start;

#[test]
fn nodes_are_shown_at_the_advertised_address_and_the_rest_is_kept() {
    let kafka = Kafka::shared();
    let topic = kafka.spread_topic("viewed", 3);
    let keys =
        [Coordinator::Group, Coordinator::Transaction].map(|kind| (kind, kafka.coordinated_by(2, kind, "viewed")));
    let asked = MetadataRequestTopic::default().with_name(Some(text(&topic)));
    let asked = MetadataRequest::default().with_topics(Some(vec![asked]));
    for (view, nodes, coordinator) in [
        (View::Single, &["0 b0.example:7"][..], "0 b0.example:7"),
        (View::Mirror, &["1 b1.example:7", "2 b2.example:7", "3 b3.example:7"], "2 b2.example:7"),
    ] {
        let gateway = start(&kafka, view, &["--advertise", "b{id}.example:7"]);
        let (mut raw, mut direct) = (Raw::connect(gateway.kafka()), Raw::connect(&kafka.node(1)));
        for version in 0..=13 {
            let (shown, mut real) = (raw.call(&asked, version), direct.call(&asked, version));
            let mut listed =
                Vec::from_iter(shown.brokers.iter().map(|it| format!("{} {}:{}", it.node_id.0, it.host, it.port)));
            listed.sort();
            assert_eq!(listed, nodes, "v{version}");
            assert!(version == 0 || shown.brokers.iter().any(|broker| broker.node_id == shown.controller_id));
            for partition in real.topics[0].partitions.iter_mut().filter(|_| view == View::Single) {
                let only = vec![BrokerId(0)];
                (partition.leader_id, partition.replica_nodes, partition.isr_nodes) = (only[0], only.clone(), only);
            }
            let sorted = |mut topics: Vec<kafka_protocol::messages::metadata_response::MetadataResponseTopic>| {
                topics[0].partitions.sort_by_key(|partition| partition.partition_index);
                topics
            };
            assert_eq!((shown.cluster_id, sorted(shown.topics)), (real.cluster_id, sorted(real.topics)), "v{version}");
        }
        for (kind, key) in &keys {
            let find = FindCoordinatorRequest::default().with_key_type(*kind as i8);
            for version in *kind as i16..=3 {
                let it = raw.call(&find.clone().with_key(text(key)), version);
                assert_eq!(format!("{} {}:{}", it.node_id.0, it.host, it.port), coordinator, "v{version}");
            }
            for version in 4..=6 {
                let it = raw.call(&find.clone().with_coordinator_keys(vec![text(key)]), version).coordinators.remove(0);
                assert_eq!(format!("{} {}:{}", it.node_id.0, it.host, it.port), coordinator, "v{version}");
            }
        }
        let share_state = FindCoordinatorRequest::default().with_key_type(2).with_coordinator_keys(vec![text("a:b:0")]);
        assert_eq!(error_name(raw.call(&share_state, 6).coordinators[0].error_code), "InvalidRequest");
    }
}

#[test]
fn versions_are_within_the_brokers_and_the_features_are_theirs() {
    let kafka = Kafka::shared();
    let gateway = start(&kafka, View::Single, &[]);
    let request =
        ApiVersionsRequest::default().with_client_software_name(text("t")).with_client_software_version(text("1"));
    for version in 0..=4 {
        let [shown, real] = [gateway.kafka(), &kafka.node(1)].map(|at| Raw::connect(at).call(&request, version));
        for api in &shown.api_keys {
            let own = real.api_keys.iter().find(|own| own.api_key == api.api_key).unwrap();
            assert!(own.min_version <= api.min_version && api.max_version <= own.max_version, "{api:?}");
        }
        assert_eq!(
            (shown.api_keys[0].api_key, shown.api_keys[0].min_version, shown.api_keys[0].max_version),
            (0, 0, 13)
        );
        assert_eq!(
            (shown.finalized_features, shown.supported_features),
            (real.finalized_features, real.supported_features)
        );
    }

    let mut raw = Raw::connect(gateway.kafka());
    raw.send_bytes(&[0, 18, 0, 99, 0, 0, 0, 0, 0xff, 0xff, 1, 2, 3]);
    let too_new = raw.receive::<ApiVersionsRequest>(0);
    assert_eq!((error_name(too_new.error_code).as_str(), too_new.api_keys[0].max_version), ("UnsupportedVersion", 4));
    assert_eq!(raw.call(&request, 4).error_code, 0);
}
