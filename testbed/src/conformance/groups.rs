//! Classic consumer groups.

use super::run::Run;
use crate::drivers::{Command, Id};
use crate::{unique, wait_for};

fn member(run: &mut Run, group: &str, topic: &str) -> Id {
    let id = run.consumer(group, "read_committed");
    run.tell(Command::Subscribe { id, topic });
    id
}

/// What each member holds, once each holds something and they hold `total` together.
fn shares(run: &mut Run, members: &[Id], total: usize) -> Vec<Vec<i32>> {
    wait_for("a rebalance", || {
        let mut shares = Vec::from_iter(members.iter().map(|id| run.poll(*id).1));
        shares.iter_mut().for_each(|share| share.sort());
        shares.sort();
        (!shares[0].is_empty() && shares.concat().len() == total).then_some(shares)
    })
}

pub fn two_members_then_one(run: &mut Run) {
    let (topic, group) = (&run.raw.new_topic(4), &unique("share"));
    let first = member(run, group, topic);
    let alone = shares(run, &[first], 4);
    run.see("alone", alone, vec![vec![0, 1, 2, 3]]);
    let second = member(run, group, topic);
    let both = shares(run, &[first, second], 4);
    run.see("together", both, vec![vec![0, 1], vec![2, 3]]);
    run.close(&[first]);
    let left = shares(run, &[second], 4);
    run.see("after the first has left", left, vec![vec![0, 1, 2, 3]]);
    run.close(&[second]);
}

pub fn the_next_member_resumes(run: &mut Run) {
    let (topic, group, producer) = (&run.topic(), &unique("resume"), run.producer(&[]));
    run.send(producer, topic, 0..5);
    for (committed, start) in [(None, 0), (Some(3), 3)] {
        let id = member(run, group, topic);
        let first = wait_for("a record", || run.poll(id).0.first().map(|(offset, _)| *offset));
        let seen: Option<i64> = run.ask(Command::Committed { id, topic });
        run.see("the committed offset and the first record", (seen, first), (committed, start));
        run.tell(Command::CommitOffset { id, topic, offset: 3 });
        run.close(&[id]);
    }
    run.close(&[producer]);
}

pub fn described(run: &mut Run) {
    let (topic, name) = (&run.topic(), &unique("described"));
    let see = |run: &mut Run, expected: &str| {
        let seen: String = run.ask(Command::DescribeGroup { name });
        run.see("description", &*seen.replace(topic, "T"), expected);
    };
    let id = member(run, name, topic);
    shares(run, &[id], 1);
    run.tell(Command::CommitOffset { id, topic, offset: 2 });
    see(run, "Stable Classic by 'range', members [suite/127.0.0.1[T-0]]; listed [consumer Stable]; offsets [T-0 at 2]");
    run.close(&[id]);
    see(run, "Empty Classic by '', members []; listed [consumer Empty]; offsets [T-0 at 2]");
}
