//! An outbox's row in `hopline_outbox_state`, which lies in its table's schema. It is a stored format.

use hopline_runtime::text::escape;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Table;
use super::connection::Connection;
use crate::error::{Error, Result};
use crate::event::Row;
use crate::rules::Checkpoint;
use crate::{Layout, Mode, Options, Router, kafka};

pub const FORMAT: u32 = 1;
pub const STATE: &str = "hopline_outbox_state";
pub const POISON: &str = "hopline_outbox_poison";
/// Tells a database from its copies.
pub const HOME: &str = "(SELECT system_identifier || '/' || current_database() FROM pg_control_system())";
/// The first key of a leader's advisory lock: "hopl".
const LOCK_CLASS: i32 = 0x686f_706c;
/// The first key of the lock under which one `init` runs at a time.
pub const INIT_LOCK_CLASS: i32 = LOCK_CLASS + 1;

#[derive(Clone, Debug)]
pub struct State {
    pub table: Table,
    /// Random, so that outboxes never share a name in Kafka.
    pub id: String,
    pub layout: Layout,
    pub router: Router,
    /// `None` when it is polled.
    pub capture: Option<Capture>,
    /// `None` until it is wholly set up.
    pub first: Option<Checkpoint>,
    pub home: String,
    pub is_at_home: bool,
    pub leader: Option<String>,
    pub trouble: Option<String>,
    halt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capture {
    pub slot: String,
    pub publication: String,
    /// Changes if the table is taken out of the publication, even for a moment.
    pub membership: String,
    pub message_prefix: String,
    pub keeps_rows: bool,
}

impl Options {
    pub(crate) async fn find_table(&self, db: &mut Connection) -> Result<Table> {
        let default =
            if self.layout.is_none_or(|layout| layout == Layout::Hopline) { "hopline_outbox" } else { "outbox" };
        Table::find(db, self.table.as_deref().unwrap_or(default)).await
    }
}

impl State {
    /// Of an outbox that is set up, and as the options say.
    pub async fn load(db: &mut Connection, options: &Options) -> Result<State> {
        let table = options.find_table(db).await?;
        if table.oid.is_none() {
            return Err(table.missing(options.layout.unwrap_or(Layout::Hopline)));
        }
        let state = State::read(db, &table).await?.filter(|state| state.first.is_some());
        let state =
            state.ok_or_else(|| Error::setup(format!("{} is not set up; run `hopline outbox init`", table.sql)))?;
        state.check_options(options)?;
        if !options.router.is_default() && options.router.to_json() != state.router.to_json() {
            return Err(Error::setup(format!(
                "{} is set up with the router {}; leave those flags out, or store the new ones with `hopline outbox init`",
                table.sql,
                state.router.to_json()
            )));
        }
        Ok(state)
    }

    pub async fn read(db: &mut Connection, table: &Table) -> Result<Option<State>> {
        const EXISTS: &str = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = $2";
        if db.query(EXISTS, &[&table.schema, STATE]).await?.count == 0 {
            return Ok(None);
        }
        table.check_rights(db, &[(STATE, &["SELECT"])]).await?;
        let sql = format!("SELECT *, home = {HOME} AS is_at_home FROM {} WHERE outbox = $1", table.beside(STATE));
        db.query(&sql, &[&table.name]).await?.rows.first().map(|row| State::of(row, table)).transpose()
    }

    fn of(row: &Row, table: &Table) -> Result<State> {
        let cell = |name: &str| row.text(row.columns.iter().position(|column| column.name == name)?).map(str::to_owned);
        let text = |name: &str| cell(name).unwrap_or_default();
        let damaged = |why: &dyn std::fmt::Display| Error::setup(format!("the row of {} in {STATE} {why}", table.sql));
        if text("format") != FORMAT.to_string() {
            return Err(damaged(&format_args!("has format {}, which needs a newer hopline", escape(&text("format")))));
        }
        let first = cell("first_checkpoint").map(|text| Checkpoint::decode(text.as_bytes())).transpose();
        Ok(State {
            table: table.clone(),
            id: text("id"),
            layout: text("layout").parse().map_err(|_| damaged(&"has a layout that this hopline does not know"))?,
            router: Router::from_json(&text("router"))
                .map_err(|why| damaged(&format_args!("has a bad router: {why}")))?,
            capture: (text("mode") == Mode::Cdc.to_string()).then(|| Capture {
                slot: text("slot"),
                publication: text("publication"),
                membership: text("membership"),
                message_prefix: text("message_prefix"),
                keeps_rows: text("keeps_rows") == "t",
            }),
            first: first.map_err(|why| damaged(&why))?,
            home: text("home"),
            is_at_home: text("is_at_home") == "t",
            leader: cell("leader"),
            trouble: cell("trouble"),
            halt: cell("halt"),
        })
    }

    pub fn check_options(&self, options: &Options) -> Result<()> {
        let (table, layout, mode) = (&self.table.sql, self.layout, self.mode());
        if options.layout.is_some_and(|given| given != layout) || options.mode.is_some_and(|given| given != mode) {
            return Err(Error::setup(format!(
                "{table} is set up with --layout {layout} --mode {mode}; pass those, or switch with \
                 `hopline outbox init --reset`"
            )));
        }
        options.check_router(layout)
    }

    /// Fails after a lasting halt, and in a copy: that would fence the original, and move its checkpoint.
    pub fn check_home(&self) -> Result<()> {
        if let Some(cause) = &self.halt {
            return Err(Error::diverged(cause));
        }
        if self.is_at_home {
            return Ok(());
        }
        Err(Error::diverged(format_args!(
            "{} was set up in another database or server ({}), whose checkpoint is in {}. If this one has taken its \
             place, run `hopline outbox init --moved`; a copy must not share that checkpoint",
            self.table.sql,
            self.home,
            self.checkpoint_topic()
        )))
    }

    pub fn mode(&self) -> Mode {
        if self.capture.is_some() { Mode::Cdc } else { Mode::Poll }
    }

    pub fn keeps_rows(&self) -> bool {
        self.capture.as_ref().is_some_and(|capture| capture.keeps_rows)
    }

    pub fn checkpoint_topic(&self) -> String {
        format!("{}{}", kafka::PREFIX, self.id)
    }
}

impl Table {
    /// The arguments of the advisory lock that a leader holds. It only keeps standbys quiet: safety does not rest on it.
    pub fn lock(&self) -> String {
        let hash = xxh3_64([&*self.schema, &self.name].join("\0").as_bytes());
        format!("{LOCK_CLASS}, {}", hash as i32 & i32::MAX)
    }

    /// A query for the process that holds it.
    pub fn lock_holder(&self) -> String {
        format!(
            "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2
             AND (classid::int8, objid::int8) = ({})
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            self.lock()
        )
    }
}

impl Options {
    pub(crate) fn check_router(&self, layout: Layout) -> Result<()> {
        match layout == Layout::Debezium || self.router.is_default() {
            true => Ok(()),
            false => Err(Error::setup("--router, --key-format and --value-format are for --layout debezium")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Encoding;
    use crate::event::Kind;
    use crate::rules::Lsn;

    #[test]
    fn format_1_of_a_captured_outbox_opens_with_its_slot_and_its_router() {
        let cells: BTreeMap<String, Option<String>> =
            serde_json::from_str(include_str!("../../formats/1/cdc-state.json")).unwrap();
        let row = Row::new(cells.iter().map(|(name, cell)| (&**name, Kind::Text, cell.as_deref().map(str::as_bytes))));
        let table = Table { schema: "public".into(), name: "outbox".into(), sql: "public.outbox".into(), oid: Some(7) };
        let state = State::of(&row, &table).unwrap();
        let capture = Capture {
            slot: "a_slot".into(),
            publication: "a_publication".into(),
            membership: "5/6/7".into(),
            message_prefix: "outbox".into(),
            keeps_rows: true,
        };
        assert_eq!((state.layout, state.capture.as_ref()), (Layout::Debezium, Some(&capture)));
        assert_eq!(state.checkpoint_topic(), "hopline-outbox-0123456789abcdef");
        assert!(matches!(&state.first, Some(Checkpoint::Cdc { position, .. }) if position.resume == Lsn(0xA0)));
        let router = &state.router;
        assert_eq!([router.key_encoding, router.value_encoding], [Encoding::JsonString, Encoding::Raw]);
        assert_eq!(router.topic("order"), "shop.order");
        assert_eq!(Some(router.to_json()), cells["router"]);
    }
}
