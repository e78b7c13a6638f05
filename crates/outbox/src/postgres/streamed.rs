//! The replication slot, as CDC uses it.

use std::collections::BTreeSet;
use std::time::Duration;

use hopline_runtime::clock_ms;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::CopyData;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use super::connection::{Connection, Reader, Writer};
use super::conninfo::Conninfo;
use super::dial::{self, Purpose};
use super::lease::{SILENCE, Session};
use super::pgoutput::{self, Item, Parser};
use super::runs;
use super::slot::{self, Slot};
use super::state::Capture;
use crate::error::{Error, Result};
use crate::event::{Decoder, Event, Source, text};
use crate::rules::cdc::{Input, Stream};
use crate::rules::history::History;
use crate::rules::{Change, Checkpoint, Lsn};

const TICK: Duration = Duration::from_millis(500);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// When the stream is this far behind the clock, full batches matter more than a moment's delay.
const BEHIND_MS: i64 = 1000;
const READ_BYTES_MIN: usize = 16 << 10;
const NAP: Duration = Duration::from_millis(2);
const LINGER: Duration = Duration::from_millis(5);

pub struct Streamed<'a> {
    session: &'a Session<'a>,
    capture: &'a Capture,
    /// Until the stream begins.
    connection: Option<Connection>,
    reader: Option<Reader>,
    /// Its task goes on telling the server while the leader waits for Kafka.
    reported: watch::Sender<Lsn>,
    reporter: JoinSet<()>,
    parser: Parser,
    decoder: Decoder,
    id_column: String,
    /// Of the latest event.
    source: Source,
    next_tick: Instant,
    heard: Instant,
    read_bytes: usize,
    has_warned: bool,
    /// The rows to delete, and their transactions.
    sent_ids: Vec<String>,
    has_integer_ids: bool,
    sent_xids: BTreeSet<u32>,
}

impl<'a> Streamed<'a> {
    pub async fn connect(
        session: &'a Session<'a>,
        capture: &'a Capture,
        info: &Conninfo,
        decoder: Decoder,
        id_column: &str,
    ) -> Result<Streamed<'a>> {
        let host = session.db().await.host().clone();
        let mut connection = dial::connect_to(info, &host, Purpose::Replication).await?;
        connection.script(&format!("SET wal_sender_timeout = {SILENCE}; SET idle_session_timeout = 0")).await?;
        Ok(Streamed {
            session,
            capture,
            connection: Some(connection),
            reader: None,
            reported: watch::Sender::default(),
            reporter: JoinSet::new(),
            parser: Parser::new(session.state.table.oid.unwrap_or(0)),
            decoder,
            id_column: escape_identifier(id_column),
            source: Source::default(),
            next_tick: Instant::now(),
            heard: Instant::now(),
            read_bytes: 0,
            has_warned: false,
            sent_ids: Vec::new(),
            has_integer_ids: false,
            sent_xids: BTreeSet::new(),
        })
    }

    /// Lets the last report reach the server.
    pub async fn close(mut self) {
        drop(self.reported);
        self.reporter.join_next().await;
        if let Some(reader) = &mut self.reader {
            while reader.take().is_ok() && timeout(TICK, reader.fill()).await.is_ok_and(|filled| filled.is_ok()) {}
        }
    }

    fn change(&mut self, item: Item) -> Result<Option<Change<Event>>> {
        let state = &self.session.state;
        let mut next = || {
            self.source.number += 1;
            self.source
        };
        Ok(Some(match item {
            Item::Keepalive(lsn) => Change::Keepalive(lsn),
            Item::Begin { commit, time_ms, xid } => {
                self.source = Source { commit, commit_ms: time_ms, xid, number: 0 };
                Change::Begin { commit, time_ms }
            }
            Item::Commit { end } => Change::Commit { end },
            Item::Insert(row) => Change::Event(self.decoder.row(row, Some(next())).map_err(|column| {
                Error::setup(format!(
                    "rows in the slot {} were written when {} had no column {column}; name theirs with --router, or \
                     mend the table and run `hopline outbox init --reset --existing-rows send`",
                    self.capture.slot, state.table.sql
                ))
            })?),
            Item::Message { prefix, .. } if prefix != self.capture.message_prefix => return Ok(None),
            Item::Message { is_transactional: true, content, .. } => {
                Change::Event(self.decoder.message(&content, next()))
            }
            Item::Message { .. } => {
                self.session.metrics.stray_messages.inc();
                if !std::mem::replace(&mut self.has_warned, true) {
                    warn!("a message that is not transactional is not sent; call pg_logical_emit_message(true, …)");
                }
                return Ok(None);
            }
            Item::Other => return Ok(None),
        }))
    }
}

impl Stream<Event> for Streamed<'_> {
    async fn history(&mut self) -> Result<History> {
        let connection = self.connection.as_mut().expect("the stream has not begun");
        let system = connection.script("IDENTIFY_SYSTEM").await?.one()?;
        let timeline = system.parse(1).unwrap_or(1);
        let file = match timeline {
            1 => String::new(),
            _ => connection.script(&format!("TIMELINE_HISTORY {timeline}")).await?.one()?.string(1),
        };
        let fork = |line: &str| {
            let mut words = line.split_whitespace();
            Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
        };
        let forks = file.lines().filter_map(fork).collect();
        Ok(History { system: system.string(0), timeline, end: system.parse(2).unwrap_or_default(), forks })
    }

    async fn open(&mut self) -> Result<Lsn> {
        let (Capture { slot, publication, .. }, state) = (self.capture, &self.session.state);
        // The last leader's reader may take a moment to go.
        for _ in 0..30 {
            if !Slot::expect(&mut *self.session.db().await, slot).await?.is_active {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        // What the slot has from before the outbox began was never sent, so it must not be deleted.
        let start = if let Some(Checkpoint::Cdc { position, .. }) = &state.first { position.resume } else { Lsn(0) };
        let publication = escape_identifier(publication).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{publication}', messages 'true'");
        let mut connection = self.connection.take().expect("the stream has not begun");
        connection
            .start_copy(&format!("START_REPLICATION SLOT {} LOGICAL {start} ({options})", escape_identifier(slot)))
            .await?;
        self.reporter.spawn(keep_reporting(connection.writer, self.reported.subscribe()));
        (self.reader, self.heard) = (Some(connection.reader), Instant::now());

        let mut db = self.session.db().await;
        let confirmed = Slot::expect(&mut db, slot).await?.confirmed;
        self.session.check_lease(&mut db).await.map(|()| confirmed)
    }

    async fn next(&mut self, has_rows: bool) -> Result<Input<Event>> {
        loop {
            let reader = self.reader.as_mut().expect("the stream has begun");
            match reader.take().map_err(|error| error.of_slot(&self.capture.slot))? {
                Some(Message::CopyData(body)) => {
                    let item = self.parser.parse(body.into_bytes()).ok_or_else(|| reader.garbled())?;
                    if let Some(change) = self.change(item)? {
                        return Ok(Input::Change(change));
                    }
                }
                Some(Message::CopyDone | Message::CommandComplete(_)) => {
                    return Err(Error::outage("Postgres is shutting down"));
                }
                Some(_) => {}
                None if self.session.is_stopping() => return Ok(Input::Stop),
                None if Instant::now() >= self.next_tick => {
                    self.next_tick = Instant::now() + TICK;
                    return Ok(Input::Tick);
                }
                None => {
                    let is_behind = clock_ms() - self.source.commit_ms > BEHIND_MS;
                    if is_behind && self.read_bytes < READ_BYTES_MIN && self.source.number > 0 {
                        // To wake a reader for each row costs the server more than the row does.
                        sleep(NAP).await;
                    }
                    let filled = match (has_rows, is_behind) {
                        (false, _) => timeout_at(self.next_tick, reader.fill()).await.ok(),
                        (true, true) => timeout(LINGER, reader.fill()).await.ok(),
                        (true, false) => at_once(reader.fill()).await,
                    };
                    match filled {
                        Some(filled) => (self.read_bytes, self.heard) = (filled?, Instant::now()),
                        None if has_rows => return Ok(Input::Lull),
                        None if self.heard.elapsed() > reader.patience => return Err(reader.silent()),
                        None => {}
                    }
                }
            }
        }
    }

    async fn check_publication(&mut self) -> Result<()> {
        slot::check_publication(&mut *self.session.db().await, &self.session.state.table, self.capture).await
    }

    fn note_sent(&mut self, event: &Event) -> usize {
        if let Some(id) = event.row_id().filter(|_| !self.capture.keeps_rows) {
            self.sent_ids.push(id.to_owned());
            self.has_integer_ids = event.has_integer_id();
            self.sent_xids.extend(event.source.map(|source| source.xid));
        }
        self.sent_ids.len()
    }

    async fn sweep(&mut self) -> Result<()> {
        if self.sent_ids.is_empty() {
            return Ok(());
        }
        let (ids, xids) = (std::mem::take(&mut self.sent_ids), std::mem::take(&mut self.sent_xids));
        let (table, id) = (&self.session.state.table.sql, &self.id_column);
        let numbers: Option<Vec<i64>> = ids.iter().map(|id| id.parse().ok().filter(|_| self.has_integer_ids)).collect();
        let (delete, array) = match numbers {
            Some(numbers) => (format!("DELETE FROM {table} USING {}", runs::join("$1", id)), runs::array(numbers)),
            None => (format!("DELETE FROM {table} WHERE {id} = ANY ($1)"), text::to_array(ids.iter().map(Some))),
        };
        if self.session.db().await.query(&delete, &[&array]).await?.count < ids.len() as u64 {
            // The stream has a transaction before others can see it, as while it waits for a synchronous standby.
            let xids = escape_literal(&text::to_array(xids.iter().map(|xid| Some(xid.to_string()))));
            let running =
                format!("SELECT FROM pg_locks WHERE mode = 'ExclusiveLock' AND transactionid::text = ANY ({xids})");
            while self.session.db().await.script(&running).await?.count > 0 {
                sleep(Duration::from_millis(50)).await;
            }
            self.session.db().await.query(&delete, &[&array]).await?;
        }
        Ok(())
    }

    async fn report(&mut self, lsn: Lsn) -> Result<()> {
        self.reported.send_if_modified(|reported| std::mem::replace(reported, lsn.max(*reported)) < lsn);
        Ok(())
    }
}

/// The result, if it needs no waiting.
async fn at_once<T>(work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = tokio::task::yield_now() => None,
    }
}

/// A failure here is the reader's to find.
async fn keep_reporting(mut writer: Writer, mut reported: watch::Receiver<Lsn>) {
    loop {
        let is_over = timeout(STATUS_INTERVAL, reported.changed()).await.is_ok_and(|changed| changed.is_err());
        let status = pgoutput::status(*reported.borrow_and_update(), clock_ms());
        let sent = writer.send(|out| {
            CopyData::new(&status[..])?.write(out);
            if is_over {
                postgres_protocol::message::frontend::terminate(out);
            }
            Ok(())
        });
        if sent.await.is_err() || is_over {
            return;
        }
    }
}
