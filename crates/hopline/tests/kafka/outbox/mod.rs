//! The outbox relay, on real Postgres and real Kafka.

mod crashes;
mod debezium;
mod divergence;
mod failover;
mod layouts;
mod ledger;
mod order;
mod outages;
mod poison;
mod security;
mod setup;
mod soak;
mod tracing;

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;
use testbed::{Answer, Daemon, Database, Hopline, Kafka, PATIENCE, Postgres, Signal, unique, wait_for};

use self::ledger::Ledger;

const PARTITIONS: i32 = 3;

/// Makes a test of each mode from a function that takes the mode.
macro_rules! in_both_modes {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn poll() {
                super::$name("poll");
            }

            #[test]
            fn cdc() {
                super::$name("cdc");
            }
        }
    )+};
}
use in_both_modes;

/// A database and a topic of a test's own.
#[derive(Clone)]
struct Rig {
    db: Database,
    kafka: Kafka,
    topic: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Sent {
    partition: i32,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
    timestamp_ms: i64,
}

fn program() -> Hopline {
    Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}

fn relay_of(hopline: &Hopline) -> Daemon {
    Daemon::spawn(hopline, &["outbox", "run"])
}

/// With metrics and probes.
fn watched_relay_of(hopline: &Hopline) -> Daemon {
    Daemon::watched(hopline, &["outbox", "run"])
}

impl Rig {
    /// With the `hopline` layout set up.
    fn new(mode: &str) -> Rig {
        Rig::bare().set_up(mode)
    }

    fn bare() -> Rig {
        Rig::on(Postgres::shared(), Kafka::shared())
    }

    fn on(postgres: &Postgres, kafka: Kafka) -> Rig {
        Rig { db: postgres.new_database(), topic: kafka.spread_topic("events", PARTITIONS as usize), kafka }
    }

    fn set_up(self, mode: &str) -> Rig {
        self.outbox(&["init", "--mode", mode]).exits(0);
        self
    }

    fn hopline(&self) -> Hopline {
        program().with(&["--postgres", &self.db.url(), "-b", &self.kafka.bootstrap])
    }

    #[track_caller]
    fn outbox(&self, arguments: &[&str]) -> Answer {
        self.hopline().run(&[&["outbox"], arguments].concat())
    }

    fn spawn(&self, arguments: &[&str]) -> Daemon {
        relay_of(&self.hopline().with(arguments))
    }

    #[track_caller]
    fn lead(&self, arguments: &[&str]) -> Daemon {
        self.spawn(arguments).says("leading")
    }

    fn status(&self) -> Value {
        self.hopline().rows(&["outbox", "status"]).one().clone()
    }

    fn state(&self, column: &str) -> String {
        self.db.value(&format!("SELECT {column} FROM hopline_outbox_state"))
    }

    fn checkpoint_topic(&self) -> String {
        self.state("'hopline-outbox-' || id")
    }

    /// A statement that sends `value` under the key `k`.
    fn event(&self, value: &str) -> String {
        format!("SELECT hopline_send('{}', 'k', '{value}');", self.topic)
    }

    fn send(&self, values: &[&str]) {
        self.db.run(&String::from_iter(values.iter().map(|value| self.event(value))));
    }

    #[track_caller]
    fn await_empty(&self) {
        self.db.wait_until("NOT EXISTS (SELECT FROM hopline_outbox)");
    }

    /// Waits for so many committed records, and gives all that there are then.
    #[track_caller]
    fn read(&self, count: usize) -> Vec<Sent> {
        read(&self.kafka, &self.topic, count)
    }

    /// The topic comes to hold these values, and no others.
    #[track_caller]
    fn expect(&self, values: &[&str]) {
        assert_eq!(Vec::from_iter(self.read(values.len()).iter().map(|sent| text(&sent.value))), values);
    }
}

fn text(bytes: &Option<Vec<u8>>) -> String {
    bytes.as_deref().map_or("-".into(), String::from_utf8_lossy).into_owned()
}

impl Sent {
    fn header(&self, name: &str) -> String {
        text(&self.headers.iter().rfind(|header| header.0 == name).and_then(|header| header.1.clone()))
    }
}

/// By partition, and in each in order. It reads committed records, to the end of every partition.
#[track_caller]
fn read(kafka: &Kafka, topic: &str, count: usize) -> Vec<Sent> {
    let settings = [("enable.partition.eof", "true"), ("check.crcs", "true"), ("fetch.queue.backoff.ms", "10")];
    let consumer: BaseConsumer = kafka.consumer(&unique("reader"), &settings);
    let partitions = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions().len() as i32;
    let mut all = TopicPartitionList::new();
    all.add_partition_range(topic, 0, partitions - 1);
    all.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&all).unwrap();
    let (mut records, mut is_at_end) = (Vec::new(), vec![false; partitions as usize]);
    wait_for(&format!("{count} records in {topic}"), || {
        while let Some(polled) = consumer.poll(Duration::from_millis(100)) {
            match polled {
                Err(KafkaError::PartitionEOF(partition)) => is_at_end[partition as usize] = true,
                Err(_) => {}
                Ok(message) => {
                    is_at_end[message.partition() as usize] = false;
                    let headers = message.headers().into_iter().flat_map(Headers::iter);
                    records.push(Sent {
                        partition: message.partition(),
                        key: message.key().map(Vec::from),
                        value: message.payload().map(Vec::from),
                        headers: headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from))).collect(),
                        timestamp_ms: message.timestamp().to_millis().unwrap(),
                    });
                }
            }
        }
        (records.len() >= count && !is_at_end.contains(&false)).then_some(())
    });
    records.sort_by_key(|sent| sent.partition);
    records
}
