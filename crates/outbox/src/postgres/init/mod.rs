//! Sets an outbox up. It can be cut short anywhere and run again: the outbox counts as set up only once its row has
//! a first checkpoint.

mod capture;

use std::time::Duration;

use self::capture::own_name;
use super::catalog::Table;
use super::connection::Connection;
use super::slot::{self, Slot};
use super::state::{Capture, FORMAT, HOME, INIT_LOCK_CLASS, POISON, STATE, State};
use super::{create, poison};
use crate::error::{Error, Result};
use crate::event::Names;
use crate::rules::{Checkpoint, Token};
use crate::{InitOptions, Layout, Mode, Options};

const TABLES: &str = include_str!("../tables.sql");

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
        self.db.script(&format!("SELECT pg_advisory_lock({INIT_LOCK_CLASS}, 0)")).await?;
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

    async fn forget(&mut self, before: &State, old: Option<&Capture>) -> Result<()> {
        let table = &before.table;
        self.db.query(&format!("DELETE FROM {} WHERE outbox = $1", table.beside(STATE)), &[&table.name]).await?;
        poison::take_down(self.db, table).await?;
        if let Some(old) = old {
            self.drop_slot(before, old).await?;
        }
        if before.first.is_some() {
            self.steps.push(format!(
                "left the checkpoint topic {}, which this outbox no longer uses",
                before.checkpoint_topic()
            ));
        }
        Ok(())
    }
}
