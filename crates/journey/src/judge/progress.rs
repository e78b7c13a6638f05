//! How far each service is known to have got, from the records that it continued.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::record::Position;
use crate::route::{Step, StepKey};
use crate::trace::Claim;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The first and last offset continued, by step and partition.
    continued: HashMap<(StepKey, i32), (i64, i64)>,
    /// Steps whose outputs bear the service's name as the route spells it.
    signed: HashSet<StepKey>,
}

impl Progress {
    pub fn note(&mut self, claim: &Claim<'_>, at: Position) {
        // An output that several inputs share does not show that this one was reached.
        if let Some(output) = claim.evidence.output.filter(|output| !output.shared) {
            self.widen((claim.step.key(), at.partition), (at.offset, at.offset));
            if output.signed {
                self.signed.insert(claim.step.key());
            }
        }
    }

    pub fn merge(&mut self, other: &Progress) {
        for (key, range) in &other.continued {
            self.widen(*key, *range);
        }
        self.signed.extend(&other.signed);
    }

    pub fn forget(&mut self, step: &Step) {
        self.continued.retain(|(key, _), _| *key != step.key());
        self.signed.remove(&step.key());
    }

    fn widen(&mut self, key: (StepKey, i32), (first, last): (i64, i64)) {
        let range = self.continued.entry(key).or_insert((first, last));
        *range = (range.0.min(first), range.1.max(last));
    }

    pub fn continued_any(&self, step: &Step, partition: i32) -> bool {
        self.continued.contains_key(&(step.key(), partition))
    }

    pub fn continued_around(&self, step: &Step, at: Position) -> bool {
        let range = self.continued.get(&(step.key(), at.partition));
        range.is_some_and(|(first, last)| *first < at.offset && at.offset < *last)
    }

    pub fn is_signed(&self, step: &Step) -> bool {
        self.signed.contains(&step.key())
    }
}
