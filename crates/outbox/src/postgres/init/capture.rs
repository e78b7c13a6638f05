//! The part of setting up that only CDC needs: the publication, the slot, and the rows from before the slot.

use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::Init;
use crate::error::{Error, Result};
use crate::postgres::catalog::Table;
use crate::postgres::slot::{self, Slot};
use crate::postgres::state::{Capture, State};
use crate::rules::{Checkpoint, Lsn, Origin, Position};
use crate::{ErrorKind, ExistingRows, InitOptions, Layout, Mode, SentRows};

impl Init<'_> {
    /// What the options ask for. What they leave open is as in `present`, or else the default.
    pub(super) fn capture(
        &self,
        table: &Table,
        mode: Mode,
        layout: Layout,
        id: &str,
        present: Option<Capture>,
    ) -> Result<Option<Capture>> {
        let InitOptions { slot, publication, adopt, existing_rows, sent_rows, message_prefix, .. } = self.init;
        if mode == Mode::Poll {
            let is_named = [slot, publication, message_prefix].iter().any(|name| name.is_some());
            if is_named || *adopt || *existing_rows == Some(ExistingRows::Skip) || *sent_rows == Some(SentRows::Keep) {
                return Err(Error::setup(
                    "slots, publications, messages, and rows that are skipped or kept need --mode cdc",
                ));
            }
            return Ok(None);
        }
        let is_legal = |name: &String| {
            (1..64).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        if !slot.iter().all(is_legal) {
            return Err(Error::setup("a slot's name is 1 to 63 lower-case letters, digits and _"));
        }
        if *adopt && (slot.is_none() || publication.is_none() || existing_rows.is_some()) {
            return Err(Error::setup("--adopt needs --slot and --publication, and takes no --existing-rows"));
        }
        let default = present.unwrap_or_else(|| Capture {
            slot: own_name(id),
            publication: own_name(id),
            membership: String::new(),
            message_prefix: if table.schema == "public" {
                table.name.clone()
            } else {
                format!("{}.{}", table.schema, table.name)
            },
            keeps_rows: layout == Layout::Debezium,
        });
        Ok(Some(Capture {
            slot: slot.clone().unwrap_or(default.slot),
            publication: publication.clone().unwrap_or(default.publication),
            membership: default.membership,
            message_prefix: message_prefix.clone().unwrap_or(default.message_prefix),
            keeps_rows: sent_rows.map_or(default.keeps_rows, |rows| rows == SentRows::Keep),
        }))
    }

    pub(super) async fn check_slot(&mut self, table: &Table, capture: &Capture, old: Option<&Capture>) -> Result<()> {
        let (name, is_ours) = (&capture.slot, old.is_some_and(|old| old.slot == capture.slot));
        Err(Error::setup(match (Slot::read(self.db, name).await?, self.init.adopt) {
            (Some(slot), true) if slot.is_active => format!("the slot {name} is in use; stop its reader first"),
            (Some(slot), true) if slot.is_usable && !slot.is_lost => return Ok(()),
            (_, true) => format!("this database has no sound pgoutput slot {name} to adopt; check the name"),
            (Some(_), false) if !is_ours => format!("the slot {name} exists; to go on from its position, add --adopt"),
            (_, false) => return self.check_no_rows(table).await,
        }))
    }

    async fn check_no_rows(&mut self, table: &Table) -> Result<()> {
        table.check_rights(self.db, &[(&table.name, &["SELECT"])]).await?;
        if self.init.existing_rows.is_none()
            && self.db.script(&format!("SELECT FROM {} LIMIT 1", table.sql)).await?.count > 0
        {
            return Err(Error::setup(format!(
                "{} has rows, which a new slot would not see; add --existing-rows send, or --existing-rows skip if \
                 Kafka has them",
                table.sql
            )));
        }
        Ok(())
    }

    /// With the publication, if that is the outbox's own.
    pub(super) async fn drop_slot(&mut self, before: &State, old: &Capture) -> Result<()> {
        let (table, own_name) = (&before.table, own_name(&before.id));
        let is_decided = self.init.existing_rows.is_some() || self.init.adopt;
        if !is_decided && slot::holds_events(self.db, table, old).await? {
            return Err(Error::setup(format!(
                "the slot {} holds events that may not have been sent; let a relay send them, or add \
                 --existing-rows send to give up those that have no row",
                old.slot
            )));
        }
        if old.publication == own_name && self.init.publication.as_ref() != Some(&own_name) {
            self.db.script(&format!("DROP PUBLICATION IF EXISTS {}", escape_identifier(&own_name))).await?;
        }
        // A copy of a database names the slot of the original.
        const DROP: &str = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
            WHERE slot_name = $1 AND database = current_database()";
        if self.db.query(DROP, &[&old.slot]).await?.count > 0 {
            self.steps.push(format!("dropped the slot {}", old.slot));
        }
        Ok(())
    }

    /// Before the slot, whose reader must find the publication at every point of its log.
    pub(super) async fn publish(&mut self, table: &Table, name: &str) -> Result<String> {
        let exists = self.db.query("SELECT FROM pg_publication WHERE pubname = $1", &[name]).await?.count > 0;
        if !exists && !self.init.adopt {
            // To publish deletes too would make them fail on a table with no replica identity.
            let options = "WITH (publish = 'insert', publish_via_partition_root = true)";
            let sql = format!("CREATE PUBLICATION {} FOR TABLE {} {options}", escape_identifier(name), table.sql);
            self.db.script(&sql).await.map_err(|error| match error.kind() {
                ErrorKind::Setup => Error::setup(format!(
                    "{error}; as the table's owner, with CREATE on the database, run {sql}, and pass --publication {name}"
                )),
                _ => error,
            })?;
            self.steps.push(format!("created the publication {name}"));
        }
        let membership = slot::membership(self.db, table, name).await?;
        membership.map_err(|fault| Error::setup(format!("the publication {name} {fault}; name another")))
    }

    /// Leaves a transaction open, in which the checkpoint must be stored.
    pub(super) async fn start_slot(&mut self, state: &State, capture: &Capture) -> Result<Checkpoint> {
        let name = escape_literal(&capture.slot);
        let mut resume = if self.init.adopt {
            self.db.script("BEGIN").await?;
            Slot::expect(self.db, &capture.slot).await?.confirmed
        } else {
            // From version 17, a standby can keep a copy of it.
            let is_new = self.db.script("SHOW server_version_num").await?.one()?.parse(0) >= Some(170_000);
            let failover = if is_new { ", failover => true" } else { "" };
            let sql = format!("SELECT lsn FROM pg_create_logical_replication_slot({name}, 'pgoutput'{failover})");
            let lsn = self.db.script(&sql).await?.one()?.parse(0).unwrap_or_default();
            self.steps.push(format!("created the slot {}", capture.slot));
            self.db.script("BEGIN").await.map(|_| lsn)?
        };
        if !self.init.adopt && self.init.existing_rows != Some(ExistingRows::Skip) {
            resume = self.requeue(state).await?.unwrap_or(resume);
        }
        const ORIGIN: &str =
            "SELECT system_identifier, ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int
            FROM pg_control_system()";
        let facts = self.db.script(ORIGIN).await?.one()?;
        let origin =
            Origin { system: facts.string(0), timeline: facts.parse(1).unwrap_or(1), slot: capture.slot.clone() };
        Ok(Checkpoint::Cdc { origin, position: Position { resume, part: None, newest_ms: 0 } })
    }

    /// A row that is here may be from before the slot or after it. So with writers held off, the stream is made to
    /// begin now, and every row is written to it anew. Gives that beginning, if there were rows.
    async fn requeue(&mut self, state: &State) -> Result<Option<Lsn>> {
        let table = &state.table.sql;
        if self.db.script(&format!("SELECT FROM {table} LIMIT 1")).await?.count == 0 {
            return Ok(None);
        }
        state.table.check_rights(self.db, &[(&state.table.name, &["SELECT", "INSERT", "DELETE"])]).await?;
        let sql = format!("LOCK TABLE {table} IN EXCLUSIVE MODE; SELECT pg_current_wal_insert_lsn()");
        let start = self.db.script(&sql).await?.one()?.parse(0);
        let columns = state.table.writable_columns(self.db).await?;
        let columns = Vec::from_iter(columns.iter().map(|(name, _)| escape_identifier(name))).join(", ");
        // A UUID gives no order. The age of a row's transaction is the best that is left.
        let order = if state.layout == Layout::Debezium { "hopline_age DESC, hopline_place" } else { "id" };
        let sql = format!(
            "WITH gone AS (DELETE FROM {table} RETURNING *, age(xmin) AS hopline_age, ctid AS hopline_place)
             INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM gone ORDER BY {order}"
        );
        let count = self.db.script(&sql).await?.count;
        let doubt = if state.layout == Layout::Debezium {
            ", by the age of their transactions, which may not be their order"
        } else {
            ""
        };
        self.steps.push(format!("queued the {count} rows that were in {table}{doubt}"));
        Ok(start)
    }
}

/// Of the slot and the publication, unless others are named.
pub(super) fn own_name(id: &str) -> String {
    format!("hopline_outbox_{id}")
}
