//! Opens a connection to a broker step by step, telling the ways of a wrong address or setting apart.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::select_ok;
use hopline_wire::{decode_response, encode_request, split_response};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiVersionsRequest;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Fault;
use super::connection::{CLIENT_ID, Connection};
use crate::login::{Credentials, Replay, Secured, Session, Tls};
use crate::{Address, Login, Settings};

const DIAL_TIME_MAX: Duration = Duration::from_secs(4);
/// Far above any list of versions, and below what text such as `HTTP` reads as.
const VERSIONS_BYTES_MAX: u32 = 1 << 20;

/// The versions that a broker offers, by API key.
pub type Versions = HashMap<i16, RangeInclusive<i16>>;

/// The TLS and the login of every connection to one cluster.
#[derive(Clone)]
pub struct Dialer {
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) credentials: Option<Arc<Credentials>>,
}

/// What one dial found out, as far as it got.
pub struct Steps {
    /// Waiting for a token, which has a limit of its own, moves it.
    pub deadline: Instant,
    pub resolved: Vec<SocketAddr>,
    pub peer: Option<SocketAddr>,
    pub secured: Option<Secured>,
    /// The peer has answered as Kafka does.
    pub is_kafka: bool,
    pub session: Option<Session>,
}

impl Steps {
    pub fn new() -> Self {
        let deadline = Instant::now() + DIAL_TIME_MAX;
        Self { deadline, resolved: Vec::new(), peer: None, secured: None, is_kafka: false, session: None }
    }
}

impl Dialer {
    pub fn new(settings: &Settings) -> Result<Self, Fault> {
        Ok(Self { tls: Tls::new(settings)?.map(Arc::new), credentials: Credentials::new(settings).map(Arc::new) })
    }

    /// The same TLS, with another user's password.
    pub fn with_login(&self, login: Login) -> Self {
        Self { tls: self.tls.clone(), credentials: Some(Arc::new(Credentials::given(login))) }
    }

    /// The same TLS, with a login that someone else wrote.
    pub fn with_replay(&self, replay: Arc<Replay>) -> Self {
        Self { tls: self.tls.clone(), credentials: Some(Arc::new(Credentials::replayed(replay))) }
    }

    /// A connection that is logged in, and how long the broker lets that login last if it sets a limit.
    pub async fn connect(&self, address: &Address) -> Result<(Connection, Option<Duration>), Fault> {
        let mut steps = Steps::new();
        let connection = self.dial(address, &mut steps).await?;
        Ok((connection, steps.session.and_then(|session| session.lifetime)))
    }

    pub(crate) async fn dial(&self, address: &Address, steps: &mut Steps) -> Result<Connection, Fault> {
        let resolved = timeout_at(steps.deadline, resolve(address)).await.ok().flatten();
        steps.resolved = resolved.ok_or_else(|| Fault::Unresolved(address.clone()))?;
        let connected = timeout_at(steps.deadline, connect(&steps.resolved, address)).await;
        let stream = connected.map_err(|_| Fault::Unreachable(address.clone()))??;
        steps.peer = stream.peer_addr().ok();

        let silent = |_| Fault::Silent(address.clone());
        let connection = timeout_at(steps.deadline, self.greet(stream, address, steps)).await.map_err(silent)??;
        steps.is_kafka = true;
        if let Some(credentials) = &self.credentials {
            let asked = Instant::now();
            let ticket = credentials.ticket().await?;
            steps.deadline += asked.elapsed();
            let login = connection.log_in(credentials.clone(), ticket);
            steps.session = Some(timeout_at(steps.deadline, login).await.map_err(silent)??);
        }
        Ok(connection)
    }

    async fn greet(&self, mut stream: TcpStream, address: &Address, steps: &mut Steps) -> Result<Connection, Fault> {
        let Some(tls) = &self.tls else {
            let versions = negotiate(&mut stream, address).await?;
            return Ok(Connection::start(stream, address.clone(), versions));
        };
        let mut stream = match tls.handshake(stream, address).await {
            Err(Fault::TlsCutOff(_)) if is_plain_kafka(&steps.resolved, address).await => {
                return Err(Fault::TlsUnwanted(address.clone()));
            }
            result => result?,
        };
        steps.secured = Some(Secured::of(stream.ssl()));
        let versions = negotiate(&mut stream, address).await.map_err(|fault| tls.after_handshake(address, fault))?;
        Ok(Connection::start(stream, address.clone(), versions))
    }
}

async fn connect(targets: &[SocketAddr], address: &Address) -> Result<TcpStream, Fault> {
    let io = |error| Fault::io(address, &error);
    let (stream, _) = select_ok(targets.iter().map(|to| Box::pin(TcpStream::connect(to)))).await.map_err(io)?;
    stream.set_nodelay(true).map_err(io)?;
    Ok(stream)
}

/// Only to word an error: it sends no credentials, and the connection is not used.
async fn is_plain_kafka(targets: &[SocketAddr], address: &Address) -> bool {
    let Ok(mut stream) = connect(targets, address).await else { return false };
    negotiate(&mut stream, address).await.is_ok()
}

/// At least one address. A look-up cannot be cancelled, so it gets a thread that nothing waits
/// for; the runtime would wait for one of its own when it shuts down.
async fn resolve(address: &Address) -> Option<Vec<SocketAddr>> {
    if let Ok(ip) = address.host.parse() {
        return Some(vec![SocketAddr::new(ip, address.port)]);
    }
    let (reply, answer) = oneshot::channel();
    let name = (address.host.clone(), address.port);
    let look_up = move || reply.send(name.to_socket_addrs().map(Vec::from_iter));
    std::thread::Builder::new().spawn(look_up).ok()?;
    answer.await.ok()?.ok().filter(|found| !found.is_empty())
}

async fn negotiate(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), address: &Address) -> Result<Versions, Fault> {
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

async fn ask_versions(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    address: &Address,
    version: i16,
) -> Result<Bytes, Fault> {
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
