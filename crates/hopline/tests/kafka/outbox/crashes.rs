//! A relay is killed, cut off or suspended at each step.

use testbed::tripwire::Point::{self, After, Before};
use testbed::tripwire::Tripwire;

use super::*;

in_both_modes!(
    a_kill_at_any_step_and_in_its_recovery_costs_nothing,
    an_answer_that_is_lost_or_a_commit_that_comes_late_costs_nothing,
    a_suspended_leader_is_replaced_and_does_no_harm_when_it_wakes,
    a_checkpoint_is_found_behind_aborted_data_and_never_behind_an_open_transaction,
);

/// The steps of a leader that has started.
pub fn steps(mode: &str) -> Vec<Point> {
    let of_kafka =
        [After("AddPartitionsToTxn"), After("Produce"), After("Checkpoint"), Before("EndTxn"), After("EndTxn")];
    let of_postgres: &[Point] = match mode {
        "poll" => &[After("FOR UPDATE"), After("DELETE FROM public"), Before("COMMIT"), After("COMMIT")],
        _ => &[Before("DELETE FROM public"), After("DELETE FROM public")],
    };
    [&of_kafka, of_postgres].concat()
}

pub fn through(wire: &Tripwire, rig: &Rig) -> Rig {
    Rig { db: wire.database.clone(), kafka: wire.kafka.clone(), topic: rig.topic.clone() }
}

fn a_kill_at_any_step_and_in_its_recovery_costs_nothing(mode: &str) {
    let rig = Rig::bare();
    // With no brokers, which leaves the checkpoint topic to the first relay.
    program().run(&["outbox", "init", "--mode", mode, "--postgres", &rig.db.url()]).exits(0);
    let (ledger, wire) = (Ledger::start(&rig), Tripwire::start(&rig.kafka, &rig.db));
    let kill_at = |point, is_leading: bool| {
        let trap = (!is_leading).then(|| wire.set(point));
        let mut relay = through(&wire, &rig).spawn(&[]);
        let trap = trap.unwrap_or_else(|| {
            relay.await_text("leading");
            wire.set(point)
        });
        let held = trap.wait();
        relay.kill();
        drop(held);
    };
    for point in [After("CreateTopics"), After("Checkpoint"), After("EndTxn"), After("has_begun = true")] {
        kill_at(point, false);
    }
    let last = if mode == "poll" { Before("COMMIT") } else { After("START_REPLICATION") };
    let recovery = [After("SET lease"), Before("InitProducerId"), After("InitProducerId"), After("Fetch"), last];
    for (step, again) in steps(mode).into_iter().zip(recovery.into_iter().cycle()) {
        kill_at(step, true);
        kill_at(again, false);
    }
    let relay = rig.lead(&[]);
    ledger.verify(&rig);
    relay.stop().exits(0);
}

fn an_answer_that_is_lost_or_a_commit_that_comes_late_costs_nothing(mode: &str) {
    let rig = Rig::new(mode);
    let (ledger, wire) = (Ledger::start(&rig), Tripwire::start(&rig.kafka, &rig.db));
    let relay = through(&wire, &rig).lead(&[]);
    for step in steps(mode) {
        drop(wire.set(step).wait());
    }
    Ledger::await_progress(&rig);

    // It arrives in the middle of a later transaction, which is then never committed.
    let late = wire.set(Before("EndTxn")).wait();
    let later = wire.set(Before("Checkpoint"));
    late.hang_up();
    let later = later.wait();
    late.pass();
    std::thread::sleep(Duration::from_millis(300));
    relay.kill();
    drop(later);

    let _relay = rig.lead(&[]);
    ledger.verify(&rig);
}

fn a_suspended_leader_is_replaced_and_does_no_harm_when_it_wakes(mode: &str) {
    suspend(
        mode,
        &[
            Before("EndTxn"),
            Before("InitProducerId"),
            if mode == "poll" { After("FOR UPDATE") } else { After("EndTxn") },
        ],
    );
}

/// Each step has an outbox of its own, since each takes as long as Postgres waits for a silent leader.
pub fn suspend(mode: &str, steps: &[Point]) {
    let suspend = |step: Point| {
        let rig = Rig::new(mode);
        let (ledger, wire) = (Ledger::start(&rig), Tripwire::start(&rig.kafka, &rig.db));
        rig.lead(&[]).stop().exits(0);
        let trap = wire.set(step);
        let mut old = through(&wire, &rig).spawn(&[]);
        let held = trap.wait();
        old.signal(Signal::STOP);
        let standby = rig.spawn(&[]).says("leading");
        Ledger::await_progress(&rig);

        held.pass();
        old.signal(Signal::CONT);
        old.await_text("trying again");
        Ledger::await_progress(&rig);
        ledger.verify(&rig);
        old.stop().exits(0);
        standby.stop().exits(0);
    };
    std::thread::scope(|scope| steps.iter().for_each(|step| drop(scope.spawn(move || suspend(*step)))));
}

#[test]
fn of_three_replicas_that_start_at_once_one_leads() {
    let rig = Rig::new("cdc");
    let ledger = Ledger::start(&rig);
    let mut relays = Vec::from([(); 3].map(|()| watched_relay_of(&rig.hopline())).map(|relay| relay.says("ready")));
    while relays.len() > 1 {
        let leaders =
            || Vec::from_iter((0..relays.len()).filter(|at| relays[*at].metric("hopline_outbox_leader") == 1.0));
        let [leader] = wait_for("a leader", || leaders().try_into().ok());
        assert!(rig.status()["leader"].as_str().unwrap().ends_with(&format!("process {}", relays[leader].id())));
        relays.iter().for_each(|relay| drop(relay.get("/readyz").has_status(200)));
        Ledger::await_progress(&rig);
        relays.remove(leader).kill();
    }
    ledger.verify(&rig);
}

fn a_checkpoint_is_found_behind_aborted_data_and_never_behind_an_open_transaction(mode: &str) {
    use rdkafka::producer::{FutureRecord, Producer};
    let rig = Rig::new(mode);
    let relay = rig.lead(&[]);
    rig.send(&["1"]);
    rig.await_empty();
    relay.stop().exits(0);

    let (topic, stranger) = (rig.checkpoint_topic(), rig.kafka.transactional_producer(&unique("stranger")));
    stranger.begin_transaction().unwrap();
    for _ in 0..200 {
        stranger.send_result(FutureRecord::to(&topic).key("checkpoint").payload("never committed")).unwrap();
    }
    stranger.flush(PATIENCE).unwrap();
    rig.send(&["2"]);
    let relay = rig.spawn(&[]).says("another producer's open transaction");
    assert!(!relay.log().contains("leading"));
    stranger.abort_transaction(PATIENCE).unwrap();
    rig.await_empty();
    rig.expect(&["1", "2"]);
}
