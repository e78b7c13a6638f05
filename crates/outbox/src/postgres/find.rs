//! What the database knows of a key's events.

use std::time::Duration;

use postgres_protocol::escape::escape_identifier;
use tokio::time::sleep;

use super::connection::Connection;
use super::slot::Slot;
use super::state::{STATE, State};
use super::{poison, status};
use crate::Encoding;
use crate::error::Result;
use crate::event::{Decoder, Names, text};

const ROWS_MAX: usize = 100;
/// Long enough for an idle relay to report its position.
const LOOKS_AT_SLOT: u32 = 45;

/// An event that the database still has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found {
    /// The row's id, unless this is about events that have no row.
    pub id: Option<String>,
    /// Its topic, if it has a valid one.
    pub topic: Option<String>,
    /// When it was written or set aside, in epoch milliseconds, if that is recorded.
    pub since_ms: Option<i64>,
    /// Where it is.
    pub standing: Standing,
    /// Why, in words.
    pub detail: String,
}

/// Where an event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It has not left.
    Waiting,
    /// Kafka will not take it, and all after it wait.
    Blocking,
    /// Kafka will not take it, and it was set aside.
    DeadLetter,
    /// The relay has passed it.
    Sent,
    /// The database cannot tell whether Kafka has it.
    Unknown,
}

pub async fn by_key(db: &mut Connection, state: &State, key: &[u8]) -> Result<Vec<Found>> {
    let router = &state.router;
    let (table, names) = (&state.table, Names::of(state.layout, router));
    table.check_columns(db, state.layout, router).await?;
    let trouble = status::read(db, state).await?.trouble;
    let [key_column, id] =
        [&names.key, &names.row_id].map(|name| escape_identifier(name.as_deref().unwrap_or_default()));
    let unquoted = serde_json::from_slice::<String>(key).ok().filter(|_| router.key_encoding == Encoding::JsonString);
    let stored = unquoted.as_ref().map_or(key, String::as_bytes);
    let sql = format!(
        "SELECT * FROM {} WHERE {key_column}::text = CASE WHEN pg_typeof({key_column}) = 'bytea'::regtype THEN $1 ELSE $2 END
         ORDER BY {id} LIMIT {ROWS_MAX}",
        table.sql
    );
    let as_text = str::from_utf8(stored).ok().filter(|text| !text.contains('\0'));
    let rows = db.query_nullable(&sql, &[Some(&text::to_bytea(stored)), as_text]).await?.rows;

    let mut found = Vec::from_iter(poison::list(db, table, 0, Some(key)).await?.into_iter().map(|poison| Found {
        standing: if poison.is_blocking { Standing::Blocking } else { Standing::DeadLetter },
        id: Some(poison.id),
        topic: poison.topic,
        since_ms: Some(poison.since_ms),
        detail: poison.cause,
    }));
    let is_passed = trouble.is_none() && is_slot_past_now(db, state).await?;
    let why = trouble.as_deref().unwrap_or("the relay is working through the backlog");
    if state.capture.is_some() && !is_passed && rows.is_empty() && found.is_empty() {
        let detail = format!("no row has this key, but the slot may hold an event that left none; {why}");
        found.push(Found { id: None, topic: None, since_ms: None, standing: Standing::Unknown, detail });
    }
    let claimed = format!(
        "SELECT FROM {}, generate_subscripts(pending_runs, 1) n
         WHERE outbox = $1 AND $2 BETWEEN pending_runs[n][1] AND pending_runs[n][2]",
        table.beside(STATE)
    );
    let mut decoder = Decoder::new(state.layout, router);
    for event in rows.into_iter().filter_map(|row| decoder.row(row, None).ok()) {
        let id = event.name();
        if found.iter().any(|poison| poison.id.as_ref() == Some(&id)) {
            continue;
        }
        let (standing, detail) = match &state.capture {
            None if db.query(&claimed, &[&table.name, &id]).await?.count > 0 => {
                (Standing::Unknown, format!("it is in the batch that is on its way; {why}"))
            }
            Some(_) if is_passed => {
                (Standing::Sent, "the slot has passed it, unless it is older than the slot or was discarded".to_owned())
            }
            Some(capture) if capture.keeps_rows => (Standing::Unknown, format!("sent rows stay in the table; {why}")),
            _ => (Standing::Waiting, why.to_owned()),
        };
        let topic = event.record.as_ref().ok().map(|record| record.topic.to_string());
        found.push(Found { id: Some(id), topic, since_ms: event.origin_ms(), standing, detail });
    }
    Ok(found)
}

/// Waits a few seconds for that.
async fn is_slot_past_now(db: &mut Connection, state: &State) -> Result<bool> {
    let Some(capture) = &state.capture else { return Ok(false) };
    let now = db.script("SELECT pg_current_wal_lsn()").await?.one()?.parse(0);
    for _ in 0..LOOKS_AT_SLOT {
        if Slot::read(db, &capture.slot).await?.map(|slot| slot.confirmed) >= now {
            return Ok(true);
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(false)
}
