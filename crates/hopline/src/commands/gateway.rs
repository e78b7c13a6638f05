use std::path::{Path, PathBuf};
use std::time::Duration;

use hopline_gateway::{Advertised, Config, ViewKind, trace};
use hopline_runtime::{Address, values};
use hopline_wire::is_topic_name;
use tracing::info;

use crate::args::{KafkaArgs, MetricsArgs, StampingArgs};
use crate::{Exit, block_on, config, daemon, output};

/// Put a whole cluster behind one address
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Example:\n  hopline gateway -b broker1:9092 --listen 0.0.0.0:9192 --advertise kafka.example:9192"
)]
pub struct Args {
    /// The address to listen on; it is required, here or in --config
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// The address that clients are told to connect to; {id} in it stands for a broker's id [default: that of --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Advertised>,
    /// Show one big broker, or the real broker ids [default: single]
    #[arg(long, value_name = "single|mirror")]
    view: Option<ViewKind>,
    #[command(flatten)]
    metrics: MetricsArgs,
    /// After SIGTERM, go on serving for this long while /readyz fails [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    drain_delay: Option<Duration>,
    /// Let tools abort a hanging transaction through the gateway
    #[arg(long)]
    allow_aborts: bool,
    /// A hopline.toml, over which flags win; its [gateway] table holds these settings, TLS and logins
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The topic that says which service consumed which record [default: isotope_consume_edge_markers]
    #[arg(long, value_name = "TOPIC", value_parser = topic)]
    marker_topic: Option<String>,
    #[command(flatten)]
    stamping: StampingArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(Init),
}

/// Create the topic that --trace writes its fetch markers to
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline gateway init -b broker1:9092")]
struct Init {
    /// The topic that says which service consumed which record [default: isotope_consume_edge_markers]
    #[arg(long, value_name = "TOPIC", value_parser = topic)]
    marker_topic: Option<String>,
    /// How many partitions a new topic gets
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(i32).range(1..=1000))]
    partitions: i32,
    /// A hopline.toml, over which flags win; it may name the marker topic
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        if let Some(Command::Init(init)) = self.command {
            return init.run();
        }
        let (config, settings) = (self.config()?, self.kafka.settings()?);
        daemon::run(async |stop| {
            let stop = async {
                stop.asked().await;
                info!("draining");
            };
            hopline_gateway::run(config, settings, |address| info!("listening on {address}"), stop).await
        })
    }

    fn config(&self) -> anyhow::Result<Config> {
        let (file, marker_topic) = read(self.config.as_deref(), self.marker_topic.clone())?;
        Ok(Config {
            listen: self.listen.clone().or(file.listen),
            advertise: self.advertise.clone().or(file.advertise),
            view: self.view.unwrap_or(file.view),
            metrics_listen: self.metrics.metrics_listen.clone().or(file.metrics_listen),
            drain_delay: self.drain_delay.unwrap_or(file.drain_delay),
            allow_aborts: self.allow_aborts || file.allow_aborts,
            trace: self.stamping.over(file.trace, marker_topic)?,
            ..file
        })
    }
}

impl Init {
    fn run(self) -> anyhow::Result<Exit> {
        let ((_, topic), settings) = (read(self.config.as_deref(), self.marker_topic)?, self.kafka.settings()?);
        let is_new = block_on(trace::init(&settings, &topic, self.partitions))?;
        output::print_lines([format!("{topic} {}", if is_new { "was created" } else { "exists already" })])?;
        Ok(Exit::Fine)
    }
}

/// The file's `[gateway]`, and the marker topic.
fn read(path: Option<&Path>, marker_topic: Option<String>) -> anyhow::Result<(Config, String)> {
    let file = path.map(config::Config::read).transpose()?.unwrap_or_default();
    let name = marker_topic.or(file.marker_topic).unwrap_or(trace::Config::default().marker_topic);
    Ok((file.gateway, topic(&name).map_err(|error| anyhow::anyhow!("in the file of --config, marker-topic: {error}"))?))
}

fn topic(name: &str) -> Result<String, &'static str> {
    is_topic_name(name).then(|| name.to_owned()).ok_or("a topic's name is 1 to 249 letters, digits, dots, _ and -")
}
