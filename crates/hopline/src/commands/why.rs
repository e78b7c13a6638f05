use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use hopline_cluster::{Brokers, Standing};
use hopline_inspect::why::{self, Finding};
use hopline_runtime::{clock_ms, text, values};

use crate::args::{FormatArgs, KafkaArgs};
use crate::output::{self, coverage, tell};
use crate::{Exit, block_on, unless_closed};

/// Say why a consumer group is not moving, for each partition, and what to do
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline why -b localhost:9092 --group ship")]
pub struct Args {
    /// The consumer group [default: all of them, worst first]
    #[arg(long)]
    group: Option<String>,
    /// Abort each transaction that is shown to hang, after showing the plan and asking
    #[arg(long)]
    abort: bool,
    /// Do not ask first; the question comes before an abort
    #[arg(long, requires = "abort")]
    yes: bool,
    /// How long a group that is behind gets to commit, before it is said not to move
    #[arg(long, value_name = "DURATION", default_value = "6s", value_parser = wait)]
    wait: Duration,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        block_on(self.explain())
    }

    async fn explain(&self) -> anyhow::Result<Exit> {
        let settings = self.kafka.settings()?;
        let brokers = Brokers::connect(&settings).await?;
        let mut answer = why::ask(&brokers, self.group.as_deref(), self.wait).await?;
        unless_closed(output::why::write(&answer.findings, self.output.format, &self.kafka.words(&settings)))?;
        answer.notes.iter().for_each(|note| tell(note));
        let has_read_all = coverage::tell_unread(&answer.problems) == Exit::Fine;

        let mut failed = false;
        if self.abort {
            for hanging in self.agreed(&answer.findings)? {
                match why::abort(&brokers, &hanging).await {
                    Ok(()) => {
                        tell(&format!("aborted {}", name(&hanging)));
                        answer.findings.retain(|found| !found.is_held_only_by(&hanging));
                    }
                    Err(error) => {
                        tell(&format!("error: cannot abort {}: {error}", name(&hanging)));
                        failed = true;
                    }
                }
            }
        }
        Ok(if failed || !has_read_all || answer.findings.iter().any(Finding::is_incomplete) {
            Exit::Incomplete
        } else if answer.findings.iter().all(Finding::is_fine) {
            Exit::Fine
        } else {
            Exit::ProblemFound
        })
    }

    /// Shows the plan, and gives the transactions to abort. With no answer, it gives none.
    fn agreed(&self, findings: &[Finding]) -> io::Result<Vec<Standing>> {
        let hanging = findings.iter().filter_map(Finding::hanging);
        let plan = BTreeMap::from_iter(hanging.map(|hanging| (name(hanging), hanging.clone())));
        if plan.is_empty() {
            tell("nothing to abort: no transaction is shown to be hanging");
            return Ok(Vec::new());
        }
        tell("Plan: write an abort marker for each of these. No read_committed consumer will ever get their records.");
        for (name, hanging) in &plan {
            let idle = clock_ms().saturating_sub(hanging.producer.last_timestamp).max(0);
            tell(&format!("  {name}, whose last record is {} old", text::duration(idle)));
        }
        if !self.yes && !output::ask("Abort?")? {
            tell("nothing was aborted; answer y, or pass --yes");
            return Ok(Vec::new());
        }
        Ok(plan.into_values().collect())
    }
}

fn name(Standing { partition: (topic, index), first_offset, producer, .. }: &Standing) -> String {
    format!("the transaction of producer {} on {topic}-{index}, from offset {first_offset}", producer.id)
}

fn wait(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?).filter(|wait| wait.as_secs() <= 3600).ok_or("give at most 1h")
}
