//! Follows the replication stream, and tells the events that Kafka has from those that it lacks.
//!
//! Events are counted within their transaction. Their own positions in the log neither rise nor differ.

use super::{Lsn, Position};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change<R> {
    Begin {
        commit: Lsn,
        time_ms: i64,
    },
    Event(R),
    Commit {
        end: Lsn,
    },
    /// The server has sent every transaction that was committed before this.
    Keepalive(Lsn),
}

pub struct Cursor {
    /// The checkpoint for all that was read, or the one that the term began with until the stream has passed it.
    reached: Position,
    /// How far the stream itself has come.
    passed: Lsn,
    /// The transaction in hand, and how many of its events have come.
    open: Option<(Lsn, u64)>,
    time_ms: i64,
}

pub enum Standing {
    /// With the checkpoint that covers it.
    New(Position),
    Sent,
    /// The checkpoint covers its place, but it was committed after every event that was sent. So the log was written
    /// again, after a restore that kept its timeline.
    Foreign,
}

impl Cursor {
    pub fn new(checkpoint: Position) -> Cursor {
        Cursor { reached: checkpoint, passed: Lsn(0), open: None, time_ms: 0 }
    }

    /// False if the stream has left out the rest of a transaction that was sent in part.
    pub fn begin(&mut self, commit: Lsn, time_ms: i64) -> bool {
        (self.open, self.time_ms) = (Some((commit, 0)), time_ms);
        self.reached.part.is_none_or(|(unfinished, _)| commit <= unfinished)
    }

    pub fn event(&mut self) -> Standing {
        let Some((commit, count)) = &mut self.open else { return Standing::Foreign };
        *count += 1;
        let is_in_part = self.reached.part.is_some_and(|(unfinished, sent)| *commit == unfinished && *count <= sent);
        if *commit < self.reached.resume || is_in_part {
            return if self.time_ms > self.reached.newest_ms { Standing::Foreign } else { Standing::Sent };
        }
        self.reached.part = Some((*commit, *count));
        self.reached.newest_ms = self.reached.newest_ms.max(self.time_ms);
        Standing::New(self.reached)
    }

    pub fn commit(&mut self, end: Lsn) {
        if let Some((commit, _)) = self.open.take() {
            self.reached.part.take_if(|(unfinished, _)| *unfinished == commit);
        }
        self.pass(end);
    }

    /// A part stays in the checkpoint: after a restart, a keepalive can come before its transaction does.
    pub fn pass(&mut self, lsn: Lsn) {
        if self.open.is_none() {
            self.passed = self.passed.max(lsn);
            self.reached.resume = self.reached.resume.max(lsn);
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    pub fn reached(&self) -> Position {
        self.reached
    }

    /// What the slot may be told, once the rows before `committed` are cleared away.
    pub fn reportable(&self, committed: Position) -> Lsn {
        self.passed.min(committed.resume)
    }
}
