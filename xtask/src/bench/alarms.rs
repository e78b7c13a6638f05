//! `cargo xtask bench alarms`: the processor's rate, delay, timers and start.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use testbed::{Alarms, Hopline, Http, output};

use super::cost::Cost;
use super::rig::start_brokers;
use super::table::{head, row};
use crate::cargo::{self, Program};

const USUAL_ALARMS: u32 = 100_000;
const DELAYED: usize = 500;
const STEADY: usize = 20_000;

#[derive(clap::Args)]
pub struct Options {
    /// How many alarms are registered
    #[arg(long, default_value_t = USUAL_ALARMS, value_parser = clap::value_parser!(u32).range(STEADY as i64..))]
    alarms: u32,
    /// How many floods of activations are timed, after one that is not
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// A folder of JAWS files, on which to time a cold start
    #[arg(long, value_name = "DIR")]
    inventory: Option<String>,
    #[command(flatten)]
    program: Program,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.program.path()?;
    let (hopline, load) = (Hopline::new(program.to_str().context("a path in UTF-8")?), cargo::example("alarm_load")?);
    let cluster = start_brokers(1)?;
    let alarms = Alarms::new(&hopline, cluster.kafka(), "bench-");
    alarms.run(&["init"]).exits(0);
    let class = |name: &str, delay: &str| {
        let texts = format!(r#""rationale": "{0}", "correctiveaction": "{0}""#, "Some words. ".repeat(10));
        format!("{name}={{\"system\": \"s\", \"priority\": \"P3_MINOR\", \"ondelayseconds\": {delay}, {texts}}}\n")
    };
    alarms.import("actions", &(class("alarm", "null") + &class("delayed", "1"))).exits(0);
    let alarm = |(class, number)| {
        let source = format!(r#"{{"EPICSSource": {{"pv": "PV:{number}"}}}}"#);
        format!("{class} {number}={{\"action\": \"{class}\", \"location\": [\"Hall\"], \"source\": {source}}}\n")
    };
    let all = [("alarm", options.alarms as usize), ("delayed", DELAYED)].into_iter();
    alarms
        .import(
            "alarms",
            &String::from_iter(all.flat_map(|(class, count)| (0..count).map(move |n| (class, n))).map(alarm)),
        )
        .exits(0);

    let processor = alarms.processor().says("leading");
    let subject = format!("{}/subjects/bench-alarm-activations-value/versions/latest", alarms.registry_url);
    let schema = Http::default().get(&subject).json()["id"].to_string();
    let measure = |task: &str, count: usize| -> Result<Vec<f64>> {
        let answer = output(
            Command::new(&load).args([task, "bench-", &schema, &count.to_string()]).envs(cluster.kafka().variables()),
        )?;
        eprint!("{task}: {answer}");
        Ok(answer.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    };
    // Warms the broker up.
    measure("flood", options.alarms.min(USUAL_ALARMS) as usize)?;
    let floods = (0..options.rounds).map(|_| measure("flood", options.alarms as usize));
    let mut floods = floods.collect::<Result<Vec<_>>>()?;
    floods.sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
    let (flood, steady, timers) = (&floods[floods.len() / 2], measure("steady", STEADY)?, measure("timers", DELAYED)?);
    let peak = Cost::so_far(processor.id(), Instant::now())?.peak_bytes;
    processor.kill();
    let start = Instant::now();
    alarms.processor().says("leading").stop().exits(0);
    let restart = start.elapsed();

    head();
    let (size, spread) = (
        |bytes| ByteSize(bytes).display().si().to_string(),
        |ms: &[f64]| format!("p50 {} ms, p99 {} ms, most {} ms", ms[0], ms[1], ms[2]),
    );
    let result = format!("{}/s, 1/{:.1} of librdkafka's {}/s", flood[1], flood[0] / flood[1], flood[0]);
    row("Activations", result, Some(("1/20", flood[1] * 20.0 >= flood[0])));
    row("Activation to effective state, at 1,000/s", spread(&steady), Some(("p99 100 ms", steady[1] < 100.0)));
    row("Timer's deadline to effective state", spread(&timers), Some(("50 ms", timers[2] <= 50.0)));
    row(&format!("Peak memory, {} alarms", options.alarms), size(peak), None);
    row("At work again after kill -9", format!("{restart:.1?}"), Some(("20 s", restart.as_secs() < 20)));
    if let Some(inventory) = &options.inventory {
        let cold = Alarms::new(&hopline, cluster.kafka(), "cold-");
        cold.run(&["init"]).exits(0);
        cold.run(&["import", inventory]).exits(0);
        let start = Instant::now();
        let processor = cold.processor().says("leading");
        let cost = Cost::so_far(processor.id(), start)?;
        row(
            "Cold start on the inventory",
            format!("{:.1} s", cost.wall_seconds),
            Some(("5 s", cost.wall_seconds < 5.0)),
        );
        row("Its peak memory", size(cost.peak_bytes), Some(("200 MB", cost.peak_bytes < 200_000_000)));
    }
    Ok(())
}
