//! Kafka's client libraries behind one set of commands, so that a scenario is written once.

mod command;
mod librdkafka;
mod program;
pub(crate) mod toolchains;

use command::Client;
pub use command::{Command, Id, Message, Settings};
use librdkafka::Librdkafka;
use program::Program;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Kafka, java, python, workspace_dir};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Librdkafka,
    Java,
    Python,
    Sarama,
    FranzGo,
    KafkaJs,
}

/// A library, and the producers and consumers that were made with it.
pub struct Driver {
    pub library: Library,
    /// Where new producers and consumers connect.
    pub bootstrap: String,
    client: Box<dyn Client>,
    last_id: Id,
}

impl Driver {
    pub fn start(library: Library, kafka: &Kafka) -> Driver {
        let program = |command: anyhow::Result<std::process::Command>, source: Option<&str>| {
            let mut command = command.unwrap_or_else(|error| panic!("{error:#}"));
            command.args(source.map(|source| workspace_dir().join("testbed/drivers").join(source)));
            Box::new(Program::start(command.arg(&kafka.bootstrap)))
        };
        let client: Box<dyn Client> = match library {
            Library::Librdkafka => Box::new(Librdkafka::new(kafka)),
            Library::Java => program(java(), Some("Driver.java")),
            Library::Python => program(python(), Some("driver.py")),
            Library::Sarama => program(toolchains::go("sarama"), None),
            Library::FranzGo => program(toolchains::go("franz"), None),
            Library::KafkaJs => program(toolchains::node(), Some("driver.js")),
        };
        Driver { library, bootstrap: kafka.bootstrap.clone(), client, last_id: 0 }
    }

    /// The errors that scenarios expect are `fenced` and `exists`. Any other is in the client's own words.
    pub fn call(&mut self, command: &Command) -> Result<Value, String> {
        self.client.call(command)
    }

    #[track_caller]
    pub fn ask<T: DeserializeOwned>(&mut self, command: Command) -> T {
        match self.call(&command) {
            Ok(answer) => serde_json::from_value(answer).expect("an answer of the right shape"),
            Err(error) => panic!("{:?}, {:.500}: {error}", self.library, format!("{command:?}")),
        }
    }

    #[track_caller]
    pub fn tell(&mut self, command: Command) {
        self.ask(command)
    }

    /// An idempotent producer.
    #[track_caller]
    pub fn producer(&mut self, settings: &[(&str, &str)]) -> Id {
        let (id, bootstrap) = self.next_client();
        let usual = [("bootstrap.servers", &*bootstrap), ("enable.idempotence", "true"), ("linger.ms", "20")];
        self.tell(Command::Producer { id, settings: Settings::from_iter([&usual, settings].concat()) });
        id
    }

    /// A producer whose transactions do not time out during a test.
    #[track_caller]
    pub fn transactional(&mut self, name: &str) -> Id {
        self.producer(&[("transactional.id", name), ("transaction.timeout.ms", "600000")])
    }

    pub fn consumer(&mut self, group: &str, isolation: &str) -> Id {
        self.consumer_with(group, &[("isolation.level", isolation)])
    }

    /// A consumer that starts at the beginning and commits only when told to.
    pub fn consumer_with(&mut self, group: &str, further: &[(&str, &str)]) -> Id {
        let (id, bootstrap) = self.next_client();
        let wait = if self.library == Library::Librdkafka { "fetch.wait.max.ms" } else { "fetch.max.wait.ms" };
        let mut settings = Settings::from([
            ("bootstrap.servers", &*bootstrap),
            ("client.id", "suite"),
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            ("check.crcs", "true"),
            (wait, "20"),
        ]);
        // In the newer group protocol, the broker sets the pace.
        if !further.contains(&("group.protocol", "consumer")) {
            settings.insert("heartbeat.interval.ms", "200");
        }
        settings.extend(further.iter().copied());
        self.tell(Command::Consumer { id, settings });
        id
    }

    /// The `(offset, message)`s of one short poll, and the partitions that the member holds.
    #[track_caller]
    pub fn poll(&mut self, id: Id) -> (Vec<(i64, Message)>, Vec<i32>) {
        self.ask(Command::Poll { id })
    }

    pub fn close(&mut self, ids: &[Id]) {
        ids.iter().for_each(|&id| self.tell(Command::Close { id }));
    }

    fn next_client(&mut self) -> (Id, String) {
        self.last_id += 1;
        (self.last_id, self.bootstrap.clone())
    }
}
