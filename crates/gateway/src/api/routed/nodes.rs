//! Puts the nodes that an answer names into the view, as Metadata does.

use std::collections::HashSet;

use hopline_wire::Value;

use super::{owner, shape};
use crate::view::{NODE, View};

const BROKER_ENDPOINTS: i8 = 1;
const REPLICA_LISTS: [&str; 4] = ["ReplicaNodes", "IsrNodes", "EligibleLeaderReplicas", "LastKnownElr"];

/// DescribeCluster.
pub fn cluster(view: &View, answer: &mut Value) {
    let mut brokers = shape::take(answer, "Brokers");
    // A broker refuses to list the controllers. Should one ever do so, they stay hidden.
    if answer.get("EndpointType").int().is_some_and(|kind: i8| kind != BROKER_ENDPOINTS) {
        brokers.clear();
    }
    if !view.is_mirror() {
        brokers.truncate(1);
        for broker in &mut brokers {
            broker.set("Rack", Value::Null);
            broker.set("IsFenced", Value::Bool(false));
        }
    }
    for broker in &mut brokers {
        let id = show(view, broker, "BrokerId");
        broker.set("Host", view.host(id).as_str());
        broker.set("Port", view.port());
    }
    answer.set("Brokers", Value::List(brokers));
    show(view, answer, "ControllerId");
}

/// DescribeQuorum. The ids of voters and observers stay, since no client dials them.
pub fn quorum(_: &View, answer: &mut Value) {
    shape::take(answer, "Nodes");
}

/// DescribeTopicPartitions.
pub fn partitions(view: &View, answer: &mut Value) {
    if view.is_mirror() {
        return;
    }
    for partition in answer.items_of_mut("Topics").iter_mut().flat_map(|topic| topic.items_of_mut("Partitions")) {
        let leader = show(view, partition, "LeaderId");
        // The one node is offline only for a partition that has no leader.
        if leader >= 0 {
            shape::take(partition, "OfflineReplicas");
        }
        for list in REPLICA_LISTS.into_iter().chain(["OfflineReplicas"]) {
            if !partition.get(list).items().is_empty() {
                partition.set(list, Value::from_iter([NODE]));
            }
        }
    }
}

/// ListConfigResources.
pub fn config_resources(view: &View, answer: &mut Value) {
    if view.is_mirror() {
        return;
    }
    let (mut resources, mut kinds) = (shape::take(answer, "ConfigResources"), HashSet::new());
    resources.retain(|each| owner::broker_named(each).is_none() || kinds.insert(each.get("ResourceType").int::<i8>()));
    owner::rename(&mut resources, NODE);
    answer.set("ConfigResources", Value::List(resources));
}

fn show(view: &View, holder: &mut Value, field: &str) -> i32 {
    let id = view.node(holder.get(field).int().unwrap_or(-1));
    holder.set(field, id);
    id
}
