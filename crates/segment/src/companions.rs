//! The files beside a segment: `.index`, `.timeindex`, `.txnindex` and `.snapshot`.

use bytes::{Buf, BufMut};

/// An entry of `.index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetEntry {
    /// The last offset of the batch at `position`, less the segment's base offset.
    pub relative_offset: i32,
    pub position: i32,
}

impl OffsetEntry {
    pub const SIZE: usize = 8;

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.relative_offset);
        out.put_i32(self.position);
    }

    pub fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let mut fields = &bytes[..];
        Self { relative_offset: fields.get_i32(), position: fields.get_i32() }
    }
}

/// An entry of `.timeindex`: the largest timestamp so far, and the last offset of the first batch that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeEntry {
    pub timestamp: i64,
    pub relative_offset: i32,
}

impl TimeEntry {
    pub const SIZE: usize = 12;

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp);
        out.put_i32(self.relative_offset);
    }

    pub fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let mut fields = &bytes[..];
        Self { timestamp: fields.get_i64(), relative_offset: fields.get_i32() }
    }
}

/// An entry of `.txnindex`, in the segment that holds the marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: i64,
    /// The marker's.
    pub last_offset: i64,
    /// The last stable offset just after the marker.
    pub stable_offset: i64,
}

impl Aborted {
    pub const SIZE: usize = 34;

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(0);
        for field in [self.producer_id, self.first_offset, self.last_offset, self.stable_offset] {
            out.put_i64(field);
        }
    }

    /// `None` for a version other than 0.
    pub fn decode(bytes: &[u8; Self::SIZE]) -> Option<Self> {
        let mut fields = &bytes[..];
        (fields.get_i16() == 0).then(|| Self {
            producer_id: fields.get_i64(),
            first_offset: fields.get_i64(),
            last_offset: fields.get_i64(),
            stable_offset: fields.get_i64(),
        })
    }
}

/// One producer in a `.snapshot`, as it was before the offset that names the file. -1 stands for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerEntry {
    pub producer_id: i64,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_offset: i64,
    /// From the first offset of its last data batch to the last.
    pub offset_delta: i32,
    pub timestamp: i64,
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub open_from: i64,
}

impl ProducerEntry {
    const SIZE: usize = 46;

    /// A whole file.
    pub fn encode_all(entries: &[Self]) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_i32(entries.len() as i32);
        for entry in entries {
            body.put_i64(entry.producer_id);
            body.put_i16(entry.epoch);
            body.put_i32(entry.last_sequence);
            body.put_i64(entry.last_offset);
            body.put_i32(entry.offset_delta);
            body.put_i64(entry.timestamp);
            body.put_i32(entry.coordinator_epoch);
            body.put_i64(entry.open_from);
        }
        [&1_i16.to_be_bytes()[..], &hopline_wire::crc32c(&body).to_be_bytes(), &body].concat()
    }

    /// The error says what is wrong with the file.
    pub fn decode_all(mut bytes: &[u8]) -> Result<Vec<Self>, &'static str> {
        if bytes.len() < 10 {
            return Err("the snapshot is cut off");
        }
        if bytes.get_i16() != 1 {
            return Err("the snapshot's version is not 1");
        }
        if bytes.get_u32() != hopline_wire::crc32c(bytes) {
            return Err("the snapshot fails its checksum");
        }
        if u64::from(bytes.get_u32()) * Self::SIZE as u64 != bytes.len() as u64 {
            return Err("the snapshot's length does not match its count");
        }
        let entry = |mut fields: &[u8]| Self {
            producer_id: fields.get_i64(),
            epoch: fields.get_i16(),
            last_sequence: fields.get_i32(),
            last_offset: fields.get_i64(),
            offset_delta: fields.get_i32(),
            timestamp: fields.get_i64(),
            coordinator_epoch: fields.get_i32(),
            open_from: fields.get_i64(),
        };
        Ok(bytes.chunks_exact(Self::SIZE).map(entry).collect())
    }
}
