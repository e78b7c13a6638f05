//! `cargo xtask fuzz`: builds the targets in `fuzz/` with coverage counters, and runs them side by side.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use crate::cargo::{cargo, run_to_end};

const TARGETS: [&str; 5] = ["batch", "segment", "dump", "frame", "header"];
/// The counters that libFuzzer steers by. Stable Rust has them, though no sanitizer.
const RUSTFLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";
/// The targets set closer limits of their own. These catch a hang, and what C code allocates.
const LIMITS: [&str; 3] = ["-max_len=8192", "-timeout=300", "-rss_limit_mb=2048"];

#[derive(clap::Args)]
pub struct Options {
    /// Run only these
    #[arg(value_name = "TARGET", value_parser = TARGETS)]
    targets: Vec<String>,
    /// How long each runs
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
}

pub fn run(options: &Options) -> Result<()> {
    let chosen = |target: &&str| options.targets.is_empty() || options.targets.iter().any(|name| name == target);
    let targets: Vec<_> = TARGETS.into_iter().filter(chosen).collect();
    let programs = &build(&targets)?;
    let rows: Vec<_> = thread::scope(|scope| {
        let start = |&target| scope.spawn(move || fuzz(programs, target, options.duration).inspect_err(tell));
        let runs: Vec<_> = targets.iter().map(start).collect();
        runs.into_iter().map(|run| run.join().expect("a run does not panic")).collect()
    });
    println!(
        "| Target | Seconds | CPU seconds | Executions | Edges covered | Inputs kept |\n|---|--:|--:|--:|--:|--:|"
    );
    rows.iter().flatten().for_each(|row| println!("{row}"));
    ensure!(rows.iter().all(Result::is_ok), "not every target passed");
    Ok(())
}

fn tell(error: &anyhow::Error) {
    eprintln!("{error:#}");
}

/// Returns the folder of the programs.
fn build(targets: &[&str]) -> Result<PathBuf> {
    let version = String::from_utf8(cargo(&["-vV"]).output()?.stdout)?;
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).context("cargo names no host")?;
    let folder = testbed::target_dir().join("fuzz");
    // Naming the host keeps the flags away from build scripts.
    let mut command = cargo(&["build", "--release", "--manifest-path", "fuzz/Cargo.toml", "--target", host]);
    command.arg("--target-dir").arg(&folder).args(targets.iter().map(|target| format!("--bin={target}")));
    run_to_end(command.env("RUSTFLAGS", RUSTFLAGS))?;
    Ok(folder.join(host).join("release"))
}

/// Returns a row of the table. The corpus stays, so that the next run goes on from it.
fn fuzz(programs: &Path, target: &str, duration: Duration) -> Result<String> {
    let folder = testbed::target_dir().join("fuzz/runs").join(target);
    let (program, corpus, log) = (programs.join(target), folder.join("corpus"), folder.join("log"));
    fs::create_dir_all(&corpus)?;
    eprintln!("fuzzing {target}; its log is {}", log.display());
    let mut command = Command::new(&program);
    // To libFuzzer, 0 means for ever.
    command.arg(format!("-max_total_time={}", duration.as_secs().max(1))).args(LIMITS).arg(&corpus);
    command.env("HOPLINE_FUZZ_SEEDS", &corpus).current_dir(&folder).stderr(File::create(&log)?);
    let used = command.spawn().with_context(|| format!("cannot start {}", program.display()))?.wait4()?;
    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let [log, program, folder] = [&log, &program, &folder].map(|path| path.display());
    ensure!(used.status.success(), "{target} failed: see the end of {log}, and repeat it with {program} {folder}/FILE");

    let after = |label: &str| {
        let word = text.rsplit_once(label).and_then(|(_, rest)| rest.split([' ', '/']).next());
        word.with_context(|| format!("{log} has no `{label}`"))
    };
    let cpu_seconds = (used.rusage.utime + used.rusage.stime).as_secs();
    let (seconds, runs, edges, kept) = (after(" runs in ")?, after("\nDone ")?, after(" cov: ")?, after(" corp: ")?);
    Ok(format!("| {target} | {seconds} | {cpu_seconds} | {runs} | {edges} | {kept} |"))
}
