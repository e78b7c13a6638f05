//! What the server says of the replication slot and the publication.

use super::catalog::Table;
use super::connection::Connection;
use super::state::Capture;
use crate::error::{Error, Result};
use crate::rules::Lsn;

#[derive(Clone, Debug)]
pub struct Slot {
    pub confirmed: Lsn,
    /// The server has removed log that it needed.
    pub is_lost: bool,
    /// It is a `pgoutput` slot of this database.
    pub is_usable: bool,
    pub is_active: bool,
    pub retained_bytes: Option<u64>,
    pub lag_bytes: Option<u64>,
}

impl Slot {
    pub async fn read(db: &mut Connection, name: &str) -> Result<Option<Slot>> {
        const SLOT: &str = "
            SELECT confirmed_flush_lsn, wal_status = 'lost', plugin = 'pgoutput' AND database = current_database(), active,
                greatest(pg_current_wal_lsn() - restart_lsn, 0), greatest(pg_current_wal_lsn() - confirmed_flush_lsn, 0)
            FROM pg_replication_slots WHERE slot_name = $1";
        Ok(db.query(SLOT, &[name]).await?.rows.pop().map(|row| Slot {
            confirmed: row.parse(0).unwrap_or_default(),
            is_lost: row.is_true(1),
            is_usable: row.is_true(2),
            is_active: row.is_true(3),
            retained_bytes: row.parse(4),
            lag_bytes: row.parse(5),
        }))
    }

    /// It is never made anew in silence: a new one would begin after the events that are missing.
    pub async fn expect(db: &mut Connection, name: &str) -> Result<Slot> {
        match Slot::read(db, name).await?.filter(|slot| slot.is_usable) {
            None => Err(Error::diverged(format_args!(
                "the slot {name} is gone: it was dropped, or did not outlive a failover, restore or upgrade"
            ))),
            Some(slot) if slot.is_lost => Err(Error::diverged(format_args!(
                "the slot {name} was invalidated, as when it retains more than max_slot_wal_keep_size"
            ))),
            Some(slot) => Ok(slot),
        }
    }
}

/// Whether this server and user can do logical replication.
pub async fn check_server(db: &mut Connection) -> Result<()> {
    const SERVER: &str = "
        SELECT current_setting('wal_level'), quote_ident(rolname), rolsuper OR rolreplication
            OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'member')),
            strpos(current_setting('synchronous_standby_names'), '*') > 0
        FROM pg_roles WHERE rolname = current_user";
    let facts = db.query(SERVER, &[]).await?.one()?;
    match (facts.string(0), facts.string(1)) {
        (level, _) if level != "logical" => Err(Error::setup(format!(
            "CDC needs wal_level=logical, and it is {level}; run ALTER SYSTEM SET wal_level = logical and restart \
             Postgres (on RDS, set rds.logical_replication), or use --mode poll"
        ))),
        (_, user) if !facts.is_true(2) => {
            Err(Error::setup(format!("CDC needs a user that may replicate; run ALTER ROLE {user} REPLICATION")))
        }
        // The relay would then vouch for commits as if it were a standby, and its own deletes would wait for it.
        _ if facts.is_true(3) => Err(Error::outage(
            "with a * in synchronous_standby_names, Postgres may take the relay for a standby; name the standbys there",
        )),
        _ => Ok(()),
    }
}

/// Whether a slot that could still be read has any insert or message left.
pub async fn holds_events(db: &mut Connection, table: &Table, capture: &Capture) -> Result<bool> {
    const PEEK: &str = "SELECT FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL,
        'proto_version', '1', 'publication_names', quote_ident($2), 'messages', 'true')
        WHERE chr(get_byte(data, 0)) IN ('I', 'M') LIMIT 1";
    let is_sound = Slot::read(db, &capture.slot).await?.is_some_and(|slot| slot.is_usable && !slot.is_lost)
        && membership(db, table, &capture.publication).await?.as_ref() == Ok(&capture.membership);
    Ok(is_sound && db.query(PEEK, &[&capture.slot, &capture.publication]).await?.count > 0)
}

/// What ties the table to the publication, or how it fails to publish every insert whole.
pub async fn membership(db: &mut Connection, table: &Table, publication: &str) -> Result<Result<String, &'static str>> {
    // Version 14 has neither row filters nor column lists, so they are asked for by name.
    const PUBLICATION: &str = "
        SELECT concat_ws('/', p.oid, r.oid, to_regclass(format('%I.%I', $3::text, $4::text))::oid), pubinsert,
            EXISTS (SELECT FROM pg_publication_tables t WHERE (t.pubname, schemaname, tablename) = (p.pubname, $3::text, $4::text)),
            coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL
        FROM pg_publication p LEFT JOIN pg_publication_rel r ON (prpubid, prrelid) = (p.oid, $2::oid) WHERE p.pubname = $1";
    let oid = table.oid_text();
    Ok(match db.query(PUBLICATION, &[publication, &oid, &table.schema, &table.name]).await?.rows.pop() {
        None => Err("does not exist"),
        Some(row) if !row.is_true(1) => Err("does not publish inserts"),
        Some(row) if !row.is_true(2) => {
            Err("does not cover the table (a partitioned one needs publish_via_partition_root)")
        }
        Some(row) if !row.is_true(3) => Err("filters the table's rows or columns"),
        Some(row) => Ok(row.string(0)),
    })
}

pub async fn check_publication(db: &mut Connection, table: &Table, capture: &Capture) -> Result<()> {
    let fault = match membership(db, table, &capture.publication).await? {
        Ok(membership) if membership == capture.membership => return Ok(()),
        Ok(_) => "or the table in it was dropped and made anew",
        Err(fault) => fault,
    };
    Err(Error::diverged(format_args!(
        "the publication {} {fault}, so rows of {} may be missing from the slot {}",
        capture.publication, table.sql, capture.slot
    )))
}
