//! What a trace adds to `delivery`.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::tally::{Key, Tally};
use crate::judge::{Judged, Reason, Situation, Verdict};
use crate::names::Name;
use crate::route::StepKey;
use crate::time::{Period, Window};

/// A trace counts under the first of these that one of its records has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    DeadLettered,
    Aborted,
    Dropped,
    Pending,
    Unproven,
    Done,
}

impl Fate {
    fn of(verdict: Verdict) -> Fate {
        match verdict {
            Verdict::Done { .. } => Fate::Done,
            Verdict::Unproven(_) => Fate::Unproven,
            Verdict::Pending => Fate::Pending,
            Verdict::Stuck(cause) => match cause.reason() {
                Reason::DeadLettered => Fate::DeadLettered,
                Reason::Aborted => Fate::Aborted,
                Reason::Dropped => Fate::Dropped,
                _ => Fate::Pending,
            },
        }
    }
}

/// One trace at one step: what it adds to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Delivered {
    pub step: StepKey,
    pub window: Option<i64>,
    pub pipeline: Name,
    pub fate: Fate,
    pub duration_ms: Option<i64>,
    pub duplicated: bool,
    /// When the first of its records came to the step.
    pub arrival: i64,
}

impl Delivered {
    pub fn all(
        judged: &Judged<'_, '_>,
        situation: &Situation,
        window: Window,
        period: Period,
    ) -> SmallVec<[Delivered; 4]> {
        let label_of = judged.trace.labeller(&situation.steps);
        let records = judged.trace.records.iter().enumerate();
        let duplicates =
            records.filter(|(index, record)| judged.lineage.is_duplicate(*index) && period.contains(record.timestamp));
        let mut duplicated: Vec<Name> = duplicates.map(|(_, record)| record.at.topic).collect();
        duplicated.sort_unstable();
        let reported = judged.each().filter(|(_, record, _)| period.contains(record.timestamp));
        let mut all: SmallVec<[Delivered; 4]> = reported
            .map(|(claim, record, verdict)| Delivered {
                step: claim.step.key(),
                window: window.start(label_of(record).origin_ms.unwrap_or(record.timestamp)),
                pipeline: claim.terms.pipeline,
                fate: Fate::of(verdict),
                duration_ms: verdict.duration_ms(),
                duplicated: duplicated.binary_search(&claim.step.topic).is_ok(),
                arrival: record.arrival(),
            })
            .collect();
        all.sort_unstable();
        all.dedup_by(|later, first| {
            let same_row = (later.step, later.window, later.pipeline) == (first.step, first.window, first.pipeline);
            if same_row {
                first.duration_ms = first.duration_ms.max(later.duration_ms);
                first.arrival = first.arrival.min(later.arrival);
            }
            same_row
        });
        all
    }
}

impl Tally {
    pub fn add_delivery(&mut self, judged: &Judged<'_, '_>, situation: &Situation) {
        for Delivered { step, window, pipeline, fate, duration_ms, duplicated, .. } in
            Delivered::all(judged, situation, self.window, self.period)
        {
            let key =
                Key { window, pipeline, topic: step.topic, consumer: step.service, next: step.next, ..Key::default() };
            let sums = self.count(key, judged.trace.id, duration_ms);
            sums.fates[fate as usize] += 1;
            sums.duplicates += u64::from(duplicated);
        }
    }
}
