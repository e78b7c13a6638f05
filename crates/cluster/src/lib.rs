//! Reads records, groups and transactions from Kafka's brokers or from their files.
//!
//! Internal to hopline. A [`Source`] first fixes a [`Plan`] of offsets, then scans it, and gives
//! every record the [`Outcome`] that it had at the plan's end. It only looks: it joins no group
//! and creates no topic.

pub mod access;
mod brokers;
mod clients;
pub mod doctor;
mod error;
mod facts;
mod files;
mod internal;
mod login;
mod problem;
mod scan;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod transactions;

/// Connections that carry frames as they are, for a proxy.
pub mod raw {
    pub use crate::brokers::{Answer, CLIENT_ID, Connection, Dialer, Failure, Frame, Versions};
    pub use crate::login::Replay;
    pub use crate::login::certificate::distinguished;
}

pub use brokers::{
    Brokers, Cursor, Extent, Fault, Membership, Outgoing, Placement, SizeLimit, Tailed, TopicRules, Transactor,
};
pub use clients::{Clients, JavaClient, Native};
pub use error::Error;
pub use facts::{Group, GroupKind, Groups, OpenTransaction, Plan, Span, Topic};
pub use files::Files;
pub use hopline_segment::Outcome;
pub use internal::{CHANGELOG_SUFFIX, has_internal_name};
pub use problem::Problem;
pub use scan::{Progress, Scan, ScanOptions, Visitor};
pub use settings::{
    Address, Algorithms, Login, Origin, Purpose, ScramHash, Security, Settings, Shown, Tls, TokenSource,
};
pub use source::Source;
pub use transactions::{
    ListedTransaction, PerPartition, Producer, Standing, TopicPartition, Transaction, TransactionFilter,
    TransactionList,
};
