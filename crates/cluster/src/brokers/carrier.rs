//! The task behind a connection: it writes requests in order, logs in between them, and reads the answers.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures_util::FutureExt;
use hopline_runtime::buffers::{Buffer, POOLED_BYTES};
use hopline_wire::frame_size;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until, timeout};

use super::connection::{Call, IN_FLIGHT_MAX, Peer};
use super::frame::{Failure, Frame, Reply};
use super::{Fault, sasl};
use crate::Address;
use crate::login::{Credentials, Session, Ticket};

/// How long a request or an awaited answer may go without a single byte moving.
const SILENCE_MAX: Duration = Duration::from_secs(30);
/// How long answers that nobody wants are still read. To close with bytes unread resets the connection, and the broker
/// may then lose the requests behind them.
const LINGER_MAX: Duration = Duration::from_secs(5);
/// Small frames take one system call and one TLS record. Larger ones pass these buffers by.
const BUFFER_BYTES: usize = 2 << 10;

pub(super) enum Order {
    /// With no `wait`, no answer is expected.
    Send {
        frame: Frame,
        wait: Option<Duration>,
        reply: Reply,
    },
    LogIn(Arc<Credentials>, Ticket, oneshot::Sender<Result<Session, Fault>>),
}

impl Order {
    pub fn give_up(self, peer: &Peer) {
        if let Self::Send { reply, .. } = self {
            reply.send(Err(peer.failure(false))).ok();
        }
    }
}

struct Awaited {
    correlation_id: [u8; 4],
    wait: Duration,
    reply: Reply,
}

pub(super) async fn run(
    stream: impl AsyncRead + AsyncWrite,
    peer: Arc<Peer>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) {
    let (reader, writer) = tokio::io::split(stream);
    let (sent, mut awaited) = mpsc::channel(IN_FLIGHT_MAX);
    let writer = Writer { stream: BufWriter::with_capacity(BUFFER_BYTES, writer), sent, peer: peer.clone() };
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
    let mut reading = pin!(async {
        let failed = read_answers(&mut reader, &mut awaited, &peer.address).await;
        // Nothing is to be written whose answer would not be read.
        awaited.close();
        failed
    });
    let (is_reading, mut failed) = {
        let mut writing = pin!(writer.run(&mut orders));
        tokio::select! {
            biased;
            () = &mut writing => (true, None),
            mut failed = &mut reading => {
                if let Some((next, fault)) = failed.take_if(|(next, _)| next.correlation_id == LOGIN_ID) {
                    next.reply.send(Err(Failure { fault, maybe_sent: true })).ok();
                }
                // One last turn, in which a login can say what its answer means. A refusal is followed by a hang-up.
                unconstrained(writing).now_or_never();
                (false, failed)
            }
        }
    };
    // Closed first, so that whoever hears of a failure does not try this connection again.
    orders.close();
    while let Some(order) = orders.recv().await {
        order.give_up(&peer);
    }
    if is_reading {
        failed = timeout(LINGER_MAX, reading).await.ok().flatten();
    }
    if let Some((next, fault)) = failed {
        next.reply.send(Err(Failure { fault, maybe_sent: true })).ok();
    }
}

/// From the range that Kafka's clients keep for logins.
const LOGIN_ID: [u8; 4] = i32::MAX.to_be_bytes();

/// The sending half. While it carries a login, other requests wait; those in flight are answered as usual.
pub struct Writer<W> {
    stream: W,
    sent: mpsc::Sender<Awaited>,
    peer: Arc<Peer>,
}

/// A request that has left the queue. Unless it is taken, its sender hears that it was not sent.
struct Unsent<'a>(Option<Reply>, &'a Peer);

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if let Some(reply) = self.0.take() {
            reply.send(Err(self.1.failure(false))).ok();
        }
    }
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    async fn run(mut self, orders: &mut mpsc::UnboundedReceiver<Order>) {
        let peer = self.peer.clone();
        let mut login: Option<(Arc<Credentials>, Session)> = None;
        while let Some(order) = orders.recv().await {
            match order {
                Order::LogIn(credentials, ticket, mut reply) => {
                    let result = tokio::select! {
                        result = sasl::log_in(&mut self, &credentials, &ticket) => result,
                        () = reply.closed() => return,
                    };
                    login = result.as_ref().ok().map(|session| (credentials, *session));
                    if reply.send(result).is_err() || login.is_none() {
                        return;
                    }
                }
                Order::Send { frame, wait, reply } => {
                    let mut unsent = Unsent(Some(reply), &peer);
                    if let Some((credentials, session)) = &mut login
                        && let Err(fault) = self.renew(credentials, session).await
                    {
                        unsent.0.take().map(|reply| reply.send(Err(Failure { fault, maybe_sent: false })));
                        return;
                    }
                    if self.write(frame, wait, unsent).await.is_none() {
                        return;
                    }
                }
            }
        }
    }

    async fn renew(&mut self, credentials: &Credentials, session: &mut Session) -> Result<(), Fault> {
        if session.lifetime.is_some()
            && let Some(at) = session.renewal(Instant::now())
        {
            sleep_until(at).await;
            *session = sasl::log_in(self, credentials, &credentials.ticket().await?).await?;
        }
        Ok(())
    }

    pub fn address(&self) -> &Address {
        &self.peer.address
    }

    pub async fn call<R: Call>(&mut self, request: &R) -> Result<R::Response, Fault> {
        let (peer, (reply, answer)) = (self.peer.clone(), oneshot::channel());
        let version = peer.version::<R>()?;
        let frame = peer.encode(request, version, i32::from_be_bytes(LOGIN_ID))?;
        self.write(frame, Some(Duration::ZERO), Unsent(Some(reply), &peer)).await.ok_or_else(|| peer.hung_up())?;
        let answer = answer.await.map_err(|_| peer.hung_up())?.map_err(|failure| failure.fault)?;
        peer.decode::<R>(answer, version)
    }

    /// None if the connection has failed.
    async fn write(&mut self, mut frame: Frame, wait: Option<Duration>, mut unsent: Unsent<'_>) -> Option<()> {
        let place = self.sent.reserve().await.ok()?;
        let reply = unsent.0.take()?;
        let on_written = match wait {
            Some(wait) => {
                place.send(Awaited { correlation_id: frame.correlation_id(), wait, reply });
                None
            }
            None => Some(reply),
        };
        // A broker reads nothing while it holds an earlier request.
        let patience = SILENCE_MAX.saturating_add(wait.unwrap_or(SILENCE_MAX));
        while frame.has_remaining() {
            timeout(patience, self.stream.write_buf(&mut frame)).await.ok()?.ok().filter(|count| *count > 0)?;
        }
        timeout(patience, self.stream.flush()).await.ok()?.ok()?;
        on_written.map(|reply| reply.send(Ok(Bytes::new())));
        Some(())
    }
}

/// Brokers answer in the order asked. After any failure the stream's position is unknown, so it ends there, and gives
/// the request that failed.
async fn read_answers(
    reader: &mut (impl AsyncBufRead + Unpin),
    awaited: &mut mpsc::Receiver<Awaited>,
    address: &Address,
) -> Option<(Awaited, Fault)> {
    loop {
        let next = tokio::select! {
            biased;
            next = awaited.recv() => next?,
            // With nothing asked, the broker has either hung up or lost its place.
            _ = reader.fill_buf() => awaited.try_recv().ok()?,
        };
        match read_answer(reader, &next, address).await {
            Ok(answer) => drop(next.reply.send(Ok(answer))),
            Err(fault) => return Some((next, fault)),
        }
    }
}

/// Reads straight into the buffer that the records are later borrowed from.
async fn read_answer(reader: &mut (impl AsyncRead + Unpin), next: &Awaited, address: &Address) -> Result<Bytes, Fault> {
    let mut prefix = [0; 4];
    fill(reader, &mut &mut prefix[..], SILENCE_MAX.saturating_add(next.wait), address).await?;
    let size = frame_size(prefix).map_err(|error| Fault::Wire(address.clone(), error))?;
    let whole = prefix.len() + size;
    let frame = if POOLED_BYTES.contains(&whole) {
        let mut frame = Buffer::new(whole).map_err(|error| Fault::io(address, &error))?;
        frame[..4].copy_from_slice(&prefix);
        fill(reader, &mut &mut frame[4..], SILENCE_MAX, address).await?;
        Bytes::from_owner(frame)
    } else {
        let mut frame = Vec::with_capacity(whole);
        frame.extend(prefix);
        fill(reader, &mut (&mut frame).limit(size), SILENCE_MAX, address).await?;
        frame.into()
    };
    if frame[4..].starts_with(&next.correlation_id) { Ok(frame) } else { Err(Fault::NotKafka(address.clone())) }
}

async fn fill(
    reader: &mut (impl AsyncRead + Unpin),
    buffer: &mut impl BufMut,
    patience: Duration,
    address: &Address,
) -> Result<(), Fault> {
    while buffer.has_remaining_mut() {
        match timeout(patience, reader.read_buf(buffer)).await {
            Err(_) => return Err(Fault::Silent(address.clone())),
            Ok(Err(error)) => return Err(Fault::io(address, &error)),
            Ok(Ok(0)) => return Err(Fault::HungUp(address.clone())),
            Ok(Ok(_)) => {}
        }
    }
    Ok(())
}
