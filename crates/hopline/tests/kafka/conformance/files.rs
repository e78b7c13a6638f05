//! Kafka's own DumpLogSegments on the embedded broker's files.

use std::path::Path;

use hopline_wire::Marker;
use serde_json::Value;
use testbed::raw::{Raw, data, join_request};
use testbed::{Embedded, java};

use super::hopline;

/// The lines for every file of a partition with one of these extensions. Anything that it complains of fails the test.
fn dump(partition: &Path, extensions: &[&str], flag: &str) -> Vec<String> {
    let mut files = Vec::from_iter(std::fs::read_dir(partition).unwrap().map(|file| file.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|kind| extensions.iter().any(|wanted| kind == *wanted)));
    files.sort();
    let files = Vec::from_iter(files.iter().map(|file| file.to_str().unwrap())).join(",");
    let mut tool = java().unwrap();
    let output = tool.args(["org.apache.kafka.tools.DumpLogSegments", flag, "--files", &files]).output().unwrap();
    let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    // It reports this of every segment that does not begin at offset 0, Kafka's own too.
    let mut complaints =
        stderr.lines().filter(|line| !line.starts_with("Non-consecutive") && !line.starts_with("  -1 "));
    assert!(output.status.success() && complaints.next().is_none(), "{stderr}");
    assert!(
        !["isvalid: false", "invalid bytes", "Error", "Unknown"].iter().any(|bad| stdout.contains(bad)),
        "{stdout}"
    );
    stdout.lines().map(str::to_owned).collect()
}

fn after<'a>(lines: &'a [String], label: &str) -> Vec<&'a str> {
    lines.iter().filter_map(|line| Some(line.split_once(label)?.1)).collect()
}

fn payloads(lines: &[String]) -> Vec<Value> {
    after(lines, " payload: ").iter().map(|json| serde_json::from_str::<Value>(json).unwrap()["data"].take()).collect()
}

#[test]
fn dump_log_segments_reads_our_files() {
    let mut broker = Embedded::start(&hopline().with(&["--segment-size", "12KB"]));
    let mut raw = Raw::connect(broker.kafka());
    let topic = &raw.new_topic(1);
    for (name, offset, marker) in [("commits", 3, Marker::Commit), ("aborts", 7, Marker::Abort)] {
        let writer = raw.begin(name, topic);
        for batch in 0..10 {
            raw.produce(topic, Some(name), data(&writer, batch * 100, 100));
        }
        assert_eq!([raw.add_group(&writer, "readers"), raw.commit_in(&writer, "readers", topic, offset)], [0, 0]);
        raw.end(&writer, marker);
    }
    let member = raw.call(&join_request("members", ""), 3).member_id;
    assert_eq!(raw.leave("members", &member), 0);
    broker.stop().exits(0);
    let partition = |topic: &str| broker.data_dir().join(format!("{topic}-0"));
    let markers = ["COMMIT coordinatorEpoch: 0", "ABORT coordinatorEpoch: 0"];

    let log = dump(&partition(topic), &["log", "index", "timeindex", "txnindex", "snapshot"], "--print-data-log");
    assert_eq!(after(&log, "Log starting offset: "), ["0", "900", "1801"]);
    assert_eq!(after(&log, " payload: "), ["value"; 2000]);
    assert_eq!(after(&log, "endTxnMarker: "), markers);
    assert_eq!(after(&log, "version: 0 producerId: "), ["1 firstOffset: 1001 lastOffset: 2001 lastStableOffset: 2002"]);
    let open = after(&log, "currentTxnFirstOffset: ").into_iter().map(|rest| rest.split(' ').next().unwrap());
    let none = "OptionalLong.empty";
    assert_eq!(Vec::from_iter(open), ["OptionalLong[0]", none, "OptionalLong[1001]", none, none]);
    for index in ["offset: ", "timestamp: "] {
        assert!(log.iter().any(|line| line.starts_with(index)), "no index entry begins {index}");
    }

    let states = payloads(&dump(&partition("__transaction_state"), &["log"], "--transaction-log-decoder"));
    let mut states = Vec::from_iter(states.iter().map(|state| state["transactionStatus"].as_str().unwrap()));
    states.dedup();
    let (commit, abort) = states.split_at(4);
    assert_eq!(commit, ["Empty", "Ongoing", "PrepareCommit", "CompleteCommit"]);
    assert_eq!(abort, ["Empty", "Ongoing", "PrepareAbort", "CompleteAbort"]);

    let offsets = dump(&partition("__consumer_offsets"), &["log"], "--offsets-decoder");
    assert_eq!(after(&offsets, "endTxnMarker: "), markers);
    let values = payloads(&offsets);
    assert_eq!([&values[0]["offset"], &values[1]["offset"]], [3, 7]);
    assert_eq!(values.last().unwrap()["protocolType"], "consumer");
}
