//! Segments that other software wrote.

use std::fs;
use std::path::PathBuf;

use hopline_wire::{BatchBuilder, Scratch, batches};

use super::read;
use crate::internal::TransactionRecord;
use crate::{LogDir, Outcome, Survey};

fn sample(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HOPLINE_SAMPLES").expect("HOPLINE_SAMPLES is not set")).join(name)
}

/// The survey of a sound partition, and the outcome of each data record.
fn survey(name: &str) -> (Survey, Vec<(i64, Outcome)>) {
    let survey = LogDir::open(&sample(name)).unwrap().partitions()[0].survey();
    let (records, failures) = read(&survey);
    assert_eq!((&survey.damage, failures), (&vec![], 0), "{name}");
    (survey, records)
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_transactions_are_paired() {
    use Outcome::{Aborted, Committed, Open};
    for (name, runs, stable, end) in [
        ("commit/transaction-topic-0", vec![(0..5, Committed)], 6, 6),
        ("close-abort/transaction-topic-0", vec![(0..5, Aborted)], 6, 6),
        ("open/transaction4-topic-0", vec![(0..5, Open { producer_id: 2 })], 0, 5),
        ("mixed/transaction-topic-0", vec![(1..6, Aborted), (7..12, Committed)], 13, 13),
    ] {
        let (survey, records) = survey(&format!("seed/{name}"));
        let expected = runs.into_iter().flat_map(|(offsets, outcome)| offsets.map(move |offset| (offset, outcome)));
        assert_eq!((records, survey.stable_offset(), survey.end), (expected.collect(), stable, end), "{name}");
    }
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_match_the_output_of_kafkas_own_tool() {
    let folder = sample("seed/mixed/transaction-topic-0");
    let dump = fs::read_to_string(folder.join("expected.txt")).unwrap();
    let mut lines = dump.lines().filter(|line| line.starts_with('|'));
    let bytes = fs::read(folder.join("00000000000000000000.log")).unwrap();
    for batch in batches(&bytes).map(Result::unwrap) {
        for record in batch.records(&mut Scratch::new()).unwrap().map(Result::unwrap) {
            let line = lines.next().unwrap();
            assert!(
                line.starts_with(&format!("| offset: {} CreateTime: {} ", record.offset, record.timestamp)),
                "{line}"
            );
            let contents = match batch.marker().unwrap() {
                Some(marker) => format!("endTxnMarker: {}", format!("{marker:?}").to_uppercase()),
                None => format!("payload: {}", str::from_utf8(record.value.unwrap()).unwrap()),
            };
            assert!(line.contains(&contents), "{line}");
        }
    }
    assert_eq!(lines.next(), None);
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_two_segments_read_as_one_log() {
    let (survey, records) = survey("pinterest");
    assert_eq!(Vec::from_iter(survey.pieces.iter().map(|piece| piece.offsets.clone())), [0..362, 362..644]);
    assert_eq!(records, Vec::from_iter((0..644).map(|offset| (offset, Outcome::Committed))));
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_from_the_java_client_are_rebuilt_byte_for_byte() {
    for (name, count) in [("placed-0", 20), ("enriched-0", 19), ("isotope_consume_edge_markers-0", 40)] {
        let name = format!("isotope/{name}");
        assert_eq!(survey(&name).1.len(), count);
        let bytes = fs::read(sample(&name).join("00000000000000000000.log")).unwrap();
        let mut rebuilt = Vec::new();
        for batch in batches(&bytes).map(Result::unwrap) {
            let mut builder = BatchBuilder::new(batch.base_offset()).producer(
                batch.producer_id(),
                batch.producer_epoch(),
                batch.base_sequence(),
            );
            for record in batch.records(&mut Scratch::new()).unwrap().map(Result::unwrap) {
                builder.push(record.timestamp, record.key, record.value, &Vec::from_iter(record.headers()));
            }
            rebuilt.extend(builder.build());
        }
        assert!(rebuilt == bytes, "{name}");
    }
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_the_transaction_log_are_written_again_byte_for_byte() {
    for (name, outcome) in [("commit", "Commit"), ("close-abort", "Abort")] {
        let bytes = fs::read(sample(&format!("seed/{name}/__transaction_state-0/00000000000000000000.log"))).unwrap();
        let mut states = Vec::new();
        for batch in batches(&bytes).map(Result::unwrap) {
            for record in batch.records(&mut Scratch::new()).unwrap().map(Result::unwrap) {
                let read = TransactionRecord::decode(record.key.unwrap(), record.value).unwrap().unwrap();
                let (key, value) = read.encode().unwrap();
                assert_eq!((Some(&key[..]), value.as_deref()), (record.key, record.value));
                states.push(read.value.unwrap().state.name());
            }
        }
        assert!(states.ends_with(&["Empty", "Ongoing", &format!("Prepare{outcome}"), &format!("Complete{outcome}")]));
    }
}
