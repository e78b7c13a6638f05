//! `hopline broker`, run as a user would run it.

use std::path::PathBuf;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Answer, Hopline, Kafka, Process, wait_for};

/// The embedded broker and its data directory. Both go when this is dropped, and a failing test then shows the log.
pub struct Embedded {
    hopline: Hopline,
    kafka: Kafka,
    process: Option<Process>,
    _dir: TempDir,
}

impl Embedded {
    /// Starts it on a free loopback port and an empty directory, and waits until it listens.
    #[track_caller]
    pub fn start(hopline: &Hopline) -> Embedded {
        let dir = tempfile::Builder::new().prefix("hopline-broker-").tempdir().expect("a temporary directory");
        let kafka = Kafka { bootstrap: "127.0.0.1:0".to_owned(), dir: dir.path().to_owned() };
        let hopline = hopline.with(&["--data-dir", &kafka.log_dir(1).to_string_lossy()]);
        let mut broker = Embedded { hopline, kafka, process: None, _dir: dir };
        broker.restart();
        broker
    }

    pub fn kafka(&self) -> &Kafka {
        &self.kafka
    }

    pub fn data_dir(&self) -> PathBuf {
        self.kafka.log_dir(1)
    }

    /// Starts again on the same directory and port, so that clients find it. The last broker must have ended.
    #[track_caller]
    pub fn restart(&mut self) {
        assert!(self.process.is_none(), "the last broker is still running");
        let command = self.hopline.command(&["broker", "--listen", &self.kafka.bootstrap]);
        let process = self.process.insert(Process::spawn(&command, &self.kafka.broker_log(1)).expect("hopline starts"));
        self.kafka.bootstrap = wait_for("`listening on`", || {
            process.check_running().expect("hopline broker starts");
            let log = process.log().expect("its log");
            let (line, _) = log.split_once("listening on ")?.1.split_once('\n')?;
            line.split_whitespace().next().map(str::to_owned)
        });
    }

    /// Runs a further broker on this directory until it ends by itself, as one that is refused does.
    #[track_caller]
    pub fn attempt(&self) -> Answer {
        self.hopline.run(&["broker", "--listen", "127.0.0.1:0"])
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> Answer {
        let code = self.end(Signal::TERM).expect("an exit code");
        Answer { code, stdout: String::new(), stderr: self.stderr() }
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.end(Signal::KILL);
    }

    #[track_caller]
    fn end(&mut self, signal: Signal) -> Option<i32> {
        let mut process = self.process.take().expect("a running broker");
        process.check_running().and_then(|()| process.signal(signal)).expect("a running broker");
        let status = wait_for("hopline broker to end", || process.status().expect("its status"));
        assert!(!self.stderr().contains("panicked"), "hopline broker panicked");
        status.code()
    }

    /// What the latest broker has written so far.
    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.kafka.broker_log(1)).unwrap_or_default()
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("hopline broker wrote:\n{}", self.stderr());
        }
    }
}
