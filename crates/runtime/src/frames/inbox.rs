//! Reads requests. Memory grows with the bytes that arrive, never with the size that a request claims.
//!
//! Any of these futures may be dropped midway, and no byte is lost.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Budget, Fault};
use crate::buffers::{self, POOLED_BYTES};

/// A request that fits here with its size is small, and outside the budget.
const HEAD_BYTES: usize = 16 << 10;
/// The most that is charged ahead of the bytes.
const STEP_BYTES_MAX: usize = 1 << 20;
/// So that a client cannot hold on to the budget by sending a byte now and then.
const BYTES_PER_SECOND_MIN: f64 = 32_768.0;

pub struct Inbox<R> {
    stream: R,
    head: BytesMut,
    large: Option<Large>,
    budget: Arc<Budget>,
}

/// A request that is read straight into the buffer that its records are later borrowed from.
struct Large {
    buffer: Buffer,
    filled: usize,
    size: usize,
    /// How far it may be read, and by when.
    allowed: usize,
    deadline: Instant,
    shares: Vec<OwnedSemaphorePermit>,
    is_overdrawn: bool,
}

enum Buffer {
    Heap(Vec<u8>),
    Mapped(buffers::Buffer),
}

impl AsRef<[u8]> for Large {
    fn as_ref(&self) -> &[u8] {
        match &self.buffer {
            Buffer::Heap(bytes) => bytes,
            Buffer::Mapped(bytes) => bytes,
        }
    }
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub fn new(stream: R, budget: Arc<Budget>) -> Self {
        Inbox { stream, head: BytesMut::new(), large: None, budget }
    }

    /// The next request without its size, if it begins within `idle_max`.
    pub async fn next<E>(&mut self, max: usize, idle_max: Duration) -> Result<Bytes, Fault<E>> {
        if self.large.is_none() {
            if self.head.is_empty() {
                timeout(idle_max, self.read()).await.map_err(|_| Fault::Gone)?.map_err(|_| Fault::Gone)?;
            }
            self.fill(4).await?;
            let size = match (&self.head[..]).get_u32() {
                size if size >> 16 == 0x1603 => return Err(Fault::Tls),
                size if size as usize > max => return Err(Fault::Size { size, max }),
                size => size as usize,
            };
            self.fill(HEAD_BYTES.min(4 + size)).await?;
            self.head.advance(4);
            if size <= self.head.len() {
                // A copy, since a part of it that is kept would hold on to the whole buffer.
                return Ok(Bytes::copy_from_slice(&self.head.split_to(size)));
            }
            let large = Large::new(&self.head.split(), size);
            self.large =
                Some(large.inspect_err(|error| tracing::warn!("no memory for a request of {size} bytes: {error}"))?);
        }
        if let Some(large) = &mut self.large {
            large.read(&mut self.stream, &self.budget).await?;
        }
        Ok(self.large.take().map(Bytes::from_owner).unwrap_or_default())
    }

    /// Waits for the first bytes of the next request, after its size. None if the client has gone.
    pub async fn peek(&mut self) -> Option<&[u8]> {
        while self.head.len() < 6 {
            self.read().await.ok()?;
        }
        Some(&self.head[4..])
    }

    async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        while self.head.len() < bytes {
            timeout(self.budget.limits.stall_max, self.read()).await??;
        }
        Ok(())
    }

    async fn read(&mut self) -> io::Result<()> {
        self.head.reserve(HEAD_BYTES.saturating_sub(self.head.len()));
        some(self.stream.read_buf(&mut self.head).await?)
    }
}

impl Large {
    fn new(start: &[u8], size: usize) -> io::Result<Large> {
        let mut buffer = match size < *POOLED_BYTES.start() {
            true => Buffer::Heap(Vec::with_capacity(size)),
            false => Buffer::Mapped(buffers::Buffer::new(size)?),
        };
        match &mut buffer {
            Buffer::Heap(bytes) => bytes.extend_from_slice(start),
            Buffer::Mapped(bytes) => bytes[..start.len()].copy_from_slice(start),
        }
        let (filled, deadline) = (start.len(), Instant::now());
        Ok(Large { buffer, filled, size, allowed: filled, deadline, shares: Vec::new(), is_overdrawn: false })
    }

    async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin), budget: &Budget) -> io::Result<()> {
        while self.filled < self.size {
            if self.filled == self.allowed {
                self.allow_more(budget).await;
            }
            let deadline = self.deadline.min(Instant::now() + budget.limits.stall_max);
            let room = self.filled..self.allowed;
            let count = match &mut self.buffer {
                Buffer::Heap(bytes) => timeout_at(deadline, stream.read_buf(&mut bytes.limit(room.len()))).await??,
                Buffer::Mapped(bytes) => timeout_at(deadline, stream.read(&mut bytes[room])).await??,
            };
            self.filled += count;
            some(count)?;
        }
        Ok(())
    }

    async fn allow_more(&mut self, budget: &Budget) {
        let step = (self.size - self.allowed).min(7 * self.allowed).min(STEP_BYTES_MAX);
        if !self.is_overdrawn {
            let share = tokio::select! {
                biased;
                share = budget.request_bytes.clone().acquire_many_owned(step as u32) => share,
                share = budget.overdraft.clone().acquire_owned() => share.inspect(|_| self.is_overdrawn = true),
            };
            self.shares.extend(share);
        }
        self.allowed += step;
        let time = budget.limits.stall_max + Duration::from_secs_f64(step as f64 / BYTES_PER_SECOND_MIN);
        self.deadline = Instant::now() + time;
    }
}

fn some(count: usize) -> io::Result<()> {
    if count == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}
