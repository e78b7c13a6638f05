use std::time::Duration;

use hopline_cluster::{Group, GroupKind};
use rdkafka::consumer::{CommitMode, Consumer};
use testbed::wait_for;

use super::*;

fn group(reader: &Reader, topic: &str, name: &str) -> Group {
    let found = reader.groups(topic);
    assert_eq!(found.problems, []);
    found.groups.into_iter().find(|group| group.name == name).unwrap()
}

fn expected(name: &str, kind: GroupKind, has_members: bool, topic: &str) -> Group {
    Group { name: name.to_owned(), kind, has_members, offsets: [((topic.to_owned(), 0), 1)].into(), complete: true }
}

#[test]
fn groups_of_both_protocols_with_and_without_members() {
    let kafka = Kafka::shared();
    let (topic, reader) = (topic(&kafka, &[]), Reader::of(&kafka));
    put(&kafka.producer(&[]), &topic, "key", "");
    for (protocol, kind) in [("classic", GroupKind::Classic), ("consumer", GroupKind::Consumer)] {
        let name = unique(protocol);
        let consumer = kafka.consumer(&name, &[("group.protocol", protocol)]);
        consumer.subscribe(&[&topic]).unwrap();
        wait_for("a commit", || {
            let message = consumer.poll(Duration::from_millis(100))?.ok()?;
            consumer.commit_message(&message, CommitMode::Sync).ok()
        });
        assert_eq!(group(&reader, &topic, &name), expected(&name, kind, true, &topic));

        drop(consumer);
        let left =
            wait_for("the member to leave", || Some(group(&reader, &topic, &name)).filter(|group| !group.has_members));
        assert_eq!(left, expected(&name, kind, false, &topic));
    }
}

#[test]
fn a_simple_group_shows_only_the_topics_asked_for() {
    let kafka = Kafka::shared();
    let (wanted, other, name) = (topic(&kafka, &[]), topic(&kafka, &[]), unique("simple"));
    kafka.commit(&name, &[(&wanted, 0, 1), (&other, 0, 2)]);
    assert_eq!(group(&Reader::of(&kafka), &wanted, &name), expected(&name, GroupKind::Simple, false, &wanted));
}
