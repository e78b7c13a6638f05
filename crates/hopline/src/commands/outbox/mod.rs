mod poison;

use std::time::Duration;

use hopline_outbox::{
    Compression, ExistingRows, InitOptions, OnPoison, Partitioner, Relay, RelayOptions, SentRows, internal,
};
use hopline_runtime::values;

use crate::args::{FormatArgs, KafkaArgs, MetricsArgs, OutboxArgs};
use crate::{Exit, block_on, daemon, output, unless_closed};

/// Relay a Postgres table to Kafka, exactly once and in order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopline outbox init --postgres postgres://shop@localhost/shop -b localhost:9092
  hopline outbox run --postgres postgres://shop@localhost/shop -b localhost:9092")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(Init),
    Run(Run),
    /// Show the leader, the backlog, and why rows are not leaving
    #[command(after_help = "Example:\n  hopline outbox status --postgres postgres://shop@localhost/shop")]
    Status(Look),
    Poison(poison::Poison),
}

/// Create the table, and whatever else its mode needs. It can be run again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline outbox init --postgres postgres://shop@localhost/shop -b localhost:9092")]
struct Init {
    /// Forget what was sent, and begin with a new checkpoint topic and slot. Polling then sends all that is in the table
    #[arg(long, conflicts_with = "moved")]
    reset: bool,
    /// Accept that the outbox has moved to this database, as after an upgrade or a restore
    #[arg(long)]
    moved: bool,
    /// For cdc: the replication slot [default: one named after the outbox's id]
    #[arg(long, value_name = "NAME")]
    slot: Option<String>,
    /// For cdc: the publication [default: one named after the outbox's id]
    #[arg(long, value_name = "NAME")]
    publication: Option<String>,
    /// For cdc: take over that slot and publication, as from Debezium, and go on from the slot's position
    #[arg(long)]
    adopt: bool,
    /// For cdc: what to do with the rows that are in the table already
    #[arg(long, value_name = "send|skip")]
    existing_rows: Option<ExistingRows>,
    /// For cdc: what to do with rows that Kafka has committed [default: delete; for debezium, keep]
    #[arg(long, value_name = "delete|keep")]
    sent_rows: Option<SentRows>,
    /// For cdc: the prefix of the logical messages that are events [default: the table's name]
    #[arg(long, value_name = "PREFIX")]
    message_prefix: Option<String>,
    #[command(flatten)]
    outbox: OutboxArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// Relay rows until stopped. Run several: one leads, and the others stand by
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline outbox run --postgres postgres://shop@localhost/shop -b localhost:9092")]
struct Run {
    /// Wait at a row that Kafka will not take, or set it aside and go on
    #[arg(long, value_name = "halt|dead-letter", default_value = "halt")]
    on_poison: OnPoison,
    /// How long a topic may be missing or forbidden before its rows are dead letters
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    topic_grace: Duration,
    /// How keys pick their partitions [default: murmur2; for goharvest, crc32]
    #[arg(long, value_name = "murmur2|crc32")]
    partitioner: Option<Partitioner>,
    /// How batches are compressed
    #[arg(long, value_name = "none|gzip|snappy|lz4|zstd", default_value = "none")]
    compression: Compression,
    /// The most rows in one Kafka transaction
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    batch_rows: u32,
    /// The longest pause between two looks at an empty table
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = values::duration)]
    poll_interval: Duration,
    /// Stamp each record with a trace; it starts one, or continues that of the row
    #[arg(long)]
    trace: bool,
    /// The service of the relay's hop [default: outbox]
    #[arg(long, value_name = "NAME", requires = "trace", value_parser = name)]
    service: Option<String>,
    /// The pipeline of the traces that start here [default: unknown]
    #[arg(long, value_name = "NAME", requires = "trace", value_parser = name)]
    pipeline: Option<String>,
    #[command(flatten)]
    metrics: MetricsArgs,
    #[command(flatten)]
    outbox: OutboxArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(clap::Args)]
struct Look {
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    outbox: OutboxArgs,
    // Not needed, but taken, so that one set of flags serves every outbox command.
    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Init(init) => init.run()?,
            Command::Run(run) => return run.run(),
            Command::Status(look) => {
                let status = block_on(async { Ok(look.outbox.outbox()?.status().await?) })?;
                unless_closed(output::outbox::write_status(&status, look.output.format))?;
            }
            Command::Poison(poison) => block_on(poison.run())?,
        }
        Ok(Exit::Fine)
    }
}

impl Init {
    fn run(self) -> anyhow::Result<()> {
        let (outbox, kafka) = (self.outbox.outbox()?, self.kafka.settings_if_any()?.map(internal::kafka));
        let mut init = InitOptions::default();
        (init.reset, init.moved, init.adopt) = (self.reset, self.moved, self.adopt);
        (init.slot, init.publication, init.message_prefix) = (self.slot, self.publication, self.message_prefix);
        (init.existing_rows, init.sent_rows) = (self.existing_rows, self.sent_rows);
        output::print_steps(block_on(async { Ok(outbox.init(&init, kafka.as_ref()).await?) })?)
    }
}

impl Run {
    fn run(self) -> anyhow::Result<Exit> {
        let mut options = RelayOptions::default();
        (options.on_poison, options.topic_grace) = (self.on_poison, self.topic_grace);
        (options.partitioner, options.compression) = (self.partitioner, self.compression);
        (options.batch_rows, options.poll_interval) = (self.batch_rows as usize, self.poll_interval);
        options.trace = self.trace;
        options.service = self.service.unwrap_or(options.service);
        options.pipeline = self.pipeline.unwrap_or(options.pipeline);
        let relay = Relay::new(self.outbox.outbox()?, internal::kafka(self.kafka.settings()?), options);
        let watched = relay.clone();
        let obstacle = move || (!watched.is_ready()).then_some("it neither leads nor stands by");
        daemon::run_on_one_thread(async |stop| {
            let relaying = async { Ok(relay.run(stop.asked()).await?) };
            self.metrics.serve_during(|registry| relay.register(registry), obstacle, relaying).await
        })
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    (1..=1024).contains(&text.len()).then(|| text.to_owned()).ok_or("a name has 1 to 1024 bytes")
}
