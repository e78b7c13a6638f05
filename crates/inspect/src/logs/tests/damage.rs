use tempfile::tempdir;

use super::*;

const SCRIPT: &str = "1 2 p 1a 1 1c 2c p";

/// The verdicts, and the byte position of each damage.
fn damaged(bytes: &[u8]) -> (String, Vec<usize>) {
    let root = tempdir().unwrap();
    let path = write(&root.path().join("t-0"), 0, bytes);
    let seen = look(&path, View::Records);
    let position = |finding: &Finding| {
        let Finding::Damage(text) = finding else { panic!("{finding:?}") };
        let rest = text.strip_prefix(&format!("{} byte ", path.canonicalize().unwrap().display())).unwrap();
        rest.split(':').next().unwrap().parse().unwrap()
    };
    (seen.text("offset verdict"), seen.findings.iter().map(position).collect())
}

#[test]
fn damage_is_listed_and_puts_in_doubt_only_what_it_may_hide() {
    type Harm = fn(&mut Vec<u8>);
    let lost_data = "0:aborted 1:committed 4:committed 7:committed";
    let lost_marker = "0:unknown 1:unknown 2:committed 4:committed 7:committed";
    let cases: [(usize, Harm, &str); 8] = [
        (2, |batch| batch[66] ^= 1, lost_data),
        (2, |batch| batch[5] ^= 1, lost_data),
        (3, |batch| batch[69] ^= 1, lost_marker),
        (3, |batch| batch[9] = 0x7f, lost_marker),
        (3, |batch| batch[16] = 9, lost_marker),
        (3, |batch| batch.fill(0), lost_marker),
        (3, |batch| batch.truncate(30), lost_marker),
        (3, |batch| drop(batch.splice(..0, *b"junk")), "0:aborted 1:committed 2:committed 4:committed 7:committed"),
    ];
    for (number, (index, harm, expected)) in cases.into_iter().enumerate() {
        let mut log = batches(0, SCRIPT);
        harm(&mut log[index]);
        assert_eq!(damaged(&log.concat()), (expected.to_owned(), vec![log[..index].concat().len()]), "case {number}");
    }
}

#[test]
fn a_cut_tail_is_damage_and_preallocated_zeros_are_not() {
    let log = batches(0, "1 p 1c");
    let (whole, marker_at) = (log.concat(), log[..2].concat().len());
    assert_eq!(damaged(&whole[..whole.len() - 5]), ("0:unknown 1:unknown".to_owned(), vec![marker_at]));
    assert_eq!(damaged(&[whole, vec![0; 600_000]].concat()), ("0:committed 1:committed".to_owned(), vec![]));
    assert_eq!(damaged(b"not a segment, but a letter to the editor of some length"), (String::new(), vec![0]));
}

#[test]
fn no_flipped_bit_or_cut_gives_a_wrong_outcome() {
    let whole = batches(0, SCRIPT).concat();
    let truth = ["0:aborted", "1:committed", "2:committed", "4:committed", "7:committed"];
    let last_at = whole.len() - batches(0, SCRIPT)[7].len();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        let (verdicts, _) = damaged(&flipped);
        // Nothing can contradict the offset of the last batch.
        if !(last_at..last_at + 8).contains(&at) {
            let is_right = |row: &str| truth.contains(&row) || row.ends_with("unknown");
            assert!(verdicts.split_whitespace().all(is_right), "byte {at}: {verdicts}");
        }
        let (verdicts, listed) = damaged(&whole[..at]);
        assert!(listed.is_empty() || !verdicts.contains("open"), "cut at {at}: {verdicts}");
    }
}

#[test]
fn a_large_batch_is_read_and_a_file_of_false_headers_is_given_up() {
    let large = BatchBuilder::new(0).push(0, None, Some(&vec![b'x'; 5 << 20]), &[]).build();
    let root = tempdir().unwrap();
    assert_eq!(look(&write(root.path(), 0, &large), View::Partitions).text("records damaged"), "1:0");

    let mut header = batches(0, "p").concat();
    header[8..12].copy_from_slice(&(1_i32 << 20).to_be_bytes());
    let seen = look(&write(root.path(), 0, &header.repeat(30_000)), View::Partitions);
    assert!(matches!(&seen.findings[..], [Finding::Unread(text)] if text.contains("false batch headers")));
}

#[test]
fn a_lost_batch_of_a_transaction_may_hold_what_follows() {
    let cases = [
        ("p 1 p", "0:committed 2:unknown", "1:unknown"),
        ("p 1 p 1a 2 2c", "0:committed 2:committed 4:committed", "-:aborted 4:committed"),
        ("p 1 p 1 1a", "0:committed 2:committed 3:aborted", "3:aborted"),
    ];
    for (script, records, transactions) in cases {
        let mut log = batches(0, script);
        log[1][66] ^= 1;
        assert_eq!(damaged(&log.concat()).0, records);
        let root = tempdir().unwrap();
        let seen = look(&write(root.path(), 0, &log.concat()), View::Transactions);
        assert_eq!(seen.text("first_offset outcome"), transactions);
    }
}

#[test]
fn a_wrong_name_is_listed_once_and_the_batches_are_read() {
    for (name, first) in [(100, 7), (0, 5_000_000_000)] {
        let root = tempdir().unwrap();
        let seen = look(&write(root.path(), name, &batches(first, "1 1a p").concat()), View::Records);
        assert_eq!(seen.text("offset verdict"), format!("{first}:aborted {}:committed", first + 2));
        assert!(matches!(&seen.findings[..], [Finding::Damage(text)] if text.contains("the name is ignored")));
    }
}
