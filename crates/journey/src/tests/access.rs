//! A principal from whom brokers hide topics and groups.

use hopline_cluster::access::Operation::{Describe, Read};
use hopline_cluster::access::{Name, Right};

use super::rig::{KEEP_ALL, Rig};
use super::sim::Sim;
use crate::{Options, Report, rights};

/// `enrich` has continued the records on both sides of one, which is at `detour` if that is given.
fn with_a_hole(routes: &[&str], detour: Option<&str>) -> Sim {
    let mut sim = Sim::new(routes);
    let [first, hole, last] = ["first", "hole", "last"].map(|key| sim.start("placed", key, 1000));
    sim.pass(first, "enrich", "enriched", 1100);
    sim.pass(last, "enrich", "enriched", 1100);
    if let Some(topic) = detour {
        sim.pass(hole, "enrich", topic, 1100);
    }
    sim.commit_all("enrich", "placed");
    sim
}

fn required(options: &Options) -> Vec<Right> {
    rights(options).into_iter().filter(|need| !need.optional).map(|need| need.right).collect()
}

#[test]
fn rights_are_as_narrow_as_the_options_allow() {
    let texts = |options: &Options| Vec::from_iter(required(options).iter().map(Right::to_string));
    let mut options = Sim::new(&["a > s > b|dead! > t? > c > u"]).options;
    options.marker_topic = "m".into();
    let topics = ["a", "b", "c"].map(|topic| format!("Read on topics prefixed {topic}")).join(", ");
    assert_eq!(
        texts(&options).join(", "),
        format!("Read on topic dead, Read on topic m, {topics}, Describe on every topic, Describe on every group")
    );
    let topics = ["b", "c", "dead", "m"].map(|topic| format!("Read on topic {topic}")).join(", ");
    let topics = format!("{topics}, Read on topics prefixed a");
    options.groups = ["s", "t", "u"].map(|service| (service.to_owned(), format!("g{service}"))).into();
    let groups = ["gs", "gt", "gu"].map(|group| format!("Describe on group {group}")).join(", ");
    assert_eq!(texts(&options).join(", "), format!("{topics}, Describe on topics prefixed gs-, {groups}"));

    for (pattern, expected) in [
        (r"shop\..*", "topics prefixed shop."),
        ("shop.x|sh", "topic sh, topics prefixed shop"),
        (
            "shops?-(a|b)[0-9]+",
            "topics prefixed shop-a, topics prefixed shop-b, topics prefixed shops-a, topics prefixed shops-b",
        ),
        ("a.*|.*-b", "every topic"),
    ] {
        let options = Options { topics: Some(pattern.parse().unwrap()), ..Options::default() };
        let marker = Name::literal(&options.marker_topic);
        let read = required(&options).into_iter().filter(|right| right.operation == Read && right.name != marker);
        let read = Vec::from_iter(read.map(|right| right.to_string().replace("Read on ", "")));
        assert_eq!(read.join(", "), expected, "{pattern}");
    }
}

#[test]
fn a_branch_that_is_hidden_from_suggested_routes_is_no_drop() {
    let mut sim = with_a_hole(&[], Some("secret"));
    sim.rights = Some(vec![
        Right::topic(Read, Name::prefixed("placed")),
        Right::topic(Read, Name::prefixed("enrich")),
        Right::topic(Read, Name::literal(&sim.options.marker_topic)),
        Right::group(Describe, Name::Any),
    ]);
    assert_eq!(sim.stuck(), ["hole enrich unknown"]);
    let problems = sim.analyse().coverage().problems;
    assert!(problems.len() == 1 && problems[0].ends_with("grant Read on every topic"), "{problems:?}");
}

#[test]
fn a_hidden_group_on_markers_is_not_mistaken_for_a_stopped_one() {
    let mut sim = Sim::new(&["placed > ship"]);
    let input = sim.start("placed", "k", 1000);
    sim.mark_as(input, "ship", Some("blue"), false, 1100);
    sim.mark_as(input, "ship", Some("green"), false, 1200);
    sim.commit_past("blue", input);
    sim.group("green").has_members = false;
    sim.group("ship").has_members = false;
    assert_eq!(sim.stuck(), [""; 0]);

    let groups = ["green", "ship"].map(|group| Right::group(Describe, Name::literal(group)));
    let marker_topic = sim.options.marker_topic.clone();
    for (topics, missing) in [
        (Name::Any, "Describe on group blue".to_owned()),
        (Name::literal("placed"), format!("Read on topic {marker_topic}")),
    ] {
        sim.rights = Some([&groups[..], &[Right::topic(Read, topics)]].concat());
        let rows = sim.report(Report::StuckTrace, "reason detail");
        assert!(rows.len() == 1 && rows[0].starts_with("unknown") && rows[0].ends_with(&missing), "{rows:?}");
    }
}

#[test]
fn stored_verdicts_follow_each_right_as_it_goes_and_comes() {
    let mut sim = with_a_hole(&["placed > enrich > enriched|dlq!"], None);
    sim.options.groups.insert("enrich".into(), "enrich".into());
    let (all, mut rig, mut time) = (required(&sim.options), Rig::new(&sim, KEEP_ALL), 0);
    let mut follow = |sim: &Sim| {
        for _ in 0..4 {
            time += 100_000;
            rig.follow(sim, time);
        }
        (rig.stuck(), rig.tracker().view().status().coverage.problems.clone())
    };
    assert_eq!(all.len(), 6);
    for missing in &all {
        sim.rights = Some(all.clone());
        assert_eq!(follow(&sim), (vec!["enrich dropped 1".to_owned()], Vec::new()), "before {missing}");
        sim.rights = Some(all.iter().filter(|right| *right != missing).cloned().collect());
        let (stuck, problems) = follow(&sim);
        assert_eq!(stuck, ["enrich unknown 1"], "{missing}");
        assert!(problems.iter().any(|problem| problem.ends_with(&missing.to_string())), "{missing}: {problems:?}");
    }
}
