//! A request on its way to a broker, and the wait for its answer.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use tokio::sync::oneshot;

use super::Fault;
use super::connection::Handle;

/// A request of any API and version, in pieces that are written without being joined.
#[derive(Clone, Debug)]
pub struct Frame {
    size: [u8; 4],
    size_written: usize,
    first: Bytes,
    /// None is empty, and there are none once `first` is empty.
    rest: VecDeque<Bytes>,
}

impl Frame {
    /// From a frame that begins with its size.
    pub fn sized(frame: Bytes) -> Self {
        Self::bare(frame.slice(frame.len().min(4)..))
    }

    /// From a header and message, with no size before them.
    pub fn bare(frame: Bytes) -> Self {
        Self { size: (frame.len() as u32).to_be_bytes(), size_written: 0, first: frame, rest: VecDeque::new() }
    }

    /// As [`Frame::bare`], from pieces.
    pub fn parts(mut parts: Vec<Bytes>) -> Self {
        parts.retain(|part| !part.is_empty());
        let size = (parts.iter().map(Bytes::len).sum::<usize>() as u32).to_be_bytes();
        let mut rest = VecDeque::from(parts);
        Self { size, size_written: 0, first: rest.pop_front().unwrap_or_default(), rest }
    }

    /// It follows the API key and the version.
    pub(super) fn correlation_id(&self) -> [u8; 4] {
        let mut bytes = self.first.iter().chain(self.rest.iter().flatten()).skip(4);
        std::array::from_fn(|_| bytes.next().copied().unwrap_or_default())
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let head = [&self.size[self.size_written..], &self.first[..]];
        head.into_iter().chain(self.rest.iter().map(|part| &part[..])).filter(|piece| !piece.is_empty())
    }
}

impl Buf for Frame {
    fn remaining(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }

    fn has_remaining(&self) -> bool {
        self.pieces().next().is_some()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        slices.iter_mut().zip(self.pieces()).map(|(slice, piece)| *slice = IoSlice::new(piece)).count()
    }

    fn advance(&mut self, mut count: usize) {
        let of_size = count.min(self.size.len() - self.size_written);
        self.size_written += of_size;
        count -= of_size;
        while count > 0 && count >= self.first.len() && !self.first.is_empty() {
            count -= self.first.len();
            self.first = self.rest.pop_front().unwrap_or_default();
        }
        self.first.advance(count);
    }
}

/// Why a request got no answer. Its connection is closed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{fault}")]
pub struct Failure {
    pub fault: Fault,
    /// False only if not a byte of it left, so that the broker cannot have acted on it.
    pub maybe_sent: bool,
}

pub(super) type Reply = oneshot::Sender<Result<Bytes, Failure>>;

/// Gives the whole frame that the broker answered, size included. Dropping it does not take the request back.
pub struct Answer {
    pub(super) answer: oneshot::Receiver<Result<Bytes, Failure>>,
    /// Keeps the connection open.
    pub(super) handle: std::sync::Arc<Handle>,
}

impl Future for Answer {
    type Output = Result<Bytes, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = Pin::new(&mut self.answer).poll(context);
        answer.map(|answer| answer.unwrap_or_else(|_| Err(self.handle.peer.failure(true))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_out_whole_however_much_each_write_takes() {
        for step in 1..16 {
            let parts = ["", "abcde", "", "f", "ghij"].map(Bytes::from);
            let (mut frame, mut written) = (Frame::parts(parts.to_vec()), Vec::new());
            assert_eq!(&frame.correlation_id(), b"efgh");
            while frame.has_remaining() {
                let mut slices = [IoSlice::new(&[]); 3];
                let count = frame.chunks_vectored(&mut slices);
                let taken: Vec<_> = slices[..count].iter().flat_map(|slice| slice.to_vec()).take(step).collect();
                frame.advance(taken.len());
                written.extend(taken);
            }
            assert_eq!(written, b"\0\0\0\x0aabcdefghij");
        }
    }
}
