//! `cargo xtask bench inspect`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde_json::Value;

use super::cost::{Cost, Run, measure, measure_into};
use crate::cargo;

/// As Kafka's `kafka-run-class.sh` starts a tool.
const JVM_FLAGS: &str = "-Xmx256M -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 \
    -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15 -Djava.awt.headless=true";
const PEAK_BYTES_MAX: u64 = 64_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The size of each segment, as stored
    #[arg(long, default_value = "1GB")]
    size: ByteSize,
    /// Runs of each program
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Measure this program, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

struct Segment {
    path: PathBuf,
    committed: u64,
    aborted: u64,
}

/// The costs of Kafka's tool and of ours, by where the output goes.
struct Dumps {
    stored: (Cost, Cost),
    discarded: (Cost, Cost),
}

struct Bench {
    program: PathBuf,
    runs: u8,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(options.size <= ByteSize::gb(2), "Kafka reads no segment of 2 GiB; give a --size of 2GB or less");
    let bench = Bench { program: cargo::hopline_or_release(options.binary.as_deref())?, runs: options.runs };
    let dir = tempfile::tempdir()?;
    let tiny = write(&dir.path().join("tiny-0"), "none", 1)?;
    let plain = write(&dir.path().join("plain-0"), "none", options.size.as_u64())?;
    let lz4 = write(&dir.path().join("lz4-0"), "lz4", options.size.as_u64())?;

    println!("| Task | Java s | hopline s | Times as fast | Java CPU s | hopline CPU s | ÷ CPU | Peak MB | Target |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|---|");
    row("Start-up", bench.dump(&tiny, &[])?.discarded, 25.0);
    for (name, segment) in [("plain", &plain), ("lz4", &lz4)] {
        let (java, ours) = bench.dump(segment, &[])?.discarded;
        row(&format!("List batches, {name}"), (java, ours), 5.0);
        row(&format!("`inspect`, {name}"), (java, bench.inspect(segment)?), 3.0);
        let printed = bench.dump(segment, &["--print-data-log"])?;
        row(&format!("Print records, {name}"), printed.discarded, 15.0);
        row(&format!("Print records, {name}, to a file"), printed.stored, 15.0);
    }
    Ok(())
}

fn row(task: &str, (java, ours): (Cost, Cost), target: f64) {
    let (wall, cpu) = (java.wall_seconds / ours.wall_seconds, java.cpu_seconds / ours.cpu_seconds);
    let verdict = if wall >= target && ours.peak_bytes < PEAK_BYTES_MAX { "met" } else { "MISSED" };
    println!(
        "| {task} | {:.2} | {:.3} | {wall:.1} | {:.2} | {:.3} | {cpu:.1} | {} | {target}×, {} MB: {verdict} |",
        java.wall_seconds,
        ours.wall_seconds,
        java.cpu_seconds,
        ours.cpu_seconds,
        ours.peak_bytes / 1_000_000,
        PEAK_BYTES_MAX / 1_000_000,
    );
}

/// Not `testbed::java`, whose flags give up speed for a quick start.
fn java() -> Result<Command> {
    let mut command = Command::new("java");
    command.args(JVM_FLAGS.split(' ')).arg("-cp").arg(testbed::kafka_jars()?.join("*")).env("LC_ALL", "C.UTF-8");
    Ok(command)
}

/// Writing it also puts it in the page cache.
fn write(partition: &Path, codec: &str, size: u64) -> Result<Segment> {
    fs::create_dir(partition)?;
    let path = partition.join("00000000000000000000.log");
    let source = testbed::workspace_dir().join("testbed/drivers/WriteSegment.java");
    let counts = io::read_to_string(measure(java()?.arg(source).arg(&path).arg(codec).arg(size.to_string()))?.stdout)?;
    let (committed, aborted) = counts.trim().split_once(' ').context("the writer gave no counts")?;
    eprintln!("{}: {committed} records committed, {aborted} aborted", path.display());
    Ok(Segment { path, committed: committed.parse()?, aborted: aborted.parse()? })
}

impl Bench {
    /// The tools take turns: into files, which must be equal, and into `/dev/null`.
    fn dump(&self, segment: &Segment, flags: &[&str]) -> Result<Dumps> {
        let (mut theirs, mut ours) = (java()?, Command::new(&self.program));
        theirs.arg("org.apache.kafka.tools.DumpLogSegments").args(flags).arg("--files").arg(&segment.path);
        ours.arg("dump-log").args(flags).arg("--files").arg(&segment.path);

        let discard = |command: &mut Command| anyhow::Ok(measure_into(command, File::create("/dev/null")?)?.cost);
        let (mut stored, mut discarded) = (Vec::new(), Vec::new());
        for _ in 0..self.runs {
            let java = measure(&mut theirs)?;
            // Else the kernel would write Java's output to disk while we are timed.
            java.stdout.sync_data()?;
            let hopline = measure(&mut ours)?;
            same(java.stdout, hopline.stdout)?;
            stored.push((java.cost, hopline.cost));
            discarded.push((discard(&mut theirs)?, discard(&mut ours)?));
        }
        Ok(Dumps { stored: typical(stored), discarded: typical(discarded) })
    }

    fn inspect(&self, segment: &Segment) -> Result<Cost> {
        let run = |_| {
            let mut command = Command::new(&self.program);
            let Run { cost, stdout, .. } = measure(command.args(["inspect", "--format", "json"]).arg(&segment.path))?;
            check_counts(stdout, segment).map(|()| cost)
        };
        Ok(Cost::typical(&(0..self.runs).map(run).collect::<Result<Vec<_>>>()?))
    }
}

fn typical(runs: Vec<(Cost, Cost)>) -> (Cost, Cost) {
    let (java, ours): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    (Cost::typical(&java), Cost::typical(&ours))
}

fn same(java: File, ours: File) -> Result<()> {
    let [mut java, mut ours] = [java, ours].map(|file| BufReader::with_capacity(1 << 20, file));
    let mut position = 0;
    loop {
        let (expected, got) = (java.fill_buf()?, ours.fill_buf()?);
        let length = expected.len().min(got.len());
        ensure!(expected[..length] == got[..length], "the outputs differ in the MiB from byte {position}");
        if length == 0 {
            ensure!(expected == got, "one output ends early, at byte {position}");
            return Ok(());
        }
        java.consume(length);
        ours.consume(length);
        position += length;
    }
}

fn check_counts(output: File, segment: &Segment) -> Result<()> {
    let mut counts = BTreeMap::new();
    for line in BufReader::new(output).lines() {
        let row: Value = serde_json::from_str(&line?)?;
        let (outcome, records) =
            row["outcome"].as_str().zip(row["records"].as_u64()).context("a row lacks a column")?;
        *counts.entry(outcome.to_owned()).or_default() += records;
    }
    let written = [("committed".to_owned(), segment.committed), ("aborted".to_owned(), segment.aborted)];
    let written: BTreeMap<_, _> = written.into_iter().filter(|(_, count)| *count > 0).collect();
    ensure!(counts == written, "inspect finds {counts:?}, but {written:?} were written");
    Ok(())
}
