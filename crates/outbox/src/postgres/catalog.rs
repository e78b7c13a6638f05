//! Which table is meant, and whether it can serve as an outbox.

use postgres_protocol::escape::escape_identifier;

use super::connection::Connection;
use crate::error::{Error, Result};
use crate::event::{Names, text};
use crate::{Layout, Router};

#[derive(Clone, Debug)]
pub struct Table {
    pub schema: String,
    pub name: String,
    /// Both, quoted where SQL needs that.
    pub sql: String,
    /// `None` if it does not exist.
    pub oid: Option<u32>,
}

impl Table {
    /// Reads the name as SQL does. If there is no such table but one in the very letters given, that one is meant,
    /// since a shell takes quotes away.
    pub async fn find(db: &mut Connection, given: &str) -> Result<Table> {
        const FIND: &str = "
            SELECT n.nspname, coalesce(c.relname, $2), format('%I.%I', n.nspname, coalesce(c.relname, $2)), c.oid
            FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2::text::name
            WHERE n.nspname = $1 OR $1 = '' AND n.nspname = ANY (current_schemas(false))
            ORDER BY c.oid IS NULL, array_position(current_schemas(false), n.nspname) LIMIT 1";
        let [folded, exact] = [true, false].map(|folds| split(given, folds));
        let ((schema, name), exact) = folded.zip(exact).ok_or_else(|| {
            Error::setup(format!("{given:?} is no table name; write TABLE or SCHEMA.TABLE, each of at most 63 bytes"))
        })?;
        let mut found = Vec::new();
        for (schema, name) in [(&schema, &name), (&exact.0, &exact.1), (&exact.0, &name)] {
            found.extend(db.query(FIND, &[schema, name]).await?.rows.pop().map(|row| Table {
                schema: row.string(0),
                name: row.string(1),
                sql: row.string(2),
                oid: row.parse(3),
            }));
        }
        found.into_iter().min_by_key(|table| table.oid.is_none()).ok_or_else(|| match &*schema {
            "" => Error::setup(format!("no schema is on the search path; write the table as SCHEMA.{given}")),
            _ => Error::setup(format!("there is no such schema; run CREATE SCHEMA {}", escape_identifier(&schema))),
        })
    }

    /// A table or function of the same schema.
    pub fn beside(&self, name: &str) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(name))
    }

    /// As a query takes it: 0, which matches nothing, for a table that does not exist.
    pub fn oid_text(&self) -> String {
        self.oid.unwrap_or(0).to_string()
    }

    pub fn missing(&self, layout: Layout) -> Error {
        let columns = match layout {
            Layout::Hopline => {
                return Error::setup(format!(
                    "there is no table {}; run `hopline outbox init`, or pass --table",
                    self.sql
                ));
            }
            Layout::Goharvest => {
                "id bigserial PRIMARY KEY, create_time timestamptz NOT NULL, kafka_topic text NOT NULL, kafka_key text \
                 NOT NULL, kafka_value text, kafka_header_keys text[] NOT NULL, kafka_header_values text[] NOT NULL"
            }
            Layout::Debezium => {
                "id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL, type text, payload jsonb"
            }
        };
        Error::setup(format!("there is no table {0}; pass --table, or run CREATE TABLE {0} ({columns})", self.sql))
    }

    pub async fn check_columns(&self, db: &mut Connection, layout: Layout, router: &Router) -> Result<()> {
        const COLUMNS: &str = "SELECT attname, relkind IN ('r', 'p'), relpersistence = 'p' FROM pg_attribute
            JOIN pg_class c ON c.oid = attrelid WHERE c.oid = $1 AND attnum > 0 AND NOT attisdropped";
        let (table, oid) = (&self.sql, self.oid.ok_or_else(|| self.missing(layout))?);
        let columns = db.query(COLUMNS, &[&oid.to_string()]).await?.rows;
        match columns.first().map(|row| (row.is_true(1), row.is_true(2))) {
            Some((false, _)) => return Err(Error::setup(format!("{table} is not a table; pass --table"))),
            Some((_, false)) => {
                return Err(Error::setup(format!("a crash would empty {table}; run ALTER TABLE {table} SET LOGGED")));
            }
            _ => {}
        }
        let names = Names::of(layout, router);
        let mut required = names.required(router).into_iter();
        match required.find(|name| columns.iter().all(|row| row.text(0) != Some(name))) {
            Some(name) => Err(self.lacks(name, layout)),
            None => Ok(()),
        }
    }

    /// The stream has neither generated columns nor the rows of tables that inherit from this one.
    pub async fn check_streamable(&self, db: &mut Connection, layout: Layout, router: &Router) -> Result<()> {
        const ODD: &str = "SELECT 'has the generated column ' || attname FROM pg_attribute
                WHERE attrelid = $1 AND attgenerated <> '' AND attname = ANY ($2)
            UNION SELECT 'has tables that inherit from it' FROM pg_inherits JOIN pg_class c ON c.oid = inhparent
                WHERE inhparent = $1 AND relkind = 'r'";
        let names = text::to_array(Names::of(layout, router).required(router).into_iter().map(Some));
        match db.query(ODD, &[&self.oid_text(), &names]).await?.rows.pop() {
            Some(odd) => {
                Err(Error::setup(format!("{} {}, which CDC would not see; use --mode poll", self.sql, odd.string(0))))
            }
            None => Ok(()),
        }
    }

    pub fn lacks(&self, column: &str, layout: Layout) -> Error {
        let kind = match (layout, column) {
            (Layout::Debezium, "id") | (_, "event_id") => "uuid NOT NULL DEFAULT gen_random_uuid()",
            (_, "id") => "bigserial UNIQUE",
            (_, "created_at" | "create_time") => "timestamptz NOT NULL DEFAULT now()",
            (_, "key" | "value") => "bytea",
            (_, "headers" | "payload") => "jsonb",
            (_, "partition") => "integer",
            (_, "kafka_header_keys" | "kafka_header_values") => "text[]",
            _ => "text",
        };
        let other = if layout == Layout::Debezium { "--router to name another" } else { "the right --layout" };
        Error::setup(format!(
            "{0} has no column {column}, which the {layout} layout needs; pass {other}, or run \
             ALTER TABLE {0} ADD COLUMN {1} {kind}",
            self.sql,
            escape_identifier(column)
        ))
    }

    /// Rows are deleted by their id, and polling also takes its order from it.
    pub async fn check_id(&self, db: &mut Connection, column: &str, is_polled: bool) -> Result<()> {
        const ID: &str = "
            SELECT atttypid IN (20, 21, 23),
                EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indkey[0] = attnum AND indisunique AND indpred IS NULL),
                (SELECT min(seqrelid::regclass::text) FROM pg_sequence WHERE seqcache > 1 AND seqrelid IN (
                    SELECT objid FROM pg_depend WHERE (refobjid, refobjsubid) = (attrelid, attnum)
                    UNION SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
                        WHERE (adrelid, adnum) = (attrelid, attnum)))
            FROM pg_attribute WHERE attrelid = $1 AND attname = $2";
        let facts = db.query(ID, &[&self.oid_text(), column]).await?.one()?;
        let (table, column) = (&self.sql, escape_identifier(column));
        Err(Error::setup(match facts.text(2) {
            _ if is_polled && !facts.is_true(0) => {
                format!("{column} of {table} is no integer, so it gives no order; use --mode cdc")
            }
            _ if !facts.is_true(1) => {
                format!("{column} of {table} may repeat; run CREATE UNIQUE INDEX ON {table} ({column})")
            }
            Some(sequence) if is_polled => format!(
                "the ids of {table} are cached, and so not drawn in order; run ALTER SEQUENCE {sequence} CACHE 1"
            ),
            _ => return Ok(()),
        }))
    }

    /// Each with whether it is part of the primary key.
    pub async fn writable_columns(&self, db: &mut Connection) -> Result<Vec<(String, bool)>> {
        const COLUMNS: &str = "
            SELECT attname, EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey))
            FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum";
        let rows = db.query(COLUMNS, &[&self.oid_text()]).await?.rows;
        Ok(rows.iter().map(|row| (row.string(0), row.is_true(1))).collect())
    }

    /// `needs` has tables of this schema, each with a privilege.
    pub async fn check_rights(&self, db: &mut Connection, needs: &[(&str, &[&str])]) -> Result<()> {
        const RIGHTS: &str = "
            SELECT format('%I.%I', nspname, relname), quote_ident(current_user), quote_ident(nspname),
                has_schema_privilege(n.oid, 'USAGE'), row_security_active(c.oid),
                (SELECT bool_and(has_table_privilege(c.oid, wanted)) FROM unnest(string_to_array($3, ', ')) wanted)
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
        let mut remedies = Vec::new();
        for (name, privileges) in needs {
            let privileges = privileges.join(", ");
            for facts in db.query(RIGHTS, &[&self.schema, name, &privileges]).await?.rows {
                let [table, user, schema] = [0, 1, 2].map(|index| facts.string(index));
                let lacking = [
                    (!facts.is_true(3), format!("GRANT USAGE ON SCHEMA {schema} TO {user}")),
                    (facts.is_true(4), format!("ALTER TABLE {table} DISABLE ROW LEVEL SECURITY")),
                    (!facts.is_true(5), format!("GRANT {privileges} ON {table} TO {user}")),
                ];
                for (_, remedy) in lacking.into_iter().filter(|(is_lacking, _)| *is_lacking) {
                    if !remedies.contains(&remedy) {
                        remedies.push(remedy);
                    }
                }
            }
        }
        match remedies[..] {
            [] => Ok(()),
            _ => Err(Error::setup(format!("the Postgres user lacks a privilege; run {}", remedies.join("; ")))),
        }
    }
}

/// The schema, which may be empty, and the name.
fn split(text: &str, folds: bool) -> Option<(String, String)> {
    let (mut parts, mut is_quoted) = (vec![String::new()], false);
    let mut characters = text.trim().chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => parts.last_mut()?.push('"'),
            '"' => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(String::new()),
            _ => parts.last_mut()?.push(if folds && !is_quoted { character.to_ascii_lowercase() } else { character }),
        }
    }
    let is_sound = !is_quoted && parts.len() <= 2 && parts.iter().all(|part| (1..64).contains(&part.len()));
    let name = parts.pop().filter(|_| is_sound)?;
    Some((parts.pop().unwrap_or_default(), name))
}
