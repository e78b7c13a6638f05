//! Postgres and Kafka go away, and come back.

use testbed::tripwire::Point::After;
use testbed::tripwire::Tripwire;
use testbed::{Coordinator, Embedded, Spare};

use super::*;

in_both_modes!(a_crash_of_postgres_under_load_costs_nothing);

fn a_crash_of_postgres_under_load_costs_nothing(mode: &str) {
    let mut postgres = Postgres::start(&["fsync=off", "wal_writer_delay=1s"]);
    let rig = Rig::on(&postgres, Kafka::shared()).set_up(mode);
    let (ledger, relay) = (Ledger::start(&rig), rig.lead(&[]));
    for (setting, signal) in [("off", Signal::QUIT), ("off", Signal::QUIT), ("on", Signal::INT), ("on", Signal::QUIT)] {
        Ledger::await_progress(&rig);
        // For the sessions that follow.
        rig.db.run(&format!("ALTER DATABASE {} SET synchronous_commit = {setting}", rig.db.name));
        rig.db.run("CHECKPOINT");
        Ledger::await_progress(&rig);
        postgres.end(signal);
        postgres.restart();
    }
    ledger.verify(&rig);
    relay.stop().exits(0).says(&["trying again"]);
}

#[test]
fn moves_in_mid_transaction_and_a_long_outage_of_kafka_cost_nothing() {
    let spare = Spare::take();
    let kafka = spare.kafka();
    let mut postgres = Postgres::start(&["fsync=off"]);
    let rigs = ["poll", "cdc"].map(|mode| Rig::on(&postgres, kafka.clone()).set_up(mode));
    let wires = rigs.each_ref().map(|rig| Tripwire::start(&kafka, &rig.db));
    let ledgers = rigs.each_ref().map(Ledger::start);
    let relays = [0, 1].map(|at| crashes::through(&wires[at], &rigs[at]).lead(&[]));

    for (rig, wire) in rigs.iter().zip(&wires) {
        let held = wire.set(After("AddPartitionsToTxn")).wait();
        (0..PARTITIONS)
            .for_each(|partition| kafka.move_leader(&rig.topic, partition, (partition as usize + 1) % 3 + 1));
        held.pass();
        let held = wire.set(After("Checkpoint")).wait();
        let coordinator = kafka.coordinator(Coordinator::Transaction, &rig.checkpoint_topic());
        kafka.move_coordinator(Coordinator::Transaction, coordinator, coordinator % 3 + 1);
        held.pass();
        Ledger::await_progress(rig);
    }

    // For longer than a transaction may take, and than Postgres waits for a silent reader.
    (1..=3).for_each(|node| spare.signal(node, Signal::STOP));
    std::thread::sleep(Duration::from_secs(11));
    assert!(rigs.iter().all(|rig| rig.status()["backlog_rows"].as_u64().unwrap() > 100));
    postgres.end(Signal::INT);
    postgres.restart();
    (1..=3).for_each(|node| spare.signal(node, Signal::CONT));

    for (ledger, rig) in ledgers.into_iter().zip(&rigs) {
        ledger.verify(rig);
    }
    for relay in relays {
        relay.stop().exits(0);
    }
}

#[test]
fn a_relay_waits_for_either_side_from_its_start_and_says_so() {
    let (mut postgres, mut broker) = (Postgres::start(&["fsync=off"]), Embedded::start(&program()));
    let rig = Rig::on(&postgres, broker.kafka().clone()).set_up("poll");
    rig.send(&["1"]);
    broker.stop().exits(0);
    postgres.end(Signal::INT);
    let mut relay = watched_relay_of(&rig.hopline()).says("cannot connect to Postgres");
    postgres.restart();
    relay.await_text("cannot connect to Kafka");
    relay.get("/readyz").has_status(503);
    wait_for("its trouble", || rig.status()["trouble"].as_str()?.contains("cannot connect to Kafka").then_some(()));
    wait_for("its backlog", || (relay.metric("hopline_outbox_backlog_rows") == 1.0).then_some(()));
    assert!(
        relay.metric("hopline_outbox_oldest_row_age_seconds") > 0.0
            && rig.status()["oldest_age_ms"].as_i64().unwrap() > 0
    );

    broker.restart();
    rig.await_empty();
    rig.expect(&["1"]);
    assert_eq!((&rig.status()["trouble"], relay.metric("hopline_outbox_rows_sent_total")), (&Value::Null, 1.0));
}

#[test]
fn an_idle_slot_passes_what_others_write() {
    pass_others(40);
}

pub fn pass_others(megabytes: u32) {
    let postgres = Postgres::start(&["fsync=off"]);
    let (rig, other) = (Rig::on(&postgres, Kafka::shared()).set_up("cdc"), postgres.new_database());
    other.run(&format!(
        "SELECT count(pg_logical_emit_message(true, 'x', repeat('x', 1000000))) FROM generate_series(1, {megabytes})"
    ));
    let bytes = |field: &str| rig.status()[field].as_u64().unwrap();
    assert!(bytes("retained_wal_bytes").min(bytes("lag_bytes")) > u64::from(megabytes) * 1_000_000);

    let relay = watched_relay_of(&rig.hopline());
    wait_for("the slot to pass it", || (bytes("lag_bytes") < 100_000).then_some(()));
    // The server lets go of log at the notes that it makes of running transactions, as at a checkpoint.
    wait_for("the log to be let go", || {
        other.run("CHECKPOINT");
        (relay.metric("hopline_outbox_retained_wal_bytes") < 1e6).then_some(())
    });
}
