//! Awaits answers side by side, and writes them in the order of their requests.
//!
//! Any of these futures may be dropped midway, and no byte is lost.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Buf;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::{Budget, Fault, Frame, Reply};

/// With this many requests unanswered, or this many bytes of them, a connection is not read any further.
const AWAITED_MAX: usize = 32;
const AWAITED_BYTES_MAX: usize = 3 << 20;

pub struct Outbox<W, E> {
    stream: W,
    awaited: FuturesOrdered<BoxFuture<'static, Result<Option<Frame>, E>>>,
    request_sizes: VecDeque<usize>,
    /// With its size, since a piece that is half written is still held whole.
    writing: Option<(Frame, usize)>,
    /// Held once the client has let that answer stall.
    unread: Option<OwnedSemaphorePermit>,
    budget: Arc<Budget>,
}

impl<W: AsyncWrite + Unpin, E: Send + 'static> Outbox<W, E> {
    pub fn new(stream: W, budget: Arc<Budget>) -> Self {
        let (awaited, request_sizes) = (FuturesOrdered::new(), VecDeque::new());
        Outbox { stream, awaited, request_sizes, writing: None, unread: None, budget }
    }

    pub fn is_empty(&self) -> bool {
        self.writing.is_none() && self.awaited.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.writing.is_none()
            && self.awaited.len() < AWAITED_MAX
            && self.request_sizes.iter().sum::<usize>() < AWAITED_BYTES_MAX
    }

    /// Gives back the error that is to follow the answer.
    pub fn push(&mut self, reply: Reply<E>, request_size: usize) -> Option<E> {
        let answer = match reply {
            Reply::Nothing => return None,
            Reply::Last(frame, error) => return self.push(Reply::Now(frame), request_size).or(Some(error)),
            Reply::Now(frame) if self.is_empty() => {
                self.writing = Some(sized(frame));
                return None;
            }
            Reply::Now(frame) => ready(Ok(Some(frame))).boxed(),
            Reply::Later(answer) => answer,
        };
        self.awaited.push_back(answer);
        self.request_sizes.push_back(request_size);
        None
    }

    /// Sees the oldest request through.
    pub async fn step(&mut self) -> Result<(), Fault<E>> {
        if self.writing.is_none()
            && let Some(answer) = self.awaited.next().await
        {
            self.request_sizes.pop_front();
            self.writing = answer.map_err(Fault::Session)?.map(sized);
        }
        while let Some((frame, size)) = &mut self.writing {
            let limits = self.budget.limits;
            let patience = if self.unread.is_some() { limits.idle_max } else { limits.stall_max };
            let is_flushing = !frame.has_remaining();
            let write = async {
                if is_flushing { self.stream.flush().await.map(|()| 0) } else { self.stream.write_buf(frame).await }
            };
            match timeout(patience, write).await {
                Ok(Ok(_)) if is_flushing => {
                    frame.on_written.take().into_iter().for_each(|tell| tell());
                    (self.writing, self.unread) = (None, None);
                }
                Ok(Ok(1..)) => {}
                Ok(_) => return Err(Fault::Gone),
                // A consumer that is busy with its last records leaves the next ones unread, and that may take minutes.
                Err(_) if self.unread.is_none() => {
                    let share = self.budget.unread_bytes.clone().try_acquire_many_owned(*size as u32);
                    self.unread = Some(share.map_err(|_| Fault::Unread)?);
                }
                Err(_) => return Err(Fault::Unread),
            }
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<(), Fault<E>> {
        while !self.is_empty() {
            self.step().await?;
        }
        Ok(())
    }

    /// Tells the client that nothing more will come.
    pub async fn shut(&mut self) {
        timeout(self.budget.limits.stall_max, self.stream.shutdown()).await.ok();
    }
}

fn sized(frame: Frame) -> (Frame, usize) {
    let size = frame.remaining();
    (frame, size)
}
