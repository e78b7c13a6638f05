//! `hopline outbox run`, as a process.

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::ports::free_addresses;
use crate::{Answer, Hopline, Http, Process, Response, wait_for};

/// It is killed when this is dropped.
pub struct Relay {
    process: Process,
    probes: String,
    _log: NamedTempFile,
}

impl Relay {
    /// Does not wait for it.
    pub fn spawn(hopline: &Hopline) -> Relay {
        Relay::spawn_with(hopline, String::new())
    }

    /// With `--metrics-listen`.
    pub fn watched(hopline: &Hopline) -> Relay {
        let probes = free_addresses(1).expect("a port").remove(0);
        Relay::spawn_with(&hopline.with(&["--metrics-listen", &probes]), probes).says("metrics and probes")
    }

    fn spawn_with(hopline: &Hopline, probes: String) -> Relay {
        let log = NamedTempFile::new().expect("a log");
        let process = Process::spawn(&hopline.command(&["outbox", "run"]), log.path()).expect("hopline starts");
        Relay { process, probes, _log: log }
    }

    /// Waits until its log has `text`.
    #[track_caller]
    pub fn says(mut self, text: &str) -> Relay {
        self.await_text(text);
        self
    }

    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        wait_for(&format!("the relay to say {text:?}"), || {
            let status = self.process.status().expect("its status");
            let has_said = self.log().contains(text);
            assert!(has_said || status.is_none(), "the relay ended without saying {text:?}");
            has_said.then_some(())
        });
    }

    pub fn log(&self) -> String {
        self.process.log().expect("its log")
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn get(&self, path: &str) -> Response {
        Http::default().get(&format!("http://{}{path}", self.probes))
    }

    /// By its name after `hopline_outbox_`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (metrics, prefix) = (self.get("/metrics").body, format!("hopline_outbox_{name} "));
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).expect(name)
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.process.check_running().and_then(|()| self.process.signal(signal)).expect("a running relay");
    }

    /// `kill -9`. It must not have ended by itself.
    #[track_caller]
    pub fn kill(mut self) {
        self.signal(Signal::KILL);
    }

    #[track_caller]
    pub fn stop(mut self) -> Answer {
        self.signal(Signal::TERM);
        self.ended()
    }

    #[track_caller]
    pub fn ended(mut self) -> Answer {
        let status = wait_for("the relay to end", || self.process.status().expect("its status"));
        Answer { code: status.code().expect("an exit code"), stdout: String::new(), stderr: self.log() }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the relay {} wrote:\n{log}", self.id());
        } else {
            assert!(!log.contains("panicked"), "the relay panicked:\n{log}");
        }
    }
}
