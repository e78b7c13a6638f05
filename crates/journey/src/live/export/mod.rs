//! What leaves the store for other tools: the reports' rows, and spans.
//!
//! A feed works from a [`View`](super::View), so it can run on any thread, and the tracker never waits for it. It offers
//! the next part of what is left, and is told when that has been delivered. What is left is in the store, so it
//! outlives an outage and a restart.

mod basis;
mod journal;
mod lane;
mod ledger;
mod rows;
mod spans;
mod stuck;
mod windows;

pub(super) use journal::{Changes, Journal};
pub use ledger::{Change, Heard};
pub use rows::{RowFeed, Rows};
pub use spans::{SpanFeed, Spans};

use super::keys::Key;
use crate::time::{MINUTE_MS, minute};

/// The parts of [`Table::Rows`](super::keys::Table::Rows), by the first byte of their keys.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Part {
    /// Says that [`Table::Windows`](super::keys::Table::Windows) has the traces from before rows were first published,
    /// too. It and the next sort first, and so are the first to go when the table is emptied.
    Indexed = b'0',
    /// What is left to publish.
    Left = b'a',
    /// How far the topics have been read back.
    Place = b'b',
    /// number → [`Changes`].
    Journal = b'j',
    /// hash of the trace id, hash of the key → a row of `stuck_trace` on its topic.
    StuckRow = b's',
    /// minute, hash of the report and the key → a windowed row on its topic.
    WindowRow = b'w',
}

impl Part {
    fn key(self) -> Key {
        Key::new().bytes(&[self as u8])
    }
}

/// The first window that lies wholly in what the store reports, which begins at `from_ms`.
fn first_whole_window(from_ms: Option<i64>) -> i64 {
    from_ms.map_or(i64::MIN, |from| minute(from.saturating_add(MINUTE_MS - 1)))
}
