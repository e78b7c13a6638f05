use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

/// An answer, in pieces that are written without being joined.
pub struct Frame {
    /// None is empty.
    pieces: VecDeque<Bytes>,
    pub(super) on_written: Option<Box<dyn FnOnce() + Send>>,
}

impl Frame {
    /// From what follows the size.
    pub fn parts(parts: Vec<Bytes>) -> Frame {
        let size = parts.iter().map(Bytes::len).sum::<usize>() as u32;
        Frame::of([Bytes::copy_from_slice(&size.to_be_bytes())].into_iter().chain(parts))
    }

    /// `tell` is called when the last byte has left for the client, and never if it does not.
    pub fn on_written(self, tell: impl FnOnce() + Send + 'static) -> Frame {
        Frame { on_written: Some(Box::new(tell)), ..self }
    }

    fn of(pieces: impl IntoIterator<Item = Bytes>) -> Frame {
        Frame { pieces: pieces.into_iter().filter(|piece| !piece.is_empty()).collect(), on_written: None }
    }
}

/// From a frame that begins with its size.
impl From<Bytes> for Frame {
    fn from(frame: Bytes) -> Frame {
        Frame::of([frame])
    }
}

impl Buf for Frame {
    fn remaining(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }

    fn has_remaining(&self) -> bool {
        !self.pieces.is_empty()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        slices.iter_mut().zip(&self.pieces).map(|(slice, piece)| *slice = IoSlice::new(piece)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            if count < piece.len() {
                return piece.advance(count);
            }
            count -= piece.len();
            self.pieces.pop_front();
        }
    }
}
