use std::time::Duration;

use kafka_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kafka_protocol::messages::{BrokerId, TopicName};
use uuid::Uuid;

use super::*;

/// Topic `t` with this id, and these leaders and epochs.
fn metadata(id: u128, partitions: &[(i32, i32)]) -> MetadataResponse {
    let partitions = (0..).zip(partitions).map(|(index, (leader, epoch))| {
        let partition = MetadataResponsePartition::default().with_partition_index(index);
        partition.with_leader_id(BrokerId(*leader)).with_leader_epoch(*epoch)
    });
    let topic = MetadataResponseTopic::default().with_name(Some(TopicName("t".into())));
    MetadataResponse::default()
        .with_topics(vec![topic.with_topic_id(Uuid::from_u128(id)).with_partitions(partitions.collect())])
}

fn learnt(steps: &[(u128, &[(i32, i32)])]) -> Routes {
    let routes = Routes::default();
    steps.iter().for_each(|(id, partitions)| _ = routes.learn(&metadata(*id, partitions), Instant::now()));
    routes
}

fn find(routes: &Routes, key: TopicKey, partition: i32, epoch: i32, age_s: u64) -> (Result<i32, i16>, bool) {
    let found = routes.leaders(&[(key, partition, epoch)], Instant::now() + Duration::from_secs(age_s)).remove(0);
    (found.leader.map(|leader| leader.broker), found.is_sure)
}

fn leader(routes: &Routes, partition: i32) -> (Result<i32, i16>, bool) {
    find(routes, TopicKey::named("t"), partition, -1, 0)
}

#[test]
fn a_broker_that_is_behind_moves_nothing_back() {
    let routes = learnt(&[(1, &[(1, 5), (2, 5), (3, 0)]), (1, &[(3, 4), (3, 6)])]);
    assert_eq!([0, 1, 2].map(|partition| leader(&routes, partition)), [(Ok(1), true), (Ok(3), true), (Ok(3), true)]);
    routes.hint(&TopicKey::named("t"), 0, 2, 4);
    routes.hint(&TopicKey::named("t"), 1, 2, 7);
    assert_eq!([0, 1].map(|partition| leader(&routes, partition).0), [Ok(1), Ok(2)]);
}

#[test]
fn a_recreated_topic_starts_its_epochs_again_and_its_old_id_leads_nowhere() {
    let routes = learnt(&[(1, &[(1, 5)]), (2, &[(3, 0)])]);
    assert_eq!(
        [1, 2].map(|id| find(&routes, TopicKey::Id(Uuid::from_u128(id)), 0, -1, 0)),
        [(Err(6), false), (Ok(3), true)]
    );
    assert_eq!(leader(&learnt(&[(0, &[(1, 5)]), (0, &[(3, 0)])]), 0), (Ok(3), true), "brokers without ids");
}

#[test]
fn an_answer_without_ids_can_only_cast_doubt_on_one_with_them() {
    assert_eq!(leader(&learnt(&[(1, &[(1, 5)]), (0, &[(1, -1)])]), 0), (Ok(1), true));
    assert_eq!(leader(&learnt(&[(1, &[(1, 5)]), (0, &[(2, -1)])]), 0), (Ok(1), false));
}

#[test]
fn age_a_newer_epoch_an_error_and_a_failed_broker_each_ask_for_a_look_up() {
    let (fresh, key) = (|| learnt(&[(1, &[(1, 5), (-1, 2)])]), || TopicKey::named("t"));
    assert_eq!(
        [(5, 0), (6, 0), (5, 31)].map(|(epoch, age)| find(&fresh(), key(), 0, epoch, age).1),
        [true, false, false]
    );
    assert_eq!(
        [1, 2, -1].map(|partition| leader(&fresh(), partition)),
        [(Err(6), false), (Err(3), false), (Err(3), false)]
    );
    let is_sure_after = |event: &dyn Fn(&Routes)| {
        let routes = fresh();
        event(&routes);
        leader(&routes, 0).1
    };
    assert_eq!([6, 10].map(|code| is_sure_after(&|routes| routes.heed(&key(), code))), [false, true]);
    assert_eq!([1, 2].map(|broker| is_sure_after(&|routes| routes.suspect(broker))), [false, true]);
}
