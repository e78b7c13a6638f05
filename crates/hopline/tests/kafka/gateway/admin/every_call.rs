//! Every key and version that the gateway advertises, on things that three brokers own.

use hopline_wire::{Schema, Value};
use testbed::raw::plain;
use testbed::{Coordinator, Gateway, Kafka, View, unique, wait_for};

use super::super::start;
use super::{Call, advertised, all, errors, names, numbers};

const LOGIN: [i16; 2] = [17, 36];
const MISROUTED: [&str; 5] =
    ["NotLeaderOrFollower", "NotCoordinator", "CoordinatorNotAvailable", "RequestTimedOut", "BrokerNotAvailable"];
const DESCRIBE_QUORUM: i16 = 55;

/// What the requests are about.
struct Things {
    kafka: Kafka,
    topic: String,
    topic_id: Value,
    groups: [String; 3],
    transactions: [String; 3],
}

impl Things {
    fn new() -> Things {
        let kafka = Kafka::shared();
        let topic = kafka.spread_topic("every-call", 3);
        let metadata = Call::new(3, 12)
            .with("Topics", Value::from_iter([[("Name", topic.as_str().into()), ("TopicId", Value::Uuid([0; 16]))]]));
        let topic_id = all(&metadata.to(&kafka.node(1)), "TopicId")[0].clone();
        let on_each = |kind| [1, 2, 3].map(|node| kafka.coordinated_by(node, kind, "every-call"));
        let (groups, transactions) = (on_each(Coordinator::Group), on_each(Coordinator::Transaction));
        Things { kafka, topic, topic_id, groups, transactions }
    }

    fn call(&self, key: i16, version: i16) -> Call {
        Call { key, version, body: self.fill(key, version, &[], key as usize + version as usize) }
    }

    /// The `index`th entry of the list at `path`. Only lists of these things are filled, so nothing else is changed.
    fn fill(&self, key: i16, version: i16, path: &[&'static str], index: usize) -> Value {
        let Value::Struct(fields) = Schema::request(key).unwrap().blank(version, path) else {
            let is_group = path.last().is_some_and(|list| list.starts_with("Group"));
            return if is_group { self.groups[index].as_str().into() } else { (index as i32).into() };
        };
        let entries =
            |name, count| (0..count).map(move |each| self.fill(key, version, &[path, &[name]].concat(), each));
        let value = |name: &'static str, blank: Value| match (key, name) {
            (0, "TransactionalId") | (3, "TopicId") => blank,
            (20, "Name") => unique("absent").as_str().into(),
            (20, "TopicId") | (1, "ForgottenTopicsData") => blank,
            (DESCRIBE_QUORUM, "TopicName") => "__cluster_metadata".into(),
            (DESCRIBE_QUORUM, "Partitions") => entries(name, 1).collect(),
            (_, "GroupId" | "Key") => self.groups[index % 3].as_str().into(),
            (_, "TransactionalId" | "V3AndBelowTransactionalId") => self.transactions[index % 3].as_str().into(),
            (_, "TransactionalIds") => names(&self.transactions),
            (_, "CoordinatorKeys") => names(&self.groups),
            (_, "Groups" | "GroupIds" | "GroupsNames") => entries(name, 3).collect(),
            (68 | 88, "TopicPartitions") => blank,
            (_, "Topics" | "V3AndBelowTopics" | "TopicData" | "TopicPartitions" | "Markers") => {
                entries(name, 1).collect()
            }
            (_, "Partitions" | "PartitionIndexes" | "PartitionData") => entries(name, 3).collect(),
            (_, "Name" | "Topic" | "TopicName") => self.topic.as_str().into(),
            (_, "TopicId") => self.topic_id.clone(),
            (_, "Partition" | "PartitionIndex" | "Index") => (index as i32).into(),
            (_, "Records") => Value::Bytes(plain(1).into()),
            (_, "ReplicaId" | "SessionEpoch" | "CurrentLeaderEpoch" | "LastFetchedEpoch" | "Timestamp") => (-1).into(),
            (_, "Acks") => (-1).into(),
            (_, "TimeoutMs" | "timeoutMs" | "MaxBytes" | "PartitionMaxBytes" | "ResponsePartitionLimit") => {
                60_000.into()
            }
            (_, "ResourceTypeFilter" | "PatternTypeFilter" | "Operation" | "PermissionType" | "EndpointType") => {
                1.into()
            }
            _ => blank,
        };
        Value::Struct(fields.into_iter().map(|(name, blank)| (name, value(name, blank))).collect())
    }

    /// The answer, once it has been searched for the brokers' addresses and, in the single view, for their ids.
    fn ask(&self, gateway: &Gateway, view: View, call: &Call) -> Value {
        let (answer, name) = (call.to(gateway.kafka()), call.name());
        let own_port: i64 = gateway.address().rsplit(':').next().unwrap().parse().unwrap();
        assert!(numbers(&answer, "Port").iter().all(|port| [own_port, -1].contains(port)), "{name}: {answer:?}");
        let text = format!("{answer:?}");
        assert!(!self.kafka.bootstrap.split(',').any(|address| text.contains(address)), "{name}: {text}");
        if view == View::Single && call.key != DESCRIBE_QUORUM {
            for field in ["NodeId", "BrokerId", "ControllerId", "LeaderId", "ReplicaNodes", "IsrNodes"] {
                assert!(numbers(&answer, field).iter().all(|id| *id <= 0), "{field} of {name}: {text}");
            }
        }
        answer
    }
}

#[test]
fn every_advertised_version_reaches_its_owner_and_names_no_broker() {
    for view in View::BOTH {
        let things = Things::new();
        let gateway = start(&things.kafka, view, &["--allow-aborts"]);
        let (offered, upstream) = (advertised(gateway.kafka()), advertised(&things.kafka.node(1)));
        let mut refused = vec![34, 38, 39, 40, 41, 64, 76, 78, 79, 80, 81, 83, 84, 85, 86, 87, 94];
        refused.extend([45, 46].into_iter().filter(|_| view == View::Single));
        refused.sort();
        assert_eq!(Vec::from_iter(upstream.keys().copied().filter(|key| !offered.contains_key(key))), refused);
        for key in refused.into_iter().chain([52, 58, 71, 72]) {
            let call = Call::new(key, *Schema::request(key).unwrap().versions().start());
            assert_eq!(call.try_to(gateway.kafka()), None, "{}", call.name());
        }

        for (&key, versions) in offered.iter().filter(|(key, _)| !LOGIN.contains(key)) {
            // Produce is advertised from version 0, which no broker takes.
            for version in versions.clone().filter(|version| Schema::request(key).unwrap().versions().contains(version))
            {
                let call = things.call(key, version);
                let errors = errors(&things.ask(&gateway, view, &call));
                assert!(!errors.iter().any(|error| MISROUTED.contains(&error.as_str())), "{}: {errors:?}", call.name());
            }
        }
    }
}

#[test]
fn a_leader_that_has_moved_is_followed_and_its_address_stays_hidden() {
    let things = Things::new();
    let gateways = View::BOTH.map(|view| (view, start(&things.kafka, view, &[])));
    // ListOffsets, DeleteRecords, OffsetForLeaderEpoch, DescribeProducers, Produce and Fetch.
    for (key, node) in [2, 21, 23, 61, 0, 1].into_iter().zip([2, 3, 1].into_iter().cycle()) {
        let call = things.call(key, *advertised(gateways[0].1.kafka())[&key].end());
        let succeeds = |(view, gateway): &(View, Gateway)| {
            errors(&things.ask(gateway, *view, &call)).iter().all(|error| error == "None")
        };
        gateways.iter().for_each(|gateway| wait_for("the routes", || succeeds(gateway).then_some(())));
        things.kafka.move_leader(&things.topic, 0, node);
        for broker in 1..=3 {
            let leader = || things.kafka.node(broker).partition(&things.topic, 0).leader_id.0;
            wait_for("each broker to know", || (leader() == node as i32).then_some(()));
        }
        // Clients retry a Produce or a Fetch. The others must succeed at once.
        for gateway in &gateways {
            assert!(succeeds(gateway) || key <= 1, "{} after the move", call.name());
        }
    }
}
