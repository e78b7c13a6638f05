//! Transactions: what each leaves in the log, and what consumers see of it.

use hopline_wire::Marker;

use super::run::Run;
use crate::drivers::{Command, Library};
use crate::{unique, wait_for};

pub fn open_then_committed(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("commit"));
    let id = run.transactional(name);
    run.begin_and_send(id, topic, 0..5);
    run.see_partition(topic, "data 0-4 a/0; high 5, stable 0", "end 0", "0-4 end 5");
    run.end(name, Command::Commit { id });
    run.see_partition(topic, "data 0-4 a/0, Commit 5 a/0; high 6, stable 6", "0-4 end 6", "0-4 end 6");
    run.close(&[id]);
}

pub fn closed_without_a_commit(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("close"));
    let earlier = run.transactional(name);
    run.close(&[earlier]);
    let id = run.transactional(name);
    run.begin_and_send(id, topic, 0..5);
    // Only the Java client aborts as it closes.
    if run.library != Library::Java {
        run.tell(Command::Abort { id });
    }
    run.end(name, Command::Close { id });
    run.see_partition(topic, "data 0-4 a/1, Abort 5 a/1; high 6, stable 6, aborted a from 0", "end 6", "0-4 end 6");
}

pub fn aborted_then_committed(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("both"));
    let id = run.transactional(name);
    run.begin_and_send(id, topic, 0..5);
    // No wait for the marker: the next transaction must do that by itself.
    run.tell(Command::Abort { id });
    run.begin_and_send(id, topic, 6..11);
    run.end(name, Command::Commit { id });
    let log = "data 0-4 a/0, Abort 5 a/0, data 6-10 a/0, Commit 11 a/0; high 12, stable 12, aborted a from 0";
    run.see_partition(topic, log, "6-10 end 12", "0-4 6-10 end 12");
    run.close(&[id]);
}

pub fn an_open_one_holds_back_others(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("open"));
    let (plain, id) = (run.producer(&[]), run.transactional(name));
    run.send(plain, topic, 0..2);
    run.begin_and_send(id, topic, 2..7);
    run.send(plain, topic, 7..9);
    let data = "data 0-1 a/0, data 2-6 b/0, data 7-8 a/0";
    run.see_partition(topic, &format!("{data}; high 9, stable 2"), "0-1 end 2", "0-8 end 9");
    run.end(name, Command::Abort { id });
    let log = format!("{data}, Abort 9 b/0; high 10, stable 10, aborted b from 2");
    run.see_partition(topic, &log, "0-1 7-8 end 10", "0-8 end 10");
    run.close(&[plain, id]);
}

pub fn fencing(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("fence"));
    let first = run.transactional(name);
    run.begin_and_send(first, topic, 0..5);
    let second = run.transactional(name);
    run.see_refused("the first one's commit", Command::Commit { id: first }, "fenced");
    run.begin_and_send(second, topic, 6..11);
    run.end(name, Command::Commit { id: second });
    let log = "data 0-4 a/0, Abort 5 a/1, data 6-10 a/2, Commit 11 a/2; high 12, stable 12, aborted a from 0";
    run.see_partition(topic, log, "6-10 end 12", "0-4 6-10 end 12");
    run.close(&[first, second]);
}

/// An abort that no record came before. Through a client that is a race, so raw requests make it.
fn lone_marker(run: &mut Run) -> (String, String) {
    let (topic, name) = (run.topic(), unique("mixed"));
    let writer = run.raw.begin(&name, &topic);
    run.raw.end(&writer, Marker::Abort);
    (topic, name)
}

pub fn a_lone_marker_a_timeout_and_a_commit(run: &mut Run) {
    let (topic, name) = &lone_marker(run);
    let late = run.producer(&[("transactional.id", name), ("transaction.timeout.ms", "4000")]);
    run.begin_and_send(late, topic, 1..6);

    // The steps up to here, on a twin that cannot time out while they are looked at.
    let (twin, twin_name) = &lone_marker(run);
    run.see_partition(twin, "Abort 0 a/0; high 1, stable 1", "end 1", "end 1");
    let patient = run.transactional(twin_name);
    run.begin_and_send(patient, twin, 1..6);
    run.see_partition(twin, "Abort 0 a/0, data 1-5 a/1; high 6, stable 1", "end 1", "1-5 end 6");

    wait_for("the timeout", || (run.raw.transaction(name).transaction_state == *"CompleteAbort").then_some(()));
    let aborted = "Abort 0 a/0, data 1-5 a/1, Abort 6 a/2";
    run.see_partition(topic, &format!("{aborted}; high 7, stable 7, aborted a from 1"), "end 7", "1-5 end 7");
    run.see_refused("a commit after the timeout", Command::Commit { id: late }, "fenced");

    let other = &unique("other");
    let id = run.transactional(other);
    run.begin_and_send(id, topic, 7..12);
    run.end(other, Command::Commit { id });
    let log = format!("{aborted}, data 7-11 b/0, Commit 12 b/0; high 13, stable 13, aborted a from 1");
    run.see_partition(topic, &log, "7-11 end 13", "1-5 7-11 end 13");
    run.close(&[late, patient, id]);
}

pub fn offsets_in_a_transaction(run: &mut Run) {
    let (topic, name, group) = (&run.topic(), &unique("offsets"), &unique("group"));
    let (id, consumer) = (run.transactional(name), run.consumer(group, "read_committed"));
    for (offset, before, end) in [(3, -1, Command::Commit { id }), (7, 3, Command::Abort { id })] {
        run.tell(Command::Begin { id });
        run.tell(Command::SendOffset { id, consumer, topic, offset });
        let pending = (run.raw.committed(group, topic, false), run.raw.committed(group, topic, true));
        run.see("while open: as it is, and stable", pending, (Ok(before), Err("UnstableOffsetCommit".to_owned())));
        run.end(name, end);
        let committed = run.ask(Command::Committed { id: consumer, topic });
        run.see("committed", committed, Some(3));
    }
    run.close(&[id, consumer]);
}

pub fn described(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("described"));
    let see = |run: &mut Run, expected: &str| {
        let seen: String = run.ask(Command::DescribeTransaction { name, topic });
        run.see("description", &*seen.replace(topic, "T").replace(name, "N"), expected);
    };
    let id = run.transactional(name);
    see(run, "Empty, epoch 0, timeout 600000, started false, in []; listed [N Empty]; producers []");
    run.begin_and_send(id, topic, 0..5);
    see(
        run,
        "Ongoing, epoch 0, timeout 600000, started true, in [T-0]; listed [N Ongoing]; \
         producers [same id true, epoch 0, sequence 4, open at 0, coordinator -1]",
    );
    run.end(name, Command::Commit { id });
    see(
        run,
        "CompleteCommit, epoch 0, timeout 600000, started true, in []; listed [N CompleteCommit]; \
         producers [same id true, epoch 0, sequence 4, open at -1, coordinator 0]",
    );
    run.close(&[id]);
}
