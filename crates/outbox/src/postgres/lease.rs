//! A leader's session: the lock that it holds, and its writes to the relay's own tables.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use postgres_protocol::escape::escape_literal;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::sleep;
use tracing::{info, warn};

use super::connection::Connection;
use super::poison;
use super::state::{POISON, STATE, State};
use crate::error::{Error, Result};
use crate::event::{Event, text};
use crate::metrics::Metrics;
use crate::rules::{Checkpoint, Place, Store, Token};

/// The server ends the sessions of a leader that has been silent for so long, which frees its locks and its slot.
pub const SILENCE: &str = "'8s'";
const PULSE: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    db: Mutex<Connection>,
    pub state: State,
    pub metrics: &'a Metrics,
    pub stop: watch::Receiver<bool>,
    lease: Token,
    /// Picks the outbox's row, if the lease is ours.
    pub ours: String,
}

/// The session as the rules see it.
pub struct Lease<'a> {
    pub session: &'a Session<'a>,
    /// The last row and cause that were logged as blocking.
    pub told: Option<String>,
}

impl<'a> Session<'a> {
    /// Takes the lock if it is free. A holder that has stalled in the middle of a message meets none of its own
    /// timeouts, so it is ended from here.
    pub async fn try_lock(db: &mut Connection, state: &State) -> Result<bool> {
        let (lock, holder) = (state.table.lock(), state.table.lock_holder());
        let sql = format!(
            "SET idle_session_timeout = {SILENCE}; SET idle_in_transaction_session_timeout = {SILENCE};
             SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE pid IN ({holder}) AND usename = current_user AND wait_event IN ('ClientRead', 'ClientWrite')
                AND state_change < now() - interval '10s';
             SELECT pg_try_advisory_lock({lock})"
        );
        Ok(db.script(&sql).await?.one()?.is_true(0))
    }

    pub async fn new(
        mut db: Connection,
        state: State,
        metrics: &'a Metrics,
        stop: watch::Receiver<bool>,
    ) -> Result<Session<'a>> {
        // An outbox's statistics say that it is empty just when it is not, so the planner must keep to its index.
        const SETTINGS: &str = "SET synchronous_commit = on; SET statement_timeout = '50s'; \
            SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET enable_material = off";
        db.script(SETTINGS).await?;
        let lease = Token::random();
        let ours = format!("outbox = {} AND lease = '{}'", escape_literal(&state.table.name), lease.0);
        Ok(Session { db: Mutex::new(db), state, metrics, stop, lease, ours })
    }

    pub async fn db(&self) -> MutexGuard<'_, Connection> {
        self.db.lock().await
    }

    /// Keeps the lock while the leader waits for Kafka, and ends the term as soon as the session is lost.
    pub async fn pulse(&self) -> Result<Infallible> {
        loop {
            sleep(PULSE).await;
            self.db().await.script(";").await?;
        }
    }

    pub fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    pub async fn check_lease(&self, db: &mut Connection) -> Result<()> {
        let sql = format!("SELECT FROM {} WHERE {} FOR SHARE", self.state.table.beside(STATE), self.ours);
        if db.script(&sql).await?.count == 1 { Ok(()) } else { Err(Error::deposed()) }
    }

    /// Opens a transaction, during which the lease stays ours.
    async fn begin(&self) -> Result<MutexGuard<'_, Connection>> {
        let mut db = self.db().await;
        db.script("BEGIN").await?;
        self.check_lease(&mut db).await.map(|()| db)
    }

    async fn set(&self, assignment: &str) -> Result<()> {
        let sql = format!("UPDATE {} SET {assignment} WHERE {}", self.state.table.beside(STATE), self.ours);
        if self.db().await.script(&sql).await?.count == 1 { Ok(()) } else { Err(Error::deposed()) }
    }
}

impl Store<Event> for Lease<'_> {
    async fn take_lease(&mut self) -> Result<Option<Checkpoint>> {
        let Session { state, lease, .. } = self.session;
        let leader = format!("{}, process {}", whoami::hostname().unwrap_or_default(), std::process::id());
        let sql = format!(
            "UPDATE {} SET lease = $3, leader = $4 WHERE outbox = $1 AND id = $2 RETURNING has_begun",
            state.table.beside(STATE)
        );
        let answer = self.session.db().await.query(&sql, &[&state.table.name, &state.id, &lease.0, &leader]).await?;
        let row = answer.one().map_err(|_| Error::outage("the outbox was set up anew"))?;
        Ok(state.first.clone().filter(|_| !row.is_true(0)))
    }

    async fn mark_begun(&mut self) -> Result<()> {
        self.session.set("has_begun = true").await
    }

    async fn dead_letter(&mut self, events: &[(&Event, &str)]) -> Result<()> {
        let (table, mut db) = (&self.session.state.table, self.session.begin().await?);
        for (event, cause) in events {
            poison::save(&mut db, table, event, cause, poison::DEAD_LETTER).await?;
        }
        db.script("COMMIT").await?;
        self.session.metrics.dead_letters.inc_by(events.len() as u64);
        if let [(first, cause), rest @ ..] = events {
            let others = if rest.is_empty() { String::new() } else { format!(", with {} more", rest.len()) };
            warn!(
                "row {} of {} is a dead letter{others}: {cause}; see `hopline outbox poison`",
                first.name(),
                table.sql
            );
        }
        Ok(())
    }

    async fn block(&mut self, event: &Event, cause: &str) -> Result<bool> {
        let Session { state: State { table, .. }, metrics, .. } = self.session;
        let notice = format!("row {} of {} cannot be sent, and all after it wait: {cause}", event.name(), table.sql);
        if self.told.as_ref() != Some(&notice) || !poison::is_shown(&mut *self.session.db().await, table, event).await?
        {
            let mut db = self.session.begin().await?;
            poison::take_down(&mut db, table).await?;
            poison::save(&mut db, table, event, cause, poison::BLOCKING).await?;
            db.script("COMMIT").await?;
            let mending = match event.source {
                Some(_) => "It goes once its topic takes it, but to change the row does not change the event",
                None => "It goes once the row or its topic is mended",
            };
            warn!("{notice}. {mending}; to drop it, run `hopline outbox poison discard {}`", event.name());
            self.told = Some(notice);
        }
        metrics.is_blocked.set(1);
        if self.session.is_stopping() {
            return Err(Error::outage("the relay is stopping"));
        }
        sleep(PULSE).await;
        poison::is_shown(&mut *self.session.db().await, table, event).await
    }

    async fn unblock(&mut self) -> Result<()> {
        let mut db = self.session.begin().await?;
        poison::take_down(&mut db, &self.session.state.table).await?;
        self.session.metrics.is_blocked.set(0);
        if self.told.take().is_some() {
            info!("no row is blocking any more");
        }
        db.script("COMMIT").await.map(drop)
    }

    async fn set_aside(&mut self) -> Result<HashSet<Place>> {
        let table = &self.session.state.table;
        let sql = format!(
            "SELECT place FROM {} WHERE outbox = $1 AND verdict <> '{}' AND NOT is_passed",
            table.beside(POISON),
            poison::BLOCKING
        );
        let rows = self.session.db().await.query(&sql, &[&table.name]).await?.rows;
        Ok(rows.iter().filter_map(|row| Place::from_str_radix(row.text(0)?, 16).ok()).collect())
    }

    async fn mark_passed(&mut self, places: &[Place]) -> Result<()> {
        let (table, mut db) = (&self.session.state.table, self.session.begin().await?);
        let places = text::to_array(places.iter().map(|place| Some(poison::stored(*place))));
        let (poison, these) = (table.beside(POISON), "outbox = $1 AND place = ANY ($2)");
        db.query(&format!("UPDATE {poison} SET is_passed = true WHERE {these}"), &[&table.name, &places]).await?;
        db.query(
            &format!("DELETE FROM {poison} WHERE {these} AND verdict = '{}'", poison::CLOSED),
            &[&table.name, &places],
        )
        .await?;
        db.script("COMMIT").await.map(drop)
    }

    async fn halt(&mut self, cause: &str) -> Result<()> {
        self.session.set(&format!("halt = {}", escape_literal(cause))).await
    }

    async fn announce(&mut self) -> Result<()> {
        self.session.set("trouble = NULL").await?;
        let State { table, .. } = &self.session.state;
        info!("leading: relaying {} by {}", table.sql, self.session.state.mode());
        self.session.metrics.take_role(true);
        Ok(())
    }
}
