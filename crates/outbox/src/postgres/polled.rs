//! The outbox table, as polling uses it.

use std::time::Duration;

use tokio::time::sleep;

use super::lease::Session;
use super::runs;
use super::state::STATE;
use crate::error::{Error, Result};
use crate::event::{Decoder, Event, Row};
use crate::rules::poll::{Table, Tokens};
use crate::rules::{Room, Token};

/// With more, to test a row against each costs more than a look-up.
const RUNS_MAX: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(1);

pub struct Polled<'a> {
    session: &'a Session<'a>,
    decoder: Decoder,
    pause_max: Duration,
    /// The size of the last batch's rows, from which follows how many to ask for.
    row_bytes: usize,
    was_full: bool,
    /// As they were locked.
    tokens: Option<Tokens>,
    pending_rows: u64,
}

impl<'a> Polled<'a> {
    pub fn new(session: &'a Session<'a>, decoder: Decoder, pause_max: Duration) -> Polled<'a> {
        Polled {
            session,
            decoder,
            pause_max: pause_max.max(FIRST_PAUSE),
            row_bytes: 4096,
            was_full: false,
            tokens: None,
            pending_rows: 0,
        }
    }

    async fn read(&mut self, room: Room, filter: &str) -> Result<Vec<Event>> {
        let state = &self.session.state;
        let limit = room.rows.min(room.bytes / self.row_bytes + 1);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let keep = |row: Row| {
            if bytes < room.bytes {
                bytes += row.data.len();
                rows.push(row);
            }
        };
        let sql = format!("SELECT * FROM {} {filter} ORDER BY id LIMIT {limit}", state.table.sql);
        self.session.db().await.stream(&sql, keep).await?;
        self.was_full = rows.len() == limit || bytes >= room.bytes;
        if !rows.is_empty() {
            self.row_bytes = bytes / rows.len() + 1;
        }
        let events = rows.into_iter().map(|row| self.decoder.row(row, None));
        events.collect::<Result<_, _>>().map_err(|column| state.table.lacks(&column, state.layout))
    }
}

impl Table<Event> for Polled<'_> {
    async fn lock(&mut self) -> Result<Tokens> {
        let Session { state, ours, .. } = self.session;
        let sql = format!(
            "BEGIN; SELECT done, pending, (SELECT sum(pending_runs[n][2] - pending_runs[n][1] + 1) FROM generate_subscripts(pending_runs, 1) n)
             FROM {} WHERE {ours} FOR UPDATE",
            state.table.beside(STATE)
        );
        let row = self.session.db().await.script(&sql).await?.one().map_err(|_| Error::deposed())?;
        self.pending_rows = row.parse(2).unwrap_or(0);
        let tokens = Tokens { done: Token(row.string(0)), pending: row.text(1).map(|text| Token(text.to_owned())) };
        Ok(self.tokens.insert(tokens).clone())
    }

    async fn delete_pending(&mut self) -> Result<()> {
        let (Session { state, ours, .. }, mut db) = (self.session, self.session.db().await);
        let table = &state.table.sql;
        let pending =
            runs::join(&format!("(SELECT pending_runs FROM {} WHERE {ours})", state.table.beside(STATE)), "id");
        let deleted = db.script(&format!("DELETE FROM {table} USING {pending}")).await?.count;
        if deleted > self.pending_rows {
            return Err(Error::setup(format!(
                "ids repeat in {table}, so sent rows cannot be told from others; make them unique"
            )));
        }
        if deleted < self.pending_rows && db.script(&format!("SELECT FROM {table}, {pending} LIMIT 1")).await?.count > 0
        {
            return Err(Error::setup(format!(
                "rows that were sent stay in {table}, and would be sent again; drop the trigger or rule that keeps them"
            )));
        }
        Ok(())
    }

    async fn select(&mut self, room: Room) -> Result<Vec<Event>> {
        self.read(room, "").await
    }

    /// Only in a backlog. Otherwise the rows that come meanwhile would wait for one more batch.
    async fn select_behind(&mut self, pending: &[Event], room: Room) -> Result<Vec<Event>> {
        if !self.was_full {
            return Ok(Vec::new());
        }
        let ids = Vec::from_iter(pending.iter().filter_map(|row| row.row_id()?.parse::<i64>().ok()));
        let tests = runs::of(&ids).map(|(first, last)| format!("id NOT BETWEEN {first} AND {last}"));
        let filter = match Vec::from_iter(tests.take(RUNS_MAX + 1)) {
            few if few.len() <= RUNS_MAX => few.join(" AND "),
            // In this form, version 14 too looks the ids up by hash.
            _ => format!("(id = ANY ('{{{}}}')) IS NOT TRUE", Vec::from_iter(ids.iter().map(i64::to_string)).join(",")),
        };
        self.read(room, &format!("WHERE {filter}")).await
    }

    async fn claim(&mut self, done: &Token, rows: &[Event]) -> Result<Option<Token>> {
        let (Session { state, ours, .. }, mut db) = (self.session, self.session.db().await);
        let pending = (!rows.is_empty()).then(Token::random);
        if self.tokens.take() != Some(Tokens { done: done.clone(), pending: pending.clone() }) {
            let ids: Option<Vec<i64>> = rows.iter().map(|row| row.row_id()?.parse().ok()).collect();
            let ids =
                ids.ok_or_else(|| Error::setup(format!("a row of {} has no id; give it one", state.table.sql)))?;
            let sql = format!(
                "UPDATE {} SET done = $1, pending = $2, pending_runs = $3 WHERE {ours}",
                state.table.beside(STATE)
            );
            let ids = runs::array(ids);
            db.query_nullable(&sql, &[Some(&done.0), pending.as_ref().map(|token| &*token.0), Some(&ids)]).await?;
        }
        db.script("COMMIT").await.map(|_| pending)
    }

    async fn await_rows(&mut self) -> Result<()> {
        let sql = format!("SELECT FROM {} ORDER BY id LIMIT 1", self.session.state.table.sql);
        let mut pause = FIRST_PAUSE;
        while !self.session.is_stopping() {
            sleep(pause).await;
            if self.session.db().await.script(&sql).await?.count > 0 {
                break;
            }
            pause = (pause * 3 / 2).min(self.pause_max);
        }
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.session.is_stopping()
    }
}
