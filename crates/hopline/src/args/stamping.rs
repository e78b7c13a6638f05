//! The gateway's flags for tracing.

use anyhow::ensure;
use hopline_gateway::trace::{Config, Name, Share};

#[derive(clap::Args)]
#[command(next_help_heading = "Tracing")]
pub struct StampingArgs {
    /// Stamp each record with a trace; also write markers for those that clients fetch
    #[arg(long)]
    trace: bool,
    /// The share of new traces that are kept, from 0 to 1 [default: 1]
    #[arg(long, value_name = "SHARE")]
    sample: Option<Share>,
    /// The pipeline of the traces that start here [default: unknown]
    #[arg(long, value_name = "NAME")]
    pipeline: Option<Name>,
}

impl StampingArgs {
    /// Lays the flags over the file's table. `None` if neither asks for tracing.
    pub fn over(&self, file: Option<Config>, marker_topic: String) -> anyhow::Result<Option<Config>> {
        let Some(file) = file.or_else(|| self.trace.then(Config::default)) else {
            ensure!(
                self.sample.is_none() && self.pipeline.is_none(),
                "--sample and --pipeline need --trace; pass it, or leave them out"
            );
            return Ok(None);
        };
        let (sample, pipeline) = (self.sample.unwrap_or(file.sample), self.pipeline.clone().unwrap_or(file.pipeline));
        Ok(Some(Config { sample, pipeline, marker_topic, ..file }))
    }
}
