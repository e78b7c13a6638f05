//! Routes guessed from the records.

use super::sim::Sim;
use crate::Correlate;

/// The routes suggested for 30 runs of `each`.
fn suggested(each: impl Fn(&mut Sim, &str, i64)) -> Vec<String> {
    let mut sim = Sim::new(&[]);
    sim.options.correlate = Some(Correlate::Key);
    (0..30).for_each(|n| each(&mut sim, &format!("k{n}"), n));
    sim.analyse().routes().iter().map(ToString::to_string).collect()
}

#[test]
fn retries_are_passed_through_and_dead_letters_marked() {
    let routes = suggested(|sim, key, n| {
        let mut input = sim.start("placed", key, 0);
        if n % 5 == 0 {
            input = sim.pass(input, "enrich", "placed-retry", 1);
        }
        if n == 7 {
            sim.copy(input, "placed.DLT", 2);
        } else {
            let output = sim.pass(input, "enrich", "enriched", 2);
            sim.mark(output, "my shipper", 3);
        }
    });
    assert_eq!(routes, [r#"orders: placed > enrich > enriched|placed.DLT! > "my shipper""#]);
}

#[test]
fn fan_out_is_told_from_alternatives() {
    for send in [Sim::pass, Sim::java] {
        let both = suggested(|sim, key, _| {
            let input = sim.start("placed", key, 0);
            send(sim, input, "enrich", "a", 1);
            send(sim, input, "enrich", "b", 1);
        });
        assert_eq!(both, ["orders: placed > enrich > a", "orders: placed > enrich > b"]);
    }
    let either = suggested(|sim, key, n| {
        let input = sim.start("placed", key, 0);
        sim.pass(input, "enrich", if n == 0 { "a" } else { "b" }, 1);
    });
    assert_eq!(either, ["orders: placed > enrich > a|b"]);
}

#[test]
fn a_service_that_passes_on_little_of_what_it_reads_is_a_filter() {
    let routes = suggested(|sim, key, n| {
        let input = sim.start("placed", key, 0);
        sim.mark(input, "fraud", 1);
        if n < 3 {
            sim.pass(input, "fraud", "suspects", 2);
        }
    });
    assert_eq!(routes, ["orders: placed > fraud? > suspects"]);
}

#[test]
fn without_headers_topics_are_ordered_by_time_and_services_are_unknown() {
    let routes = suggested(|sim, key, n| {
        sim.bare("placed", key, 0);
        sim.bare(if n == 0 { "placed-dlq" } else { "enriched" }, key, 10);
        if n > 1 {
            sim.bare("shipped", key, 20);
        }
        sim.bare("unrelated", &format!("other-{key}"), 30);
    });
    assert_eq!(routes, ["placed > unknown > enriched|placed-dlq! > unknown > shipped"]);
}
