use hopline_journey::{Check, Depth, Report, Window};
use hopline_runtime::values;

use crate::args::{FormatArgs, ReadArgs};
use crate::output::{Rows, coverage, tell};
use crate::read::{Read, read};
use crate::{Exit, unless_closed};

/// What fits on a screen of `stuck_trace`. JSON and CSV have every column.
const STUCK_TABLE: [&str; 9] =
    ["trace_id", "key", "last_topic", "partition", "offset", "waiting_for", "stuck_for_ms", "reason", "detail"];

/// Print one report, up to the present end of the log
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hopline report delivery -b localhost:9092 --route 'placed > enrich > enriched > ship' --window all"
)]
pub struct Args {
    /// delivery, stuck_trace, latency, latency_percentiles, topology, bipartite_topology, hop_distribution or coverage
    #[arg(value_name = "NAME")]
    report: Report,
    /// The length of a window; `all` makes a single one
    #[arg(long, value_name = "DURATION|all", default_value = "1m", value_parser = window)]
    window: Window,
    /// Exit with 1 when something is stuck, and with 2 when there were no traces to check
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    read: ReadArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let depth = if self.check { Depth::Verdicts } else { self.report.depth() };
        let Read { mut analysis, bar } = read(&self.read, self.read.source.options()?, depth)?;
        let mut check = (self.check && self.report != Report::StuckTrace).then(|| analysis.check()).transpose()?;
        let table = analysis.report(self.report, self.window)?;
        drop(bar);

        let columns = self.report.columns();
        let mut rows = Rows::new(self.output.format, &columns, &self.table_columns(&columns));
        unless_closed(table.each(|row| rows.write(&row)).and_then(|()| rows.finish()))?;
        drop(table);
        if self.report == Report::StuckTrace {
            check = Some(analysis.check()?);
        }
        let exit = coverage::tell_coverage(&analysis.coverage(), coverage::READ_EARLIER);
        Ok(exit.max(check.map_or(Exit::Fine, |check| self.conclude(check, exit))))
    }

    fn conclude(&self, check: Check, so_far: Exit) -> Exit {
        let (line, exit) = match check {
            Check { traces: 0, .. } => ("there were no traces to check on any route", Exit::Incomplete),
            Check { stuck: true, .. } => {
                ("something is stuck; `hopline report stuck_trace` says what and why", Exit::ProblemFound)
            }
            _ if so_far == Exit::Fine => ("nothing is stuck", Exit::Fine),
            _ => ("nothing that could be read is stuck", Exit::Fine),
        };
        if self.report != Report::StuckTrace || exit != Exit::ProblemFound {
            tell(line);
        }
        if self.check { exit } else { Exit::Fine }
    }

    fn table_columns(&self, columns: &[&'static str]) -> Vec<&'static str> {
        if self.report == Report::StuckTrace {
            return STUCK_TABLE.to_vec();
        }
        columns.iter().copied().filter(|column| self.window != Window::ALL || !column.starts_with("window_")).collect()
    }
}

fn window(text: &str) -> Result<Window, &'static str> {
    values::window(text).map(|length| length.and_then(Window::of).unwrap_or(Window::ALL))
}
