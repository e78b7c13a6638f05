//! What a trace adds to `delivery`.

use smallvec::SmallVec;

use super::tally::{Key, Tally};
use crate::judge::{Judged, Reason, Situation, Verdict};
use crate::names::Name;

/// A trace counts under the first of these that one of its records has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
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

impl Tally {
    pub fn add_delivery(&mut self, judged: &Judged<'_, '_>, situation: &Situation) {
        let (trace, period) = (judged.trace, self.period);
        let label_of = trace.labeller(&situation.steps);
        let mut marks = SmallVec::<[_; 4]>::new();
        for (claim, record, verdict) in judged.each().filter(|(_, record, _)| period.contains(record.timestamp)) {
            let window = self.window.start(label_of(record).origin_ms.unwrap_or(record.timestamp));
            marks.push(((claim.step.index, window, claim.terms.pipeline), Fate::of(verdict), verdict.duration_ms()));
        }
        marks.sort_unstable();
        let duplicates = trace.records.iter().enumerate().filter(|(index, _)| judged.lineage.is_duplicate(*index));
        let mut duplicated: Vec<Name> = duplicates
            .filter(|(_, record)| period.contains(record.timestamp))
            .map(|(_, record)| record.at.topic)
            .collect();
        duplicated.sort_unstable();
        for same in marks.chunk_by(|a, b| a.0 == b.0) {
            let ((step, window, pipeline), fate, _) = same[0];
            let step = &situation.steps.all()[step];
            let key = Key {
                window,
                pipeline,
                topic: step.topic,
                consumer: step.service,
                next: step.next_label,
                ..Key::default()
            };
            let sums = self.count(key, trace.id, same.iter().filter_map(|(.., duration)| *duration).max());
            sums.fates[fate as usize] += 1;
            sums.duplicates += u64::from(duplicated.binary_search(&step.topic).is_ok());
        }
    }
}
