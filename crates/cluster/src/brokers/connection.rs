//! One connection to one broker. It carries frames of any API and version, several at a time.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hopline_wire::{decode_response, encode_request, split_response};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};

use super::Fault;
use super::carrier::{self, Order};
use super::dial::Versions;
use super::frame::{Answer, Failure, Frame};
use crate::Address;
use crate::login::{Credentials, Session, Ticket};

pub const CLIENT_ID: &str = "hopline-reader";
pub const IN_FLIGHT_MAX: usize = 64;

/// A request, with the versions of it that this crate fills in and understands.
pub trait Call: Request {
    const SPOKEN: RangeInclusive<i16>;
}

/// When it is dropped, what was queued is still written, and each [`Answer`] that is kept still comes.
pub struct Connection {
    handle: Arc<Handle>,
    next_id: AtomicI32,
}

pub(super) struct Handle {
    pub peer: Arc<Peer>,
    outbox: mpsc::UnboundedSender<Order>,
}

pub(super) struct Peer {
    pub address: Address,
    versions: Versions,
}

impl Connection {
    /// Takes over a stream whose versions are known.
    pub(crate) fn start<S>(stream: S, address: Address, versions: Versions) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let (outbox, orders) = mpsc::unbounded_channel();
        let peer = Arc::new(Peer { address, versions });
        tokio::spawn(carrier::run(stream, peer.clone(), orders));
        Self { handle: Arc::new(Handle { peer, outbox }), next_id: AtomicI32::new(1) }
    }

    /// From now on, the connection also logs in again whenever its session is near its end.
    pub(crate) async fn log_in(&self, credentials: Arc<Credentials>, ticket: Ticket) -> Result<Session, Fault> {
        let (reply, answer) = oneshot::channel();
        self.order(Order::LogIn(credentials, ticket, reply));
        answer.await.map_err(|_| self.handle.peer.hung_up())?
    }

    pub fn address(&self) -> &Address {
        &self.handle.peer.address
    }

    pub fn versions(&self) -> &Versions {
        &self.handle.peer.versions
    }

    /// A broker that hangs up is noticed at once, whether or not an answer is awaited.
    pub fn is_closed(&self) -> bool {
        self.handle.outbox.is_closed()
    }

    pub async fn closed(&self) {
        self.handle.outbox.closed().await;
    }

    /// Queues a request behind those sent before. The caller bounds how much it queues.
    ///
    /// The broker may hold it for `wait` before its silence counts. Answers are matched by their order, so the
    /// correlation id may be anything, and comes back as it went.
    pub fn send(&self, frame: Frame, wait: Duration) -> Answer {
        self.queue(frame, Some(wait))
    }

    /// As [`Self::send`], for a request that a broker does not answer. It gives no bytes, once the request is written.
    pub fn send_unanswered(&self, frame: Frame) -> Answer {
        self.queue(frame, None)
    }

    /// Sends a request of our own in the version given.
    ///
    /// Dropping this future does no harm: the answer is still read, and thrown away.
    pub async fn ask<R: Request>(&self, request: &R, version: i16) -> Result<R::Response, Fault> {
        let peer = &self.handle.peer;
        let frame = peer.encode(request, version, self.next_id.fetch_add(1, Ordering::Relaxed))?;
        let answer = self.send(frame, Duration::ZERO).await.map_err(|failure| failure.fault)?;
        peer.decode::<R>(answer, version)
    }

    /// A controller's listener speaks the protocol too, but serves no topics.
    pub(crate) fn is_controller(&self) -> bool {
        !self.versions().contains_key(&(ApiKey::Metadata as i16))
    }

    /// The newest version of `R` that both sides speak.
    pub(crate) fn version<R: Call>(&self) -> Result<i16, Fault> {
        self.handle.peer.version::<R>()
    }

    /// Sends `request` in the version that [`Self::version`] gives.
    pub(crate) async fn call<R: Call>(&self, request: &R) -> Result<R::Response, Fault> {
        self.ask(request, self.version::<R>()?).await
    }

    fn queue(&self, frame: Frame, wait: Option<Duration>) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.order(Order::Send { frame, wait, reply });
        Answer { answer, handle: self.handle.clone() }
    }

    fn order(&self, order: Order) {
        if let Err(mpsc::error::SendError(order)) = self.handle.outbox.send(order) {
            order.give_up(&self.handle.peer);
        }
    }
}

impl Peer {
    pub fn version<R: Call>(&self) -> Result<i16, Fault> {
        let common = self.versions.get(&R::KEY).and_then(|offered| {
            let newest = *offered.end().min(R::SPOKEN.end());
            (offered.contains(&newest) && R::SPOKEN.contains(&newest)).then_some(newest)
        });
        common.ok_or_else(|| {
            let name = ApiKey::try_from(R::KEY).map(|key| format!("{key:?}"));
            Fault::Unsupported(self.address.clone(), name.unwrap_or_default())
        })
    }

    pub fn encode<R: Request>(&self, request: &R, version: i16, correlation_id: i32) -> Result<Frame, Fault> {
        let frame = encode_request(request, version, correlation_id, CLIENT_ID);
        frame.map(Frame::sized).map_err(|error| Fault::Wire(self.address.clone(), error))
    }

    pub fn decode<R: Request>(&self, answer: Bytes, version: i16) -> Result<R::Response, Fault> {
        let response = split_response::<R>(answer.slice(4..), version);
        let response = response.and_then(|(_, body)| decode_response::<R>(body, version));
        response.map_err(|error| Fault::Wire(self.address.clone(), error))
    }

    pub fn hung_up(&self) -> Fault {
        Fault::HungUp(self.address.clone())
    }

    pub fn failure(&self, maybe_sent: bool) -> Failure {
        Failure { fault: self.hung_up(), maybe_sent }
    }
}
