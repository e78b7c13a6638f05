//! What clients can grow stops at its limit, with an error that fits.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::*;

use super::{NEWEST, World, check, or_error};

fn join(world: &World, change: impl FnOnce(&mut JoinGroupRequest)) -> String {
    let mut request = world.join_request("x", &["range"]);
    change(&mut request);
    or_error(world.ask(request).error_code, "ok")
}

fn init(world: &World, id: String) -> String {
    let request = InitProducerIdRequest::default().with_transactional_id(Some(TransactionalId(id.into())));
    or_error(world.ask(request.with_transaction_timeout_ms(1000)).error_code, "ok")
}

#[test]
fn odd_requests_are_refused() {
    let world = World::new(NEWEST);
    let long = || "x".repeat(40_000);
    assert_eq!(join(&world, |r| r.group_id = GroupId::default()), "InvalidGroupId");
    assert_eq!(join(&world, |r| r.group_id = GroupId(long().into())), "InvalidGroupId");
    assert_eq!(join(&world, |r| r.group_instance_id = Some(long().into())), "InvalidRequest");
    assert_eq!(join(&world, |r| r.protocol_type = long().into()), "InvalidRequest");
    assert_eq!(join(&world, |r| r.protocols[0].name = long().into()), "InvalidRequest");
    assert_eq!(join(&world, |r| r.protocols = vec![r.protocols[0].clone(); 33]), "InvalidRequest");
    assert_eq!(join(&world, |r| r.protocols[0].metadata = vec![0; 64 << 20].into()), "GroupMaxSizeReached");
    assert_eq!(join(&world, |r| r.session_timeout_ms = 5999), "InvalidSessionTimeout");
    assert_eq!(init(&world, String::new()), "InvalidRequest");
    assert_eq!(init(&world, long()), "InvalidRequest");
}

#[test]
fn members_and_groups() {
    let mut world = World::new(NEWEST);
    (0..1000).for_each(|_| assert_eq!(join(&world, |_| {}), "MemberIdRequired"));
    assert_eq!(join(&world, |_| {}), "GroupMaxSizeReached");
    let join_group = |world: &World, n: i32| join(world, |r| r.group_id = GroupId(n.to_string().into()));
    (1..10_000).for_each(|n| assert_eq!(join_group(&world, n), "MemberIdRequired"));
    assert_eq!(join_group(&world, 0), "PolicyViolation");
    world.check("after 700");
    assert_eq!(join_group(&world, 0), "MemberIdRequired");
}

#[test]
fn offsets() {
    let world = World::new(NEWEST);
    let wider = CreatePartitionsTopic::default().with_name(world.topic()).with_count(20).with_assignments(None);
    assert_eq!(world.ask(CreatePartitionsRequest::default().with_topics(vec![wider])).results[0].error_code, 0);
    let partitions = (0..20).map(|index| OffsetCommitRequestPartition::default().with_partition_index(index));
    let topic = OffsetCommitRequestTopic::default().with_name(world.topic()).with_partitions(partitions.collect());
    let commit = |group: i32| {
        let request = OffsetCommitRequest::default().with_group_id(GroupId(group.to_string().into()));
        or_error(world.ask(request.with_topics(vec![topic.clone()])).topics[0].partitions[19].error_code, "ok")
    };
    (0..5000).for_each(|group| assert_eq!(commit(group), "ok"));
    assert_eq!(commit(5000), "InvalidCommitOffsetSize");
    assert_eq!(commit(7), "ok");
}

#[test]
fn transactional_ids() {
    let world = World::new(NEWEST);
    (0..50_000).for_each(|n| assert_eq!(init(&world, n.to_string()), "ok"));
    assert_eq!(init(&world, "another".into()), "PolicyViolation");
    assert_eq!(init(&world, "7".into()), "ok");
}

#[test]
fn a_transaction_outlives_its_topic() {
    check("p init | epoch 0 \n p add 0 | ok \n p add-group | ok \n p offset 2 | ok \n recreate \n p commit | ok")
        .check("x fetch | none");
}
