//! However it ends, it goes on with no record lost or counted twice.

use std::thread;

use testbed::{Record, Serve, Service, Signal, wait_for};

use super::flow::Flow;
use super::journeys;

#[test]
fn kills_in_mid_stream() {
    let mut flow = Flow::new();
    let mut serve = Serve::start(&flow.hopline());
    for _ in 0..5 {
        let before = serve.status()["traces"].clone();
        thread::scope(|threads| {
            let writer = threads.spawn(|| (0..3).for_each(|_| flow.pass_but_one(100)));
            wait_for("some of the new orders", || (serve.status()["traces"] != before).then_some(()));
            serve.kill();
            // This one dies as it recovers, or just after.
            serve.restart();
            serve.kill();
            serve.restart();
            writer.join().unwrap();
        });
    }
    flow.check(&serve);
    assert_eq!(serve.status()["traces"], flow.placed);
}

#[test]
fn transactions_that_are_open_across_a_kill() {
    let mut flow = Flow::new();
    let mut serve = Serve::start(&flow.hopline());
    let writers = ["a", "b", "c", "d"].map(|id| flow.scope.service("intake").transactional(id));
    let open = |writer: &Service| {
        writer.begin();
        writer.send_all(flow.draft(4, 0..2))
    };
    let written = writers.each_ref().map(open);
    let check_outcomes = |serve: &Serve, outcomes: [&str; 4]| {
        serve.wait_until_quiet();
        for (records, outcome) in written.iter().zip(outcomes) {
            for key in records.iter().map(Record::key_text) {
                journeys(serve, &key).nested("records").are("topic outcome", &[format!("placed {outcome}")]);
            }
        }
    };
    // Each of the two partitions has eight records, and then the markers, which a commit does not wait for.
    let wait_for_markers = |count: i64| {
        for partition in 0..2 {
            let end = || flow.scope.kafka.watermarks(&flow.scope.name("placed"), partition).1;
            wait_for("the transactions' markers", || (end() == 8 + count).then_some(()));
        }
    };
    check_outcomes(&serve, ["open"; 4]);

    // Two end while it is down, behind one that is still open.
    serve.kill();
    writers[1].commit_transaction(None);
    writers[2].abort();
    wait_for_markers(2);
    serve.restart();
    check_outcomes(&serve, ["open", "committed", "aborted", "open"]);

    serve.kill();
    serve.restart();
    writers[0].abort();
    writers[3].commit_transaction(None);
    wait_for_markers(4);
    check_outcomes(&serve, ["aborted", "committed", "aborted", "committed"]);

    flow.forward(&[&written[1][..], &written[3][..]].concat());
    flow.check(&serve);
}

#[test]
fn sigterm_and_sigint_are_clean_stops() {
    let mut flow = Flow::new();
    let mut serve = Serve::start(&flow.hopline());
    for signal in [Signal::TERM, Signal::INT] {
        flow.pass_but_one(20);
        serve.wait_until_quiet();
        serve.stop_by(signal).exits(0);
        // Also right after it says that it listens.
        serve.restart();
        serve.stop_by(signal).exits(0);
        serve.restart();
    }
    flow.check(&serve);
}
