//! What a report asks of a cluster with 2,000 topics and 500 groups, as the broker's request log tells it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use testbed::{Cluster, ClusterOptions, Kafka, Scope, wait_for};

use super::{HOPLINE, an_hour_ago, java_source, place};

/// Requests that change nothing. Joining a group, committing and creating a topic are not among them.
const READ_ONLY: [&str; 14] = [
    "API_VERSIONS",
    "CONSUMER_GROUP_DESCRIBE",
    "DESCRIBE_CONFIGS",
    "DESCRIBE_GROUPS",
    "DESCRIBE_LOG_DIRS",
    "DESCRIBE_PRODUCERS",
    "DESCRIBE_TRANSACTIONS",
    "FETCH",
    "FIND_COORDINATOR",
    "LIST_GROUPS",
    "LIST_OFFSETS",
    "LIST_TRANSACTIONS",
    "METADATA",
    "OFFSET_FETCH",
];
/// Far below one per group, and above what asking in bulk needs.
const REQUESTS_MAX: usize = 60;

#[test]
fn a_report_asks_in_bulk_reads_only_its_routes_and_changes_nothing() {
    let settings = &["log.index.size.max.bytes=1024"];
    let cluster =
        Cluster::start_with(1, &ClusterOptions { settings, log_requests: true, ..Default::default() }).unwrap();
    let kafka = cluster.kafka();
    let scope = Scope::with_prefix(kafka.clone(), "x-");
    scope.create(&["placed", "enriched"], 1, &[]);
    {
        let (intake, enrich) = (scope.service("intake"), scope.service("enrich"));
        let placed = place(&intake, 0..3, 0, an_hour_ago());
        for input in [&placed[0], &placed[2]] {
            enrich.send(input.onto("enriched", 20));
        }
    }
    kafka.commit("x-enrich", &[("x-placed", 0, 3)]);
    kafka.commit("x-ship", &[("x-enriched", 0, 2)]);
    kafka.run_java(&java_source("Crowd.java"), &["2000", "500"]);
    let folders =
        || std::fs::read_dir(kafka.log_dir(1)).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count();
    // The topics, three partitions of group offsets, and the cluster's metadata.
    wait_for("every partition's folder", || (folders() == 2002 + 3 + 1).then_some(()));

    let hopline = scope.on_brokers(HOPLINE);
    let stuck = hopline.rows(&["report", "stuck_trace", "--route", "@placed > @enrich > @enriched > @ship"]);
    stuck.are("key reason", &["order-1 dropped"]);
    let requests = requests_of_hopline(kafka, "first");
    assert!(requests.len() <= REQUESTS_MAX, "{:?}", count_by_name(&requests));
    assert!(count_by_name(&requests).contains_key("OFFSET_FETCH"));
    let route_topics = BTreeSet::from(["x-placed", "x-enriched"].map(|topic| topic_id(kafka, topic)));
    assert_eq!(fetched_topics(kafka, &requests), route_topics);

    // Neither a misspelt topic nor the absent marker topic comes into being by being asked for.
    hopline.run(&["report", "delivery", "--route", "@plaecd > @enrich"]).exits(2).says(&["plaecd", "placed"]);
    for request in requests_of_hopline(kafka, "second") {
        assert!(READ_ONLY.contains(&name(&request)), "{}", request["requestHeader"]);
        assert_ne!(request["request"]["allowAutoTopicCreation"], true);
    }
    assert_eq!(folders(), 2002 + 3 + 1);
}

/// Every request of hopline's so far. A line is written after its answer, so this first waits for a later line.
fn requests_of_hopline(kafka: &Kafka, sentinel: &str) -> Vec<Value> {
    let group = format!("sentinel-{sentinel}");
    kafka.committed(&group, "x-placed", 0);
    let read = || std::fs::read_to_string(kafka.broker_log(1)).ok();
    let log = wait_for("the request log", || read().filter(|log| log.contains(&group)));
    log.lines()
        .filter(|line| line.contains(r#""clientId":"hopline-reader""#))
        .map(|line| serde_json::from_str(line.split_once("Completed request:").unwrap().1).unwrap())
        .collect()
}

fn name(request: &Value) -> &str {
    request["requestHeader"]["requestApiKeyName"].as_str().unwrap()
}

fn count_by_name(requests: &[Value]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    requests.iter().for_each(|request| *counts.entry(name(request)).or_default() += 1);
    counts
}

/// By id, which is how newer versions of Fetch name them.
fn fetched_topics(kafka: &Kafka, requests: &[Value]) -> BTreeSet<String> {
    let fetches = requests.iter().filter(|request| name(request) == "FETCH");
    let topics = fetches.flat_map(|fetch| fetch["request"]["topics"].as_array().unwrap());
    let id = |topic: &Value| match topic["topicId"].as_str() {
        Some(id) => id.to_owned(),
        None => topic_id(kafka, topic["topic"].as_str().unwrap()),
    };
    topics.map(id).collect()
}

fn topic_id(kafka: &Kafka, topic: &str) -> String {
    let metadata = std::fs::read_to_string(kafka.log_dir(1).join(format!("{topic}-0/partition.metadata"))).unwrap();
    metadata.split_once("topic_id: ").unwrap().1.trim().to_owned()
}
