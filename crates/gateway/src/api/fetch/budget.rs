//! The memory that all clients' fetched records may take.
//!
//! Nobody waits for it. As it runs low, brokers are asked for less at a time.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BYTES_MAX: usize = 96 << 20;
/// What any Fetch may ask a broker for, so that every client moves on.
const FLOOR_BYTES: usize = 256 << 10;

pub struct Budget(Arc<Semaphore>);

/// Set aside for one Fetch to a broker.
pub struct Share(Option<OwnedSemaphorePermit>);

struct Charged {
    answer: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget(Arc::new(Semaphore::new(BYTES_MAX)))
    }
}

impl Budget {
    /// No Fetch takes more than a quarter of what is left.
    pub fn take(&self, wanted_bytes: usize) -> Share {
        let bytes = wanted_bytes.min(self.0.available_permits() / 4);
        Share(self.0.clone().try_acquire_many_owned(bytes as u32).ok())
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, OwnedSemaphorePermit::num_permits).max(FLOOR_BYTES)
    }

    /// Keeps as much as `answer` takes for as long as any slice of it is kept, and gives back the rest.
    pub fn charge(self, answer: Bytes) -> Bytes {
        match self.0.and_then(|mut permit| permit.split(answer.len().min(permit.num_permits()))) {
            Some(permit) => Bytes::from_owner(Charged { answer, _permit: permit }),
            None => answer,
        }
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_shrink_to_the_floor_and_return_with_the_last_slice() {
        let budget = Budget::default();
        let shares = Vec::from_iter((0..40).map(|_| budget.take(16 << 20)));
        assert_eq!([shares[0].bytes(), shares[39].bytes()], [16 << 20, FLOOR_BYTES]);
        let slices = Vec::from_iter(shares.into_iter().map(|share| share.charge(vec![0; 100].into()).slice(..1)));
        assert_eq!(budget.0.available_permits(), BYTES_MAX - 4000);
        drop(slices);
        assert_eq!(budget.0.available_permits(), BYTES_MAX);
    }
}
