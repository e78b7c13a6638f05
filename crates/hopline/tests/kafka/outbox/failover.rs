//! A standby is promoted, or a dump restored.

use super::*;

in_both_modes!(a_synchronous_standby_goes_on, a_standby_that_lagged_halts, a_restored_dump_halts);

const PROMOTE: &str = "SELECT pg_promote()";

fn at(rig: &Rig, postgres: &Postgres) -> Rig {
    Rig { db: postgres.database(&rig.db.name), ..rig.clone() }
}

fn a_synchronous_standby_goes_on(mode: &str) {
    let mut primary = Postgres::start(&["fsync=off", "autovacuum=off"]);
    let rig = Rig::on(&primary, Kafka::shared()).set_up(mode);
    let standby = primary.standby(true);
    let moved = at(&rig, &standby);
    rig.db.run("ALTER SYSTEM SET synchronous_standby_names = standby");
    rig.db.run("SELECT pg_reload_conf()");
    rig.db.wait_until("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')");

    let both = format!("postgres://postgres@{},{}/{}", moved.db.address, rig.db.address, rig.db.name);
    let relay = relay_of(&program().with(&["--postgres", &both, "-b", &rig.kafka.bootstrap]));
    let ledger = Ledger::start(&rig);
    Ledger::await_progress(&rig);
    // Decoding runs ahead of the standby, so CDC is safe only in a switchover, or with synchronized_standby_slots.
    primary.end(if mode == "poll" { Signal::QUIT } else { Signal::INT });
    drop(ledger);
    moved.db.run(PROMOTE);

    let ledger = Ledger::start(&moved);
    Ledger::await_progress(&moved);
    ledger.verify(&moved);
    relay.stop().exits(0);
}

fn a_standby_that_lagged_halts(mode: &str) {
    let mut primary = Postgres::start(&["fsync=off"]);
    let rig = Rig::on(&primary, Kafka::shared()).set_up(mode);
    let relay = rig.lead(&[]);
    let mut standbys = [true, false, true].map(|has_slots| primary.standby(has_slots));
    standbys[0].end(Signal::INT);
    rig.send(&["lost"]);
    rig.await_empty();
    relay.stop().exits(0);
    rig.db.run("SELECT pg_switch_wal()");
    primary.end(Signal::INT);
    standbys[0].restart();
    let [lagging, whole, short] = standbys.each_ref().map(|standby| at(&rig, standby));

    if mode == "cdc" {
        whole.db.run(PROMOTE);
        whole.spawn(&[]).ended().exits(2).says(&[&format!("the slot {} is gone", whole.state("slot")), "init --reset"]);
        short.db.run(PROMOTE);
        let log = standbys[2].data().join("pg_wal").read_dir().unwrap().map(Result::unwrap);
        let of_the_primary = log.filter(|file| file.file_name().to_string_lossy().starts_with("00000001"));
        of_the_primary.for_each(|file| std::fs::remove_file(file.path()).unwrap());
        short.spawn(&[]).ended().exits(2).says(&[&short.state("slot"), "has already been removed", "init --reset"]);
    }
    lagging.db.run(PROMOTE);
    lagging.send(&["with its id"]);
    let cause = if mode == "poll" { "a batch that this database does not know" } else { "this server was promoted at" };
    lagging.spawn(&[]).ended().exits(2).says(&[cause, &lagging.checkpoint_topic(), "init --reset"]);
    assert!(lagging.status()["trouble"].as_str().unwrap().contains(cause));

    lagging.outbox(&["init", "--reset", "--existing-rows", "send"]).exits(0);
    let _relay = lagging.lead(&[]);
    lagging.await_empty();
    lagging.expect(&["lost", "with its id"]);
}

fn a_restored_dump_halts(mode: &str) {
    let rig = Rig::new(mode);
    rig.lead(&[]).stop().exits(0);
    rig.send(&["1"]);
    let [early, late] = [(); 2].map(|()| Rig { db: Postgres::shared().new_database(), ..rig.clone() });
    early.db.run(&rig.db.dump());
    let relay = rig.lead(&[]);
    rig.await_empty();

    // A copy leaves the original's relay and slot alone.
    early.spawn(&[]).ended().exits(2).says(&["set up in another database", "init --moved", &rig.checkpoint_topic()]);
    if mode == "cdc" {
        early.outbox(&["init", "--moved"]).exits(2).says(&["the slot", "is gone"]);
        early.outbox(&["init", "--reset", "--existing-rows", "skip"]).exits(0);
    }
    rig.send(&["2"]);
    rig.await_empty();
    assert!(!relay.stop().exits(0).stderr.contains("WARN"));

    if mode == "poll" {
        late.db.run(&rig.db.dump());
        for copy in [&early, &late] {
            copy.outbox(&["init", "--moved"]).exits(0);
        }
        early.spawn(&[]).ended().exits(2).says(&["a batch that this database does not know"]);
        late.lead(&[]).stop().exits(0);
    }
    rig.expect(&["1", "2"]);
}

/// It has the same system id and timeline, and its slot, so only its log tells.
#[test]
fn a_restored_disk_halts_however_far_its_log_has_grown() {
    use std::process::Command;
    let mut postgres = Postgres::start(&["fsync=off"]);
    let (rig, data) = (Rig::on(&postgres, Kafka::shared()).set_up("cdc"), postgres.data());
    rig.lead(&[]).stop().exits(0);
    let copy = |postgres: &mut Postgres, script: &str| {
        postgres.end(Signal::INT);
        testbed::output(Command::new("sh").args(["-c", script]).arg(&data)).unwrap();
        postgres.restart();
    };
    let grow = |bytes: u32| rig.db.run(&format!("SELECT pg_logical_emit_message(true, 'other', repeat('x', {bytes}))"));
    copy(&mut postgres, r#"cp -pR "$0" "$0.copy""#);
    let relay = rig.lead(&[]);
    grow(1_000_000);
    rig.send(&["lost"]);
    rig.await_empty();
    relay.stop().exits(0);

    for (is_seen_early, cause) in [(true, "the server's log ends at"), (false, "events that were never sent")] {
        copy(&mut postgres, r#"rm -r "$0" && cp -pR "$0.copy" "$0""#);
        if is_seen_early {
            rig.spawn(&[]).ended().exits(2).says(&[cause]);
        }
        rig.send(&["in its place"]);
        grow(2_000_000);
        rig.spawn(&[]).ended().exits(2).says(&[cause, &rig.checkpoint_topic()]);
        assert_eq!(rig.status()["backlog_rows"], 1);
    }
}
