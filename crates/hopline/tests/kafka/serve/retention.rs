//! Old journeys go, and an output that goes before its input makes no drop of it.

use testbed::{Record, Serve, wait_for};

use super::flow::{Flow, PARTITIONS};
use super::{DEADLINE_MS, check_nothing_is_lost, journeys, overview_steps, settle, stuck_groups};

#[test]
fn by_age() {
    let mut flow = Flow::new();
    flow.pass(10);
    let serve = Serve::start(&flow.hopline().with(&["--retention", "6s"]));
    wait_for("the first order", || journeys(&serve, "order-0").0.pop());
    wait_for("the first order to go", || {
        pass_with_a_slow_clock(&mut flow, 10);
        serve.wait_until_quiet();
        check_nothing_is_lost(&serve);
        journeys(&serve, "order-0").0.is_empty().then_some(())
    });
    wait_for("every order to go", || {
        check_nothing_is_lost(&serve);
        (serve.status()["traces"] == 0).then_some(())
    });
    assert_eq!(serve.wait_until_quiet()["stuck"], 0);
    overview_steps(&serve).are("service arrived", &["enrich 0", "ship 0"]);
    assert_eq!(serve.report("coverage").0.len(), 0);
}

#[test]
fn by_size() {
    const BYTES_MAX: u64 = 1_000_000;
    let mut flow = Flow::new();
    let serve = Serve::start(&flow.hopline().with(&["--retention-size", &BYTES_MAX.to_string()]));
    flow.pass(10);
    wait_for("the first order", || journeys(&serve, "order-0").0.pop());
    wait_for("half of the orders to go", || {
        pass_with_a_slow_clock(&mut flow, 500);
        let traces = serve.wait_until_quiet()["traces"].as_u64().unwrap();
        check_nothing_is_lost(&serve);
        (traces < flow.placed as u64 / 2).then_some(())
    });
    settle(&serve, DEADLINE_MS);
    let bytes = serve.status()["store_bytes"].as_u64().unwrap();
    assert!((1..=BYTES_MAX).contains(&bytes), "{bytes}");
    assert_eq!(journeys(&serve, "order-0").0.len(), 0);
    journeys(&serve, &format!("order-{}", flow.orders - 1)).nested("records").are("topic", &["placed", "enriched"]);
    assert_eq!(stuck_groups(&serve).0.first(), None);
    for row in [overview_steps(&serve).0, serve.report("delivery").0].concat() {
        assert!(row["arrived"] != 0 && row["arrived"] == row["done"], "{row}");
    }
}

/// Every other output is dated long before its input, so that it is the older of the two.
fn pass_with_a_slow_clock(flow: &mut Flow, count: usize) {
    let orders = flow.draft(count, 0..PARTITIONS);
    let inputs = flow.intake.send_all(orders);
    let output = |input: &Record| input.onto("enriched", if input.offset % 2 == 0 { 20 } else { -30_000 });
    let outputs = flow.enrich.send_all(inputs.iter().map(output));
    flow.commit_past("enrich", &inputs);
    flow.commit_past("ship", &outputs);
    flow.placed += count;
}
