//! Finds the primary among the hosts, and logs in.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use hopline_runtime::Secret;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use super::connection::{Connection, Socket};
use super::conninfo::{Conninfo, Host, SslMode};
use super::{passfile, tls};
use crate::ErrorKind;
use crate::error::{Error, Result};

const VERSION_MIN: u32 = 140_000;
/// The same on every connection, so that both modes print a row alike. Row security would hide rows in silence.
const SETTINGS: &str = "SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = postgres; SET bytea_output = hex; \
    SET extra_float_digits = 1; SET row_security = off; SET jit = off; SET statement_timeout = 0; \
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning; \
    SELECT pg_is_in_recovery(), current_setting('server_version_num')";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Sql,
    Replication,
}

pub async fn connect(info: &Conninfo, purpose: Purpose) -> Result<Connection> {
    let mut errors = Vec::new();
    for host in &info.hosts {
        match connect_to(info, host, purpose).await {
            Ok(connection) => return Ok(connection),
            Err(error) => errors.push(error),
        }
    }
    let message = Vec::from_iter(errors.iter().map(Error::to_string)).join(" | ");
    let may_pass = errors.iter().any(|error| error.kind() == ErrorKind::Outage);
    Err(if may_pass { Error::outage(message) } else { Error::setup(message) })
}

pub async fn connect_to(info: &Conninfo, host: &Host, purpose: Purpose) -> Result<Connection> {
    let connecting = async {
        let (socket, end_point) = open(info, host).await?;
        let mut connection = Connection::new(socket, host.clone());
        let process = log_in(&mut connection, info, purpose, end_point).await?;
        // Before any SET, which a pooler would hand on to the application's sessions.
        if !info.has_session_pooler && connection.script("SELECT pg_backend_pid()").await?.one()?.parse(0) != process {
            return Err(Error::setup(format!(
                "{host} is a connection pooler; connect to Postgres itself, or if it pools whole sessions, add pooler=session"
            )));
        }
        let facts = connection.script(SETTINGS).await?.one()?;
        if facts.parse(1) < Some(VERSION_MIN) {
            return Err(Error::setup(format!("Postgres at {host} is too old; the outbox needs version 14 or later")));
        }
        if facts.is_true(0) {
            return Err(Error::outage(format!("Postgres at {host} is a standby; the outbox needs the primary")));
        }
        Ok(connection)
    };
    timeout(info.connect_timeout, connecting).await.unwrap_or_else(|_| {
        Err(Error::outage(format!("Postgres at {host} does not answer in time; check the address, and any firewall")))
    })
}

/// With the hash of the server's certificate, under TLS.
async fn open(info: &Conninfo, host: &Host) -> Result<(Box<dyn Socket>, Option<Vec<u8>>)> {
    let unreachable = |error: io::Error| {
        Error::outage(format!("cannot connect to Postgres at {host}: {error}; check the address, and that it runs"))
    };
    if host.name.starts_with('/') {
        let stream = UnixStream::connect(format!("{}/.s.PGSQL.{}", host.name, host.port)).await;
        return Ok((Box::new(stream.map_err(unreachable)?), None));
    }
    let mut stream =
        TcpStream::connect((&**host.address.as_ref().unwrap_or(&host.name), host.port)).await.map_err(unreachable)?;
    let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(5)).with_interval(Duration::from_secs(2));
    stream.set_nodelay(true).and(SockRef::from(&stream).set_tcp_keepalive(&keepalive)).map_err(unreachable)?;
    if info.ssl_mode == SslMode::Disable {
        return Ok((Box::new(stream), None));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await.map_err(unreachable)?;
    match stream.read_u8().await.map_err(unreachable)? {
        b'S' => {
            let stream = tls::handshake(info, host, stream).await?;
            let end_point = tls::end_point(&stream);
            Ok((Box::new(stream), end_point))
        }
        b'N' if info.ssl_mode == SslMode::Prefer => Ok((Box::new(stream), None)),
        b'N' => Err(Error::setup(format!("Postgres at {host} has no TLS; set ssl=on there, or sslmode=disable here"))),
        b'E' => Err(Error::outage(format!("Postgres at {host} cannot take a connection now"))),
        _ => Err(Error::setup(format!("{host} answered, but not as Postgres does; check the port"))),
    }
}

/// Gives the process that the server says it is.
async fn log_in(
    connection: &mut Connection,
    info: &Conninfo,
    purpose: Purpose,
    end_point: Option<Vec<u8>>,
) -> Result<Option<i32>> {
    let host = connection.host().clone();
    let refuse = |why: &dyn std::fmt::Display| Error::setup(format!("cannot log in to Postgres at {host}: {why}"));
    let password = || -> Result<Secret> {
        let password = info.password.clone().map_or_else(|| passfile::look_up(info, &host), |given| Ok(Some(given)))?;
        password.ok_or_else(|| refuse(&"it asks for a password; set PGPASSWORD, or put one in the URL or in ~/.pgpass"))
    };
    let parameters = [("user", &*info.user), ("database", &info.database), ("application_name", &info.application)];
    let parameters = parameters
        .into_iter()
        .chain([("client_encoding", "UTF8")])
        .chain(info.options.as_deref().map(|options| ("options", options)))
        .chain((purpose == Purpose::Replication).then_some(("replication", "database")));
    let parameters = Vec::from_iter(parameters);
    connection.send(|out| frontend::startup_message(parameters, out)).await?;

    let (mut scram, mut is_bound, mut process) = (None::<ScramSha256>, false, None);
    loop {
        let message = connection.receive().await?;
        let is_unbound = match message {
            Message::AuthenticationCleartextPassword | Message::AuthenticationMd5Password(_) => true,
            Message::AuthenticationOk => !is_bound,
            _ => false,
        };
        if is_unbound && info.binds_channel == Some(true) {
            return Err(refuse(&"channel_binding=require needs TLS and a SCRAM password"));
        }
        match message {
            Message::AuthenticationOk if scram.is_some() => {
                return Err(refuse(&"it did not prove that it knows the password"));
            }
            Message::AuthenticationOk | Message::ParameterStatus(_) => {}
            Message::BackendKeyData(body) => process = Some(body.process_id()),
            Message::ReadyForQuery(_) => return Ok(process),
            Message::AuthenticationCleartextPassword => {
                let password = password()?;
                connection.send(|out| frontend::password_message(password.expose().as_bytes(), out)).await?;
            }
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(info.user.as_bytes(), password()?.expose().as_bytes(), body.salt());
                connection.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
            }
            Message::AuthenticationSasl(body) => {
                let can_bind = body.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS)).unwrap_or(false);
                let (name, binding) = match end_point.clone().filter(|_| info.binds_channel != Some(false)) {
                    Some(hash) if can_bind => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                    Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                is_bound = name == SCRAM_SHA_256_PLUS;
                let scram = scram.insert(ScramSha256::new(password()?.expose().as_bytes(), binding));
                connection.send(|out| frontend::sasl_initial_response(name, scram.message(), out)).await?;
            }
            Message::AuthenticationSaslContinue(body) if let Some(scram) = &mut scram => {
                scram.update(body.data()).map_err(|error| refuse(&error))?;
                connection.send(|out| frontend::sasl_response(scram.message(), out)).await?;
            }
            Message::AuthenticationSaslFinal(body) if let Some(mut scram) = scram.take() => {
                scram.finish(body.data()).map_err(|error| refuse(&error))?;
            }
            _ => {
                return Err(refuse(&"it asks for a kind of login that hopline lacks; use a password or a certificate"));
            }
        }
    }
}
