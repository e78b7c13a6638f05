//! The rows of `hopline_outbox_poison`.
//!
//! One that an operator has dealt with stays, as closed, until a checkpoint has passed its original: a relay that
//! reads the original again must still leave it out.

use postgres_protocol::escape::escape_identifier;
use serde_json::{Map, Value};

use super::catalog::Table;
use super::connection::Connection;
use super::state::{POISON, State};
use crate::Layout;
use crate::error::{Error, Result};
use crate::event::{Event, text};
use crate::rules::{Place, Row as _};

pub const BLOCKING: &str = "blocking";
pub const DEAD_LETTER: &str = "dead-letter";
pub const CLOSED: &str = "closed";
const PAGE: usize = 1000;

/// A row or message that could not be sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Poison {
    /// Rises with each one, for [`Outbox::poison`](crate::Outbox::poison) to go on from.
    pub number: i64,
    /// The row's id, or a message's place in the log.
    pub id: String,
    /// Everything after it waits. Otherwise it is a dead letter.
    pub is_blocking: bool,
    /// What is wrong, and how to mend it.
    pub cause: String,
    /// When it was found, in epoch milliseconds.
    pub since_ms: i64,
    /// Its topic, if it has a valid one.
    pub topic: Option<String>,
    /// Its key.
    pub key: Option<Vec<u8>>,
}

/// As the column `place` has it.
pub fn stored(place: Place) -> String {
    format!("{place:032x}")
}

/// Leaves an earlier verdict as it is, unless that was only that it blocks.
pub async fn save(db: &mut Connection, table: &Table, event: &Event, cause: &str, verdict: &str) -> Result<()> {
    let cells =
        event.row.columns.iter().enumerate().map(|(at, column)| (column.name.clone(), event.row.text(at).into()));
    let content = (verdict == DEAD_LETTER).then(|| Value::Object(Map::from_iter(cells)).to_string());
    let record = event.record.as_ref().ok();
    let key = event.key().as_deref().map(text::to_bytea);
    let sql = format!(
        "INSERT INTO {} AS p (outbox, place, event, verdict, cause, is_message, topic, key, content)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (outbox, place)
         DO UPDATE SET verdict = $4, cause = $5, content = $9, is_passed = false WHERE p.verdict = '{BLOCKING}' OR p.is_passed",
        table.beside(POISON)
    );
    let (place, name, is_message) = (stored(event.place()), event.name(), event.is_message.to_string());
    let cause = cause.replace('\0', "\\0");
    let given = [&*table.name, &place, &name, verdict, &cause, &is_message].map(Some);
    let optional = [record.map(|record| &*record.topic), key.as_deref(), content.as_deref()];
    db.query_nullable(&sql, &[&given[..], &optional].concat()).await.map(drop)
}

pub async fn is_shown(db: &mut Connection, table: &Table, event: &Event) -> Result<bool> {
    let sql = format!("SELECT FROM {} WHERE outbox = $1 AND place = $2", table.beside(POISON));
    Ok(db.query(&sql, &[&table.name, &stored(event.place())]).await?.count > 0)
}

pub async fn take_down(db: &mut Connection, table: &Table) -> Result<()> {
    let sql = format!("DELETE FROM {} WHERE outbox = $1 AND verdict = '{BLOCKING}'", table.beside(POISON));
    db.query(&sql, &[&table.name]).await.map(drop)
}

pub async fn list(db: &mut Connection, table: &Table, after: i64, key: Option<&[u8]>) -> Result<Vec<Poison>> {
    table.check_rights(db, &[(POISON, &["SELECT"])]).await?;
    let sql = format!(
        "SELECT number, event, verdict = '{BLOCKING}', cause, since, topic, key FROM {}
         WHERE outbox = $1 AND verdict <> '{CLOSED}' AND number > $2 AND (key = $3 OR $3 IS NULL) ORDER BY number LIMIT {PAGE}",
        table.beside(POISON)
    );
    let (after, key) = (after.to_string(), key.map(text::to_bytea));
    let rows = db.query_nullable(&sql, &[Some(&table.name), Some(&after), key.as_deref()]).await?.rows;
    let poison = rows.iter().map(|row| Poison {
        number: row.parse(0).unwrap_or_default(),
        id: row.string(1),
        is_blocking: row.is_true(2),
        cause: row.string(3),
        since_ms: row.text(4).and_then(text::epoch_ms).unwrap_or_default(),
        topic: row.text(5).map(str::to_owned),
        key: row.cell(6).and_then(text::bytea),
    });
    Ok(poison.collect())
}

/// Retries or discards the oldest entry for `id`, in one transaction.
pub async fn settle(db: &mut Connection, state: &State, id: &str, retries: bool) -> Result<()> {
    let (table, poison) = (&state.table, state.table.beside(POISON));
    table.check_rights(db, &[(POISON, &["SELECT", "UPDATE", "DELETE"])]).await?;
    db.script("BEGIN").await?;
    let sql = format!(
        "SELECT place, verdict = '{BLOCKING}', is_passed, is_message, content FROM {poison}
         WHERE outbox = $1 AND event = $2 AND verdict <> '{CLOSED}' ORDER BY number LIMIT 1 FOR UPDATE"
    );
    let entry = db.query(&sql, &[&table.name, id]).await?.one().map_err(|_| {
        Error::setup(format!("{} has no poison row {id}; `hopline outbox poison` lists them", table.sql))
    })?;
    let (is_blocking, is_passed) = (entry.is_true(1), entry.is_true(2));
    if retries && !is_blocking {
        let content = serde_json::from_slice(entry.cell(4).unwrap_or_default());
        let content =
            content.map_err(|_| Error::setup(format!("the content of {id} in {POISON} is no JSON object")))?;
        if entry.is_true(3) { emit(db, state, &content).await? } else { insert(db, state, &content).await? }
    }
    // The relay tries a blocking row again as soon as its entry is gone.
    let sql = match is_passed || retries && is_blocking {
        true => format!("DELETE FROM {poison} WHERE outbox = $1 AND place = $2"),
        false => format!("UPDATE {poison} SET verdict = '{CLOSED}', content = NULL WHERE outbox = $1 AND place = $2"),
    };
    db.query(&sql, &[&table.name, &entry.string(0)]).await?;
    db.script("COMMIT").await.map(drop)
}

async fn emit(db: &mut Connection, state: &State, content: &Map<String, Value>) -> Result<()> {
    let capture = state.capture.as_ref().ok_or_else(|| Error::setup("a message can be sent only with --mode cdc"))?;
    let content = content.get("content").and_then(Value::as_str).unwrap_or_default();
    db.query("SELECT pg_logical_emit_message(true, $1, $2::bytea)", &[&capture.message_prefix, content]).await.map(drop)
}

/// A numbered row gets a new number, behind all others. Any other takes the place of its original, if that was kept.
async fn insert(db: &mut Connection, state: &State, content: &Map<String, Value>) -> Result<()> {
    let table = &state.table;
    table.check_rights(db, &[(&table.name, &["INSERT"])]).await?;
    let mut columns = table.writable_columns(db).await?;
    columns.retain(|(name, _)| content.contains_key(name) && (name != "id" || state.layout == Layout::Debezium));
    let cell = |name: &str| match &content[name] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    if state.layout == Layout::Debezium {
        let keys = Vec::from_iter(columns.iter().filter(|(_, is_key)| *is_key));
        let tests =
            Vec::from_iter(keys.iter().zip(1..).map(|((name, _), at)| format!("{} = ${at}", escape_identifier(name))));
        let values = Vec::from_iter(keys.iter().map(|(name, _)| cell(name)));
        if !keys.is_empty() {
            table.check_rights(db, &[(&table.name, &["SELECT", "DELETE"])]).await?;
            let sql = format!("DELETE FROM {} WHERE {}", table.sql, tests.join(" AND "));
            db.query_nullable(&sql, &Vec::from_iter(values.iter().map(Option::as_deref))).await?;
        }
    }
    let names = Vec::from_iter(columns.iter().map(|(name, _)| escape_identifier(name))).join(", ");
    let places = Vec::from_iter((1..=columns.len()).map(|at| format!("${at}"))).join(", ");
    let values = Vec::from_iter(columns.iter().map(|(name, _)| cell(name)));
    let sql = format!("INSERT INTO {} ({names}) OVERRIDING SYSTEM VALUE VALUES ({places})", table.sql);
    db.query_nullable(&sql, &Vec::from_iter(values.iter().map(Option::as_deref))).await.map(drop)
}
