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
use crate::cargo::Program;

/// As Kafka's `kafka-run-class.sh` starts a tool.
const JVM_FLAGS: &str = "-Xmx256M -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 \
    -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15 -Djava.awt.headless=true";
const PEAK_BYTES_MAX: u64 = 64_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The size of each segment, as stored
    #[arg(long, default_value = "1GB")]
    size: ByteSize,
    /// How many such segments each command is given. With several, nothing is printed to a file but their batches
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    segments: u8,
    /// Runs of each program
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    #[command(flatten)]
    program: Program,
}

/// One segment, linked into as many partitions as are wanted.
struct Segments {
    paths: Vec<PathBuf>,
    committed: u64,
    aborted: u64,
}

/// Where the tools print.
#[derive(Clone, Copy)]
enum Sink {
    /// Into files, which must be equal.
    File,
    Null,
}

struct Bench {
    program: PathBuf,
    runs: u8,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(options.size <= ByteSize::gb(2), "Kafka reads no segment of 2 GiB; give a --size of 2GB or less");
    let bench = Bench { program: options.program.path()?, runs: options.runs };
    let dir = tempfile::tempdir()?;
    let tiny = write(&dir.path().join("tiny"), "none", 1, 1)?;
    let plain = write(&dir.path().join("plain"), "none", options.size.as_u64(), options.segments)?;
    let lz4 = write(&dir.path().join("lz4"), "lz4", options.size.as_u64(), options.segments)?;

    println!("| Task | Java s | hopline s | Times as fast | Java CPU s | hopline CPU s | ÷ CPU | Peak MB | Target |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|---|");
    row("Start-up", bench.dump(&tiny, &[], Sink::File)?, 25.0);
    for (name, segments) in [("plain", &plain), ("lz4", &lz4)] {
        bench.dump_once(segments, &[], Sink::File)?;
        let (java, ours) = bench.dump(segments, &[], Sink::Null)?;
        row(&format!("List batches, {name}"), (java, ours), 5.0);
        row(&format!("`inspect`, {name}"), (java, bench.inspect(segments)?), 3.0);
        let print = |sink| bench.dump(segments, &["--print-data-log"], sink);
        row(&format!("Print records, {name}"), print(Sink::Null)?, 15.0);
        if options.segments == 1 {
            row(&format!("Print records, {name}, to a file"), print(Sink::File)?, 15.0);
        }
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
fn write(topic: &Path, codec: &str, size: u64, partitions: u8) -> Result<Segments> {
    let mut paths = Vec::new();
    for partition in 0..partitions {
        let dir = PathBuf::from(format!("{}-{partition}", topic.display()));
        fs::create_dir(&dir)?;
        paths.push(dir.join("00000000000000000000.log"));
    }
    let source = testbed::workspace_dir().join("testbed/drivers/WriteSegment.java");
    let written = measure(java()?.arg(source).arg(&paths[0]).arg(codec).arg(size.to_string()))?;
    // Else the kernel would write it to disk while the tools are timed.
    File::open(&paths[0])?.sync_data()?;
    paths[1..].iter().try_for_each(|link| fs::hard_link(&paths[0], link))?;
    let counts = io::read_to_string(written.stdout)?;
    let (committed, aborted) = counts.trim().split_once(' ').context("the writer gave no counts")?;
    eprintln!("{}: {committed} records committed, {aborted} aborted", paths[0].display());
    let in_all = |count: &str| count.parse::<u64>().map(|count| count * u64::from(partitions));
    Ok(Segments { paths, committed: in_all(committed)?, aborted: in_all(aborted)? })
}

impl Bench {
    /// The costs of Kafka's tool and of ours, which take turns.
    fn dump(&self, segments: &Segments, flags: &[&str], sink: Sink) -> Result<(Cost, Cost)> {
        let runs = (0..self.runs).map(|_| self.dump_once(segments, flags, sink));
        let (java, ours): (Vec<_>, Vec<_>) = runs.collect::<Result<_>>()?;
        Ok((Cost::typical(&java), Cost::typical(&ours)))
    }

    fn dump_once(&self, segments: &Segments, flags: &[&str], sink: Sink) -> Result<(Cost, Cost)> {
        let files = Vec::from_iter(segments.paths.iter().map(|path| path.to_string_lossy())).join(",");
        let (mut theirs, mut ours) = (java()?, Command::new(&self.program));
        theirs.arg("org.apache.kafka.tools.DumpLogSegments").args(flags).args(["--files", &files]);
        ours.arg("dump-log").args(flags).args(["--files", &files]);
        if let Sink::Null = sink {
            let discard = |command: &mut Command| anyhow::Ok(measure_into(command, File::create("/dev/null")?)?.cost);
            return Ok((discard(&mut theirs)?, discard(&mut ours)?));
        }
        let java = measure(&mut theirs)?;
        // Else the kernel would write Java's output to disk while we are timed.
        java.stdout.sync_data()?;
        let hopline = measure(&mut ours)?;
        same(java.stdout, hopline.stdout).map(|()| (java.cost, hopline.cost))
    }

    fn inspect(&self, segments: &Segments) -> Result<Cost> {
        let run = |_| {
            let mut command = Command::new(&self.program);
            let Run { cost, stdout, .. } =
                measure(command.args(["inspect", "--format", "json"]).args(&segments.paths))?;
            check_counts(stdout, segments).map(|()| cost)
        };
        Ok(Cost::typical(&(0..self.runs).map(run).collect::<Result<Vec<_>>>()?))
    }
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

fn check_counts(output: File, segments: &Segments) -> Result<()> {
    let mut counts = BTreeMap::new();
    for line in BufReader::new(output).lines() {
        let row: Value = serde_json::from_str(&line?)?;
        let (outcome, records) =
            row["outcome"].as_str().zip(row["records"].as_u64()).context("a row lacks a column")?;
        *counts.entry(outcome.to_owned()).or_default() += records;
    }
    let written = [("committed".to_owned(), segments.committed), ("aborted".to_owned(), segments.aborted)];
    let written: BTreeMap<_, _> = written.into_iter().filter(|(_, count)| *count > 0).collect();
    ensure!(counts == written, "inspect finds {counts:?}, but {written:?} were written");
    Ok(())
}
