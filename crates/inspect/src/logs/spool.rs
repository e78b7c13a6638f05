//! The outcome of each transaction, kept from the first pass for the second. Most of a long list is on disk.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom, Write};

use bytes::{Buf, BufMut};

use super::entry::Head;
use super::ledger::{Transaction, Verdict};

const SLOT_BYTES: usize = 29;
const SLOTS_IN_MEMORY: u64 = if cfg!(test) { 4 } else { 1 << 17 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub first_offset: i64,
    last_offset: i64,
    producer_id: i64,
    pub holder: Option<u32>,
    pub outcome: Verdict,
}

/// Filled in the order of ending, and read in the order of opening.
#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    /// The slots from number `base` on.
    tail: Vec<u8>,
    base: u64,
}

impl Spool {
    pub fn put(&mut self, transaction: &Transaction, holder: Option<u32>) -> io::Result<()> {
        let Some(number) = transaction.number else { return Ok(()) };
        let mut slot = [0; SLOT_BYTES];
        let mut fields = &mut slot[..];
        fields.put_i64(transaction.first_offset.unwrap_or(-1));
        fields.put_i64(transaction.last_offset.unwrap_or(-1));
        fields.put_i64(transaction.producer_id);
        fields.put_u32(holder.unwrap_or(u32::MAX));
        fields.put_u8(transaction.outcome as u8);

        if number >= self.base + SLOTS_IN_MEMORY {
            write_at(&mut self.file, self.base, &self.tail)?;
            self.tail.clear();
            self.base = number;
        }
        let Some(index) = number.checked_sub(self.base) else { return write_at(&mut self.file, number, &slot) };
        let at = index as usize * SLOT_BYTES;
        self.tail.resize(self.tail.len().max(at + SLOT_BYTES), 0);
        self.tail[at..at + SLOT_BYTES].copy_from_slice(&slot);
        Ok(())
    }

    /// Every transaction must have been put.
    pub fn replay(self) -> io::Result<Replay> {
        let tail = Cursor::new(self.tail);
        let slots: Box<dyn Read> = match self.file {
            Some(mut file) => file.rewind().map(|()| Box::new(BufReader::new(file).chain(tail)))?,
            None => Box::new(tail),
        };
        let mut replay = Replay { slots, next: None, begun: HashMap::new() };
        replay.advance().map(|()| replay)
    }
}

fn write_at(file: &mut Option<File>, number: u64, bytes: &[u8]) -> io::Result<()> {
    let mut write = || {
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(number * SLOT_BYTES as u64))?;
        file.write_all(bytes)
    };
    write().map_err(|error: io::Error| {
        io::Error::other(format!("a temporary file failed ({error}); set TMPDIR to a folder with room"))
    })
}

pub struct Replay {
    slots: Box<dyn Read>,
    next: Option<Slot>,
    begun: HashMap<i64, Slot>,
}

impl Replay {
    /// The transaction of the next transactional batch. It goes by offsets, so that batches may have gone meanwhile.
    pub fn of(&mut self, head: &Head) -> io::Result<Option<Slot>> {
        while let Some(slot) = self.next.filter(|slot| slot.first_offset <= head.first) {
            if slot.last_offset >= head.last {
                self.begun.insert(slot.producer_id, slot);
            }
            self.advance()?;
        }
        let slot = self.begun.get(&head.producer_id).copied();
        if slot.is_some_and(|slot| slot.last_offset <= head.last) {
            self.begun.remove(&head.producer_id);
        }
        Ok(slot.filter(|slot| slot.last_offset >= head.last))
    }

    fn advance(&mut self) -> io::Result<()> {
        let mut slot = [0; SLOT_BYTES];
        self.next = match self.slots.read_exact(&mut slot).map(|()| &slot[..]) {
            Ok(mut fields) => Some(Slot {
                first_offset: fields.get_i64(),
                last_offset: fields.get_i64(),
                producer_id: fields.get_i64(),
                holder: Some(fields.get_u32()).filter(|holder| *holder != u32::MAX),
                outcome: Verdict::ALL[usize::from(fields.get_u8())],
            }),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => None,
            Err(error) => return Err(error),
        };
        Ok(())
    }
}
