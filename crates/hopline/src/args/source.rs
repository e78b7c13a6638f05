//! Which records to read, and what they owe.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use bytesize::ByteSize;
use hopline_journey::{Correlate, KeySecret, Keys, Options, Pattern};
use hopline_runtime::values::{self, Time};
use hopline_web::Token;

use super::secret;
use crate::config::Config;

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
    /// The topic that says which service consumed which record [default: isotope_consume_edge_markers]
    #[arg(long, value_name = "TOPIC")]
    marker_topic: Option<String>,
    /// A hopline.toml, over which flags win; it holds routes, groups and correlation by topic
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A file with a secret: keys are then kept and shown as keyed hashes; wins over HOPLINE_KEY_SECRET
    #[arg(long, value_name = "FILE")]
    key_secret_file: Option<PathBuf>,
    /// Take records from this time on: RFC 3339, epoch milliseconds, -15m or start [default: -24h; start with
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
