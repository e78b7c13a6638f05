//! The engine driven record by record: facts and verdicts on disk, revised as the cluster changes.
//!
//! A [`Tracker`] is told what the cluster looks like, reads on in rounds, and commits each round's
//! facts, verdicts and offsets in one atomic write. A [`View`] answers questions from one such state.
//!
//! Each trace is stored with the [marks](marks::Mark) that its last verdicts left in the indexes and
//! sums. Every change is the same operation: load a trace, alter its facts, judge it, and apply the
//! difference in marks.

mod commits;
mod directory;
mod expiry;
mod export;
mod index;
mod jobs;
mod keys;
mod marks;
mod overview;
mod revise;
mod rounds;
mod shapes;
mod state;
mod store;
mod stuck;
mod tracker;
mod view;

pub use directory::{DataDir, FORMAT};
pub use export::{Change, Heard, RowFeed, Rows, SpanFeed, Spans};
pub use rounds::Round;
pub use shapes::{
    Delivery, GroupLag, Overview, Point, Series, Status, StepName, StepSummary, StuckGroup, TopicSummary, Writes,
};
pub use stuck::advice;
pub use tracker::{Keeping, Look, Tracker};
pub use view::View;

#[cfg(test)]
pub(crate) use {
    keys::{Key, Table},
    store::Store,
};
