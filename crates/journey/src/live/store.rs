//! Ordered tables on disk, written in atomic batches and read from snapshots.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use fjall::compaction::Leveled;
use fjall::config::{BlockSizePolicy, CompressionPolicy, FilterPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable, Slice};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keys::{Key, Table};
use crate::encoding::{decode, encode};

const CACHE_BYTES_MAX: u64 = 32 << 20;
/// While a long compaction holds up the flushes, a write waits until no more than this is in memory.
const UNFLUSHED_BYTES_MAX: u64 = 64 << 20;
const FLUSH_WAIT: Duration = Duration::from_millis(10);
const FLUSH_WAITS_MAX: usize = 3000;
/// In one write.
const REMOVALS_MAX: usize = 50_000;
/// The least that the library allows. It bounds the time that recovery takes.
const JOURNAL_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Store {
    database: Database,
    tables: Arc<[Keyspace]>,
}

impl Store {
    /// The cache keeps the blocks of deleted files until it is full, so a store of few `bytes_max` gets a small one.
    pub fn open(path: &Path, bytes_max: u64) -> io::Result<Store> {
        let cache_bytes = CACHE_BYTES_MAX.min(bytes_max / 4);
        if !path.exists() {
            // The library cannot open a folder that it did not finish making, so that is done aside.
            let unfinished = path.with_extension("new");
            if unfinished.exists() {
                fs::remove_dir_all(&unfinished)?;
            }
            Store::open_or_make(&unfinished, cache_bytes)?.sync()?;
            fs::rename(unfinished, path)?;
        }
        Store::open_or_make(path, cache_bytes)
    }

    fn open_or_make(path: &Path, cache_bytes: u64) -> io::Result<Store> {
        let builder = Database::builder(path).cache_size(cache_bytes).max_journaling_size(JOURNAL_BYTES);
        // With more workers, the one kept for flushes spins while it hands compactions on.
        let database = builder.worker_threads(1).max_cached_files(Some(256)).open().map_err(plain)?;
        let open = |(table, name): (Table, &str)| database.keyspace(name, || options(table)).map_err(plain);
        let tables = Table::ALL.into_iter().map(open).collect::<io::Result<_>>()?;
        Ok(Store { database, tables })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { inner: self.database.snapshot(), store: self.clone() }
    }

    /// A batch reaches the operating system before its commit returns, so it outlives the process.
    /// A power cut may lose the last ones, but only whole and with their offsets, so they are read again.
    pub fn batch(&self) -> Batch {
        Batch { store: self.clone(), changes: Default::default(), buffer: Vec::new() }
    }

    /// Removes every entry among `keys`, in several writes.
    pub fn remove_all(&self, table: Table, keys: Range<Key>) -> io::Result<()> {
        let mut entries = self.snapshot().range(table, keys).peekable();
        while entries.peek().is_some() {
            let mut batch = self.batch();
            for entry in entries.by_ref().take(REMOVALS_MAX) {
                batch.remove(table, entry?.0);
            }
            batch.commit()?;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.database.persist(PersistMode::SyncAll).map_err(plain)
    }

    /// The bytes in the tables' files, and about those that are so far only in the journal.
    pub fn bytes(&self) -> u64 {
        self.tables.iter().map(Keyspace::disk_space).sum::<u64>() + self.database.write_buffer_size()
    }

    /// Gives back the space of what was deleted.
    pub fn compact(&self) -> io::Result<()> {
        for table in self.tables.iter() {
            table.rotate_memtable().map_err(plain)?;
            self.await_flushes(|| table.sealed_memtable_count() > 0)?;
            table.major_compact().map_err(plain)?;
        }
        Ok(())
    }

    /// Waits while `is_behind`, but not for ever, and fails as soon as a flush has.
    fn await_flushes(&self, is_behind: impl Fn() -> bool) -> io::Result<()> {
        for _ in (0..FLUSH_WAITS_MAX).take_while(|_| is_behind()) {
            thread::sleep(FLUSH_WAIT);
            self.database.persist(PersistMode::Buffer).map_err(plain)?;
        }
        Ok(())
    }

    fn table(&self, table: Table) -> &Keyspace {
        &self.tables[table as usize]
    }
}

fn options(table: Table) -> KeyspaceCreateOptions {
    // Many flushes are merged at once into a small first level, so that each byte is rewritten less often.
    let leveled = Leveled::default().with_l0_threshold(12).with_table_target_size(16 << 20);
    let options = KeyspaceCreateOptions::default()
        .data_block_size_policy(BlockSizePolicy::all(8 << 10))
        .compaction_strategy(Arc::new(leveled));
    if table == Table::Traces {
        return options.max_memtable_size(16 << 20);
    }
    // The rest are read by range, which no filter helps, and are mostly hashes and ids, which do not compress.
    let plain = CompressionPolicy::all(CompressionType::None);
    options.max_memtable_size(8 << 20).filter_policy(FilterPolicy::disabled()).data_block_compression_policy(plain)
}

pub struct Snapshot {
    inner: fjall::Snapshot,
    store: Store,
}

impl Snapshot {
    pub fn get(&self, table: Table, key: &Key) -> io::Result<Option<Slice>> {
        self.inner.get(self.store.table(table), key).map_err(plain)
    }

    pub fn value<T: DeserializeOwned>(&self, table: Table, key: &Key) -> io::Result<Option<T>> {
        self.get(table, key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub fn range(
        &self,
        table: Table,
        keys: Range<Key>,
    ) -> impl DoubleEndedIterator<Item = io::Result<(Slice, Slice)>> + use<> {
        self.inner.range(self.store.table(table), keys).map(|entry| entry.into_inner().map_err(plain))
    }

    pub fn prefix(
        &self,
        table: Table,
        prefix: Key,
    ) -> impl DoubleEndedIterator<Item = io::Result<(Slice, Slice)>> + use<> {
        self.range(table, prefix.clone()..prefix.end())
    }
}

/// A key may be written or removed only once in a batch.
pub struct Batch {
    store: Store,
    /// For each table, its keys with their new values; none for a removal.
    changes: [Vec<(Slice, Option<Slice>)>; Table::ALL.len()],
    buffer: Vec<u8>,
}

impl Batch {
    /// Returns the bytes that the entry takes.
    pub fn put(&mut self, table: Table, key: &Key, value: &impl Serialize) -> io::Result<usize> {
        self.buffer.clear();
        encode(value, &mut self.buffer)?;
        self.changes[table as usize].push((key.as_ref().into(), Some(self.buffer.as_slice().into())));
        Ok(key.as_ref().len() + self.buffer.len())
    }

    pub fn put_bytes(&mut self, table: Table, key: &Key, value: &[u8]) {
        self.changes[table as usize].push((key.as_ref().into(), Some(value.into())));
    }

    pub fn remove(&mut self, table: Table, key: impl AsRef<[u8]>) {
        self.changes[table as usize].push((key.as_ref().into(), None));
    }

    pub fn commit(self) -> io::Result<()> {
        let database = &self.store.database;
        let is_behind = || database.write_buffer_size() > UNFLUSHED_BYTES_MAX && database.outstanding_flushes() > 0;
        self.store.await_flushes(is_behind)?;
        let mut batch = database.batch().durability(Some(PersistMode::Buffer));
        for (table, mut changes) in self.store.tables.iter().zip(self.changes) {
            // In key order, each insertion finds the last one's path through the skip list in the cache.
            changes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            for (key, value) in changes {
                match value {
                    Some(value) => batch.insert(table, key, value),
                    None => batch.remove(table, key),
                }
            }
        }
        batch.commit().map_err(plain)
    }
}

/// The library's errors print as debug text, so the cause is dug out of them.
fn plain(error: fjall::Error) -> io::Error {
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => error,
        fjall::Error::Poisoned => {
            io::Error::new(io::ErrorKind::StorageFull, "a write failed, most likely on a full disk")
        }
        other => io::Error::new(io::ErrorKind::InvalidData, format!("the store is damaged ({other:?})")),
    }
}
