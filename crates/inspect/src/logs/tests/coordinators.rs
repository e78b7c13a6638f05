use hopline_segment::internal::{TransactionRecord, TransactionState, TransactionValue};
use hopline_wire::Marker;

use crate::logs::Coordinators;
use crate::logs::entry::{Head, Kind};
use crate::logs::ledger::{Transaction, Verdict};

/// Records of producer id 7 on t-0, each as `id state epoch started updated`. Each is written 5 ms after its update.
fn coordinators(log: &str) -> Coordinators {
    let mut coordinators = Coordinators::default();
    // The second round is another replica's copy.
    for (offset, line) in (0..2).flat_map(|_| (0..).zip(log.split(", "))) {
        let words = Vec::from_iter(line.split(' '));
        let [epoch, started_ms, updated_ms] = [2, 3, 4].map(|index| words[index].parse::<i64>().unwrap());
        let value = TransactionState::from_name(words[1]).map(|state| TransactionValue {
            producer_id: 7,
            producer_epoch: epoch as i16,
            timeout_ms: 60_000,
            state,
            partitions: [("t".to_owned(), 0)].into(),
            updated_ms,
            started_ms,
        });
        coordinators.feed(offset, updated_ms + 5, TransactionRecord { id: words[0].to_owned(), value });
    }
    coordinators
}

/// The id, and the time of each state.
fn known(log: &str, partition: i32, epoch: i16, marker: Option<(Verdict, i16, i64)>) -> String {
    let head = marker.map(|(_, epoch, max_ms)| {
        let kind = Kind::Marker(Marker::Commit);
        Head { kind, first: 1, last: 1, records: 0, producer_id: 7, epoch, first_ms: max_ms, max_ms }
    });
    let outcome = marker.map_or(Verdict::Open, |(outcome, ..)| outcome);
    let transaction = Transaction { epoch: Some(epoch), marker: head, outcome, ..Transaction::of(7) };
    let coordinators = coordinators(log);
    let known = coordinators.look_up(&transaction, Some(&("t".to_owned(), partition)));
    let times = Vec::from_iter(known.states.iter().map(|(_, time)| *time));
    format!("{} {times:?}", coordinators.id(known.holder).unwrap_or("-"))
}

#[test]
fn a_transaction_gets_its_own_history_or_none() {
    use Verdict::{Aborted, Committed};
    let classic = "a Empty 0 -1 1, a Ongoing 0 10 10, a Ongoing 0 10 11, a PrepareCommit 0 10 20, \
        a CompleteCommit 0 10 21, a Ongoing 0 30 30, a PrepareCommit 0 30 40, a CompleteCommit 0 30 41, \
        a Ongoing 0 50 50, a PrepareAbort 1 50 60, a CompleteAbort 1 50 61";
    let newer = "a Ongoing 0 10 10, a PrepareCommit 1 10 20, a CompleteCommit 1 10 21, \
        a Ongoing 1 30 30, a PrepareCommit 2 30 40, a CompleteCommit 2 30 41, a Ongoing 2 50 50";
    let compacted = "a CompleteCommit 0 30 41";
    let reused = "a Empty 0 -1 1, a gone 0 0 100000, b Empty 0 -1 200000";
    let cases = [
        (classic, 0, Some((Committed, 0, 23)), "a [1, 10, 20, 21]"),
        (classic, 0, Some((Committed, 0, 43)), "a [30, 40, 41]"),
        (classic, 0, Some((Aborted, 0, 43)), "a []"),
        (classic, 0, Some((Aborted, 1, 63)), "a [50, 60, 61]"),
        (classic, 0, None, "a []"),
        (newer, 0, Some((Committed, 1, 23)), "a [10, 20, 21]"),
        (newer, 0, Some((Committed, 1, 900)), "a [10, 20, 21]"),
        (newer, 1, Some((Committed, 2, 2)), "a [30, 40, 41]"),
        (newer, 2, None, "a [50]"),
        (newer, 1, None, "a []"),
        (compacted, 0, Some((Committed, 0, 23)), "a []"),
        (compacted, 0, Some((Committed, 0, 43)), "a [41]"),
        (reused, 0, Some((Committed, 0, 50_000)), "a []"),
        (reused, 0, Some((Committed, 0, 150_000)), "- []"),
        (reused, 0, Some((Committed, 0, 250_000)), "b []"),
        (reused, 0, None, "- []"),
    ];
    for (number, (log, epoch, marker, expected)) in cases.into_iter().enumerate() {
        assert_eq!(known(log, 0, epoch, marker), expected, "case {number}");
    }
    assert_eq!(known(newer, 1, 2, None), "a []", "the ongoing transaction is on another partition");
}
