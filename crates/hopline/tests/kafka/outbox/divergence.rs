//! Someone changes the slot, the publication or the checkpoint. Each halts the relay with its own message.

use super::*;

in_both_modes!(a_deleted_checkpoint_topic_halts);

fn a_deleted_checkpoint_topic_halts(mode: &str) {
    let rig = Rig::new(mode);
    rig.lead(&[]).stop().exits(0);
    rig.send(&["1"]);
    rig.kafka.delete_topic(&rig.checkpoint_topic());
    let halts = || rig.spawn(&[]).ended().exits(2).says(&[&rig.checkpoint_topic(), "missing or empty", "init --reset"]);
    halts();
    // An empty one is no better.
    rig.outbox(&["init"]).exits(0);
    halts();
    assert_eq!(rig.status()["backlog_rows"], 1);
}

#[test]
fn a_changed_slot_or_publication_halts_and_a_reset_sends_what_was_left() {
    let postgres = Postgres::start(&["fsync=off", "max_slot_wal_keep_size=1MB"]);
    let rig = Rig::on(&postgres, Kafka::shared()).set_up("cdc");
    let (drop_slot, drop_publication) = ("SELECT pg_drop_replication_slot('@')", "DROP PUBLICATION @");
    let switch = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()";
    let cases: [(&[&str], &str); 7] = [
        (&[drop_slot], "is gone"),
        (&[drop_slot, "SELECT pg_create_logical_replication_slot('@', 'pgoutput')"], "advanced or made anew"),
        (&["SELECT pg_replication_slot_advance('@', pg_current_wal_lsn())"], "advanced or made anew"),
        (&[switch, switch, switch, "CHECKPOINT"], "was invalidated"),
        (&[drop_publication], "does not exist"),
        (&[drop_publication, "CREATE PUBLICATION @ FOR TABLE hopline_outbox"], "dropped and made anew"),
        (&["ALTER PUBLICATION @ SET (publish = 'update')"], "does not publish inserts"),
    ];
    for (number, (statements, cause)) in cases.iter().enumerate() {
        let relay = rig.lead(&[]);
        rig.await_empty();
        relay.stop().exits(0);
        rig.db.wait_until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
        rig.send(&[&number.to_string()]);
        let name = rig.state("slot");
        statements.iter().for_each(|sql| drop(rig.db.run(&sql.replace('@', &name))));
        rig.spawn(&[]).ended().exits(2).says(&[cause, &name, "init --reset"]);
        rig.outbox(&["init", "--reset"]).exits(2).says(&["has rows", "--existing-rows send"]);
        rig.outbox(&["init", "--reset", "--existing-rows", "send"]).exits(0);
    }

    // Under a running relay: Postgres 15 ends the stream, 18 only warns, and of a table taken out neither says a word.
    for (sql, value) in [(drop_publication, "7"), ("ALTER PUBLICATION @ DROP TABLE hopline_outbox", "8")] {
        let relay = rig.lead(&[]);
        rig.await_empty();
        let name = rig.state("publication");
        rig.outbox(&["init", "--reset"]).exits(2).says(&["stop every one first"]);
        rig.db.run(&sql.replace('@', &name));
        rig.send(&[value]);
        relay.ended().exits(2).says(&["diverged", &name]);
        rig.db.wait_until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
        rig.outbox(&["init", "--reset", "--existing-rows", "send"]).exits(0);
    }
    let _relay = rig.lead(&[]);
    rig.await_empty();
    rig.expect(&["0", "1", "2", "3", "4", "5", "6", "7", "8"]);
    assert_eq!(rig.db.value("SELECT count(*) FROM pg_replication_slots"), "1");
}

#[test]
fn a_reset_keeps_the_settings_and_no_failed_one_costs_the_slot() {
    let rig = Rig::bare();
    let table = "CREATE TABLE outbox (id uuid, aggregatetype text, aggregateid text, payload text)";
    rig.db.run(&format!("{table}; CREATE PUBLICATION whole FOR ALL TABLES; CREATE PUBLICATION empty"));
    let outbox = |arguments: &[&str]| rig.outbox(&[arguments, &["--table", "outbox"]].concat());
    let route = format!("route.topic.replacement={}", rig.topic);
    let settings =
        ["--message-prefix", "own", "--publication", "whole", "--router", &route, "--value-format", "json-string"];
    outbox(&[&["init", "--layout", "debezium"], &settings[..]].concat()).exits(0);
    let emit = |value: &str| {
        let content = format!(r#"{{"aggregatetype": "a", "aggregateid": "k", "payload": "{value}"}}"#);
        rig.db.run(&format!("SELECT pg_logical_emit_message(true, 'own', '{content}')"));
    };
    emit("1");
    outbox(&["init", "--reset"]).exits(2).says(&["holds events that may not have been sent"]);
    outbox(&["init", "--reset", "--publication", "empty", "--existing-rows", "send"])
        .exits(2)
        .says(&["does not cover"]);
    outbox(&["run", "--key-format", "json-string"]).exits(2).says(&["is set up with the router", "json-string"]);
    let relay = rig.lead(&["--table", "outbox"]);
    rig.expect(&[r#""1""#]);
    relay.stop().exits(0);

    rig.db.wait_until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active AND database = current_database())");
    outbox(&["init", "--reset", "--existing-rows", "send"]).exits(0);
    let relay = rig.lead(&["--table", "outbox"]);
    emit("2");
    rig.expect(&[r#""1""#, r#""2""#]);
    rig.db.run(&format!("DROP TABLE outbox; {table}"));
    relay.ended().exits(2).says(&["the publication whole", "dropped and made anew"]);
}
