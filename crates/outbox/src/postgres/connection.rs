//! One connection, for SQL or for replication. `tokio-postgres` lacks the second, so both use its message codec alone.
//!
//! Values go and come as text. After an error, or if a call is dropped, the connection is of no further use.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;

use super::conninfo::Host;
use crate::error::{Error, Result};
use crate::event::{Column, Kind, Row};

const READ_BYTES: usize = 128 << 10;
/// Postgres's own limit.
const MESSAGE_BYTES_MAX: u32 = 1 << 30;
const SILENCE_MAX: Duration = Duration::from_secs(60);
const COPY_BOTH: u8 = b'W';

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Connection {
    pub reader: Reader,
    pub writer: Writer,
}

pub struct Reader {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
    host: Host,
    /// How long no byte may come.
    pub patience: Duration,
}

pub struct Writer {
    socket: WriteHalf<Box<dyn Socket>>,
    host: Host,
}

/// What statements gave.
#[derive(Default)]
pub struct Answer {
    pub rows: Vec<Row>,
    /// How many rows the last one touched.
    pub count: u64,
}

impl Answer {
    pub fn one(mut self) -> Result<Row> {
        self.rows.pop().ok_or_else(|| Error::outage("Postgres gave no row where one was due"))
    }
}

impl Connection {
    pub fn new(socket: Box<dyn Socket>, host: Host) -> Connection {
        let (reading, writing) = tokio::io::split(socket);
        let reader = Reader { socket: reading, buffer: BytesMut::new(), host: host.clone(), patience: SILENCE_MAX };
        Connection { reader, writer: Writer { socket: writing, host } }
    }

    pub fn host(&self) -> &Host {
        &self.reader.host
    }

    /// Statements with no parameters. Gives the rows of them all.
    pub async fn script(&mut self, sql: &str) -> Result<Answer> {
        let mut rows = Vec::new();
        let count = self.stream(sql, |row| rows.push(row)).await?;
        Ok(Answer { rows, count })
    }

    /// As [`Self::script`], for a caller that may not keep every row.
    pub async fn stream(&mut self, sql: &str, take: impl FnMut(Row)) -> Result<u64> {
        self.send(|out| frontend::query(sql, out)).await?;
        self.answer(take).await
    }

    pub async fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Answer> {
        self.query_nullable(sql, &Vec::from_iter(parameters.iter().copied().map(Some))).await
    }

    pub async fn query_nullable(&mut self, sql: &str, parameters: &[Option<&str>]) -> Result<Answer> {
        let value = |value: &Option<&str>, out: &mut BytesMut| {
            out.extend_from_slice(value.unwrap_or_default().as_bytes());
            Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
        };
        self.send(|out| {
            frontend::parse("", sql, [], out)?;
            frontend::bind("", "", [], parameters, value, [], out).map_err(|_| io::Error::other("it is too long"))?;
            frontend::describe(b'P', "", out)?;
            frontend::execute("", 0, out).map(|()| frontend::sync(out))
        })
        .await?;
        let mut rows = Vec::new();
        let count = self.answer(|row| rows.push(row)).await?;
        Ok(Answer { rows, count })
    }

    /// A command after which both sides send copy data.
    pub async fn start_copy(&mut self, command: &str) -> Result<()> {
        self.send(|out| frontend::query(command, out)).await?;
        match self.receive().await? {
            Message::NoData => Ok(()),
            _ => Err(self.reader.garbled()),
        }
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        self.writer.send(write).await
    }

    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            match self.reader.take()? {
                Some(message) => return Ok(message),
                None => drop(self.reader.fill().await?),
            }
        }
    }

    async fn answer(&mut self, mut take: impl FnMut(Row)) -> Result<u64> {
        let (mut columns, mut count): (Arc<[Column]>, _) = (Arc::new([]), 0);
        loop {
            match self.receive().await? {
                Message::RowDescription(body) => {
                    let column = |name: &str, oid| Column { name: name.to_owned(), kind: Kind::of_oid(oid) };
                    let fields = body.fields().map(|field| Ok(column(field.name(), field.type_oid())));
                    columns = fields.collect::<Vec<_>>().map_err(|_| self.reader.garbled())?.into();
                }
                Message::DataRow(body) => {
                    let cells = body.ranges().map(|cell| Ok(cell.map(|at| at.start as u32..at.end as u32)));
                    let cells = cells.iterator().collect::<io::Result<_>>().map_err(|_| self.reader.garbled())?;
                    take(Row { columns: columns.clone(), data: body.buffer_bytes().clone(), cells });
                }
                Message::CommandComplete(body) => {
                    count = body.tag().ok().and_then(|tag| tag.rsplit(' ').next()?.parse().ok()).unwrap_or(0);
                }
                Message::ReadyForQuery(_) => return Ok(count),
                _ => {}
            }
        }
    }
}

impl Writer {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out).map_err(|error| Error::setup(format!("a name or value cannot go to Postgres: {error}")))?;
        let writing = async { self.socket.write_all(&out).await.and(self.socket.flush().await) };
        let written = timeout(SILENCE_MAX, writing).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
        written.map_err(|error| lost(&self.host, &error))
    }
}

impl Reader {
    /// The next message, if it is all here. Errors, and the warnings that matter, become [`Error`]s.
    pub fn take(&mut self) -> Result<Option<Message>> {
        loop {
            let Some(&[tag, a, b, c, d]) = self.buffer.first_chunk() else { return Ok(None) };
            let length = u32::from_be_bytes([a, b, c, d]);
            if length > MESSAGE_BYTES_MAX {
                return Err(self.garbled());
            } else if self.buffer.len() <= length as usize {
                return Ok(None);
            } else if tag == COPY_BOTH {
                // The codec does not know it.
                self.buffer.advance(1 + length as usize);
                return Ok(Some(Message::NoData));
            }
            match Message::parse(&mut self.buffer).map_err(|_| self.garbled())? {
                Some(Message::ErrorResponse(body)) => return Err(Report::read(body.fields()).error(&self.host)),
                Some(Message::NoticeResponse(body)) => Report::read(body.fields()).heed(&self.host)?,
                message => return Ok(message),
            }
        }
    }

    /// Gives how many bytes came. Dropping this call loses nothing.
    pub async fn fill(&mut self) -> Result<usize> {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 8 {
            self.buffer.reserve(READ_BYTES);
        }
        match timeout(self.patience, self.socket.read_buf(&mut self.buffer)).await {
            Ok(Ok(count @ 1..)) => Ok(count),
            Ok(Ok(0)) => Err(lost(&self.host, &"it was closed")),
            Ok(Err(error)) => Err(lost(&self.host, &error)),
            Err(_) => Err(self.silent()),
        }
    }

    pub fn silent(&self) -> Error {
        lost(&self.host, &format!("no answer came in {} s", self.patience.as_secs()))
    }

    pub fn garbled(&self) -> Error {
        Error::outage(format!("{} answered, but not as Postgres does; check the port", self.host))
    }
}

fn lost(host: &Host, why: &dyn std::fmt::Display) -> Error {
    Error::outage(format!("lost the connection to Postgres at {host}: {why}"))
}

/// An error or a notice. Its details are left out, since they may quote a row.
#[derive(Default)]
struct Report {
    code: String,
    message: String,
    /// Where in the server it arose, which unlike the message is not translated.
    routine: String,
}

impl Report {
    fn read(mut fields: ErrorFields<'_>) -> Report {
        let mut report = Report::default();
        while let Ok(Some(field)) = fields.next() {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => report.code = text,
                b'M' => report.message = text,
                b'R' => report.routine = text,
                _ => {}
            }
        }
        report
    }

    fn error(&self, host: &Host) -> Error {
        let text = format!("Postgres at {host}: {}", self.message);
        match (self.code.get(..2).unwrap_or_default(), &*self.code) {
            // The slot's reader finds no publication at some point of the log.
            (_, "42704") if self.routine == "get_publication_oid" => Error::diverged(text),
            // It needs log that the server no longer has, or never had.
            (_, "58P01") if self.routine == "WalSndSegmentOpen" => Error::diverged(text),
            (_, "28P01") => Error::setup(text + "; check the user and the password"),
            (_, "28000") => Error::setup(text + "; check the user, sslmode and the server's pg_hba.conf"),
            (_, "3D000") => Error::setup(text + "; check the database's name"),
            ("08" | "25" | "40" | "53" | "55" | "57" | "58" | "XX", _) => Error::outage(text),
            _ => Error::setup(text),
        }
    }

    fn heed(&self, host: &Host) -> Result<()> {
        let text = || format!("Postgres at {host}: {}", self.message);
        match &*self.routine {
            // The commit is reported as done, though no standby has it.
            "SyncRepWaitForLSN" => Err(Error::outage(text())),
            // From version 18, the reader goes on without the missing publication's rows.
            "LoadPublications" => Err(Error::diverged(text())),
            _ => Ok(()),
        }
    }
}
