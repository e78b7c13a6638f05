//! `hopline gateway`, run as a user would run it.

use std::path::PathBuf;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::ports::free_addresses;
use crate::{Answer, Hopline, Http, Kafka, Process, wait_for};

/// How a gateway shows the cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Single,
    Mirror,
}

impl View {
    pub const BOTH: [View; 2] = [View::Single, View::Mirror];

    pub fn name(self) -> &'static str {
        match self {
            View::Single => "single",
            View::Mirror => "mirror",
        }
    }
}

/// A gateway process. It is killed when this is dropped, and a failing test then shows its log.
pub struct Gateway {
    hopline: Hopline,
    kafka: Kafka,
    metrics_address: String,
    process: Option<Process>,
    dir: TempDir,
}

impl Gateway {
    /// Starts one in front of `upstream` on a free loopback port, and waits until it is ready.
    ///
    /// The arguments of `hopline` are passed on. They may replace `-b` and `--advertise`, which is `localhost` in
    /// the mirror view, since only a name can be spelt in several ways.
    #[track_caller]
    pub fn start(hopline: &Hopline, upstream: &Kafka, view: View) -> Gateway {
        let gateway = Gateway::launch(hopline, upstream, view);
        gateway.wait_until_ready();
        gateway
    }

    /// As [`Gateway::start`], but waits only until it listens.
    #[track_caller]
    pub fn launch(hopline: &Hopline, upstream: &Kafka, view: View) -> Gateway {
        let dir = tempfile::Builder::new().prefix("hopline-gateway-").tempdir().expect("a temporary directory");
        let [address, metrics_address]: [String; 2] = free_addresses(2).expect("free ports").try_into().expect("two");
        let mut hopline = hopline
            .with(&["--listen", &address, "--metrics-listen", &metrics_address, "--view", view.name()])
            .with_default("-b", &upstream.bootstrap);
        if view == View::Mirror {
            hopline = hopline.with_default("--advertise", &address.replace("127.0.0.1", "localhost"));
        }
        let mut gateway = Gateway { hopline, kafka: upstream.at(&address), metrics_address, process: None, dir };
        gateway.spawn();
        gateway
    }

    /// The cluster as the gateway's clients see it: one address, so [`Kafka::create_topic`] makes one replica.
    pub fn kafka(&self) -> &Kafka {
        &self.kafka
    }

    pub fn address(&self) -> &str {
        &self.kafka.bootstrap
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.process.as_ref().expect("a running gateway").id()
    }

    /// The URL of `/metrics`, `/healthz` or `/readyz`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.metrics_address)
    }

    #[track_caller]
    pub fn metrics(&self) -> String {
        Http::default().get(&self.url("/metrics")).has_status(200).body
    }

    /// The sum over the series of `name` that have all of `labels`, each written as `api="Fetch"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let metrics = self.metrics();
        let samples = metrics.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.is_empty() || series.starts_with('{'))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().expect("a number"))
            .sum()
    }

    /// Starts again on the same ports, so that clients find it. The last process must have ended.
    #[track_caller]
    pub fn restart(&mut self) {
        self.spawn();
        self.wait_until_ready();
    }

    #[track_caller]
    fn spawn(&mut self) {
        assert!(self.process.is_none(), "the last gateway is still running");
        let process = Process::spawn(&self.hopline.command(&["gateway"]), &self.log()).expect("hopline starts");
        let process = self.process.insert(process);
        wait_for("`listening on`", || {
            process.check_running().expect("hopline gateway starts");
            process.log().expect("its log").contains("listening on ").then_some(())
        });
    }

    #[track_caller]
    fn wait_until_ready(&self) {
        wait_for("the gateway to be ready", || (Http::default().get(&self.url("/readyz")).status == 200).then_some(()));
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        let process = self.process.as_mut().expect("a running gateway");
        process.check_running().and_then(|()| process.signal(signal)).expect("a running gateway");
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> Answer {
        self.signal(Signal::TERM);
        let code = self.wait().expect("an exit code");
        Answer { code, stdout: String::new(), stderr: self.stderr() }
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// Waits for the end, and gives the exit code unless a signal caused it.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        let mut process = self.process.take().expect("a running gateway");
        let status = wait_for("hopline gateway to end", || process.status().expect("its status"));
        assert!(!self.stderr().contains("panicked"), "hopline gateway panicked");
        status.code()
    }

    /// What the latest process has written so far.
    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.log()).unwrap_or_default()
    }

    fn log(&self) -> PathBuf {
        self.dir.path().join("gateway.log")
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let log = self.stderr();
        if std::thread::panicking() {
            eprintln!("the gateway on {} wrote:\n{log}", self.address());
        } else {
            // A panic in a task costs one connection, which a client's retry would hide.
            assert!(!log.contains("panicked"), "hopline gateway panicked:\n{log}");
        }
    }
}
