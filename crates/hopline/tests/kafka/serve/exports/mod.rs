//! `--publish-reports` and `--otlp`, read by other people's software.

mod outages;
mod pipeline;

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;
use testbed::{Daemon, Hopline, Rows, Scope, Serve, wait_for};

use super::HOPLINE;
use super::agreement::timeless;

/// With a registry for the formats that need one. `name` tells this server's topics from the scope's others.
fn publishing(hopline: &Hopline, format: &str, name: &str, registry: &str) -> Hopline {
    let hopline = hopline.with(&["--publish-reports", format, "--report-prefix", &format!("hopline_report_@{name}_")]);
    if format == "json" { hopline } else { hopline.with(&["--schema-registry", registry]) }
}

fn topic(scope: &Scope, name: &str, report: &str) -> String {
    format!("hopline_report_{}_{report}", scope.name(name))
}

/// With its URL.
pub fn registry(dir: &tempfile::TempDir, listen: &str) -> (Daemon, String) {
    let flags = ["registry", "--data-dir", dir.path().to_str().unwrap(), "--listen", listen];
    let daemon = Daemon::spawn(&Hopline::new(HOPLINE), &flags).says("listening on ");
    let address =
        wait_for("its address", || Some(daemon.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned()));
    (daemon, format!("http://{address}"))
}

/// The keys and JSON values of each topic's first partition, in order, without the scope's prefix.
fn records(scope: &Scope, topics: &[String]) -> Vec<Vec<(String, Option<Value>)>> {
    let consumer = scope.kafka.consumer("unused", &[("enable.partition.eof", "true"), ("fetch.wait.max.ms", "10")]);
    let mut list = TopicPartitionList::new();
    topics.iter().for_each(|topic| list.add_partition_offset(topic, 0, Offset::Beginning).unwrap());
    consumer.assign(&list).unwrap();
    let text = |bytes: &[u8]| str::from_utf8(bytes).unwrap().replace(&scope.name(""), "");
    let (mut records, mut ends) = (vec![Vec::new(); topics.len()], 0);
    while ends < topics.len() {
        match consumer.poll(Duration::from_secs(60)).expect("a record, or the end") {
            Ok(record) => {
                let value = record.payload().map(|value| serde_json::from_str(&text(value)).unwrap());
                let index = topics.iter().position(|topic| topic == record.topic()).unwrap();
                records[index].push((text(record.key().unwrap()), value));
            }
            Err(rdkafka::error::KafkaError::PartitionEOF(_)) => ends += 1,
            Err(error) => eprintln!("{error}"),
        }
    }
    records
}

/// What compaction would leave.
fn latest(records: Vec<(String, Option<Value>)>) -> Rows {
    Rows(BTreeMap::from_iter(records).into_values().flatten().collect())
}

fn comparable(rows: Rows) -> Vec<String> {
    let mut lines = Vec::from_iter(timeless(rows).0.iter().map(Value::to_string));
    lines.sort();
    lines
}

#[track_caller]
fn export(serve: &Serve, to: &str) -> Value {
    Rows::of(&serve.status()["exports"]).only("to", to).one().clone()
}

/// Waits until the export has sent something, and has nothing left.
#[track_caller]
fn await_drained(serve: &Serve, to: &str) {
    serve.wait_until_quiet();
    wait_for("the export", || Some(export(serve, to)).filter(|export| export["sent"] != 0 && export["queued"] == 0));
}
