//! An alarm system of a test's own: a registry, and JAWS topics under a prefix.

use std::process::Command;

use tempfile::TempDir;

use crate::ports::free_addresses;
use crate::python::python_with;
use crate::{Answer, Daemon, Hopline, Kafka, output, wait_for};

pub struct Alarms {
    /// With the flags that reach it.
    pub hopline: Hopline,
    pub kafka: Kafka,
    pub prefix: String,
    pub registry_url: String,
    pub registry: Option<Daemon>,
    pub dir: TempDir,
    bare: Hopline,
}

impl Alarms {
    /// It creates no topic.
    pub fn new(hopline: &Hopline, kafka: &Kafka, prefix: &str) -> Alarms {
        let registry_url = format!("http://{}", free_addresses(1).expect("a port").remove(0));
        let flags = ["-b", &kafka.bootstrap, "--schema-registry", &registry_url, "--topic-prefix", prefix];
        let (bare, hopline, dir) = (hopline.clone(), hopline.with(&flags), tempfile::tempdir().expect("a folder"));
        let mut alarms = Alarms {
            hopline,
            kafka: kafka.clone(),
            prefix: prefix.to_owned(),
            registry_url,
            registry: None,
            dir,
            bare,
        };
        alarms.start_registry();
        alarms
    }

    /// On the same port and data as before.
    pub fn start_registry(&mut self) {
        let flags = ["--data-dir", &self.path("registry"), "--listen", &self.registry_url["http://".len()..]];
        self.registry = Some(Daemon::spawn(&self.bare.with(&flags), &["registry"]).says("listening on"));
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    pub fn topic(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// A command of `hopline alarms`.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Answer {
        self.hopline.run(&[&["alarms"], arguments].concat())
    }

    #[track_caller]
    pub fn import(&self, kind: &str, lines: &str) -> Answer {
        std::fs::write(self.path(kind), lines).expect("a file");
        self.run(&["import", &self.path(kind)])
    }

    /// Does not wait for it.
    pub fn processor(&self) -> Daemon {
        Daemon::watched(&self.hopline, &["alarms", "run"])
    }

    /// Waits until the alarms that are not normal are just these, each as its name and state.
    #[track_caller]
    pub fn await_states(&self, expected: &[&str]) {
        let mut last = Vec::new();
        wait_for(&format!("the states {expected:?}"), || {
            let mut states =
                self.hopline.with(&["--format", "json"]).run(&["alarms", "list"]).rows().lines("name state");
            states.retain(|line| !line.ends_with(" Normal"));
            if states != last {
                eprintln!("the states are {states:?}");
                last = states;
            }
            (last == expected).then_some(())
        });
    }

    /// Runs a command of `jaws-libp`, such as `client.set_alarm`, which knows no prefix.
    #[track_caller]
    pub fn jaws(&self, script: &str, arguments: &[&str]) -> String {
        let run = |mut python: Command| {
            python.env("BOOTSTRAP_SERVERS", &self.kafka.bootstrap).env("SCHEMA_REGISTRY", &self.registry_url);
            output(
                python
                    .env("NO_PROXY", "127.0.0.1")
                    .args(["-m", &format!("jaws_libp.scripts.{script}")])
                    .args(arguments),
            )
        };
        python_with("requirements-jaws.txt").and_then(run).unwrap_or_else(|error| panic!("{error:#}"))
    }
}
