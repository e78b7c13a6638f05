//! `cargo xtask bench tracing`.

use std::io::{BufRead, BufReader};
use std::process::Command;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use testbed::{Load, REPORTS, Rows};

use super::answers::Answers;
use super::cost::{Cost, Run, measure};
use super::flink;
use super::rig::Rig;
use crate::cargo::Program;

const FLINK: &str = "flink";
const PEAK_BYTES_MAX: u64 = 300_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// Records in all, over three topics
    #[arg(long, default_value_t = 2_000_000, value_parser = clap::value_parser!(u64).range(100..))]
    records: u64,
    /// Runs of each program
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Measure only this report, or `flink` for the job that gives all eight (repeatable)
    #[arg(long, value_parser = PossibleValuesParser::new(REPORTS.into_iter().chain([FLINK])))]
    report: Vec<String>,
    /// A setting of Flink's that wins over the job's (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    flink_setting: Vec<String>,
    /// Measure ten times the records too, within --memory
    #[arg(long)]
    tenfold: bool,
    /// hopline's --memory for the tenfold size: small enough that it must spill
    #[arg(long, default_value = "256MB", requires = "tenfold")]
    memory: String,
    #[command(flatten)]
    program: Program,
}

struct Bench<'a> {
    options: &'a Options,
    rig: Rig,
}

/// The typical costs at one size.
struct Results {
    records: u64,
    kcat: Cost,
    reports: Vec<Cost>,
    flink: Option<flink::Costs>,
}

pub fn run(options: &Options) -> Result<()> {
    let bench = Bench { options, rig: Rig::new(&options.program)? };
    let base = bench.measure(Load::of(options.records), &[])?;
    bench.print(&base, None);
    if options.tenfold {
        let tenfold = bench.measure(Load::of(options.records * 10), &["--memory", &options.memory])?;
        bench.print(&tenfold, Some(&base));
    }
    Ok(())
}

impl Bench<'_> {
    fn reports(&self) -> impl Iterator<Item = &'static str> {
        REPORTS.into_iter().filter(|name| self.is_chosen(name))
    }

    fn is_chosen(&self, name: &str) -> bool {
        self.options.report.is_empty() || self.options.report.iter().any(|choice| choice == name)
    }

    /// The programs take turns, so that a slow spell of the machine hits them alike.
    fn measure(&self, load: Load, flags: &[&str]) -> Result<Results> {
        self.rig.write(load)?;
        let answers = Answers::of(load);
        eprintln!("measuring {:?}", report_command(&self.rig, load, "NAME").args(flags));
        // Warms the page cache and the broker.
        self.rig.kcat(load, answers.records())?;
        let mut kcat = Vec::new();
        let mut reports = vec![Vec::new(); self.reports().count()];
        for round in 1..=self.options.runs {
            eprintln!("round {round} of {}", self.options.runs);
            kcat.push(self.rig.kcat(load, answers.records())?);
            for (name, costs) in self.reports().zip(&mut reports) {
                let Run { cost, stdout, stderr } = measure(report_command(&self.rig, load, name).args(flags))?;
                if flags.contains(&"--memory") && !stderr.contains("spilled to disk") {
                    println!("{name} did not spill; try a smaller --memory");
                }
                let rows = BufReader::new(stdout).lines().map(|line| Ok(serde_json::from_str(&line?)?));
                answers.check(name, &Rows(rows.collect::<Result<_>>()?)).with_context(|| format!("{name} is wrong"))?;
                costs.push(cost);
            }
        }
        let reports = reports.iter().map(|costs| Cost::typical(costs)).collect();
        let answers = answers.without_groups();
        let once = || flink::measure(&self.rig, load, &answers, &self.options.flink_setting);
        let flink = self.is_chosen(FLINK).then(once).transpose()?;
        Ok(Results { records: answers.records(), kcat: Cost::typical(&kcat), reports, flink })
    }

    /// Against the targets or, given the `base` size, as growth over it.
    fn print(&self, results: &Results, base: Option<&Results>) {
        let (memory, last) = match base {
            Some(_) => (format!(" with --memory {}", self.options.memory), "CPU ÷ CPU at a tenth"),
            None => (String::new(), "Target"),
        };
        println!("\n{} records{memory}, median of {}; every answer was exact\n", results.records, self.options.runs);
        println!("| Program | CPU s | ÷ kcat | Wall s | Cores | Peak MB | {last} |\n|---|--:|--:|--:|--:|--:|---|");
        let row = |name: &str, cost: &Cost, last: String| {
            let Cost { cpu_seconds: cpu, wall_seconds: wall, peak_bytes } = *cost;
            let (ratio, cores) = (cpu / results.kcat.cpu_seconds, cpu / wall);
            println!(
                "| {name} | {cpu:.2} | {ratio:.2} | {wall:.2} | {cores:.1} | {} | {last} |",
                peak_bytes / 1_000_000
            );
        };
        let growth = |cost: &Cost, base: &Cost| format!("{:.1}", cost.cpu_seconds / base.cpu_seconds);
        row("kcat", &results.kcat, base.map(|base| growth(&results.kcat, &base.kcat)).unwrap_or_default());
        for (index, (name, cost)) in self.reports().zip(&results.reports).enumerate() {
            let ratio_max = if matches!(name, "delivery" | "stuck_trace") { 3.0 } else { 2.0 };
            let met = cost.cpu_seconds <= results.kcat.cpu_seconds * ratio_max && cost.peak_bytes < PEAK_BYTES_MAX;
            let target =
                format!("{ratio_max}×, {} MB: {}", PEAK_BYTES_MAX / 1_000_000, if met { "met" } else { "MISSED" });
            row(name, cost, base.map_or(target, |base| growth(cost, &base.reports[index])));
        }
        let Some(flink::Costs { whole, warm }) = &results.flink else { return };
        let base = base.and_then(|base| base.flink);
        for (name, cost, base) in
            [("cold", whole, base.map(|base| base.whole)), ("warm", warm, base.map(|base| base.warm))]
        {
            let met = cost.cpu_seconds <= results.kcat.cpu_seconds * flink::CPU_RATIO_MAX;
            let target = format!("{}×: {}", flink::CPU_RATIO_MAX, if met { "met" } else { "MISSED" });
            row(&format!("all eight on Flink, {name}"), cost, base.map_or(target, |base| growth(cost, &base)));
        }
    }
}

fn report_command(rig: &Rig, load: Load, name: &str) -> Command {
    let mut command = Command::new(&rig.hopline);
    command.args(["report", name, "-b", &rig.kafka.bootstrap, "--route", &load.route()]);
    command.args(["--from", "start", "--format", "json", "--yes"]);
    command
}
