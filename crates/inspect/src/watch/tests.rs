use hopline_cluster::{Extent, Fault, GroupKind, Producer, Standing};
use hopline_wire::{BatchBuilder, Marker};

use super::excerpt::{Reading, search};
use super::history::OPEN_MAX;
use super::*;

/// A watch on partitions of `t`, whose brokers are played by the test. A look takes a second.
struct Rig {
    watch: Watch,
    now_ms: i64,
    asked: usize,
    groups: Vec<Group>,
}

impl Rig {
    fn new() -> Rig {
        let mut rig = Rig { watch: Watch::new("kafka:9092".into()), now_ms: 0, asked: 0, groups: Vec::new() };
        rig.look(&[(5, 5), (5, 5)], Ok(&[]));
        rig
    }

    /// `logs` has each partition's stable offset and end.
    fn look(&mut self, logs: &[(i64, i64)], open: Result<&[Standing], Fault>) -> Transactions {
        self.now_ms += 1000;
        let span = |(partition, &(stable, end))| Span {
            topic: "t".into(),
            partition,
            log_start: 0,
            first: 0,
            start: 0,
            stable,
            end,
        };
        let (spans, groups) = ((0..).zip(logs).map(span).collect(), self.groups.clone());
        let glimpse = Glimpse { time_ms: self.now_ms, topics: ["t".to_owned()].into(), spans, groups };
        let Watch { history, asker } = &mut self.watch;
        let doubtful = history.doubtful(&glimpse);
        let fresh = asker.due(&doubtful, self.now_ms).into_iter().map(|partition| {
            let own = open.clone().map(|all| all.iter().filter(|one| one.partition == partition).cloned().collect());
            (partition, own)
        });
        let fresh: PerPartition<Vec<Standing>> = fresh.collect();
        self.asked += fresh.len();
        history.see(&glimpse, asker.answers(&doubtful, fresh, self.now_ms));
        history.transactions()
    }

    fn explain(&mut self, log: &[Vec<u8>]) -> Option<Ending> {
        let (key, from) = self.watch.history.unexplained().next().unwrap();
        self.watch.history.explain(&key, search(&log.concat(), key.producer_id, from));
        self.watch.history.transactions().ended[0].ending
    }
}

fn unclaimed(producer_id: i64, partition: i32, first_offset: i64) -> Standing {
    let producer = Producer {
        id: producer_id,
        epoch: 0,
        last_sequence: 0,
        last_timestamp: 0,
        coordinator_epoch: 0,
        open_since: Some(first_offset),
    };
    Standing { partition: ("t".into(), partition), first_offset, producer, owner: None, doubt: None }
}

fn live(producer_id: i64, partition: i32, first_offset: i64) -> Standing {
    let owner = hopline_cluster::Transaction {
        transactional_id: "ship".into(),
        coordinator: 1,
        producer_id,
        producer_epoch: 0,
        state: "Ongoing".into(),
        timeout_ms: 60_000,
        start_ms: Some(500),
        partitions: [("t".into(), partition)].into(),
    };
    Standing { owner: Some(owner), ..unclaimed(producer_id, partition, first_offset) }
}

fn data(offset: i64, producer_id: Option<i64>) -> Vec<u8> {
    let batch = BatchBuilder::new(offset);
    let mut batch = if let Some(id) = producer_id { batch.transactional(id, 0) } else { batch };
    batch.push(1, None, Some(b"v"), &[]).build()
}

fn marker(offset: i64, producer_id: i64, marker: Marker) -> Vec<u8> {
    BatchBuilder::marker(offset, 4200, producer_id, 0, marker)
}

/// Producer 7 held offset 5 for two looks, in a log that ended at 8.
fn ended() -> Rig {
    let mut rig = Rig::new();
    (0..2).for_each(|_| drop(rig.look(&[(5, 8)], Ok(&[live(7, 0, 5)]))));
    let known = rig.look(&[(12, 12)], Ok(&[]));
    assert_eq!((known.open.len(), known.ended[0].ending.unwrap().outcome), (0, None));
    rig
}

#[test]
fn nothing_is_asked_while_stable_offsets_move_and_little_while_one_stands() {
    let mut rig = Rig::new();
    (6..30).for_each(|stable| drop(rig.look(&[(stable, stable + 3), (5, 5)], Ok(&[]))));
    assert_eq!(rig.asked, 0);
    let last = (0..12).map(|_| rig.look(&[(29, 40)], Ok(&[live(7, 0, 29)]))).collect::<Vec<_>>().pop().unwrap();
    assert_eq!((rig.asked, last.open[0].last_seen_ms), (4, rig.now_ms));
}

#[test]
fn a_transaction_is_one_over_its_partitions_and_names_the_groups_behind_it() {
    let mut rig = Rig::new();
    let group = |(name, offset): (&str, i64)| Group {
        name: name.into(),
        kind: GroupKind::Classic,
        has_members: true,
        offsets: [(("t".into(), 0), offset)].into(),
        complete: true,
    };
    rig.groups = [("far", 1), ("near", 5), ("past", 6)].map(group).into();
    let known = rig.look(&[(5, 9), (5, 6)], Ok(&[live(7, 0, 5), live(7, 1, 5)]));
    let [transaction] = &known.open[..] else { panic!("{known:?}") };
    assert_eq!(Vec::from_iter(transaction.partitions.iter().map(|hold| hold.held_offsets)), [4, 1]);
    assert_eq!(Vec::from_iter(transaction.partitions[0].groups.iter().map(|group| &group.group)), ["near", "far"]);
}

#[test]
fn hanging_takes_two_looks_and_proof_and_borrows_nothing_from_a_later_transaction() {
    let mut rig = Rig::new();
    let hanging = Standing { owner: live(7, 1, 5).owner, ..unclaimed(7, 0, 5) };
    let hidden = Standing { doubt: Some("grant Describe".into()), ..unclaimed(8, 0, 6) };
    let all = [hanging, hidden, live(7, 1, 5)];
    let mut look = || {
        let mut open = rig.look(&[(5, 9), (5, 6)], Ok(&all)).open;
        open.sort_by_key(|one| (one.partitions[0].partition, one.partitions[0].first_offset));
        open
    };
    let verdicts = |open: &[Transaction]| Vec::from_iter(open.iter().map(|one| one.account.verdict));
    assert_eq!(verdicts(&look()), [Verdict::Unknown, Verdict::Unknown, Verdict::Live]);
    let open = look();
    assert_eq!(verdicts(&open), [Verdict::Hanging, Verdict::Unknown, Verdict::Live]);
    assert_eq!(open[0].account.started_ms, None);
    let offers_abort =
        |one: &Transaction| one.partitions[0].command.as_ref().is_some_and(|text| text.contains("abort"));
    assert_eq!(Vec::from_iter(open.iter().map(offers_abort)), [true, false, false]);
    let command = "hopline transactions --bootstrap-server kafka:9092 abort --topic t --partition 0 --start-offset 5";
    assert_eq!(open[0].partitions[0].command.as_deref(), Some(command));
    assert!(open[1].account.detail.contains("grant Describe"));
}

#[test]
fn an_outcome_comes_from_the_producers_next_marker_alone() {
    let mut rig = ended();
    assert_eq!(rig.explain(&[marker(8, 9, Marker::Commit), data(9, Some(7))]).unwrap().outcome, None);
    let ending = rig.explain(&[marker(10, 7, Marker::Abort), marker(11, 7, Marker::Commit)]).unwrap();
    assert_eq!((ending.outcome, ending.duration_ms), (Some(Decision::Aborted), Some(3700)));
    assert_eq!(rig.watch.history.unexplained().count(), 0);

    let mut rig = ended();
    assert_eq!(rig.explain(&[data(8, None), marker(11, 7, Marker::Commit)]).unwrap().outcome, None, "after a gap");
    assert_eq!(rig.watch.history.unexplained().count(), 0);
}

#[test]
fn a_marker_that_comes_in_the_middle_of_a_look_is_not_skipped() {
    let mut rig = Rig::new();
    (0..2).for_each(|_| drop(rig.look(&[(5, 8)], Ok(&[live(7, 0, 5)]))));
    rig.look(&[(5, 9)], Ok(&[]));
    rig.look(&[(11, 11)], Ok(&[]));
    let log = [marker(8, 7, Marker::Abort), data(9, Some(7)), marker(10, 7, Marker::Commit)];
    assert_eq!(rig.explain(&log).unwrap().outcome, Some(Decision::Aborted));
}

#[test]
fn a_refusal_or_a_missing_partition_ends_nothing() {
    let mut rig = Rig::new();
    rig.look(&[(5, 8)], Ok(&[live(7, 0, 5)]));
    let refused = rig.look(&[(5, 8)], Err(Fault::Unanswered));
    assert!(refused.problems[0].starts_with("the producer that holds t-0 at offset 5"));
    for known in [refused, rig.look(&[], Ok(&[]))] {
        assert_eq!((known.open[0].last_seen_ms, known.ended.len()), (2000, 0));
    }
    assert_eq!(rig.look(&[(0, 0)], Ok(&[])).all().count(), 0, "the topic was made again");
}

#[test]
fn what_is_kept_is_bounded() {
    let mut rig = Rig::new();
    for round in 0..2 {
        let first = 5 + round * 10_000;
        let many: Vec<_> = (0..=OPEN_MAX as i64).map(|id| unclaimed(id, 0, first + id)).collect();
        rig.look(&[(first, first)], Ok(&[]));
        rig.look(&[(first, first + 10_000)], Ok(&many));
        let known = rig.look(&[(first, first + 10_000)], Ok(&many));
        assert_eq!((known.open.len(), known.problems.len()), (OPEN_MAX, 1));
    }
    let known = rig.look(&[(30_000, 30_000)], Ok(&[]));
    assert_eq!((known.ended.len(), known.since_ms), (2000, Some(5000)));
}

fn runs(log: &[Vec<u8>], extent: &Extent, offset: i64) -> Vec<String> {
    let mut reading = Reading::new(extent, offset, 0);
    (0..2).for_each(|_| reading.feed(&log.concat()));
    let line = |run: &Run| {
        format!("{}-{} {:?}{}", run.first_offset, run.last_offset, run.verdict, if run.selected { "*" } else { "" })
    };
    reading.finish("t", 0).runs.iter().map(line).collect()
}

#[test]
fn an_excerpt_pairs_records_with_their_markers() {
    let log = [
        data(0, Some(1)),
        data(1, None),
        data(2, Some(1)),
        data(3, Some(1)),
        marker(4, 1, Marker::Abort),
        data(7, Some(2)),
        data(8, Some(1)),
        marker(9, 1, Marker::Commit),
        marker(10, 2, Marker::Commit),
    ];
    let extent = Extent { log_start: 0, high_watermark: 10, stable: 7, open: Vec::new() };
    let expected = [
        "0-0 Aborted*",
        "1-1 Committed",
        "2-3 Aborted*",
        "4-4 AbortMarker*",
        "5-6 Missing",
        "7-7 Open",
        "8-8 Held",
        "9-9 CommitMarker",
    ];
    for offset in [0, 2, 3, 4] {
        assert_eq!(runs(&log, &extent, offset), expected, "around {offset}");
    }
}

#[test]
fn an_excerpt_decides_nothing_across_damage() {
    let mut log = [data(0, Some(1)), marker(1, 1, Marker::Abort), marker(2, 1, Marker::Commit)];
    *log[1].last_mut().unwrap() ^= 1;
    let extent = Extent { log_start: 0, high_watermark: 3, stable: 3, open: Vec::new() };
    assert_eq!(runs(&log, &extent, 0), ["0-0 Undecided*"]);
}
