//! A Flink mini-cluster that runs one SQL script, and the jar that hopline's script calls.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::java::jars_of;
use crate::ports::free_addresses;
use crate::{Http, Process, output, require, workspace_dir};

pub const FLINK_VERSION: &str = "2.2.1";

/// Planning takes some twenty seconds of CPU, which a busy machine may be slow to give.
const START_MAX: Duration = Duration::from_secs(300);

pub struct Flink {
    process: Process,
    /// The job's place in Flink's REST API.
    url: String,
    dir: TempDir,
}

#[derive(Default)]
pub struct FlinkOptions<'a> {
    /// Flink's, as `KEY=VALUE`. They win over the script's.
    pub settings: &'a [&'a str],
    pub variables: &'a [(&'a str, &'a str)],
    /// For a run that is timed: the optimizing compiler, and room for much state.
    pub is_timed: bool,
}

/// Builds `flink/` with Maven, which runs its unit tests, once in each process.
pub fn flink_jar() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let build = || -> Result<PathBuf> {
        require("mvn", "maven", "maven")?;
        let project = workspace_dir().join("flink");
        output(Command::new("mvn").args(["--batch-mode", "--quiet", "package"]).current_dir(&project))?;
        Ok(project.join("target/hopline-flink.jar"))
    };
    BUILT.get_or_init(|| build().map_err(|error| format!("{error:#}"))).clone().map_err(anyhow::Error::msg)
}

impl Flink {
    /// Returns once the job is submitted.
    pub fn start(sql: &str, options: &FlinkOptions<'_>) -> Result<Flink> {
        let dir = tempfile::Builder::new().prefix("hopline-flink-").tempdir()?;
        fs::write(dir.path().join("job.sql"), sql)?;
        let address = free_addresses(1)?.remove(0);
        let port = address.rsplit(':').next().unwrap_or_default();
        let mut command = Command::new("nice");
        command.args(if options.is_timed {
            ["-n", "0", "java", "-Xms6g", "-Xmx6g", "-XX:+UseParallelGC"]
        } else {
            // Other tests have time limits, and a job's start would take both cores from them.
            ["-n", "5", "java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        });
        command
            .args(["-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])
            .arg(format!("-Djava.io.tmpdir={}", dir.path().display()))
            .arg("-cp")
            .arg(jars_of("flink", FLINK_VERSION, "pom-flink.xml")?.join("*"))
            .arg(workspace_dir().join("testbed/drivers/FlinkJob.java"))
            .arg(dir.path())
            .arg(format!("rest.port={port}"))
            .args(options.settings)
            .envs(options.variables.iter().copied())
            .env("LC_ALL", "C.UTF-8");
        let mut process = Process::spawn(&command, &dir.path().join("log"))?;
        let start = Instant::now();
        loop {
            process.check_running().context("Flink did not take the job")?;
            let log = process.log()?;
            if let Some(job) = log.lines().find_map(|line| line.strip_prefix("submitted ")) {
                return Ok(Flink { process, url: format!("http://{address}/jobs/{job}"), dir });
            }
            ensure!(start.elapsed() < START_MAX, "Flink did not take the job within {START_MAX:?}:\n{log}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    /// What the REST API has at `path` below the job.
    pub fn get(&self, path: &str) -> Value {
        Http::default().get(&format!("{}{path}", self.url)).json()
    }

    /// The size of the latest checkpoint, and how many there have been.
    pub fn checkpoint(&self) -> Option<(u64, u64)> {
        let all = self.get("/checkpoints");
        all["latest"]["completed"]["state_size"].as_u64().zip(all["counts"]["completed"].as_u64())
    }

    /// How many messages its Kafka source has sent on: of a traced record, one.
    pub fn records_read(&self) -> u64 {
        let job = self.get("");
        let mut vertices = job["vertices"].as_array().into_iter().flatten();
        let source =
            vertices.find(|vertex| vertex["name"].as_str().is_some_and(|name| name.contains("hopline_records")));
        source.and_then(|source| source["metrics"]["write-records"].as_u64()).unwrap_or_default()
    }

    /// The stack traces of the job's failures so far.
    pub fn failures(&self) -> Vec<String> {
        let history = self.get("/exceptions");
        let entries = history["exceptionHistory"]["entries"].as_array().into_iter().flatten();
        entries.map(|entry| entry["stacktrace"].as_str().unwrap_or_default().to_owned()).collect()
    }

    /// One of the functions' counters, summed over the job's tasks since they last started.
    pub fn counter(&self, name: &str) -> u64 {
        let each = |list: Value| list.as_array().cloned().unwrap_or_default();
        let mut sum = 0.0;
        for vertex in each(self.get("")["vertices"].clone()) {
            let path = format!("/vertices/{}/subtasks/metrics", vertex["id"].as_str().unwrap_or_default());
            for metric in each(self.get(&path)) {
                if let Some(id) = metric["id"].as_str().filter(|id| id.ends_with(&format!(".hopline.{name}"))) {
                    let id = id.replace('[', "%5B").replace(']', "%5D");
                    sum += self.get(&format!("{path}?get={id}"))[0]["sum"].as_f64().unwrap_or_default();
                }
            }
        }
        sum as u64
    }

    /// Ends one task manager with its tasks, and starts another.
    pub fn fail_a_task_manager(&self) -> Result<()> {
        Ok(fs::write(self.dir.path().join("fail"), "")?)
    }
}
