//! What every benchmark needs: the programs, a broker with loads on it, and the peer.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use testbed::{Cluster, ClusterOptions, Kafka, Load};

use super::cost::{Cost, Run, measure};
use crate::cargo::{self, Program};

/// With Java's optimizing compiler, which the tests' brokers go without.
pub fn start_brokers(count: usize) -> Result<Cluster> {
    let jvm_flags = &["-Xmx1g", "-XX:TieredStopAtLevel=4"];
    Cluster::start_with(count, &ClusterOptions { jvm_flags, ..ClusterOptions::default() })
}

pub struct Rig {
    pub kafka: Kafka,
    pub hopline: PathBuf,
    workload: PathBuf,
    _cluster: Option<Cluster>,
}

impl Rig {
    /// Builds the programs, and starts a broker unless the environment names a cluster.
    pub fn new(program: &Program) -> Result<Rig> {
        testbed::require("kcat", "kcat", "kcat")?;
        let (hopline, workload) = (program.path()?, cargo::example("workload")?);
        if let Some(kafka) = Kafka::from_env() {
            return Ok(Rig { kafka, hopline, workload, _cluster: None });
        }
        let cluster = start_brokers(1)?;
        Ok(Rig { kafka: cluster.kafka().clone(), hopline, workload, _cluster: Some(cluster) })
    }

    /// The testbed's program that writes to this cluster.
    pub fn workload(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.workload);
        command.args(arguments).envs(self.kafka.variables());
        command
    }

    pub fn write(&self, load: Load) -> Result<()> {
        cargo::run_to_end(&mut self.workload(&["load", &load.traces.to_string()]))
    }

    /// Reads each topic, printing one byte per record.
    pub fn kcat(&self, load: Load, records: u64) -> Result<Cost> {
        let (mut total, mut read) = (Cost::default(), 0);
        for topic in load.topics() {
            let Run { cost, stdout, .. } = measure(
                Command::new("kcat")
                    .args(["-C", "-b", &self.kafka.bootstrap, "-t", &topic, "-o", "beginning", "-e", "-q", "-f", "."])
                    // A full queue would pause it for a second, and the last fetch would wait for half of one.
                    .args(["-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=2097151"])
                    .args(["-X", "fetch.wait.max.ms=10"]),
            )?;
            total = total.then(cost);
            read += stdout.metadata()?.len();
        }
        ensure!(read == records, "kcat read {read} records of {records}");
        Ok(total)
    }
}
