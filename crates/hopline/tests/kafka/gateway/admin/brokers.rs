//! Calls that name brokers, which the single view hides and the mirror view shows.

use hopline_wire::Value;
use testbed::{Kafka, View, unique};

use super::super::start;
use super::{Call, errors, numbers, texts};

const TOPIC: i16 = 2;
const BROKER: i16 = 4;
const LOGGER: i16 = 8;

fn resources(named: &[(i16, &str)]) -> Value {
    let resource = |&(kind, name): &(i16, &str)| {
        let keys = Value::from_iter(["node.id", "cleanup.policy"]);
        [
            ("ResourceType", kind.into()),
            ("ResourceName", name.into()),
            ("ConfigurationKeys", keys),
            ("Configs", Value::List(Vec::new())),
        ]
    };
    named.iter().map(resource).collect()
}

fn describe(named: &[(i16, &str)]) -> Call {
    Call::new(32, 4).with("Resources", resources(named))
}

/// It changes nothing.
fn alter(named: &[(i16, &str)]) -> Call {
    Call::new(44, 1).with("Resources", resources(named)).with("ValidateOnly", Value::Bool(true))
}

/// Tries out one topic on broker 2, and one anywhere.
fn create() -> Call {
    let topic = |count: i32, assignments| {
        let (name, configs) = (unique("placed").as_str().into(), Value::List(Vec::new()));
        [
            ("Name", name),
            ("NumPartitions", count.into()),
            ("ReplicationFactor", count.into()),
            ("Assignments", assignments),
            ("Configs", configs),
        ]
    };
    let placed = Value::from_iter([[("PartitionIndex", 0.into()), ("BrokerIds", Value::from_iter([2]))]]);
    let topics = Value::from_iter([topic(-1, placed), topic(3, Value::List(Vec::new()))]);
    Call::new(19, 7).with("Topics", topics).with("timeoutMs", 60_000).with("validateOnly", Value::Bool(true))
}

#[test]
fn the_mirror_view_takes_a_brokers_settings_to_that_broker() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (kafka.spread_topic("configs", 1), start(&kafka, View::Mirror, &[]));
    let named = [(BROKER, "3"), (TOPIC, &topic), (BROKER, "1"), (BROKER, "2"), (BROKER, "9")];
    let answer = describe(&named).to(gateway.kafka());
    assert_eq!(texts(&answer, "Value"), ["3", "delete", "1", "2"]);
    assert_eq!(errors(&answer), ["None", "None", "None", "None", "BrokerNotAvailable"]);
    assert_eq!(errors(&alter(&[(LOGGER, "3"), (LOGGER, "2"), (TOPIC, &topic)]).to(gateway.kafka())), ["None"; 3]);
    assert_eq!(errors(&create().to(gateway.kafka())), ["None"; 2]);

    let mut brokers = numbers(&Call::new(60, 0).to(gateway.kafka()), "BrokerId");
    brokers.sort();
    assert_eq!(brokers, [1, 2, 3]);
}

#[test]
fn the_single_view_describes_its_node_by_the_lowest_broker_and_refuses_to_name_others() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (kafka.spread_topic("configs", 1), start(&kafka, View::Single, &[]));
    let answer = describe(&[(BROKER, "1"), (BROKER, "0"), (TOPIC, &topic), (BROKER, "")]).to(gateway.kafka());
    assert_eq!(texts(&answer, "ResourceName"), ["1", "0", &topic, ""]);
    assert_eq!(errors(&answer), ["InvalidRequest", "None", "None", "None"]);
    assert_eq!(texts(&answer, "Value"), ["1", "delete"]);
    assert_eq!(texts(&describe(&[(LOGGER, "0")]).to(gateway.kafka()), "ResourceName"), ["0"]);

    let answer = alter(&[(BROKER, "0"), (TOPIC, &topic), (BROKER, "")]).to(gateway.kafka());
    assert_eq!(errors(&answer), ["InvalidRequest", "None", "None"]);
    assert!(texts(&answer, "ErrorMessage")[0].contains("--view mirror"), "{answer:?}");
    assert_eq!(errors(&create().to(gateway.kafka())), ["InvalidReplicaAssignment", "None"]);

    let listed = Call::new(74, 1).with("ResourceTypes", Value::from_iter([BROKER, LOGGER])).to(gateway.kafka());
    assert_eq!(texts(&listed, "ResourceName"), ["0", "0"]);
    assert_eq!(numbers(&Call::new(60, 0).to(gateway.kafka()), "BrokerId"), [0]);
    let controllers = Call::new(60, 1).with("EndpointType", 2).to(gateway.kafka());
    assert_eq!((errors(&controllers), numbers(&controllers, "Port")), (vec!["MismatchedEndpointType".into()], vec![]));
    let dirs = texts(&Call::new(35, 4).with("Topics", Value::List(Vec::new())).to(gateway.kafka()), "LogDir");
    assert_eq!(dirs, [1, 2, 3].map(|node| format!("{node}:{}", kafka.log_dir(node).display())));
}
