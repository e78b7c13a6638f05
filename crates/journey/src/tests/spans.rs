//! The spans of records and markers, and when they leave.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hopline_cluster::Outcome;
use rand::prelude::*;

use super::feeds::{Fed, TRACEPARENT, follow_roughly};
use super::order::tangle;
use super::rig::{KEEP_ALL, Rig};
use super::sim::{NOW, OPEN, Sim};
use crate::live::Keeping;
use crate::span::{Attribute, Span};
use crate::{Correlate, KeySecret, Keys};

const ROUTE: &[&str] = &["placed > enrich > enriched > ship"];

/// A record's span waits for a look that began after it was read.
fn settle(fed: &mut Fed, sim: &Sim, time_ms: i64) {
    [time_ms, time_ms + 1].into_iter().for_each(|time| fed.rig.follow(sim, time));
    while fed.send_spans(7, time_ms + 1, true) {}
}

fn spans_of(sim: &Sim) -> Vec<Span> {
    let mut fed = Fed::on(Rig::new(sim, KEEP_ALL), sim);
    settle(&mut fed, sim, NOW);
    fed.spans
}

/// By time, each as its time, service and name, and the times of what it links.
fn lines(spans: &[Span]) -> Vec<String> {
    let time_of = |id| spans.iter().find(|span| span.span_id == id).map_or(-1, |span| span.start_ms);
    let line = |span: &Span| {
        let parent = span.links.iter().find(|link| link.relation == "parent");
        assert_eq!(parent.map(|link| (link.trace_id, link.span_id)), span.parent_id.map(|id| (span.trace_id, id)));
        let links = span.links.iter().map(|link| format!(" {}={}", link.relation, time_of(link.span_id)));
        (span.start_ms, format!("{} {}: {}{}", span.start_ms, span.service, span.name, String::from_iter(links)))
    };
    BTreeSet::from_iter(spans.iter().map(line)).into_iter().map(|(_, line)| line).collect()
}

fn attribute<'s>(span: &'s Span, wanted: &str) -> Option<&'s Attribute> {
    span.attributes.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

#[test]
fn sends_and_reads_hang_under_the_record_that_they_come_from() {
    let mut sim = Sim::new(ROUTE);
    let (first, second) = (sim.start("placed", "a", 10), sim.start("placed", "b", 11));
    sim[first].headers.push(("traceparent".into(), TRACEPARENT.into()));
    sim[second].headers.push(("traceparent".into(), b"00-bad".into()));
    sim.mark(first, "enrich", 20);
    sim.java_mark(second, "enrich", 21);
    let aborted = sim.pass(first, "enrich", "enriched", 29);
    sim[aborted].outcome = Outcome::Aborted;
    let joined = sim.join(&[first, second], "enrich", "enriched", 30);
    let by_java = sim.java(second, "enrich", "enriched", 31);
    sim[by_java].time = 35;
    sim.mark_as(joined, "ship", None, true, 40);
    sim.bare("placed", "untraced", 50);
    let spans = spans_of(&sim);
    assert_eq!(
        lines(&spans),
        [
            "10 intake: send placed traceparent=-1",
            "11 intake: send placed",
            "20 enrich: process placed parent=10",
            "21 enrich: process placed parent=11",
            "30 enrich: send enriched parent=10 input=11",
            "31 enrich: send enriched parent=11",
            "40 ship: receive enriched parent=30",
        ]
    );
    let at = |time: i64| spans.iter().find(|span| span.start_ms == time).unwrap();
    let link = at(10).links[0];
    assert_eq!(format!("00-{}-{}-01", hex::encode(link.trace_id), hex::encode(link.span_id)), TRACEPARENT);
    assert_eq!((at(10).trace_id, at(31).end_ms), (1_u128.to_be_bytes(), 35));
    assert_eq!(attribute(at(21), "messaging.kafka.offset"), Some(&Attribute::Number(1)));
}

#[test]
fn a_marker_that_fits_several_records_has_no_parent() {
    let mut sim = Sim::new(ROUTE);
    let input = sim.start("placed", "k", 0);
    let siblings = [1, 2].map(|time| sim.java(input, "enrich", "enriched", time));
    sim[siblings[1]].value = "another line".into();
    sim.java_mark(siblings[0], "ship", 3);
    assert_eq!(lines(&spans_of(&sim))[3], "3 ship: process enriched");
}

#[test]
fn inferred_journeys_have_spans_and_keys_show_only_as_configured() {
    let hash = Keys::Hashed(KeySecret::new(b"pepper"));
    for (keys, shown) in [(Keys::Shown, Some("order-7")), (hash, Some("hmac-")), (Keys::Off, None)] {
        let mut sim = Sim::new(ROUTE);
        (sim.options.correlate, sim.options.keys) = (Some(Correlate::Key), keys);
        [("placed", 0), ("enriched", 5), ("placed", 9000), ("enriched", 9005)]
            .into_iter()
            .for_each(|(topic, time)| _ = sim.bare(topic, "order-7", time));
        let spans = spans_of(&sim);
        let expected = [
            "0 unknown: send placed",
            "5 enrich: send enriched parent=0",
            "9000 unknown: send placed",
            "9005 enrich: send enriched parent=9000",
        ];
        assert_eq!(lines(&spans), expected);
        assert_eq!(attribute(&spans[0], "hopline.inferred"), Some(&Attribute::Flag(true)));
        match (attribute(&spans[0], "messaging.kafka.message.key"), shown) {
            (Some(Attribute::Text(key)), Some(start)) => assert!(key.starts_with(start), "{key}"),
            (key, start) => assert_eq!((key, start), (None, None)),
        }
        assert_eq!(format!("{spans:?}").contains("order-7"), keys == Keys::Shown);
    }
}

#[test]
fn however_it_is_followed_and_interrupted_each_span_leaves_once() {
    for seed in 20..30 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let sim = tangle(rng);
        let (whole, rough) = (spans_of(&sim), follow_roughly(&sim, rng, NOW));
        let ids = |spans: &[Span]| {
            let mut ids = Vec::from_iter(spans.iter().map(|span| (span.trace_id, span.span_id)));
            ids.sort_unstable();
            ids
        };
        assert_eq!((ids(&rough.spans), rough.expired_spans), (ids(&whole), 0), "seed {seed}");
        let parents = BTreeMap::from_iter(whole.iter().map(|span| (span.span_id, span.parent_id)));
        assert!(parents.len() == whole.len() && whole.len() > 5, "seed {seed}");
        for span in &whole {
            let ancestors = std::iter::successors(span.parent_id, |id| *parents.get(id)?);
            assert!(ancestors.take(whole.len()).count() < whole.len(), "seed {seed}: a loop");
        }
    }
}

#[test]
fn an_open_transaction_holds_back_only_its_own_spans() {
    let mut sim = Sim::new(ROUTE);
    let [_, aborted, hung, _] = [0, 1, 2, 3].map(|time| sim.start("placed", "k", time));
    (sim[aborted].outcome, sim[hung].outcome) = (Outcome::Aborted, OPEN);
    let mut fed = Fed::on(Rig::new(&sim, KEEP_ALL), &sim);
    // The first two are open too, until the next look.
    fed.rig.look(&sim, 10, sim.groups.clone(), |span| span.end, |record| record < 2);
    fed.send_spans(9, 9000, true);
    assert_eq!((lines(&fed.spans), fed.queued_spans()), (vec!["3 intake: send placed".to_owned()], 3));
    fed.restart(&sim);
    settle(&mut fed, &sim, 9000);
    assert_eq!(
        (lines(&fed.spans).join(", "), fed.queued_spans()),
        ("0 intake: send placed, 3 intake: send placed".into(), 1)
    );
}

#[test]
fn a_span_waits_for_a_parent_that_may_still_be_read() {
    let mut sim = Sim::new(ROUTE);
    let input = sim.start("placed", "k", 0);
    sim.pass(input, "enrich", "enriched", 5);
    let mut fed = Fed::on(Rig::new(&sim, KEEP_ALL), &sim);
    fed.rig.look(&sim, 10, sim.groups.clone(), |span| span.end * i64::from(span.topic != "placed"), |_| false);
    fed.send_spans(9, 9000, true);
    assert_eq!(fed.spans, []);
    settle(&mut fed, &sim, 9000);
    assert_eq!(lines(&fed.spans), ["0 intake: send placed", "5 enrich: send enriched parent=0"]);
}

#[test]
fn stored_history_goes_after_what_is_new_and_what_expires_first_is_counted() {
    let mut sim = Sim::new(ROUTE);
    (0..20).for_each(|time| _ = sim.start("placed", "old", time));
    let mut rig = Rig::new(&sim, Keeping { age: Duration::from_secs(100), ..KEEP_ALL });
    rig.follow(&sim, 1000);
    let mut fed = Fed::on(rig, &sim);
    sim.start("placed", "new", 50_000);
    [50_000, 50_001].into_iter().for_each(|time| fed.rig.follow(&sim, time));
    assert!(fed.send_spans(3, 50_001, true));
    assert_eq!(Vec::from_iter(fed.spans.iter().map(|span| span.start_ms)), [50_000, 0, 1]);
    assert_eq!(fed.queued_spans(), 18);
    settle(&mut fed, &sim, 120_000);
    assert_eq!((fed.spans.len(), fed.expired_spans, fed.queued_spans()), (3, 18, 0));
}

#[test]
fn a_topic_that_is_made_again_is_sent_from_its_start() {
    let mut sim = Sim::new(ROUTE);
    sim.start("placed", "k", 0);
    let mut fed = Fed::on(Rig::new(&sim, KEEP_ALL), &sim);
    settle(&mut fed, &sim, 10);
    sim.delete("placed");
    fed.rig.topic_ids.insert("placed".into(), 2);
    [20, 21].into_iter().for_each(|time| _ = sim.start("placed", "k", time));
    [30, 40].into_iter().for_each(|time| settle(&mut fed, &sim, time));
    assert_eq!(Vec::from_iter(fed.spans.iter().map(|span| span.start_ms)), [0, 20, 21]);
}

#[test]
fn records_without_spans_take_no_room_in_a_request() {
    let mut sim = Sim::new(ROUTE);
    for time in 0..5 {
        (0..600).for_each(|_| _ = sim.bare("placed", "untraced", time));
        sim.start("placed", "k", time);
    }
    let mut fed = Fed::on(Rig::new(&sim, KEEP_ALL), &sim);
    [10, 11].into_iter().for_each(|time| fed.rig.follow(&sim, time));
    assert_eq!((fed.send_spans(3, 11, true), fed.spans.len()), (true, 3));
    assert_eq!((fed.send_spans(3, 11, true), fed.spans.len(), fed.queued_spans()), (false, 5, 0));
}

#[test]
fn a_span_waits_five_minutes_for_a_parent_whose_topic_cannot_be_read() {
    for recovers in [true, false] {
        let mut sim = Sim::new(ROUTE);
        let input = sim.start("placed", "k", 0);
        sim.pass(input, "enrich", "enriched", 5);
        sim.lose_leader("placed");
        let mut fed = Fed::on(Rig::new(&sim, KEEP_ALL), &sim);
        [10, 290_000].into_iter().for_each(|time| settle(&mut fed, &sim, time));
        assert_eq!(fed.spans, []);
        if recovers {
            sim.problems.clear();
            settle(&mut fed, &sim, 291_000);
            assert_eq!(lines(&fed.spans), ["0 intake: send placed", "5 enrich: send enriched parent=0"]);
        } else {
            settle(&mut fed, &sim, 301_000);
            assert_eq!(lines(&fed.spans), ["5 enrich: send enriched"]);
        }
    }
}

#[test]
fn a_new_record_with_a_timestamp_from_before_the_start_has_a_span() {
    let mut sim = Sim::new(ROUTE);
    sim.start("placed", "evidence", 10);
    let backdated = sim.start("placed", "k", 2000);
    sim[backdated].time = 20;
    sim.pass(backdated, "enrich", "enriched", 2005);
    let mut fed = Fed::on(Rig::new(&sim, Keeping { from_ms: Some(1000), ..KEEP_ALL }), &sim);
    settle(&mut fed, &sim, 3000);
    assert_eq!(lines(&fed.spans), ["2000 intake: send placed", "2005 enrich: send enriched parent=2000"]);
}

#[test]
fn a_topic_that_was_made_again_long_before_spans_are_back_on_is_sent_from_its_start() {
    // It is told by being shorter, or by its id.
    for (id, records) in [(1, 2), (2, 4)] {
        let mut sim = Sim::new(ROUTE);
        (0..3).for_each(|time| _ = sim.start("placed", "k", time));
        let mut fed = Fed::on(Rig::new(&sim, Keeping { age: Duration::from_secs(100), ..KEEP_ALL }), &sim);
        settle(&mut fed, &sim, 10);
        fed.restart_unfed(&sim);
        sim.delete("placed");
        fed.rig.topic_ids.insert("placed".into(), id);
        (20..30).chain([200_000]).for_each(|time| fed.rig.follow(&sim, time));
        (0..records).for_each(|time| _ = sim.start("placed", "k", 200_000 + time));
        fed.rig.follow(&sim, 201_000);
        fed.restart(&sim);
        settle(&mut fed, &sim, 202_000);
        assert_eq!(fed.spans.len() as i64, 3 + records, "id {id}");
    }
}
