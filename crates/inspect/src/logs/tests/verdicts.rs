use hopline_segment::{Outcome, Pairing};
use hopline_wire::Batch;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use super::*;

#[test]
fn each_shape_of_log_has_its_verdicts_transactions_and_watermarks() {
    let cases = [
        ("", "", "", "0:0:0:0"),
        ("1 1 1c", "0:committed 1:committed", "0:2:committed", "3:3:2:2"),
        ("1 1a 1 1c", "0:aborted 2:committed", "0:1:aborted 2:3:committed", "4:4:1:2"),
        ("p 1 p 2 2c", "0:committed 1:open 2:held 3:held", "3:4:committed 1:-:open", "1:5:1:4"),
        ("2 1 2 2c", "0:committed 1:open 2:held", "0:3:committed 1:-:open", "1:4:1:3"),
        ("1 2 2a", "0:open 1:aborted", "1:2:aborted 0:-:open", "0:3:0:2"),
        ("1a 1 1c 1c", "1:committed", "-:0:aborted 1:2:committed -:3:committed", "4:4:1:1"),
        ("1z _ _ 1e p", "4:committed", "", "5:5:1:1"),
    ];
    for (script, records, transactions, watermarks) in cases {
        let root = tempdir().unwrap();
        let path = segment(&root.path().join("t-0"), 0, script);
        assert_eq!(verdicts(&path), records, "{script}");
        assert_eq!(look(&path, View::Transactions).text("first_offset marker_offset outcome"), transactions);
        let columns = "last_stable_offset high_watermark read_committed read_uncommitted";
        assert_eq!(look(&path, View::Partitions).text(columns), watermarks, "{script}");
    }
}

#[test]
fn filters_pick_rows_and_change_no_verdict() {
    let root = tempdir().unwrap();
    let path = segment(root.path(), 0, "1 2 p 1a 3 2 2c");
    let none = Filter::default;
    let cases = [
        (Filter { to_offset: Some(2), ..none() }, "0:aborted 1:committed", "1:aborted 2:committed"),
        (Filter { from_offset: Some(5), ..none() }, "5:held", "2:committed"),
        (Filter { from_ms: Some(2), to_ms: Some(5), ..none() }, "2:committed 4:open", "1:aborted 3:open"),
        (Filter { key: Some(b"2".to_vec()), ..none() }, "1:committed 5:held", "2:committed"),
        (Filter { producer_id: Some(1), ..none() }, "0:aborted", "1:aborted"),
        (Filter { transactional_id: Some("x".to_owned()), ..none() }, "", ""),
    ];
    for (filter, records, transactions) in cases {
        assert_eq!(filtered(&[&path], View::Records, &filter).text("offset verdict"), records, "{filter:?}");
        assert_eq!(filtered(&[&path], View::Transactions, &filter).text("producer_id outcome"), transactions);
    }
}

fn legacy(offset: i64, attributes: u8, value: &[u8]) -> Vec<u8> {
    let body = [&[1, attributes][..], &7_i64.to_be_bytes(), &[255; 4], &(value.len() as i32).to_be_bytes(), value];
    let body = body.concat();
    let checksum = hopline_wire::legacy::checksum(0, &body).to_be_bytes();
    [&offset.to_be_bytes()[..], &(body.len() as i32 + 4).to_be_bytes(), &checksum, &body].concat()
}

#[test]
fn legacy_messages_are_counted_and_checked() {
    let inner = [legacy(0, 0, b"b"), legacy(1, 0, b"c")].concat();
    // A snappy block of one literal.
    let block = [&[inner.len() as u8, 60 << 2, inner.len() as u8 - 1][..], &inner].concat();
    let mut bytes = [legacy(0, 0, b"a"), legacy(2, 2, &block), batches(3, "1 1a").concat()].concat();
    let root = tempdir().unwrap();
    let path = write(root.path(), 0, &bytes);
    let all = "0:committed:a 1:committed:b 2:committed:c 3:aborted:v";
    assert_eq!(look(&path, View::Records).text("offset verdict value"), all);
    bytes[34] ^= 1;
    assert_eq!(look(&write(root.path(), 0, &bytes), View::Partitions).text("records damaged"), "3:1");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    /// The counts come from one pass, and the rows from two with a spool. `Pairing` keeps everything in memory.
    #[test]
    fn counts_and_rows_agree_with_the_plain_pairing(words in prop::collection::vec("p|[1-4]|[1-4][ac]?", 0..120)) {
        let log = batches(0, &words.join(" "));
        let parsed = Vec::from_iter(log.iter().map(|bytes| Batch::parse(bytes).unwrap()));
        let mut pairing = Pairing::new();
        parsed.iter().for_each(|batch| pairing.feed(batch).unwrap());
        let stable = pairing.stable_offset(log.len() as i64);
        let expected = Vec::from_iter(parsed.iter().filter(|batch| !batch.is_control()).map(|batch| {
            match pairing.outcome(batch) {
                Outcome::Committed if batch.base_offset() < stable => "committed",
                Outcome::Committed => "held",
                Outcome::Aborted => "aborted",
                Outcome::Open { .. } => "open",
            }
        }));
        let root = tempdir().unwrap();
        let path = write(root.path(), 0, &log.concat());
        prop_assert_eq!(look(&path, View::Records).text("verdict"), expected.join(" "));
        let summary = look(&path, View::Partitions);
        prop_assert_eq!(summary.text("last_stable_offset"), stable.to_string());
        for verdict in ["committed", "held", "aborted", "open"] {
            prop_assert_eq!(summary.text(verdict), expected.iter().filter(|v| **v == verdict).count().to_string());
        }
    }
}
