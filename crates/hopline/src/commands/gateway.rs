use std::path::PathBuf;
use std::time::Duration;

use hopline_gateway::{Advertised, Config, ViewKind};
use hopline_runtime::{Address, values};

use crate::args::KafkaArgs;
use crate::{Exit, config, site};

/// Put a whole cluster behind one address
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hopline gateway -b broker1:9092 --listen 0.0.0.0:9192 --advertise kafka.example:9192"
)]
pub struct Args {
    /// The address for clients
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// The address that clients are told to connect to; {id} in it stands for a broker's id [default: that of --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Advertised>,
    /// Show one big broker, or the real broker ids [default: single]
    #[arg(long, value_name = "single|mirror")]
    view: Option<ViewKind>,
    /// Serve /metrics, /healthz and /readyz here, to anyone
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<Address>,
    /// After SIGTERM, go on serving for this long while /readyz fails [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    drain_delay: Option<Duration>,
    /// Let tools abort a hanging transaction through the gateway
    #[arg(long)]
    allow_aborts: bool,
    /// A hopline.toml whose [gateway] table holds these settings, TLS and logins; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (config, settings) = (self.config()?, self.kafka.settings()?);
        site::run(async |stop| hopline_gateway::run(config, settings, stop.asked()).await)
    }

    fn config(&self) -> anyhow::Result<Config> {
        let file = self.config.as_deref().map(config::Config::read).transpose()?.unwrap_or_default().gateway;
        Ok(Config {
            listen: self.listen.clone().or(file.listen),
            advertise: self.advertise.clone().or(file.advertise),
            view: self.view.unwrap_or(file.view),
            metrics_listen: self.metrics_listen.clone().or(file.metrics_listen),
            drain_delay: self.drain_delay.unwrap_or(file.drain_delay),
            allow_aborts: self.allow_aborts || file.allow_aborts,
            ..file
        })
    }
}
