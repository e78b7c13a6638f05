use kafka_protocol::ResponseError;

use super::fake::{Fake, FakeGroup, KAFKA_2_4, KAFKA_4};
use crate::Source;
use crate::access::Operation::{Describe, Read};
use crate::access::{Access, GroupSight, Name, Questions, Right};

#[tokio::test]
async fn a_group_is_absent_only_if_its_coordinator_could_have_said_otherwise() {
    for versions in [KAFKA_4, KAFKA_2_4] {
        let fake = Fake::start(versions, vec![]).await;
        let refused = FakeGroup { error: Some(ResponseError::GroupAuthorizationFailed), ..FakeGroup::default() };
        let on = |coordinator| FakeGroup { coordinator, ..FakeGroup::default() };
        fake.state().groups = [("b".into(), refused), ("c".into(), on(1)), ("d".into(), on(-1))].into();
        let groups = ["a", "b", "c", "d", &"e".repeat(40_000)].map(str::to_owned).into();
        let (source, questions) = (fake.source().await, Questions { groups, ..Questions::default() });
        let sights = async || Vec::from_iter(source.sight(&questions).await.unwrap().groups.into_values());

        use GroupSight::*;
        // With no offsets topic in plain view, no group has ever been used.
        assert_eq!(sights().await, [Absent, Hidden, Present, Absent, Absent]);
        fake.state().hidden = Some("__");
        assert_eq!(sights().await, [Absent, Hidden, Present, NoCoordinator, Absent]);
    }
}

#[tokio::test]
async fn what_brokers_do_not_tell_is_unknown() {
    let fake = Fake::start(KAFKA_2_4, vec![]).await;
    fake.state().hidden = Some("secret");
    let Source::Brokers(brokers) = fake.source().await else { panic!("not brokers") };
    let rights = [
        Right::topic(Read, Name::prefixed("secret")),
        Right::topic(Describe, Name::literal("open")),
        Right::topic(Read, Name::literal("open")),
        Right::topic(Describe, Name::literal("__consumer_offsets")),
        Right::transactional_id(Describe, Name::Any),
        Right::cluster(Describe),
    ];
    let access = brokers.check(&rights).await;
    assert_eq!(access[..2], [Access::Denied, Access::Allowed]);
    assert!(access[2..].iter().all(|access| matches!(access, Access::Unknown(_))), "{access:?}");
}
