//! The columns of each view, and their values.

use hopline_segment::internal::TransactionState;
use serde_json::{Value, json};

use super::entry::{Head, Record};
use super::ledger::{Transaction, Verdict};
use super::{Bound, Name, Summary, View};

const TRANSACTION: &str = "topic partition transactional_id producer_id producer_epoch first_offset last_offset \
    marker_offset marker_epoch records outcome started_at ended_at duration_ms states history path";
const RECORD: &str = "topic partition offset timestamp verdict transactional_id producer_id producer_epoch \
    key key_encoding value value_encoding headers path";
const PARTITION: &str = "topic partition log_start_offset last_stable_offset high_watermark bound \
    checkpointed_high_watermark read_committed read_uncommitted records committed aborted open unknown held \
    markers damaged complete path";

impl View {
    pub fn columns(self) -> Vec<&'static str> {
        [TRANSACTION, RECORD, PARTITION][self as usize].split(' ').collect()
    }

    /// What fits on a screen.
    pub fn table_columns(self) -> Vec<&'static str> {
        let columns = match self {
            Self::Transactions => {
                "topic partition transactional_id producer_id first_offset marker_offset records outcome \
                 duration_ms states"
            }
            Self::Records => "topic partition offset timestamp verdict producer_id key value",
            Self::Partitions => {
                "topic partition log_start_offset last_stable_offset high_watermark bound read_committed \
                 read_uncommitted aborted open held unknown damaged"
            }
        };
        columns.split(' ').collect()
    }
}

pub(super) fn transaction(
    name: &Name,
    transaction: &Transaction,
    id: Option<&str>,
    states: &[(TransactionState, i64)],
) -> [Value; 17] {
    let ([topic, partition, path], marker) = (place(name), transaction.marker);
    let (started, ended) = (transaction.first_ms.filter(|time| *time >= 0), marker.map(|marker| marker.max_ms));
    let duration = started.zip(ended).map(|(started, ended)| ended.saturating_sub(started)).filter(|ms| *ms >= 0);
    let names = Vec::from_iter(states.iter().map(|(state, _)| state.name()));
    let history = states.iter().map(|(state, time)| json!({"state": state.name(), "at": time}));
    [
        topic,
        partition,
        id.into(),
        transaction.producer_id.into(),
        transaction.epoch.into(),
        transaction.first_offset.into(),
        transaction.last_offset.into(),
        marker.map(|marker| marker.first).into(),
        marker.map(|marker| marker.epoch).into(),
        transaction.records.into(),
        transaction.outcome.name().into(),
        started.into(),
        ended.into(),
        duration.into(),
        (!names.is_empty()).then(|| names.join(" > ")).into(),
        history.collect(),
        path,
    ]
}

pub(super) fn record(name: &Name, head: &Head, record: Record<'_>, verdict: Verdict, id: Option<&str>) -> [Value; 14] {
    let [topic, partition, path] = place(name);
    let ([key, key_encoding], [value, value_encoding]) = (shown(record.key), shown(record.value));
    let headers = record.headers.into_iter().flatten().map(|(name, value)| {
        let ([name, name_encoding], [value, value_encoding]) = (shown(Some(name)), shown(value));
        json!({"name": name, "name_encoding": name_encoding, "value": value, "value_encoding": value_encoding})
    });
    let has_producer = head.producer_id >= 0;
    [
        topic,
        partition,
        record.offset.into(),
        (record.timestamp != -1).then_some(record.timestamp).into(),
        verdict.name().into(),
        id.into(),
        has_producer.then_some(head.producer_id).into(),
        has_producer.then_some(head.epoch).into(),
        key,
        key_encoding,
        value,
        value_encoding,
        headers.collect(),
        path,
    ]
}

pub(super) fn partition(summary: &Summary) -> [Value; 19] {
    let [topic, partition, path] = place(&summary.name);
    let [committed, aborted, open, unknown, held] = summary.totals.records;
    [
        topic,
        partition,
        summary.log_start.into(),
        summary.stable_offset().into(),
        summary.end.offset.into(),
        ["broker", "log-end", "segment-end"][summary.end.bound as usize].into(),
        summary.end.checkpointed.into(),
        committed.into(),
        summary.records().into(),
        summary.records().into(),
        committed.into(),
        aborted.into(),
        open.into(),
        unknown.into(),
        held.into(),
        summary.markers.into(),
        summary.damaged.into(),
        summary.complete.into(),
        path,
    ]
}

/// A partition's row, as a sentence.
pub fn sentence(summary: &Summary) -> String {
    let Summary { name, end, totals, .. } = summary;
    let bound = match (end.bound, end.checkpointed) {
        (Bound::Broker, _) => "from the leader".to_owned(),
        (Bound::LogEnd, None) => "the end of the log on disk".to_owned(),
        (Bound::LogEnd, Some(noted)) => format!("the end of the log on disk; the broker last noted {noted}"),
        (Bound::SegmentEnd, _) => "the end of the files given".to_owned(),
    };
    let stable = summary.stable_offset().map_or("unknown".to_owned(), |offset| offset.to_string());
    let others = Verdict::ALL.iter().zip(totals.records).skip(1).filter(|(_, count)| *count > 0);
    let others = Vec::from_iter(others.map(|(verdict, count)| format!("{count} {}", verdict.name())));
    format!(
        "{name}: high watermark {} ({bound}), last stable offset {stable}; read_committed gets {} of the {} records \
         that read_uncommitted gets{}{}{}",
        end.offset,
        totals.records[Verdict::Committed as usize],
        summary.records(),
        if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) },
        if summary.complete { "" } else { "; this covers only what could be read" },
        if end.bound == Bound::SegmentEnd && totals.held_from.is_some() {
            "; an open transaction's marker may be in a later segment"
        } else {
            ""
        },
    )
}

fn place(name: &Name) -> [Value; 3] {
    let (topic, partition) = name.partition.as_ref().map(|(topic, index)| (topic.as_str(), *index)).unzip();
    [topic.into(), partition.into(), name.path.as_ref().map(|path| path.to_string_lossy()).into()]
}

/// The text and its encoding.
fn shown(bytes: Option<&[u8]>) -> [Value; 2] {
    let Some(bytes) = bytes else { return [Value::Null, Value::Null] };
    match hopline_runtime::text::as_text(bytes) {
        Some(text) => [text.into(), "text".into()],
        None => [hex::encode(bytes).into(), "hex".into()],
    }
}
