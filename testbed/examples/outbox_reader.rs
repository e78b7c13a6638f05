//! The Kafka clients of `cargo xtask bench outbox`, which does without librdkafka itself.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::raw::Raw;
use testbed::{Database, Kafka, PATIENCE, unique, wait_for};

const PARTITIONS: i32 = 6;

fn main() -> Result<()> {
    let (kafka, arguments) = (Kafka::shared(), Vec::from_iter(std::env::args().skip(1)));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["create", topic] => {
            kafka.create_topics(&[topic], PARTITIONS, &[("message.timestamp.type", "LogAppendTime")]);
            Ok(())
        }
        ["drain", topic, rows] => drain(&kafka, topic, rows.parse()?),
        ["latency", topic, address, name, statement, rate, seconds] => {
            let database = Database { address: address.to_owned(), name: name.to_owned() };
            latency(&kafka, topic, &database, statement, rate.parse()?, seconds.parse()?)
        }
        _ => bail!("run this through `cargo xtask bench outbox`"),
    }
}

fn reader(kafka: &Kafka, topic: &str) -> Result<BaseConsumer> {
    let consumer = kafka.consumer(&unique("reader"), &[("fetch.queue.backoff.ms", "10")]);
    let mut all = TopicPartitionList::new();
    all.add_partition_range(topic, 0, PARTITIONS - 1);
    all.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&all)?;
    Ok(consumer)
}

/// Prints the milliseconds from the first append to the last commit. It reads only afterwards, to take no core.
fn drain(kafka: &Kafka, topic: &str, rows: i64) -> Result<()> {
    let (mut raw, mut before) = (Raw::connect(kafka), 0);
    wait_for("the backlog to drain", || {
        std::thread::sleep(Duration::from_secs(1));
        let end: i64 = (0..PARTITIONS).map(|partition| raw.list_offset(topic, partition, -1).1).sum();
        (std::mem::replace(&mut before, end) == end && end > rows).then_some(())
    });
    let (consumer, mut count, mut first, mut last) = (reader(kafka, topic)?, 0, i64::MAX, 0);
    while let Some(message) = consumer.poll(if count < rows { PATIENCE } else { Duration::from_millis(200) }) {
        let time = message?.timestamp().to_millis().unwrap_or_default();
        (count, first, last) = (count + 1, first.min(time), last.max(time));
    }
    ensure!(count == rows, "{topic} has {count} records in place of {rows}");
    let end = raw.list_offset(topic, 0, -1).1;
    let marker = raw.fetch(topic, end - 1, true).records.unwrap_or_default();
    println!("{}", hopline_wire::Batch::parse(&marker)?.max_timestamp().max(last) - first);
    Ok(())
}

/// Commits a row at a time, with its number as the key `$1`. Prints the median and the 99th percentile of the
/// microseconds from each commit to its reader, leaving out the first fifth.
fn latency(kafka: &Kafka, topic: &str, database: &Database, statement: &str, rate: u32, seconds: u32) -> Result<()> {
    let (consumer, mut client, count) = (reader(kafka, topic)?, database.connect()?, rate * seconds);
    let (statement, start) = (client.prepare(statement)?, Instant::now());
    let writer = std::thread::spawn(move || {
        let commit = |number: u32| {
            std::thread::sleep((Duration::from_secs(number.into()) / rate).saturating_sub(start.elapsed()));
            client.execute(&statement, &[&number.to_string()]).map(|_| Instant::now())
        };
        (0..count).map(commit).collect::<Result<Vec<_>, _>>()
    });
    let mut arrivals = Vec::new();
    while arrivals.len() < count as usize {
        let Some(message) = consumer.poll(PATIENCE) else { bail!("no record came") };
        arrivals.push((Instant::now(), str::from_utf8(message?.key().unwrap_or_default())?.parse::<usize>()?));
    }
    let commits = writer.join().expect("no panic")?;
    let later = arrivals.iter().filter(|(_, number)| *number >= commits.len() / 5);
    let mut waits = Vec::from_iter(later.map(|(time, number)| time.duration_since(commits[*number]).as_micros()));
    waits.sort();
    println!("{} {}", waits[waits.len() / 2], waits[waits.len() * 99 / 100]);
    Ok(())
}
