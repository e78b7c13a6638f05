//! Journeys inferred from ids, with no headers or with a trace that broke.

use hopline_cluster::Outcome;

use super::sim::{OPEN, Sim};
use crate::{Correlate, KeySecret, Keys, Report, Wanted};

fn by_key(routes: &[&str]) -> Sim {
    let mut sim = Sim::new(routes);
    sim.options.correlate = Some(Correlate::Key);
    sim
}

#[test]
fn every_reason_holds_without_headers() {
    let mut sim = by_key(&["orders: placed > enrich > enriched|dlq!"]);
    for key in ["a", "dropped", "dead", "aborted", "open", "retried", "z"] {
        sim.bare("placed", key, 100);
    }
    for (topic, key, outcome) in [
        ("enriched", "a", Outcome::Committed),
        ("dlq", "dead", Outcome::Committed),
        ("enriched", "aborted", Outcome::Aborted),
        ("enriched", "open", OPEN),
        ("placed-retry", "retried", Outcome::Committed),
        ("enriched", "z", Outcome::Committed),
    ] {
        let output = sim.bare(topic, key, 150);
        sim[output].outcome = outcome;
    }
    sim.commit_all("enrich", "placed");
    let mut stuck = sim.report(Report::StuckTrace, "trace_id pipeline inferred reason");
    stuck.sort();
    let expected =
        ["aborted aborted", "dead dead-lettered", "dropped dropped", "open open-transaction", "retried no-output"];
    assert_eq!(stuck, expected.map(|row| row.replace(' ', " orders true ")));
    let topology = sim.report(Report::Topology, "pipeline producer_service topic records");
    assert_eq!(
        topology,
        [
            "default unknown placed-retry 1",
            "orders enrich dlq 1",
            "orders enrich enriched 2",
            "orders unknown placed 7"
        ]
    );
}

#[test]
fn an_output_answers_inputs_up_to_the_skew_newer_than_itself() {
    let mut sim = by_key(&["placed > enrich > enriched"]);
    for (key, time) in [("within", 6000), ("beyond", 6001)] {
        sim.bare("placed", key, time);
        sim.bare("enriched", key, 5000);
    }
    assert_eq!(sim.stuck(), ["beyond enrich unknown"]);
    assert_eq!(sim.report(Report::Delivery, "p50_ms"), ["-1000.0"]);
}

#[test]
fn too_few_outputs_for_an_id_prove_nothing_unless_the_step_filters() {
    for (service, expected) in [("enrich", "enrich unproven=1 done=1"), ("enrich?", "enrich done=2")] {
        let mut sim = by_key(&[&format!("placed > {service} > enriched")]);
        for time in [0, 10_000] {
            sim.bare("placed", "short", time);
            sim.bare("placed", "even", time);
            sim.bare("enriched", "even", time + 5);
        }
        sim.bare("enriched", "short", 10_005);
        assert_eq!(sim.delivery(), [expected]);
    }
}

#[test]
fn a_dead_letter_that_names_its_offset_answers_no_other_event_of_the_id() {
    let mut sim = by_key(&["placed > ship > dlq!"]);
    sim.bare("placed", "k", 0);
    let failed = sim.bare("placed", "k", 10);
    let letter = sim.bare("dlq", "k", 20);
    sim.name_source(letter, failed);
    sim.commit_all("ship", "placed");
    assert_eq!(sim.report(Report::StuckTrace, "offset reason"), ["1 dead-lettered"]);
}

#[test]
fn headers_on_some_records_lose_no_journey_that_correlation_finds() {
    for (stamp_inputs, stamp_outputs) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut sim = by_key(&["placed > enrich > enriched"]);
        let writer = |stamped| if stamped { Sim::start } else { Sim::bare };
        for key in ["a", "hole", "z"] {
            writer(stamp_inputs)(&mut sim, "placed", key, 0);
        }
        for key in ["a", "z"] {
            writer(stamp_outputs)(&mut sim, "enriched", key, 30);
        }
        sim.commit_all("enrich", "placed");
        assert_eq!(
            sim.report(Report::Delivery, "arrived done dropped p50_ms"),
            ["3 2 1 30.0"],
            "{stamp_inputs} {stamp_outputs}"
        );
    }
}

#[test]
fn keys_that_are_switched_off_still_match_and_never_show() {
    let mut sim = by_key(&["placed > enrich > enriched"]);
    sim.options.keys = Keys::Off;
    sim.bare("placed", "secret-a", 0);
    sim.bare("placed", "secret-b", 0);
    sim.bare("enriched", "secret-a", 5);
    assert_eq!(sim.stuck(), ["null enrich unknown"]);
    let shown_id = sim.report(Report::StuckTrace, "trace_id").remove(0);
    for wanted in [Wanted::Key(b"secret-b".into()), Wanted::Id("secret-b".into()), Wanted::Id(shown_id.clone())] {
        let found = sim.analyse().find(&wanted).unwrap();
        assert_eq!(found.journeys[0].trace_id, shown_id);
        assert!(!format!("{found:?}").contains("secret"));
    }
}

#[test]
fn hashed_keys_are_found_by_key_or_hash_and_never_show() {
    let mut sim = by_key(&["placed > enrich > enriched"]);
    sim.options.keys = Keys::Hashed(KeySecret::new(b"pepper"));
    sim.bare("placed", "secret-a", 0);
    sim.bare("placed", "secret-b", 0);
    sim.bare("enriched", "secret-a", 5);
    let hash = String::from_utf8(sim.options.keys.keep(b"secret-b").into()).unwrap();
    assert_eq!(sim.report(Report::StuckTrace, "trace_id key key_encoding"), [format!("{hash} {hash} hash")]);
    for typed in ["secret-b", &hash] {
        for wanted in [Wanted::Key(typed.into()), Wanted::Id(typed.into())] {
            let found = sim.analyse().find(&wanted).unwrap();
            assert_eq!(found.journeys[0].trace_id, hash);
            assert!(!format!("{found:?}").contains("secret"));
        }
    }
}

#[test]
fn an_id_with_too_many_records_is_left_out_and_said_so() {
    let mut sim = by_key(&["placed > ship"]);
    for time in 0..=100_000 {
        sim.bare("placed", "hot", time);
    }
    sim.bare("placed", "cold", 0);
    let budget = crate::Budget { memory_bytes: 1 << 20, threads: 1 };
    let mut analysis = sim.analyse_in(budget, |spans| vec![(0, 0, 0..spans[0].end)]);
    assert_eq!(analysis.check().unwrap().traces, 1);
    assert!(analysis.coverage().problems[0].starts_with("1 traces were left out"));
}

#[test]
fn a_record_that_skipped_a_topic_or_is_being_retried_is_not_dropped() {
    for topic in ["shipped", "placed-retry"] {
        let mut sim = Sim::new(&["placed > enrich > enriched > ship[1h] > shipped"]);
        sim.options.correlate_by_topic =
            ["placed", "enriched", "shipped"].map(|topic| (topic.into(), Correlate::Key)).into();
        for (key, next) in [("a", "enriched"), ("hole", topic), ("z", "enriched")] {
            sim.bare("placed", key, 0);
            sim.bare(next, key, 5);
        }
        sim.commit_all("enrich", "placed");
        assert_eq!(sim.stuck(), ["hole enrich no-output"], "{topic}");
    }
}

#[test]
fn one_output_does_not_prove_inputs_from_two_topics() {
    let mut sim = by_key(&["a|b > merge > merged"]);
    ["a", "b", "merged"].into_iter().for_each(|topic| _ = sim.bare(topic, "k", 0));
    assert_eq!(sim.delivery(), ["merge unproven=1", "merge unproven=1"]);
}

#[test]
fn a_correlation_id_finds_records_with_headers_too() {
    let mut sim = by_key(&["placed > ship"]);
    sim.start("placed", "order-7", 0);
    let found = sim.analyse().find(&Wanted::Id("order-7".into())).unwrap();
    assert_eq!(found.journeys.iter().map(|journey| journey.inferred).collect::<Vec<_>>(), [false]);
}

#[test]
fn within_one_millisecond_the_origin_is_the_first_topic_of_the_route() {
    let mut sim = by_key(&["placed > enrich > enriched"]);
    ["placed", "enriched"].into_iter().for_each(|topic| _ = sim.bare(topic, "k", 7));
    assert_eq!(sim.report(Report::Coverage, "origin_service"), ["unknown", "unknown"]);
}

#[test]
fn a_journey_that_is_cut_keeps_its_stuck_record() {
    let mut sim = by_key(&["placed > ship > dlq!"]);
    let records: Vec<_> = (0..1200).map(|time| sim.bare("placed", "k", time)).collect();
    let letter = sim.bare("dlq", "", 5);
    sim.name_source(letter, records[3]);
    sim.commit_all("ship", "placed");
    let journey = sim.analyse().find(&Wanted::Id("k".into())).unwrap().journeys.remove(0);
    assert_eq!((journey.records[0].steps[0].reason, journey.records_omitted), (Some(crate::Reason::DeadLettered), 200));
}
