//! Keeps the report topics equal to the reports.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::basis::unread_topic;
use super::journal::{Changes, Journal};
use super::ledger::{self, Change, Expected, Heard, Ledger};
use super::stuck::{self, Stuck};
use super::windows::{self, Windows};
use super::{Part, first_whole_window};
use crate::encoding::{decode, encode};
use crate::error::Error;
use crate::live::keys::{Key, Table, number_at};
use crate::live::store::{Batch, Snapshot, Store};
use crate::live::{DataDir, Tracker, View};
use crate::time::MINUTE_MS;

/// Entries of windows are removed once those are this far before the first that is kept.
const PRUNE_AFTER_MS: i64 = 60 * MINUTE_MS;

/// Call [`RowFeed::follow`] with each new view, also while nothing can be written. To publish, [`RowFeed::resume`] once;
/// then read the topics to their ends into [`RowFeed::hear`], write the [`RowFeed::next`] rows, and say when that is
/// [`RowFeed::done`].
pub struct RowFeed {
    windows: Windows,
    stuck: Stuck,
    place: Place,
    expected: Expected,
    first_window: i64,
    /// The number of the first entry of the journal that it has not seen.
    journal_from: i64,
    /// Verdicts for this moment are the last process's.
    stale_at_ms: Option<i64>,
    saved_hash: u64,
    pruned_to: i64,
    store: Store,
    /// Last, so that the lock outlives the store.
    dir: Arc<DataDir>,
}

/// Which topics the ledger is of, and how far they have been read.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Place {
    topics: String,
    seed: u64,
    offsets: Vec<i64>,
}

/// The next records to write.
pub struct Rows {
    pub changes: Vec<Change>,
    /// Windows that are given up, since they have too many rows.
    pub too_large: u64,
    /// More are ready at once.
    pub has_more: bool,
    /// There are none until this topic can be read.
    pub awaited_topic: Option<String>,
    began_ms: i64,
    stuck: Option<stuck::Turn>,
    windows: windows::Turn,
}

impl Tracker {
    /// Call it before the first look, or not at all.
    pub fn row_feed(&mut self) -> Result<RowFeed, Error> {
        let snapshot = self.store.snapshot();
        let open = || {
            let windows = snapshot.value(Table::Rows, &Part::Left.key())?;
            let place = snapshot.value(Table::Rows, &Part::Place.key())?;
            io::Result::Ok((windows.unwrap_or_default(), place.unwrap_or_default(), Journal::resume(&snapshot)?))
        };
        let (windows, place, journal) = open().map_err(|source| self.failed(source))?;
        self.journal = journal;
        Ok(RowFeed {
            windows,
            stuck: Stuck::new(),
            place,
            expected: Expected::default(),
            first_window: first_whole_window(self.state.core.from_ms),
            journal_from: 0,
            stale_at_ms: self.state.core.judged_at_ms,
            saved_hash: 0,
            pruned_to: i64::MIN,
            store: self.store.clone(),
            dir: self.dir.clone(),
        })
    }
}

impl RowFeed {
    /// The windows and stuck traces that wait to be looked at.
    pub fn queued(&self) -> u64 {
        (self.windows.waiting() + self.stuck.waiting()) as u64
    }

    /// Takes note of what has changed. Returns how many windows will not be published, as their traces have expired.
    pub fn follow(&mut self, view: &View, now_ms: i64) -> Result<u64, Error> {
        self.try_follow(view, now_ms).map_err(|source| self.failed(source))
    }

    fn try_follow(&mut self, view: &View, now_ms: i64) -> io::Result<u64> {
        self.first_window = first_whole_window(view.status.coverage.period.from);
        let (mut batch, journal) = (self.store.batch(), Part::Journal.key());
        for entry in view.snapshot.range(Table::Rows, journal.clone().number(self.journal_from)..journal.end()) {
            let (key, bytes) = entry?;
            let changes: Changes = decode(&bytes)?;
            self.windows.note(&changes, now_ms);
            self.stuck.note(changes.stuck);
            self.journal_from = number_at(&key, 1)? + 1;
            batch.remove(Table::Rows, key);
        }
        let dropped = self.windows.follow(view)?;
        self.save(batch)?;
        let kept = self.first_window.saturating_sub(PRUNE_AFTER_MS);
        if kept > self.pruned_to {
            for (table, prefix) in [(Table::Windows, Key::new()), (Table::Rows, Part::WindowRow.key())] {
                self.store.remove_all(table, prefix.clone().number(self.pruned_to)..prefix.number(kept))?;
            }
            self.pruned_to = kept;
        }
        Ok(dropped)
    }

    /// Names the topics with their partitions, and the way that rows are encoded. Gives the offsets at which to go on
    /// reading them; with none, read from the start. They `are_new` if they may not be those of the same name as before.
    pub fn resume(&mut self, topics: &str, encoding: &str, are_new: bool) -> Result<Vec<i64>, Error> {
        self.try_resume(topics, xxh3_64(encoding.as_bytes()), are_new).map_err(|source| self.failed(source))?;
        Ok(self.place.offsets.clone())
    }

    fn try_resume(&mut self, topics: &str, seed: u64, are_new: bool) -> io::Result<()> {
        let are_others = are_new || self.place.topics != topics;
        if !are_others && self.place.seed == seed {
            return Ok(());
        }
        if are_others {
            self.place = Place::default();
            for part in [Part::Place, Part::StuckRow, Part::WindowRow] {
                self.store.remove_all(Table::Rows, part.key()..part.key().end())?;
            }
        }
        (self.place.topics, self.place.seed, self.stuck) = (topics.to_owned(), seed, Stuck::new());
        self.windows.is_all_in_doubt = true;
        let mut batch = self.store.batch();
        batch.put(Table::Rows, &Part::Place.key(), &self.place)?;
        self.save(batch)
    }

    /// Takes the topics' next records, and the offsets that come after them. One that is not of the last turn has its
    /// window added up again.
    pub fn hear(&mut self, heard: Vec<Heard>, offsets: Vec<i64>) -> Result<(), Error> {
        if self.place.offsets == offsets {
            return Ok(());
        }
        self.place.offsets = offsets;
        let mut batch = self.store.batch();
        ledger::enter(heard, self.first_window, &mut self.expected, &mut batch)
            .map(|surprises| self.windows.doubt(surprises, self.first_window))
            .and_then(|()| batch.put(Table::Rows, &Part::Place.key(), &self.place))
            .and_then(|_| self.save(batch))
            .map_err(|source| self.failed(source))
    }

    /// `view` is the one that was followed last. There are none until the log has been read to its end: rows from a part
    /// of it could replace whole ones.
    pub fn next(&mut self, view: &View, now_ms: i64) -> Result<Rows, Error> {
        self.try_next(view, now_ms).map_err(|source| self.failed(source))
    }

    fn try_next(&mut self, view: &View, began_ms: i64) -> io::Result<Rows> {
        let (changes, windows) = Default::default();
        let mut rows =
            Rows { changes, too_large: 0, has_more: false, awaited_topic: None, began_ms, stuck: None, windows };
        let ledger = Ledger { snapshot: self.store.snapshot(), seed: self.place.seed };
        let is_read = view.status.judged_at_ms != self.stale_at_ms;
        self.windows.was_whole |= is_read && unread_topic(view).is_none();
        let is_ready = is_read && self.windows.was_whole;
        let is_indexed = |snapshot: &Snapshot| snapshot.get(Table::Rows, &Part::Indexed.key()).map(|key| key.is_some());
        if !is_indexed(&ledger.snapshot)? {
            let mut batch = self.store.batch();
            self.windows.index(view, &mut batch)?;
            self.save(batch)?;
            rows.has_more = true;
        } else if !is_ready {
            rows.awaited_topic = unread_topic(view).filter(|_| is_read).map(str::to_owned);
        } else if is_indexed(&view.snapshot)? {
            // To a view from before the index, the windows would look empty.
            rows.windows = self.windows.turn(view, &ledger, began_ms, &mut rows.changes)?;
            rows.too_large = if rows.windows.is_too_large { rows.windows.windows.len() as u64 } else { 0 };
        }
        if is_ready {
            rows.stuck = Some(self.stuck.turn(view, &ledger, began_ms, &mut rows.changes)?);
        }
        rows.has_more |= rows.windows.has_more || rows.stuck.as_ref().is_some_and(|turn| turn.has_more);
        self.expected = Expected::of(&rows.changes);
        Ok(rows)
    }

    /// Says that all of `rows` are written. Without this, they come again.
    pub fn done(&mut self, rows: Rows, now_ms: i64) -> Result<(), Error> {
        rows.stuck.into_iter().for_each(|turn| self.stuck.done(turn, now_ms));
        self.windows.done(rows.windows, rows.began_ms, now_ms);
        self.save(self.store.batch()).map_err(|source| self.failed(source))
    }

    /// Commits `batch` with what is left to publish.
    fn save(&mut self, mut batch: Batch) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode(&self.windows, &mut bytes)?;
        let hash = xxh3_64(&bytes);
        if hash != self.saved_hash {
            batch.put_bytes(Table::Rows, &Part::Left.key(), &bytes);
        }
        batch.commit().inspect(|()| self.saved_hash = hash)
    }

    fn failed(&self, source: io::Error) -> Error {
        Error::store(self.dir.path(), source)
    }
}
