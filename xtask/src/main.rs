//! Chores for hopline's developers: `cargo xtask --help`.

mod bench;
mod cargo;
mod dist;
mod fuzz;
mod schemas;
mod soak;
mod test;

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask", about = "Chores for hopline's developers")]
enum Chore {
    /// Run every test, those against real Kafka included
    Test(test::Options),
    /// Run a suite of tests that `test` leaves out
    Soak(soak::Options),
    /// Make the archive of a release: the program, completions, man pages, the Flink jar and the manual
    Dist(cargo::Program),
    /// Extract the table of message layouts in crates/wire from the Kafka jars
    Schemas,
    /// Write samples/orders anew, by running the test pipeline on a real broker
    Sample,
    /// Measure hopline's speed and memory
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Run the coverage-guided fuzz targets of the parsers
    Fuzz(fuzz::Options),
    /// Keep a cluster up until interrupted, and print the variables that point the tests at it
    Kafka {
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=9))]
        brokers: u8,
    },
}

fn main() -> ExitCode {
    match run(Chore::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(chore: Chore) -> Result<()> {
    match chore {
        Chore::Test(options) => test::run(&options),
        Chore::Soak(options) => soak::run(options),
        Chore::Dist(program) => dist::run(&program),
        Chore::Schemas => schemas::run(),
        Chore::Sample => cargo::run_to_end(Command::new(cargo::example("workload")?).arg("sample")),
        Chore::Bench(benchmark) => bench::run(&benchmark),
        Chore::Fuzz(options) => fuzz::run(&options),
        Chore::Kafka { brokers } => keep_cluster(brokers.into()),
    }
}

fn keep_cluster(brokers: usize) -> Result<()> {
    let mut cluster = testbed::Cluster::start(brokers)?;
    for (name, value) in cluster.kafka().variables() {
        println!("export {name}='{value}'");
    }
    eprintln!("ready; Ctrl-C stops the cluster and removes its data");
    loop {
        cluster.check_running()?;
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
}
