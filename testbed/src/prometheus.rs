//! Programs of the Prometheus project: `promtool`, and Alertmanager.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use crate::ports::free_addresses;
use crate::{Http, Process, require, wait_for};

pub fn promtool() -> Result<Command> {
    require("promtool", "prometheus", "prometheus")?;
    Ok(Command::new("promtool"))
}

/// One on a loopback port, which has no peers and tells nobody. It ends when this is dropped.
pub struct Alertmanager {
    pub url: String,
    _process: Process,
    _dir: TempDir,
}

impl Alertmanager {
    /// Waits until it listens. It needs `alertmanager` on the PATH, by that name or Debian's.
    #[track_caller]
    pub fn start() -> Alertmanager {
        let find = |program| require(program, "prometheus-alertmanager", "alertmanager").map(|()| program);
        let program = find("alertmanager").or_else(|_| find("prometheus-alertmanager"));
        let (dir, address) = (tempfile::tempdir().expect("a folder"), free_addresses(1).expect("a port").remove(0));
        let config = dir.path().join("config.yml");
        std::fs::write(&config, "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n").expect("a file");
        let mut command = Command::new(program.unwrap_or_else(|error| panic!("{error:#}")));
        command.args(["--web.listen-address", &address, "--cluster.listen-address="]);
        command.arg("--config.file").arg(config).arg("--storage.path").arg(dir.path());
        let mut process = Process::spawn(&command, &dir.path().join("log")).expect("Alertmanager starts");
        wait_for("Alertmanager to listen", || {
            process.check_running().expect("Alertmanager starts");
            std::net::TcpStream::connect(&address).ok()
        });
        Alertmanager { url: format!("http://{address}"), _process: process, _dir: dir }
    }

    /// Those that are not resolved.
    #[track_caller]
    pub fn alerts(&self) -> Vec<Value> {
        let body = Http::default().get(&format!("{}/api/v2/alerts", self.url)).has_status(200).body;
        serde_json::from_str(&body).expect("an array of alerts")
    }
}
