//! What a crash leaves, and what the next start makes of it.

use std::fs;

use hopline_segment::internal::{TransactionRecord, TransactionState, TransactionValue};
use hopline_wire::{BatchBuilder, Marker};
use kafka_protocol::messages::DeleteTopicsRequest;

use super::groups::TWO;
use super::{World, check, or_error};
use crate::journal;
use crate::store::{OFFSETS_TOPIC, Producer, TRANSACTIONS_TOPIC};

const OPEN: &str = "
    p init      | epoch 0
    p add 0 1   | ok ok
    p add-group | ok
    p offset 5  | ok";

impl World {
    /// Writes the transaction's record with a change, behind the coordinator's back.
    fn rewrite(&self, change: impl FnOnce(&mut TransactionValue)) -> TransactionValue {
        let mut state = self.node().lock();
        let mut value = state.transactions.get(&self.name).unwrap().clone();
        change(&mut value);
        let record = TransactionRecord { id: self.name.to_string(), value: Some(value.clone()) };
        journal::write(&mut state.store, TRANSACTIONS_TOPIC, None, [record.encode()], value.updated_ms).unwrap();
        value
    }

    /// In the first partition.
    fn markers(&self, topic: &str) -> Vec<Marker> {
        let mut markers = Vec::new();
        let replayed = self.node().lock().store.replay(topic, |batch| {
            markers.extend(batch.marker().unwrap());
            Ok(())
        });
        replayed.map(|()| markers).unwrap()
    }
}

#[test]
fn a_decided_transaction_is_finished_however_many_markers_were_written() {
    let ends = [
        (TransactionState::PrepareCommit, Marker::Commit, "CompleteCommit", "commit", "5"),
        (TransactionState::PrepareAbort, Marker::Abort, "CompleteAbort", "abort", "-1"),
    ];
    for (decided, marker, complete, retry, offset) in ends {
        for written in 0..=3 {
            let mut world = check(OPEN);
            let value = world.rewrite(|value| value.state = decided);
            for (topic, partition) in value.partitions.iter().take(written) {
                let store = &mut world.node().lock().store;
                store.append_marker(topic, *partition, world.producers["p"], marker, value.updated_ms).unwrap();
            }
            world.check(&format!(
                "restart
                p describe | {complete} epoch 0 in 0
                p {retry}  | ok
                x fetch both stable | {offset} -1
                restart
                x fetch both stable | {offset} -1"
            ));
            assert_eq!(world.markers(OFFSETS_TOPIC), vec![marker; 1 + usize::from(written >= 1)]);
            assert_eq!(world.markers(&world.name), vec![marker; 1 + usize::from(written >= 2)]);
        }
    }
}

#[test]
fn an_undecided_transaction_stays_open_until_its_producer_or_its_timeout_ends_it() {
    check(OPEN).check("restart \n p write 1 | ok \n p commit | ok \n x fetch stable | 5");
    let mut world = check(OPEN);
    world.rewrite(|value| value.started_ms -= 61_000);
    world.check("restart \n p describe | CompleteAbort epoch 1 in 0 \n x fetch both stable | -1 -1");
}

#[test]
fn data_whose_marker_or_state_was_lost_is_aborted() {
    for lose_markers in [true, false] {
        let mut world = check(OPEN);
        let Producer { id, epoch } = world.producers["p"];
        let batch = BatchBuilder::new(0).transactional(id, epoch).push(0, None, None, &[]).build();
        world.node().lock().store.produce(&world.name, 0, &batch, 0, |_| Ok(())).unwrap();
        world.check("restart");
        assert_eq!(world.markers(&world.name), [], "its coordinator still knows of it");
        world.rewrite(|value| {
            value.state = if lose_markers { TransactionState::CompleteAbort } else { TransactionState::Empty };
            value.partitions.clear();
        });
        world.check("restart \n x fetch both stable | -1 -1 \n restart \n p add 0 | ok \n p commit | ok");
        assert_eq!(world.markers(&world.name), [Marker::Abort, Marker::Commit]);
        assert_eq!(world.markers(OFFSETS_TOPIC), [Marker::Abort]);
    }
}

#[test]
fn a_topic_and_its_offsets_go_together_or_not_at_all() {
    // The first stops the deletion before it counts, and the second just after.
    for (blocked, after) in [("hopline-broker.json.tmp", "4"), ("log-start-offset-checkpoint.tmp", "none")] {
        let mut world = check("x commit 4 | ok \n restart");
        let blocked = world.dir.path().join(blocked);
        fs::create_dir(&blocked).unwrap();
        let deleted = world.call(DeleteTopicsRequest::default().with_topic_names(vec![world.topic()]), 4);
        assert_eq!(or_error(deleted.responses[0].error_code, "ok"), "KafkaStorageError");
        fs::remove_dir(blocked).unwrap();
        world.check(&format!("restart \n x fetch | {after}"));
        assert_eq!(world.node().lock().store.has_partition(&world.name, 0), after == "4");
    }
}

#[test]
fn used_up_epochs_bring_a_new_producer_id() {
    let mut world = check("p init | epoch 0");
    world.rewrite(|value| value.producer_epoch = i16::MAX - 2);
    world.check("restart \n p1 init | epoch 32766 \n p2 init p1 | new id, epoch 0 \n p3 init p1 | epoch 0");
    assert_eq!(world.producers["p2"], world.producers["p3"]);

    let mut world = check(OPEN);
    world.rewrite(|value| value.producer_epoch = i16::MAX - 1);
    world.check(
        "
        restart
        p2 init     | ConcurrentTransactions
        p2 describe | CompleteAbort epoch 32767 in 0
        p2 init     | new id, epoch 0",
    );
}

#[test]
fn members_carry_on() {
    check(TWO).check(
        r#"
        a commit 3 4 | ok ok
        restart
        x describe   | Stable range a b
        x fetch      | 3 4
        a beat       | ok
        b sync       | gets "b"
        b commit 5   | ok
        a join range | waits
        b join range | 3 range follows
        restart
        b sync       | IllegalGeneration
        a join range | waits
        b join range | 3 range follows"#,
    );
}
