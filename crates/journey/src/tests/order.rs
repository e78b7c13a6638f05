//! No answer depends on the order of reading, on how records are batched, or on spilling.

use hopline_cluster::Outcome;
use rand::prelude::*;

use super::sim::{NOW, OPEN, Sim, rows};
use crate::{Analysis, Budget, Correlate, Report, Wanted, Window};

const ROUTES: [&[&str]; 3] = [
    &[],
    &["orders: placed > enrich > enriched|dlq! > ship > shipped > notify"],
    &["placed > enrich? > enriched|shipped > ship[10s] > dlq!", "placed > notify > placed|dlq"],
];
const TOPICS: [&str; 5] = ["placed", "enriched", "shipped", "dlq", "placed-retry"];
const SERVICES: [&str; 4] = ["enrich", "ship", "notify", "stranger"];

/// A log of mostly sensible sends, with every kind of oddity mixed in, and many equal timestamps.
pub fn tangle(rng: &mut StdRng) -> Sim {
    let mut sim = Sim::new(ROUTES.choose(rng).unwrap());
    sim.options.correlate = rng.random_bool(0.5).then_some(Correlate::Key);
    let mut stamped = vec![sim.start("placed", "k0", 0)];
    for _ in 0..rng.random_range(20..150) {
        let input = *stamped.choose(rng).unwrap();
        let stage = TOPICS.iter().position(|topic| *topic == sim[input].topic).unwrap();
        let (service, topic) = match rng.random_bool(0.7) {
            true => (SERVICES[stage % 4], TOPICS[(stage + 1) % 5]),
            false => (*SERVICES.choose(rng).unwrap(), *TOPICS.choose(rng).unwrap()),
        };
        let (topic, key) = (format!("{topic}/{}", rng.random_range(0..2)), format!("k{}", rng.random_range(0..25)));
        let time = NOW - rng.random_range(0..8) * 20_000;
        let record = match rng.random_range(0..14) {
            0..3 => sim.start(&format!("placed/{}", rng.random_range(0..2)), &key, time),
            3..6 => sim.pass(input, service, &topic, time),
            6 => sim.java(input, service, &topic, time),
            7 => sim.copy(input, &topic, time),
            8 => sim.join(&[input, *stamped.choose(rng).unwrap()], service, &topic, time),
            9..12 => sim.bare(&topic, &key, time),
            12 => sim.mark_as(input, service, rng.random_bool(0.2).then_some("other"), rng.random_bool(0.2), time),
            _ => sim.mark(input, service, time),
        };
        let is_marker = !TOPICS.contains(&sim[record].topic.as_str());
        if !is_marker && !sim[record].headers.is_empty() {
            stamped.push(record);
        }
        match rng.random_range(0..40) {
            0..2 => sim[record].outcome = Outcome::Aborted,
            2 => sim[record].outcome = OPEN,
            3 => sim[record].gone = true,
            4..6 => sim.name_source(record, input),
            6..9 => sim[record].value = key,
            9..12 if is_marker => _ = sim.strip(record, "x-isotope-ext"),
            _ => {}
        }
    }
    for _ in 0..rng.random_range(0..25) {
        let group = *["enrich", "ship", "notify", "other"].choose(rng).unwrap();
        sim.commit_past(group, rng.random_range(0..sim.records.len()));
        sim.group(group).has_members = rng.random();
    }
    sim
}

fn answers(mut analysis: Analysis) -> Vec<String> {
    let mut answers: Vec<String> = Report::ALL
        .iter()
        .flat_map(|report| rows(&mut analysis, *report, Window::MINUTE))
        .map(|row| format!("{row:?}"))
        .collect();
    answers.push(format!("{:?}", analysis.find(&Wanted::Key(b"k3".into())).unwrap()));
    answers.push(format!("{:?} {:?} {:?}", analysis.routes(), analysis.coverage().counts, analysis.coverage().notes));
    answers
}

#[test]
fn any_order_batching_and_memory_give_the_same_answers() {
    let (mut spilled, mut stuck) = (0, 0);
    for seed in 0..150 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let sim = tangle(rng);
        let expected = answers(sim.analyse());
        stuck += expected.iter().filter(|row| row.contains("\"reason\": String(\"dropped\")")).count();
        let budget = Budget { memory_bytes: *[1, 1 << 30].choose(rng).unwrap(), threads: rng.random_range(1..4) };
        let analysis = sim.analyse_in(budget, |spans| {
            let mut pieces = Vec::new();
            for (index, span) in spans.iter().enumerate() {
                let mut start = span.start;
                while start < span.end {
                    let end = span.end.min(start + rng.random_range(1..6));
                    pieces.push((rng.random_range(0..budget.threads), index, start..end));
                    start = end;
                }
            }
            pieces.shuffle(rng);
            pieces
        });
        spilled += usize::from(analysis.coverage().spilled_bytes > 0);
        assert_eq!(answers(analysis), expected, "seed {seed}");
    }
    assert!(spilled > 30 && stuck > 10, "the cases are too tame: {spilled} spilled, {stuck} drops");
}
