//! Starts Apache Kafka brokers as plain processes on loopback.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::java::java;
use crate::kafka::Kafka;
use crate::process::{Process, output};

const CLUSTER_ID: &str = "aG9wbGluZS10ZXN0YmVkIQ";
const START_TIME_MAX: Duration = Duration::from_secs(180);

/// Small internal topics, quick reactions, and no retention, so that tests may use old timestamps.
/// Topics are still created on first use, as on a stock cluster.
const SETTINGS: &str = "\
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
transaction.state.log.min.isr=1
share.coordinator.state.topic.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.consumer.heartbeat.interval.ms=500
group.consumer.min.heartbeat.interval.ms=500
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=18000
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=500
log.retention.ms=-1
log.retention.check.interval.ms=1000
metadata.log.max.snapshot.interval.ms=30000
";

/// How a [`Cluster`] differs from the usual one.
#[derive(Default)]
pub struct ClusterOptions<'a> {
    /// `key=value` lines for every broker. They win over the defaults.
    pub settings: &'a [&'a str],
    /// Feature levels to format with, such as `transaction.version=0`.
    pub features: &'a [&'a str],
    /// JVM flags for every broker. They win over the defaults.
    pub jvm_flags: &'a [&'a str],
    /// Writes a line per request to [`Kafka::broker_log`].
    pub log_requests: bool,
    /// SCRAM credentials to format with, such as `SCRAM-SHA-256=[name=N,password=P]`.
    pub scram_users: &'a [String],
    /// Further listeners of node 1.
    pub listeners: &'a [ExtraListener],
}

pub struct ExtraListener {
    pub name: String,
    pub protocol: &'static str,
    pub address: String,
    pub advertised: String,
}

/// Running brokers. They and their files go when this is dropped, or when its process dies.
/// Node 1 is also the controller.
pub struct Cluster {
    kafka: Kafka,
    // Fields drop in order: the brokers stop before their folder goes.
    brokers: Vec<Process>,
    _janitor: std::process::Child,
    _dir: TempDir,
}

impl Cluster {
    /// Starts `brokers` brokers on free ports, and waits until all of them serve.
    pub fn start(brokers: usize) -> Result<Cluster> {
        Cluster::start_with(brokers, &ClusterOptions::default())
    }

    pub fn start_with(brokers: usize, options: &ClusterOptions) -> Result<Cluster> {
        let dir = tempfile::Builder::new().prefix("hopline-kafka-").tempdir()?;
        let mut addresses = free_addresses(brokers + 1)?;
        let controller = addresses.remove(0);
        let kafka = Kafka { bootstrap: addresses.join(","), dir: dir.path().to_owned() };
        let janitor = janitor(dir.path())?;
        let brokers = std::thread::scope(|scope| {
            let (kafka, controller) = (&kafka, &controller);
            let starting: Vec<_> = (1..)
                .zip(&addresses)
                .map(|(node, address)| scope.spawn(move || start_node(kafka, node, address, controller, options)))
                .collect();
            starting.into_iter().map(|thread| thread.join().expect("starting does not panic")).collect::<Result<_>>()
        })?;
        let mut cluster = Cluster { kafka, brokers, _janitor: janitor, _dir: dir };
        cluster.wait_until_serving()?;
        Ok(cluster)
    }

    pub fn kafka(&self) -> &Kafka {
        &self.kafka
    }

    /// Fails, with its output, if a broker has ended.
    pub fn check_running(&mut self) -> Result<()> {
        for (node, broker) in (1..).zip(&mut self.brokers) {
            broker.check_running().with_context(|| format!("broker {node} is down"))?;
        }
        Ok(())
    }

    fn wait_until_serving(&mut self) -> Result<()> {
        let start = Instant::now();
        for index in 0..self.brokers.len() {
            while !self.brokers[index].log()?.contains("Kafka Server started") {
                self.check_running()?;
                ensure!(
                    start.elapsed() < START_TIME_MAX,
                    "a broker did not start within {START_TIME_MAX:?}:\n{}",
                    self.brokers[index].log()?
                );
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        Ok(())
    }
}

fn start_node(
    kafka: &Kafka,
    node: usize,
    address: &str,
    controller: &str,
    options: &ClusterOptions,
) -> Result<Process> {
    let mut protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".to_owned();
    let mut bound = format!("PLAINTEXT://{address}");
    let mut advertised = bound.clone();
    if node == 1 {
        bound += &format!(",CONTROLLER://{controller}");
        for extra in options.listeners {
            protocols += &format!(",{}:{}", extra.name, extra.protocol);
            bound += &format!(",{}://{}", extra.name, extra.address);
            advertised += &format!(",{}://{}", extra.name, extra.advertised);
        }
    }
    let roles = if node == 1 { "broker,controller" } else { "broker" };
    let properties = [
        format!("{SETTINGS}process.roles={roles}"),
        format!("node.id={node}"),
        format!("controller.quorum.voters=1@{controller}"),
        format!("listener.security.protocol.map={protocols}"),
        format!("listeners={bound}"),
        format!("advertised.listeners={advertised}"),
        format!("log.dirs={}", kafka.log_dir(node).display()),
        format!("offsets.topic.replication.factor={}", kafka.brokers()),
        format!("transaction.state.log.replication.factor={}", kafka.brokers()),
        options.settings.join("\n"),
    ];
    let file = kafka.dir.join(format!("broker-{node}.properties"));
    std::fs::write(&file, properties.join("\n"))?;
    let features = options.features.iter().flat_map(|feature| ["--feature", feature]);
    let users = options.scram_users.iter().flat_map(|user| ["--add-scram", user]);
    let storage_tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c"];
    output(java()?.args(storage_tool).arg(&file).args(features).args(users))?;

    let mut broker = java()?;
    broker.arg("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info").args(options.jvm_flags);
    if options.log_requests {
        broker.arg("-Dorg.slf4j.simpleLogger.log.kafka.request.logger=debug");
    }
    Process::spawn(broker.arg("kafka.Kafka").arg(&file), &kafka.broker_log(node))
}

/// All are held at once, so that they differ.
pub(crate) fn free_addresses(count: usize) -> Result<Vec<String>> {
    let listeners = (0..count).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    listeners.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}

/// Removes `dir` once its input closes, for when this process dies without unwinding.
/// The pause lets the brokers go first.
pub(crate) fn janitor(dir: &Path) -> Result<std::process::Child> {
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;
    Command::new("sh")
        .args(["-c", r#"read _; sleep 1; rm -rf -- "$0""#])
        .arg(dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot start sh")
}
