//! `cargo xtask bench demo`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed::{Hopline, Process, Serve, wait_for};

use super::cost::{Cost, resident_bytes};
use super::table;
use crate::cargo::Program;

const STARTS: usize = 5;
/// As often as an open page asks.
const PAGE_EVERY: Duration = Duration::from_secs(2);
const TELL_EVERY: Duration = Duration::from_secs(60);
const BROKER_TIME_MAX: Duration = Duration::from_secs(30);
/// A frame of 10 bytes: ApiVersions, version 0, correlation id 1, no client id.
const API_VERSIONS: &[u8] = b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff";
/// The odd orders, which come again after each `CYCLE` orders.
const ODD: [(u64, &str); 3] = [(1003, "dead-lettered"), (1006, "dropped"), (1009, "aborted")];
const CYCLE: u64 = 3600;

#[derive(clap::Args)]
pub struct Options {
    /// How long the demo is watched
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    #[command(flatten)]
    program: Program,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.program.path()?;
    let hopline = Hopline::new(&program.to_string_lossy());
    let broker_starts = (0..STARTS).map(|_| time_broker(&program)).collect::<Result<Vec<_>>>()?;
    let demo_starts = (0..STARTS).map(|_| time_demo(&hopline)).collect();

    let start = Instant::now();
    let mut demo = Serve::demo(&hopline);
    wait_for("the first stuck orders", || (demo.report("stuck_trace").0.len() >= ODD.len()).then_some(()));
    let id = demo.process_id();
    let (first, first_bytes) = (Cost::so_far(id, start)?, resident_bytes(id)?);
    watch(&demo, options.duration)?;
    let (last, last_bytes) = (Cost::so_far(id, start)?, resident_bytes(id)?);
    demo.stop().exits(0);

    let watched = last.wall_seconds - first.wall_seconds;
    println!("\n{watched:.0} s with a page open; only the odd orders were ever stuck\n");
    table::head();
    for (measure, mut times, target_ms) in [("Broker", broker_starts, 100), ("Demo", demo_starts, 3000)] {
        times.sort();
        let [median, slowest] = [times[STARTS / 2], times[STARTS - 1]].map(|time| time.as_millis());
        let measure = format!("{measure} ready, median and slowest ms");
        table::row(&measure, format!("{median}, {slowest}"), Some((&target_ms.to_string(), slowest < target_ms)));
    }
    table::row("Three stuck orders, s", format!("{:.1}", first.wall_seconds), None);
    let percent = 100.0 * (last.cpu_seconds - first.cpu_seconds) / watched;
    table::row("CPU, % of a core", format!("{percent:.1}"), Some(("10", percent < 10.0)));
    let [first_mb, last_mb, peak_mb] = [first_bytes, last_bytes, last.peak_bytes].map(|bytes| bytes / 1_000_000);
    table::row("MB at the start and the end", format!("{first_mb}, {last_mb}"), None);
    table::row("Peak MB", peak_mb.to_string(), Some(("150", peak_mb < 150)));
    Ok(())
}

/// Until it answers a request. It is looked at far more often than a test would.
fn time_broker(program: &Path) -> Result<Duration> {
    let dir = tempfile::tempdir()?;
    let mut command = Command::new(program);
    command.args(["broker", "--listen", "127.0.0.1:0", "--data-dir"]).arg(dir.path().join("data"));
    let start = Instant::now();
    let mut broker = Process::spawn(&command, &dir.path().join("log"))?;
    let mut connection = loop {
        if let Some((address, _)) =
            broker.log()?.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'))
        {
            break TcpStream::connect(address)?;
        }
        broker.check_running().context("the broker did not start")?;
        ensure!(start.elapsed() < BROKER_TIME_MAX, "the broker did not listen within {BROKER_TIME_MAX:?}");
        sleep(Duration::from_millis(1));
    };
    connection.set_read_timeout(Some(BROKER_TIME_MAX))?;
    connection.write_all(API_VERSIONS)?;
    connection.read_exact(&mut [0; 4]).context("the broker did not answer")?;
    Ok(start.elapsed())
}

/// Until its first page names a stuck order.
fn time_demo(hopline: &Hopline) -> Duration {
    let start = Instant::now();
    let mut demo = Serve::demo(hopline);
    wait_for("a stuck order", || demo.get("/").body.contains("order-1003").then_some(()));
    let time = start.elapsed();
    demo.stop().exits(0);
    time
}

/// Keeps the first page open, and fails when a healthy order is called stuck.
fn watch(demo: &Serve, duration: Duration) -> Result<()> {
    let (start, mut told) = (Instant::now(), Instant::now());
    loop {
        sleep(PAGE_EVERY);
        demo.get("/").has_status(200);
        for group in demo.json("/api/v1/stuck").as_array().context("no list of stuck steps")? {
            ensure!(ODD.iter().any(|(_, reason)| group["reason"] == *reason), "healthy orders are stuck: {group}");
        }
        let is_over = start.elapsed() >= duration;
        // A report judges every trace afresh, which no open page does, so it is asked for seldom.
        if is_over || told.elapsed() >= TELL_EVERY {
            for row in demo.report("stuck_trace").lines("key reason") {
                ensure!(is_odd(&row) == Some(true), "a healthy order is stuck: {row}");
            }
            let (mb, status) = (resident_bytes(demo.process_id())? / 1_000_000, demo.status());
            let (seconds, traces, bytes) = (start.elapsed().as_secs(), &status["traces"], &status["store_bytes"]);
            eprintln!("{seconds} s: {mb} MB resident, {traces} traces in {bytes} bytes");
            told = Instant::now();
        }
        if is_over {
            return Ok(());
        }
    }
}

fn is_odd(row: &str) -> Option<bool> {
    let (number, reason) = row.strip_prefix("order-")?.split_once(' ')?;
    Some(ODD.contains(&(number.parse::<u64>().ok()? % CYCLE, reason)))
}
