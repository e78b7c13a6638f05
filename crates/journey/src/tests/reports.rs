//! Windows, periods and edges.

use super::sim::{Sim, rows};
use crate::{Period, Report, Wanted, Window};

#[test]
fn delivery_is_windowed_by_origin_and_the_rest_by_timestamp() {
    let mut sim = Sim::new(&["placed > enrich > enriched > ship"]);
    let input = sim.start("placed", "k", 59_999);
    sim.pass(input, "enrich", "enriched", 60_000);
    let windows = |report| {
        let rows = rows(&mut sim.analyse(), report, Window::MINUTE);
        rows.iter().map(|row| format!("{}..{}", row["window_start"], row["window_end"])).collect::<Vec<_>>()
    };
    assert_eq!(windows(Report::Delivery), ["0..60000", "0..60000"]);
    assert_eq!(windows(Report::Coverage), ["0..60000", "60000..120000"]);
}

#[test]
fn the_period_selects_what_is_reported_and_not_the_evidence() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    for time in [99_999, 100_000, 199_999, 200_000] {
        let input = sim.start("placed", "k", time);
        sim.pass(input, "enrich", "enriched", 500_000);
    }
    sim.period = Period { from: Some(100_000), to: Some(200_000) };
    assert_eq!(sim.delivery(), ["enrich done=2"]);
    assert_eq!(sim.report(Report::Coverage, "this_topic records"), ["placed 2"]);
}

#[test]
fn a_timestamp_copied_from_the_input_does_not_hide_latency() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let input = sim.start("placed", "k", 1000);
    let output = sim.pass(input, "enrich", "enriched", 1700);
    sim[output].time = 1000;
    assert_eq!(sim.report(Report::Latency, "this_topic max_latency_ms"), ["enriched 700", "placed 0"]);
}

#[test]
fn consume_edges_come_from_markers_else_offsets_else_hops() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let [a, b, c] = ["a", "b", "c"].map(|key| sim.start("placed", key, 0));
    sim.pass(a, "enrich", "enriched", 1);
    sim.pass(a, "enrich", "enriched", 2);
    let consumed = |sim: &Sim| {
        sim.report(Report::BipartiteTopology, "edge_type topic consumer_service records distinct_traces").pop().unwrap()
    };
    assert_eq!(consumed(&sim), "consume placed enrich 1 1");
    sim.commit_past("enrich", b);
    assert_eq!(consumed(&sim), "consume placed enrich 2 2");
    (0..3).for_each(|time| _ = sim.mark(c, "enrich", time));
    assert_eq!(consumed(&sim), "consume placed enrich 3 1");
}

#[test]
fn extreme_times_and_long_keys_are_taken_in_stride() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let keys = ["a", "b"].map(|end| "k".repeat(5000) + end);
    for (key, (sent, passed)) in keys.iter().zip([(i64::MAX, i64::MIN), (i64::MIN, i64::MAX)]) {
        let input = sim.start("placed", key, sent);
        sim.pass(input, "enrich", "enriched", passed);
    }
    for report in Report::ALL {
        assert_eq!(
            rows(&mut sim.analyse(), report, Window::MINUTE).is_empty(),
            report == Report::StuckTrace,
            "{report}"
        );
    }
    let found = sim.analyse().find(&Wanted::Key(keys[1].clone().into())).unwrap();
    assert_eq!(found.journeys.len(), 1);
    assert_eq!(found.journeys[0].records[0].key, Some("k".repeat(1024) + "…"));
}

#[test]
fn a_search_by_key_lists_untraced_records_with_their_groups() {
    let mut sim = Sim::new(&["placed > ship"]);
    let first = sim.bare("placed", "k", 0);
    sim.bare("placed", "k", 1);
    sim.commit_past("ship", first);
    let found = sim.analyse().find(&Wanted::Key(b"k".into())).unwrap();
    let standings: Vec<_> =
        found.untraced.iter().map(|record| (record.offset, record.groups[0].committed_past)).collect();
    assert_eq!(standings, [(0, true), (1, false)]);
}
