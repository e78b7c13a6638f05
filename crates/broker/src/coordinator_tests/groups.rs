//! Sessions last 60 s and rebalances 30 s. `after` counts from the start of the script.

use super::{World, check};

const ONE: &str = r#"
    a join range | MemberIdRequired
    a join range | 1 range leads 1
    a sync a     | gets "a""#;

pub const TWO: &str = r#"
    a join range | MemberIdRequired
    a join range | 1 range leads 1
    b join range | MemberIdRequired
    b join range | waits
    a join range | 2 range leads 2
    b hears      | 2 range follows
    a sync a b   | gets "a"
    b sync       | gets "b""#;

#[test]
fn a_second_member_brings_a_rebalance() {
    check(ONE).check(
        r#"
        a commit 5   | ok
        b join range | MemberIdRequired
        a beat       | ok
        b join range | waits
        x describe   | PreparingRebalance a b
        a beat       | RebalanceInProgress
        a sync       | RebalanceInProgress
        a commit 6   | ok
        a join range | 2 range leads 2
        b hears      | 2 range follows
        x describe   | CompletingRebalance a b
        a beat       | ok
        a commit 7   | RebalanceInProgress
        b join range | 2 range follows
        b sync       | waits
        a sync a     | gets "a"
        b hears      | gets ""
        x describe   | Stable range a b
        b join range | 2 range follows
        b claims 1
        b beat       | IllegalGeneration
        b sync       | IllegalGeneration
        b commit 8   | IllegalGeneration
        x fetch      | 6
        a join range | waits"#,
    );
}

#[test]
fn members_vote_among_the_protocols_that_all_speak() {
    check(
        "
        a join                 | InconsistentGroupProtocol
        a join range sticky    | MemberIdRequired
        a join range sticky    | 1 range leads 1
        b join other           | InconsistentGroupProtocol
        b join x sticky range  | MemberIdRequired
        c join sticky range    | MemberIdRequired
        b join x sticky range  | waits
        a join range sticky    | waits
        c join sticky range    | 2 sticky follows
        a hears                | 2 sticky leads 3",
    );
}

#[test]
fn leaving_rebalances_and_the_last_leaves_the_group_empty() {
    check(TWO).check(
        r#"
        x list stable classic  | [consumer]
        x list empty           | none
        x list stable consumer | none
        a commit 1             | ok
        x commit 2             | UnknownMemberId
        x delete               | NonEmptyGroup
        x uncommit             | GroupSubscribedToTopic
        a leave                | ok
        a leave                | UnknownMemberId
        a beat                 | UnknownMemberId
        a join range           | UnknownMemberId
        b beat                 | RebalanceInProgress
        b join range           | 3 range leads 1
        b leave                | ok
        x describe             | Empty
        b commit 2             | UnknownMemberId
        x commit 3 4           | ok ok
        x uncommit             | ok
        x fetch both           | -1 4
        c join range           | MemberIdRequired
        c join range           | 5 range leads 1
        c leave                | ok
        x delete               | ok
        x fetch                | none
        restart
        x list                 | none"#,
    );
}

#[test]
fn a_group_that_does_not_exist() {
    check(
        "
        x describe   | GroupIdNotFound
        x delete     | GroupIdNotFound
        x uncommit   | GroupIdNotFound
        x fetch both | -1 -1
        x beat       | UnknownMemberId
        x sync       | UnknownMemberId
        x leave      | UnknownMemberId
        y claims 3
        y commit 1   | GroupIdNotFound
        x list       | none
        x commit 1 wordy 3 | ok OffsetMetadataTooLarge UnknownTopicOrPartition
        x list       | []
        x describe   | Empty
        x fetch      | 1",
    );
}

#[test]
fn a_follower_that_waits_for_a_leader_that_left_is_told() {
    check(TWO).check(
        "
        a join range | waits
        b join range | 3 range follows
        b sync       | waits
        a leave      | ok
        b hears      | RebalanceInProgress
        b join range | 4 range leads 1",
    );
}

#[test]
fn a_static_member_restarts_without_a_rebalance_and_fences_its_old_self() {
    check(
        r#"
        s1 join range | 1 range leads 1
        s1 sync s1    | gets "s1"
        s2 join range | 1 range leads 1, as assigned
        s2 sync       | gets "s1"
        s1 beat       | FencedInstanceId
        s1 commit 1   | FencedInstanceId
        s1 join range | FencedInstanceId
        s1 leave      | FencedInstanceId
        s2 beat       | ok
        restart
        s2 beat       | ok
        s9 leave      | ok
        s2 beat       | UnknownMemberId"#,
    );
    World::new(5).check(
        r#"
        s1 join range | 1 range leads 1
        s1 sync s1    | gets "s1"
        s2 join range | 1 range follows"#,
    );
}

#[test]
fn a_rebalance_waits_only_so_long() {
    let rejoin = "a join range | waits";
    check(TWO).check(&format!("{rejoin} \n after 29 \n a hears | waits \n after 31 \n a hears | 3 range leads 1"));
    // A leader that never assigns is dropped too.
    check(TWO).check(&format!(
        "{rejoin}
        b join range | 3 range follows
        b sync       | waits
        after 31
        b hears      | RebalanceInProgress
        x describe   | PreparingRebalance b"
    ));
    // An absent static member stays, but cannot lead.
    check(
        r#"
        s join range | 1 range leads 1
        s sync s     | gets "s"
        b join range | MemberIdRequired
        b join range | waits
        after 31
        b hears      | 2 range leads 2"#,
    );
}

#[test]
fn silent_members_and_unused_ids_expire() {
    check(TWO).check("after 59 \n x describe | Stable range a b \n after 61 \n x describe | Empty");
    check("a join range | MemberIdRequired \n after 61 \n a join range | UnknownMemberId");
}

#[test]
fn a_member_that_hangs_up_while_it_waits_holds_nobody_for_long() {
    check(ONE).check(
        r#"
        b join range | MemberIdRequired
        b join range | waits
        b hangs-up
        a join range | 2 range leads 2
        a sync a b   | gets "a"
        after 31
        x describe   | PreparingRebalance a
        a join range | 3 range leads 1"#,
    );
}

#[test]
fn offsets_go_a_week_after_the_group_emptied_or_with_their_topic() {
    check(ONE).check(
        "
        a commit 4 | ok
        after 100000
        x describe | Empty
        after 700000
        x fetch    | 4
        after 710000
        x fetch    | none
        restart
        x list     | none",
    );
    check("x commit 4 | ok \n recreate \n x fetch | none \n restart \n x fetch | none");
}

/// The encoder refuses a field that the version lacks, so each answer is tried in each version.
#[test]
fn every_version_is_answered() {
    for version in 0..=super::NEWEST {
        let mut world = World::new(version);
        let missing = if version < 6 { "Dead" } else { "GroupIdNotFound" };
        world.check(&format!("x describe | {missing} \n x join | InconsistentGroupProtocol"));
        if version >= 4 {
            world.check("a join range | MemberIdRequired");
        }
        world.check(
            r#"
            a join range | 1 range leads 1
            x sync       | UnknownMemberId
            a sync a     | gets "a"
            a beat       | ok
            a commit 5   | ok
            x fetch      | 5
            x list       | [consumer]
            x describe   | Stable range a
            x leave      | UnknownMemberId
            a leave      | ok
            x uncommit   | ok
            x delete     | ok
            p init       | epoch 0
            p add 0      | ok
            p add-group  | ok
            p offset 9   | ok
            p list       | ["Ongoing"], unknown []
            p commit     | ok
            p describe   | CompleteCommit epoch 0 in 0
            x fetch      | 9
            p2 init      | epoch 1"#,
        );
        let fenced = if version < 2 { "InvalidProducerEpoch" } else { "ProducerFenced" };
        world.check(&format!("p add 0 | {fenced} \n p add-group | {fenced} \n p abort | {fenced}"));
        if version >= 5 {
            world.check("s join range | 1 range leads 1");
            world.version = version - 5;
            world.check("x describe | CompletingRebalance s");
        }
    }
}

#[test]
fn every_version_finds_the_coordinator() {
    let world = World::new(0);
    for version in 0..=4 {
        let keys = Vec::from_iter((version == 4).then(|| "orders".into()));
        let request = kafka_protocol::messages::FindCoordinatorRequest::default().with_coordinator_keys(keys);
        let found = world.call(request, version);
        assert_eq!(found.coordinators.first().map_or(found.port, |coordinator| coordinator.port), 9092);
    }
}
