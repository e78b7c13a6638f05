//! `cargo xtask test`: the one test command.

use anyhow::Result;
use testbed::{Cluster, Kafka};

use crate::cargo::{cargo, run_to_end};

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain this
    pub filter: Option<String>,
    /// Run only the tests that need Kafka
    #[arg(long)]
    pub kafka: bool,
    /// Arguments for the test programs, such as --nocapture
    #[arg(last = true)]
    pub harness: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    // The same selection every time, or cargo would build librdkafka once for each.
    let test = |targets: &[&str]| {
        let mut command = cargo(&["test", "--workspace", "--all-features", "--no-fail-fast"]);
        command.args(targets).arg("--").args(&options.filter).args(&options.harness);
        command
    };
    // A missing JDK or Maven should show before the long build.
    testbed::java()?;
    if !options.kafka {
        run_to_end(&mut test(&[]))?;
    }
    run_to_end(&mut cargo(&["test", "--workspace", "--all-features", "--test", "kafka", "--no-run"]))?;

    let mut tests = test(&["--test", "kafka"]);
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        // These tests mostly wait for the brokers.
        tests.env("RUST_TEST_THREADS", "4");
    }
    if let Some(kafka) = Kafka::from_env() {
        eprintln!("using the running cluster at {}", kafka.bootstrap);
        return run_to_end(&mut tests);
    }
    eprintln!("starting three Kafka brokers");
    let mut cluster = Cluster::start(3)?;
    let result = run_to_end(tests.envs(cluster.kafka().variables()));
    cluster.check_running().and(result)
}
