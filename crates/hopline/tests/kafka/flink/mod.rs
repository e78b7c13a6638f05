//! `hopline flink`: the job that it prints, on a real mini-cluster at parallelism 2.

mod agreement;
mod memory;
mod pipeline;

use testbed::{Flink, FlinkOptions, Hopline, flink_jar};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
const PREFIX: [&str; 2] = ["--report-prefix", "hopline_report_@"];

/// Creates the report topics, and submits what `flink sql` prints with `flags`.
fn start(connected: &Hopline, pipeline: &Hopline, flags: &[&str], variables: &[(&str, &str)], setting: &str) -> Flink {
    connected.with(&PREFIX).run(&["flink", "init"]).exits(0).says(&["are created"]);
    let jar = flink_jar().unwrap();
    let sql = pipeline.with(&PREFIX).with(&["--jar", jar.to_str().unwrap()]).with(flags).output(&["flink", "sql"]);
    assert!(!sql.contains(testbed::secured::SECRET_MARK), "{sql}");
    let settings = ["execution.checkpointing.interval=1s", setting];
    Flink::start(&sql, &FlinkOptions { settings: &settings, variables, is_timed: false }).unwrap()
}
