//! Sets an outbox up. It can be cut short anywhere and run again: the outbox counts as set up only once its row has
//! a first checkpoint.

use std::time::Duration;

use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::catalog::Table;
use super::connection::Connection;
use super::slot::{self, Slot};
use super::state::{Capture, FORMAT, HOME, POISON, STATE, State};
use super::{create, poison};
use crate::error::{Error, Result};
use crate::event::Names;
use crate::rules::{Checkpoint, Lsn, Origin, Position, Token};
use crate::{ErrorKind, ExistingRows, InitOptions, Layout, Mode, Options, SentRows};

const TABLES: &str = include_str!("tables.sql");

pub struct Init<'a> {
    pub db: &'a mut Connection,
    pub options: &'a Options,
    pub init: &'a InitOptions,
    /// What was changed, in words.
    pub steps: Vec<String>,
}

impl Init<'_> {
    pub async fn run(&mut self) -> Result<State> {
        // A new slot waits for every open transaction.
        self.db.reader.patience = Duration::from_secs(24 * 3600);
        self.db.script("SELECT pg_advisory_lock(1752133741, 0)").await?;
        let table = self.options.find_table(self.db).await?;
        let state = match State::read(self.db, &table).await? {
            Some(_) if table.oid.is_none() && !self.init.reset => {
                return Err(Error::setup(format!("{} was dropped; to begin anew, add --reset", table.sql)));
            }
            Some(state) if state.first.is_some() && !self.init.reset => return self.confirm(state).await,
            before => self.register(table, before).await?,
        };
        let first = match &state.capture {
            Some(capture) => self.start_slot(&state, capture).await?,
            None => self.db.script("BEGIN").await.map(|_| Checkpoint::Poll { token: Token::random() })?,
        };
        let token = if let Checkpoint::Poll { token } = &first { &token.0 } else { "" };
        let sql = format!(
            "UPDATE {} SET first_checkpoint = $2, done = nullif($3, '') WHERE outbox = $1",
            state.table.beside(STATE)
        );
        self.db.query(&sql, &[&state.table.name, &first.encode(), token]).await?;
        self.db.script("COMMIT").await?;
        self.steps.push(format!("set {} up with --layout {} --mode {}", state.table.sql, state.layout, state.mode()));
        Ok(state)
    }

    async fn confirm(&mut self, mut state: State) -> Result<State> {
        state.check_options(self.options)?;
        if state.capture.is_some()
            && self.capture(&state.table, state.mode(), state.layout, &state.id, state.capture.clone())?
                != state.capture
        {
            return Err(Error::setup(format!("{} is set up otherwise; to change that, add --reset", state.table.sql)));
        }
        if self.init.moved && !state.is_at_home {
            let sql = format!("UPDATE {} SET home = {HOME} WHERE outbox = $1", state.table.beside(STATE));
            self.db.query(&sql, &[&state.table.name]).await?;
            self.steps.push(format!("noted that {} has moved here", state.table.sql));
            state.is_at_home = true;
        }
        state.check_home()?;
        let router = if self.options.router.is_default() { &state.router } else { &self.options.router };
        state.table.check_columns(self.db, state.layout, router).await?;
        if router.to_json() != state.router.to_json() {
            self.hold_off_relays(&state.table).await?;
            let sql = format!("UPDATE {} SET router = $2 WHERE outbox = $1", state.table.beside(STATE));
            self.db.query(&sql, &[&state.table.name, &router.to_json()]).await?;
            self.steps.push(format!("changed the router to {}", router.to_json()));
        }
        if let Some(capture) = &state.capture {
            Slot::expect(self.db, &capture.slot).await?;
            slot::check_publication(self.db, &state.table, capture).await?;
        }
        self.add_function(&state.table, state.layout).await.map(|()| state)
    }

    /// One transaction, for all but the slot.
    async fn register(&mut self, mut table: Table, before: Option<State>) -> Result<State> {
        let layout = self.options.layout.or(before.as_ref().map(|state| state.layout)).unwrap_or(Layout::Hopline);
        let implied = if layout == Layout::Debezium { Some(Mode::Cdc) } else { before.as_ref().map(State::mode) };
        let mode = self.options.mode.or(implied).unwrap_or(Mode::Poll);
        if (layout, mode) == (Layout::Debezium, Mode::Poll) {
            return Err(Error::setup("the debezium layout has no order to poll by; use --mode cdc"));
        }
        self.options.check_router(layout)?;
        let id = format!("{:016x}", rand::random::<u64>());
        let old = before.as_ref().and_then(|state| state.capture.as_ref());
        let kept = before.as_ref().zip(old).map(|(before, old)| {
            let is_ours = old.publication == own_name(&before.id);
            Capture {
                slot: own_name(&id),
                publication: if is_ours { own_name(&id) } else { old.publication.clone() },
                ..old.clone()
            }
        });
        let mut capture = self.capture(&table, mode, layout, &id, kept)?;
        let stored = before.as_ref().filter(|before| before.layout == layout && self.options.router.is_default());
        let router = stored.map_or(&self.options.router, |before| &before.router);
        if capture.is_some() {
            slot::check_server(self.db).await?;
        }
        self.hold_off_relays(&table).await?;
        // An old slot goes, unless it is the one to adopt.
        let old = old.filter(|old| !self.init.adopt || self.init.slot.as_ref() != Some(&old.slot));

        self.db.script("BEGIN").await?;
        if table.oid.is_none() && layout == Layout::Hopline {
            self.check_right_to_create(&table).await?;
            create::table(self.db, &table).await?;
            self.steps.push(format!("created the table {}", table.sql));
            table = Table::find(self.db, &table.sql).await?;
        }
        table.check_columns(self.db, layout, router).await?;
        if capture.as_ref().is_none_or(|capture| !capture.keeps_rows) {
            let id = Names::of(layout, router).row_id.unwrap_or_default();
            table.check_id(self.db, &id, mode == Mode::Poll).await?;
        }
        self.add_function(&table, layout).await?;
        let (state, poison) = (table.beside(STATE), table.beside(POISON));
        if self
            .db
            .query("SELECT to_regclass($1) IS NULL OR to_regclass($2) IS NULL", &[&state, &poison])
            .await?
            .one()?
            .is_true(0)
        {
            self.check_right_to_create(&table).await?;
            let statements = TABLES.split(';').map(|sql| match sql.contains("{state}") {
                true => sql.replace("{state}", &state),
                false => sql.replace("{poison}", &poison),
            });
            self.db.script(&Vec::from_iter(statements).join(";")).await?;
        }
        table.check_rights(self.db, &[(STATE, &["SELECT", "INSERT", "UPDATE", "DELETE"])]).await?;

        if let Some(capture) = &mut capture {
            table.check_streamable(self.db, layout, router).await?;
            self.check_slot(&table, capture, old).await?;
            capture.membership = self.publish(&table, &capture.publication).await?;
        }
        // Last, since a slot stays dropped if the transaction fails.
        if let Some(before) = &before {
            self.forget(before, old).await?;
        }
        let sql = format!(
            "INSERT INTO {state} (outbox, format, id, home, layout, mode, keeps_rows, router, slot, publication, membership, message_prefix)
             VALUES ($1, {FORMAT}, $2, {HOME}, $3, $4, $5, $6, $7, $8, $9, $10)"
        );
        let keeps_rows = capture.as_ref().is_some_and(|capture| capture.keeps_rows).to_string();
        let of_capture = capture
            .as_ref()
            .map(|c| [&c.slot, &c.publication, &c.membership, &c.message_prefix].map(|text| Some(&**text)));
        let common = [&table.name, &id, &layout.to_string(), &mode.to_string(), &keeps_rows, &router.to_json()]
            .map(|text| Some(text.clone()));
        let values = common.iter().map(Option::as_deref).chain(of_capture.unwrap_or_default());
        self.db.query_nullable(&sql, &Vec::from_iter(values)).await?;
        self.db.script("COMMIT").await?;
        State::read(self.db, &table).await?.ok_or_else(|| Error::outage("the outbox's row vanished; run this again"))
    }

    /// What the options ask for. What they leave open is as in `present`, or else the default.
    fn capture(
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

    async fn hold_off_relays(&mut self, table: &Table) -> Result<()> {
        match self.db.script(&format!("SELECT pg_try_advisory_lock({})", table.lock())).await?.one()?.is_true(0) {
            true => Ok(()),
            false => Err(Error::setup(format!("a relay of {} is running; stop every one first", table.sql))),
        }
    }

    async fn check_right_to_create(&mut self, table: &Table) -> Result<()> {
        const RIGHT: &str = "SELECT format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', $1::text, current_user)
            WHERE NOT (has_schema_privilege($1, 'CREATE') AND has_schema_privilege($1, 'USAGE'))";
        match self.db.query(RIGHT, &[&table.schema]).await?.rows.pop() {
            Some(grant) => {
                Err(Error::setup(format!("the Postgres user cannot create tables; run {}", grant.string(0))))
            }
            None => Ok(()),
        }
    }

    async fn add_function(&mut self, table: &Table, layout: Layout) -> Result<()> {
        if layout == Layout::Hopline {
            let name = create::send_function(self.db, table).await?;
            self.steps.extend(name.map(|name| format!("created the function {name}(topic, key, value)")));
        }
        Ok(())
    }

    async fn check_slot(&mut self, table: &Table, capture: &Capture, old: Option<&Capture>) -> Result<()> {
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

    async fn forget(&mut self, before: &State, old: Option<&Capture>) -> Result<()> {
        let (table, own_name) = (&before.table, own_name(&before.id));
        self.db.query(&format!("DELETE FROM {} WHERE outbox = $1", table.beside(STATE)), &[&table.name]).await?;
        poison::take_down(self.db, table).await?;
        if let Some(old) = old {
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
        }
        if before.first.is_some() {
            self.steps.push(format!(
                "left the checkpoint topic {}, which this outbox no longer uses",
                before.checkpoint_topic()
            ));
        }
        Ok(())
    }

    /// Before the slot, whose reader must find the publication at every point of its log.
    async fn publish(&mut self, table: &Table, name: &str) -> Result<String> {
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
    async fn start_slot(&mut self, state: &State, capture: &Capture) -> Result<Checkpoint> {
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
        let columns = poison::writable_columns(self.db, &state.table).await?;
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
fn own_name(id: &str) -> String {
    format!("hopline_outbox_{id}")
}
