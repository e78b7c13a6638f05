//! Puts partitions, groups and transactions on chosen brokers. Every call goes to node 1, not through a gateway.

use kafka_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, CreateTopicsRequest, ElectLeadersRequest, FindCoordinatorRequest,
};

use crate::raw::{Raw, error_name, text};
use crate::{Kafka, PATIENCE, unique, wait_for};

const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

/// The kinds of coordinator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coordinator {
    Group = 0,
    Transaction = 1,
}

impl Coordinator {
    /// The internal topic whose leaders are the coordinators.
    pub fn topic(self) -> &'static str {
        match self {
            Coordinator::Group => "__consumer_offsets",
            Coordinator::Transaction => "__transaction_state",
        }
    }
}

impl Kafka {
    /// A new topic with a replica on every broker. Node 1 leads partition 0, node 2 partition 1, and so on round.
    pub fn spread_topic(&self, name: &str, partitions: usize) -> String {
        let (topic, nodes) = (unique(name), self.brokers());
        let replicas = |partition| Vec::from_iter((0..nodes).map(|step| (partition + step) % nodes + 1));
        self.create_placed(&topic, &Vec::from_iter((0..partitions).map(replicas)), &[]);
        topic
    }

    /// Creates a topic from each partition's replicas, its leader first, and waits until it can be used.
    pub fn create_placed(&self, topic: &str, replicas: &[Vec<usize>], settings: &[(&str, &str)]) {
        let assignments = (0..).zip(replicas).map(|(partition, nodes)| {
            CreatableReplicaAssignment::default().with_partition_index(partition).with_broker_ids(ids(nodes))
        });
        let configs = settings
            .iter()
            .map(|(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value))));
        let creatable = CreatableTopic::default()
            .with_name(text(topic))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(assignments.collect())
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![creatable]).with_timeout_ms(TIMEOUT_MS);
        let answer = self.raw().call(&request, 5).topics.remove(0);
        assert_eq!(error_name(answer.error_code), "None", "creating {topic}: {:?}", answer.error_message);
        // Each broker learns of it in its own time.
        for node in 1..=self.brokers() {
            if std::net::TcpStream::connect(self.node(node).bootstrap).is_ok() {
                let mut raw = Raw::connect(&self.node(node));
                wait_for("a broker to know the topic", || (raw.metadata(topic, false).error_code == 0).then_some(()));
            }
        }
        (0..).zip(replicas).for_each(|(partition, nodes)| self.await_serving(topic, partition, nodes[0]));
    }

    /// A partition as node 1 sees it.
    pub fn partition(&self, topic: &str, partition: i32) -> MetadataResponsePartition {
        let mut raw = self.raw();
        wait_for("a partition's metadata", || {
            raw.metadata(topic, false).partitions.into_iter().find(|each| each.partition_index == partition)
        })
    }

    /// Makes `node`, which must hold a replica, the leader of a partition, and waits until it serves.
    pub fn move_leader(&self, topic: &str, partition: i32, node: usize) {
        let mut replicas =
            Vec::from_iter(self.partition(topic, partition).replica_nodes.iter().map(|id| id.0 as usize));
        assert!(replicas.contains(&node), "node {node} holds no replica of {topic}-{partition}");
        replicas.sort_by_key(|replica| *replica != node);
        self.reassign(topic, partition, &replicas);
    }

    /// Moves a partition to `replicas`, and waits until the first of them leads it.
    pub fn reassign(&self, topic: &str, partition: i32, replicas: &[usize]) {
        let mut raw = self.raw();
        let moved = ReassignablePartition::default().with_partition_index(partition).with_replicas(Some(ids(replicas)));
        let moved = ReassignableTopic::default().with_name(text(topic)).with_partitions(vec![moved]);
        let request =
            AlterPartitionReassignmentsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![moved]);
        let answer = raw.call(&request, 0).responses.remove(0).partitions.remove(0);
        assert_eq!(error_name(answer.error_code), "None", "moving {topic}-{partition}: {:?}", answer.error_message);

        let wanted = TopicPartitions::default().with_topic(text(topic)).with_partitions(vec![partition]);
        let elect =
            ElectLeadersRequest::default().with_topic_partitions(Some(vec![wanted])).with_timeout_ms(TIMEOUT_MS);
        wait_for("a partition to move", || {
            raw.call(&elect, 2);
            let now = self.partition(topic, partition);
            (now.replica_nodes == ids(replicas) && now.leader_id.0 == replicas[0] as i32).then_some(())
        });
        self.await_serving(topic, partition, replicas[0]);
    }

    /// The node that coordinates a group or a transactional id.
    pub fn coordinator(&self, kind: Coordinator, key: &str) -> usize {
        let request = FindCoordinatorRequest::default().with_key_type(kind as i8).with_key(text(key));
        let mut raw = self.raw();
        let found = wait_for("a coordinator", || Some(raw.call(&request, 3)).filter(|found| found.error_code == 0));
        found.node_id.0 as usize
    }

    /// A unique name for a group or a transaction that `node` coordinates.
    pub fn coordinated_by(&self, node: usize, kind: Coordinator, name: &str) -> String {
        wait_for("a name that falls to the node", || {
            (0..20).map(|_| unique(name)).find(|key| self.coordinator(kind, key) == node)
        })
    }

    /// Hands all that one node coordinates to another. Not for the shared cluster.
    pub fn move_coordinator(&self, kind: Coordinator, from: usize, to: usize) {
        let partitions = self.raw().metadata(kind.topic(), false).partitions;
        for led in partitions.iter().filter(|each| each.leader_id.0 == from as i32) {
            self.move_leader(kind.topic(), led.partition_index, to);
        }
    }

    /// A broker that was added later has no address here, and is not asked.
    fn await_serving(&self, topic: &str, partition: i32, node: usize) {
        if node <= self.brokers() {
            let mut raw = Raw::connect(&self.node(node));
            wait_for("a leader to serve", || (raw.list_offset(topic, partition, -1).0 == 0).then_some(()));
        }
    }

    pub(crate) fn raw(&self) -> Raw {
        Raw::connect(&self.node(1))
    }
}

fn ids(nodes: &[usize]) -> Vec<BrokerId> {
    nodes.iter().map(|node| BrokerId(*node as i32)).collect()
}
