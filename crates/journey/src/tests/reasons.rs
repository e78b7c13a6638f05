//! Each reason, and the evidence that must not be taken for it.

use hopline_cluster::{GroupKind, Outcome, Problem};

use super::sim::{NOW, OPEN, Ref, Sim};
use crate::Report;

const NONE: [&str; 0] = [];

/// `enrich` has committed past three records, and continued the first and the last.
fn with_a_hole(routes: &[&str]) -> (Sim, Ref) {
    let mut sim = Sim::new(routes);
    let [first, hole, last] = ["first", "hole", "last"].map(|key| sim.start("placed", key, 1000));
    sim.pass(first, "enrich", "enriched", 1100);
    sim.pass(last, "enrich", "enriched", 1100);
    sim.commit_all("enrich", "placed");
    (sim, hole)
}

const ROUTE: &[&str] = &["placed > enrich > enriched|dlq!"];

#[test]
fn a_record_between_two_continued_ones_is_dropped() {
    let (sim, _) = with_a_hole(ROUTE);
    assert_eq!(sim.stuck(), ["hole enrich dropped"]);
    assert_eq!(sim.delivery(), ["enrich dropped=1 done=2"]);
}

#[test]
fn a_record_at_either_end_needs_an_old_library_marker_to_be_dropped() {
    let mut sim = Sim::new(ROUTE);
    let [early, middle, fetched, young, marked] =
        ["early", "middle", "fetched", "young", "marked"].map(|key| sim.start("placed", key, 0));
    sim.pass(middle, "enrich", "enriched", 10);
    sim.mark_as(fetched, "enrich", None, true, 10);
    sim.mark(young, "enrich", NOW - 60_000);
    sim.mark(marked, "enrich", NOW - 60_001);
    sim.mark(early, "audit", 10);
    sim.commit_all("enrich", "placed");
    assert_eq!(
        sim.stuck(),
        ["early enrich no-output", "fetched enrich no-output", "marked enrich dropped", "young enrich no-output"]
    );
}

#[test]
fn a_step_is_stuck_only_beyond_its_own_deadline() {
    let mut sim = Sim::new(&["placed > enrich", "placed > audit[2m]"]);
    sim.start("placed", "late", NOW - 60_001);
    sim.start("placed", "due", NOW - 60_000);
    assert_eq!(sim.report(Report::StuckTrace, "key waiting_for reason stuck_for_ms"), ["late enrich unknown 60001"]);
}

#[test]
fn transactions_explain_before_anything_else() {
    for (outcome, reason) in [(OPEN, "open-transaction"), (Outcome::Aborted, "aborted")] {
        for route in [ROUTE, &["placed > enrich? > enriched"]] {
            let (mut sim, hole) = with_a_hole(route);
            let output = sim.pass(hole, "enrich", "enriched", 1200);
            sim[output].outcome = outcome;
            assert_eq!(sim.stuck(), [format!("hole enrich {reason}")]);
            sim.pass(hole, "enrich", "enriched/1", 1300);
            assert_eq!(sim.delivery(), ["enrich done=3"]);
        }
    }
}

#[test]
fn an_aborted_attempt_that_will_be_retried_is_only_lag() {
    let mut sim = Sim::new(ROUTE);
    let input = sim.start("placed", "k", 0);
    let output = sim.pass(input, "enrich", "enriched", 10);
    sim[output].outcome = Outcome::Aborted;
    assert_eq!(sim.stuck(), ["k enrich aborted"]);
    sim.group("enrich");
    assert_eq!(sim.stuck(), ["k enrich lagging"]);
}

#[test]
fn an_open_transaction_holds_back_only_groups_that_stand_before_it() {
    let mut sim = Sim::new(&["placed > ship"]);
    let [before, open, _] = ["before", "open", "behind"].map(|key| sim.start("placed", key, 0));
    sim[open].outcome = OPEN;
    sim.commit_past("ship", before);
    assert_eq!(sim.stuck(), ["behind ship open-transaction"]);
    assert!(sim.report(Report::StuckTrace, "detail")[0].contains("txn-7"));
    sim.commit_past("ship", open);
    assert_eq!(sim.stuck(), ["behind ship lagging"]);
}

#[test]
fn a_dead_letter_counts_at_once_by_trace_or_by_offset() {
    for route in ["placed > enrich > enriched|dlq!", "placed > enrich? > enriched|dlq!", "placed > enrich > dlq!"] {
        let mut sim = Sim::new(&[route]);
        let [stamped, copied, named] = ["stamped", "copied", "named"].map(|key| sim.start("placed", key, NOW));
        sim.pass(stamped, "enrich", "dlq", NOW);
        sim.copy(copied, "dlq", NOW);
        let letter = sim.bare("dlq", "", NOW);
        sim.name_source(letter, named);
        sim.commit_all("enrich", "placed");
        assert_eq!(sim.delivery(), ["enrich dead_lettered=3"], "{route}");
    }
}

#[test]
fn a_shared_dead_letter_topic_blames_only_the_service_that_wrote() {
    let mut sim = Sim::new(&["placed > enrich > enriched > ship > dlq!", "placed > audit > dlq!"]);
    let placed = sim.start("placed", "k", 0);
    let enriched = sim.pass(placed, "enrich", "enriched", 10);
    sim.copy(enriched, "dlq", 20);
    sim.commit_all("audit", "placed");
    assert_eq!(sim.stuck(), ["k ship dead-lettered"]);
}

#[test]
fn an_output_without_the_trace_is_a_break_and_no_drop() {
    let (mut sim, _) = with_a_hole(ROUTE);
    sim.bare("enriched", "unrelated", 1200);
    assert_eq!(sim.stuck(), ["hole enrich dropped"]);
    let mut restarted = sim.clone();
    sim.bare("enriched", "hole", 1200);
    assert_eq!(sim.stuck(), ["hole enrich trace-broken"]);
    restarted.start("enriched", "hole", 1200);
    restarted.start("placed/1", "rekeyed", 1000);
    restarted.commit_all("enrich", "placed");
    assert_eq!(restarted.stuck(), ["hole enrich trace-broken", "rekeyed enrich trace-broken"]);
}

#[test]
fn a_record_that_went_to_another_topic_is_not_dropped() {
    let ways: [fn(&mut Sim, Ref); 6] = [
        |sim, _| _ = sim.bare("dlq", "hole", 1200),
        |sim, _| {
            sim.options.correlate = Some(crate::Correlate::Key);
            sim.options.topics = Some(".*".parse().unwrap());
            sim.bare("errors", "hole", 1200);
        },
        |sim, hole| _ = sim.pass(hole, "enrich", "placed-retry", 1200),
        |sim, hole| _ = sim.copy(hole, "placed-retry", 1200),
        |sim, _| _ = sim.bare("placed-retry", "hole", 1200),
        |sim, hole| {
            let retry = sim.bare("placed-retry", "", 1200);
            sim.name_source(retry, hole);
        },
    ];
    for way in ways {
        let (mut sim, hole) = with_a_hole(ROUTE);
        way(&mut sim, hole);
        assert_eq!(sim.stuck(), ["hole enrich no-output"]);
    }
}

#[test]
fn another_services_write_does_not_excuse_a_drop() {
    let (mut sim, hole) = with_a_hole(&["placed > enrich > enriched", "placed > audit? > enriched"]);
    sim.options.topics = Some(".*".parse().unwrap());
    sim.commit_all("audit", "placed");
    sim.pass(hole, "audit", "enriched", 1200);
    sim.pass(hole, "archiver", "archive", 1200);
    assert_eq!(sim.stuck(), ["hole enrich dropped"]);
}

#[test]
fn a_filter_may_write_nothing_and_a_changelog_implies_one() {
    assert_eq!(with_a_hole(&["placed > enrich? > enriched"]).0.delivery(), ["enrich done=3"]);
    let (mut sim, _) = with_a_hole(ROUTE);
    sim.create("enricher-store-changelog");
    assert_eq!(sim.delivery(), ["enrich dropped=1 done=2"]);
    sim.create("enrich-store-changelog");
    assert_eq!(sim.delivery(), ["enrich done=3"]);
    assert!(sim.analyse().coverage().notes.iter().any(|note| note.contains("enrich-store-changelog")));
}

#[test]
fn lost_outputs_leave_a_step_unproven_until_an_older_record_follows_the_gap() {
    let (mut sim, hole) = with_a_hole(ROUTE);
    let compacted = sim.pass(hole, "enrich", "enriched/1", 1100);
    sim[compacted].gone = true;
    assert_eq!(sim.delivery(), ["enrich unproven=1 done=2"]);
    assert_eq!(sim.stuck(), NONE);
    let mut expired = sim.clone();
    expired.log_starts.insert(("enriched".into(), 1), 1);
    assert_eq!(expired.delivery(), ["enrich unproven=1 done=2"]);
    sim.bare("enriched/1", "older", 999);
    assert_eq!(sim.stuck(), ["hole enrich dropped"]);
}

#[test]
fn an_unread_record_is_explained_by_its_group() {
    let mut sim = Sim::new(&["placed > ship"]);
    let input = sim.start("placed", "k", 0);
    sim.commit_all("other", "placed");
    assert_eq!(sim.stuck(), ["k ship unknown"]);
    assert!(sim.report(Report::StuckTrace, "detail")[0].contains("read by other"));
    sim.mark(input, "ship", 25);
    assert_eq!(sim.report(Report::Delivery, "done p50_ms"), ["1 25.0"]);
    sim.group("ship");
    assert_eq!(sim.stuck(), ["k ship lagging"]);
    sim.group("ship").has_members = false;
    assert_eq!(sim.stuck(), ["k ship no-consumer"]);
    sim.group("ship").kind = GroupKind::Simple;
    assert_eq!(sim.stuck(), ["k ship lagging"]);
    sim.mark_as(input, "ship", Some("other"), false, 30);
    assert_eq!(sim.stuck(), NONE);
    sim.options.groups.insert("ship".into(), "never-started".into());
    assert_eq!(sim.stuck(), ["k ship no-consumer"]);
}

#[test]
fn what_could_not_be_read_gives_unknown() {
    let (mut sim, hole) = with_a_hole(ROUTE);
    sim.mark(hole, "enrich", 1000);
    let mut hidden = sim.clone();
    hidden.group("enrich").complete = false;
    assert_eq!(hidden.stuck(), ["hole enrich unknown"]);
    sim.problems.push(Problem { topic: Some("dlq".into()), partition: None, message: "no leader".into() });
    assert_eq!(sim.stuck(), ["hole enrich unknown"]);
    assert_eq!(sim.analyse().coverage().problems, ["topic dlq: no leader"]);
}

#[test]
fn a_backlog_from_before_the_period_gets_a_row() {
    let mut sim = Sim::new(&["placed > ship"]);
    let old: Vec<Ref> = (0..5).map(|_| sim.start("placed", "old", 0)).collect();
    sim.start("placed", "new", NOW);
    sim.period.from = Some(NOW);
    let backlog = |sim: &Sim| sim.report(Report::StuckTrace, "trace_id offset offsets reason");
    sim.commit_past("ship", old[3]);
    assert_eq!(backlog(&sim), NONE);
    sim.commit_past("ship", old[0]);
    assert_eq!(backlog(&sim), ["null 1 4 lagging"]);
    sim.group("ship").has_members = false;
    assert_eq!(backlog(&sim), ["null 1 4 no-consumer"]);
    let mut all_aborted = sim.clone();
    old[1..].iter().for_each(|record| all_aborted[*record].outcome = Outcome::Aborted);
    assert_eq!(backlog(&all_aborted), NONE);
    sim.log_starts.insert(("placed".into(), 0), 5);
    assert_eq!(backlog(&sim), ["null 1 4 expired"]);
}

#[test]
fn a_named_route_binds_only_its_pipeline() {
    let mut sim = Sim::new(&["orders: placed > ship", "refunds: placed > ship[1h]", "placed > audit[1h]"]);
    for pipeline in ["orders", "refunds", "other"] {
        sim.start_in(pipeline, "placed", pipeline, 0);
    }
    assert_eq!(sim.stuck(), ["orders ship unknown"]);
    let rows = sim.report(Report::Delivery, "pipeline service");
    assert_eq!(rows, ["orders audit", "orders ship", "other audit", "refunds audit", "refunds ship"]);
}

#[test]
fn a_dead_letter_topic_of_a_later_step_may_hold_this_steps_failures() {
    let (mut sim, hole) = with_a_hole(&["placed > enrich > enriched > ship[1h] > dlq!"]);
    sim.copy(hole, "dlq", 1200);
    assert_eq!(sim.stuck(), ["hole enrich no-output"]);
}

#[test]
fn an_unsampled_output_shows_a_break_unless_an_unsampled_input_explains_it() {
    let (mut sim, _) = with_a_hole(ROUTE);
    for (topic, reason) in [("enriched", "trace-broken"), ("placed", "dropped")] {
        let unsampled = sim.bare(topic, "hole", 1200);
        sim[unsampled].headers = vec![("x-isotope-ext".into(), b"1;s=0".into())];
        assert_eq!(sim.stuck(), [format!("hole enrich {reason}")]);
    }
}

#[test]
fn a_marker_does_not_finish_a_last_step_whose_group_never_committed() {
    let mut sim = Sim::new(&["placed > ship"]);
    let input = sim.start("placed", "k", 0);
    sim.mark_as(input, "ship", Some("shipper"), false, 30);
    sim.group("shippers");
    let expected = "no-consumer group shipper does not exist; did you mean shippers?";
    assert_eq!(sim.report(Report::StuckTrace, "reason detail"), [expected]);
}

#[test]
fn what_goes_unchecked_is_said() {
    let mut sim = Sim::new(&["order: placed > ship", "placed > audit"]);
    sim.start("placed", "k", 0);
    sim.period.from = Some(1);
    let mut analysis = sim.analyse();
    assert_eq!(analysis.check().unwrap().traces, 0);
    let notes = analysis.coverage().notes.join("\n");
    assert!(notes.contains("pipeline order, so none owes that route; did you mean orders?"), "{notes}");
    assert!(notes.contains("just before --from (1)"), "{notes}");
}

#[test]
fn an_output_that_was_consumed_before_its_topic_was_made_again_is_unproven() {
    let mut sim = Sim::new(ROUTE);
    let input = sim.start("placed", "k", 0);
    let output = sim.pass(input, "enrich", "enriched", 5);
    sim.mark(input, "enrich", 1);
    sim.mark(output, "ship", 9);
    sim.delete("enriched");
    assert_eq!(sim.delivery(), ["enrich unproven=1"]);
}

#[test]
fn of_two_groups_on_markers_one_with_members_counts_whichever_wrote_last() {
    let mut sim = Sim::new(&["placed > ship"]);
    let input = sim.start("placed", "k", 0);
    let detail = |sim: &Sim| sim.report(Report::StuckTrace, "detail").remove(0);
    for (time, group) in [(1, "blue"), (2, "green"), (3, "blue")] {
        sim.mark_as(input, "ship", Some(group), false, time);
        sim.group(group);
    }
    assert!(detail(&sim).starts_with("group green"));
    sim.group("green").has_members = false;
    assert!(detail(&sim).starts_with("group blue"));
}
