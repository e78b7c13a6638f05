//! The store against a model, and against damage.

mod crashes;
mod directory;
mod producing;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use hopline_wire::{Scratch, batches};
use tempfile::{TempDir, tempdir};

use super::*;

const DEFAULTS: Defaults = Defaults { partitions: 1, segment_bytes: 1024, retention_bytes: u64::MAX };
const NOW: i64 = 1_800_000_000_000;
const DAY: i64 = 86_400_000;

/// Offset, key and value.
type Row = (i64, Vec<u8>, Option<Vec<u8>>);

/// A store with the topic `t`.
fn store_with(configs: &[(&str, &str)]) -> (TempDir, Store) {
    let dir = tempdir().unwrap();
    let mut store = open(dir.path());
    store.create_topic("t", 1, to_configs(configs)).unwrap();
    (dir, store)
}

fn to_configs(configs: &[(&str, &str)]) -> Configs {
    configs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn open(dir: &Path) -> Store {
    Store::open(dir, DEFAULTS).unwrap()
}

/// As after a kill.
fn restart(store: Store) -> Store {
    let dir = store.dir.clone();
    drop(store);
    open(&dir)
}

fn refusal(dir: &Path) -> String {
    let before = contents(dir);
    let error = Store::open(dir, DEFAULTS).err().expect("the directory is refused").to_string();
    assert!(contents(dir) == before, "it changed, though: {error}");
    error
}

fn filled(mut builder: BatchBuilder, count: usize) -> Vec<u8> {
    for _ in 0..count {
        builder.push(NOW, Some(b"key"), Some(&[b'v'; 100]), &[]);
    }
    builder.build()
}

fn plain(count: usize) -> Vec<u8> {
    filled(BatchBuilder::new(0), count)
}

fn produce(store: &mut Store, bytes: &[u8]) -> Result<i64, ResponseError> {
    store.produce("t", 0, bytes, NOW, |_| Ok(())).map(|appended| appended.base_offset).map_err(|denied| denied.error)
}

fn log(store: &Store) -> &Log {
    store.log("t", 0).unwrap()
}

/// What a `read_committed` consumer gets from `offset` on, in fetches of `bytes_max`.
fn consume(log: &Log, mut offset: i64, bytes_max: usize) -> Vec<Row> {
    let (mut rows, mut scratch) = (Vec::new(), Scratch::new());
    while offset < log.stable() {
        let fetched = log.read(offset, log.stable(), bytes_max, true).unwrap();
        assert!(fetched.end > offset, "a consumer would stall at {offset}");
        let (mut listed, mut aborting) = (log.aborted(offset, fetched.end), HashSet::new());
        for batch in batches(&fetched.bytes).map(Result::unwrap) {
            let begun = listed.extract_if(.., |aborted| aborted.first_offset <= batch.last_offset());
            aborting.extend(begun.map(|aborted| aborted.producer_id));
            if batch.marker().unwrap() == Some(Marker::Abort) {
                aborting.remove(&batch.producer_id());
            } else if !(batch.is_control() || batch.is_transactional() && aborting.contains(&batch.producer_id())) {
                let records = batch.records(&mut scratch).unwrap().map(Result::unwrap).filter(|r| r.offset >= offset);
                rows.extend(records.map(|r| (r.offset, r.key.unwrap().to_vec(), r.value.map(<[u8]>::to_vec))));
            }
        }
        offset = fetched.end;
    }
    rows
}

/// Every file below `dir`.
fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for (_, path) in files::list(dir).unwrap() {
        if path.is_dir() {
            found.extend(contents(&path));
        } else {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}
