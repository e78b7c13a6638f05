//! What is stuck now, by step and reason.

use std::collections::BTreeMap;
use std::io;

use super::keys::{Key, Table, last_id};
use super::{StepName, StuckGroup, View};
use crate::error::Error;
use crate::judge::Reason;
use crate::report::StuckRow;
use crate::route::StepKey;
use crate::time::Period;

impl View {
    /// Those with the most traces first.
    pub fn stuck_groups(&self) -> Result<Vec<StuckGroup>, Error> {
        let mut groups: BTreeMap<(StepKey, Reason), StuckGroup> = BTreeMap::new();
        let group = |key: StepKey, reason: Reason| {
            let step = self.step_name(key);
            let advice = advice(reason, &step);
            StuckGroup {
                step,
                reason,
                traces: 0,
                backlog_offsets: 0,
                stuck_for_ms: None,
                detail: String::new(),
                advice,
                transaction: None,
            }
        };
        for (&(step, reason), traces) in &self.stuck {
            let oldest = self.rows(step, reason, 0, 1).map_err(|source| self.failed(source))?.pop();
            let (stuck_for_ms, detail, transaction) =
                oldest.map(|row| (row.stuck_for_ms, row.detail, row.transaction)).unwrap_or_default();
            let found = StuckGroup { traces: *traces, stuck_for_ms, detail, transaction, ..group(step, reason) };
            groups.insert((step, reason), found);
        }
        for backlog in self.situation.backlogs() {
            let (step, reason) = (backlog.step.key(), backlog.reason);
            let group = groups
                .entry((step, reason))
                .or_insert_with(|| StuckGroup { detail: backlog.detail, ..group(step, reason) });
            group.backlog_offsets += backlog.offsets.unsigned_abs();
        }
        let mut groups: Vec<StuckGroup> = groups.into_values().collect();
        groups.sort_by(|a, b| b.traces.cmp(&a.traces).then_with(|| (&a.step, a.reason).cmp(&(&b.step, b.reason))));
        Ok(groups)
    }

    /// The traces of one group, longest stuck first, after the first `skip`.
    pub fn stuck_rows(
        &self,
        step: &StepName,
        reason: Reason,
        skip: usize,
        most: usize,
    ) -> Result<Vec<StuckRow>, Error> {
        let Some((key, _)) = self.stuck.keys().find(|(key, _)| self.step_name(*key) == *step) else {
            return Ok(Vec::new());
        };
        self.rows(*key, reason, skip, most).map_err(|source| self.failed(source))
    }

    fn rows(&self, step: StepKey, reason: Reason, skip: usize, most: usize) -> io::Result<Vec<StuckRow>> {
        let entries =
            self.snapshot.prefix(Table::Stuck, Key::new().step(step).reason(Some(reason))).skip(skip).take(most);
        let name = self.step_name(step);
        let is_wanted = |row: &StuckRow| {
            (&row.last_topic, &row.waiting_for, &row.next_topic) == (&name.topic, &name.service, &name.next_topic)
        };
        let mut rows = Vec::new();
        self.judge_each(entries.map(|entry| last_id(&entry?.0)), Period::default(), |judged, period| {
            rows.extend(StuckRow::of_trace(judged, &self.situation, period, self.keys).into_iter().filter(is_wanted));
            Ok(())
        })?;
        Ok(rows)
    }

    pub(super) fn step_name(&self, step: StepKey) -> StepName {
        let names = &self.situation.names;
        StepName {
            topic: names.text(step.topic).to_string(),
            service: names.text(step.service).to_string(),
            next_topic: names.optional(step.next),
        }
    }
}

/// What to do about a trace that is stuck at `step`.
pub fn advice(reason: Reason, step: &StepName) -> String {
    let StepName { topic, service, .. } = step;
    match reason {
        Reason::DeadLettered => {
            format!("Find out why {service} refused them, mend that, and replay them from the dead-letter topic.")
        }
        Reason::OpenTransaction => {
            "Look at the producer that holds the transaction. Restarting it, or its timeout, ends the transaction."
                .to_owned()
        }
        Reason::Aborted => format!(
            "{service} gave up on these without trying again. Replay them, and have it commit its offsets inside the transaction."
        ),
        Reason::TraceBroken => format!(
            "They most likely arrived. Have {service} pass the trace headers on, or follow them with --correlate."
        ),
        Reason::Dropped => format!(
            "Look for these keys in the log of {service}, and replay them. If it is meant to filter, write {service}? in its route."
        ),
        Reason::NoOutput => format!(
            "Check where {service} began to read, when it commits, and whether it writes to a topic that its route lacks."
        ),
        Reason::NoConsumer => {
            format!("Start {service}. The records are waiting on {topic}, and this clears as it catches up.")
        }
        Reason::Lagging => {
            format!("{service} is behind or blocked. Check that its offsets move, then give it time or more instances.")
        }
        Reason::Expired => {
            format!("These were deleted unread. Restore them from their source, and raise the retention of {topic}.")
        }
        Reason::Unknown => format!(
            "Name the consumer group of {service} under [groups] in the config, and check that hopline can read it and the topics. Grant any right that is named as missing."
        ),
    }
}
