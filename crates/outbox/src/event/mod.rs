//! From rows to records. Nothing here has a socket or a clock.

mod headers;
mod layout;
mod message;
mod router;
mod row;
mod stamp;
#[cfg(test)]
mod tests;
pub mod text;

use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

pub use layout::{Decoder, Names};
pub use router::Router;
pub use row::{Cells, Column, Kind, Row};
pub use stamp::Stamper;

use crate::rules::{self, Lsn, Place};

/// A row or a logical message, and what it is to become.
#[derive(Debug)]
pub struct Event {
    /// Of a message, its one cell is the content.
    pub row: Row,
    pub is_message: bool,
    /// Which cell is the row's id in its table.
    id_at: Option<usize>,
    key_at: Option<usize>,
    pub source: Option<Source>,
    /// Or why the row makes none.
    pub record: Result<Record, String>,
}

/// Where in the replication stream an event came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub commit: Lsn,
    pub commit_ms: i64,
    pub xid: u32,
    /// Its number within the transaction.
    pub number: u64,
}

pub type Header = (Bytes, Option<Bytes>);

#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    pub topic: Arc<str>,
    pub partition: Option<i32>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// For the header `id`.
    pub id: Bytes,
    pub headers: Vec<Header>,
    /// Without one, the record has the time of sending.
    pub timestamp_ms: Option<i64>,
    /// When the row was written, as Postgres prints it.
    created: Option<Bytes>,
    /// An `x-isotope` header to continue.
    context: Option<Bytes>,
}

impl Event {
    pub fn row_id(&self) -> Option<&str> {
        self.row.text(self.id_at?)
    }

    pub fn has_integer_id(&self) -> bool {
        self.id_at.is_some_and(|at| self.row.columns[at].kind == Kind::Integer)
    }

    /// Also of a row that makes no record.
    pub fn key(&self) -> Option<Bytes> {
        self.record.as_ref().map_or_else(|_| self.row.bytes(self.key_at?).ok()?, |record| record.key.clone())
    }

    /// What operators call it.
    pub fn name(&self) -> String {
        let Source { commit, number, .. } = self.source.unwrap_or_default();
        self.row_id().map_or_else(|| format!("{commit}#{number}"), str::to_owned)
    }

    /// The row's time, or else its commit's.
    pub fn origin_ms(&self) -> Option<i64> {
        let created = self.record.as_ref().ok().and_then(|record| record.created.as_deref());
        let own = created.and_then(|created| text::epoch_ms(str::from_utf8(created).ok()?));
        own.or(self.source.map(|source| source.commit_ms))
    }
}

impl rules::Row for Event {
    /// In the stream, its position. In the table, its id and its record, so that a row which an operator
    /// has mended is another, and one whose table gained a column is not.
    fn place(&self) -> Place {
        let mut hash = Xxh3::new();
        match (self.source, &self.record) {
            (Some(source), _) => {
                [source.commit.0, source.number, source.xid.into()].iter().for_each(|n| hash.update(&n.to_be_bytes()));
            }
            (None, Ok(Record { topic, key, value, id, created, .. })) => {
                [key, value, created].into_iter().flatten().chain([id]).for_each(|bytes| hash.update(bytes));
                hash.update(topic.as_bytes());
            }
            (None, Err(_)) => {}
        }
        hash.update(self.row_id().unwrap_or_default().as_bytes());
        hash.digest128()
    }

    fn bytes(&self) -> usize {
        self.row.data.len()
    }
}
