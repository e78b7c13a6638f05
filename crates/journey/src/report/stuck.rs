//! The rows of `stuck_trace`, of which there may be too many to hold in memory.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Row;
use crate::encoding::{decode, encode};
use crate::journey::Place;
use crate::judge::{Backlog, Judged, Reason, Situation, Verdict};
use crate::record::Keys;
use crate::spill::{ALL_KEYS, Sorted, Writer};
use crate::time::Period;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StuckRow {
    pub trace_id: Option<String>,
    pub origin_service: Option<String>,
    pub pipeline: Option<String>,
    pub last_service: Option<String>,
    pub last_topic: String,
    pub last_hop_count: Option<u32>,
    pub last_seen_ts_ms: Option<i64>,
    pub stuck_for_ms: Option<i64>,
    pub partition: i32,
    pub offset: i64,
    pub key: Option<String>,
    pub waiting_for: String,
    pub reason: Reason,
    pub next_topic: Option<String>,
    pub offsets: Option<i64>,
    pub key_encoding: Option<String>,
    pub inferred: bool,
    pub detail: String,
    #[serde(skip)]
    pub transaction: Option<Place>,
}

impl StuckRow {
    /// A row for each step at which the trace is stuck, given by its earliest stuck record.
    pub(crate) fn of_trace(
        judged: &Judged<'_, '_>,
        situation: &Situation,
        period: Period,
        keys: Keys,
    ) -> Vec<StuckRow> {
        let mut stuck: Vec<_> = judged
            .each()
            .filter_map(|(claim, record, verdict)| match verdict {
                Verdict::Stuck(cause) if period.contains(record.timestamp) => Some((claim, record, cause)),
                _ => None,
            })
            .collect();
        if stuck.is_empty() {
            return Vec::new();
        }
        stuck.sort_by_key(|(claim, ..)| claim.step.index);
        stuck.dedup_by_key(|(claim, ..)| claim.step.index);
        let (names, label_of) = (&situation.names, judged.trace.labeller(&situation.steps));
        let rows = stuck.into_iter().map(|(claim, record, cause)| {
            let (label, key) = (label_of(record), keys.show(record.key));
            StuckRow {
                trace_id: Some(judged.trace.id_text()),
                origin_service: names.optional(label.origin_service),
                pipeline: names.optional(claim.terms.pipeline),
                last_service: names.optional(label.service),
                last_topic: names.text(record.at.topic).to_string(),
                last_hop_count: label.hop_count,
                last_seen_ts_ms: Some(record.timestamp),
                stuck_for_ms: Some(situation.now_ms.saturating_sub(record.arrival())),
                partition: record.at.partition,
                offset: record.at.offset,
                key_encoding: key.as_ref().map(|key| key.encoding.to_owned()),
                key: key.map(|key| key.text),
                waiting_for: names.text(claim.step.service).to_string(),
                reason: cause.reason(),
                next_topic: names.optional(claim.step.next_label),
                offsets: None,
                inferred: judged.trace.is_inferred(),
                detail: situation.explain(claim, record, Verdict::Stuck(cause)),
                transaction: situation.transaction_of(record, Verdict::Stuck(cause)),
            }
        });
        rows.collect()
    }

    pub(crate) fn of_backlog(backlog: Backlog<'_>, situation: &Situation) -> StuckRow {
        let (names, step) = (&situation.names, backlog.step);
        StuckRow {
            trace_id: None,
            origin_service: None,
            pipeline: situation.steps.terms(step, None).and_then(|terms| names.optional(terms.pipeline)),
            last_service: None,
            last_topic: names.text(step.topic).to_string(),
            last_hop_count: None,
            last_seen_ts_ms: None,
            stuck_for_ms: None,
            partition: backlog.partition,
            offset: backlog.committed,
            key: None,
            waiting_for: names.text(step.service).to_string(),
            reason: backlog.reason,
            next_topic: names.optional(step.next_label),
            offsets: Some(backlog.offsets),
            key_encoding: None,
            inferred: false,
            detail: backlog.detail,
            transaction: None,
        }
    }

    pub(crate) fn write_to(&self, writer: &mut Writer) -> io::Result<()> {
        // Backlogs first, then the longest stuck, then by position.
        let age = self.stuck_for_ms.map_or(0, |ms| i64::MAX.abs_diff(ms));
        let key = u128::from(age) << 64 | u128::from((self.partition as u64) << 44 ^ self.offset as u64);
        writer.push(key, |bytes| encode(self, bytes))
    }

    pub(crate) fn cells(self) -> Row {
        vec![
            json!(self.trace_id),
            json!(self.origin_service),
            json!(self.pipeline),
            json!(self.last_service),
            json!(self.last_topic),
            json!(self.last_hop_count),
            json!(self.last_seen_ts_ms),
            json!(self.stuck_for_ms),
            json!(self.partition),
            json!(self.offset),
            json!(self.key),
            json!(self.waiting_for),
            json!(self.reason),
            json!(self.next_topic),
            json!(self.offsets),
            json!(self.key_encoding),
            json!(self.inferred),
            json!(self.detail),
        ]
    }

    /// Visits the rows that [`StuckRow::write_to`] wrote.
    pub(super) fn each<E: From<io::Error>>(
        rows: &Sorted,
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        // Rows share a key only when they share an age and an offset, so there is at most one a step.
        rows.each_group(ALL_KEYS, usize::MAX, |group| {
            let rows = group.entries().map(decode);
            let mut rows = rows.collect::<io::Result<Vec<StuckRow>>>()?;
            rows.sort();
            rows.into_iter().try_for_each(|row| visit(row.cells()))
        })
    }
}
