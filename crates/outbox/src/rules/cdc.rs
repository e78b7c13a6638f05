//! Change data capture. Events and their position in the log commit together, and Postgres replays the same events
//! in the same order.
//!
//! Invariant: the slot is told only a position that Kafka has committed, and only after the rows before it are
//! deleted. So a slot that is ahead of the checkpoint was moved by someone else, and a restart finds what is left.

use super::cursor::{Cursor, Standing};
use super::gate::Gate;
use super::history::History;
use super::{Change, Checkpoint, Lsn, Origin, Position, Row, Sink, Store, commit_alone, of_another_mode, start};
use crate::OnPoison;
use crate::error::{Error, Result};

/// An idle outbox commits what others wrote at every so many ticks.
const TICKS_PER_CHECKPOINT: u32 = 6;
/// Sent rows are deleted at each tick, and when there are this many.
const UNSWEPT_MAX: usize = 4000;

pub enum Input<R> {
    Change(Change<R>),
    /// Nothing more is at hand.
    Lull,
    /// Comes twice a second.
    Tick,
    Stop,
}

/// The replication slot.
pub trait Stream<R> {
    async fn history(&mut self) -> Result<History>;
    /// Takes the slot, and starts at its position, which it gives. Fails if the lease is another's by then.
    async fn open(&mut self) -> Result<Lsn>;
    /// Gives [`Input::Lull`] only if `has_rows`.
    async fn next(&mut self, has_rows: bool) -> Result<Input<R>>;
    /// Fails unless the table is still published as it was. If it is not, its rows are passed over in silence.
    async fn check_publication(&mut self) -> Result<()>;
    /// Notes a row for the next sweep, and gives how many are noted.
    fn note_sent(&mut self, row: &R) -> usize;
    async fn sweep(&mut self) -> Result<()>;
    async fn report(&mut self, lsn: Lsn) -> Result<()>;
}

/// Returns when the relay is to stop.
pub async fn lead<R: Row>(
    store: &mut impl Store<R>,
    stream: &mut impl Stream<R>,
    sink: &mut impl Sink<R>,
    policy: OnPoison,
) -> Result<()> {
    let Checkpoint::Cdc { origin, position } = start(store, sink).await? else { return Err(of_another_mode(sink)) };
    let history = stream.history().await?;
    let confirmed = match history.check(&origin, &position) {
        Ok(()) => stream.open().await?,
        Err(cause) => {
            // The log will grow past the checkpoint, and then this check would pass.
            let cause = format!("the checkpoint in {} {cause}", sink.name());
            return store.halt(&cause).await.and(Err(Error::diverged(cause)));
        }
    };
    if confirmed > position.resume {
        return Err(Error::diverged(format_args!(
            "the slot {} is at {confirmed}, past the checkpoint in {}, which is at {}: it was advanced or made anew, \
             and the events between are not in its stream",
            origin.slot,
            sink.name(),
            position.resume
        )));
    }
    stream.check_publication().await?;
    store.announce().await?;
    let mut term = Term {
        store,
        stream,
        sink,
        gate: Gate::new(policy),
        origin: Origin { timeline: history.timeline, ..origin },
        cursor: Cursor::new(position),
        committed: position,
        rows: Vec::new(),
        positions: Vec::new(),
        bytes: 0,
        whole: 0,
    };
    term.run().await
}

struct Term<'a, R, St, Sr, Si> {
    store: &'a mut St,
    stream: &'a mut Sr,
    sink: &'a mut Si,
    gate: Gate,
    origin: Origin,
    cursor: Cursor,
    committed: Position,
    /// Read and not sent, each with the checkpoint that covers it.
    rows: Vec<R>,
    positions: Vec<Position>,
    bytes: usize,
    /// How many of them belong to transactions that were read to their end.
    whole: usize,
}

impl<R: Row, St: Store<R>, Sr: Stream<R>, Si: Sink<R>> Term<'_, R, St, Sr, Si> {
    async fn run(&mut self) -> Result<()> {
        let mut ticks: u32 = 0;
        loop {
            match self.stream.next(self.whole > 0).await? {
                Input::Change(change) => self.take(change).await?,
                Input::Lull => self.send(self.whole).await?,
                Input::Tick => {
                    self.send(self.whole).await?;
                    ticks = ticks.wrapping_add(1);
                    if ticks.is_multiple_of(TICKS_PER_CHECKPOINT) {
                        self.catch_up().await?;
                    }
                    self.release().await?;
                }
                Input::Stop => return self.release().await,
            }
        }
    }

    async fn take(&mut self, change: Change<R>) -> Result<()> {
        match change {
            Change::Begin { commit, time_ms } if self.cursor.begin(commit, time_ms) => {}
            Change::Begin { .. } => {
                return Err(Error::diverged(format_args!(
                    "the slot {} left out a transaction that the checkpoint in {} holds a part of",
                    self.origin.slot,
                    self.sink.name()
                )));
            }
            Change::Event(row) => {
                let position = match self.cursor.event() {
                    Standing::New(position) => position,
                    Standing::Sent => return self.note_sent(&row).await,
                    Standing::Foreign => {
                        return Err(Error::diverged(format_args!(
                            "the slot {} has events that were never sent before the checkpoint in {}, as after a restore",
                            self.origin.slot,
                            self.sink.name()
                        )));
                    }
                };
                // A transaction is split only if it does not fit by itself.
                while !self.has_room_for(&row) {
                    self.send(if self.whole > 0 { self.whole } else { self.rows.len() }).await?;
                }
                self.bytes += row.bytes();
                self.rows.push(row);
                self.positions.push(position);
            }
            Change::Commit { end } => {
                self.cursor.commit(end);
                self.whole = self.rows.len();
                if let Some(last) = self.positions.last_mut() {
                    *last = self.cursor.reached();
                }
            }
            Change::Keepalive(lsn) => self.cursor.pass(lsn),
        }
        Ok(())
    }

    fn has_room_for(&self, row: &R) -> bool {
        let room = self.sink.room();
        self.rows.is_empty() || self.rows.len() < room.rows && self.bytes + row.bytes() <= room.bytes
    }

    /// Sends the first `count` rows, however long a poison row among them makes that take.
    async fn send(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            let admitted = self.gate.admit(self.store, self.sink, &self.rows[..count]).await?;
            let Some(&position) = self.positions[..admitted].last() else {
                self.release().await?;
                continue;
            };
            let checkpoint = Checkpoint::Cdc { origin: self.origin.clone(), position };
            if self.gate.commit(self.store, self.sink, &self.rows[..admitted], &checkpoint).await? {
                (self.committed, count, self.whole) = (position, count - admitted, self.whole.saturating_sub(admitted));
                self.positions.drain(..admitted);
                let mut unswept = 0;
                for row in self.rows.drain(..admitted) {
                    self.bytes -= row.bytes();
                    unswept = self.stream.note_sent(&row);
                }
                if unswept >= UNSWEPT_MAX {
                    self.release().await?;
                }
            }
        }
        Ok(())
    }

    async fn note_sent(&mut self, row: &R) -> Result<()> {
        if self.stream.note_sent(row) >= UNSWEPT_MAX { self.release().await } else { Ok(()) }
    }

    /// Passes the log that others wrote, which the slot would otherwise retain for ever.
    async fn catch_up(&mut self) -> Result<()> {
        let position = self.cursor.reached();
        if self.rows.is_empty() && !self.cursor.is_in_transaction() && position != self.committed {
            self.stream.check_publication().await?;
            commit_alone(self.sink, &Checkpoint::Cdc { origin: self.origin.clone(), position }).await?;
            self.committed = position;
        }
        Ok(())
    }

    async fn release(&mut self) -> Result<()> {
        self.stream.sweep().await?;
        self.stream.report(self.cursor.reportable(self.committed)).await
    }
}
