//! An old store under new flags, and directories that cannot be used.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testbed::{Hopline, Serve};

use super::agreement::Reports;
use super::flow::{Flow, PARTITIONS, ROUTE};
use super::{DEADLINE, DEADLINE_MS, HOPLINE, overview_steps, settle, stuck_groups};

#[test]
fn new_routes_and_deadlines_need_no_rebuild_and_a_new_correlation_does() {
    let mut flow = Flow::new();
    flow.pass_but_one(20);
    let (base, mut serve) = (flow.scope.on_brokers(HOPLINE), Serve::start(&flow.hopline()));
    settle(&serve, DEADLINE_MS);
    stuck_groups(&serve).are("service reason traces", &["enrich dropped 1"]);

    let rerouted = ["--route", "@placed > @enrich? > @enriched > @ship", "--route", "@enriched > @audit"];
    let rerouted = base.with(&rerouted).with(&["--deadline", DEADLINE]);
    serve.stop().exits(0);
    serve.restart_as(&rerouted);
    settle(&serve, DEADLINE_MS);
    stuck_groups(&serve).are("service reason traces", &["audit unknown 19"]);
    Reports::of(&rerouted).check(&serve);

    // From here on, only the store has the first two orders.
    for partition in 0..PARTITIONS {
        flow.scope.kafka.delete_records(&flow.scope.name("placed"), partition, 1);
    }
    serve.stop().exits(0);
    serve.restart_as(&base.with(&["--route", ROUTE, "--deadline", "2h"]));
    assert_eq!(serve.wait_until_quiet()["stuck"], 0);
    overview_steps(&serve).are("service arrived pending done", &["enrich 20 1 19", "ship 19 0 19"]);

    let correlated = flow.hopline().with(&["--correlate", "key"]);
    serve.stop().exits(0);
    serve.attempt(&correlated).exits(2).says(&["--correlate", "--rebuild"]);
    let other_file = serve.data_dir().join("notes.txt");
    fs::write(&other_file, "kept").unwrap();
    serve.restart_as(&correlated.with(&["--rebuild"]));
    settle(&serve, DEADLINE_MS);
    serve.report("coverage").are("this_topic records", &["placed 18", "enriched 19"]);
    Reports::of(&correlated).check(&serve);
    assert!(other_file.exists());
}

#[test]
fn a_directory_that_is_locked_foreign_or_newer_is_refused_and_left_whole() {
    let mut flow = Flow::new();
    flow.pass_but_one(20);
    let (hopline, mut serve) = (flow.hopline(), Serve::start(&flow.hopline()));
    let dir = serve.data_dir().display().to_string();
    serve.wait_until_quiet();
    // From here on, only the store has the first order.
    flow.scope.kafka.delete_records(&flow.scope.name("placed"), 0, 1);
    for second in [hopline.clone(), hopline.with(&["--rebuild"])] {
        serve.attempt(&second).exits(2).says(&[&dir, "another", "--data-dir"]);
    }
    serve.stop().exits(0);

    let label = serve.data_dir().join("journeys/label.json");
    with_field(&label, "cluster_id", json!("elsewhere"), || {
        serve.attempt(&hopline).exits(2).says(&[&dir, "another cluster", "elsewhere", "--rebuild"]);
    });
    with_field(&label, "format", json!(9999), || {
        serve.attempt(&hopline).exits(2).says(&[&dir, "newer", "9999"]);
    });

    serve.restart();
    settle(&serve, DEADLINE_MS);
    overview_steps(&serve).are("service arrived dropped done", &["enrich 20 1 19", "ship 19 0 19"]);
}

/// Runs `check` while the JSON file has `value` for `field`. It must leave the file as it is.
fn with_field(path: &Path, field: &str, value: Value, check: impl FnOnce()) {
    let original = fs::read(path).unwrap();
    let mut edited: Value = serde_json::from_slice(&original).unwrap();
    *edited.get_mut(field).unwrap() = value;
    fs::write(path, edited.to_string()).unwrap();
    check();
    assert_eq!(fs::read_to_string(path).unwrap(), edited.to_string());
    fs::write(path, original).unwrap();
}

/// A limit on the size of files stands in for the disk, since it needs no root. Writes fail at it, some halfway.
fn on_a_small_disk(hopline: &Hopline) -> Hopline {
    hopline.after_shell("trap '' XFSZ; ulimit -f 256")
}

#[test]
fn a_disk_that_fills_ends_it_and_loses_nothing() {
    let mut flow = Flow::new();
    flow.pass_but_one(20);
    let mut serve = Serve::start(&flow.hopline());
    serve.wait_until_quiet();
    serve.stop().exits(0);

    serve.restart_as(&on_a_small_disk(&flow.hopline()));
    flow.pass_but_one(1500);
    serve.ended().exits(2).says(&[&serve.data_dir().to_string_lossy(), "free some disk space"]);
    serve.restart_as(&flow.hopline());
    flow.check(&serve);
}

#[test]
fn a_disk_that_is_full_from_the_start_leaves_no_half_made_store() {
    let mut flow = Flow::new();
    flow.pass_but_one(1500);
    let mut serve = Serve::new(&flow.hopline());
    let refused = serve.attempt(&on_a_small_disk(&flow.hopline()));
    refused.exits(2).says(&[&serve.data_dir().to_string_lossy(), "free some disk space"]);
    serve.restart();
    flow.check(&serve);
}
