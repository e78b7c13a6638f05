//! `cargo xtask bench gateway`.

mod load;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed::{Cluster, Gateway, Hopline, Kafka, View, unique};

use self::load::{Load, Pass};
use super::cost::Cost;
use super::rig::start_brokers;
use super::table;
use crate::cargo::Program;

const IDLE_FOR: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Records of 1 kB in each run
    #[arg(long, default_value_t = 500_000, value_parser = clap::value_parser!(u64).range(1..))]
    records: u64,
    /// Runs of each way, after one to warm up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Measure the mirror view, in place of the single one
    #[arg(long)]
    mirror: bool,
    /// Another proxy to measure, in front of the cluster of `cargo xtask kafka`
    #[arg(long, value_name = "ADDRESS", requires = "peer_pid")]
    peer: Option<String>,
    /// Its process id, for its CPU time and memory
    #[arg(long, value_name = "PID", requires = "peer")]
    peer_pid: Option<u32>,
    #[command(flatten)]
    program: Program,
}

/// A way to the brokers, and what was measured on it.
struct Way {
    name: &'static str,
    address: String,
    process_id: Option<u32>,
    /// One for each of [`MEASURES`].
    targets: Option<[f64; 6]>,
    passes: Vec<Pass>,
    ack_ms: f64,
    poll_ms: f64,
}

/// Each with its decimals, and whether more is better.
const MEASURES: [(&str, usize, bool); 6] = [
    ("produce rate, of direct", 2, true),
    ("consume rate, of direct", 2, true),
    ("CPU, of the brokers'", 2, false),
    ("ms added to an acknowledgement", 2, false),
    ("ms added to a record that ends an idle poll", 2, false),
    ("peak MB", 0, false),
];

impl Way {
    fn new(name: &'static str, address: &str, process_id: Option<u32>, targets: Option<[f64; 6]>) -> Way {
        Way { name, address: address.to_owned(), process_id, targets, passes: Vec::new(), ack_ms: 0.0, poll_ms: 0.0 }
    }

    fn median(&self, of: fn(&Pass) -> f64) -> f64 {
        let mut values = Vec::from_iter(self.passes.iter().map(of));
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }

    fn results(&self, direct: &Way, process_id: u32) -> Result<[f64; 6]> {
        let rate = |seconds| direct.median(seconds) / self.median(seconds);
        Ok([
            rate(|pass| pass.produce_seconds),
            rate(|pass| pass.consume_seconds),
            self.median(|pass| pass.proxy_cpu_seconds / pass.broker_cpu_seconds),
            self.ack_ms - direct.ack_ms,
            self.poll_ms - direct.poll_ms,
            Cost::so_far(process_id, Instant::now())?.peak_bytes as f64 / 1e6,
        ])
    }
}

pub fn run(options: &Options) -> Result<()> {
    testbed::require("kcat", "kcat", "kcat")?;
    let running = Kafka::from_env();
    ensure!(
        options.peer.is_none() || running.is_some(),
        "a peer needs a cluster to stand in front of: run `cargo xtask kafka`, and export the variables that it prints"
    );
    let hopline = Hopline::new(&options.program.path()?.to_string_lossy());
    let cluster = running.is_none().then(|| start_brokers(3)).transpose()?;
    let kafka = running.as_ref().or(cluster.as_ref().map(Cluster::kafka)).context("no cluster")?;

    let view = if options.mirror { View::Mirror } else { View::Single };
    hopline.run(&["gateway", "init", "-b", &kafka.bootstrap]).exits(0);
    let (plain, traced) =
        (Gateway::start(&hopline, kafka, view), Gateway::start(&hopline.with(&["--trace"]), kafka, view));
    let mut ways = vec![
        Way::new("direct", &kafka.bootstrap, None, None),
        Way::new("plain", plain.address(), Some(plain.id()), Some([0.85, 0.75, 0.2, 0.35, 5.0, 24.0])),
        Way::new("--trace", traced.address(), Some(traced.id()), Some([0.5, 0.25, 0.8, 0.45, 5.0, 100.0])),
    ];
    ways.extend(options.peer.iter().map(|peer| Way::new("peer", peer, options.peer_pid, None)));

    let load = Load::new(kafka, options.records)?;
    for run in 0..=options.runs {
        let topics = Vec::from_iter(ways.iter().map(|_| unique("bench")));
        load.java("create", &topics)?;
        // Whoever comes first finds the page cache in another state, so they take turns at that.
        for place in (0..ways.len()).map(|step| (step + usize::from(run)) % topics.len()) {
            let way = &mut ways[place];
            let pass = load.pass(&way.address, &topics[place], way.process_id)?;
            eprintln!("run {run}, {}: {pass:.2?}", way.name);
            way.passes.extend((run > 0).then_some(pass));
        }
        load.java("delete", &topics)?;
    }
    let topic = [unique("bench")];
    load.java("create", &topic)?;
    let addresses = ways.iter().map(|way| way.address.clone());
    let medians = load.java("latency", &Vec::from_iter(topic.iter().cloned().chain(addresses)))?;
    for (way, line) in ways.iter_mut().zip(medians.lines()) {
        let (ack, poll) = line.split_once(' ').context("two medians")?;
        (way.ack_ms, way.poll_ms) = (ack.parse()?, poll.parse()?);
    }
    let idle_rate = idle_requests_per_second(&load, &plain, &topic[0])?;
    load.java("delete", &topic)?;

    print_ways(&ways, options.records)?;
    table::row(
        "plain: upstream requests a second when idle",
        format!("{idle_rate:.1}"),
        Some(("12", idle_rate <= 12.0)),
    );
    for (what, metric, outcome) in
        [("records stamped", "trace_records", "started"), ("markers written", "markers", "written")]
    {
        let count = |labels: &[&str]| traced.metric(&format!("hopline_gateway_{metric}_total"), labels);
        let percent = 100.0 * count(&[&format!(r#"outcome="{outcome}""#)]) / count(&[]);
        table::row(&format!("--trace: {what}, %"), format!("{percent:.1}"), None);
    }
    Ok(())
}

fn idle_requests_per_second(load: &Load, gateway: &Gateway, topic: &str) -> Result<f64> {
    let requests = |labels: &[&str]| gateway.metric("hopline_gateway_upstream_requests_total", labels);
    let fetches = requests(&[r#"api="Fetch""#]);
    let _consumer = load.idle_consumer(gateway.address(), topic)?;
    testbed::wait_for("the consumer to settle", || (requests(&[r#"api="Fetch""#]) > fetches + 12.0).then_some(()));
    let before = requests(&[]);
    std::thread::sleep(IDLE_FOR);
    Ok((requests(&[]) - before) / IDLE_FOR.as_secs_f64())
}

fn print_ways(ways: &[Way], records: u64) -> Result<()> {
    println!("\n| Way | Produce MB/s | Consume MB/s | Brokers' CPU s | Proxy's CPU s | Ack ms | Idle poll ms |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for way in ways {
        let rate = |seconds| records as f64 / 1000.0 / way.median(seconds);
        let (produce, consume) = (rate(|pass| pass.produce_seconds), rate(|pass| pass.consume_seconds));
        let (brokers, proxy) = (way.median(|pass| pass.broker_cpu_seconds), way.median(|pass| pass.proxy_cpu_seconds));
        let Way { name, ack_ms, poll_ms, .. } = way;
        println!("| {name} | {produce:.0} | {consume:.0} | {brokers:.2} | {proxy:.2} | {ack_ms:.2} | {poll_ms:.2} |");
    }
    println!();
    table::head();
    for way in ways {
        let Some(process_id) = way.process_id else { continue };
        for (place, result) in way.results(&ways[0], process_id)?.into_iter().enumerate() {
            let (measure, decimals, is_floor) = MEASURES[place];
            let target = way.targets.map(|targets| targets[place]);
            let target =
                target.map(|bound| (bound.to_string(), if is_floor { result >= bound } else { result <= bound }));
            let target = target.as_ref().map(|(bound, is_met)| (bound.as_str(), *is_met));
            table::row(&format!("{}: {measure}", way.name), format!("{result:.decimals$}"), target);
        }
    }
    Ok(())
}
