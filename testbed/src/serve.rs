//! `hopline serve` or `hopline demo`, run as a user would run it.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Answer, Hopline, Http, Process, Response, Rows, now_ms, wait_for};

/// A server and its data directory. Both go when this is dropped, and a failing test then shows the server's log.
///
/// As with [`Hopline`], `@` in a path stands for the scope's prefix, which is taken out of bodies and the log.
pub struct Serve {
    hopline: Hopline,
    is_demo: bool,
    http: Http,
    address: String,
    process: Option<Process>,
    dir: TempDir,
}

impl Serve {
    /// Starts `hopline serve`, and waits until it listens. Unless `hopline` has `--listen` or `--data-dir`,
    /// it gets a free loopback port and an empty directory.
    #[track_caller]
    pub fn start(hopline: &Hopline) -> Serve {
        let mut serve = Serve::new(hopline);
        serve.restart();
        serve
    }

    /// As [`Serve::start`], for `hopline demo`. The directory is its `TMPDIR`.
    #[track_caller]
    pub fn demo(hopline: &Hopline) -> Serve {
        let mut demo = Serve::new(hopline);
        demo.is_demo = true;
        std::fs::create_dir(demo.data_dir()).expect("a directory");
        demo.restart();
        demo
    }

    /// An empty directory, with no server on it yet.
    pub fn new(hopline: &Hopline) -> Serve {
        let dir = tempfile::Builder::new().prefix("hopline-serve-").tempdir().expect("a temporary directory");
        Serve {
            hopline: hopline.clone(),
            is_demo: false,
            http: Http::default(),
            address: String::new(),
            process: None,
            dir,
        }
    }

    /// Starts again on the same directory, and on a new free port. The last server must have ended.
    #[track_caller]
    pub fn restart(&mut self) {
        self.restart_as(&self.hopline.clone());
    }

    /// As [`Serve::restart`], with other flags from now on.
    #[track_caller]
    pub fn restart_as(&mut self, hopline: &Hopline) {
        self.spawn(hopline);
        self.address = wait_for("`listening on`", || {
            let log = self.stderr();
            let line = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            if line.is_none() {
                self.process().check_running().expect("hopline serve starts");
            }
            line.map(|(address, _)| address.to_owned())
        });
    }

    /// Starts a server on this directory, and does not wait for it to listen.
    pub fn spawn(&mut self, hopline: &Hopline) {
        assert!(self.process.is_none(), "the last server is still running");
        let command = self.with_place(hopline).command(&[self.subcommand()]);
        self.process = Some(Process::spawn(&command, &self.dir.path().join("log")).expect("hopline starts"));
        self.hopline = hopline.clone();
    }

    /// Runs a further server on this directory until it ends by itself, as one that is refused does.
    #[track_caller]
    pub fn attempt(&self, hopline: &Hopline) -> Answer {
        self.with_place(hopline).run(&[self.subcommand()])
    }

    fn subcommand(&self) -> &'static str {
        if self.is_demo { "demo" } else { "serve" }
    }

    fn with_place(&self, hopline: &Hopline) -> Hopline {
        let (hopline, dir) = (hopline.with_default("--listen", "127.0.0.1:0"), self.data_dir());
        let dir = dir.to_string_lossy();
        if self.is_demo { hopline.with_variable("TMPDIR", &dir) } else { hopline.with_default("--data-dir", &dir) }
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> Answer {
        self.stop_by(Signal::TERM)
    }

    #[track_caller]
    pub fn stop_by(&mut self, signal: Signal) -> Answer {
        self.process().signal(signal).expect("a running server");
        self.ended()
    }

    /// Waits until the server exits.
    #[track_caller]
    pub fn ended(&mut self) -> Answer {
        let status = wait_for("hopline serve to end", || self.process().status().expect("its status"));
        let stderr = self.stderr();
        assert!(!stderr.contains("panicked"), "hopline serve panicked");
        let code = status.code().unwrap_or_else(|| panic!("hopline serve ended with {status}"));
        self.process = None;
        Answer { code, stdout: String::new(), stderr }
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.process().check_running().expect("a running server");
        self.process().signal(Signal::KILL).expect("a running server");
        self.process = None;
    }

    pub fn is_running(&mut self) -> bool {
        self.process().check_running().is_ok()
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("a server that was started")
    }

    pub fn process_id(&self) -> u32 {
        self.process.as_ref().expect("a server that was started").id()
    }

    pub fn data_dir(&self) -> PathBuf {
        // The demo prints paths for a shell to read.
        self.dir.path().join(if self.is_demo { "it's $here" } else { "data" })
    }

    /// All that the latest server has written.
    pub fn stderr(&self) -> String {
        let log = std::fs::read(self.dir.path().join("log")).unwrap_or_default();
        self.hopline.without_prefix(&String::from_utf8_lossy(&log))
    }

    /// `HOST:PORT`, as it logged it.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// `path` begins with a slash, or is empty.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{}", self.address.replace("0.0.0.0", "127.0.0.1"), self.hopline.with_prefix(path))
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let response = self.http.request(method, &self.url(path), headers, body);
        Response { body: self.hopline.without_prefix(&response.body), ..response }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.get_with(path, &[])
    }

    #[track_caller]
    pub fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        self.request("GET", path, headers, "")
    }

    /// Expects status 200.
    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        self.get(path).has_status(200).json()
    }

    /// Expects status 200, and one JSON object per line.
    #[track_caller]
    pub fn rows(&self, path: &str) -> Rows {
        self.get(path).has_status(200).rows()
    }

    /// A report in one window.
    #[track_caller]
    pub fn report(&self, name: &str) -> Rows {
        self.rows(&format!("/api/v1/reports/{name}?window=all&format=json"))
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json("/api/v1/status")
    }

    /// Waits until it has read and judged all that was written before this call, and returns its status.
    #[track_caller]
    pub fn wait_until_quiet(&self) -> Value {
        self.wait_until_quiet_at(now_ms())
    }

    /// The same, for all that is written before `time_ms`. A commit is trusted one deadline after it is first seen.
    #[track_caller]
    pub fn wait_until_quiet_at(&self, time_ms: i64) -> Value {
        wait_for("hopline serve to be quiet", || self.quiet_at(time_ms))
    }

    /// Its status, if it is quiet and has judged up to `time_ms`.
    #[track_caller]
    pub fn quiet_at(&self, time_ms: i64) -> Option<Value> {
        let status = self.status();
        (status["judged_at_ms"].as_i64()? > time_ms && status["offsets_behind"] == 0 && status["busy"] == false)
            .then_some(status)
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the log of hopline serve:\n{}", self.stderr());
        }
    }
}
