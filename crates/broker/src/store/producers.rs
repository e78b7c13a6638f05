//! What one partition knows of its producers: epochs, sequences and open transactions.

use std::collections::{BTreeMap, VecDeque};

use hopline_segment::{Aborted, ProducerEntry};
use hopline_wire::{BatchHeader, Marker};
use kafka_protocol::ResponseError;

use super::Denied;

/// As many as a client may have in flight.
const RECENT_MAX: usize = 5;
/// Kafka's `producer.id.expiration.ms`.
const IDLE_MS_MAX: i64 = 86_400_000;
/// With more producers than this, the idle ones go sooner.
const CROWD: usize = 100_000;
const CROWDED_IDLE_MS_MAX: i64 = 300_000;

#[derive(Default)]
pub struct Producers {
    states: BTreeMap<i64, State>,
    /// The producer of each open transaction, by its first offset.
    open: BTreeMap<i64, i64>,
}

#[derive(Default)]
struct State {
    epoch: i16,
    /// Of this epoch, oldest first.
    recent: VecDeque<Written>,
    timestamp: i64,
    has_marker: bool,
    open_from: Option<i64>,
    /// By the broker's clock, since records may carry any time.
    idle_since_ms: Option<i64>,
}

/// Where a batch went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    last_sequence: i32,
    offset_delta: i32,
    pub base_offset: i64,
    pub timestamp: i64,
}

impl Written {
    fn of(batch: &BatchHeader) -> Written {
        let offset_delta = (batch.last_offset() - batch.base_offset()) as i32;
        let last_sequence = advance(batch.base_sequence(), offset_delta);
        Written { last_sequence, offset_delta, base_offset: batch.base_offset(), timestamp: batch.max_timestamp() }
    }

    fn sequences(&self) -> (i32, i32) {
        (self.last_sequence, self.offset_delta)
    }
}

/// Sequences wrap from the largest `i32` to 0.
fn advance(sequence: i32, by: i32) -> i32 {
    sequence.wrapping_add(by) & i32::MAX
}

impl Producers {
    /// Whether a client's batch may come next. `Some` if it is a retry of one that is already there.
    pub fn check(&self, batch: &BatchHeader) -> Result<Option<Written>, Denied> {
        let (id, epoch, sequence) = (batch.producer_id(), batch.producer_epoch(), batch.base_sequence());
        // One that is not known may have expired, so any sequence will do.
        let Some(state) = self.states.get(&id) else { return Ok(None) };
        if epoch < state.epoch {
            let message = format!("producer {id} has epoch {epoch}, and epoch {} has fenced it", state.epoch);
            return Err(Denied::new(ResponseError::InvalidProducerEpoch, message));
        }
        let mut expected = 0;
        if epoch == state.epoch {
            let sequences = Written::of(batch).sequences();
            if let Some(original) = state.recent.iter().find(|written| written.sequences() == sequences) {
                return Ok(Some(*original));
            }
            expected = state.recent.back().map_or(0, |last| advance(last.last_sequence, 1));
        }
        if sequence != expected {
            let message = format!("producer {id} sent sequence {sequence}, and {expected} comes next");
            return Err(Denied::new(ResponseError::OutOfOrderSequenceNumber, message));
        }
        if state.open_from.is_some() && !batch.is_transactional() {
            let message = format!("producer {id} has a transaction open, and this batch is not part of it");
            return Err(Denied::new(ResponseError::InvalidTxnState, message));
        }
        Ok(None)
    }

    /// Takes the log's next batch. Gives the transaction that it aborts, if that had data here.
    pub fn apply(&mut self, batch: &BatchHeader, marker: Option<Marker>) -> Option<Aborted> {
        let (producer_id, offset) = (batch.producer_id(), batch.base_offset());
        if producer_id < 0 {
            return None;
        }
        let state = self.states.entry(producer_id).or_default();
        if batch.producer_epoch() > state.epoch {
            state.epoch = batch.producer_epoch();
            state.recent.clear();
        }
        (state.timestamp, state.idle_since_ms) = (batch.max_timestamp(), None);
        if batch.is_control() {
            state.has_marker = true;
            let first_offset = state.open_from.take()?;
            self.open.remove(&first_offset);
            let stable_offset = self.first_open().unwrap_or(offset + 1);
            let aborted = Aborted { producer_id, first_offset, last_offset: offset, stable_offset };
            return (marker == Some(Marker::Abort)).then_some(aborted);
        }
        if state.recent.len() == RECENT_MAX {
            state.recent.pop_front();
        }
        state.recent.push_back(Written::of(batch));
        if batch.is_transactional() {
            self.open.insert(*state.open_from.get_or_insert(offset), producer_id);
        }
        None
    }

    /// The first offset of the oldest open transaction.
    pub fn first_open(&self) -> Option<i64> {
        self.open.keys().next().copied()
    }

    /// Forgets idle producers, but none with an open transaction.
    pub fn expire(&mut self, now_ms: i64) {
        let idle_ms_max = if self.states.len() > CROWD { CROWDED_IDLE_MS_MAX } else { IDLE_MS_MAX };
        self.states.retain(|_, state| {
            state.open_from.is_some() || now_ms - *state.idle_since_ms.get_or_insert(now_ms) < idle_ms_max
        });
    }

    pub fn snapshot(&self) -> Vec<ProducerEntry> {
        let entry = |(&producer_id, state): (&i64, &State)| {
            let last = state.recent.back();
            ProducerEntry {
                producer_id,
                epoch: state.epoch,
                last_sequence: last.map_or(-1, |last| last.last_sequence),
                last_offset: last.map_or(-1, |last| last.base_offset + i64::from(last.offset_delta)),
                offset_delta: last.map_or(0, |last| last.offset_delta),
                timestamp: state.timestamp,
                coordinator_epoch: if state.has_marker { 0 } else { -1 },
                open_from: state.open_from.unwrap_or(-1),
            }
        };
        self.states.iter().map(entry).collect()
    }

    /// Becomes what a snapshot says. That has only each producer's last batch, so the ones before are kept if known.
    pub fn restore(&mut self, snapshot: &[ProducerEntry]) {
        let mut known = std::mem::take(self).states;
        for entry in snapshot {
            let &ProducerEntry { producer_id, epoch, last_sequence, offset_delta, timestamp, .. } = entry;
            let base_offset = entry.last_offset.saturating_sub(offset_delta.into());
            let recent = match known.remove(&producer_id) {
                _ if entry.last_offset < 0 => VecDeque::new(),
                Some(state) if state.recent.back().is_some_and(|last| last.base_offset == base_offset) => state.recent,
                _ => [Written { last_sequence, offset_delta, base_offset, timestamp }].into(),
            };
            let open_from = (entry.open_from >= 0).then_some(entry.open_from);
            self.open.extend(open_from.map(|first| (first, producer_id)));
            let has_marker = entry.coordinator_epoch >= 0;
            let state = State { epoch, recent, timestamp, has_marker, open_from, idle_since_ms: None };
            self.states.insert(producer_id, state);
        }
    }
}
