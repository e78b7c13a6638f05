//! Leaders that die or stall, outages, and bad records.

use std::time::Duration;

use rdkafka::producer::FutureRecord;
use testbed::{Http, Secured, Signal, Spare, send};

use super::*;

#[test]
fn a_killed_or_suspended_leader_loses_no_acknowledgement_and_misses_no_alarm() {
    let alarms = stocked(empty(&Kafka::shared()));
    let ok = |arguments: &[&str]| drop(alarms.run(arguments).exits(0));
    let (first, second) = (alarms.processor().says("leading"), alarms.processor().says("standing by"));
    ok(&["raise", "Pump 1"]);
    alarms.await_states(&["Pump 1 ActiveLatched"]);
    ok(&["ack", "Pump 1"]);
    ok(&["shelve", "Valve", "--for", "3s"]);
    first.kill();
    // With nobody leading.
    ok(&["raise", "Pump 2"]);
    ok(&["clear", "Pump 2"]);
    let mut second = second.says("leading");
    alarms.await_states(&["Pump 1 Active", "Pump 2 ActiveLatched"]);

    let third = alarms.processor().says("standing by");
    second.signal(Signal::STOP);
    ok(&["ack", "Pump 2"]);
    let third = third.says("leading");
    second.signal(Signal::CONT);
    second.await_text("trying again");
    ok(&["clear", "Pump 1"]);
    alarms.await_states(&[]);
    assert_eq!([&second, &third].map(|one| one.metric("hopline_alarms_leader")), [0.0, 1.0]);
    let once = ["raised ActiveLatched hopline", "cleared - hopline", "acknowledged Normal hopline"];
    assert_eq!(history(&alarms, "Pump 2")[1..], once);
    assert_eq!(history(&alarms, "Valve")[1..], ["shelved NormalContinuousShelved hopline", "expired Normal -"]);
    third.stop().exits(0);
    second.stop().exits(0);
}

#[test]
fn a_broker_outage_across_an_expiry_misses_no_alarm() {
    let mut spare = Spare::take();
    let alarms = empty(&spare.kafka());
    for topic in ["alarm-overrides", "effective-alarms"] {
        alarms.kafka.create_placed(&alarms.topic(topic), &[vec![3]], &[("cleanup.policy", "compact")]);
    }
    let alarms = stocked(alarms);
    let processor = alarms.processor().says("leading");
    alarms.run(&["raise", "Pump 1", "Pump 2"]).exits(0);
    alarms.await_states(&["Pump 1 ActiveLatched", "Pump 2 ActiveLatched"]);
    alarms.run(&["ack", "Pump 1", "Pump 2"]).exits(0);
    alarms.run(&["shelve", "Pump 1", "--for", "3s"]).exits(0);
    spare.kill(3);
    std::thread::sleep(Duration::from_secs(3));
    spare.restart();
    alarms.await_states(&["Pump 1 ActiveLatched", "Pump 2 Active"]);
    assert_eq!(history(&alarms, "Pump 1").iter().filter(|line| line.starts_with("expired")).count(), 1);
    processor.stop().exits(0);
}

#[test]
fn bad_records_are_skipped_once_an_outage_of_the_registry_is_not_and_stray_outputs_are_mended() {
    let mut alarms = stocked(empty(&Kafka::shared()));
    let (url, prefix, producer) = (alarms.registry_url.clone(), alarms.prefix.clone(), alarms.kafka.producer(&[]));
    let framed =
        |id: &serde_json::Value, body: &[u8]| [&[0][..], &(id.as_u64().unwrap() as u32).to_be_bytes(), body].concat();
    let id = |subject: &str| {
        Http::default().get(&format!("{url}/subjects/{prefix}{subject}/versions/latest")).json()["id"].clone()
    };
    let put = |topic: &str, key: &[u8], value: &[u8]| {
        send(&producer, FutureRecord::to(&format!("{prefix}{topic}")).key(key).payload(value))
    };
    let (activation, mut processor) = (id("alarm-activations-value"), alarms.processor().says("leading"));

    for value in [
        vec![0, 255, 255, 255, 255, 0],
        framed(&activation, &[0x7f]),
        framed(&9999.into(), &[0]),
        framed(&id("alarms-value"), &[0]),
    ] {
        put("alarm-activations", b"Pump 1", &value);
    }
    // A key of Disabled, with a value of Latched.
    put(
        "alarm-overrides",
        &framed(&id("alarm-overrides-key"), b"\x0aValve\x00"),
        &framed(&id("alarm-overrides-value"), &[4]),
    );
    processor.await_text("for Valve: its key says Disabled, and its value is Latched");
    processor.await_text("the registry has no schema 9999");
    let skipped = |topic: &str| processor.metric(&format!(r#"hopline_alarms_skipped_total{{topic="alarm-{topic}"}}"#));
    wait_for("the counts", || ([skipped("activations"), skipped("overrides")] == [4.0, 1.0]).then_some(()));

    // A writer with a schema of its own, whose id the processor has not met.
    let schema = r#"{"type": "record", "name": "AlarmActivationUnion", "namespace": "org.jlab.jaws.entity", "fields": [
        {"name": "more", "type": "long"}, {"name": "union", "type": [{"type": "record", "name": "NoteActivation", "fields": [{"name": "note", "type": "string"}]}]}]}"#;
    let body = serde_json::json!({ "schema": schema }).to_string();
    let newer =
        Http::default().request("POST", &format!("{url}/subjects/other/versions"), &[], &body).json()["id"].clone();
    alarms.registry.take().unwrap().stop().exits(0);
    put("alarm-activations", b"Pump 2", &framed(&newer, b"\x02\x00\x04hi"));
    processor.await_text("waiting for it");
    alarms.start_registry();
    alarms.await_states(&["Pump 2 ActiveLatched"]);
    assert_eq!(alarms.hopline.rows(&["alarms", "list", "--active"]).one()["note"], "hi");

    send(&producer, FutureRecord::<_, [u8]>::to(&alarms.topic("effective-alarms")).key("Pump 2"));
    alarms.await_states(&["Pump 2 ActiveLatched"]);
    processor.stop().exits(0);
    let again = alarms.processor().says("leading").stop().exits(0);
    assert!(!again.stderr.contains("skipped"), "{}", again.stderr);
}

#[test]
fn a_start_reads_a_snapshot_and_not_the_whole_history() {
    const FLIPS: usize = 40_000;
    let alarms = stocked(empty(&Kafka::shared()));
    let processor = alarms.processor().says("leading");
    let flip = |number: usize| format!("Valve={{\"union\": {{\"{}Activation\": {{}}}}}}\n", ["No", ""][number % 2]);
    alarms.import("activations", &String::from_iter((0..FLIPS).map(flip))).exits(0);
    let outputs = || alarms.kafka.watermarks(&alarms.topic("effective-notifications"), 0).1;
    wait_for("an output for each", || (outputs() == FLIPS as i64 + 4).then_some(()));
    processor.stop().exits(0);

    let log = alarms.processor().says("leading").stop().exits(0).stderr;
    let entries: usize = log.split_once(" bytes, and ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!(entries < FLIPS * 2 / 3, "{log}");
    assert_eq!(outputs(), FLIPS as i64 + 4);
    alarms.await_states(&["Valve Active"]);
}

#[test]
fn the_printed_acls_are_enough() {
    let secured = Secured::shared();
    let (own, mut alarms) = (secured.principal(), empty(secured.kafka()));
    let hopline = program().with(&["-F", &own.file, "--topic-prefix", &alarms.prefix]);
    let doctor = hopline
        .run(&["doctor", "--for", "alarms", "--principal", &format!("User:{}", own.name), "--format", "json"])
        .rows();
    let grant = |check| secured.run_acls(&doctor.only("check", check).lines("detail").join("\n"));
    grant("acl");
    let acls = doctor.only("check", "acl").lines("detail").join("\n");
    assert!(acls.contains(&format!("hopline-alarm-{}", alarms.prefix)), "{acls}");
    program()
        .run(&["doctor", "-F", &own.file, "--topic-prefix", "a b"])
        .exits(2)
        .says(&["--topic-prefix", "200 letters"]);
    alarms = stocked(alarms);
    alarms.run(&["raise", "Pump 1"]).exits(0);
    alarms.hopline = hopline.with(&["--schema-registry", &alarms.registry_url]);
    let _processor = alarms.processor();
    alarms.await_states(&["Pump 1 ActiveLatched"]);
    alarms.run(&["clear", "Pump 1"]).exits(2).says(&["doctor --for alarms"]);
}
