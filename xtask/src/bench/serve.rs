//! `cargo xtask bench serve`.

use std::io::Write;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use testbed::{Hopline, Load, Rows, Serve, now_ms, unique};

use super::answers::Answers;
use super::cost::Cost;
use super::rig::Rig;
use super::table::{self, row};
use crate::cargo::Program;

/// The loads of `bench tracing`, in traces, which a kept cluster may have already.
const USUAL_LOADS: [u64; 2] = [6_666_667, 666_667];
/// Short, because `dropped` takes one deadline to show.
const DEADLINE_MS: i64 = 5000;
const LOOKUPS: usize = 1000;
const PROBES: usize = 20;
const VISIBLE_TIME_MAX: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// Traces in all, of about three records each
    #[arg(long, default_value_t = USUAL_LOADS[1], value_parser = clap::value_parser!(u64).range(100..))]
    traces: u64,
    #[command(flatten)]
    program: Program,
}

struct Results {
    traces: u64,
    records: u64,
    kcat: Cost,
    intake: Cost,
    peak_bytes: u64,
    store_bytes: u64,
    restart: Duration,
    by_key: Vec<Duration>,
    by_id: Vec<Duration>,
    new_topic: Duration,
    visible: Vec<Duration>,
}

pub fn run(options: &Options) -> Result<()> {
    let rig = Rig::new(&options.program)?;
    let loads = loads_of(options.traces);
    let answers: Vec<_> = loads.iter().map(|load| Answers::of(*load)).collect();
    let mut kcat = Cost::default();
    for (load, answers) in loads.iter().zip(&answers) {
        rig.write(*load)?;
        // The first read warms the page cache and the broker.
        rig.kcat(*load, answers.records())?;
        kcat = kcat.then(rig.kcat(*load, answers.records())?);
    }

    let (probe_prefix, start) = (format!("{}-", unique("probe")), Instant::now());
    let mut serve = Serve::start(&hopline(&rig, &loads, &probe_prefix));
    let status = catch_up(&mut serve, now_ms() + 2 * DEADLINE_MS)?;
    let intake = Cost::so_far(serve.process_id(), start)?;
    ensure!(status["traces"] == options.traces, "it holds {} traces of {}", status["traces"], options.traces);
    check_verdicts(&serve, &answers)?;

    let mut random = StdRng::seed_from_u64(1);
    let (by_key, found) = find_by_key(&serve, &loads, &mut random)?;
    let (new_topic, visible) = probe(&rig, &serve, &probe_prefix, &mut random)?;
    let peak_bytes = Cost::so_far(serve.process_id(), start)?.peak_bytes;

    // Else the store's cache would still hold the journeys that were found by key.
    serve.stop().exits(0);
    let start = Instant::now();
    serve.restart();
    catch_up(&mut serve, now_ms())?;
    let restart = start.elapsed();
    let by_id = find_by_id(&serve, &found)?;
    let results = Results {
        traces: options.traces,
        records: answers.iter().map(Answers::records).sum(),
        kcat,
        intake,
        peak_bytes: peak_bytes.max(Cost::so_far(serve.process_id(), start)?.peak_bytes),
        store_bytes: serve.status()["store_bytes"].as_u64().context("no store_bytes")?,
        restart,
        by_key,
        by_id,
        new_topic,
        visible,
    };
    results.print();
    Ok(())
}

/// Loads of different sizes that add up to `traces`, the usual ones first.
fn loads_of(traces: u64) -> Vec<Load> {
    let (mut sizes, mut left) = (Vec::new(), traces);
    for size in USUAL_LOADS {
        if left >= size && left != 2 * size {
            sizes.push(size);
            left -= size;
        }
    }
    sizes.into_iter().chain((left > 0).then_some(left)).map(|traces| Load { traces }).collect()
}

fn hopline(rig: &Rig, loads: &[Load], probe_prefix: &str) -> Hopline {
    let hopline = Hopline::new(&rig.hopline.to_string_lossy())
        .with(&["-b", &rig.kafka.bootstrap, "--from", "start", "--retention-size", "1TB"])
        .with(&["--deadline", &format!("{DEADLINE_MS}ms"), "--route", &format!("{probe_prefix}placed > probe[1h]")]);
    loads.iter().fold(hopline, |hopline, load| hopline.with(&["--route", &load.route()]))
}

/// Waits, for however long it takes, until it is quiet and has judged up to `time_ms`.
fn catch_up(serve: &mut Serve, time_ms: i64) -> Result<Value> {
    let mut told = Instant::now();
    loop {
        ensure!(serve.is_running(), "hopline serve ended:\n{}", serve.stderr());
        if let Some(status) = serve.quiet_at(time_ms) {
            return Ok(status);
        }
        if told.elapsed() > Duration::from_secs(10) {
            let status = serve.status();
            eprintln!("{} traces, {} offsets to go", status["traces"], status["offsets_behind"]);
            told = Instant::now();
        }
        sleep(Duration::from_millis(100));
    }
}

fn check_verdicts(serve: &Serve, answers: &[Answers]) -> Result<()> {
    let mut steps = Rows::of(&serve.json("/api/v1/overview?from=start")["steps"]);
    for step in &mut steps.0 {
        step["delivery"]["topic"] = step["topic"].clone();
        *step = step["delivery"].take();
    }
    let stuck = serve.report("stuck_trace");
    for answers in answers {
        answers.check("delivery", &answers.own(&steps, "topic")).context("the overview is wrong")?;
        answers.check("stuck_trace", &answers.own(&stuck, "last_topic")).context("stuck_trace is wrong")?;
    }
    Ok(())
}

fn timed_journeys(serve: &Serve, query: &str) -> (Duration, Rows) {
    let start = Instant::now();
    let response = serve.get(&format!("/api/v1/journeys?{query}"));
    (start.elapsed(), Rows::of(&response.has_status(200).json()["journeys"]))
}

/// Returns the times, and a journey from each answer. Each load that is large enough has an order of that key.
fn find_by_key(serve: &Serve, loads: &[Load], random: &mut StdRng) -> Result<(Vec<Duration>, Vec<Value>)> {
    let orders = loads.iter().map(|load| load.traces).max().unwrap_or_default();
    let find = |_| {
        let order = random.random_range(0..orders);
        let (time, mut journeys) = timed_journeys(serve, &format!("key=order-{order}"));
        let mut expected = Vec::new();
        for load in loads.iter().filter(|load| order < load.traces) {
            for (topic, copies) in load.topics().iter().zip(load.copies(order)) {
                expected.extend((0..copies).map(|_| format!("{topic} order-{order}")));
            }
        }
        expected.sort();
        let records = journeys.nested("records").lines("topic key");
        ensure!(records == expected, "it found {records:?}, and should find {expected:?}");
        Ok((time, journeys.0.swap_remove(random.random_range(0..journeys.0.len()))))
    };
    (0..LOOKUPS).map(find).collect()
}

fn find_by_id(serve: &Serve, journeys: &[Value]) -> Result<Vec<Duration>> {
    let places = |journeys: Rows| journeys.nested("records").lines("topic partition offset key");
    let find = |journey: &Value| {
        let id = journey["trace_id"].as_str().context("no trace_id")?;
        let (time, found) = timed_journeys(serve, &format!("id={id}"));
        ensure!(places(found) == places(Rows(vec![journey.clone()])), "trace {id} differs by id and by key");
        Ok(time)
    };
    journeys.iter().map(find).collect()
}

/// Times from asking for a record to be sent until it is found. The first is apart, since its topic is made for it.
fn probe(rig: &Rig, serve: &Serve, prefix: &str, random: &mut StdRng) -> Result<(Duration, Vec<Duration>)> {
    let mut sender = rig.workload(&["probe", prefix]).stdin(Stdio::piped()).spawn()?;
    let mut keys = sender.stdin.take().context("no stdin")?;
    let mut times = Vec::new();
    for number in 0..=PROBES {
        // Out of step with the server's looks at the cluster.
        sleep(Duration::from_millis(random.random_range(0..1000)));
        let start = Instant::now();
        writeln!(keys, "probe-{number}")?;
        while timed_journeys(serve, &format!("key=probe-{number}")).1.0.is_empty() {
            ensure!(start.elapsed() < VISIBLE_TIME_MAX, "a new record did not show within {VISIBLE_TIME_MAX:?}");
            sleep(Duration::from_millis(10));
        }
        times.push(start.elapsed());
    }
    drop(keys);
    ensure!(sender.wait()?.success(), "the sender of new records failed");
    Ok((times.remove(0), times))
}

impl Results {
    fn print(&self) {
        let Results { traces, records, kcat, intake, .. } = self;
        println!("\n{traces} traces in {records} records; every answer was exact\n");
        table::head();
        let rate = |cost: &Cost| *records as f64 / cost.cpu_seconds;
        row("Records per CPU second", format!("{:.0}", rate(intake)), Some(("150,000", rate(intake) >= 150_000.0)));
        row("The same for kcat", format!("{:.0}", rate(kcat)), None);
        row("CPU ÷ kcat", format!("{:.2}", intake.cpu_seconds / kcat.cpu_seconds), None);
        row("Catching up, CPU and wall s", format!("{:.1}, {:.1}", intake.cpu_seconds, intake.wall_seconds), None);
        let peak_mb = self.peak_bytes / 1_000_000;
        row("Peak MB", peak_mb.to_string(), (*traces >= 10_000_000).then_some(("512", peak_mb < 512)));
        row("Store MB", (self.store_bytes / 1_000_000).to_string(), None);
        row("Restart until quiet, s", format!("{:.1}", self.restart.as_secs_f64()), None);
        for (measure, times, target_ms) in [
            ("Journey by id", &self.by_id, 20.0),
            ("Journey by key", &self.by_key, 20.0),
            ("New record", &self.visible, 2000.0),
        ] {
            let [p50, p99] = [50, 99].map(|percent| percentile_ms(times, percent));
            let target = format!("{target_ms}");
            row(&format!("{measure}, p50 and p99 ms"), format!("{p50:.1}, {p99:.1}"), Some((&target, p99 < target_ms)));
        }
        let new_topic = self.new_topic.as_secs_f64();
        row("Record on a new topic, s", format!("{new_topic:.1}"), Some(("15", new_topic < 15.0)));
    }
}

fn percentile_ms(times: &[Duration], percent: usize) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();
    sorted[(percent * sorted.len()).div_ceil(100) - 1].as_secs_f64() * 1000.0
}
