//! The life of one connection.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use tokio::io::{AsyncRead, AsyncWrite, ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::inbox::Inbox;
use super::outbox::Outbox;
use super::{Budget, Fault, Manner, Session, Turn};

/// How long a client that was told of the stop, and neither leaves nor sends, is waited for.
const QUIET_MAX: Duration = Duration::from_millis(500);

pub struct Connection<T, S: Session> {
    inbox: Inbox<ReadHalf<T>>,
    outbox: Outbox<WriteHalf<T>, S::Error>,
    session: S,
    budget: Arc<Budget>,
    drain: Fuse<BoxFuture<'static, ()>>,
    is_shut: bool,
}

impl<T: AsyncRead + AsyncWrite, S: Session> Connection<T, S> {
    pub fn new(stream: T, session: S, budget: Arc<Budget>, mut draining: watch::Receiver<()>) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let (inbox, outbox) = (Inbox::new(reader, budget.clone()), Outbox::new(writer, budget.clone()));
        let drain = async move { draining.changed().await.unwrap_or_default() }.boxed().fuse();
        Connection { inbox, outbox, session, budget, drain, is_shut: false }
    }

    pub async fn run(mut self) -> Fault<S::Error> {
        let Err(fault) = self.serve().await;
        if !matches!(fault, Fault::Gone) {
            self.session.refused();
        }
        fault
    }

    async fn serve(&mut self) -> Result<Infallible, Fault<S::Error>> {
        loop {
            // To close with requests unread would reset the connection, which may destroy the last answers. And
            // those that await no answer would be lost. So only our half is closed, and the rest is still read.
            if self.drain.is_terminated() && !self.is_shut {
                self.outbox.finish().await?;
                self.outbox.shut().await;
                self.is_shut = true;
            }
            if let Some(frame) = self.next_frame().await? {
                self.begin(frame).await?;
            }
        }
    }

    /// None if something else has happened first.
    async fn next_frame(&mut self) -> Result<Option<Bytes>, Fault<S::Error>> {
        let limits = self.budget.limits;
        let max = self.session.frame_bytes_max().unwrap_or(limits.frame_bytes_max);
        let idle_max = if self.is_shut { QUIET_MAX } else { limits.idle_max };
        let (is_owing, has_room) = (!self.outbox.is_empty(), self.outbox.has_room());
        let frame = tokio::select! {
            biased;
            () = &mut self.drain => return Ok(None),
            stepped = self.outbox.step(), if is_owing => return stepped.map(|()| None),
            error = self.session.between() => return Err(Fault::Session(error)),
            frame = self.inbox.next(max, idle_max), if has_room => frame,
        };
        if let Err(Fault::Gone) = frame {
            timeout(limits.linger_max, self.outbox.finish()).await.ok();
        }
        frame.map(Some)
    }

    async fn begin(&mut self, frame: Bytes) -> Result<(), Fault<S::Error>> {
        if S::manner(&frame) != Manner::Overlapping {
            self.outbox.finish().await?;
        }
        let (size, turn) = (frame.len(), Turn { is_unanswerable: self.is_shut, ..Turn::default() });
        if self.drain.is_terminated() {
            turn.hurry();
        }
        let mut answer = pin!(self.session.answer(frame, &turn));
        let (mut has_peeked, mut linger) = (false, pin!(Fuse::terminated()));
        let reply = loop {
            let is_owing = !self.outbox.is_empty();
            tokio::select! {
                biased;
                reply = &mut answer => break reply.map_err(Fault::Session)?,
                stepped = self.outbox.step(), if is_owing => stepped?,
                () = &mut self.drain => turn.hurry(),
                next = self.inbox.peek(), if !has_peeked => {
                    has_peeked = true;
                    if next.is_none() {
                        linger.set(sleep(self.budget.limits.linger_max).fuse());
                    }
                    if next.is_none_or(|next| S::manner(next) != Manner::Patient) {
                        turn.hurry();
                    }
                }
                () = &mut linger => return Err(Fault::Gone),
            }
        };
        match self.outbox.push(reply, size) {
            None => Ok(()),
            Some(error) => self.outbox.finish().await.and(Err(Fault::Session(error))),
        }
    }
}
