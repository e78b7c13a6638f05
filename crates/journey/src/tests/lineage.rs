//! Which record is whose output, and which is a duplicate.

use super::sim::Sim;
use crate::{Report, Wanted};

const LINES: &[&str] = &["placed > split > lines > pack > packed"];

#[test]
fn siblings_of_one_millisecond_are_told_apart_by_hop_id() {
    let mut sim = Sim::new(LINES);
    let order = sim.start("placed", "k", 0);
    let lines = ["a", "b", "c"].map(|value| {
        let line = sim.pass(order, "split", "lines", 5);
        sim[line].value = value.into();
        sim.mark(line, "pack", 6);
        line
    });
    for line in [lines[0], lines[2]] {
        let packed = sim.pass(line, "pack", "packed", 9);
        sim[packed].value = sim[line].value.clone();
    }
    assert_eq!(sim.delivery(), ["split done=1", "pack dropped=1"]);
    assert_eq!(sim.report(Report::StuckTrace, "offset"), ["1"]);
}

#[test]
fn the_java_librarys_growing_list_does_not_make_a_sibling_an_ancestor() {
    let mut sim = Sim::new(LINES);
    let order = sim.start("placed", "k", 0);
    let first = sim.java(order, "split", "lines", 5);
    let second = sim.java(first, "split", "lines", 5);
    [first, second].into_iter().for_each(|line| sim.java_mark(line, "pack", 6));
    sim.java(second, "pack", "packed", 9);
    assert_eq!(sim.report(Report::StuckTrace, "offset reason"), ["0 dropped"]);
}

#[test]
fn a_marker_without_an_offset_says_nothing_of_one_sibling_among_several() {
    let mut sim = Sim::new(&["lines > pack > packed"]);
    let first = sim.start("lines", "a", 0);
    let second = sim.copy(first, "lines", 0);
    sim[second].key = Some("b".into());
    sim.java_mark(first, "pack", 1);
    assert_eq!(sim.stuck(), ["a pack unknown"]);
    sim.java_mark(second, "pack", 2);
    assert_eq!(sim.stuck(), ["a pack dropped"]);
}

#[test]
fn a_later_hop_list_stands_in_for_an_output_that_is_gone() {
    let mut sim = Sim::new(&["placed > enrich > enriched|dlq! > ship > shipped"]);
    let [shipped, failed] = ["shipped", "failed"].map(|key| sim.start("placed", key, 0));
    let [output, never_sent] = [shipped, failed].map(|input| sim.java(input, "enrich", "enriched", 40));
    (sim[output].gone, sim[never_sent].gone) = (true, true);
    sim.java(output, "ship", "shipped", 50);
    sim.java(never_sent, "enrich", "dlq", 50);
    assert_eq!(sim.report(Report::Delivery, "service done dead_lettered p50_ms"), ["enrich 1 1 40.0"]);
}

#[test]
fn an_output_may_come_by_a_retry_topic_and_before_its_input_by_the_clock() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let input = sim.start("placed", "k", 5000);
    let first_lap = sim.pass(input, "enrich", "placed-retry", 3000);
    let second_lap = sim.pass(first_lap, "enrich", "placed-retry", 3000);
    sim.pass(second_lap, "enrich", "enriched", 3500);
    assert_eq!(sim.report(Report::Delivery, "done p50_ms"), ["1 -1500.0"]);
}

#[test]
fn a_duplicate_owes_nothing_but_its_output_counts() {
    let mut sim = Sim::new(&["placed > enrich > enriched > ship > shipped"]);
    let input = sim.start("placed", "k", 0);
    sim.pass(input, "enrich", "enriched", 10);
    let again = sim.pass(input, "enrich", "enriched/1", 70);
    sim.pass(again, "ship", "shipped", 80);
    assert_eq!(sim.delivery(), ["enrich done=1", "ship done=1 duplicates=1"]);
    assert_eq!(sim.report(Report::Delivery, "p99_ms"), ["10.0", "70.0"]);
}

#[test]
fn laps_of_a_loop_are_no_duplicates_even_past_a_full_hop_list() {
    for send in [Sim::pass, Sim::java] {
        let mut sim = Sim::new(&["ping > a > pong > b > ping"]);
        let mut last = sim.start("ping", "k", 0);
        for lap in 1..=40 {
            last = send(&mut sim, last, "a", "pong", lap * 2);
            last = send(&mut sim, last, "b", "ping", lap * 2 + 1);
        }
        assert_eq!(sim.delivery(), ["a pending=1", "b done=1"]);
        assert_eq!(sim.report(Report::StuckTrace, "offset"), ["40"]);
    }
}

#[test]
fn unstamped_copies_are_outputs_with_no_time_and_never_duplicates() {
    let mut sim = Sim::new(&["placed > streams > enriched > ship"]);
    let input = sim.start("placed", "k", 0);
    for time in [10, 20] {
        let copy = sim.copy(input, "enriched", time);
        sim.java_mark(copy, "ship", time + 5);
    }
    assert_eq!(sim.report(Report::Delivery, "service done duplicates p50_ms"), ["streams 1 0 null", "ship 1 0 5.0"]);
    assert_eq!(sim.analyse().coverage().counts.unstamped_copies, 2);
    let edges = sim.report(Report::BipartiteTopology, "producer_service topic consumer_service records");
    assert_eq!(edges, ["streams enriched null 2", "null enriched ship 2", "intake placed null 1"]);
}

#[test]
fn one_output_serves_every_input_that_it_links() {
    let mut sim = Sim::new(&["placed > batch > batches"]);
    let [a, b, _, d] = ["a", "b", "left-out", "java"].map(|key| sim.start("placed", key, 0));
    sim.strip(d, "x-isotope-ext");
    sim.join(&[a, b, d], "batch", "batches", 30);
    sim.commit_all("batch", "placed");
    assert_eq!(sim.stuck(), ["left-out batch dropped"]);
    let found = sim.analyse().find(&Wanted::Key(b"b".into())).unwrap();
    let shown: Vec<_> =
        found.journeys[0].records.iter().map(|r| (r.topic.as_str(), r.parent, r.linked_trace_id.is_some())).collect();
    assert_eq!(shown, [("placed", None, false), ("batches", Some(0), true)]);
}

#[test]
fn scalar_headers_alone_match_by_hop_count() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let [done, lost] = ["done", "lost"].map(|key| sim.start("placed", key, 0));
    let output = sim.pass(done, "enrich", "enriched", 200);
    sim.java_mark(lost, "enrich", 5);
    for record in [done, lost, output] {
        sim.strip(record, "x-isotope");
    }
    assert_eq!(sim.report(Report::Delivery, "done dropped p50_ms"), ["1 1 200.0"]);
}
