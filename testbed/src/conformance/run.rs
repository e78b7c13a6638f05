//! A scenario's tools: one client, one raw connection, and the transcript.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut, Range};

use super::Transcript;
use crate::drivers::{Command, Driver, Id, Library, Message};
use crate::raw::Raw;
use crate::{Kafka, now_ms, unique};

pub struct Run {
    pub kafka: Kafka,
    pub raw: Raw,
    pub transcript: Transcript,
    driver: Driver,
}

impl Deref for Run {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        &self.driver
    }
}

impl DerefMut for Run {
    fn deref_mut(&mut self) -> &mut Driver {
        &mut self.driver
    }
}

impl Run {
    pub fn new(kafka: &Kafka, library: Library) -> Run {
        let (raw, driver) = (Raw::connect(kafka), Driver::start(library, kafka));
        Run { kafka: kafka.clone(), raw, transcript: Transcript::default(), driver }
    }

    pub fn see<T: Debug>(&mut self, what: &str, seen: T, expected: T) {
        self.transcript.see(what, seen, expected);
    }

    pub fn see_refused(&mut self, what: &str, command: Command, error: &str) {
        let answer = self.call(&command);
        self.see(what, answer, Err(error.to_owned()));
    }

    pub fn topic(&mut self) -> String {
        self.raw.new_topic(1)
    }

    /// Sends a record for each of `offsets`, with that offset for its value, and expects it to land there.
    pub fn send(&mut self, id: Id, topic: &str, offsets: Range<i64>) {
        let plain = |n: i64| Message { timestamp: now_ms(), value: Some(n.to_string()), ..Message::default() };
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
