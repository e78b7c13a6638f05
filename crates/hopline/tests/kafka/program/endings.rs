//! Logs whose last offset is no record to show. A reader that waits for one never ends.
//! Compacted topics are in `no_false_drops`, and producers that keep writing in `under_load`.

use testbed::{Record, Scope};

use super::{HOPLINE, an_hour_ago};

#[test]
fn a_report_ends_on_markers_aborted_data_open_transactions_and_empty_partitions() {
    let scope = Scope::new(&["placed"], 7);
    let writer = scope.service("intake").transactional("intake");
    let write = |partition: i32| {
        writer.begin();
        writer.send(Record::order(partition as usize, "placed", partition, an_hour_ago()));
    };
    // Partitions 0 to 2 have a committed record. After it come nothing, an aborted record and an open one.
    for partition in 0..=2 {
        write(partition);
        writer.commit_transaction(None);
    }
    // 3 has only aborted data, 4 only a marker, 5 nothing any more, and 6 never had anything.
    for partition in [1, 3, 4, 5] {
        write(partition);
        writer.abort();
    }
    write(2);
    let topic = scope.name("placed");
    scope.kafka.delete_records(&topic, 4, 1);
    scope.kafka.delete_records(&topic, 5, 2);
    let watermarks: Vec<_> = (0..7).map(|partition| scope.kafka.watermarks(&topic, partition)).collect();
    assert_eq!(watermarks, [(0, 2), (0, 4), (0, 3), (0, 2), (1, 2), (2, 2), (0, 0)]);

    for hopline in [scope.on_brokers(HOPLINE), scope.on_files(HOPLINE)] {
        let hopline = hopline.with(&["--route", "@placed > @enrich"]);
        hopline.report("coverage").are("records distinct_traces", &["3 3"]);
        hopline.report("delivery").are("arrived", &["3"]);
        assert_eq!(hopline.with(&["--from", &testbed::now_ms().to_string()]).report("coverage").0.len(), 0);
    }
}

#[test]
fn every_report_ends_on_an_empty_topic() {
    let scope = Scope::new(&["placed"], 2);
    let hopline = scope.on_brokers(HOPLINE).with(&["--route", "@placed > @enrich"]);
    for report in
        "latency latency_percentiles topology bipartite_topology hop_distribution coverage stuck_trace delivery"
            .split(' ')
    {
        assert_eq!(hopline.report(report).0.len(), 0);
    }
    hopline.run(&["report", "stuck_trace", "--check"]).exits(2);
}
