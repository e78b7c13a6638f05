//! Opens a stream to a broker and learns its versions, telling the ways of a wrong address apart.
//!
//! This is the only place that knows the stream is plain TCP, and that there is no login.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;

use bytes::Bytes;
use futures_util::future::select_ok;
use hopline_wire::{decode_response, encode_request, split_response};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiVersionsRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Fault;
use super::connection::{CLIENT_ID, Connection};
use crate::Address;

/// Far above any list of versions, and below what text such as `HTTP` reads as.
const VERSIONS_BYTES_MAX: u32 = 1 << 20;

/// The versions that a broker offers, by API key.
pub type Versions = HashMap<i16, RangeInclusive<i16>>;

pub async fn dial(address: &Address, deadline: Instant) -> Result<Connection, Fault> {
    let targets = timeout_at(deadline, resolve(address)).await.ok().flatten();
    let targets = targets.ok_or_else(|| Fault::Unresolved(address.clone()))?;
    let attempts = targets.into_iter().map(|to| Box::pin(TcpStream::connect(to)));
    let (mut stream, _) = timeout_at(deadline, select_ok(attempts))
        .await
        .map_err(|_| Fault::Unreachable(address.clone()))?
        .map_err(|error| Fault::io(address, &error))?;
    stream.set_nodelay(true).map_err(|error| Fault::io(address, &error))?;
    let versions =
        timeout_at(deadline, negotiate(&mut stream, address)).await.map_err(|_| Fault::Silent(address.clone()))??;
    Ok(Connection::start(stream, address.clone(), versions))
}

/// At least one address. A look-up cannot be cancelled, so it gets a thread that nothing waits
/// for; the runtime would wait for one of its own when it shuts down.
async fn resolve(address: &Address) -> Option<Vec<SocketAddr>> {
    let (reply, answer) = oneshot::channel();
    let name = (address.host.clone(), address.port);
    let look_up = move || reply.send(name.to_socket_addrs().map(Vec::from_iter));
    std::thread::Builder::new().spawn(look_up).ok()?;
    answer.await.ok()?.ok().filter(|found| !found.is_empty())
}

async fn negotiate(stream: &mut TcpStream, address: &Address) -> Result<Versions, Fault> {
    let mut version = 3;
    let mut body = ask_versions(stream, address, version).await?;
    if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes()) {
        version = 0;
        body = ask_versions(stream, address, version).await?;
    }
    let answer = decode_response::<ApiVersionsRequest>(body, version).map_err(|_| Fault::NotKafka(address.clone()))?;
    Fault::check(answer.error_code)?;
    let offered = answer.api_keys.iter();
    Ok(offered.map(|api| (api.api_key, api.min_version..=api.max_version)).collect())
}

async fn ask_versions(stream: &mut TcpStream, address: &Address, version: i16) -> Result<Bytes, Fault> {
    let io = |error| Fault::io(address, &error);
    let request = ApiVersionsRequest::default()
        .with_client_software_name("hopline".into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into());
    let frame = encode_request(&request, version, 0, CLIENT_ID).map_err(|error| Fault::Wire(address.clone(), error))?;
    stream.write_all(&frame).await.map_err(io)?;

    let size = stream.read_u32().await.map_err(io)?;
    // A TLS alert or handshake record, of any version.
    if let [0x15 | 0x16, 0x03, ..] = size.to_be_bytes() {
        return Err(Fault::TlsExpected(address.clone()));
    }
    if size > VERSIONS_BYTES_MAX {
        return Err(Fault::NotKafka(address.clone()));
    }
    let mut frame = vec![0; size as usize];
    stream.read_exact(&mut frame).await.map_err(io)?;
    match split_response::<ApiVersionsRequest>(frame.into(), version) {
        Ok((0, body)) => Ok(body),
        _ => Err(Fault::NotKafka(address.clone())),
    }
}
