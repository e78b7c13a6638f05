//! Reads records, groups and transactions from Kafka's brokers or from their files.
//!
//! Internal to hopline. A [`Source`] first fixes a [`Plan`] of offsets, then scans it, and gives
//! every record the [`Outcome`] that it had at the plan's end. It only looks: it joins no group
//! and creates no topic.

mod brokers;
mod error;
mod facts;
mod files;
mod problem;
mod scan;
mod settings;
mod source;
#[cfg(test)]
mod tests;

pub use brokers::{Brokers, Fault};
pub use error::Error;
pub use facts::{Group, GroupKind, Groups, OpenTransaction, Plan, Span, Topic};
pub use files::Files;
pub use hopline_segment::Outcome;
pub use problem::Problem;
pub use scan::{Progress, Scan, ScanOptions, Visitor};
pub use settings::{Address, Origin, Settings};
pub use source::Source;
