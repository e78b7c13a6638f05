use hopline_segment::{ProducerEntry, checkpoint_text};
use tempfile::tempdir;

use super::*;

fn snapshot(folder: &Path, offset: i64, producer_id: i64, open_from: i64) {
    let (epoch, last_sequence, offset_delta, timestamp, coordinator_epoch) = (0, 0, 0, 0, 0);
    let last_offset = open_from;
    let entry = ProducerEntry {
        producer_id,
        epoch,
        last_sequence,
        last_offset,
        offset_delta,
        timestamp,
        coordinator_epoch,
        open_from,
    };
    fs::write(folder.join(format!("{offset:020}.snapshot")), ProducerEntry::encode_all(&[entry])).unwrap();
}

#[test]
fn a_snapshot_shows_the_open_transaction_whose_data_is_gone() {
    let root = tempdir().unwrap();
    let folder = &root.path().join("t-0");
    segment(folder, 10, "p 2 2c");
    snapshot(folder, 13, 1, 4);
    assert_eq!(verdicts(folder), "10:held 11:held");
    assert_eq!(look(folder, View::Transactions).text("producer_id first_offset outcome"), "2:11:committed 1:4:open");
    assert_eq!(look(folder, View::Partitions).text("log_start_offset last_stable_offset high_watermark"), "10:10:13");
    segment(folder, 13, "1a");
    assert_eq!(verdicts(folder), "10:committed 11:committed");
}

#[test]
fn one_segment_is_judged_with_those_around_it() {
    let root = tempdir().unwrap();
    let folder = &root.path().join("t-0");
    let paths = [(0, "1 2"), (2, "p 3"), (4, "1a 3c 4")].map(|(base, script)| segment(folder, base, script));
    assert_eq!(verdicts(&paths[0]), "0:aborted 1:open");
    assert_eq!(verdicts(&paths[1]), "2:held 3:held");
    assert_eq!(look(&paths[1], View::Partitions).text("high_watermark bound records"), "4:segment-end:2");

    let renamed = root.path().join("copy.bin");
    fs::copy(&paths[1], &renamed).unwrap();
    assert_eq!(look(&renamed, View::Records).text("topic offset verdict"), "-:2:committed -:3:open");
}

#[test]
fn a_gap_between_loose_segments_may_hide_a_marker() {
    let root = tempdir().unwrap();
    segment(root.path(), 0, "1");
    segment(root.path(), 2, "1 1c");
    assert_eq!(look(root.path(), View::Records).text("offset verdict"), "0:unknown 2:committed");
    segment(root.path(), 1, "1a");
    assert_eq!(verdicts(root.path()), "0:aborted 2:committed");
}

#[test]
fn the_cleaners_files_give_each_record_once() {
    let root = tempdir().unwrap();
    let folder = &root.path().join("t-0");
    let beside =
        |suffix, script| fs::write(folder.join(format!("{:020}.log.{suffix}", 0)), batches(0, script).concat());
    let first = segment(folder, 0, "p p");
    segment(folder, 2, "p p");
    segment(folder, 4, "p");
    ["cleaned", "swap", "deleted"].into_iter().for_each(|suffix| beside(suffix, "_ p _ p").unwrap());
    assert_eq!(look(folder, View::Records).text("offset"), "0 1 2 3 4");
    fs::remove_file(first).unwrap();
    assert_eq!(verdicts(folder), "1:committed 3:committed 4:committed");
}

#[test]
fn a_segment_that_retention_renames_after_the_listing_is_still_read() {
    let root = tempdir().unwrap();
    let folder = root.path().join("t-0");
    let paths = [0, 1, 2].map(|base| segment(&folder, base, "p"));
    let found = find(&[folder]).unwrap();
    fs::remove_file(&paths[0]).and_then(|()| fs::rename(&paths[1], paths[1].with_extension("log.deleted"))).unwrap();
    let mut seen = Seen { columns: View::Records.columns(), ..Seen::default() };
    let inspection = Inspection { view: View::Records, filter: &Filter::default(), coordinators: &Default::default() };
    inspection.run(&found.logs[0], &mut seen).unwrap();
    assert_eq!((seen.text("offset"), seen.findings), ("1 2".to_owned(), vec![]));
}

#[test]
fn checkpoints_set_the_start_and_are_only_quoted_for_the_end() {
    let root = tempdir().unwrap();
    segment(&root.path().join("t-0"), 0, "1 p 1 1a p");
    segment(&root.path().join("t-0.abc-delete"), 0, "p");
    for (name, offset) in [("log-start-offset-checkpoint", 2), ("replication-offset-checkpoint", 3)] {
        fs::write(root.path().join(name), checkpoint_text([("t", 0, offset)].into_iter())).unwrap();
    }
    assert_eq!(verdicts(root.path()), "2:aborted 4:committed");
    let columns = "log_start_offset high_watermark bound checkpointed_high_watermark records";
    assert_eq!(look(root.path(), View::Partitions).text(columns), "2:5:log-end:3:2");
}

#[test]
fn a_segment_missing_from_a_partition_gives_no_guessed_outcome() {
    let root = tempdir().unwrap();
    let folder = &root.path().join("t-0");
    segment(folder, 0, "p");
    segment(folder, 5, "1 2");
    segment(folder, 10, "1 1c 2c");
    let seen = look(folder, View::Records);
    assert_eq!(seen.text("offset verdict"), "0:committed 5:unknown 6:unknown 10:committed");
    assert!(matches!(&seen.findings[..], [Finding::Note(text)] if text.contains("from offset 7")));

    snapshot(folder, 10, 2, 6);
    let seen = look(folder, View::Records);
    assert_eq!(seen.text("offset verdict"), "0:committed 5:unknown 6:committed 10:committed");
    assert!(matches!(&seen.findings[..], [Finding::Note(text)] if text.contains("a segment is missing")));

    // As compaction leaves it.
    segment(folder, 5, "_ 2");
    assert_eq!(verdicts(folder), "0:committed 6:committed 10:committed");
}

#[test]
fn a_transaction_that_lay_in_a_missing_segment_holds_what_follows() {
    let root = tempdir().unwrap();
    let folder = &root.path().join("t-0");
    segment(folder, 0, "p");
    segment(folder, 5, "p");
    snapshot(folder, 5, 1, 3);
    assert_eq!(verdicts(folder), "0:committed 5:held");
    assert_eq!(look(folder, View::Partitions).text("last_stable_offset committed held"), "3:1:1");
}

#[test]
fn a_transaction_whose_marker_compaction_took_holds_nothing() {
    let root = tempdir().unwrap();
    let folder = &root.path().join("t-0");
    segment(folder, 10, "_ p");
    segment(folder, 12, "p");
    snapshot(folder, 10, 1, 4);
    snapshot(folder, 12, 1, -1);
    assert_eq!(verdicts(folder), "11:committed 12:committed");
    assert_eq!(look(folder, View::Transactions).text("outcome"), "");
}
