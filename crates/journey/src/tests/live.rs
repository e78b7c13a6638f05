//! The store, driven record by record, against the one-off analysis and against the clock.

use std::collections::BTreeMap;
use std::time::Duration;

use hopline_cluster::Problem;
use rand::prelude::*;
use serde_json::json;

use super::order::tangle;
use super::rig::{KEEP_ALL, Rig};
use super::sim::{NOW, Sim, rows};
use crate::live::{DataDir, Keeping, Tracker};
use crate::{Correlate, Keys, Reason, Report, Wanted, Window};

const NONE: [&str; 0] = [];
const ROUTE: &[&str] = &["placed > enrich > enriched"];

/// Every report, a search, and the stored sums and stuck counts are what one reading of `sim` gives.
fn assert_same(rig: &mut Rig, sim: &Sim, case: &str) {
    let mut analysis = sim.analyse();

    for report in Report::ALL {
        assert_eq!(rig.rows(report, Window::MINUTE), rows(&mut analysis, report, Window::MINUTE), "{case}: {report}");
    }
    let view = rig.tracker().view();
    for wanted in [Wanted::Key(b"k3".into()), Wanted::Id("k4".into())] {
        assert_eq!(view.find(&wanted, 1000).unwrap(), analysis.find(&wanted).unwrap(), "{case}");
    }
    let (mut stored, mut expected) = (BTreeMap::new(), BTreeMap::new());
    let counts = ["arrived", "dead_lettered", "aborted", "dropped", "pending", "unproven", "done", "duplicates"];
    for summary in view.overview(i64::MIN).unwrap().steps {
        let step = json!([summary.step.topic, summary.step.service, summary.step.next_topic]).to_string();
        stored.extend(
            counts.map(|count| ((step.clone(), count.to_owned()), json!(summary.delivery)[count].as_u64().unwrap())),
        );
        stored
            .extend(summary.stuck.iter().map(|(reason, traces)| ((step.clone(), format!("stuck {reason}")), *traces)));
    }
    for row in rows(&mut analysis, Report::Delivery, Window::MINUTE) {
        for count in counts {
            let step = json!([row["topic"], row["service"], row["next_topic"]]).to_string();
            *expected.entry((step, count.to_owned())).or_default() += row[count].as_u64().unwrap();
        }
    }
    for row in rows(&mut analysis, Report::StuckTrace, Window::ALL) {
        let step = json!([row["last_topic"], row["waiting_for"], row["next_topic"]]).to_string();
        *expected.entry((step, format!("stuck {}", row["reason"].as_str().unwrap()))).or_default() += 1;
    }
    stored.retain(|_, count| *count > 0);
    expected.retain(|_, count: &mut u64| *count > 0);
    assert_eq!(stored, expected, "{case}");
}

#[test]
fn following_in_any_steps_with_restarts_ends_where_one_reading_does() {
    let mut remembered = 0;
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut sim = tangle(rng);
        let mut rig = Rig::new(&sim, KEEP_ALL);
        let mut ends: BTreeMap<(String, i32), i64> = BTreeMap::new();
        for look in 0..rng.random_range(1..6) {
            let mut groups = sim.groups.clone();
            groups.groups.retain(|_| rng.random_bool(0.8));
            groups
                .groups
                .iter_mut()
                .flat_map(|group| group.offsets.values_mut())
                .for_each(|offset| *offset = rng.random_range(0..=*offset + 2));
            let late: Vec<bool> = sim.records.iter().map(|_| rng.random_bool(0.2)).collect();
            let end = |span: &hopline_cluster::Span| {
                let end = ends.entry((span.topic.clone(), span.partition)).or_default();
                *end = rng.random_range(*end..=span.end);
                *end
            };
            rig.look(&sim, NOW - 90_000 + look * 5000, groups, end, |record| late[record]);
            for _ in 0..rng.random_range(0..3) {
                rig.tracker().tend(NOW).unwrap();
            }
            if rng.random_bool(0.3) {
                rig.restart(&sim);
            }
        }
        // Suggested routes take a look to settle, and their commits are trusted a deadline after that.
        for time in [NOW - 62_000, NOW - 61_000, NOW - 60_000, NOW - 1, NOW] {
            rig.follow(&sim, time);
        }
        // The store remembers that a record was continued, though later inputs of its id came to share its output.
        // One reading cannot know that. A change of rules makes the store forget it too.
        if sim.options.correlates()
            && rig.rows(Report::StuckTrace, Window::ALL) != rows(&mut sim.analyse(), Report::StuckTrace, Window::ALL)
        {
            remembered += 1;
            sim.options.groups.insert("nobody".into(), "nothing".into());
            rig.restart(&sim);
            rig.follow(&sim, NOW);
        }
        assert_same(&mut rig, &sim, &format!("seed {seed}"));
        assert_eq!(rig.tracker().view().status().coverage.counts, sim.analyse().coverage().counts, "seed {seed}");
    }
    assert!(remembered <= 2, "{remembered} cases differ");
}

#[test]
fn a_step_sticks_when_due_and_a_commit_counts_as_a_read_one_deadline_later() {
    let mut sim = Sim::new(ROUTE);
    let [first, slow, last] = ["first", "slow", "last"].map(|key| sim.start("placed", key, 0));
    sim.group("enrich").has_members = false;
    let mut rig = Rig::new(&sim, KEEP_ALL);
    let mut stuck_at = |sim: &Sim, time| {
        rig.follow(sim, time);
        rig.stuck()
    };
    assert_eq!(stuck_at(&sim, 60_000), NONE);
    assert_eq!(stuck_at(&sim, 60_001), ["enrich no-consumer 3"]);
    sim.group("enrich").has_members = true;
    assert_eq!(stuck_at(&sim, 70_000), ["enrich lagging 3"]);
    sim.commit_all("enrich", "placed");
    sim.pass(first, "enrich", "enriched", 80_000);
    sim.pass(last, "enrich", "enriched", 80_000);
    assert_eq!(stuck_at(&sim, 80_000), NONE);
    assert_eq!(stuck_at(&sim, 139_999), NONE);
    assert_eq!(stuck_at(&sim, 140_000), ["enrich dropped 1"]);
    sim.pass(slow, "enrich", "enriched", 150_000);
    assert_eq!(stuck_at(&sim, 150_000), NONE);
}

#[test]
fn new_routes_and_deadlines_need_no_rebuild() {
    let mut sim = tangle(&mut StdRng::seed_from_u64(3));
    let mut rig = Rig::new(&sim, KEEP_ALL);
    rig.follow(&sim, NOW - 70_000);
    sim.options.routes = vec!["placed > ship > enriched|shipped > notify".parse().unwrap()];
    sim.options.topics = Some(".*".parse().unwrap());
    sim.options.deadline = Duration::from_secs(30);
    rig.restart(&sim);
    [NOW - 60_000, NOW].into_iter().for_each(|time| rig.follow(&sim, time));
    assert_same(&mut rig, &sim, "new routes");
}

#[test]
fn a_topic_that_is_made_again_is_forgotten_and_read_anew() {
    for topic in ["placed", "enriched"] {
        let mut sim = Sim::new(ROUTE);
        for key in ["a", "b", "c"] {
            let input = sim.start("placed", key, 0);
            sim.pass(input, "enrich", "enriched", 5);
        }
        let mut rig = Rig::new(&sim, KEEP_ALL);
        rig.follow(&sim, 10);
        sim.delete(topic);
        rig.topic_ids.insert(topic.into(), 2);
        (0..5).for_each(|_| _ = sim.start(topic, "new", 20));
        [30, 40, NOW].into_iter().for_each(|time| rig.follow(&sim, time));
        assert_same(&mut rig, &sim, topic);
    }
}

#[test]
fn expiry_leaves_no_false_drop_and_keeps_the_backlog_and_in_the_end_nothing() {
    for correlate in [None, Some(Correlate::Key)] {
        let mut sim = Sim::new(&["placed > enrich > enriched > ship"]);
        sim.options.correlate = correlate.clone();
        sim.create("enriched");
        sim.commit_all("ship", "enriched");
        let mut rig = Rig::new(&sim, Keeping { age: Duration::from_secs(200), ..KEEP_ALL });
        for time in (0..10).map(|n| n * 50_000) {
            for key in [format!("k{time}"), "same".to_owned()] {
                // The output's clock is behind, and it is read a look before its input.
                let input =
                    if correlate.is_some() { sim.bare("placed", &key, time) } else { sim.start("placed", &key, time) };
                _ = if correlate.is_some() {
                    sim.bare("enriched", &key, time - 900)
                } else {
                    sim.pass(input, "enrich", "enriched", time - 900)
                };
            }
            rig.look(
                &sim,
                time,
                sim.groups.clone(),
                |span| if span.topic == "placed" { span.end - 2 } else { span.end },
                |_| false,
            );
            sim.commit_all("enrich", "placed");
            rig.follow(&sim, time + 20_000);
            assert!(rig.stuck().iter().all(|line| line.starts_with("ship lagging")), "{:?}", rig.stuck());
        }
        assert!((1..=10).contains(&rig.tracker().view().status().traces));
        rig.follow(&sim, NOW);
        assert_eq!(rig.stuck(), ["ship lagging 20"]);
        assert_eq!((rig.tracker().view().status().traces, rig.tracker().live_bytes()), (0, 0));
    }
}

#[test]
fn the_store_keeps_the_newest_traces_within_its_size() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    let mut rig = Rig::new(&sim, Keeping { bytes: 100_000, ..KEEP_ALL });
    for look in 0..40 {
        (0..25).for_each(|n| _ = sim.start("placed", &format!("k{look}-{n}"), look * 2000));
        rig.follow(&sim, look * 2000);
        assert!(rig.tracker().live_bytes() <= 60_000);
    }
    let view = rig.tracker().view();
    let found = |key: &str| view.find(&Wanted::Key(key.into()), 10).unwrap().journeys.len();
    assert_eq!((found("k0-0"), found("k39-24")), (0, 1));
    assert!(view.status().traces >= 100, "{}", view.status().traces);
}

#[test]
fn a_store_that_does_not_fit_is_refused_with_the_remedy() {
    let mut sim = Sim::new(ROUTE);
    sim.start("placed", "k", 0);
    let mut rig = Rig::new(&sim, KEEP_ALL);
    rig.follow(&sim, 0);
    let path = rig.dir.path().to_owned();
    assert!(DataDir::lock(&path).unwrap_err().to_string().contains("in use by another hopline"));
    rig.tracker = None;
    let refusal = |cluster: &str, change: fn(&mut crate::Options)| {
        let mut options = sim.options.clone();
        change(&mut options);
        Tracker::open(DataDir::lock(&path).unwrap(), Some(cluster.into()), options, KEEP_ALL).err().unwrap().to_string()
    };
    assert!(refusal("other", |_| ()).contains("from another cluster, sim, and this is other"));
    assert!(refusal("sim", |options| options.correlate = Some(Correlate::Key)).contains("pass --rebuild"));
    assert!(refusal("sim", |options| options.keys = Keys::Off).contains("keys = \"show\""));
    let label = path.join("journeys/label.json");
    let written = std::fs::read(&label).unwrap();
    std::fs::write(&label, r#"{"format":99}"#).unwrap();
    assert!(refusal("sim", |_| ()).contains("newer version"));
    std::fs::write(&label, written).unwrap();
    rig.restart(&sim);
    assert_eq!(rig.tracker().view().status().traces, 1);
}

#[test]
fn nothing_is_dropped_while_an_output_topic_is_down_or_being_caught_up_on() {
    let mut sim = Sim::new(ROUTE);
    let inputs = ["a", "b", "c"].map(|key| sim.start("placed", key, 0));
    sim.pass(inputs[0], "enrich", "enriched", 5);
    sim.pass(inputs[2], "enrich", "enriched", 5);
    (0..12_000).for_each(|_| _ = sim.bare("enriched", "", 5));
    sim.pass(inputs[1], "enrich", "enriched", 5);
    sim.commit_all("enrich", "placed");
    sim.problems.push(Problem { topic: Some("enriched".into()), partition: None, message: "no leader".into() });
    let mut rig = Rig::new(&sim, KEEP_ALL);
    [0, 100_000].into_iter().for_each(|time| rig.follow(&sim, time));
    assert_eq!(rig.stuck(), ["enrich unknown 3"]);
    sim.problems.clear();
    // After a start, a round is small enough to leave the last output unread.
    rig.restart(&sim);
    rig.follow(&sim, 101_000);
    assert_eq!(rig.stuck(), NONE);
    assert_eq!(rig.ever_stuck, [Reason::Unknown].into());
}

#[test]
fn offsets_that_were_deleted_before_anyone_read_them_are_expired() {
    let mut sim = Sim::new(&["placed > ship[1h]"]);
    sim.start("placed", "read", 0);
    sim.commit_all("ship", "placed");
    let mut rig = Rig::new(&sim, KEEP_ALL);
    rig.follow(&sim, 0);
    (0..10).for_each(|_| _ = sim.start("placed", "k", 0));
    sim.log_starts.insert(("placed".into(), 0), 8);
    rig.follow(&sim, 1);
    assert_eq!(rig.stuck(), ["ship expired 7"]);
    assert!(
        rig.tracker()
            .view()
            .status()
            .coverage
            .notes
            .contains(&"7 offsets of placed were deleted before hopline read them".into())
    );
}

#[test]
fn names_beyond_the_limit_are_lumped_together_and_counted_for_good() {
    let mut sim = Sim::new(&["placed > ship"]);
    let mut rig = Rig::new(&sim, KEEP_ALL);
    rig.follow(&sim, 0);
    rig.tracker().fill_names();
    ["one-more", "another"].into_iter().for_each(|pipeline| _ = sim.start_in(pipeline, "placed", "k", 0));
    rig.follow(&sim, 1);
    rig.restart(&sim);
    rig.follow(&sim, 2);
    let rows = rig.rows(Report::Coverage, Window::ALL);
    assert_eq!(json!([rows.len(), rows[0]["pipeline"], rows[0]["records"]]), json!([1, "(too many names)", 2]));
    let view = rig.tracker().view();
    assert!(
        view.status().names_overflowed >= 2 && view.status().coverage.problems[0].contains("100000 distinct names")
    );
}

#[test]
fn an_id_with_too_many_records_loses_its_oldest_and_gains_no_false_drop() {
    let mut sim = Sim::new(ROUTE);
    sim.options.correlate = Some(Correlate::Key);
    for time in (0..5100).map(|n| n * 2000) {
        sim.bare("placed", "hot", time);
        sim.bare("enriched", "hot", time - 500);
    }
    sim.bare("placed", "hot", 5100 * 2000);
    sim.commit_all("enrich", "placed");
    let mut rig = Rig::new(&sim, KEEP_ALL);
    [20_000_000, 20_060_000].into_iter().for_each(|time| rig.follow(&sim, time));
    assert_eq!(rig.tracker().view().status().records_evicted, 201);
    assert_eq!(rig.stuck(), ["enrich no-output 1"]);
}

#[test]
fn a_trace_too_tangled_to_match_is_cut_and_counted_and_still_owes_its_steps() {
    let mut sim = Sim::new(ROUTE);
    let first = sim.start("placed", "k", 0);
    sim.strip(first, "x-isotope");
    sim.strip(first, "x-isotope-ext");
    (1..5000).for_each(|n| _ = sim.copy(first, "placed", n * 2000));
    let mut rig = Rig::new(&sim, KEEP_ALL);
    rig.follow(&sim, 20_000_000);
    let view = rig.tracker().view();
    assert_eq!(view.status().records_evicted, 2500);
    assert!(view.status().coverage.notes.iter().any(|note| note.contains("too many alike")));
    assert!(view.status().stuck > 0);
}

#[test]
fn a_step_that_records_reach_long_after_their_origin_is_not_idle() {
    let mut sim = Sim::new(&["placed > enrich[20m] > enriched > ship"]);
    let input = sim.start("placed", "k", 0);
    sim.pass(input, "enrich", "enriched", 900_000);
    let mut rig = Rig::new(&sim, KEEP_ALL);
    rig.follow(&sim, 930_000);
    let view = rig.tracker().view();
    let arrived =
        |overview: crate::live::Overview| overview.steps.iter().map(|step| step.delivery.arrived).collect::<Vec<_>>();
    assert_eq!(arrived(view.overview(630_000).unwrap()), [0, 1]);
    assert_eq!(arrived(view.recent(630_000).unwrap()), [1, 1]);
    assert_eq!(view.overview(630_000).map(|overview| (overview.from_ms, overview.seconds)).unwrap(), (900_000, 30.0));
}

#[test]
fn a_store_of_hashed_keys_opens_only_with_its_secret() {
    let dir = tempfile::tempdir().unwrap();
    let open = |secret: &[u8]| {
        let options = crate::Options { keys: Keys::Hashed(crate::KeySecret::new(secret)), ..Default::default() };
        Tracker::open(DataDir::lock(dir.path()).unwrap(), None, options, KEEP_ALL).err().map(|error| error.to_string())
    };
    assert_eq!(open(b"pepper"), None);
    let refusal = open(b"salt").unwrap();
    assert!(refusal.contains("another secret") && refusal.contains("--rebuild"), "{refusal}");
    assert_eq!(open(b"pepper"), None);
}
