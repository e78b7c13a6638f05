use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::fake::{Fake, FakeGroup, Hosted, KAFKA_2_4, KAFKA_4};
use super::*;
use crate::{GroupKind, Groups};

fn group(coordinator: i32, types: (&'static str, &'static str), members: usize) -> FakeGroup {
    FakeGroup { coordinator, types, members, offsets: vec![("wanted", 7), ("other", 1), ("unused", -1)], error: None }
}

async fn with_groups(versions: &'static [(i16, i16)], groups: Vec<FakeGroup>) -> Fake {
    let fake = Fake::start(versions, vec![]).await;
    let named = (0..).zip(groups).map(|(i, group)| (format!("g{i}"), group));
    fake.state().groups = named.collect();
    fake
}

async fn read(fake: &Fake) -> Groups {
    let (source, topics) = (fake.source().await, ["wanted".into(), "unused".into()]);
    sendable(source.groups(&topics)).await.unwrap()
}

#[tokio::test]
async fn kinds_members_and_offsets() {
    let fake = with_groups(
        KAFKA_4,
        vec![
            group(0, ("classic", "consumer"), 1),
            group(1, ("Consumer", "consumer"), 0),
            group(0, ("classic", ""), 0),
            group(1, ("streams", "streams"), 2),
            group(0, ("share", "share"), 1),
            group(1, ("classic", "connect"), 1),
        ],
    );
    let found = read(&fake.await).await;
    let facts = found.groups.iter().map(|g| (g.kind, g.has_members, g.complete));
    assert_eq!(
        facts.collect::<Vec<_>>(),
        [
            (GroupKind::Classic, true, true),
            (GroupKind::Consumer, false, true),
            (GroupKind::Simple, false, true),
            (GroupKind::Streams, true, true),
            (GroupKind::Share, true, false),
            (GroupKind::Other, true, true),
        ]
    );
    assert_eq!(found.groups[0].offsets, [(("wanted".into(), 0), 7)].into());
    assert_eq!(found.problems, []);
}

#[tokio::test]
async fn old_brokers_give_the_same_facts_in_more_requests() {
    let groups: Vec<_> = (0..500).map(|i| group(i % 2, ("classic", "consumer"), i as usize % 3)).collect();
    let new = with_groups(KAFKA_4, groups.clone()).await;
    let old = with_groups(KAFKA_2_4, groups).await;
    let found = read(&new).await.groups;
    assert_eq!(found.iter().filter(|group| group.has_members).count(), 333);
    assert_eq!(read(&old).await.groups, found);

    let keys = [ApiKey::ListGroups, ApiKey::DescribeGroups, ApiKey::OffsetFetch];
    assert_eq!(keys.map(|key| new.state().count(key)), [2, 0, 2]);
    assert_eq!(keys.map(|key| old.state().count(key)), [2, 2, 500]);
}

#[tokio::test]
async fn a_group_that_cannot_be_read_is_incomplete() {
    for versions in [KAFKA_4, KAFKA_2_4] {
        let mut groups = vec![group(0, ("classic", ""), 0); 3];
        groups[2].error = Some(ResponseError::UnknownServerError);
        groups[0].error = Some(ResponseError::GroupAuthorizationFailed);
        let found = read(&with_groups(versions, groups).await).await;
        assert_eq!(Vec::from_iter(found.groups.iter().map(|group| group.complete)), [false, true, false]);
        let expected = r#"group "g2" cannot be read: the broker answered"#;
        assert_start_with(&lines(&found.problems), &[expected]);
    }
}

#[tokio::test]
async fn a_loading_coordinator_is_waited_for() {
    let fake = with_groups(KAFKA_4, vec![group(0, ("classic", ""), 0)]).await;
    fake.state().script = Some(|state, _| {
        let loading = state.count(ApiKey::OffsetFetch) < 3;
        let error = loading.then_some(ResponseError::CoordinatorLoadInProgress);
        state.groups.get_mut("g0").unwrap().error = error;
        true
    });
    let found = read(&fake).await;
    assert!(found.groups[0].complete && found.problems.is_empty());
}

#[tokio::test]
async fn groups_without_a_coordinator_are_not_silently_absent() {
    let fake = with_groups(KAFKA_4, vec![group(-1, ("classic", ""), 0)]).await;
    let offline = Hosted { leader: -1, ..Hosted::default() };
    fake.state().topics.insert("__consumer_offsets".into(), offline);
    let expected = "groups may be missing: a partition of __consumer_offsets has no leader";
    assert_start_with(&lines(&read(&fake).await.problems), &[expected]);
}
