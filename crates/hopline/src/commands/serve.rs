use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use hopline_journey::live::{DataDir, Keeping};
use hopline_monitor::Config;
use hopline_runtime::{Address, Stop, clock_ms, values};
use hopline_web::{Extras, Server};

use crate::args::{AccessArgs, DeskArgs, ExportArgs, KafkaArgs, MetricsArgs, SourceArgs, times};
use crate::{Exit, daemon, site};

/// Follow the cluster, and serve a live picture of it: pages, a JSON API and metrics
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hopline serve -b localhost:9092 --route 'placed > enrich > enriched > ship' --correlate key",
    mut_arg("from", |from| from.help(
        "Take records from this time on: RFC 3339, epoch milliseconds, -15m or start; an existing store resumes \
         [default: -1h]"
    )),
    mut_arg("schema_registry", |flag| flag.help(
        "The schema registry; it serves the JAWS alarms and the published reports, and a login goes in the URL"
    ))
)]
pub struct Args {
    /// The address to listen on; it serves the pages, the API, /metrics and the probes
    #[arg(long, value_name = "HOST:PORT", default_value = site::LISTEN)]
    listen: Address,
    #[command(flatten)]
    metrics: MetricsArgs,
    /// Where the data is kept
    #[arg(long, value_name = "DIR", default_value = "hopline-data", help_heading = "Store")]
    data_dir: PathBuf,
    /// How long a record is kept after it was read
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = retention, help_heading = "Store")]
    retention: Duration,
    /// The size beyond which the oldest records go
    #[arg(long, value_name = "BYTES", default_value = "10GB", value_parser = values::size, help_heading = "Store")]
    retention_size: ByteSize,
    /// Forget the stored journeys, and read again from --from
    #[arg(long, help_heading = "Store")]
    rebuild: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    exports: ExportArgs,
    #[command(flatten)]
    alarms: DeskArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        daemon::run(async |stop| {
            let server = site::bind(&self.listen, self.metrics.metrics_listen.as_ref(), &self.access).await?;
            let result = self.follow(&server, stop).await;
            server.close().await;
            result
        })
    }

    async fn follow(&self, server: &Server, stop: Stop) -> anyhow::Result<()> {
        let config = self.config()?;
        let follower = tokio::select! {
            biased;
            () = stop.clone().asked() => return Ok(()),
            follower = site::open(server, config, |_| Extras::default()) => follower?,
        };
        Ok(follower.run(stop.asked()).await?)
    }

    fn config(&self) -> anyhow::Result<Config> {
        let (options, settings) = (self.source.options()?, self.kafka.settings()?);
        let from_ms = self.source.from.unwrap_or(times::FOLLOW_FROM).resolve(clock_ms());
        let keeping = Keeping { from_ms, age: self.retention, bytes: self.retention_size.0 };
        let exports = self.exports.options(self.alarms.jaws.registry.endpoint()?)?;
        let alarms = self.alarms.options(&settings, self.access.public_url.as_ref(), exports.uses_registry())?;
        let (drop_rate, rebuild) = (self.alarms.drop_rate, self.rebuild);
        let dir = DataDir::lock(&self.data_dir)?;
        let max_bytes_per_second = self.source.max_read_rate.map(|rate| rate.0);
        Ok(Config { settings, options, keeping, dir, rebuild, max_bytes_per_second, alarms, drop_rate, exports })
    }
}

fn retention(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?).filter(|age| !age.is_zero()).ok_or("this would keep nothing; give a time such as 7d")
}
