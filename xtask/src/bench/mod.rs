//! `cargo xtask bench`: costs as ratios to a peer in the same run.

mod answers;
mod cost;
mod tracing;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// The eight reports, against kcat merely reading the same records
    Tracing(tracing::Options),
}

pub fn run(benchmark: &Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Tracing(options) => tracing::run(options),
    }
}
