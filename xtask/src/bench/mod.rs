//! `cargo xtask bench`: costs as ratios to a peer in the same run.

mod answers;
mod cost;
mod rig;
mod serve;
mod tracing;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// The eight reports, against kcat merely reading the same records
    Tracing(tracing::Options),
    /// `hopline serve`: filling its store, its memory, and how soon it answers
    Serve(serve::Options),
}

pub fn run(benchmark: &Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Tracing(options) => tracing::run(options),
        Benchmark::Serve(options) => serve::run(options),
    }
}
