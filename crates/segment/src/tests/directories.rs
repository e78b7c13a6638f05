use std::fs;
use std::path::Path;

use hopline_wire::BatchBuilder;

use super::{Log, data, offsets};
use crate::{Cause, LogDir, PIECE_BYTES};

fn names(path: &Path) -> Vec<String> {
    let found = LogDir::open(path).unwrap();
    found.partitions().iter().map(|partition| format!("{} {}", partition.topic, partition.index)).collect()
}

#[track_caller]
fn check_error(path: &Path, expected: &str) {
    let error = LogDir::open(path).unwrap_err().to_string();
    assert!(error.contains(expected) && error.contains(path.to_str().unwrap()), "{error}");
}

#[test]
fn only_live_partitions_and_segments_count() {
    let log = Log::new(&[(0, &data(0..2))]);
    for name in [
        "a-b-10",
        "a-b-2",
        "__cluster_metadata-0",
        "lost+found",
        "a-01",
        "orders-1.0a1b-delete",
        "orders-2.0a1b-future",
        "orders-3.0a1b-stray",
    ] {
        fs::create_dir(log.root().join(name)).unwrap();
    }
    fs::write(log.root().join("file-0"), "").unwrap();
    for extension in ["log.deleted", "log.cleaned", "log.swap", "index"] {
        fs::write(log.segment(2).with_extension(extension), data(2..4)).unwrap();
    }
    assert_eq!(names(log.root()), ["a-b 2", "a-b 10", "orders 0"]);
    let surveys: Vec<_> =
        LogDir::open(log.root()).unwrap().partitions().iter().map(|found| offsets(&found.survey())).collect();
    assert_eq!(surveys, [vec![], vec![], vec![0, 1]]);
}

#[test]
fn one_partition_may_be_named_in_any_way_and_keeps_its_checkpoint() {
    let log = Log::new(&[(0, &data(0..3))]);
    log.checkpoint("0\n1\norders 0 1\n");
    fs::create_dir(log.root().join("orders-0/inner")).unwrap();
    for spelling in ["orders-0", "orders-0/", "orders-0/.", "orders-0/inner/.."] {
        let path = log.root().join(spelling);
        assert_eq!(names(&path), ["orders 0"]);
        assert_eq!(offsets(&LogDir::open(&path).unwrap().partitions()[0].survey()), [1, 2]);
    }
}

#[test]
fn a_log_directory_may_be_named_like_a_partition() {
    let log = Log::new(&[]);
    let broker = log.root().join("kafka-1");
    fs::create_dir(&broker).unwrap();
    check_error(&broker, "holds no partitions");
    fs::create_dir(broker.join("placed-4")).unwrap();
    assert_eq!(names(&broker), ["placed 4"]);
}

#[test]
fn a_wrong_path_is_explained() {
    let log = Log::new(&[(0, &data(0..1))]);
    check_error(&log.root().join("nowhere"), "does not exist");
    check_error(&log.segment(0), "is a file");
    fs::rename(log.root().join("orders-0"), log.root().join("copy")).unwrap();
    check_error(log.root(), "holds no partitions");
    check_error(&log.root().join("copy"), "rename it to TOPIC-N");
}

#[test]
fn the_log_starts_at_the_later_of_checkpoint_and_first_segment() {
    let log = Log::new(&[(10, &[data(10..13), data(13..16)].concat()), (16, &data(16..18))]);
    for (checkpoint, start) in [(0, 10), (14, 14), (16, 16), (18, 18), (25, 25)] {
        log.checkpoint(&format!("\u{feff}0\r\n2\r\n\r\norders 1 99\r\norders 0 {checkpoint}\r\n"));
        let survey = log.survey();
        assert_eq!((survey.log_start, survey.end), (start, start.max(18)));
        assert_eq!(offsets(&survey), Vec::from_iter(start..18));
    }
    for (text, line) in [("1\n0\n", "line 1"), ("0\n2\norders 0 1\n", "line 2"), ("0\n1\norders 0\n", "line 3")] {
        log.checkpoint(text);
        check_error(log.root(), line);
    }
}

#[test]
fn an_empty_newest_segment_gives_the_end() {
    let bounds = |log: Log| {
        let survey = log.survey();
        (survey.log_start, offsets(&survey), survey.end, survey.damage)
    };
    assert_eq!(bounds(Log::new(&[(7, &[])])), (7, vec![], 7, vec![]));
    assert_eq!(bounds(Log::new(&[(0, &data(3..5)), (9, &[])])), (0, vec![3, 4], 9, vec![]));
}

#[test]
fn pieces_are_bounded_unless_one_batch_is_larger() {
    let batch = |offset, size| BatchBuilder::new(offset).push(0, None, Some(&vec![1; size]), &[]).build();
    let bytes: Vec<_> =
        (0..).zip([4, 4, 4, 20, 1]).flat_map(|(offset, tenths)| batch(offset, PIECE_BYTES / 10 * tenths)).collect();
    let survey = Log::new(&[(0, &bytes)]).survey();
    assert_eq!(Vec::from_iter(survey.pieces.iter().map(|piece| piece.offsets.clone())), [0..2, 2..3, 3..4, 4..5]);
    assert_eq!(survey.pieces.iter().map(|piece| piece.bytes).sum::<usize>(), bytes.len());
}

#[test]
fn a_time_finds_its_first_record() {
    let log = Log::new(&[(0, &[data(0..3), data(3..6)].concat()), (6, &data(6..8))]);
    log.checkpoint("0\n1\norders 0 1\n");
    let survey = log.survey();
    assert_eq!([0, 20, 31, 51, 70, 71].map(|time| survey.first_offset_since(time)), [1, 2, 4, 6, 7, 8]);
}

#[test]
fn segments_may_go_between_listing_and_survey() {
    let log = Log::new(&[(0, &data(0..2)), (2, &data(2..4)), (4, &data(4..6)), (6, &data(6..8))]);
    let (partition, listing) = (log.partition(), log.partition().segments().unwrap());
    // Retention takes the first, and compaction merges the next two.
    fs::remove_file(log.segment(0)).unwrap();
    fs::remove_file(log.segment(4)).unwrap();
    fs::write(log.segment(2), [data(3..4), data(5..6)].concat()).unwrap();
    let survey = partition.survey_segments(&listing);
    assert_eq!((survey.log_start, offsets(&survey), survey.damage), (2, vec![3, 5, 6, 7], vec![]));

    fs::write(log.segment(2), data(2..4)).unwrap();
    let survey = partition.survey_segments(&listing);
    assert_eq!(
        Vec::from_iter(survey.damage.into_iter().map(|damage| (damage.offset, damage.cause))),
        [(4, Cause::Changed)]
    );
}

#[test]
fn a_piece_notices_that_its_file_has_changed() {
    let log = Log::new(&[(0, &data(0..2))]);
    let survey = log.survey();
    let read = || survey.pieces[0].read(&mut Vec::new()).map(<[u8]>::to_vec).map_err(|damage| damage.cause);
    fs::write(log.segment(0), [data(0..2), data(2..4)].concat()).unwrap();
    assert_eq!(read(), Ok(data(0..2)), "appended to");
    fs::write(log.segment(0), [data(1..2), data(2..4)].concat()).unwrap();
    assert_eq!(read(), Err(Cause::Changed), "compacted");
    fs::remove_file(log.segment(0)).unwrap();
    assert_eq!(read(), Err(Cause::Changed), "deleted");
}
