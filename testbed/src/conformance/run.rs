//! A scenario's tools: one client, one raw connection, and the transcript.

use std::fmt::Debug;
use std::ops::Range;

use serde::de::DeserializeOwned;

use super::Transcript;
use super::client::{Client, Command, Id, Library, Message, Settings};
use crate::raw::Raw;
use crate::{Kafka, now_ms, unique};

pub struct Run {
    pub kafka: Kafka,
    pub library: Library,
    pub raw: Raw,
    pub transcript: Transcript,
    client: Box<dyn Client>,
    last_id: Id,
}

impl Run {
    pub fn new(kafka: &Kafka, library: Library) -> Run {
        let (raw, client) = (Raw::connect(kafka), library.start(kafka));
        Run { kafka: kafka.clone(), library, raw, transcript: Transcript::default(), client, last_id: 0 }
    }

    pub fn see<T: Debug>(&mut self, what: &str, seen: T, expected: T) {
        self.transcript.see(what, seen, expected);
    }

    #[track_caller]
    pub fn ask<T: DeserializeOwned>(&mut self, command: Command) -> T {
        let answer = self.client.call(&command).unwrap_or_else(|error| panic!("{command:?}: {error}"));
        serde_json::from_value(answer).expect("an answer of the right shape")
    }

    #[track_caller]
    pub fn tell(&mut self, command: Command) {
        self.ask(command)
    }

    pub fn see_refused(&mut self, what: &str, command: Command, error: &str) {
        let answer = self.client.call(&command);
        self.see(what, answer, Err(error.to_owned()));
    }

    pub fn topic(&mut self) -> String {
        self.raw.new_topic(1)
    }

    pub fn producer(&mut self, settings: &[(&str, &str)]) -> Id {
        let (id, bootstrap) = self.next_client();
        let usual = [("bootstrap.servers", &*bootstrap), ("enable.idempotence", "true"), ("linger.ms", "20")];
        self.tell(Command::Producer { id, settings: Settings::from_iter([&usual, settings].concat()) });
        id
    }

    /// A producer whose transactions do not time out during a test.
    pub fn transactional(&mut self, name: &str) -> Id {
        self.producer(&[("transactional.id", name), ("transaction.timeout.ms", "600000")])
    }

    pub fn consumer(&mut self, group: &str, isolation: &str) -> Id {
        let (id, bootstrap) = self.next_client();
        let wait = if self.library == Library::Librdkafka { "fetch.wait.max.ms" } else { "fetch.max.wait.ms" };
        let settings = Settings::from([
            ("bootstrap.servers", &*bootstrap),
            ("client.id", "suite"),
            ("group.id", group),
            ("isolation.level", isolation),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            ("check.crcs", "true"),
            ("heartbeat.interval.ms", "200"),
            (wait, "20"),
        ]);
        self.tell(Command::Consumer { id, settings });
        id
    }

    fn next_client(&mut self) -> (Id, String) {
        self.last_id += 1;
        (self.last_id, self.kafka.bootstrap.clone())
    }

    pub fn close(&mut self, ids: &[Id]) {
        ids.iter().for_each(|&id| self.tell(Command::Close { id }));
    }

    /// Sends a record for each of `offsets`, with that offset for its value, and expects it to land there.
    pub fn send(&mut self, id: Id, topic: &str, offsets: Range<i64>) {
        let plain = |n: i64| Message { timestamp: now_ms(), key: None, value: Some(n.to_string()), headers: vec![] };
        let records = Vec::from_iter(offsets.clone().map(plain));
        let acknowledged = self.ask(Command::Send { id, topic, records: &records });
        self.see("acknowledged offsets", acknowledged, Vec::from_iter(offsets));
    }

    pub fn begin_and_send(&mut self, id: Id, topic: &str, offsets: Range<i64>) {
        self.tell(Command::Begin { id });
        self.send(id, topic, offsets);
    }

    /// Commits or aborts, and waits for the markers, which Kafka writes after it has answered.
    pub fn end(&mut self, name: &str, command: Command) {
        self.tell(command);
        self.raw.settled(name);
    }

    pub fn read(&mut self, topic: &str, isolation: &str) -> (Vec<(i64, Message)>, i64) {
        let id = self.consumer(&unique("reader"), isolation);
        let read = self.ask(Command::Read { id, topic });
        self.close(&[id]);
        read
    }

    /// Expects the partition as [`Raw::log`] gives it, and what the client reads at each isolation level.
    pub fn see_partition(&mut self, topic: &str, log: &str, committed: &str, uncommitted: &str) {
        let seen = self.raw.log(topic);
        self.see("log", &*seen, log);
        for (isolation, expected) in [("read_committed", committed), ("read_uncommitted", uncommitted)] {
            let (records, end) = self.read(topic, isolation);
            let moved = records.iter().filter(|(offset, message)| message.value != Some(offset.to_string()));
            self.see("records at another's offset", moved.count(), 0);
            let offsets = Vec::from_iter(records.iter().map(|(offset, _)| *offset));
            let runs = offsets.chunk_by(|a, b| a + 1 == *b).map(|run| format!("{}-{} ", run[0], run[run.len() - 1]));
            self.see(isolation, &*format!("{}end {end}", String::from_iter(runs)), expected);
        }
    }
}
