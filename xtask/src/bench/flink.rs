//! The Flink job of `cargo xtask bench tracing`: all eight reports at once, as `hopline flink sql` prints it.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed::{Flink, FlinkOptions, Load, REPORTS, Rows, flink_jar, output, unique};

use super::answers::Answers;
use super::cost::Cost;
use super::rig::Rig;

pub const CPU_RATIO_MAX: f64 = 80.0;

/// The job is given up when it takes this long for a record.
const TIME_MAX_EACH: Duration = Duration::from_micros(500);
const LOOK_EVERY: Duration = Duration::from_secs(3);

/// Both end when the job's topics hold every right answer.
#[derive(Clone, Copy)]
pub struct Costs {
    /// From the moment that it is submitted, so with the work of Java's compiler.
    pub whole: Cost,
    /// Of about the second half of the records, scaled to all of them, and of what follows the last.
    pub warm: Cost,
}

pub fn measure(rig: &Rig, load: Load, answers: &Answers, settings: &[String]) -> Result<Costs> {
    let prefix = format!("hopline_report_{}_", unique("bench"));
    let hopline = |command: &str| {
        let mut program = Command::new(&rig.hopline);
        program.args(["flink", command, "-b", &rig.kafka.bootstrap, "--report-prefix", &prefix]);
        program
    };
    output(&mut hopline("init"))?;
    let flags = ["--route", &load.route(), "--from", "start", "--jar"];
    let sql = output(hopline("sql").args(flags).arg(flink_jar()?))?;
    let settings = Vec::from_iter(settings.iter().map(String::as_str));
    let flink = Flink::start(&sql, &FlinkOptions { settings: &settings, variables: &[], is_timed: true })?;
    let start = Instant::now();
    let planning = Cost::so_far(flink.process_id(), start)?;
    let time_max = Duration::from_secs(120) + TIME_MAX_EACH.mul_f64(answers.records() as f64);
    let (records, mut halfway, mut all_read) = (answers.records(), None, None);
    loop {
        std::thread::sleep(LOOK_EVERY);
        let cost = Cost::so_far(flink.process_id(), start)?;
        let read = flink.records_read();
        if halfway.is_none() && (records / 2..records).contains(&read) {
            halfway = Some((cost, records as f64 / (records - read) as f64));
        }
        all_read = all_read.or((read >= records).then_some(cost));
        let check = |report: &&str| {
            answers
                .check(report, &rows(rig, &format!("{prefix}{report}"))?)
                .with_context(|| format!("Flink's {report} is wrong"))
        };
        let checked = REPORTS.iter().try_for_each(check);
        ensure!(flink.failures().is_empty(), "the job failed:\n{}", flink.failures().join("\n"));
        if checked.is_ok() || start.elapsed() > time_max {
            checked?;
            let between = |from: Cost, to: Cost, scale: f64| Cost {
                cpu_seconds: (to.cpu_seconds - from.cpu_seconds) * scale,
                wall_seconds: (to.wall_seconds - from.wall_seconds) * scale,
                ..to
            };
            let ((half_read, scale), all_read) = (halfway.unwrap_or((planning, 1.0)), all_read.unwrap_or(cost));
            let warm = between(half_read, all_read, scale).then(between(all_read, cost, 1.0));
            return Ok(Costs { whole: between(planning, cost, 1.0), warm });
        }
    }
}

/// What compaction would leave of a topic.
fn rows(rig: &Rig, topic: &str) -> Result<Rows> {
    let mut kcat = Command::new("kcat");
    kcat.args([
        "-C",
        "-b",
        &rig.kafka.bootstrap,
        "-t",
        topic,
        "-e",
        "-q",
        "-f",
        "%k\\t%s\\n",
        "-X",
        "fetch.wait.max.ms=10",
    ]);
    let lines = output(&mut kcat)?;
    let latest = BTreeMap::from_iter(lines.lines().filter_map(|line| line.split_once('\t')));
    let values = latest.into_values().filter(|value| !value.is_empty());
    Ok(Rows(values.map(serde_json::from_str).collect::<Result<_, _>>()?))
}
