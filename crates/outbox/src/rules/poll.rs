//! Polling. A batch is claimed in Postgres under a token, and Kafka commits that token with its rows.
//!
//! Invariant: a row is deleted only when Kafka holds its token, and is not claimed again until that token is settled.

use futures_util::future::try_join;

use super::gate::Gate;
use super::{Checkpoint, Room, Row, Sink, Store, Token, of_another_mode, start};
use crate::OnPoison;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tokens {
    /// Of the last batch that is known to be in Kafka.
    pub done: Token,
    /// Of a batch that was claimed, and may be.
    pub pending: Option<Token>,
}

/// The outbox table. The calls from `lock` to `claim` make one transaction.
pub trait Table<R> {
    /// Fails if the lease is another's.
    async fn lock(&mut self) -> Result<Tokens>;
    /// By the ids that are stored with the token. Ids from memory could be other rows' after a failover.
    async fn delete_pending(&mut self) -> Result<()>;
    /// The rows with the lowest ids. It keeps no cursor, since a lower id may be committed after a higher one.
    async fn select(&mut self, room: Room) -> Result<Vec<R>>;
    /// Outside a transaction, what [`Table::select`] would give with `pending` gone. It may give none.
    async fn select_behind(&mut self, pending: &[R], room: Room) -> Result<Vec<R>>;
    /// Commits durably, which makes the rows durable too. Gives the new pending token, if there are rows.
    async fn claim(&mut self, done: &Token, rows: &[R]) -> Result<Option<Token>>;
    /// Waits until there are rows, or the relay is to stop.
    async fn await_rows(&mut self) -> Result<()>;
    fn is_stopping(&self) -> bool;
}

/// Returns when the relay is to stop.
pub async fn lead<R: Row>(
    store: &mut impl Store<R>,
    table: &mut impl Table<R>,
    sink: &mut impl Sink<R>,
    policy: OnPoison,
) -> Result<()> {
    let Checkpoint::Poll { token: mut committed } = start(store, sink).await? else {
        return Err(of_another_mode(sink));
    };
    let (mut gate, mut rows_max, mut is_announced) = (Gate::new(policy), usize::MAX, false);
    let mut next = Vec::new();
    loop {
        let tokens = table.lock().await?;
        if tokens.pending.as_ref() == Some(&committed) {
            table.delete_pending().await?;
        } else if tokens.done != committed {
            return Err(Error::diverged(format_args!(
                "the checkpoint in {} names a batch that this database does not know, as after a restore or a \
                 failover that lost commits, on either side",
                sink.name()
            )));
        }
        if table.is_stopping() {
            return table.claim(&committed, &[]).await.map(drop);
        }
        let room = sink.room();
        let rows = match std::mem::take(&mut next) {
            read if read.is_empty() => table.select(Room { rows: room.rows.min(rows_max), ..room }).await?,
            read => read,
        };
        let pending = table.claim(&committed, &rows).await?;
        if !std::mem::replace(&mut is_announced, true) {
            store.announce().await?;
        }

        let admitted = gate.admit(store, sink, &rows).await?;
        // A token stands for all of its rows, so a part of them needs a claim of its own.
        rows_max = if admitted < rows.len() { admitted.max(1) } else { usize::MAX };
        match pending {
            Some(token) if admitted == rows.len() => {
                // Postgres reads on while Kafka writes. Those rows are the next only if this batch is committed.
                let checkpoint = Checkpoint::Poll { token: token.clone() };
                let committing = gate.commit(store, sink, &rows, &checkpoint);
                if let (behind, true) = try_join(table.select_behind(&rows, room), committing).await? {
                    (committed, next) = (token, behind);
                }
            }
            Some(_) => {}
            None => table.await_rows().await?,
        }
    }
}
