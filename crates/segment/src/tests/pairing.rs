use hopline_wire::{Batch, BatchBuilder, Marker};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Log, data, fill, read};
use crate::{Outcome, Pairing};

/// Each row is `offsets producer/epoch entry`, and for data its outcome. Ends at `stable`.
#[track_caller]
fn check(table: &str, stable: i64) {
    let (mut bytes, mut expected) = (Vec::new(), Vec::new());
    for row in table.trim().lines() {
        let words: Vec<_> = row.split_whitespace().collect();
        let (first, last) = words[0].split_once('-').unwrap_or((words[0], words[0]));
        let (first, end) = (first.parse().unwrap(), last.parse::<i64>().unwrap() + 1);
        let (id, epoch) = words[1].split_once('/').unwrap();
        let (id, epoch) = (id.parse().unwrap(), epoch.parse().unwrap());
        let builder = BatchBuilder::new(first);
        bytes.extend(match words[2] {
            "data" => fill(builder.transactional(id, epoch), first..end),
            "plain" => fill(builder.producer(id, epoch, 0), first..end),
            "emptied-data" => builder.transactional(id, epoch).build(),
            "emptied-marker" => builder.control(id, epoch).build(),
            "commit" => BatchBuilder::marker(first, 0, id, epoch, Marker::Commit),
            "abort" => BatchBuilder::marker(first, 0, id, epoch, Marker::Abort),
            other => panic!("no such entry: {other}"),
        });
        let outcome = match words.get(3).copied() {
            None => continue,
            Some("committed") => Outcome::Committed,
            Some("aborted") => Outcome::Aborted,
            Some("open") => Outcome::Open { producer_id: id },
            Some(other) => panic!("no such outcome: {other}"),
        };
        expected.extend((first..end).map(|offset| (offset, outcome)));
    }
    let log = Log::new(&[(0, &bytes)]);
    let survey = log.survey();
    assert_eq!((read(&survey), survey.stable_offset()), ((expected, 0), stable));
    assert_eq!(survey.damage, []);
}

#[test]
fn a_marker_decides_and_no_marker_leaves_it_open() {
    check("0-4 0/0 data committed \n 5 0/0 commit", 6);
    check("0-4 1/1 data aborted   \n 5 1/1 abort", 6);
    check("0-4 2/0 data open", 0);
}

#[test]
fn a_marker_with_nothing_open_decides_nothing() {
    check("0 0/0 abort", 1);
    check(
        "0    0/0  abort
         1-5  0/1  data  open",
        1,
    );
}

#[test]
fn a_timeout_aborts_under_a_higher_epoch() {
    check(
        "0     0/0  abort
         1-5   0/1  data   aborted
         6     0/2  abort
         7-11  1/0  data   committed
         12    1/0  commit",
        13,
    );
}

#[test]
fn the_oldest_open_transaction_holds_back_the_rest() {
    check(
        "0  3/0  data   aborted
         1  2/0  data   open
         2  3/0  abort
         3  1/0  data   open
         4  9/0  plain  committed
         5  3/0  data   committed
         6  3/0  commit
         7  2/0  data   open",
        1,
    );
}

#[test]
fn one_producer_has_many_transactions_and_markers_may_repeat() {
    check(
        "0  1/0  data   committed
         1  1/1  commit
         2  1/1  data   aborted
         3  1/1  data   aborted
         4  1/2  abort
         5  1/2  abort
         6  1/2  data   committed
         7  1/3  commit
         8  1/3  data   open",
        8,
    );
}

#[test]
fn what_compaction_leaves_opens_nothing() {
    check(
        "3   1/0  emptied-data
         7   2/0  data  committed
         9   2/0  emptied-marker
         20  2/0  data  aborted
         21  2/0  abort",
        22,
    );
}

#[test]
fn each_outcome_is_that_of_the_producers_next_marker() {
    for seed in 0..50 {
        let mut random = StdRng::seed_from_u64(seed);
        let entries = [None, None, Some(Marker::Abort), Some(Marker::Commit)];
        let log: Vec<_> = (0..60).map(|_| (random.random_range(0..4), entries[random.random_range(0..4)])).collect();
        let encode = |offset: usize| match (offset as i64, log[offset]) {
            (offset, (id, Some(marker))) => BatchBuilder::marker(offset, 0, id, 0, marker),
            (offset, (id, None)) => fill(BatchBuilder::new(offset).transactional(id, 0), offset..offset + 1),
        };
        let mut pairing = Pairing::new();
        for offset in 0..log.len() {
            pairing.feed(&Batch::parse(&encode(offset)).unwrap()).unwrap();
        }
        for (offset, &(producer_id, _)) in log.iter().enumerate().filter(|(_, entry)| entry.1.is_none()) {
            let expected = match log[offset..].iter().find_map(|&(id, marker)| marker.filter(|_| id == producer_id)) {
                Some(Marker::Commit) => Outcome::Committed,
                Some(Marker::Abort) => Outcome::Aborted,
                None => Outcome::Open { producer_id },
            };
            assert_eq!(
                pairing.outcome(&Batch::parse(&encode(offset)).unwrap()),
                expected,
                "seed {seed}, offset {offset}"
            );
        }
    }
}

#[test]
fn a_transaction_may_span_segments_and_start_before_the_log() {
    let first = fill(BatchBuilder::new(0).transactional(1, 0), 0..3);
    let second = [data(3..4), BatchBuilder::marker(4, 0, 1, 0, Marker::Abort)].concat();
    let log = Log::new(&[(0, &first), (3, &second)]);
    log.checkpoint("0\n1\norders 0 2\n");
    assert_eq!(read(&log.survey()).0, [(2, Outcome::Aborted), (3, Outcome::Committed)]);
}
