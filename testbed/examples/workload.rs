//! The chores that need librdkafka. `cargo xtask` builds and runs this, and so does without it itself.

use std::fs;

use anyhow::{Result, bail};
use hopline_isotope::format::MARKER_TOPIC;
use testbed::orders::{Fate, Orders, PARTITIONS, TOPICS};
use testbed::{Cluster, Kafka, Load, Record, Scope, now_ms};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["sample"] => sample(),
        ["load", traces] => {
            Load { traces: traces.parse()? }.write(&Kafka::shared());
            Ok(())
        }
        ["probe", prefix] => probe(prefix),
        _ => bail!("run this through `cargo xtask sample` or `cargo xtask bench`"),
    }
}

/// Creates `placed` under `prefix`, and starts a trace there for each key on stdin.
fn probe(prefix: &str) -> Result<()> {
    let scope = Scope::with_prefix(Kafka::shared(), prefix);
    scope.create(&["placed"], 1, &[]);
    let intake = scope.service("intake");
    for (order, key) in std::io::stdin().lines().enumerate() {
        intake.send(Record { key: key?.into(), ..Record::order(order, "placed", 0, now_ms()) });
    }
    Ok(())
}

/// Runs the orders pipeline on a broker of its own, and copies that broker's segments to `samples/orders`.
fn sample() -> Result<()> {
    let cluster = Cluster::start(1)?;
    let kafka = cluster.kafka();
    let scope = Scope::with_prefix(kafka.clone(), "").with_markers();
    scope.create(&TOPICS, PARTITIONS, &[]);
    let mut orders = Orders::start(&scope, true);
    let start_ms = now_ms() - 600_000;
    for order in 1..=46 {
        let fate = match order {
            7 | 19 => Fate::Dropped,
            10 => Fate::Duplicated,
            12 => Fate::DeadLettered,
            15 => Fate::Retried,
            22 => Fate::Aborted,
            26 => Fate::Hung,
            29 => Fate::HeldBack,
            _ => Fate::Healthy,
        };
        // The hung transaction blocks partition 2. Later orders avoid it, so that it holds back only one.
        let partition = if order <= 29 { order % 3 } else { order % 2 };
        orders.place(order as usize, partition, start_ms + i64::from(order * 4700 + order * order * 37 % 1900), fate);
    }
    orders.settle();
    scope.flush_markers();

    let folder = testbed::workspace_dir().join("samples/orders");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let partitions = TOPICS.into_iter().flat_map(|topic| (0..PARTITIONS).map(move |partition| (topic, partition)));
    for (topic, partition) in partitions.chain([(MARKER_TOPIC, 0)]) {
        let segment = format!("{topic}-{partition}/{:020}.log", 0);
        fs::create_dir_all(folder.join(format!("{topic}-{partition}")))?;
        fs::copy(kafka.log_dir(1).join(&segment), folder.join(&segment))?;
    }
    eprintln!("wrote {}", folder.display());
    Ok(())
}
