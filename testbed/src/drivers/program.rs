//! The clients that are programs of their own, in `testbed/drivers`.

use std::io::{BufRead, BufReader, Write};
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::Value;

use super::command::{Client, Command};
use crate::PATIENCE;

/// A program that takes a command on each line, and ends when its input does.
pub struct Program {
    child: Child,
    answers: Receiver<String>,
    log: tempfile::NamedTempFile,
}

impl Program {
    pub fn start(command: &mut process::Command) -> Program {
        let log = tempfile::NamedTempFile::new().expect("a temporary file");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen().expect("a temporary file"));
        let mut child = command.spawn().expect("the driver starts");
        let (sender, answers) = channel();
        let lines = BufReader::new(child.stdout.take().expect("its output")).lines();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Program { child, answers, log }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Client for Program {
    fn call(&mut self, command: &Command) -> Result<Value, String> {
        let line = serde_json::to_string(command).expect("JSON");
        let sent = writeln!(self.child.stdin.as_ref().expect("its input"), "{line}");
        let Some(answer) = sent.ok().and_then(|()| self.answers.recv_timeout(PATIENCE).ok()) else {
            // A late answer must not pass for that of the next command.
            let _ = self.child.kill();
            panic!("no answer to {line:.500}");
        };
        serde_json::from_str(&answer).unwrap_or_else(|_| panic!("not an answer: {answer}"))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the driver wrote:\n{}", self.log());
        }
    }
}
