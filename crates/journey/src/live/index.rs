//! The stored traces and pieces, and the ways to find them.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::keys::{Key, Table, last_id};
use super::marks::Mark;
use super::revise::FACTS_MAX;
use super::store::Snapshot;
use crate::encoding::decode;
use crate::judge::{Index, Lookups};
use crate::names::Name;
use crate::record::{Break, Fact, Id, Position};
use crate::trace::{Sighting, Trace};

/// How many facts one round of judging keeps at hand for its look-ups.
const LOOKUP_FACTS_MAX: usize = 10 * FACTS_MAX;

/// `F` is a [`Fact`], or a reference to one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stored<F> {
    pub facts: Vec<F>,
    pub marks: Vec<Mark>,
    /// It is counted among what routes are suggested from.
    pub observed: bool,
    /// It outgrew its limit, and its records from before this time are gone or have lost their evidence.
    pub cut_before: Option<i64>,
}

impl<F> Default for Stored<F> {
    fn default() -> Self {
        Stored { facts: Vec::new(), marks: Vec::new(), observed: false, cut_before: None }
    }
}

/// A run of one partition's records, read at one time: the unit of expiry.
#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    pub first: i64,
    pub end: i64,
    pub read_at_ms: i64,
    pub oldest_ms: i64,
    pub newest_ms: i64,
    /// Each offset less `first`, once for each id that its fact is filed under.
    pub filings: Vec<(u64, [u8; 16])>,
}

impl Piece {
    pub fn ids(&self, offsets: Range<i64>) -> impl Iterator<Item = Id> {
        self.filed(offsets).map(|(_, id)| id)
    }

    /// Each with its record's offset, in their order.
    pub fn filed(&self, offsets: Range<i64>) -> impl Iterator<Item = (i64, Id)> {
        let all = self.filings.iter().map(|(delta, id)| (self.first.saturating_add_unsigned(*delta), id));
        all.filter(move |(offset, _)| offsets.contains(offset))
            .map(|(offset, id)| (offset, Id(u128::from_le_bytes(*id))))
    }

    pub fn all_ids(&self) -> impl Iterator<Item = Id> {
        self.ids(self.first..self.end)
    }

    /// When it was read, and its newest timestamp that can be believed.
    pub fn age(&self) -> (i64, i64) {
        (self.read_at_ms, self.newest_ms.min(self.read_at_ms))
    }
}

impl Snapshot {
    pub fn lookups(&self) -> Lookups<'_> {
        Lookups::new(self, LOOKUP_FACTS_MAX)
    }

    /// Calls `visit` with the trace and the time before which it was cut, if it is stored.
    pub fn with_trace<T>(
        &self,
        id: Id,
        visit: impl FnOnce(&Trace<'_>, Option<i64>) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some(bytes) = self.get(Table::Traces, &Key::new().id(id))? else { return Ok(None) };
        let stored: Stored<Fact<'_>> = decode(&bytes)?;
        visit(&Trace::new(id, stored.facts), stored.cut_before).map(Some)
    }

    /// The pieces of a partition that end after `from.offset`, oldest first.
    pub fn pieces(&self, from: Position) -> impl DoubleEndedIterator<Item = io::Result<Piece>> + use<> {
        let start = Key::new().position(Position { offset: from.offset.saturating_add(1), ..from });
        self.range(Table::Pieces, start..Key::new().name(from.topic).partition(from.partition).end())
            .map(|entry| decode(&entry?.1))
    }

    /// The ids that the record at `at` is filed under.
    pub fn ids_at(&self, at: Position) -> io::Result<Vec<Id>> {
        let piece = self.pieces(at).next().transpose()?;
        Ok(piece.iter().flat_map(|piece| piece.ids(at.offset..at.offset + 1)).collect())
    }
}

impl Index for Snapshot {
    fn has_break(&self, sign: Break, topic: Name, key: Option<&[u8]>) -> io::Result<bool> {
        let mut entries = self.prefix(Table::Keys, Key::new().record_key(key).name(topic).bytes(&[sign as u8]));
        Ok(entries.next_back().transpose()?.is_some())
    }

    fn correlated(&self, id: Id, limit: usize) -> io::Result<Vec<Sighting>> {
        let sightings = |trace: &Trace<'_>, _| {
            Ok(trace.records.iter().chain(&trace.related).take(limit).map(Sighting::of).collect())
        };
        Ok(self.with_trace(id, sightings)?.unwrap_or_default())
    }

    fn naming(&self, original: Position, limit: usize) -> io::Result<Vec<Sighting>> {
        let mut found = Vec::new();
        for entry in self.prefix(Table::Sources, Key::new().position(original)).take(limit) {
            self.with_trace(last_id(&entry?.0)?, |trace, _| {
                found
                    .extend(trace.records.iter().filter(|record| record.sources.contains(&original)).map(Sighting::of));
                Ok(())
            })?;
        }
        Ok(found)
    }
}
