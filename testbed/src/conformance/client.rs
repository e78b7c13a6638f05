//! What the suite asks of a Kafka client, and the two clients that are programs of their own.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::librdkafka::Librdkafka;
use crate::{Kafka, PATIENCE, java, python, workspace_dir};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Librdkafka,
    Java,
    Python,
}

/// Names a producer or a consumer.
pub type Id = usize;
pub type Settings<'a> = BTreeMap<&'a str, &'a str>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub timestamp: i64,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
}

/// A topic stands for its partition 0, except in `CreateTopic` and `Subscribe`.
#[derive(Debug, Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Command<'a> {
    CreateTopic {
        topic: &'a str,
        partitions: i32,
    },
    /// With a `transactional.id`, it is then ready to begin.
    Producer {
        id: Id,
        settings: Settings<'a>,
    },
    Begin {
        id: Id,
    },
    Commit {
        id: Id,
    },
    Abort {
        id: Id,
    },
    /// Gives the acknowledged offsets.
    Send {
        id: Id,
        topic: &'a str,
        records: &'a [Message],
    },
    SendOffset {
        id: Id,
        consumer: Id,
        topic: &'a str,
        offset: i64,
    },
    Consumer {
        id: Id,
        settings: Settings<'a>,
    },
    /// Gives every `(offset, message)` that the consumer may see, and its end offset.
    Read {
        id: Id,
        topic: &'a str,
    },
    Subscribe {
        id: Id,
        topic: &'a str,
    },
    /// Gives the `(offset, message)`s of one short poll, and the partitions that the member holds.
    Poll {
        id: Id,
    },
    CommitOffset {
        id: Id,
        topic: &'a str,
        offset: i64,
    },
    Committed {
        id: Id,
        topic: &'a str,
    },
    OffsetAt {
        id: Id,
        topic: &'a str,
        timestamp: i64,
    },
    Close {
        id: Id,
    },
    /// Only for Java, as is `DescribeGroup`.
    DescribeTransaction {
        name: &'a str,
        topic: &'a str,
    },
    DescribeGroup {
        name: &'a str,
    },
}

pub trait Client {
    /// The errors that scenarios expect are `fenced` and `exists`. Any other is in the client's own words.
    fn call(&mut self, command: &Command) -> Result<Value, String>;
}

impl Library {
    pub(super) fn start(self, kafka: &Kafka) -> Box<dyn Client> {
        let (interpreter, source) = match self {
            Library::Librdkafka => return Box::new(Librdkafka::new(kafka)),
            Library::Java => (java(), "Driver.java"),
            Library::Python => (python(), "driver.py"),
        };
        let mut command = interpreter.unwrap_or_else(|error| panic!("{error:#}"));
        command.arg(workspace_dir().join("testbed/drivers").join(source)).arg(&kafka.bootstrap);
        let log = tempfile::NamedTempFile::new().expect("a temporary file");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen().expect("a temporary file"));
        let mut child = command.spawn().expect("the driver starts");
        let (sender, answers) = channel();
        let lines = BufReader::new(child.stdout.take().expect("its output")).lines();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Box::new(Driver { child, answers, log })
    }
}

/// A program that takes a command on each line, and ends when its input does.
struct Driver {
    child: Child,
    answers: Receiver<String>,
    log: tempfile::NamedTempFile,
}

impl Client for Driver {
    fn call(&mut self, command: &Command) -> Result<Value, String> {
        let line = serde_json::to_string(command).expect("JSON");
        let sent = writeln!(self.child.stdin.as_ref().expect("its input"), "{line}");
        let Some(answer) = sent.ok().and_then(|()| self.answers.recv_timeout(PATIENCE).ok()) else {
            // A late answer must not pass for that of the next command.
            let _ = self.child.kill();
            panic!("no answer to {line}:\n{}", std::fs::read_to_string(&self.log).unwrap_or_default());
        };
        serde_json::from_str(&answer).unwrap_or_else(|_| panic!("not an answer: {answer}"))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
