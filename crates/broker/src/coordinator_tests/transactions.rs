//! Transactions time out after 60 s.

use super::check;
use super::groups::TWO;

#[test]
fn a_commit_and_an_abort_each_pass_through_their_states() {
    check(
        r#"
        p describe | TransactionalIdNotFound
        p add 0    | InvalidProducerIdMapping
        p init 901 | InvalidTransactionTimeout
        p init 0   | InvalidTransactionTimeout
        p init 900 | epoch 0
        p describe | Empty epoch 0 in 0, not started
        p commit   | InvalidTxnState
        p abort    | InvalidTxnState
        p add 0 7  | OperationNotAttempted UnknownTopicOrPartition
        p add internal | TopicAuthorizationFailed
        p add 0    | ok
        p add 0    | ok
        p9 commit  | InvalidProducerIdMapping
        p describe | Ongoing epoch 0 in 1
        p list Ongoing Odd | ["Ongoing"], unknown ["Odd"]
        p list Odd | [], unknown ["Odd"]
        p commit   | ok
        p commit   | ok
        p abort    | InvalidTxnState
        p describe | CompleteCommit epoch 0 in 0
        p add 0 1  | ok ok
        p abort    | ok
        p abort    | ok
        p commit   | InvalidTxnState
        restart
        p log      | Empty/0 Ongoing/0 PrepareCommit/0 CompleteCommit/0 Ongoing/0 PrepareAbort/0 CompleteAbort/0
        p abort    | ok"#,
    );
}

#[test]
fn a_new_producer_aborts_and_fences_the_old() {
    check(
        "
        p1 init      | epoch 0
        p1 add-group | ok
        p1 offset 3  | ok
        p2 init      | ConcurrentTransactions
        p2 describe  | CompleteAbort epoch 1 in 0
        p2 init      | epoch 2
        p1 add 0     | ProducerFenced
        p1 offset 4  | InvalidProducerEpoch
        p1 commit    | ProducerFenced
        p1 init p1   | ProducerFenced
        x fetch stable both | -1 -1",
    );
}

#[test]
fn a_producer_raises_its_own_epoch_and_may_ask_twice() {
    check(
        "
        p1 init    | epoch 0
        p2 init p1 | epoch 1
        p2 init p1 | epoch 1
        p3 init p2 | epoch 2
        p4 init p1 | ProducerFenced
        p3 add 0   | ok
        p4 init p3 | ConcurrentTransactions
        p4 init p3 | ProducerFenced",
    );
}

#[test]
fn only_added_partitions_may_be_written() {
    check(
        "
        p init     | epoch 0
        p offset 1 | InvalidTxnState
        p add 0    | ok
        p write 0  | ok
        p write 1  | InvalidTxnState
        p commit   | ok
        p write 0  | InvalidTxnState
        p2 init    | epoch 1
        p write 0  | InvalidProducerEpoch",
    );
}

#[test]
fn a_timeout_aborts_under_a_higher_epoch_and_an_unused_id_goes() {
    check(
        "
        p init     | epoch 0
        p add 0    | ok
        after 59
        p describe | Ongoing epoch 0 in 1
        after 61
        p commit   | ProducerFenced
        p abort    | ProducerFenced
        p init p   | ProducerFenced
        after 604800
        p describe | CompleteAbort epoch 1 in 0
        after 604900
        restart
        p log      | Empty/0 Ongoing/0 PrepareAbort/1 CompleteAbort/1 gone
        p init p   | new id, epoch 0",
    );
}

#[test]
fn offsets_count_once_committed_and_the_later_record_wins() {
    for restart in ["", "restart"] {
        check(&format!(
            "
            p init      | epoch 0
            p add-group | ok
            p offset 5  | ok
            {restart}
            x fetch stable      | none
            x fetch both        | -1 -1
            x fetch both stable | UnstableOffsetCommit -1
            p commit    | ok
            p add-group | ok
            p offset 6  | ok
            x fetch stable | UnstableOffsetCommit
            p abort     | ok
            {restart}
            x fetch stable | 5
            p add-group | ok
            p offset 7  | ok
            x commit 8  | ok
            p commit    | ok
            {restart}
            x fetch     | 8
            p add-group | ok
            p offset 9  | ok
            x delete    | ok
            p commit    | ok
            {restart}
            x fetch     | none"
        ));
    }
}

#[test]
fn offsets_from_a_member_that_was_left_behind_are_refused() {
    check(TWO).check(
        "
        p init       | epoch 0
        p add-group  | ok
        p offset 1   | ok
        p offset 2 a | ok
        a claims 1
        p offset 3 a | IllegalGeneration
        b leave      | ok
        p offset 4 b | UnknownMemberId
        p commit     | ok
        x fetch      | 2",
    );
}
