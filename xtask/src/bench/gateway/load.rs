//! The clients that load the gateway.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand::distr::{Alphanumeric, SampleString};
use tempfile::TempDir;
use testbed::{Kafka, Process};

use crate::bench::cost::{Cost, Run, measure};

const VALUE_BYTES: usize = 1000;

pub struct Load {
    brokers: String,
    broker_ids: Vec<u32>,
    records: u64,
    dir: TempDir,
}

/// All records written to a new topic, and read back.
#[derive(Debug)]
pub struct Pass {
    pub produce_seconds: f64,
    pub consume_seconds: f64,
    pub broker_cpu_seconds: f64,
    pub proxy_cpu_seconds: f64,
}

impl Load {
    pub fn new(kafka: &Kafka, records: u64) -> Result<Load> {
        let dir = tempfile::tempdir()?;
        let mut file = BufWriter::new(File::create(dir.path().join("records"))?);
        let values = Vec::from_iter((0..1009).map(|_| Alphanumeric.sample_string(&mut rand::rng(), VALUE_BYTES)));
        // The keys spread the records evenly.
        (0..records).zip(values.iter().cycle()).try_for_each(|(key, value)| writeln!(file, "{key}:{value}"))?;
        file.into_inner()?.sync_all()?;
        let broker_ids = (1..=kafka.brokers()).map(|node| broker_process(kafka, node)).collect::<Result<_>>()?;
        Ok(Load { brokers: kafka.bootstrap.clone(), broker_ids, records, dir })
    }

    pub fn pass(&self, address: &str, topic: &str, proxy: Option<u32>) -> Result<Pass> {
        let cpu = |ids: &[u32]| -> Result<f64> {
            ids.iter().map(|id| Ok(Cost::so_far(*id, Instant::now())?.cpu_seconds)).sum()
        };
        let (brokers_before, proxy_before) = (cpu(&self.broker_ids)?, cpu(proxy.as_slice())?);
        let produce = measure(kcat("-P", address, topic).args(["-K", ":", "-l"]).arg(self.dir.path().join("records")))?;
        let Run { cost: consume, stdout, .. } = measure(
            kcat("-C", address, topic)
                .args(["-o", "beginning", "-e", "-c", &self.records.to_string(), "-f", "%k %S\n"])
                // A full queue would pause it for a second.
                .args(["-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=2097151"]),
        )?;
        let pass = Pass {
            produce_seconds: produce.cost.wall_seconds,
            consume_seconds: consume.wall_seconds,
            broker_cpu_seconds: cpu(&self.broker_ids)? - brokers_before,
            proxy_cpu_seconds: cpu(proxy.as_slice())? - proxy_before,
        };
        let (lines, ending) = (std::io::read_to_string(stdout)?, format!(" {VALUE_BYTES}"));
        let mut keys = Vec::from_iter(lines.lines().filter_map(|line| line.strip_suffix(&ending)?.parse::<u64>().ok()));
        keys.sort_unstable();
        ensure!(keys.into_iter().eq(0..self.records), "through {address}, not every record came back once and whole");
        Ok(pass)
    }

    pub fn idle_consumer(&self, address: &str, topic: &str) -> Result<Process> {
        Process::spawn(kcat("-C", address, topic).args(["-o", "end"]), &self.dir.path().join("idle.log"))
    }

    /// Runs a command of `GatewayBench.java`, and gives its output.
    pub fn java(&self, command: &str, arguments: &[String]) -> Result<String> {
        let source = testbed::workspace_dir().join("testbed/drivers/GatewayBench.java");
        testbed::output(testbed::java()?.arg(source).args([&self.brokers, command]).args(arguments))
    }
}

fn kcat(mode: &str, address: &str, topic: &str) -> Command {
    let mut command = Command::new("kcat");
    command.args([mode, "-q", "-b", address, "-t", topic]);
    command
}

/// Found by its command line, since another process may have started the cluster.
fn broker_process(kafka: &Kafka, node: usize) -> Result<u32> {
    let ending = format!("kafka.Kafka\0{}\0", kafka.broker_log(node).with_extension("properties").display());
    let is_broker = |id: &u32| {
        let line = std::fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
        line.starts_with("java\0") && line.ends_with(&ending)
    };
    let processes = std::fs::read_dir("/proc").context("cannot read /proc; this benchmark needs Linux")?;
    let mut ids = processes.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.find(is_broker).with_context(|| format!("broker {node} does not run on this machine"))
}
