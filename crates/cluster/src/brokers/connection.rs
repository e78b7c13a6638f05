//! One connection to one broker. It carries frames of any API and version, several at a time.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures_util::FutureExt;
use hopline_wire::{decode_response, encode_request, frame_size, split_response};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::dial::Versions;
use super::{Fault, sasl};
use crate::Address;
use crate::login::{Credentials, Session, Ticket};

pub const CLIENT_ID: &str = "hopline-reader";
pub const IN_FLIGHT_MAX: usize = 64;
/// How long an awaited answer may go without a single byte.
const SILENCE_MAX: Duration = Duration::from_secs(30);

/// A request, with the versions of it that this crate fills in and understands.
pub trait Call: Request {
    const SPOKEN: RangeInclusive<i16>;
}

pub struct Connection {
    peer: Arc<Peer>,
    next_id: AtomicI32,
    outbox: mpsc::Sender<Order>,
    task: AbortHandle,
}

struct Peer {
    address: Address,
    versions: Versions,
}

enum Order {
    Send(Bytes, Awaited),
    LogIn(Arc<Credentials>, Ticket, oneshot::Sender<Result<Session, Fault>>),
}

struct Awaited {
    correlation_id: i32,
    reply: oneshot::Sender<Result<Bytes, Fault>>,
}

impl Connection {
    /// Takes over a stream whose versions are known.
    pub fn start<S>(stream: S, address: Address, versions: Versions) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let (outbox, orders) = mpsc::channel(1);
        let peer = Arc::new(Peer { address, versions });
        let (reader, stream) = tokio::io::split(stream);
        let (sent, awaited) = mpsc::channel(IN_FLIGHT_MAX);
        let (writer, address) = (Writer { stream, sent, peer: peer.clone() }, peer.address.clone());
        let task = tokio::spawn(async move {
            let writing = writer.run(orders);
            tokio::pin!(writing);
            tokio::select! {
                () = &mut writing => {}
                // One last turn, in which a login that waited for the failed answer can say what it means.
                () = read_answers(reader, awaited, &address) => drop(writing.now_or_never()),
            }
        });
        Self { peer, next_id: AtomicI32::new(1), outbox, task: task.abort_handle() }
    }

    /// From now on, the connection also logs in again whenever its session is near its end.
    pub async fn log_in(&self, credentials: Arc<Credentials>, ticket: Ticket) -> Result<Session, Fault> {
        let (reply, answer) = oneshot::channel();
        self.order(Order::LogIn(credentials, ticket, reply), answer).await
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.is_closed()
    }

    /// A controller's listener speaks the protocol too, but serves no topics.
    pub fn is_controller(&self) -> bool {
        !self.peer.versions.contains_key(&(ApiKey::Metadata as i16))
    }

    /// The newest version of `R` that both sides speak.
    pub fn version<R: Call>(&self) -> Result<i16, Fault> {
        self.peer.version::<R>()
    }

    /// Sends `request` in the version that [`Self::version`] gives.
    ///
    /// Dropping this future does no harm: the answer is still read, and thrown away.
    pub async fn call<R: Call>(&self, request: &R) -> Result<R::Response, Fault> {
        let correlation_id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let frame = self.peer.encode(request, correlation_id)?;
        let (reply, answer) = oneshot::channel();
        let answer = self.order(Order::Send(frame, Awaited { correlation_id, reply }), answer).await?;
        self.peer.decode::<R>(answer)
    }

    async fn order<T>(&self, order: Order, answer: oneshot::Receiver<Result<T, Fault>>) -> Result<T, Fault> {
        self.outbox.send(order).await.map_err(|_| self.peer.hung_up())?;
        answer.await.map_err(|_| self.peer.hung_up())?
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Peer {
    fn version<R: Call>(&self) -> Result<i16, Fault> {
        let common = self.versions.get(&R::KEY).and_then(|offered| {
            let newest = *offered.end().min(R::SPOKEN.end());
            (offered.contains(&newest) && R::SPOKEN.contains(&newest)).then_some(newest)
        });
        common.ok_or_else(|| {
            let name = ApiKey::try_from(R::KEY).map(|key| format!("{key:?}"));
            Fault::Unsupported(self.address.clone(), name.unwrap_or_default())
        })
    }

    fn encode<R: Call>(&self, request: &R, correlation_id: i32) -> Result<Bytes, Fault> {
        let frame = encode_request(request, self.version::<R>()?, correlation_id, CLIENT_ID);
        frame.map_err(|error| Fault::Wire(self.address.clone(), error))
    }

    fn decode<R: Call>(&self, answer: Bytes) -> Result<R::Response, Fault> {
        let version = self.version::<R>()?;
        let response = split_response::<R>(answer, version).and_then(|(_, body)| decode_response::<R>(body, version));
        response.map_err(|error| Fault::Wire(self.address.clone(), error))
    }

    fn hung_up(&self) -> Fault {
        Fault::HungUp(self.address.clone())
    }
}

/// The sending half. While it carries a login, other requests wait; those in flight are answered as usual.
pub struct Writer<W> {
    stream: W,
    sent: mpsc::Sender<Awaited>,
    peer: Arc<Peer>,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        let mut login: Option<(Arc<Credentials>, Session)> = None;
        while let Some(order) = orders.recv().await {
            match order {
                Order::LogIn(credentials, ticket, reply) => {
                    let result = sasl::log_in(&mut self, &credentials, &ticket).await;
                    login = result.as_ref().ok().map(|session| (credentials, *session));
                    if reply.send(result).is_err() || login.is_none() {
                        return;
                    }
                }
                Order::Send(frame, awaited) => {
                    if let Some((credentials, session)) = &mut login
                        && let Err(fault) = self.renew(credentials, session).await
                    {
                        return drop(awaited.reply.send(Err(fault)));
                    }
                    if self.write(&frame, awaited).await.is_err() {
                        return;
                    }
                }
            }
        }
    }

    async fn renew(&mut self, credentials: &Credentials, session: &mut Session) -> Result<(), Fault> {
        if let Some(at) = session.renewal(Instant::now()) {
            sleep_until(at).await;
            *session = sasl::log_in(self, credentials, &credentials.ticket().await?).await?;
        }
        Ok(())
    }

    pub fn address(&self) -> &Address {
        &self.peer.address
    }

    pub async fn call<R: Call>(&mut self, request: &R) -> Result<R::Response, Fault> {
        let (frame, (reply, answer)) = (self.peer.encode(request, 0)?, oneshot::channel());
        self.write(&frame, Awaited { correlation_id: 0, reply }).await?;
        let answer = answer.await.map_err(|_| self.peer.hung_up())??;
        self.peer.decode::<R>(answer)
    }

    async fn write(&mut self, frame: &[u8], awaited: Awaited) -> Result<(), Fault> {
        self.sent.send(awaited).await.map_err(|_| self.peer.hung_up())?;
        self.stream.write_all(frame).await.map_err(|_| self.peer.hung_up())?;
        self.stream.flush().await.map_err(|_| self.peer.hung_up())
    }
}

/// Brokers answer in the order asked. After any failure the stream's position is unknown.
async fn read_answers(mut reader: impl AsyncRead + Unpin, mut awaited: mpsc::Receiver<Awaited>, address: &Address) {
    while let Some(next) = awaited.recv().await {
        let answer = read_answer(&mut reader, next.correlation_id, address).await;
        let failed = answer.is_err();
        next.reply.send(answer).ok();
        if failed {
            return;
        }
    }
}

async fn read_answer(
    reader: &mut (impl AsyncRead + Unpin),
    correlation_id: i32,
    address: &Address,
) -> Result<Bytes, Fault> {
    let prefix = read_bytes(reader, 4, address).await?;
    let size = frame_size([prefix[0], prefix[1], prefix[2], prefix[3]])
        .map_err(|error| Fault::Wire(address.clone(), error))?;
    let frame = read_bytes(reader, size, address).await?;
    if frame.starts_with(&correlation_id.to_be_bytes()) { Ok(frame) } else { Err(Fault::NotKafka(address.clone())) }
}

/// Reads straight into the buffer that the records are later borrowed from.
async fn read_bytes(reader: &mut (impl AsyncRead + Unpin), size: usize, address: &Address) -> Result<Bytes, Fault> {
    let mut buffer = Vec::with_capacity(size).limit(size);
    while buffer.has_remaining_mut() {
        match timeout(SILENCE_MAX, reader.read_buf(&mut buffer)).await {
            Err(_) => return Err(Fault::Silent(address.clone())),
            Ok(Err(error)) => return Err(Fault::io(address, &error)),
            Ok(Ok(0)) => return Err(Fault::HungUp(address.clone())),
            Ok(Ok(_)) => {}
        }
    }
    Ok(buffer.into_inner().into())
}
