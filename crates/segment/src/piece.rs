//! Runs of whole batches, which any thread can read in any order.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use hopline_wire::{Batch, BatchError, BatchHeader, Scratch, batches};

use crate::log_dir::Segment;
use crate::{Cause, Damage, Partition};

/// The most that a piece holds, unless it is a single larger batch.
pub const PIECE_BYTES: usize = 1 << 20;

/// Adjacent batches of one segment. It keeps no file open, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The offsets that it answers for. Those in none of its batches are gone or damaged, and its
    /// first batch may begin before them, when the log starts inside that batch.
    pub offsets: Range<i64>,
    pub max_timestamp: i64,
    pub bytes: usize,
    pub(crate) origin: Arc<(Partition, Segment)>,
    pub(crate) position: u64,
    /// Its first and last header, by which a file that has been replaced is known.
    pub(crate) ends: Option<(BatchHeader, BatchHeader)>,
}

impl Piece {
    /// Reads its batches into `buffer`, for [`hopline_wire::batches`]. The caller verifies each.
    pub fn read<'a>(&self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Damage> {
        if buffer.len() < self.bytes {
            buffer.resize(self.bytes, 0);
        }
        let bytes = &mut buffer[..self.bytes];
        let (partition, segment) = &*self.origin;
        match self.fill(bytes) {
            Ok(()) => Ok(bytes),
            Err(cause) => Err(partition.damage(self.offsets.start, &segment.path, self.position, cause)),
        }
    }

    fn fill(&self, bytes: &mut [u8]) -> Result<(), Cause> {
        let Some((first, last)) = self.ends else {
            return Ok(());
        };
        let mut file = File::open(&self.origin.1.path)?;
        file.seek(SeekFrom::Start(self.position))?;
        file.read_exact(bytes)?;
        let unchanged = BatchHeader::parse(bytes) == Ok(first)
            && BatchHeader::parse(&bytes[bytes.len() - last.size()..]) == Ok(last);
        if unchanged { Ok(()) } else { Err(Cause::Changed) }
    }

    /// The first of its offsets that is, or for all that can be read may be, as late as `timestamp`.
    pub(crate) fn first_offset_since(&self, timestamp: i64) -> Option<i64> {
        let (mut buffer, mut scratch) = (Vec::new(), Scratch::new());
        let Ok(bytes) = self.read(&mut buffer) else {
            return Some(self.offsets.start);
        };
        let mut search = |batch: &Batch<'_>| -> Result<Option<i64>, BatchError> {
            batch.verify()?;
            for record in batch.records(&mut scratch)? {
                let record = record?;
                if record.timestamp >= timestamp && record.offset >= self.offsets.start {
                    return Ok(Some(record.offset));
                }
            }
            Ok(None)
        };
        batches(bytes).find_map(|batch| match batch {
            Ok(batch) if batch.max_timestamp() < timestamp => None,
            Ok(batch) => search(&batch).unwrap_or(Some(batch.base_offset().max(self.offsets.start))),
            Err(_) => Some(self.offsets.start),
        })
    }
}
