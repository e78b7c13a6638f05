mod world;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use world::{Call, Health, World, call, offsets};

use super::merge::FETCH_BYTES_MAX;
use super::slot::HOLD_MAX;
use super::terms::record_bytes;

const START: &[(usize, i64)] = &[(0, 0), (1, 0), (2, 0)];

#[track_caller]
fn check(world: &mut World, call: &Call, words: &str, took_ms: u64) {
    let outcome = world.fetch(call);
    assert_eq!((outcome.words().as_str(), outcome.took_ms), (words, took_ms));
}

#[test]
fn a_record_ends_the_wait_at_once_and_idle_brokers_give_their_own_watermarks() {
    let mut world = World::new(&[7, 0, 9]);
    world.writes = vec![(1234, 1)];
    check(&mut world, &call(&[(0, 7), (1, 0), (2, 9)]), "/7 0/1 /9", 1234);
}

#[test]
fn an_idle_broker_is_asked_twice_a_second_whatever_the_clients_wait() {
    for wait_ms in [10, 100, 500, 5000] {
        let mut world = World::new(&[0; 3]);
        while world.ms < 10_000 {
            check(&mut world, &Call { wait_ms, ..call(START) }, "/0 /0 /0", wait_ms);
        }
        assert!(world.requests <= 3 * 22, "{} requests with a wait of {wait_ms}", world.requests);
    }
}

#[test]
fn what_a_parked_fetch_brings_serves_the_next_one_but_not_a_seek() {
    for (offset, words, took_ms) in [(2, "/1 2/3 /0", 0), (1, "/1 1,2/3 /0", 1), (3, "/1 /3 /0", 5000)] {
        let mut world = World::new(&[0, 2, 0]);
        world.writes = vec![(100, 0), (105, 1)];
        check(&mut world, &call(&[(0, 0), (1, 2), (2, 0)]), "0/1 /2 /0", 100);
        world.pass(10);
        check(&mut world, &call(&[(0, 1), (1, offset), (2, 0)]), words, took_ms);
    }
}

#[test]
fn a_seek_or_a_new_partition_does_not_wait_for_the_fetch_that_is_parked() {
    let mut world = World::new(&[0, 2, 0, 0, 1]);
    world.writes = vec![(100, 0)];
    check(&mut world, &call(&[(0, 0), (1, 2)]), "0/1 /2", 100);
    check(&mut world, &call(&[(0, 1), (1, 2), (4, 0)]), "/1 /2 0/1", 1);
    check(&mut world, &call(&[(0, 1), (1, 0), (4, 1)]), "/1 0,1/2 /1", 1);
}

#[test]
fn an_end_that_nobody_watched_is_not_repeated() {
    let mut world = World::new(&[0; 3]);
    world.writes = vec![(100, 0), (1000, 1)];
    check(&mut world, &call(START), "0/1 /0 /0", 100);
    world.pass(2000);
    check(&mut world, &Call { hurried_after_ms: 0, ..call(&[(0, 1), (1, 0), (2, 0)]) }, "/1 0/1 /0", 1);
}

#[test]
fn a_fetch_that_does_not_wait_hears_from_every_broker() {
    let mut world = World::new(&[0; 3]);
    let instant = Call { wait_ms: 0, ..call(START) };
    check(&mut world, &instant, "/0 /0 /0", 1);
    world.ends = vec![1, 0, 2];
    check(&mut world, &instant, "0/1 /0 0,1/2", 1);
}

#[test]
fn a_request_behind_the_fetch_ends_its_wait() {
    check(&mut World::new(&[0; 3]), &Call { hurried_after_ms: 70, ..call(START) }, "/0 /0 /0", 70);
    check(&mut World::new(&[0]), &Call { hurried_after_ms: 70, ..call(&[(0, 0)]) }, "/0", 70);
}

#[test]
fn min_bytes_is_met_by_the_sum_of_the_brokers() {
    let mut world = World::new(&[0; 3]);
    world.writes = vec![(100, 0), (200, 1), (300, 0), (400, 2)];
    let min_bytes = 4 * world.batch(0).len();
    check(&mut world, &Call { min_bytes, ..call(START) }, "0,1/2 0/1 0/1", 400);
}

#[test]
fn less_than_min_bytes_is_given_when_the_wait_is_over() {
    for (at, words) in [(START, "0,1/2 /0 /0"), (&START[..1], "0,1/2")] {
        let mut world = World::new(&[1, 0, 0]);
        world.writes = vec![(4900, 0)];
        check(&mut world, &Call { min_bytes: 100_000, ..call(at) }, words, 5001);
    }
}

#[test]
fn below_one_batch_each_answer_has_one_and_the_partitions_take_turns() {
    let mut world = World::new(&[100; 6]);
    let mut at = Vec::from_iter((0..6).map(|partition| (partition, 0)));
    for _ in 0..60 {
        let outcome = world.fetch(&Call { max_bytes: 1, ..call(&at) });
        let counts = Vec::from_iter(outcome.partitions.iter().map(|data| offsets(data).len() as i64));
        assert_eq!(counts.iter().sum::<i64>(), 1);
        assert!(outcome.partitions.iter().all(|data| data.high_watermark == 100));
        at.iter_mut().zip(counts).for_each(|((_, offset), count)| *offset += count);
    }
    assert!(at.iter().all(|(_, offset)| (8..=12).contains(offset)), "{at:?}");
}

#[test]
fn the_wait_is_short_while_a_partition_with_backlog_is_left_out() {
    let mut world = World::new(&[100, 0, 0]);
    check(&mut world, &call(START), "0,1,2,3/100 /0 /0", 1);
    check(&mut world, &call(&START[1..]), "/0 /0", 10);
    world.pass(HOLD_MAX.as_millis() as u64);
    check(&mut world, &call(&START[1..]), "/0 /0", 5000);
}

#[test]
fn an_error_is_given_at_once_and_only_to_its_partitions() {
    check(&mut World::new(&[0; 3]), &call(&[(0, 0), (1, 5)]), "/0 OffsetOutOfRange", 1);
    let mut world = World::new(&[1; 3]);
    world.brokers[1] = Health::Down;
    check(&mut world, &call(START), "0/1 NotLeaderOrFollower 0/1", 1);
    check(&mut world, &call(&[(0, 1), (1, 0), (2, 1)]), "/1 NotLeaderOrFollower /1", 101);
}

#[test]
fn a_frozen_broker_holds_the_others_up_once_and_gets_no_watermark() {
    let mut world = World::new(&[5; 3]);
    world.brokers[1] = Health::Frozen;
    check(&mut world, &call(START), "0,1,2,3/5 /-1 0,1,2,3/5", 500);
    check(&mut world, &call(&[(0, 4), (1, 0), (2, 4)]), "4/5 /-1 4/5", 1);
}

#[test]
fn a_throttling_broker_is_left_alone_for_the_time_that_the_client_is_told() {
    let mut world = World::new(&[1; 3]);
    world.brokers[1] = Health::Throttling;
    let outcome = world.fetch(&call(START));
    assert_eq!((outcome.words().as_str(), outcome.throttle.as_millis()), ("0/1 /-1 0/1", 1000));
    world.brokers[1] = Health::Well;
    check(&mut world, &call(&[(0, 1), (1, 0), (2, 1)]), "/1 0/1 /1", 1001);
}

#[test]
fn what_is_held_has_a_limit_and_expires() {
    let mut world = World::new(&[1; 30]);
    world.value_bytes = 1 << 20;
    let at = Vec::from_iter((0..30).map(|partition| (partition, 0)));
    for _ in 0..12 {
        world.fetch(&Call { wait_ms: 0, max_bytes: 1, ..call(&at) });
        assert!(world.merge.held_bytes() <= FETCH_BYTES_MAX + 3 * world.batch(0).len());
    }
    assert!(world.merge.held_bytes() > 0);
    world.merge.expire(world.now() + HOLD_MAX);
    assert_eq!(world.merge.held_bytes(), 0);
}

/// A consumer's step: a pause, a seek, which partitions it lists, and its wait, least and most bytes.
type Step = (u64, Option<(usize, i64)>, [bool; 6], u64, usize, usize);

fn step() -> impl Strategy<Value = Step> {
    use proptest::sample::select;
    let seek = proptest::option::weighted(0.2, (0..6usize, 0..20i64));
    let listed = proptest::array::uniform6(proptest::bool::weighted(0.8));
    let (min_bytes, max_bytes) = (select(&[1, 1, 250][..]), select(&[1, 400, 1 << 20][..]));
    (select(&[0, 0, 0, 15, 40, 700][..]), seek, listed, select(&[0, 5, 100, 900][..]), min_bytes, max_bytes)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_a_consumer_does_it_gets_the_records_at_its_offsets_and_no_false_end(
        writes in proptest::collection::vec((1..4000u64, 0..6usize), 0..40),
        steps in proptest::collection::vec(step(), 1..30),
    ) {
        let (mut world, mut positions) = (World::new(&[0; 6]), [0; 6]);
        world.writes = writes;
        let (_, _, _, _, min_bytes, max_bytes) = steps[0];
        let to_the_end = std::iter::repeat_n((0, None, [true; 6], 100, min_bytes, max_bytes), 90);
        for (pause_ms, seek, listed, wait_ms, min_bytes, max_bytes) in steps.into_iter().chain(to_the_end) {
            if world.ms > 4000 && positions[..] == world.ends[..] {
                break;
            }
            world.pass(pause_ms);
            if let Some((partition, offset)) = seek {
                positions[partition] = offset.min(world.ends[partition]);
            }
            let at = Vec::from_iter(positions.into_iter().enumerate().filter(|(partition, _)| listed[*partition]));
            // The brokers may have been unwatched for this long.
            let settled = |partition| world.writes.iter().filter(|w| w.1 == partition && w.0 + 20 < world.ms).count();
            let ends_before = Vec::from_iter((0..6).map(|partition| settled(partition) as i64));
            let outcome = world.fetch(&Call { wait_ms, min_bytes, max_bytes, ..call(&at) });

            prop_assert!(outcome.took_ms <= wait_ms + 60, "{} ms for a wait of {wait_ms}", outcome.took_ms);
            prop_assert_eq!(outcome.partitions.len(), at.len());
            let bytes: usize = outcome.partitions.iter().map(record_bytes).sum();
            prop_assert!(bytes <= max_bytes.max(world.batch(0).len()));
            for ((partition, position), data) in at.into_iter().zip(&outcome.partitions) {
                let got = offsets(data);
                prop_assert_eq!((data.partition_index, data.error_code), (partition as i32, 0));
                prop_assert_eq!(&got, &Vec::from_iter((position..).take(got.len())));
                prop_assert!(data.high_watermark <= world.ends[partition]);
                prop_assert!(data.high_watermark != position || ends_before[partition] <= position, "a false end");
                positions[partition] += got.len() as i64;
            }
        }
        prop_assert_eq!(&positions[..], &world.ends[..]);
    }
}
