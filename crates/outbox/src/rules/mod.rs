//! What a leader does, and in which order. Nothing here has a socket or a clock: each step on Postgres or Kafka is a
//! call of a trait, so that a simulation can stop, delay or fail any of them.
//!
//! Invariant: any error ends the leader's term, and the next one begins with [`start`]. No outcome is ever guessed.

pub mod cdc;
mod checkpoint;
mod cursor;
mod gate;
pub mod history;
pub mod poll;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::RangeInclusive;

pub use checkpoint::{Checkpoint, Lsn, Origin, Position, Token};
pub use cursor::Change;

use crate::error::{Error, Result};

/// Tells one row from every other, however often it is read.
pub type Place = u128;

pub trait Row {
    fn place(&self) -> Place;
    /// Its size as it was read.
    fn bytes(&self) -> usize;
}

/// How much one Kafka transaction may hold. It always takes one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub rows: usize,
    pub bytes: usize,
}

/// Why the row at `index` cannot be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub index: usize,
    pub cause: String,
    /// False while it may still clear by itself, as when a topic is about to be created.
    pub is_final: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// Nothing was committed. If a broker refused a batch, the first and last of its rows are given, and the cause.
    Aborted(Option<(RangeInclusive<usize>, String)>),
}

/// Kafka, as one producer sees it.
pub trait Sink<R> {
    /// The name of the checkpoint topic.
    fn name(&self) -> &str;
    async fn create_checkpoint_topic(&mut self) -> Result<()>;
    /// Makes the outcome of every earlier producer final.
    async fn fence(&mut self) -> Result<()>;
    async fn checkpoint(&mut self) -> Result<Option<Checkpoint>>;
    fn room(&self) -> Room;
    /// In the order of the rows.
    async fn check(&mut self, rows: &[&R]) -> Result<Vec<Flaw>>;
    /// One transaction, of rows that [`Sink::check`] has just passed.
    async fn commit(&mut self, rows: &[&R], checkpoint: &Checkpoint) -> Result<Outcome>;
}

/// The relay's own tables. Once the lease is another's, each write fails.
pub trait Store<R> {
    /// Gives the first checkpoint, unless Kafka is known to have had it.
    async fn take_lease(&mut self) -> Result<Option<Checkpoint>>;
    async fn mark_begun(&mut self) -> Result<()>;
    /// Saves whole rows, which are never to be sent from here.
    async fn dead_letter(&mut self, rows: &[(&R, &str)]) -> Result<()>;
    /// Shows operators the row that everything waits for, and waits a second. False if they ask to try it again.
    async fn block(&mut self, row: &R, cause: &str) -> Result<bool>;
    /// Takes that notice down, so that the row can no longer be discarded.
    async fn unblock(&mut self) -> Result<()>;
    /// The rows that were dead-lettered or discarded, and that no checkpoint is known to have passed.
    async fn set_aside(&mut self) -> Result<HashSet<Place>>;
    async fn mark_passed(&mut self, places: &[Place]) -> Result<()>;
    /// Keeps every relay from leading, until the outbox is reset.
    async fn halt(&mut self, cause: &str) -> Result<()>;
    /// All is checked, and rows will flow.
    async fn announce(&mut self) -> Result<()>;
}

/// Takes over, and gives the checkpoint that stands. The order is what makes it safe: with the lease before the
/// fence, a leader that reads a newer one's checkpoint can no longer act on it, and with the fence before the read,
/// what is read cannot change.
async fn start<R>(store: &mut impl Store<R>, sink: &mut impl Sink<R>) -> Result<Checkpoint> {
    let first = store.take_lease().await?;
    if first.is_some() {
        sink.create_checkpoint_topic().await?;
    }
    sink.fence().await?;
    match (sink.checkpoint().await?, first) {
        (Some(checkpoint), None) => Ok(checkpoint),
        (None, None) => Err(Error::diverged(format_args!(
            "this outbox has sent before, but the checkpoint topic {} is missing or empty: it was deleted, or this is \
             another Kafka cluster",
            sink.name()
        ))),
        (Some(checkpoint), Some(_)) => store.mark_begun().await.map(|()| checkpoint),
        (None, Some(first)) => {
            commit_alone(sink, &first).await?;
            store.mark_begun().await.map(|()| first)
        }
    }
}

async fn commit_alone<R>(sink: &mut impl Sink<R>, checkpoint: &Checkpoint) -> Result<()> {
    match sink.commit(&[], checkpoint).await? {
        Outcome::Committed => Ok(()),
        Outcome::Aborted(_) => Err(Error::outage(format!("Kafka refused a checkpoint for {}", sink.name()))),
    }
}

fn of_another_mode<R>(sink: &impl Sink<R>) -> Error {
    Error::diverged(format_args!("the checkpoint in {} was written in the other mode", sink.name()))
}
