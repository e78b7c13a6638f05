//! Which records to read, and what they owe.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use bytesize::ByteSize;
use hopline_journey::{Correlate, Depth, KeySecret, Keys, Options, Pattern, Period, Request, clock_ms};
use hopline_runtime::values::{self, Time};
use hopline_web::Token;

use super::{KafkaArgs, secret, times};
use crate::config::Config;

const DEFAULT_LOOKBACK_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Pipeline")]
pub struct SourceArgs {
    /// Topics and services in turn, as 'placed > enrich > enriched|dlq! > ship'; may be repeated [default: as
    /// `hopline routes` suggests]
    #[arg(long = "route", value_name = "ROUTE")]
    routes: Vec<String>,
    /// The trace id of records without tracing headers: key, traceparent, header:NAME or json:/pointer
    #[arg(long, value_name = "ID")]
    correlate: Option<Correlate>,
    /// Topics to read besides those of the routes, matching whole names [default: the routes' retry and dead-letter
    /// topics; with no routes, all that are not internal]
    #[arg(long, value_name = "REGEX")]
    topics: Option<Pattern>,
    /// How long a step may take, unless its route says otherwise [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    deadline: Option<Duration>,
    /// How much older than its input a correlated output may seem [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    skew: Option<Duration>,
    /// Where services record what they consume [default: isotope_consume_edge_markers]
    #[arg(long, value_name = "TOPIC")]
    marker_topic: Option<String>,
    /// A hopline.toml with routes, groups and correlation by topic; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A file with a secret: keys are then kept and shown as keyed hashes; wins over HOPLINE_KEY_SECRET
    #[arg(long, value_name = "FILE")]
    key_secret_file: Option<PathBuf>,
    /// The first record timestamp to report: RFC 3339, epoch milliseconds, -15m or start [default: -24h; start with
    /// --log-dir]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = "Reading")]
    pub from: Option<Time>,
    /// The most bytes to fetch in a second, as 20MB
    #[arg(long, value_name = "BYTES", value_parser = values::size, help_heading = "Reading")]
    pub max_read_rate: Option<ByteSize>,
}

impl SourceArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        let hashed =
            secret::read(self.key_secret_file.as_deref(), "--key-secret-file", "HOPLINE_KEY_SECRET", |text| {
                Token::trimmed(text).map(|secret| Keys::Hashed(KeySecret::new(secret.as_bytes())))
            })?;
        let load = |path| Config::load(path, hashed.is_some());
        let mut options = self.config.as_deref().map_or_else(|| Ok(Options::default()), load)?;
        options.keys = hashed.unwrap_or(options.keys);
        if !self.routes.is_empty() {
            options.routes = self.routes.iter().map(|route| route.parse()).collect::<Result<_, _>>()?;
        }
        options.correlate = self.correlate.clone().or(options.correlate);
        options.topics = self.topics.clone().or(options.topics);
        options.deadline = self.deadline.unwrap_or(options.deadline);
        options.skew = self.skew.unwrap_or(options.skew);
        options.marker_topic = self.marker_topic.clone().unwrap_or(options.marker_topic);
        if let Some((by_key, other)) = options.unmatchable() {
            bail!(
                "with keys = \"off\", the keys on {by_key} cannot be matched with the ids on {other}; use keys = \"hash\""
            );
        }
        Ok(options)
    }
}

/// The flags of a command that reads the log once.
#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadArgs {
    /// Read segment files in place of brokers: a log directory, or one partition's folder
    #[arg(long, value_name = "DIR", conflicts_with = "bootstrap_server")]
    pub log_dir: Option<PathBuf>,
    /// Report only records before this time; later ones still serve as evidence
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<Time>,
    /// The time that deadlines are measured to [default: the present; the newest timestamp with --log-dir]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    now: Option<Time>,
    /// Memory to stay within; what does not fit goes to temporary files
    #[arg(long, value_name = "BYTES", default_value = "1GB", value_parser = values::size)]
    pub memory: ByteSize,
    /// Do not ask before reading more than 10 GB
    #[arg(long)]
    pub yes: bool,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub kafka: KafkaArgs,
}

impl ReadArgs {
    /// For a command that has only the flags of a source, and reads it as `report` would by default.
    pub fn of_brokers(source: SourceArgs, kafka: KafkaArgs) -> ReadArgs {
        ReadArgs { log_dir: None, to: None, now: None, memory: ByteSize::gb(1), yes: false, source, kafka }
    }

    /// The ids of all these flags, for one that excludes them.
    pub fn ids() -> Vec<clap::Id> {
        let command = <ReadArgs as clap::Args>::augment_args(clap::Command::default());
        command.get_arguments().map(|flag| flag.get_id().clone()).collect()
    }

    pub fn request(&self, depth: Depth) -> anyhow::Result<Request> {
        let clock = clock_ms();
        let (to, now_ms) = (times::bound(self.to, "--to", clock)?, times::bound(self.now, "--now", clock)?);
        let from = match self.source.from {
            Some(time) => time.resolve(clock),
            None if self.log_dir.is_some() => None,
            None => Some(now_ms.map_or(clock, |now| now.min(clock)).saturating_sub(DEFAULT_LOOKBACK_MS)),
        };
        times::check_order(from, to)?;
        Ok(Request { period: Period { from, to }, now_ms, depth })
    }
}
