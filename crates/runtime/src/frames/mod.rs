//! A server for requests that each begin with their size in four bytes, as Kafka's do.
//!
//! A connection's requests are begun one at a time and answered in order. Whatever a client sends or fails to send
//! costs that connection alone.

mod connection;
mod frame;
mod inbox;
mod outbox;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

use connection::Connection;
pub use frame::Frame;

const ACCEPT_RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Limits {
    pub frame_bytes_max: usize,
    /// More wait in the kernel's queue.
    pub connections_max: usize,
    /// Of all connections' large requests, for as long as any slice of them is kept. One request may go beyond it.
    pub request_bytes_max: usize,
    /// Of all the answers whose clients have stopped reading.
    pub unread_bytes_max: usize,
    /// Between requests, and for a client to take its answer.
    pub idle_max: Duration,
    /// Without a byte moving, in the midst of a request or an answer.
    pub stall_max: Duration,
    /// For a request to finish after its client has gone.
    pub linger_max: Duration,
    /// For the requests under way to finish after the stop.
    pub drain_max: Duration,
}

/// The state of one connection.
pub trait Session: Send + 'static {
    /// Closes the connection.
    type Error: Display + Send + 'static;

    /// Takes a request without its size. It runs at least to its first wait, even if the client has gone.
    fn answer(
        &mut self,
        frame: Bytes,
        turn: &Turn,
    ) -> impl Future<Output = Result<Reply<Self::Error>, Self::Error>> + Send;

    /// Judges a request by its first bytes, of which there are two unless it is shorter.
    fn manner(_start: &[u8]) -> Manner {
        Manner::Alone
    }

    /// A limit for the next request, below that of the server.
    fn frame_bytes_max(&self) -> Option<usize> {
        None
    }

    /// Runs, and is dropped, between requests. If it ends, so does the connection.
    fn between(&mut self) -> impl Future<Output = Self::Error> + Send {
        std::future::pending()
    }

    /// Hears that the connection was closed for a fault, which is logged.
    fn refused(&self) {}
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It begins when all before it are answered, and hurries the one before it.
    Alone,
    /// As `Alone`, but it hurries nothing.
    Patient,
    /// It may begin while earlier answers are awaited.
    Overlapping,
}

pub enum Reply<E> {
    Nothing,
    Now(Frame),
    /// Overlapping requests may begin meanwhile.
    Later(BoxFuture<'static, Result<Option<Frame>, E>>),
    /// The connection closes after this answer.
    Last(Frame, E),
}

/// What a request can learn of its connection while it runs.
#[derive(Default)]
pub struct Turn {
    is_hurried: AtomicBool,
    hurry: Notify,
    is_unanswerable: bool,
}

impl Turn {
    /// Ends when another request waits behind this one, the client has gone, or the server is stopping.
    pub async fn hurried(&self) {
        let notified = self.hurry.notified();
        if !self.is_hurried.load(Ordering::Acquire) {
            notified.await;
        }
    }

    /// The server is stopping, and has told the client so. A client sends again what gets no answer, so only a request
    /// that awaits none should still be carried out.
    pub fn is_unanswerable(&self) -> bool {
        self.is_unanswerable
    }

    fn hurry(&self) {
        self.is_hurried.store(true, Ordering::Release);
        self.hurry.notify_waiters();
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault<E> {
    #[error("it speaks TLS, and this listener is plaintext; set security.protocol=PLAINTEXT")]
    Tls,
    #[error("it announced a request of {size} bytes, and the limit is {max}; is it a Kafka client?")]
    Size { size: u32, max: usize },
    #[error("it stalled in the midst of a request")]
    Stalled,
    #[error("it does not read its answers")]
    Unread,
    #[error(transparent)]
    Session(E),
    /// Clients come and go, which is not worth a line.
    #[error("it left")]
    Gone,
}

impl<E> From<io::Error> for Fault<E> {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::TimedOut { Fault::Stalled } else { Fault::Gone }
    }
}

/// The limits, and what is left of those that all connections share.
struct Budget {
    limits: Limits,
    request_bytes: Arc<Semaphore>,
    /// Lets one request finish when the rest is spent. Otherwise many could each hold a part, and wait for more.
    overdraft: Arc<Semaphore>,
    unread_bytes: Arc<Semaphore>,
}

/// Serves until `stop`, and drains. When it returns, every connection is closed and no request is running.
///
/// What `open` gives runs in the connection's own task, so it may shake hands at its leisure. It fails with no error
/// if the client has merely left.
pub async fn serve<S, T, O>(
    listener: TcpListener,
    limits: Limits,
    mut open: impl FnMut(TcpStream, SocketAddr) -> O,
    stop: impl Future<Output = ()>,
) where
    S: Session,
    T: AsyncRead + AsyncWrite + Send + 'static,
    O: Future<Output = Result<(T, S), Option<S::Error>>> + Send + 'static,
{
    let pool = |size: usize| Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS)));
    let (request_bytes, unread_bytes) = (pool(limits.request_bytes_max), pool(limits.unread_bytes_max));
    let budget = Arc::new(Budget { limits, request_bytes, overdraft: pool(1), unread_bytes });
    let (drain, draining) = watch::channel(());
    let (mut stop, mut connections) = (pin!(stop), JoinSet::new());
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limits.connections_max => match accepted {
                Ok((stream, peer)) => {
                    stream.set_nodelay(true).ok();
                    let (opening, budget, draining) = (open(stream, peer), budget.clone(), draining.clone());
                    connections.spawn(async move {
                        let fault = match opening.await {
                            Ok((stream, session)) => Connection::new(stream, session, budget, draining).run().await,
                            Err(error) => error.map_or(Fault::Gone, Fault::Session),
                        };
                        if !matches!(fault, Fault::Gone) {
                            warn!("closed the connection from {peer}: {fault}");
                        }
                    });
                }
                Err(error) => {
                    warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY_AFTER).await;
                }
            },
        }
    }
    drop(listener);
    if !limits.drain_max.is_zero() {
        drain.send_replace(());
        timeout(limits.drain_max, async { while connections.join_next().await.is_some() {} }).await.ok();
    }
    connections.shutdown().await;
}
