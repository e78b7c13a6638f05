//! The tables, and how their keys are laid out. Numbers are big-endian, so keys sort as their fields do.

use std::io;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::judge::Reason;
use crate::names::Name;
use crate::record::{Id, Position};
use crate::route::StepKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// id → its facts and marks.
    Traces,
    /// topic, partition, end offset → the ids that a run of records is filed under.
    Pieces,
    /// key hash, topic or none, sign of a break, time, id.
    Keys,
    /// the position that a dead letter names, id.
    Sources,
    /// step, partition, offset, id: steps that a commit may change.
    Waiting,
    /// time, id: traces that the clock will change.
    Due,
    /// step, reason, arrival, id.
    Stuck,
    /// minute, what is counted → sums.
    Minutes,
    /// number → text.
    Names,
    /// the parts of [`State`](super::state::State).
    State,
    /// minute, id: the traces that may count in a window. It and the next are kept only while rows are published.
    Windows,
    /// the journal of changes, what is left to publish, and what the report topics hold.
    Rows,
    /// topic, partition → the offsets whose spans are not sent yet.
    Spans,
}

impl Table {
    pub const ALL: [(Table, &'static str); 13] = [
        (Table::Traces, "traces"),
        (Table::Pieces, "pieces"),
        (Table::Keys, "keys"),
        (Table::Sources, "sources"),
        (Table::Waiting, "waiting"),
        (Table::Due, "due"),
        (Table::Stuck, "stuck"),
        (Table::Minutes, "minutes"),
        (Table::Names, "names"),
        (Table::State, "state"),
        (Table::Windows, "windows"),
        (Table::Rows, "rows"),
        (Table::Spans, "spans"),
    ];
}

/// The longest key has 40 bytes.
const KEY_BYTES_MAX: usize = 56;

/// Padded with zeros, so that the derived order is that of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    padded: [u8; KEY_BYTES_MAX],
    length: usize,
}

impl Key {
    pub fn new() -> Key {
        Key { padded: [0; KEY_BYTES_MAX], length: 0 }
    }

    #[inline(always)]
    pub fn bytes(mut self, bytes: &[u8]) -> Key {
        if let Some(room) = self.padded.get_mut(self.length..self.length + bytes.len()) {
            room.copy_from_slice(bytes);
            self.length += bytes.len();
        }
        self
    }

    pub fn id(self, id: Id) -> Key {
        self.bytes(&id.in_store_order().to_be_bytes())
    }

    pub fn name(self, name: Name) -> Key {
        self.bytes(&name.number().to_be_bytes())
    }

    pub fn number(self, number: i64) -> Key {
        self.bytes(&(number ^ i64::MIN).to_be_bytes())
    }

    pub fn partition(self, partition: i32) -> Key {
        self.bytes(&partition.to_be_bytes())
    }

    pub fn position(self, at: Position) -> Key {
        self.name(at.topic).partition(at.partition).number(at.offset)
    }

    pub fn step(self, step: StepKey) -> Key {
        self.name(step.topic).name(step.service).name(step.next)
    }

    /// None stands for a step that is unproven.
    pub fn reason(self, reason: Option<Reason>) -> Key {
        self.bytes(&[reason.map_or(u8::MAX, |reason| reason as u8)])
    }

    pub fn record_key(self, key: Option<&[u8]>) -> Key {
        self.bytes(&xxh3_64_with_seed(key.unwrap_or_default(), u64::from(key.is_some())).to_be_bytes())
    }

    /// Sorts after every key that begins with this one.
    pub fn end(mut self) -> Key {
        self.padded[self.length..].fill(u8::MAX);
        Key { length: KEY_BYTES_MAX, ..self }
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.padded[..self.length]
    }
}

/// The id with which a key ends.
pub fn last_id(key: &[u8]) -> io::Result<Id> {
    Ok(Id::from_store_order(u128::from_be_bytes(*key.last_chunk().ok_or_else(short)?)))
}

/// The number that comes just before that id.
pub fn number_before_id(key: &[u8]) -> io::Result<i64> {
    let number = key.split_last_chunk::<16>().and_then(|(rest, _)| rest.last_chunk()).ok_or_else(short)?;
    Ok(i64::from_be_bytes(*number) ^ i64::MIN)
}

/// The number that comes after the first `skipped` bytes of a key.
pub fn number_at(key: &[u8], skipped: usize) -> io::Result<i64> {
    Ok(i64::from_be_bytes(*key.get(skipped..).and_then(<[u8]>::first_chunk).ok_or_else(short)?) ^ i64::MIN)
}

fn short() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a stored key is too short")
}
