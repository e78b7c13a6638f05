//! Opens the batches of one request or answer, within limits on memory and work.

use hopline_wire::{Batch, Codec, Scratch};

/// The most that one compressed batch may expand to.
const BATCH_BYTES_MAX: usize = 8 << 20;
/// The most that the batches of one request or answer may expand to.
const TOTAL_BYTES_MAX: usize = 256 << 20;

pub struct Unpacker {
    scratch: Scratch,
    bytes_left: usize,
}

impl Default for Unpacker {
    fn default() -> Unpacker {
        Unpacker { scratch: Scratch::with_limit(BATCH_BYTES_MAX), bytes_left: TOTAL_BYTES_MAX }
    }
}

impl Unpacker {
    /// The batch's records. `None` if it is damaged or over a limit.
    pub fn payload<'a>(&'a mut self, batch: &'a Batch<'_>) -> Option<&'a [u8]> {
        if self.bytes_left == 0 && batch.codec() != Codec::None {
            return None;
        }
        // Or a new checksum would vouch for damaged data.
        batch.verify().ok()?;
        let payload = batch.payload(&mut self.scratch);
        self.bytes_left = self.bytes_left.saturating_sub(payload.map_or(BATCH_BYTES_MAX, <[u8]>::len));
        payload.ok()
    }
}
