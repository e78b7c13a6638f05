//! `samples/orders`, which the manual's example reads. `testbed/examples/workload.rs` has its script.

use crate::{ORDERS_ROUTE, on_orders, orders_dir};

#[test]
fn the_example_shows_each_stuck_order_with_its_reason() {
    let hopline = on_orders().with(&["--route", ORDERS_ROUTE]);
    hopline.rows(&["report", "stuck_trace"]).are(
        "key last_topic waiting_for reason",
        &[
            "order-7  placed   enrich dropped",
            "order-12 placed   enrich dead-lettered",
            "order-19 placed   enrich dropped",
            "order-22 placed   enrich aborted",
            "order-26 enriched ship   open-transaction",
            "order-29 shipped  notify open-transaction",
        ],
    );
    let table = hopline.run(&["report", "stuck_trace"]).exits(0).stdout;
    assert!(table.lines().any(|line| line.contains("order-12") && line.contains("dead-lettered")), "{table}");
    hopline.run(&["report", "stuck_trace", "--check"]).exits(1);
}

#[test]
fn delivery_accounts_for_all_46_orders() {
    on_orders().with(&["--route", ORDERS_ROUTE]).report("delivery").are(
        "topic service next_topic arrived dead_lettered aborted dropped pending unproven done duplicates",
        &[
            "placed   enrich enriched 46 1 1 2 0 0 42 0",
            "enriched ship   shipped  42 0 0 0 1 0 41 1",
            "shipped  notify -        41 0 0 0 1 0 40 0",
        ],
    );
}

#[test]
fn a_steps_own_deadline_wins_but_a_dead_letter_counts_at_once() {
    let route = "orders: placed > enrich[1h] > enriched|orders-dlq! > ship > shipped > notify[1h]";
    on_orders()
        .rows(&["report", "stuck_trace", "--route", route])
        .are("key reason", &["order-12 dead-lettered", "order-26 open-transaction"]);
}

#[test]
fn a_filter_may_write_nothing() {
    let route = "orders: placed > enrich? > enriched|orders-dlq! > ship";
    on_orders()
        .rows(&["report", "stuck_trace", "--route", route])
        .are("key reason", &["order-12 dead-lettered", "order-22 aborted"]);
}

#[test]
fn a_route_of_another_pipeline_leaves_nothing_to_check() {
    let route = "payments: placed > enrich > enriched > ship";
    let answer = on_orders().run(&["report", "stuck_trace", "--route", route, "--check", "--format", "json"]);
    assert_eq!(answer.exits(2).stdout, "");
}

#[test]
fn the_sample_is_small() {
    let entries = |dir| std::fs::read_dir(dir).unwrap().map(Result::unwrap);
    let files = entries(orders_dir()).flat_map(|partition| entries(partition.path()));
    assert!(files.map(|file| file.metadata().unwrap().len()).sum::<u64>() < 100_000);
}
