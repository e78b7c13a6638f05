//! The transactional pipeline with every kind of fault, seen by three servers: one that follows it throughout,
//! one that is killed again and again meanwhile, and one that starts afterwards.

use std::collections::{BTreeMap, BTreeSet};

use testbed::orders::{Entry, Fate, Orders, Outcome, PARTITIONS, TOPICS};
use testbed::{Scope, Serve};

use super::agreement::Reports;
use super::{DEADLINE, DEADLINE_MS, HOPLINE, half_an_hour_ago, journeys, settle};

pub const ROUTE: &str = "orders: @placed > @enrich > @enriched|@orders-dlq! > @ship > @shipped > @notify";

/// Orders take the partitions in turn, so each column is one partition.
#[rustfmt::skip]
pub const SCRIPT: [Fate; 25] = {
    use Fate::*;
    [
        Healthy,    Healthy,      Healthy,
        Split,      Dropped,      Duplicated,
        Healthy,    Skewed,       Retried,
        Dropped,    DeadLettered, Aborted,
        Stripped,   Healthy,      Dropped,
        Duplicated, Aborted,      Hung,
        Healthy,    Healthy,      HeldBack,
        Healthy,    Skipped,      HeldBack,
        Unread,
    ]
};

#[test]
fn by_header_it_agrees_with_report_and_the_ledger() {
    run(true);
}

#[test]
fn by_key_it_agrees_with_report_and_the_ledger() {
    run(false);
}

fn run(traced: bool) {
    let scope = Scope::new(&TOPICS, PARTITIONS);
    let scope = if traced { scope.with_markers() } else { scope };
    let hopline = scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", DEADLINE]);
    let hopline = if traced { hopline } else { hopline.with(&["--correlate", "key", "--skew", "10m"]) };
    let (steady, mut killed) = (Serve::start(&hopline), Serve::start(&hopline));
    let (mut orders, start_ms) = (Orders::start(&scope, traced), half_an_hour_ago());
    for (order, fate) in SCRIPT.into_iter().enumerate() {
        // With no headers there is nothing to strip.
        let fate = if fate == Fate::Stripped && !traced { Fate::Healthy } else { fate };
        orders.place(order, order as i32 % PARTITIONS, start_ms + 7000 * order as i64, fate);
        if order % 6 == 0 {
            killed.wait_until_quiet();
        } else if order % 6 == 2 {
            killed.kill();
            killed.restart();
        }
    }
    orders.settle();
    scope.flush_markers();

    let late = Serve::start(&hopline);
    settle(&late, DEADLINE_MS);
    let reports = Reports::of(&hopline);
    for (name, serve) in [("steady", &steady), ("killed", &killed), ("late", &late)] {
        eprintln!("checking the {name} server");
        settle(serve, DEADLINE_MS);
        check_ledger(serve, &orders.ledger, traced);
        reports.check(serve);
    }
}

fn check_ledger(serve: &Serve, ledger: &[Entry], traced: bool) {
    let has_trace = |entry: &&Entry| !traced || entry.record.trace_id().is_some();
    let mut orders_on: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for entry in ledger.iter().filter(has_trace).filter(|entry| entry.outcome == Outcome::Committed) {
        orders_on.entry(&entry.record.topic).or_default().push(entry.order);
    }
    let counts = |(topic, orders): (&&str, &Vec<usize>)| {
        format!("{topic} {} {}", orders.len(), BTreeSet::from_iter(orders).len())
    };
    serve
        .report("hop_distribution")
        .are("this_topic records distinct_traces", &Vec::from_iter(orders_on.iter().map(counts)));

    let placed = ledger.iter().filter(|entry| entry.parent.is_none());
    let stuck = placed.filter_map(|entry| Some(format!("order-{} {}", entry.order, stuck_as(entry.fate)?)));
    serve.report("stuck_trace").are("key waiting_for reason", &Vec::from_iter(stuck));

    for order in 0..SCRIPT.len() {
        let written = ledger.iter().filter(has_trace).filter(|entry| entry.order == order).map(|entry| {
            let (record, outcome) = (&entry.record, format!("{:?}", entry.outcome).to_lowercase());
            format!("{} {} {} {outcome}", record.topic, record.partition, record.offset)
        });
        let found = journeys(serve, &format!("order-{order}")).nested("records");
        found.are("topic partition offset outcome", &Vec::from_iter(written));
    }
}

/// The service that such an order waits for, and why.
fn stuck_as(fate: Fate) -> Option<&'static str> {
    match fate {
        Fate::Healthy | Fate::Skewed | Fate::Split | Fate::Retried | Fate::Duplicated => None,
        Fate::Dropped => Some("enrich dropped"),
        Fate::Skipped => Some("enrich no-output"),
        Fate::Aborted => Some("enrich aborted"),
        Fate::DeadLettered => Some("enrich dead-lettered"),
        Fate::Stripped => Some("enrich trace-broken"),
        Fate::Unread => Some("enrich lagging"),
        Fate::Hung => Some("ship open-transaction"),
        Fate::HeldBack => Some("notify open-transaction"),
    }
}
