//! A command of `hopline` that runs until it is stopped, as a process.

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::ports::free_addresses;
use crate::{Answer, Hopline, Http, Process, Response, wait_for};

/// It is killed when this is dropped.
pub struct Daemon {
    process: Process,
    probes: String,
    _log: NamedTempFile,
}

impl Daemon {
    /// Does not wait for it.
    pub fn spawn(hopline: &Hopline, command: &[&str]) -> Daemon {
        Daemon::spawn_with(hopline, command, String::new())
    }

    /// With `--metrics-listen`.
    pub fn watched(hopline: &Hopline, command: &[&str]) -> Daemon {
        let probes = free_addresses(1).expect("a port").remove(0);
        Daemon::spawn_with(&hopline.with(&["--metrics-listen", &probes]), command, probes).says("metrics and probes")
    }

    fn spawn_with(hopline: &Hopline, command: &[&str], probes: String) -> Daemon {
        let log = NamedTempFile::new().expect("a log");
        let process = Process::spawn(&hopline.command(command), log.path()).expect("hopline starts");
        Daemon { process, probes, _log: log }
    }

    /// Waits until its log has `text`.
    #[track_caller]
    pub fn says(mut self, text: &str) -> Daemon {
        self.await_text(text);
        self
    }

    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        wait_for(&format!("the process to say {text:?}"), || {
            let status = self.process.status().expect("its status");
            let has_said = self.log().contains(text);
            assert!(has_said || status.is_none(), "the process ended without saying {text:?}");
            has_said.then_some(())
        });
    }

    pub fn log(&self) -> String {
        self.process.log().expect("its log")
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The URL of `/metrics`, `/healthz` or `/readyz`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.probes)
    }

    pub fn get(&self, path: &str) -> Response {
        Http::default().get(&self.url(path))
    }

    /// By its name, with any labels.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (metrics, prefix) = (self.get("/metrics").body, format!("{name} "));
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).expect(name)
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.process.check_running().and_then(|()| self.process.signal(signal)).expect("a running process");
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
        let status = wait_for("the process to end", || self.process.status().expect("its status"));
        Answer { code: status.code().expect("an exit code"), stdout: String::new(), stderr: self.log() }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the process {} wrote:\n{log}", self.id());
        } else {
            assert!(!log.contains("panicked"), "the process panicked:\n{log}");
        }
    }
}
