//! Accepts connections and speaks HTTP/1.1 on them, within limits that a slow or idle client cannot stretch.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;

/// More wait in the kernel's queue. Each carries one request at a time.
const CONNECTIONS_MAX: usize = 256;
/// Single sign-on cookies take tens of KiB.
const HEAD_BYTES_MAX: usize = 64 << 10;
/// Also how long a connection may idle between requests.
const HEAD_TIME_MAX: Duration = Duration::from_secs(10);
const WRITE_STALL_MAX: Duration = Duration::from_secs(30);
const CLOSE_TIME_MAX: Duration = Duration::from_secs(2);
const ACCEPT_RETRY_AFTER: Duration = Duration::from_millis(500);

/// Dropping it stops the listener too.
pub struct Accepting {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Accepting {
    pub fn start<A, F>(listener: TcpListener, answer: A) -> Accepting
    where
        A: Fn(Request, IpAddr) -> F + Clone + Send + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let (places, open) = (Arc::new(Semaphore::new(CONNECTIONS_MAX)), GracefulShutdown::new());
            loop {
                let (stream, peer, place) = tokio::select! {
                    accepted = accept(&listener, &places) => accepted,
                    _ = &mut stopped => break,
                };
                let answer = answer.clone();
                let service = service_fn(move |request: Request<_>| {
                    answer(request.map(Body::new), peer).map(Ok::<_, Infallible>)
                });
                let connection = open.watch(protocol().serve_connection(impatient(stream), service));
                // However a connection ends, that is the client's affair.
                tokio::spawn(connection.map(|_| drop(place)));
            }
            drop(listener);
            let _ = timeout(CLOSE_TIME_MAX, open.shutdown()).await;
        });
        Accepting { stop, task }
    }

    pub async fn close(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

async fn accept(listener: &TcpListener, places: &Arc<Semaphore>) -> (TcpStream, IpAddr, OwnedSemaphorePermit) {
    let place = places.clone().acquire_owned().await.expect("the semaphore is never closed");
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => return (stream, peer.ip(), place),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_RETRY_AFTER).await;
            }
        }
    }
}

fn protocol() -> http1::Builder {
    let mut protocol = http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME_MAX).max_buf_size(HEAD_BYTES_MAX);
    protocol
}

fn impatient(stream: TcpStream) -> TokioIo<std::pin::Pin<Box<TimeoutStream<TcpStream>>>> {
    // Only a matter of speed.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_STALL_MAX));
    TokioIo::new(Box::pin(stream))
}
