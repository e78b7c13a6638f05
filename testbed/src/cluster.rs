//! Starts Apache Kafka brokers as plain processes on loopback.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::java::java;
use crate::kafka::Kafka;
use crate::ports::free_addresses;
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
    /// Puts each node N in a rack of its own, `rack-N`.
    pub racks: bool,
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
    controller: String,
    // Fields drop in order: the brokers stop before their folder goes.
    brokers: Vec<Broker>,
    _janitor: std::process::Child,
    _dir: TempDir,
}

struct Broker {
    command: Command,
    /// None while it is stopped on purpose.
    process: Option<Process>,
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
        let mut cluster = Cluster { kafka, controller, brokers, _janitor: janitor, _dir: dir };
        cluster.wait_until_serving()?;
        Ok(cluster)
    }

    pub fn kafka(&self) -> &Kafka {
        &self.kafka
    }

    /// Fails, with its output, if a broker has ended by itself.
    pub fn check_running(&mut self) -> Result<()> {
        for (node, broker) in (1..).zip(&mut self.brokers) {
            if let Some(process) = &mut broker.process {
                process.check_running().with_context(|| format!("broker {node} is down"))?;
            }
        }
        Ok(())
    }

    pub fn is_running(&self, node: usize) -> bool {
        self.brokers.get(node - 1).is_some_and(|broker| broker.process.is_some())
    }

    /// Signals a broker, as to pause it and let it go on.
    pub fn signal(&self, node: usize, signal: Signal) -> Result<()> {
        self.brokers[node - 1].process.as_ref().context("that broker is not running")?.signal(signal)
    }

    /// Ends a broker with `signal`, and waits until it has gone. After SIGTERM it first hands over what it leads.
    pub fn end(&mut self, node: usize, signal: Signal) -> Result<()> {
        ensure!(node != 1, "node 1 is the only controller");
        self.signal(node, signal)?;
        let mut process = self.brokers[node - 1].process.take().expect("it took the signal");
        crate::wait_for("a broker to end", || process.status().transpose())?;
        Ok(())
    }

    /// Starts every broker that was ended, on its old address and data, and waits until they serve.
    pub fn restart_ended(&mut self) -> Result<()> {
        for (node, broker) in (1..).zip(&mut self.brokers).filter(|(_, broker)| broker.process.is_none()) {
            broker.process = Some(Process::spawn(&broker.command, &self.kafka.broker_log(node))?);
        }
        self.wait_until_serving()
    }

    /// Starts a further broker, which [`Kafka::bootstrap`] does not name, and returns its node id once it serves.
    pub fn add_broker(&mut self, options: &ClusterOptions) -> Result<usize> {
        let node = self.brokers.len() + 1;
        let address = &free_addresses(1)?[0];
        self.brokers.push(start_node(&self.kafka, node, address, &self.controller, options)?);
        self.wait_until_serving()?;
        Ok(node)
    }

    /// Kills the last broker that was added, removes its data, and returns its node id.
    pub fn remove_added(&mut self) -> Result<Option<usize>> {
        let node = self.brokers.len();
        if node == self.kafka.brokers() {
            return Ok(None);
        }
        self.brokers.pop();
        std::fs::remove_dir_all(self.kafka.log_dir(node))?;
        Ok(Some(node))
    }

    fn wait_until_serving(&mut self) -> Result<()> {
        let start = Instant::now();
        for index in 0..self.brokers.len() {
            while let Some(process) = &self.brokers[index].process {
                let log = process.log()?;
                if log.contains("Kafka Server started") {
                    break;
                }
                self.check_running()?;
                ensure!(start.elapsed() < START_TIME_MAX, "a broker did not start within {START_TIME_MAX:?}:\n{log}");
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        Ok(())
    }
}

fn start_node(kafka: &Kafka, node: usize, address: &str, controller: &str, options: &ClusterOptions) -> Result<Broker> {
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
        if options.racks { format!("broker.rack=rack-{node}") } else { String::new() },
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
    let process = Process::spawn(broker.arg("kafka.Kafka").arg(&file), &kafka.broker_log(node))?;
    Ok(Broker { command: broker, process: Some(process) })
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
