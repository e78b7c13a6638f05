use hopline_wire::{BatchBuilder, Marker};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Log, data, fill, offsets, read};
use crate::{Cause, DAMAGE_LISTED_MAX, Outcome, Survey};

fn places(survey: &Survey) -> Vec<(i64, usize)> {
    survey.damage.iter().map(|damage| (damage.offset, damage.position as usize)).collect()
}

#[test]
fn a_batch_being_written_is_no_damage() {
    let (first, second) = (data(0..2), data(2..6));
    for written in 0..second.len() - 16 {
        for padding in [0, 10_000] {
            let log = Log::new(&[(0, &[&first[..], &second[..written], &vec![0; padding]].concat())]);
            let survey = log.survey();
            assert_eq!(
                (offsets(&survey), survey.end, survey.damage),
                (vec![0, 1], 2, vec![]),
                "{written} and {padding}"
            );
        }
    }
}

#[test]
fn an_older_segment_must_be_whole() {
    let first = data(0..2);
    for (tail, next, damage) in [(&data(2..4)[..70], 4, 1), (&[0; 99], 4, 1), (&[0; 99], 2, 0)] {
        let log = Log::new(&[(0, &[&first, tail].concat()), (next, &data(next..next + 1))]);
        let survey = log.survey();
        assert_eq!((offsets(&survey), places(&survey)), (vec![0, 1, next], vec![(2, first.len()); damage]));
    }
}

#[test]
fn reading_goes_on_after_a_spoiled_header() {
    let size = data(0..2).len();
    for (what, at, patch) in [
        ("offset too high", 7, &[90][..]),
        ("offset far too high", 1, &[1]),
        ("offset too low", 7, &[0]),
        ("length past the end", 9, &[1]),
        ("length too short", 11, &[60]),
        ("format unknown", 16, &[9]),
        ("last offset too high", 26, &[50]),
        ("zeroed", 0, &[0; 80]),
    ] {
        let mut bytes = [data(0..2), data(2..4), data(4..6), data(6..8)].concat();
        bytes[size + at..][..patch.len()].copy_from_slice(patch);
        let log = Log::new(&[(0, &bytes)]);
        let survey = log.survey();
        assert_eq!((offsets(&survey), places(&survey)), (vec![0, 1, 4, 5, 6, 7], vec![(2, size)]), "{what}");
    }
}

#[test]
fn a_spoiled_last_batch_is_not_taken_for_a_tail() {
    let mut bytes = [data(0..2), data(2..4)].concat();
    let size = bytes.len() / 2;
    bytes[size + 70] ^= 1;
    let log = Log::new(&[(0, &bytes)]);
    let survey = log.survey();
    assert_eq!((offsets(&survey), survey.end), (vec![0, 1], 3));
    let expected = format!(
        "topic orders partition 0 offset 2 (byte {size} of {}): the batch fails its checksum",
        log.segment(0).display()
    );
    assert!(survey.damage[0].to_string().starts_with(&expected), "{}", survey.damage[0]);
}

#[test]
fn a_piece_places_what_the_first_pass_did_not_look_at() {
    let size = data(0..2).len();
    let mut bytes = [data(0..2), data(2..4), data(4..6), data(6..8)].concat();
    bytes[2 * size + 70] ^= 1;
    let log = Log::new(&[(0, &bytes)]);
    log.checkpoint("0\n1\norders 0 2\n");
    let survey = log.survey();
    assert_eq!((places(&survey), read(&survey).1), (vec![], 1));
}

#[test]
fn a_spoiled_marker_puts_its_transaction_in_doubt() {
    let first = fill(BatchBuilder::new(0).transactional(1, 0), 0..1);
    let mut marker = BatchBuilder::marker(1, 0, 1, 0, Marker::Abort);
    marker[69] = Marker::Commit as u8;
    let log = Log::new(&[(0, &[first, marker, data(2..3)].concat())]);
    let survey = log.survey();
    assert_eq!(read(&survey).0, [(0, Outcome::Open { producer_id: 1 }), (2, Outcome::Committed)]);
    assert!(survey.damage[0].to_string().ends_with("1 transaction that was open there is in doubt"));
}

#[test]
fn a_run_of_legacy_messages_is_listed_once() {
    let legacy = |offset: i64| [&offset.to_be_bytes()[..], &[0, 0, 0, 14], &[0; 6], &[0xff; 8]].concat();
    let log = Log::new(&[(0, &[legacy(0), legacy(1), legacy(5), data(6..8)].concat())]);
    let survey = log.survey();
    assert_eq!((offsets(&survey), places(&survey)), (vec![6, 7], vec![(0, 0)]));
    assert_eq!(survey.damage[0].cause, Cause::Legacy { last_offset: 5 });
}

#[test]
fn the_list_of_damage_is_bounded() {
    let bytes: Vec<_> = (0..DAMAGE_LISTED_MAX as i64 + 7)
        .flat_map(|offset| [vec![0xee; 30], data(offset..offset + 1)].concat())
        .collect();
    let log = Log::new(&[(0, &bytes)]);
    let survey = log.survey();
    assert_eq!(offsets(&survey).len(), DAMAGE_LISTED_MAX + 7);
    assert_eq!(
        Vec::from_iter(survey.damage[DAMAGE_LISTED_MAX..].iter().map(|damage| &damage.cause)),
        [&Cause::Unlisted(7)]
    );
}

#[test]
fn one_flipped_bit_costs_at_most_its_own_batch_and_is_never_silent() {
    let batches = Vec::from_iter((0..6).map(|index| data(index * 2..index * 2 + 2)));
    let size = batches[0].len();
    for seed in 0..1_500 {
        let mut random = StdRng::seed_from_u64(seed);
        let (victim, at) = (random.random_range(0..6), random.random_range(0..70));
        let mut bytes = batches.concat();
        bytes[victim * size + at] ^= 1 << random.random_range(0..8);
        let log = Log::new(&[(0, &bytes), (12, &data(12..14))]);
        let survey = log.survey();
        let noticed = !survey.damage.is_empty() || read(&survey).1 > 0;
        let expected = Vec::from_iter((0..14).filter(|&offset| !noticed || offset / 2 != victim as i64));
        assert_eq!(offsets(&survey), expected, "seed {seed}: byte {at} of batch {victim}");
    }
}
