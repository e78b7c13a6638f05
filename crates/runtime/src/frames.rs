//! A server for requests that each begin with their size in four bytes, as Kafka's do.
//!
//! A connection's requests are answered one at a time, in order. Whatever a client sends or fails to send costs that
//! connection alone.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

const READ_BYTES: usize = 16 << 10;
const ACCEPT_RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Limits {
    pub frame_bytes_max: usize,
    /// More wait in the kernel's queue.
    pub connections_max: usize,
    /// Between requests.
    pub idle_max: Duration,
    /// Without a byte moving, in the midst of a request or an answer.
    pub stall_max: Duration,
}

/// The state of one connection.
pub trait Session: Send + 'static {
    /// Closes the connection, and is logged.
    type Error: Display + Send;

    /// Takes a request without its size, and gives the answer with its size, if one is awaited.
    ///
    /// It runs at least to its first wait, and is dropped there if the client has gone.
    fn answer(&mut self, frame: Bytes) -> impl Future<Output = Result<Option<Bytes>, Self::Error>> + Send;
}

#[derive(Debug, thiserror::Error)]
enum Fault<E> {
    #[error("it speaks TLS, and this listener is plaintext; set security.protocol=PLAINTEXT")]
    Tls,
    #[error("it announced a request of {size} bytes, and the limit is {max}; is it a Kafka client?")]
    Size { size: u32, max: usize },
    #[error("it stalled in the midst of a request or an answer")]
    Stalled,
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

/// Serves until `stop`. When it returns, every connection is closed and no request is running.
pub async fn serve<S: Session>(
    listener: TcpListener,
    limits: Limits,
    mut session: impl FnMut(SocketAddr) -> S,
    stop: impl Future<Output = ()>,
) {
    let mut stop = pin!(stop);
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = open.join_next() => {}
            accepted = listener.accept(), if open.len() < limits.connections_max => match accepted {
                Ok((stream, peer)) => {
                    stream.set_nodelay(true).ok();
                    let connection = Connection { stream, inbox: BytesMut::new(), limits };
                    open.spawn(connection.run(session(peer), peer));
                }
                Err(error) => {
                    warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY_AFTER).await;
                }
            },
        }
    }
    drop(listener);
    open.shutdown().await;
}

struct Connection<T> {
    stream: T,
    /// Grows with the bytes that arrive, never with the size that a request claims.
    inbox: BytesMut,
    limits: Limits,
}

impl<T: AsyncRead + AsyncWrite + Unpin> Connection<T> {
    async fn run<S: Session>(mut self, mut session: S, peer: SocketAddr) {
        loop {
            match self.exchange(&mut session).await {
                Ok(()) => {}
                Err(Fault::Gone) => return,
                Err(fault) => return warn!("closed the connection from {peer}: {fault}"),
            }
        }
    }

    async fn exchange<S: Session>(&mut self, session: &mut S) -> Result<(), Fault<S::Error>> {
        let frame = self.next_frame().await?;
        let answer = tokio::select! {
            biased;
            answer = session.answer(frame) => answer.map_err(Fault::Session)?,
            () = self.hung_up() => return Err(Fault::Gone),
        };
        let mut answer = answer.unwrap_or_default();
        while answer.has_remaining() {
            if within(self.limits.stall_max, self.stream.write_buf(&mut answer)).await? == 0 {
                return Err(Fault::Gone);
            }
        }
        Ok(within(self.limits.stall_max, self.stream.flush()).await?)
    }

    async fn next_frame<E>(&mut self) -> Result<Bytes, Fault<E>> {
        if self.inbox.is_empty() {
            within(self.limits.idle_max, self.read()).await.map_err(|_| Fault::Gone)?;
        }
        self.fill(4).await?;
        let (size, max) = (self.inbox.get_u32(), self.limits.frame_bytes_max);
        match size.to_be_bytes() {
            [0x16, 0x03, ..] => return Err(Fault::Tls),
            _ if size as usize > max => return Err(Fault::Size { size, max }),
            _ => self.fill(size as usize).await?,
        }
        // A copy of a small request, since a part of it that is kept would hold on to the whole inbox.
        let frame = self.inbox.split_to(size as usize);
        Ok(if frame.len() < READ_BYTES { Bytes::copy_from_slice(&frame) } else { frame.freeze() })
    }

    async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        while self.inbox.len() < bytes {
            within(self.limits.stall_max, self.read()).await?;
        }
        Ok(())
    }

    /// Ends if the client leaves with nothing more to ask.
    async fn hung_up(&mut self) {
        if !self.inbox.is_empty() || self.read().await.is_ok() {
            std::future::pending().await
        }
    }

    async fn read(&mut self) -> io::Result<()> {
        self.inbox.reserve(READ_BYTES);
        match self.stream.read_buf(&mut self.inbox).await? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await?
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;
    use tokio::sync::oneshot;

    use super::*;

    /// Repeats a request, but for three that ask for something else.
    struct Echo;

    impl Session for Echo {
        type Error = &'static str;

        async fn answer(&mut self, frame: Bytes) -> Result<Option<Bytes>, &'static str> {
            match &frame[..] {
                b"quiet" => Ok(None),
                b"refuse" => Err("refused"),
                b"wait" => std::future::pending().await,
                _ => Ok(Some(sized(&frame).into())),
            }
        }
    }

    fn sized(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_be_bytes(), body].concat()
    }

    async fn start(connections_max: usize) -> (SocketAddr, oneshot::Sender<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let (idle_max, stall_max) = (Duration::from_secs(600), Duration::from_millis(500));
        let limits = Limits { frame_bytes_max: 100_000, connections_max, idle_max, stall_max };
        tokio::spawn(serve(listener, limits, |_| Echo, async { stopped.await.unwrap_or(()) }));
        (address, stop)
    }

    /// What comes back before the server closes the connection.
    async fn answers(address: SocketAddr, sent: &[u8]) -> Vec<u8> {
        let (mut stream, mut received) = (TcpStream::connect(address).await.unwrap(), Vec::new());
        stream.write_all(sent).await.unwrap();
        timeout(Duration::from_secs(30), stream.read_to_end(&mut received)).await.unwrap().unwrap();
        received
    }

    #[tokio::test]
    async fn requests_are_answered_in_order_until_one_is_refused() {
        let (address, _stop) = start(10).await;
        let large = vec![7; 100_000];
        let sent = [b"one", &b"quiet"[..], &large, b"", b"refuse"].map(sized).concat();
        assert_eq!(answers(address, &sent).await, [b"one", &large[..], b""].map(sized).concat());
    }

    #[tokio::test]
    async fn a_bad_or_stalled_frame_costs_its_connection() {
        let (address, _stop) = start(1).await;
        for bad in [&b"GET / HTTP/1.1"[..], &[0x16, 3, 1, 0], &100_001_u32.to_be_bytes(), &[0, 0, 0, 9, 1], &[0]] {
            assert_eq!(answers(address, &[&sized(b"hi"), bad].concat()).await, sized(b"hi"));
        }
    }

    #[tokio::test]
    async fn a_client_that_leaves_while_it_waits_frees_its_place() {
        let (address, _stop) = start(1).await;
        TcpStream::connect(address).await.unwrap().write_all(&sized(b"wait")).await.unwrap();
        assert_eq!(answers(address, &[b"hi", &b"refuse"[..]].map(sized).concat()).await, sized(b"hi"));
    }
}
