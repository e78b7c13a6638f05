//! What the report topics hold, as they were read back. Only what differs from it is written.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::Part;
use crate::encoding::decode;
use crate::live::keys::{Key, Table};
use crate::live::store::{Batch, Snapshot};
use crate::report::{Report, Row};
use crate::time::MINUTE_MS;

/// A record to write to a report's topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub report: Report,
    pub key: String,
    /// The row, and a tag that must come back with it in [`Heard`]. None deletes the key.
    pub row: Option<(Row, String)>,
}

/// A record that was read from a report's topic, whoever wrote it.
#[derive(Clone, Debug)]
pub struct Heard {
    pub report: Report,
    pub key: String,
    pub is_tombstone: bool,
    pub tag: Option<String>,
}

/// A row on its topic.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Held {
    /// Its index in [`Report::ALL`].
    report: u8,
    key: String,
    /// The digest of its cells, and the trace that a stuck row is of. None in another writer's row.
    tag: Option<(u64, u128)>,
}

impl Held {
    /// In store order.
    pub fn trace(&self) -> Option<u128> {
        self.tag.map(|(_, trace)| trace).filter(|trace| *trace != NO_TRACE)
    }

    pub fn tombstone(self) -> Option<Change> {
        Some(Change { report: *Report::ALL.get(usize::from(self.report))?, key: self.key, row: None })
    }
}

pub(super) const NO_TRACE: u128 = 0;

/// The ledger at one moment.
pub(super) struct Ledger {
    pub snapshot: Snapshot,
    /// Stands for the format and schemas. A row that was written with others differs.
    pub seed: u64,
}

impl Ledger {
    /// The row's place in the ledger, and the change to make unless its topic has it already.
    pub fn offer(&self, report: Report, row: Row, trace: u128) -> io::Result<Option<(Key, Option<Change>)>> {
        let columns = report.columns();
        let key = key_of(report, &columns, &row);
        let Some((slot, _)) = slot(report, &key) else { return Ok(None) };
        // That a stuck row has grown older is no news.
        let lasting = columns.iter().zip(&row).filter(|(column, _)| **column != "stuck_for_ms");
        let digest = xxh3_64_with_seed(&serde_json::to_vec(&Vec::from_iter(lasting.map(|(_, cell)| cell)))?, self.seed);
        let held = self.snapshot.value::<Held>(Table::Rows, &slot)?;
        let differs = held.is_none_or(|held| held.tag != Some((digest, trace)));
        let tag = if trace == NO_TRACE { format!("{digest:016x}") } else { format!("{digest:016x}{trace:032x}") };
        Ok(Some((slot, differs.then_some(Change { report, key, row: Some((row, tag)) }))))
    }

    pub fn among(&self, keys: std::ops::Range<Key>) -> impl Iterator<Item = io::Result<(Key, Held)>> + use<> {
        self.snapshot.range(Table::Rows, keys).map(|entry| {
            let (slot, bytes) = entry?;
            Ok((Key::new().bytes(&slot), decode(&bytes)?))
        })
    }

    pub fn under(&self, prefix: Key) -> impl Iterator<Item = io::Result<(Key, Held)>> + use<> {
        self.among(prefix.clone()..prefix.end())
    }
}

/// The changes of the last turn that have not been read back: by report and key, the tag, or none for a tombstone.
#[derive(Default)]
pub(super) struct Expected(HashMap<(u8, String), Option<String>>);

impl Expected {
    pub fn of(changes: &[Change]) -> Expected {
        let entry = |change: &Change| {
            ((index(change.report), change.key.clone()), change.row.as_ref().map(|(_, tag)| tag.clone()))
        };
        Expected(changes.iter().map(entry).collect())
    }

    fn take(&mut self, record: &Heard) -> bool {
        self.0.remove(&(index(record.report), record.key.clone())).is_some_and(|tag| match tag {
            Some(_) => !record.is_tombstone && record.tag == tag,
            None => record.is_tombstone,
        })
    }
}

/// Enters records, given in the order of their topics. Windows before `first` will not be written again.
/// Returns the windows in which the latest record of some key is not the `expected` one.
pub(super) fn enter(
    heard: Vec<Heard>,
    first: i64,
    expected: &mut Expected,
    batch: &mut Batch,
) -> io::Result<BTreeSet<i64>> {
    let (mut latest, mut surprises) = (BTreeMap::new(), BTreeSet::new());
    for record in heard {
        let slot = slot(record.report, &record.key).filter(|(_, window)| window.is_none_or(|window| window >= first));
        latest.extend(slot.map(|(slot, window)| (slot, (window, record))));
    }
    for (slot, (window, record)) in latest {
        surprises.extend(window.filter(|_| !expected.take(&record)));
        let Heard { report, key, is_tombstone, tag } = record;
        if is_tombstone {
            batch.remove(Table::Rows, slot);
        } else {
            batch.put(Table::Rows, &slot, &Held { report: index(report), key, tag: tag.as_deref().and_then(untag) })?;
        }
    }
    Ok(surprises)
}

/// The rows of one trace lie together under this. A backlog has no trace.
pub(super) fn trace_hash(trace_id: Option<&str>) -> u64 {
    xxh3_64_with_seed(trace_id.unwrap_or_default().as_bytes(), u64::from(trace_id.is_some()))
}

pub(super) fn of_trace(hash: u64) -> Key {
    Part::StuckRow.key().bytes(&hash.to_be_bytes())
}

fn key_of(report: Report, columns: &[&str], row: &Row) -> String {
    let cell = |wanted: &str| columns.iter().zip(row).find(|(column, _)| **column == wanted).map(|(_, cell)| cell);
    let is_backlog = cell("trace_id").is_some_and(Value::is_null);
    let named = report.key_columns().into_iter().chain(is_backlog.then_some("partition"));
    let members = named.filter_map(|column| Some(format!("\"{column}\":{}", cell(column)?)));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

/// With its window. None for what is no row of ours, such as one of a longer window.
fn slot(report: Report, key: &str) -> Option<(Key, Option<i64>)> {
    let members: serde_json::Map<String, Value> = serde_json::from_str(key).ok()?;
    let hash = xxh3_128_with_seed(key.as_bytes(), index(report).into()).to_be_bytes();
    if report == Report::StuckTrace {
        return Some((of_trace(trace_hash(members.get("trace_id")?.as_str())).bytes(&hash), None));
    }
    let (start, end) = (members.get("window_start")?.as_i64()?, members.get("window_end")?.as_i64()?);
    (start.saturating_add(MINUTE_MS) == end).then(|| (Part::WindowRow.key().number(start).bytes(&hash), Some(start)))
}

fn index(report: Report) -> u8 {
    Report::ALL.iter().take_while(|other| **other != report).count() as u8
}

fn untag(tag: &str) -> Option<(u64, u128)> {
    let (digest, trace) = tag.split_at_checked(16)?;
    let trace = if trace.is_empty() { NO_TRACE } else { u128::from_str_radix(trace, 16).ok()? };
    Some((u64::from_str_radix(digest, 16).ok()?, trace))
}
