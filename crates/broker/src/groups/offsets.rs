//! The offsets of all groups: what `__consumer_offsets` says when it is read in order.

use std::collections::{BTreeMap, HashMap};

use hopline_segment::internal::OffsetValue;
use hopline_wire::Marker;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub group: String,
    pub topic: String,
    pub partition: i32,
}

/// Each value with the position of its record in the log.
type Table = BTreeMap<Key, (OffsetValue, i64)>;

#[derive(Default)]
pub struct Offsets {
    committed: Table,
    /// By the id of the producer whose open transaction holds them.
    pending: HashMap<i64, Table>,
}

impl Offsets {
    pub fn put(&mut self, key: Key, value: OffsetValue, position: i64, producer_id: Option<i64>) {
        let table = producer_id.map_or(&mut self.committed, |id| self.pending.entry(id).or_default());
        table.insert(key, (value, position));
    }

    /// Pending values go too, or a commit would bring the key back.
    pub fn remove(&mut self, key: &Key) {
        for table in self.pending.values_mut().chain([&mut self.committed]) {
            table.remove(key);
        }
    }

    /// The later record wins, not the later marker, since compaction keeps the later record.
    pub fn end(&mut self, producer_id: i64, marker: Marker) {
        let pending = self.pending.remove(&producer_id).filter(|_| marker == Marker::Commit);
        for (key, (value, position)) in pending.unwrap_or_default() {
            if self.committed.get(&key).is_none_or(|(_, other)| *other < position) {
                self.committed.insert(key, (value, position));
            }
        }
    }

    pub fn get(&self, key: &Key) -> Option<&OffsetValue> {
        self.committed.get(key).map(|(value, _)| value)
    }

    pub fn is_pending(&self, key: &Key) -> bool {
        self.pending.values().any(|table| table.contains_key(key))
    }

    pub fn committed_of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = (&'a Key, &'a OffsetValue)> {
        of_group(&self.committed, group)
    }

    /// Pending ones too, so a key may come twice.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.tables().flat_map(Table::keys)
    }

    pub fn keys_of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Key> {
        self.tables().flat_map(move |table| of_group(table, group)).map(|(key, _)| key)
    }

    pub fn count(&self) -> usize {
        self.tables().map(Table::len).sum()
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        self.pending.values().chain([&self.committed])
    }
}

fn of_group<'a>(table: &'a Table, group: &'a str) -> impl Iterator<Item = (&'a Key, &'a OffsetValue)> {
    let first = Key { group: group.to_owned(), topic: String::new(), partition: i32::MIN };
    table.range(first..).take_while(move |(key, _)| key.group == group).map(|(key, (value, _))| (key, value))
}
