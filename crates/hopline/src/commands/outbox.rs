use std::io::{self, Write};
use std::time::Duration;

use hopline_outbox::{
    Compression, ExistingRows, InitOptions, OnPoison, Partitioner, Relay, RelayOptions, SentRows, internal,
};
use hopline_runtime::{Address, probes, text, values};
use prometheus_client::registry::Registry;

use crate::args::{KafkaArgs, OutboxArgs};
use crate::output::{self, Format, tell};
use crate::{Exit, block_on, site, unless_closed};

/// Relay a Postgres table to Kafka, exactly once and in order
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hopline outbox init --postgres postgres://shop@localhost/shop -b localhost:9092\n  \
                        hopline outbox run --postgres postgres://shop@localhost/shop -b localhost:9092"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(Init),
    Run(Run),
    /// Show the leader, the backlog, and why rows are not leaving
    Status(Look),
    Poison(Poison),
}

/// Create the table, and whatever else its mode needs. It can be run again
#[derive(clap::Args)]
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
    /// Start or continue a trace with each event
    #[arg(long)]
    trace: bool,
    /// The service of the relay's hop [default: outbox]
    #[arg(long, value_name = "NAME", requires = "trace", value_parser = name)]
    service: Option<String>,
    /// The pipeline of the traces that start here [default: unknown]
    #[arg(long, value_name = "NAME", requires = "trace", value_parser = name)]
    pipeline: Option<String>,
    /// Serve /metrics, /healthz and /readyz here, to anyone
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<Address>,
    #[command(flatten)]
    outbox: OutboxArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(clap::Args)]
struct Look {
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    outbox: OutboxArgs,
    /// Not needed, but taken, so that one set of flags serves every outbox command.
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// List, retry or discard the rows that cannot be sent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline outbox poison retry 41 57 --postgres postgres://shop@localhost/shop")]
struct Poison {
    #[arg(value_enum, default_value_t = Action::List, ignore_case = true)]
    action: Action,
    /// The rows, by the ids that the list shows
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    ids: Vec<String>,
    /// Retry or discard all that the list shows
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Discard --all without asking
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    look: Look,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    List,
    /// Put dead letters back into the outbox, behind all that is there
    Retry,
    /// Give rows up for good
    Discard,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Init(init) => init.run()?,
            Command::Run(run) => return run.run(),
            Command::Status(look) => {
                let status = block_on(async { Ok(look.outbox.outbox()?.status().await?) })?;
                unless_closed(output::outbox::write_status(&status, look.format))?;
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
        let steps = block_on(async { Ok(outbox.init(&init, kafka.as_ref()).await?) })?;
        let mut lines = steps.iter().map(String::as_str).chain(steps.is_empty().then_some("it is set up already"));
        unless_closed(lines.try_for_each(|line| writeln!(io::stdout(), "{}", text::escape(line))))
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
        site::run_on_one_thread(async |stop| {
            let mut _probes = None;
            if let Some(address) = &self.metrics_listen {
                let (mut registry, watched) = (Registry::default(), relay.clone());
                relay.register(&mut registry);
                let obstacle = move || (!watched.is_ready()).then_some("it neither leads nor stands by");
                _probes = Some(probes::serve(address, registry, obstacle).await?);
            }
            Ok(relay.run(stop.asked()).await?)
        })
    }
}

impl Poison {
    async fn run(self) -> anyhow::Result<()> {
        let (outbox, names_rows) = (self.look.outbox.outbox()?, self.all || !self.ids.is_empty());
        anyhow::ensure!(
            names_rows == (self.action != Action::List),
            "retry and discard take the ids of rows, or --all; list takes neither"
        );
        let mut ids = self.ids;
        if ids.is_empty() {
            let mut list = (self.action == Action::List).then(|| output::outbox::poison_rows(self.look.format));
            let mut after = 0;
            while let page @ [.., last] = &outbox.poison(after).await?[..] {
                after = last.number;
                match &mut list {
                    Some(list) => {
                        unless_closed(page.iter().try_for_each(|row| list.write(&output::outbox::poison(row))))?
                    }
                    None => ids.extend(page.iter().map(|row| row.id.clone())),
                }
            }
            if after == 0 {
                tell("there are no poison rows");
            }
            if let Some(mut list) = list {
                return unless_closed(list.finish());
            }
        }
        if self.action == Action::Retry {
            return Ok(outbox.retry(&ids).await.map(|()| tell(&format!("{} to be sent again", ids.len())))?);
        }
        let is_agreed =
            !self.all || self.yes || ids.is_empty() || output::ask(&format!("Discard {} rows for good?", ids.len()))?;
        anyhow::ensure!(is_agreed, "nothing was discarded; --yes does it without asking");
        Ok(outbox.discard(&ids).await.map(|()| tell(&format!("{} discarded", ids.len())))?)
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    (1..=1024).contains(&text.len()).then(|| text.to_owned()).ok_or("a name has 1 to 1024 bytes")
}
