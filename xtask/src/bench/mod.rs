//! `cargo xtask bench`: costs, as ratios to a peer in the same run where there is one.

mod alarms;
mod answers;
mod cost;
mod demo;
mod flink;
mod gateway;
mod inspect;
mod outbox;
mod rig;
mod serve;
mod table;
mod tracing;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// The eight reports, here and on Flink, against kcat merely reading the same records
    Tracing(tracing::Options),
    /// `hopline serve`: filling its store, its memory, and how soon it answers
    Serve(serve::Options),
    /// `hopline demo` and its broker: how soon they are ready, and what a long run costs
    Demo(demo::Options),
    /// `hopline dump-log` and `hopline inspect`, against Kafka's DumpLogSegments on the same segments
    Inspect(inspect::Options),
    /// `hopline gateway`, plain and with `--trace`, against a direct connection and any peer proxy
    Gateway(gateway::Options),
    /// `hopline outbox`, against exactly-once Debezium on the same Postgres and broker
    Outbox(outbox::Options),
    /// `hopline alarms run`, against librdkafka merely producing the same activations
    Alarms(alarms::Options),
}

pub fn run(benchmark: &Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Tracing(options) => tracing::run(options),
        Benchmark::Serve(options) => serve::run(options),
        Benchmark::Demo(options) => demo::run(options),
        Benchmark::Inspect(options) => inspect::run(options),
        Benchmark::Gateway(options) => gateway::run(options),
        Benchmark::Outbox(options) => outbox::run(options),
        Benchmark::Alarms(options) => alarms::run(options),
    }
}
