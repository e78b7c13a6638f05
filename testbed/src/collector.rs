//! The OpenTelemetry Collector's OTLP/HTTP receiver, and the spans that it accepted.

use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::drivers::toolchains::go_program;
use crate::ports::free_addresses;
use crate::{Process, wait_for};

/// The Collector's own `otlpreceiver` on a loopback port, with no gRPC, telemetry or exporter. It takes Protobuf and
/// JSON, compressed or not, and ends when this is dropped.
///
/// It needs Go 1.26 or newer, and on first use the Go module proxy: `testbed/collector` is then built into
/// `target/testbed`, in about a minute on two cores.
pub struct Collector {
    program: PathBuf,
    address: String,
    process: Option<Process>,
    dir: TempDir,
}

/// A span as the receiver decoded it. Ids are in lower-case hex, and empty if they were absent or all zero.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Span {
    pub trace_id: String,
    pub span_id: String,
    pub parent_id: String,
    pub name: String,
    /// `Producer`, `Consumer`, `Client`, `Server`, `Internal` or `Unspecified`.
    pub kind: String,
    pub start_ns: u64,
    pub end_ns: u64,
    /// `Unset`, `Ok` or `Error`.
    pub status: String,
    pub status_message: String,
    /// Each value has the JSON type that matches its OTLP type.
    pub attributes: Map<String, Value>,
    pub links: Vec<SpanLink>,
    /// The attributes of its resource.
    pub resource: Map<String, Value>,
    /// The name of its instrumentation scope.
    pub scope: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct SpanLink {
    pub trace_id: String,
    pub span_id: String,
    pub trace_state: String,
    pub attributes: Map<String, Value>,
}

impl Span {
    /// Its resource's `service.name`.
    #[track_caller]
    pub fn service(&self) -> &str {
        self.resource.get("service.name").and_then(Value::as_str).expect("a service.name")
    }
}

impl Collector {
    /// Waits until it listens.
    #[track_caller]
    pub fn start() -> Collector {
        let mut collector = Collector {
            program: go_program("testbed/collector", ".", "collector").unwrap_or_else(|error| panic!("{error:#}")),
            address: free_addresses(1).expect("a port").remove(0),
            process: None,
            dir: tempfile::Builder::new().prefix("hopline-collector-").tempdir().expect("a temporary directory"),
        };
        collector.restart();
        collector
    }

    /// The base URL, to which a sender adds `/v1/traces`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every span accepted so far, repeats included. A span is here before its request is answered.
    #[track_caller]
    pub fn spans(&self) -> Vec<Span> {
        let lines = std::fs::read(self.file()).expect("the file of spans");
        let whole = lines.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole.map(|line| serde_json::from_slice(line).expect("a span")).collect()
    }

    /// Connections are refused from now on.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts again on the same port, and keeps the spans. It must have been stopped.
    #[track_caller]
    pub fn restart(&mut self) {
        assert!(self.process.is_none(), "the collector is still running");
        let mut command = Command::new(&self.program);
        command.arg(&self.address).arg(self.file());
        let process = Process::spawn(&command, &self.dir.path().join("log")).expect("the collector starts");
        let process = self.process.insert(process);
        wait_for("the collector to listen", || {
            process.check_running().expect("the collector starts");
            process.log().expect("its log").contains("listening on ").then_some(())
        });
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join("spans.jsonl")
    }
}
