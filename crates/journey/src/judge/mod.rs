//! Verdicts: whether a step is done, and if it is stuck, why.
//!
//! A verdict is a pure function of a [`Claim`](crate::trace::Claim), [`Lookups`] and the
//! [`Situation`]. Nothing here reads a clock, a socket or a file.

mod backlog;
mod denials;
mod explain;
mod groups;
mod lookups;
mod notes;
mod progress;
mod situation;
mod verdict;

pub use backlog::Backlog;
pub use denials::first_questions;
pub use groups::{GroupView, Standing, offsets_on, readers};
pub use lookups::{Index, Lookups};
pub use progress::Progress;
pub use situation::{Log, Partition, Situation, Transaction};
pub use verdict::{Cause, Doubt, Proof, Reason, Verdict};

use crate::record::Fact;
use crate::trace::{Claim, Lineage, Trace};

/// A trace with a verdict on every step that it owes.
pub struct Judged<'t, 'a> {
    pub trace: &'t Trace<'a>,
    pub lineage: &'t Lineage<'t, 'a>,
    pub claims: &'t [Claim<'t>],
    /// One for each claim.
    pub verdicts: &'t [Verdict],
}

impl<'t, 'a> Judged<'t, 'a> {
    /// In the order of the trace's records.
    pub fn each(&self) -> impl Iterator<Item = (&'t Claim<'t>, &'t Fact<'a>, Verdict)> + use<'t, 'a> {
        let records = &self.trace.records;
        self.claims.iter().zip(self.verdicts).map(move |(claim, verdict)| (claim, &records[claim.record], *verdict))
    }
}
