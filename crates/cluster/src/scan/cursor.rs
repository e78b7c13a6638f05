//! Cuts one partition's bytes into pieces that tile a range of offsets.
//!
//! Checksums are left to the workers, so the offsets in a header are believed only where the
//! batches around it, or its own record count, agree with them.

use std::fmt::Display;
use std::ops::Range;

use bytes::Bytes;
use hopline_wire::{Batch, BatchError, batches};

/// Small enough that one partition keeps every core busy.
const PIECE_BYTES: usize = 1 << 20;

/// Consecutive offsets, and the whole batches that hold them.
#[derive(Clone, Debug)]
pub struct Piece {
    pub offsets: Range<i64>,
    /// The first and last batch may reach beyond `offsets`.
    pub bytes: Bytes,
    /// Why these offsets cannot be read. There are no bytes then, and perhaps no offsets.
    pub damage: Option<String>,
}

impl Piece {
    pub fn empty(offsets: Range<i64>, damage: Option<String>) -> Self {
        let bytes = Bytes::new();
        Self { offsets, bytes, damage }
    }

    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        batches(&self.bytes).flatten()
    }
}

/// The message for a batch that cannot be read.
pub fn damage_at(offset: i64, cause: impl Display) -> String {
    format!("offset {offset}: {cause}; its records are left out (another replica may have them)")
}

#[derive(Debug)]
pub struct Cursor {
    /// The offsets that are in no piece yet.
    rest: Range<i64>,
    /// The offset after the last batch that was believed. No later batch may start below it.
    floor: i64,
    /// What has been wrong since then.
    damage: Option<String>,
    stride: i64,
}

/// Believed batches that lie one after another, and are in no piece yet.
struct Run {
    bytes: Range<usize>,
    end: i64,
}

impl Cursor {
    pub fn new(offsets: Range<i64>) -> Self {
        Self { rest: offsets, floor: 0, damage: None, stride: 1 }
    }

    /// The offset to read next.
    pub fn position(&self) -> i64 {
        self.rest.start
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// Takes bytes that start at a batch, from a log that ends near `log_end`. A last batch that
    /// is cut off is left for the next read.
    pub fn cut(&mut self, bytes: &Bytes, log_end: i64) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut run: Option<Run> = None;
        let mut legacy_end = 0;
        let mut items = batches(bytes);
        loop {
            let reached = run.as_ref().map_or(self.rest.start, |run| run.end);
            let at = items.position();
            let Some(item) = items.next().filter(|_| reached < self.rest.end) else {
                break;
            };
            let following = items.clone().next().and_then(Result::ok);
            let checked = match item {
                Ok(batch) => self.believe(batch, following, reached, log_end),
                Err(error) if error.is_cut_off() => break,
                Err(BatchError::Legacy { last_offset, .. }) if last_offset < reached => continue,
                Err(error @ BatchError::Legacy { last_offset, .. }) => {
                    legacy_end = last_offset + 1;
                    Err(error)
                }
                Err(error) => Err(error),
            };
            match checked {
                Err(error) => {
                    pieces.extend(self.close(run.take(), bytes));
                    self.note_damage(error);
                }
                Ok(offsets) if offsets.end <= reached => self.damage = None,
                Ok(offsets) => {
                    if let Some(damage) = self.damage.take() {
                        let lost = self.take_until(offsets.start).unwrap_or(reached..reached);
                        pieces.push(Piece::empty(lost, Some(damage)));
                    }
                    let from = run.take().map_or(at, |run| run.bytes.start);
                    let (bytes_so_far, end) = (from..items.position(), offsets.end);
                    run = Some(Run { bytes: bytes_so_far, end });
                    if items.position() - from >= PIECE_BYTES {
                        pieces.extend(self.close(run.take(), bytes));
                    }
                }
            }
        }
        pieces.extend(self.close(run, bytes));
        pieces.extend(self.pass_to(legacy_end));
        pieces
    }

    /// The batch's offsets, unless they cannot be right.
    fn believe(
        &mut self,
        batch: Batch<'_>,
        following: Option<Batch<'_>>,
        reached: i64,
        log_end: i64,
    ) -> Result<Range<i64>, BatchError> {
        let offsets = batch.base_offset()..batch.last_offset() + 1;
        let next_start = following.map(|next| next.base_offset());
        let jumps_ahead = offsets.start > reached
            && (offsets.start >= log_end || next_start.is_some_and(|next| reached < next && next <= offsets.start));
        if jumps_ahead || offsets.start < self.floor {
            return Err(BatchError::Header("offset"));
        }
        let is_full = i64::from(batch.record_count()) == offsets.end - offsets.start;
        if !is_full && next_start != Some(offsets.end) {
            batch.verify()?;
        }
        (self.floor, self.stride) = (offsets.end, 1);
        Ok(offsets)
    }

    fn close(&mut self, run: Option<Run>, bytes: &Bytes) -> Option<Piece> {
        let run = run?;
        let offsets = self.take_until(run.end)?;
        Some(Piece { offsets, bytes: bytes.slice(run.bytes), damage: None })
    }

    /// Says that the bytes from here on are unusable, until a batch is believed again.
    fn note_damage(&mut self, cause: impl Display) {
        let offset = self.rest.start;
        self.damage.get_or_insert_with(|| damage_at(offset, cause));
    }

    /// Passes over offsets that hold nothing, or nothing usable, up to `offset`.
    pub fn pass_to(&mut self, offset: i64) -> Option<Piece> {
        Some(Piece::empty(self.take_until(offset)?, self.damage.clone()))
    }

    /// Steps over damage of unknown length, twice as far each time until a batch is believed.
    pub fn leap(&mut self, cause: impl Display) -> Option<Piece> {
        self.note_damage(cause);
        let target = self.rest.start.saturating_add(self.stride);
        self.stride = self.stride.saturating_mul(2);
        self.pass_to(target)
    }

    /// Gives up on all that is left.
    pub fn abandon(&mut self, cause: impl Display) -> Option<Piece> {
        let Range { start, end } = self.rest;
        let last = end - 1;
        self.damage = Some(format!("offsets {start} to {last} are left out, because {cause}"));
        self.pass_to(end)
    }

    fn take_until(&mut self, offset: i64) -> Option<Range<i64>> {
        let taken = self.rest.start..offset.min(self.rest.end);
        if taken.is_empty() {
            return None;
        }
        self.rest.start = taken.end;
        Some(taken)
    }
}
