//! Answers stay exact when the records do not fit in `--memory`.

use testbed::{Hopline, Kafka, Load};

use super::HOPLINE;

#[test]
fn a_report_that_spills_to_disk_is_still_exact() {
    let (kafka, load) = (Kafka::shared(), Load { traces: 20_000 });
    // Its topics are named by its size and never change, so a rerun uses them as they are.
    load.write(&kafka);
    let hopline = Hopline::new(HOPLINE).with(&["-b", &kafka.bootstrap, "--route", &load.route(), "--from", "start"]);
    let spilled = |report| {
        let arguments = ["report", report, "--memory", "1MB", "--window", "all", "--format", "json"];
        hopline.run(&arguments).exits(0).says(&["spilled to disk"]).rows()
    };
    // One order in 1,000 is repeated, and one is lost.
    spilled("coverage").are("records distinct_traces", &["20000 20000", "20020 20000", "19980 19980"]);
    spilled("delivery")
        .are("arrived dropped done duplicates", &["20000 0 20000 0", "20000 20 19980 20", "19980 0 19980 0"]);
    spilled("stuck_trace").are("key reason", &super::keyed((500..20_000).step_by(1000), "dropped"));
}
