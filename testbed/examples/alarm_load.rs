//! The Kafka clients of `cargo xtask bench alarms`, which does without librdkafka itself.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::raw::Raw;
use testbed::{Kafka, PATIENCE, now_ms, unique};

/// The last byte of a notification, for Active and NormalOnDelayed.
const ACTIVE: u8 = 0x10;
const ON_DELAYED: u8 = 0x06;

struct Load {
    kafka: Kafka,
    producer: ThreadedProducer<DefaultProducerContext>,
    schema: u32,
    inputs: String,
    outputs: String,
}

fn main() -> Result<()> {
    let (kafka, arguments) = (Kafka::shared(), Vec::from_iter(std::env::args().skip(1)));
    let [task, prefix, schema, count] = &arguments[..] else { bail!("run this through `cargo xtask bench alarms`") };
    let linger = if task == "flood" { "5" } else { "0" };
    let producer = kafka.config(&[("linger.ms", linger), ("queue.buffering.max.messages", "10000000")]).create()?;
    let (inputs, outputs) = (format!("{prefix}alarm-activations"), format!("{prefix}effective-notifications"));
    let load = Load { kafka, producer, schema: schema.parse()?, inputs, outputs };
    match &**task {
        "flood" => load.flood(count.parse()?),
        "steady" => load.steady(count.parse()?),
        _ => load.timers(count.parse()?),
    }
}

impl Load {
    fn send(&self, topic: &str, name: &str, is_active: bool) -> Result<()> {
        let value = [&[0][..], &self.schema.to_be_bytes(), &[if is_active { 0 } else { 8 }]].concat();
        let add = |headers: OwnedHeaders, key| headers.insert(Header { key, value: Some("bench") });
        let headers = ["user", "producer", "host"].into_iter().fold(OwnedHeaders::new(), add);
        Ok(self
            .producer
            .send(BaseRecord::to(topic).key(name).payload(&value).headers(headers))
            .map_err(|(error, _)| error)?)
    }

    /// Raises every alarm and clears it, twice. Prints the records a second that librdkafka writes to a topic that
    /// nobody reads, and then those that become effective, from the first send to the last output.
    fn flood(&self, alarms: usize) -> Result<()> {
        let (unread, count, mut raw) = (unique("unread"), 4 * alarms, Raw::connect(&self.kafka));
        self.kafka.create_topic(&unread, 1);
        let names = Vec::from_iter((0..alarms).map(|number| format!("alarm {number}")));
        let produce = |topic: &str| -> Result<Instant> {
            let start = Instant::now();
            (0..count).try_for_each(|number| {
                self.send(topic, &names[number % alarms], (number / alarms).is_multiple_of(2))
            })?;
            Ok(self.producer.flush(PATIENCE).map(|()| start)?)
        };
        produce(&unread)?;
        let alone = produce(&unread)?.elapsed();
        let (end, start) = (raw.list_offset(&self.outputs, 0, -1).1 + count as i64, produce(&self.inputs)?);
        testbed::wait_for("every output", || (raw.list_offset(&self.outputs, 0, -1).1 >= end).then_some(()));
        println!("{:.0} {:.0}", count as f64 / alone.as_secs_f64(), count as f64 / start.elapsed().as_secs_f64());
        Ok(())
    }

    fn reader(&self) -> Result<BaseConsumer> {
        let (consumer, mut end) = (self.kafka.consumer(&unique("reader"), &[]), TopicPartitionList::new());
        end.add_partition_offset(&self.outputs, 0, Offset::Offset(self.kafka.watermarks(&self.outputs, 0).1))?;
        consumer.assign(&end)?;
        consumer.poll(Duration::from_secs(1));
        Ok(consumer)
    }

    /// Raises so many alarms, one every `gap`, and gives each one's time of sending and of showing as active.
    fn raise(
        &self,
        kind: &str,
        count: usize,
        gap: Duration,
        mut also: impl FnMut(usize, &[u8]),
    ) -> Result<Vec<(i64, i64)>> {
        let (consumer, start) = (self.reader()?, Instant::now());
        std::thread::scope(|scope| {
            let send = |number: usize| {
                std::thread::sleep((gap * number as u32).saturating_sub(start.elapsed()));
                let sent_ms = now_ms();
                self.send(&self.inputs, &format!("{kind} {number}"), true).map(|()| sent_ms)
            };
            let (sending, mut shown, mut left) =
                (scope.spawn(move || (0..count).map(send).collect::<Result<Vec<_>>>()), vec![0; count], count);
            while left > 0 {
                let Some(message) = consumer.poll(PATIENCE).transpose()? else { bail!("no output came") };
                let number: usize = str::from_utf8(message.key().unwrap_or_default())?[kind.len() + 1..].parse()?;
                match message.payload().unwrap_or_default() {
                    [.., ACTIVE] => (shown[number], left) = (now_ms(), left - 1),
                    other => also(number, other),
                }
            }
            Ok(sending.join().expect("no panic")?.into_iter().zip(shown).collect())
        })
    }

    fn steady(&self, count: usize) -> Result<()> {
        let times = self.raise("alarm", count, Duration::from_millis(1), |_, _| ())?;
        print_spread(times.iter().map(|(sent, shown)| shown - sent).collect())
    }

    /// From each on-delay's own deadline, as its notification gives it, until a reader sees the alarm active.
    fn timers(&self, count: usize) -> Result<()> {
        let mut deadlines = vec![0; count];
        let times = self.raise("delayed", count, Duration::from_millis(17), |number, notification| {
            if let [.., 2, a, b, c, d, e, f, 0, 0, ON_DELAYED] = *notification {
                deadlines[number] =
                    [f, e, d, c, b, a].iter().fold(0, |sum, byte| sum << 7 | i64::from(byte & 0x7f)) >> 1;
            }
        })?;
        print_spread(times.iter().zip(deadlines).map(|((_, shown), deadline)| shown - deadline).collect())
    }
}

/// The median, the 99th percentile and the largest.
fn print_spread(mut times: Vec<i64>) -> Result<()> {
    times.sort();
    println!("{} {} {}", times[times.len() / 2], times[times.len() * 99 / 100], times[times.len() - 1]);
    Ok(())
}
