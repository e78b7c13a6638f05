//! `cargo xtask soak`: tests that take too long, or need too much, for every change.

use anyhow::Result;

use crate::test;

/// A suite is the ignored tests of one module of `crates/hopline/tests/kafka`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Suite {
    /// The whole system for 20 minutes under load and kills: memory and file descriptors stay flat. Needs Linux
    System,
    /// franz-go, kafkajs, kafka-python and librdkafka 2.0 through the gateway. Needs Go, npm and kcat
    Gateway,
    /// 200 kills of relays, brokers and Postgres under load, and the outbox at full size
    Outbox,
    /// Spans through the OpenTelemetry Collector's receiver. Needs Go
    Exports,
    /// The Flink job over two days of event time, with a login, hashed keys and Avro
    Flink,
}

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_enum, default_value_t = Suite::System)]
    suite: Suite,
    /// Arguments for the test program, such as --nocapture
    #[arg(last = true)]
    harness: Vec<String>,
}

pub fn run(options: Options) -> Result<()> {
    let module = match options.suite {
        Suite::System => "system::",
        Suite::Gateway => "gateway::",
        Suite::Outbox => "outbox::",
        Suite::Flink => "flink::",
        Suite::Exports => "serve::exports::",
    };
    let harness = [vec!["--ignored".to_owned()], options.harness].concat();
    test::run(&test::Options { filter: Some(module.to_owned()), kafka: true, harness })
}
