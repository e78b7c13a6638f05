//! JAWS's own Python commands, with our registry and our processor.

use super::*;

/// The one test that uses the plain names on the shared cluster.
#[test]
fn the_real_client_creates_raises_shelves_and_acknowledges_and_reads_our_topics() {
    let alarms = Alarms::new(&program(), &Kafka::shared(), "");
    let of_jaws =
        ["alarms", "alarm-actions", "alarm-activations", "alarm-overrides", "alarm-systems", "alarm-locations"];
    let outputs = ["effective-registrations", "effective-notifications", "effective-alarms"];
    let left = alarms.kafka.admin().inner().fetch_metadata(None, testbed::PATIENCE).unwrap();
    for name in left.topics().iter().map(|topic| topic.name()) {
        if of_jaws.contains(&name)
            || outputs.contains(&name)
            || ["log", "snapshots", "leader"].iter().any(|own| name == format!("hopline-alarm-{own}"))
        {
            alarms.kafka.delete_topic(name);
        }
    }
    let client =
        |script: &str, arguments: &str| alarms.jaws(&format!("client.{script}"), &Vec::from_iter(arguments.split(' ')));
    let line =
        |script: &str| client(script, "--export").lines().find(|line| line.starts_with("a1=")).unwrap().to_owned();

    // First with the schemas that `init` registers.
    alarms.run(&["init"]).exits(0);
    let processor = alarms.processor().says("leading");
    client("set_system", "RF --team t");
    client("set_location", "Hall");
    client("set_action", "class --system RF --priority P2_MAJOR --rationale r --correctiveaction c");
    client("set_alarm", "a1 --action class --location Hall --pv p");
    client("set_activation", "a1 --sevr MAJOR --stat HIHI");
    alarms.await_states(&["a1 ActiveLatched"]);
    let effective = line("list_effective_alarms");
    assert!(["ActiveLatched", "P2_MAJOR", "HIHI", "Hall"].iter().all(|text| effective.contains(text)), "{effective}");
    assert!(client("list_overrides", "--nometa").contains("Latched"));
    assert_eq!(alarms.run(&["export", "alarms"]).stdout.trim(), line("list_alarms"));
    processor.stop().exits(0);

    // Then with its own, which refer to each other.
    let subjects = testbed::Http::default().get(&format!("{}/subjects", alarms.registry_url)).json();
    assert_eq!(subjects.as_array().unwrap().len(), 10);
    alarms.jaws("registry.delete_schemas", &[]);
    assert_eq!(alarms.jaws("registry.create_schemas", &[]).matches("Successfully").count(), 27);
    assert_eq!(alarms.run(&["init"]).exits(0).stdout, "it is set up already\n");
    let _processor = alarms.processor();
    client("set_override", "a1 --override Latched --unset");
    alarms.await_states(&["a1 Active"]);
    client("set_override", "a1 --override Shelved --reason Other --expirationseconds 600 --oneshot");
    alarms.await_states(&["a1 NormalOneShotShelved"]);
    assert!(line("list_effective_notifications").contains("NormalOneShotShelved"));
    client("set_activation", "a1 --unset");
    alarms.await_states(&[]);
    assert!(line("list_effective_registrations").contains("P2_MAJOR"));
    assert_eq!(history(&alarms, "a1")[2], "acknowledged Active set_override.py");
}
