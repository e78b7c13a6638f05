//! A second cluster of three brokers, for the tests that stop one or change what others would notice.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use kafka_protocol::messages::{BrokerId, MetadataRequest, UnregisterBrokerRequest};
use rustix::process::Signal;

use crate::raw::{Raw, error_name};
use crate::{Cluster, ClusterOptions, Coordinator, Kafka, wait_for};

const NODES: usize = 3;

fn options() -> ClusterOptions<'static> {
    let settings = &[
        "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector",
        "broker.session.timeout.ms=6000",
        "auto.leader.rebalance.enable=false",
        "replica.fetch.backoff.ms=100",
    ];
    ClusterOptions { settings, racks: true, ..Default::default() }
}

/// The use of that cluster, which one test has at a time. It starts on first use, and goes with the test process.
///
/// Node N is in `rack-N`, and consumers that name a rack are sent to its replica. Node 1 is the controller, and stays.
pub struct Spare {
    cluster: MutexGuard<'static, Cluster>,
}

impl Spare {
    /// Waits for its turn, and mends what the last test left: nodes 1 to 3 run, and each coordinates something.
    pub fn take() -> Spare {
        static CLUSTER: LazyLock<Mutex<Cluster>> =
            LazyLock::new(|| Mutex::new(Cluster::start_with(NODES, &options()).expect("three more brokers")));
        let mut spare = Spare { cluster: CLUSTER.lock().unwrap_or_else(PoisonError::into_inner) };
        spare.restore();
        spare
    }

    pub fn kafka(&self) -> Kafka {
        self.cluster.kafka().clone()
    }

    /// `kill -9`. The others take it for alive, and for the leader of its partitions, for six more seconds.
    pub fn kill(&mut self, node: usize) {
        self.cluster.end(node, Signal::KILL).expect("a broker to kill");
    }

    /// Shuts a broker down in good order: it first hands over what it leads.
    pub fn stop(&mut self, node: usize) {
        self.cluster.end(node, Signal::TERM).expect("a broker to stop");
    }

    /// With SIGSTOP and SIGCONT, this holds a broker's requests in flight.
    pub fn signal(&self, node: usize, signal: Signal) {
        self.cluster.signal(node, signal).expect("a running broker");
    }

    /// Starts the brokers that were killed or stopped. They do not get their leaderships back.
    pub fn restart(&mut self) {
        self.cluster.restart_ended().expect("the brokers start again");
    }

    /// Starts a further broker, and returns its node id.
    pub fn add_broker(&mut self) -> usize {
        self.cluster.add_broker(&options()).expect("a further broker")
    }

    /// Takes a broker that has ended off the cluster's books.
    pub fn unregister(&self, node: usize) {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(node as i32));
        assert_eq!(error_name(self.kafka().raw().call(&request, 0).error_code), "None", "unregistering node {node}");
    }

    fn restore(&mut self) {
        while let Some(node) = self.cluster.remove_added().expect("an added broker goes") {
            self.unregister(node);
        }
        (1..=NODES).filter(|node| self.cluster.is_running(*node)).for_each(|node| self.signal(node, Signal::CONT));
        self.restart();
        let kafka = self.kafka();
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        for node in 1..=NODES {
            let mut raw = Raw::connect(&kafka.node(node));
            wait_for("the brokers to know each other", || (raw.call(&request, 9).brokers.len() == NODES).then_some(()));
        }
        for kind in [Coordinator::Group, Coordinator::Transaction] {
            // The first question creates the topic.
            kafka.coordinator(kind, "any");
            for (partition, replicas) in (0..).zip([[1, 2, 3], [2, 3, 1], [3, 1, 2]]) {
                kafka.reassign(kind.topic(), partition, &replicas);
                let in_sync = || kafka.partition(kind.topic(), partition).isr_nodes.len() == NODES;
                wait_for("the replicas to catch up", || in_sync().then_some(()));
            }
        }
    }
}
