//! How an outbox stands, as Postgres alone can tell.

use postgres_protocol::escape::escape_identifier;

use super::connection::Connection;
use super::poison::{BLOCKING, DEAD_LETTER};
use super::slot::Slot;
use super::state::{POISON, State};
use crate::error::Result;
use crate::event::{Names, text};
use crate::{Layout, Mode};

/// How an outbox stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// With its schema.
    pub table: String,
    /// As it was set up.
    pub layout: Layout,
    /// As it was set up.
    pub mode: Mode,
    /// The host and process of the relay that leads, if one does.
    pub leader: Option<String>,
    /// The rows in the table. `None` if it keeps those that were sent.
    pub backlog_rows: Option<u64>,
    /// The age of the first of them, if rows have a time.
    pub oldest_age_ms: Option<i64>,
    /// The replication slot.
    pub slot: Option<String>,
    /// How much log the slot has yet to pass, whoever wrote it.
    pub lag_bytes: Option<u64>,
    /// How much log the server keeps for the slot.
    pub retained_wal_bytes: Option<u64>,
    /// How many await an operator.
    pub dead_letters: u64,
    /// Why rows are not leaving, if that is known.
    pub trouble: Option<String>,
    /// Also the transactional id.
    pub checkpoint_topic: String,
}

pub async fn read(db: &mut Connection, state: &State) -> Result<Status> {
    let (table, names) = (&state.table, Names::of(state.layout, &state.router));
    table.check_rights(db, &[(&table.name, &["SELECT"]), (POISON, &["SELECT"])]).await?;
    let is_led = db.script(&table.lock_holder()).await?.count > 0;
    let backlog = match (state.keeps_rows(), names.created.as_deref().map(escape_identifier)) {
        (true, _) => None,
        (false, Some(time)) => Some(format!("SELECT count(*), min({time}), clock_timestamp() FROM {}", table.sql)),
        (false, None) => Some(format!("SELECT count(*) FROM {}", table.sql)),
    };
    let backlog = match backlog {
        Some(sql) => Some(db.script(&sql).await?.one()?),
        None => None,
    };
    let time = |at| text::epoch_ms(backlog.as_ref()?.text(at)?);
    let sql = format!(
        "SELECT count(*) FILTER (WHERE verdict = '{DEAD_LETTER}'),
            min('row ' || event || ' cannot be sent: ' || cause) FILTER (WHERE verdict = '{BLOCKING}')
         FROM {} WHERE outbox = $1",
        table.beside(POISON)
    );
    let poison = db.query(&sql, &[&table.name]).await?.one()?;
    let slot = match &state.capture {
        Some(capture) => Some(Slot::expect(db, &capture.slot).await),
        None => None,
    };
    let halt = state.check_home().err().or(slot.clone().and_then(Result::err)).map(|error| error.to_string());
    let slot = slot.and_then(Result::ok);
    let unled = (!is_led).then(|| "no relay is leading; start `hopline outbox run`".to_owned());
    Ok(Status {
        table: table.sql.clone(),
        layout: state.layout,
        mode: state.mode(),
        leader: state.leader.clone().filter(|_| is_led),
        backlog_rows: backlog.as_ref().and_then(|row| row.parse(0)),
        oldest_age_ms: time(2).zip(time(1)).map(|(now, oldest)| now.saturating_sub(oldest).max(0)),
        slot: state.capture.as_ref().map(|capture| capture.slot.clone()),
        lag_bytes: slot.as_ref().and_then(|slot| slot.lag_bytes),
        retained_wal_bytes: slot.as_ref().and_then(|slot| slot.retained_bytes),
        dead_letters: poison.parse(0).unwrap_or(0),
        trouble: halt.or(state.trouble.clone()).or(poison.text(1).map(str::to_owned)).or(unled),
        checkpoint_topic: state.checkpoint_topic(),
    })
}
