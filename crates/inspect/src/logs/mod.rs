//! `hopline inspect`: the transactions, records and damage of a partition, from its files or from its leader.
//!
//! Either source feeds a [`Visitor`] its batches in order. One pass pairs them in the `ledger`. A verdict for each
//! record takes a second, since it depends on markers that come later.

mod coordinators;
mod entry;
mod files;
mod filter;
mod find;
mod inspection;
mod ledger;
pub mod rows;
mod spool;
mod state;
#[cfg(test)]
mod tests;
mod walk;
mod window;
mod wire;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

pub use coordinators::Coordinators;
pub use entry::Entry;
pub use files::FileLog;
pub use filter::Filter;
pub use find::{Found, find};
pub use inspection::{Inspection, Output, Summary, View};
pub use wire::WireLog;

/// One partition, or a part of one.
pub trait Log {
    fn name(&self) -> &Name;

    /// Fails only if the visitor does. What cannot be read is a [`Finding`].
    fn read(&self, visitor: &mut dyn Visitor) -> io::Result<End>;
}

pub trait Visitor {
    /// Comes first, with the producer id and first offset of each transaction that began before any batch to come.
    fn start(&mut self, _log_start: i64, _open: &[(i64, i64)]) {}

    /// Comes next, with the newest snapshot, which knows of transactions whose batches may turn out to be lost.
    fn expect(&mut self, _snapshot: &Snapshot) {}

    fn entry(&mut self, entry: &Entry<'_>, place: Place<'_>) -> io::Result<()>;

    /// The batch at `offset` is damaged, and seems to be of this producer's transaction.
    fn lost(&mut self, _producer_id: i64, _offset: i64) {}

    /// Reading has reached the snapshot's offset, so any earlier transaction that it leaves out has ended.
    fn settle(&mut self, _snapshot: &Snapshot) -> io::Result<()> {
        Ok(())
    }

    /// Whether a transaction is open for certain, so that a missing marker would matter.
    fn awaits_marker(&self) -> bool {
        false
    }

    /// Batches are missing here, and a marker may be among them.
    fn doubt(&mut self) {}

    fn finding(&mut self, finding: Finding);

    /// Whether to go on to a batch in that scope.
    fn wants(&self, _scope: Scope) -> bool {
        true
    }
}

/// A broker's note of the transactions that were open before `offset`.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub offset: i64,
    /// The first offset, by producer id.
    pub open: BTreeMap<i64, i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    /// `None` for files outside a partition's folder.
    pub partition: Option<(String, i32)>,
    pub path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// With the byte position.
    pub file: Option<(&'a Path, u64)>,
    pub scope: Scope,
}

/// Segments around those that were asked for are read only for what they say of transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Asked,
    Earlier,
    Later,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub offset: i64,
    pub bound: Bound,
    /// The high watermark in the log directory's checkpoint.
    pub checkpointed: Option<i64>,
    /// The last stable offset by the leader's word.
    pub leaders_stable: Option<i64>,
}

/// What stands for the high watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Broker,
    LogEnd,
    /// The partition may go on in other files.
    SegmentEnd,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Note(String),
    Damage(String),
    /// Something is left out that may well be sound.
    Unread(String),
}

impl Finding {
    fn damage(path: &Path, position: u64, cause: impl fmt::Display) -> Self {
        Self::Damage(format!("{} byte {position}: {cause}", path.display()))
    }

    fn unreadable(path: &Path, cause: &io::Error) -> Self {
        Self::Unread(format!("cannot read {}: {cause}", path.display()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.partition, &self.path) {
            (Some((topic, index)), _) => write!(f, "{topic}-{index}"),
            (None, path) => path.as_deref().unwrap_or(Path::new("")).display().fmt(f),
        }
    }
}
