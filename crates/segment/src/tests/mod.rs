mod damage;
mod directories;
mod internal;
mod pairing;
mod samples;

use std::fs;
use std::path::{Path, PathBuf};

use hopline_wire::{BatchBuilder, Scratch, batches};
use tempfile::TempDir;

use crate::{LogDir, Outcome, Partition, Survey};

/// A batch whose records have ten times their offset as timestamp.
fn data(offsets: std::ops::Range<i64>) -> Vec<u8> {
    fill(BatchBuilder::new(offsets.start), offsets)
}

fn fill(mut builder: BatchBuilder, offsets: std::ops::Range<i64>) -> Vec<u8> {
    for offset in offsets {
        builder.push(offset * 10, None, Some(b"a value of some length"), &[]);
    }
    builder.build()
}

/// A log directory with the one partition `orders-0`.
struct Log(TempDir);

impl Log {
    fn new(segments: &[(i64, &[u8])]) -> Self {
        let log = Self(TempDir::new().unwrap());
        fs::create_dir(log.root().join("orders-0")).unwrap();
        for (base_offset, bytes) in segments {
            fs::write(log.segment(*base_offset), bytes).unwrap();
        }
        log
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn segment(&self, base_offset: i64) -> PathBuf {
        self.root().join(format!("orders-0/{base_offset:020}.log"))
    }

    fn checkpoint(&self, text: &str) {
        fs::write(self.root().join("log-start-offset-checkpoint"), text).unwrap();
    }

    fn partition(&self) -> Partition {
        LogDir::open(self.root()).unwrap().partitions()[0].clone()
    }

    fn survey(&self) -> Survey {
        self.partition().survey()
    }
}

/// The data records of the sound batches, and how many batches are not sound. Checks the tiling.
fn read(survey: &Survey) -> (Vec<(i64, Outcome)>, usize) {
    let (mut buffer, mut scratch) = (Vec::new(), Scratch::new());
    let (mut records, mut failures, mut next) = (Vec::new(), 0, survey.log_start);
    for piece in &survey.pieces {
        assert!(piece.offsets.start == next && !piece.offsets.is_empty());
        next = piece.offsets.end;
        for batch in batches(piece.read(&mut buffer).unwrap()).map(Result::unwrap) {
            if batch.verify().is_err() {
                failures += 1;
            } else if !batch.is_control() {
                let offsets = batch.records(&mut scratch).unwrap().map(|record| record.unwrap().offset);
                let outcome = survey.pairing.outcome(&batch);
                records.extend(offsets.filter(|offset| piece.offsets.contains(offset)).map(|offset| (offset, outcome)));
            }
        }
    }
    assert_eq!(next, survey.end);
    (records, failures)
}

fn offsets(survey: &Survey) -> Vec<i64> {
    read(survey).0.into_iter().map(|(offset, _)| offset).collect()
}
