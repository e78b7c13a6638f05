//! The flags of a command that reads the log once.

use std::path::PathBuf;

use bytesize::ByteSize;
use hopline_journey::{Depth, Period, Request};
use hopline_runtime::clock_ms;
use hopline_runtime::values::{self, Time};

use super::{KafkaArgs, SourceArgs, times};

const DEFAULT_LOOKBACK_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadArgs {
    /// Read segment files in place of brokers: a log directory, or one partition's folder
    #[arg(long, value_name = "DIR", conflicts_with = "bootstrap_server")]
    pub log_dir: Option<PathBuf>,
    /// Take only records before this time; later ones still serve as evidence
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<Time>,
    /// The time that deadlines are measured to [default: the present; the newest timestamp with --log-dir]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    now: Option<Time>,
    /// Memory to stay within; what does not fit goes to temporary files
    #[arg(long, value_name = "BYTES", default_value = "1GB", value_parser = values::size)]
    pub memory: ByteSize,
    /// Do not ask first; the question comes before a read of more than 10 GB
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
