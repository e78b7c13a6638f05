//! Transactions that overlap, outlast a relay or dwarf a batch.

use testbed::tripwire::Point::After;
use testbed::tripwire::Tripwire;

use super::*;

in_both_modes!(
    a_lower_id_that_commits_later_is_sent_and_what_is_rolled_back_is_not,
    a_hot_key_in_one_large_transaction_outlives_kills_between_its_parts,
);

fn a_lower_id_that_commits_later_is_sent_and_what_is_rolled_back_is_not(mode: &str) {
    let rig = Rig::new(mode);
    let (mut relay, mut slow) = (rig.lead(&[]), rig.db.connect().unwrap());
    let saved = format!("SAVEPOINT s; {} ROLLBACK TO s; {} COMMIT", rig.event("undone"), rig.event("f"));
    for (held, passing, end) in [("b", "a", "COMMIT"), ("undone", "c", "ROLLBACK"), ("e", "d", &saved)] {
        slow.batch_execute(&format!("BEGIN; {}", rig.event(held))).unwrap();
        rig.send(&[passing]);
        rig.await_empty();
        if held == "b" {
            // It also outlasts an idle checkpoint and a restart.
            let now = rig.db.value("CREATE TABLE other (); SELECT pg_current_wal_lsn()");
            let slot = rig.state("slot");
            rig.db.wait_until(&format!(
                "NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '{slot}' AND confirmed_flush_lsn < '{now}')"
            ));
            relay.kill();
            relay = rig.lead(&[]);
        }
        slow.batch_execute(end).unwrap();
        rig.await_empty();
    }

    // The first transaction id goes with the second event.
    relay.stop().exits(0);
    slow.batch_execute("BEGIN; SELECT pg_current_xact_id()").unwrap();
    rig.send(&["g"]);
    slow.batch_execute(&format!("{} COMMIT", rig.event("h"))).unwrap();
    let _relay = rig.lead(&[]);
    rig.await_empty();
    rig.expect(&["a", "b", "c", "d", "e", "f", "g", "h"]);
}

fn a_hot_key_in_one_large_transaction_outlives_kills_between_its_parts(mode: &str) {
    use std::io::Write;
    const EVENTS: usize = 100_000;
    let rig = Rig::new(mode);
    let mut client = rig.db.connect().unwrap();
    let mut copy = client.copy_in("COPY hopline_outbox (topic, key, value) FROM STDIN").unwrap();
    (1..=EVENTS).for_each(|n| writeln!(copy, "{}\thot\t{n}", rig.topic).unwrap());
    copy.finish().unwrap();

    let wire = Tripwire::start(&rig.kafka, &rig.db);
    for step in [After("EndTxn"), After("Produce"), After("EndTxn")] {
        let trap = wire.set(After("Produce"));
        let relay = crashes::through(&wire, &rig).spawn(&["--batch-rows", "1000"]);
        let (first, trap) = (trap.wait(), wire.set(step));
        first.pass();
        let held = trap.wait();
        relay.kill();
        drop(held);
    }
    let relay = rig.lead(&["--batch-rows", "1000"]);
    rig.await_empty();
    let memory = std::fs::read_to_string(format!("/proc/{}/status", relay.id())).unwrap();
    let own_kb = memory.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(own_kb.parse::<u32>().unwrap() < 48_000, "{own_kb} kB");
    let values = Vec::from_iter(rig.read(EVENTS).iter().map(|sent| text(&sent.value).parse::<usize>().unwrap()));
    assert!(values.iter().copied().eq(1..=EVENTS), "{} events", values.len());
}

#[test]
fn cdc_sends_inserts_and_transactional_messages_and_nothing_else() {
    let rig = Rig::new("cdc");
    let relay = watched_relay_of(&rig.hopline()).says("leading");
    let message = |is_transactional: bool, prefix: &str, value: &str| {
        let content = format!(r#"{{"topic":"{}","key":"k","value":{value},"headers":{{"h":1}}}}"#, rig.topic);
        format!("SELECT pg_logical_emit_message({is_transactional}, '{prefix}', '{content}');")
    };
    for sql in [
        rig.event("deleted") + "DELETE FROM hopline_outbox",
        rig.event("as inserted") + "UPDATE hopline_outbox SET value = 'updated'",
        rig.event("truncated") + "TRUNCATE hopline_outbox",
        rig.event("before") + "ALTER TABLE hopline_outbox ADD note text DEFAULT 'x';" + &rig.event("after"),
        message(true, "hopline_outbox", r#""said""#)
            + &rig.event("row")
            + &message(true, "hopline_outbox", r#"{"a": [1]}"#),
        message(true, "other", "1") + &message(false, "hopline_outbox", "2"),
        format!("BEGIN; {} ROLLBACK", message(true, "hopline_outbox", "3")),
        rig.event("last"),
    ] {
        rig.db.run(&sql);
    }
    rig.await_empty();
    rig.expect(&["deleted", "as inserted", "truncated", "before", "after", "said", "row", r#"{"a": [1]}"#, "last"]);
    let said = &rig.read(9)[5];
    assert_eq!((said.header("h"), said.header("id").len()), ("1".to_owned(), 36));
    assert_eq!(relay.metric("hopline_outbox_messages_refused_total"), 1.0);
    relay.stop().exits(0).says(&["not transactional"]);
}
