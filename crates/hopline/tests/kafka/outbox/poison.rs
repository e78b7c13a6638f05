//! Rows that Kafka will not take.

use testbed::Rows;
use testbed::tripwire::Point::{After, Before};
use testbed::tripwire::Tripwire;

use super::*;

in_both_modes!(
    halt_sends_all_before_each_row_and_waits_for_a_discard_or_a_mending,
    dead_letters_are_kept_whole_through_crashes_and_can_be_retried,
);

/// A row of each kind, as values for `(topic, key, value, headers, partition)`, with the cause that is given for it.
fn kinds(rig: &Rig) -> Vec<(String, &'static str)> {
    let (topic, strict) = (&rig.topic, unique("strict"));
    rig.kafka.create_placed(&strict, &[vec![1]], &[("cleanup.policy", "compact"), ("max.message.bytes", "1000")]);
    vec![
        ("'no topic!', 'k', 'v', NULL, NULL".to_owned(), "is no topic name"),
        (format!("'{strict}', 'k', repeat('v', 2000)::bytea, NULL, NULL"), "max.message.bytes of strict"),
        (format!("'{strict}', NULL, 'v', NULL, NULL"), "cleanup.policy is compact"),
        (format!("'{topic}', 'k', 'v', NULL, 3"), "are 0 to 2"),
        (format!("'{topic}', 'k', 'v', '[1]', NULL"), "neither a JSON object nor"),
        ("'__transaction_state', 'k', 'v', NULL, NULL".to_owned(), "__transaction_state"),
        (format!("'{topic}-late', 'k', '\\x00ff', '{{\"h\": \"''\"}}', NULL"), "kafka-topics.sh --create --topic"),
    ]
}

/// One transaction, which begins and ends with a poison row and has the numbers from 1 between them.
fn write(rig: &Rig, kinds: &[(String, &str)]) {
    let insert = |(values, _): &(String, &str)| {
        format!("INSERT INTO hopline_outbox (topic, key, value, headers, partition) VALUES ({values});")
    };
    let rest = (1..).zip(&kinds[1..]).map(|(number, kind)| rig.event(&format!("{number}")) + &insert(kind));
    rig.db.run(&(insert(&kinds[0]) + &String::from_iter(rest)));
}

fn listed(rig: &Rig) -> Rows {
    rig.hopline().rows(&["outbox", "poison"])
}

fn halt_sends_all_before_each_row_and_waits_for_a_discard_or_a_mending(mode: &str) {
    let rig = Rig::new(mode);
    let (kinds, numbers) = (kinds(&rig), ["1", "2", "3", "4", "5", "6"]);
    write(&rig, &kinds);
    let mut relay = watched_relay_of(&rig.hopline());
    for (at, (_, cause)) in kinds.iter().enumerate() {
        let id = (2 * at + 1).to_string();
        relay.await_text(&format!("row {id} of public.hopline_outbox cannot be sent"));
        let list = listed(&rig);
        list.are("id state", &[format!("{id} blocking")]);
        assert!(list.one()["cause"].as_str().unwrap().contains(cause), "{list:?}");
        if at == 1 {
            rig.expect(&numbers[..at]);
            assert!(rig.status()["trouble"].as_str().unwrap().starts_with("row 3 cannot be sent: it is too large"));
            assert_eq!(relay.metric("hopline_outbox_blocked"), 1.0);
            // A discard holds, though no relay is there to see it.
            relay.stop().exits(0);
            rig.outbox(&["poison", "discard", &id]).exits(0);
            relay = watched_relay_of(&rig.hopline());
        } else if at < kinds.len() - 1 {
            rig.outbox(&["poison", "discard", &id]).exits(0);
        }
    }
    let late = format!("{}-late", rig.topic);
    rig.kafka.create_placed(&late, &[vec![2]], &[]);
    rig.await_empty();
    rig.expect(&numbers);
    assert_eq!(read(&rig.kafka, &late, 1).len(), 1);
    rig.db.wait_until("NOT EXISTS (SELECT FROM hopline_outbox_poison)");
    rig.outbox(&["poison", "retry", "1"]).exits(2).says(&["has no poison row 1"]);
}

fn dead_letters_are_kept_whole_through_crashes_and_can_be_retried(mode: &str) {
    const POLICY: [&str; 4] = ["--on-poison", "dead-letter", "--topic-grace", "1s"];
    let rig = Rig::new(mode);
    let (kinds, late) = (kinds(&rig), format!("{}-late", rig.topic));
    write(&rig, &kinds);
    let event_id = rig.db.value("SELECT event_id FROM hopline_outbox WHERE id = 13");
    let wire = Tripwire::start(&rig.kafka, &rig.db);
    let kill_at = |point| {
        let trap = wire.set(point);
        let relay = crashes::through(&wire, &rig).spawn(&POLICY);
        let held = trap.wait();
        relay.kill();
        drop(held);
    };
    [After("ON CONFLICT"), Before("Produce"), Before("is_passed = true")].into_iter().for_each(kill_at);

    // The last is saved, and retried before any checkpoint has passed its original, which could now be sent.
    let (relay, mut saved) = (crashes::through(&wire, &rig).spawn(&POLICY), None);
    while saved.is_none() {
        let trap = wire.set(Before("AddPartitionsToTxn"));
        let held = trap.wait();
        if listed(&rig).only("state", "dead-letter").0.len() == kinds.len() {
            saved = Some(held);
        } else {
            held.pass();
        }
    }
    relay.kill();
    drop(saved);
    for (row, (_, cause)) in
        listed(&rig).0.iter().map(|row| (row, &kinds[row["id"].as_str().unwrap().parse::<usize>().unwrap() / 2]))
    {
        assert!(row["cause"].as_str().unwrap().contains(cause), "{row}");
    }
    assert_eq!(rig.status()["dead_letters"], 7);
    listed(&rig).only("id", "1").are("key topic", &["k -"]);
    rig.kafka.create_placed(&late, &[vec![2]], &[]);
    rig.outbox(&["poison", "retry", "13"]).exits(0);
    rig.outbox(&["poison", "retry", "13"]).exits(2);

    let _relay = rig.lead(&POLICY);
    rig.await_empty();
    rig.expect(&["1", "2", "3", "4", "5", "6"]);
    let [retried] = read(&rig.kafka, &late, 1).try_into().unwrap();
    assert_eq!(
        (retried.header("id"), retried.header("h"), retried.value),
        (event_id, "'".to_owned(), Some(vec![0, 255]))
    );

    rig.outbox(&["poison", "discard", "--all"]).exits(2).says(&["Discard 6 rows", "nothing was discarded"]);
    rig.outbox(&["poison", "discard", "--all", "--yes"]).exits(0);
    assert_eq!(listed(&rig).0.len(), 0);
}

#[test]
fn a_message_that_is_no_event_is_a_dead_letter_that_can_be_mended() {
    let rig = Rig::new("cdc");
    let _relay = rig.lead(&["--on-poison", "dead-letter"]);
    rig.db.run(
        &(r"SELECT pg_logical_emit_message(true, 'hopline_outbox', '\xff00'::bytea);".to_owned() + &rig.event("1")),
    );
    rig.await_empty();
    let list = listed(&rig);
    assert!(list.one()["cause"].as_str().unwrap().contains("not a JSON object"));
    let mended = format!(r#"{{"topic": "{}", "key": "k", "value": "2"}}"#, rig.topic);
    rig.db.run(&format!("UPDATE hopline_outbox_poison SET content = jsonb_build_object('content', '{mended}')"));
    rig.outbox(&["poison", "retry", list.one()["id"].as_str().unwrap()]).exits(0);
    rig.expect(&["1", "2"]);
}
