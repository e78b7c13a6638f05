//! The rows that are published, against those that are reported.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::prelude::*;
use serde_json::{Value, json};

use super::feeds::{Fed, follow_roughly};
use super::order::tangle;
use super::rig::{KEEP_ALL, Rig};
use super::sim::{NOW, Sim};
use crate::live::{Change, Keeping};
use crate::{Correlate, Report};

const MINUTE: i64 = 60_000;

fn fed(sim: &Sim, keeping: Keeping) -> Fed {
    Fed::on(Rig::new(sim, keeping), sim)
}

fn settle(fed: &mut Fed, sim: &Sim, time_ms: i64) {
    fed.rig.follow(sim, time_ms);
    fed.drain_rows(time_ms);
}

#[track_caller]
fn assert_same(fed: &mut Fed, case: &str) {
    for report in Report::ALL {
        assert_eq!(fed.published(report), fed.reported(report), "{case}: {report}");
    }
}

fn cells(fed: &Fed, report: Report, columns: [&str; 2]) -> Value {
    let mut rows = Vec::from_iter(fed.published(report).iter().map(|row| json!(columns.map(|column| &row[column]))));
    rows.sort_by_key(|row| row[0].as_i64());
    rows.into()
}

fn foreign(report: Report, key: &str) -> Change {
    Change { report, key: key.to_owned(), row: Some((vec![], String::new())) }
}

fn records_by_window(fed: &Fed) -> Value {
    cells(fed, Report::Coverage, ["window_start", "records"])
}

#[test]
fn however_it_is_followed_and_interrupted_the_topics_end_equal_to_the_reports() {
    let mut tombstones = 0;
    for seed in 0..12 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut fed = follow_roughly(&tangle(rng), rng, NOW);
        assert_same(&mut fed, &format!("seed {seed}"));
        tombstones += fed.log.iter().filter(|change| change.row.is_none()).count();
    }
    assert!(tombstones > 20, "the cases are too tame: {tombstones} rows were deleted");
}

#[test]
fn keys_are_compact_json_in_the_order_of_their_columns() {
    let mut sim = Sim::new(&["placed > ship"]);
    sim.log_starts.insert(("placed".into(), 0), 3);
    let read = sim.start("placed", "read", 0);
    (0..3).for_each(|_| _ = sim.start_in("a \"b\"", "placed", "k", 0));
    sim.commit_past("ship", read);
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, NOW);
    let keys = |report| Vec::from_iter(fed.log.iter().filter(|row| row.report == report).map(|row| row.key.as_str()));
    let window = r#"{"window_start":0,"window_end":60000,"pipeline":"a \"b\"","#;
    assert_eq!(keys(Report::Delivery), [format!(r#"{window}"topic":"placed","service":"ship","next_topic":null}}"#)]);
    let step = r#""last_topic":"placed","waiting_for":"ship","next_topic":null"#;
    let stuck =
        [format!(r#"{{"trace_id":null,{step},"partition":0}}"#), format!(r#"{{"trace_id":"{:032x}",{step}}}"#, 4)];
    assert_eq!(keys(Report::StuckTrace), stuck);
}

#[test]
fn nothing_is_written_again_for_time_passing_a_restart_or_a_rebuild() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let inputs = ["a", "lost", "c"].map(|key| sim.start("placed", key, 0));
    [0, 2].into_iter().for_each(|index| _ = sim.pass(inputs[index], "enrich", "enriched", 5));
    sim.commit_all("enrich", "placed");
    let mut fed = fed(&sim, KEEP_ALL);
    [1, 2].into_iter().for_each(|minutes| settle(&mut fed, &sim, minutes * MINUTE));
    assert_eq!(cells(&fed, Report::StuckTrace, ["key", "reason"]), json!([["lost", "dropped"]]));
    let written = fed.log.len();
    settle(&mut fed, &sim, 3 * MINUTE);
    fed.restart(&sim);
    settle(&mut fed, &sim, 4 * MINUTE);
    assert_eq!(fed.log[written..], []);

    // The new store calls the step pending for one deadline. Only `delivery` may show that.
    fed.rebuild(&sim);
    [5, 6].into_iter().for_each(|minutes| settle(&mut fed, &sim, minutes * MINUTE));
    assert!(fed.log[written..].iter().all(|change| change.report == Report::Delivery));
    assert_same(&mut fed, "rebuilt");
}

#[test]
fn what_cleared_while_nobody_published_is_deleted() {
    for case in ["restarted", "unfed", "rebuilt"] {
        let mut sim = Sim::new(&["placed > ship"]);
        sim.start("placed", "k", 0);
        sim.group("ship");
        let mut fed = fed(&sim, KEEP_ALL);
        settle(&mut fed, &sim, 2 * MINUTE);
        assert_eq!(cells(&fed, Report::StuckTrace, ["key", "reason"]), json!([["k", "lagging"]]));
        sim.commit_all("ship", "placed");
        if case == "unfed" {
            fed.restart_unfed(&sim);
        }
        fed.rig.follow(&sim, 3 * MINUTE);
        if case == "rebuilt" {
            fed.rebuild(&sim)
        } else {
            fed.restart(&sim)
        }
        settle(&mut fed, &sim, 4 * MINUTE);
        assert_eq!(fed.published(Report::StuckTrace), [] as [Value; 0], "{case}");
        assert_same(&mut fed, case);
    }
}

#[test]
fn a_late_record_revises_only_its_windows_and_a_commit_alone_adds_an_edge() {
    let mut sim = Sim::new(&["placed > enrich > enriched"]);
    let inputs = [0, 10, 20].map(|minutes| sim.start("placed", "k", minutes * MINUTE));
    inputs.into_iter().for_each(|input| _ = sim.pass(input, "enrich", "enriched", sim[input].time + 5));
    sim.commit_past("enrich", inputs[0]);
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, 30 * MINUTE);
    let windows_since = |fed: &Fed, from: usize| {
        let window = |change: &Change| change.row.as_ref().unwrap().0[0].as_i64().unwrap() / MINUTE;
        let windowed = fed.log[from..].iter().filter(|change| change.report != Report::StuckTrace);
        Vec::from_iter(BTreeSet::from_iter(windowed.map(window)))
    };
    let written = fed.log.len();
    sim.commit_all("enrich", "placed");
    settle(&mut fed, &sim, 31 * MINUTE);
    assert_eq!(windows_since(&fed, written), [10, 20]);

    // Its origin is in one window, which holds none of its records, and it is in another.
    let (written, late) = (fed.log.len(), sim.start("placed", "late", 7 * MINUTE));
    sim[late].time = 10 * MINUTE;
    settle(&mut fed, &sim, 32 * MINUTE);
    assert_eq!(windows_since(&fed, written), [7, 10]);
    assert_same(&mut fed, "late");
}

#[test]
fn a_window_that_the_start_cuts_or_that_kafka_has_lost_keeps_its_rows() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    [10_000, 50_000, 70_000].into_iter().for_each(|time| _ = sim.start("placed", "k", time));
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, 2 * MINUTE);
    fed.rig.keeping.from_ms = Some(30_000);
    sim.start("placed", "k", 80_000);
    fed.rebuild(&sim);
    settle(&mut fed, &sim, 3 * MINUTE);
    assert_eq!(records_by_window(&fed), json!([[0, 2], [MINUTE, 2]]));

    fed.rig.keeping.from_ms = None;
    sim.log_starts.insert(("placed".into(), 0), 2);
    fed.rebuild(&sim);
    settle(&mut fed, &sim, 4 * MINUTE);
    assert_eq!((records_by_window(&fed), fed.dropped_windows), (json!([[0, 2], [MINUTE, 2]]), 0));
}

#[test]
fn expiry_makes_no_row_smaller_and_counts_the_windows_that_it_costs() {
    let mut sim = Sim::new(&["placed > enrich[1h] > enriched"]);
    let mut fed = fed(&sim, Keeping { age: Duration::from_secs(1200), ..KEEP_ALL });
    let slow = sim.start("placed", "slow", 0);
    settle(&mut fed, &sim, 1000);
    sim.pass(slow, "enrich", "enriched", 10 * MINUTE);
    sim.start("enriched", "other", 10 * MINUTE);
    settle(&mut fed, &sim, 11 * MINUTE);
    let whole = fed.published(Report::Coverage);
    assert_eq!(records_by_window(&fed), json!([[0, 1], [10 * MINUTE, 2]]));

    // The slow trace goes whole, and so from the later window too.
    settle(&mut fed, &sim, 21 * MINUTE);
    assert_eq!(fed.reported(Report::Coverage)[0]["records"], 1);
    sim.options.deadline = Duration::from_secs(1);
    fed.restart(&sim);
    settle(&mut fed, &sim, 22 * MINUTE);
    assert_eq!((&fed.published(Report::Coverage), fed.dropped_windows), (&whole, 0));

    // This one expires during an outage.
    sim.start("placed", "unpublished", 23 * MINUTE);
    [23, 50].into_iter().for_each(|minutes| fed.rig.follow(&sim, minutes * MINUTE));
    fed.drain(50 * MINUTE);
    assert_eq!((fed.published(Report::Coverage), fed.dropped_windows), (whole, 1));
}

#[test]
fn another_writers_rows_give_way_unless_their_windows_are_longer() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    sim.start("placed", "k", 0);
    let mut fed = fed(&sim, KEEP_ALL);
    fed.log = vec![
        foreign(Report::StuckTrace, r#"{"trace_id":"gone"}"#),
        foreign(Report::Coverage, r#"{"window_start":120000,"window_end":180000}"#),
        foreign(Report::Coverage, r#"{"window_start":0,"window_end":300000}"#),
        foreign(Report::Coverage, "no JSON"),
    ];
    settle(&mut fed, &sim, MINUTE);
    let mut deleted = Vec::from_iter(fed.log.iter().filter(|change| change.row.is_none()).map(|change| &change.key));
    deleted.sort();
    assert_eq!(deleted, [&fed.log[0].key, &fed.log[1].key]);
}

#[test]
fn a_view_from_before_the_index_neither_deletes_nor_skips_a_stores_history() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    sim.start("placed", "published", 0);
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, MINUTE);
    fed.restart_unfed(&sim);
    sim.start("placed", "unpublished", 2 * MINUTE);
    fed.rig.follow(&sim, 3 * MINUTE);
    fed.restart(&sim);
    fed.rig.follow(&sim, 4 * MINUTE);
    let view = fed.rig.tracker().view();
    (0..5).for_each(|_| _ = fed.write_rows_of(&view, 4 * MINUTE, true));
    assert_eq!(records_by_window(&fed), json!([[0, 1]]));
    fed.drain(4 * MINUTE);
    assert_eq!(records_by_window(&fed), json!([[0, 1], [2 * MINUTE, 1]]));
}

#[test]
fn an_id_that_outgrows_its_limit_leaves_published_windows_alone_and_holds_back_no_others() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    sim.options.correlate = Some(Correlate::Key);
    (0..3).for_each(|time| _ = sim.bare("placed", "hot", time));
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, MINUTE);
    let first_window = |fed: &Fed| {
        let rows = Report::ALL.into_iter().flat_map(|report| fed.published(report));
        Vec::from_iter(rows.filter(|row| row["window_start"] == 0))
    };
    let whole = first_window(&fed);
    assert!(whole.len() > 2);

    // The cut takes from this window too, before it is first published.
    ["hot", "other"].into_iter().for_each(|key| _ = sim.bare("placed", key, 5 * MINUTE));
    fed.rig.follow(&sim, 6 * MINUTE);
    (0..10_000).for_each(|time| _ = sim.bare("placed", "hot", 10 * MINUTE + time));
    settle(&mut fed, &sim, 20 * MINUTE);
    assert_eq!((first_window(&fed), fed.dropped_windows), (whole.clone(), 0));
    assert_eq!(records_by_window(&fed), json!([[0, 3], [5 * MINUTE, 1], [10 * MINUTE, 10_000]]));

    sim.bare("placed", "late", 10);
    settle(&mut fed, &sim, 21 * MINUTE);
    assert_eq!((first_window(&fed), fed.dropped_windows), (whole, 1));
}

#[test]
fn a_new_store_publishes_nothing_until_it_has_read_every_topic_that_exists() {
    let mut sim = Sim::new(&["placed > enrich > enriched > ship"]);
    let input = sim.start("placed", "k", 0);
    sim.pass(input, "enrich", "enriched", 5);
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, 2 * MINUTE);
    let written = fed.log.len();
    sim.lose_leader("enriched");
    fed.rebuild(&sim);
    settle(&mut fed, &sim, 3 * MINUTE);
    assert_eq!((&fed.log[written..], fed.awaited_topic.as_deref()), (&[][..], Some("enriched")));

    sim.problems.clear();
    sim.options.routes.push("unmade > audit".parse().unwrap());
    sim.start("placed", "k", 3 * MINUTE);
    fed.restart(&sim);
    settle(&mut fed, &sim, 4 * MINUTE);
    assert_eq!(fed.awaited_topic, None);
    assert_same(&mut fed, "whole");

    // From then on an outage holds nothing back, even after a restart.
    sim.lose_leader("enriched");
    sim.start("placed", "k", 5 * MINUTE);
    fed.restart(&sim);
    settle(&mut fed, &sim, 6 * MINUTE);
    assert_eq!(fed.published(Report::Coverage), fed.reported(Report::Coverage));
}

#[test]
fn rows_that_are_not_found_again_stay_while_a_topic_cannot_be_read() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    sim.start("placed", "k", 0);
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, MINUTE);
    sim.start("placed", "k", 1);
    fed.rig.follow(&sim, 2 * MINUTE);
    sim.lose_leader("placed");
    fed.log.push(foreign(Report::StuckTrace, r#"{"trace_id":"unread"}"#));
    fed.log.push(foreign(Report::Coverage, r#"{"window_start":0,"window_end":60000}"#));
    let deleted = |fed: &Fed| fed.log.iter().filter(|change| change.row.is_none()).count();
    settle(&mut fed, &sim, 3 * MINUTE);
    assert_eq!(deleted(&fed), 0);
    sim.problems.clear();
    settle(&mut fed, &sim, 4 * MINUTE);
    assert_eq!(deleted(&fed), 2);
    assert_same(&mut fed, "readable");
}

#[test]
fn a_settled_window_is_repaired_after_any_record_but_its_own_last() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    sim.start("placed", "k", 0);
    let mut fed = fed(&sim, KEEP_ALL);
    settle(&mut fed, &sim, MINUTE);
    let older = fed.log.iter().find(|change| change.report == Report::Coverage).unwrap().clone();
    sim.start("placed", "k", 1);
    fed.rig.follow(&sim, 2 * MINUTE);
    (0..2).for_each(|_| _ = fed.write_rows(2 * MINUTE, true));
    assert_eq!((records_by_window(&fed), fed.queued_rows()), (json!([[0, 2]]), 0));

    let stranger = foreign(Report::Coverage, r#"{"window_start":0,"window_end":60000}"#);
    for record in [older.clone(), Change { row: None, ..older }, stranger] {
        let (case, written) = (format!("{record:?}"), fed.log.len());
        fed.log.push(record);
        fed.drain(2 * MINUTE);
        assert_same(&mut fed, &case);
        assert_eq!((fed.log.len() - written, fed.queued_rows()), (2, 0), "{case}");
    }
}
