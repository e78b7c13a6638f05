//! A batch in any of the three formats, with its checksum verified.

use hopline_wire::legacy::Message;
use hopline_wire::{Batch, BatchError, Headers, Marker, Scratch};

use super::{Finding, Name, Place};

pub struct Entry<'a> {
    pub head: Head,
    body: Body<'a>,
}

enum Body<'a> {
    Batch(Batch<'a>),
    Legacy(Message<'a>),
}

/// All that pairing needs of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    pub first: i64,
    pub last: i64,
    /// Of data. After compaction it is less than the offsets suggest.
    pub records: u64,
    pub producer_id: i64,
    pub epoch: i16,
    pub first_ms: i64,
    pub max_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Transactional,
    Marker(Marker),
    /// What compaction leaves of a marker, once all its transaction's records have gone.
    EmptiedMarker,
    OtherControl,
}

pub struct Record<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Option<Headers<'a>>,
}

type Records<'a> = Box<dyn Iterator<Item = Result<Record<'a>, BatchError>> + 'a>;

impl<'a> Entry<'a> {
    /// The one at the front of `bytes`.
    pub fn parse(bytes: &'a [u8], scratch: &mut Scratch) -> Result<Self, BatchError> {
        let batch = match Batch::parse(bytes) {
            Err(BatchError::Legacy { .. }) => return Self::legacy(Message::parse(bytes)?, scratch),
            batch => batch?,
        };
        batch.verify()?;
        let kind = match (batch.marker()?, batch.is_control()) {
            (Some(marker), _) => Kind::Marker(marker),
            (None, true) if batch.record_count() == 0 => Kind::EmptiedMarker,
            (None, true) => Kind::OtherControl,
            (None, false) if batch.is_transactional() => Kind::Transactional,
            (None, false) => Kind::Plain,
        };
        let head = Head {
            kind,
            first: batch.base_offset(),
            last: batch.last_offset(),
            records: if batch.is_control() { 0 } else { batch.record_count().into() },
            producer_id: batch.producer_id(),
            epoch: batch.producer_epoch(),
            first_ms: first_timestamp(&batch),
            max_ms: batch.max_timestamp(),
        };
        Ok(Self { head, body: Body::Batch(batch) })
    }

    /// A wrapper does not say how many messages it holds, so it is opened.
    fn legacy(message: Message<'a>, scratch: &mut Scratch) -> Result<Self, BatchError> {
        message.verify()?;
        let (mut first, mut last, mut records, mut max_ms) = (None, -1, 0, -1);
        for inner in message.messages(scratch)? {
            if inner.offset <= last || inner.offset == i64::MAX {
                return Err(BatchError::Record("its offset is out of order"));
            }
            first.get_or_insert((inner.offset, inner.timestamp));
            (last, records, max_ms) = (inner.offset, records + 1, inner.timestamp.max(max_ms));
        }
        let (first, first_ms) = first.unwrap_or_default();
        let head = Head { kind: Kind::Plain, first, last, records, producer_id: -1, epoch: -1, first_ms, max_ms };
        Ok(Self { head, body: Body::Legacy(message) })
    }

    pub fn size(&self) -> usize {
        match &self.body {
            Body::Batch(batch) => batch.size(),
            Body::Legacy(message) => message.size(),
        }
    }

    /// The data records. An error ends them.
    pub fn records<'b>(&'b self, scratch: &'b mut Scratch) -> Records<'b> {
        let records = match &self.body {
            Body::Batch(batch) if batch.is_control() => return Box::new(std::iter::empty()),
            Body::Batch(batch) => batch.records(scratch).map(|records| -> Records<'b> {
                Box::new(records.map(|record| {
                    let record @ hopline_wire::Record { offset, timestamp, key, value, .. } = record?;
                    Ok(Record { offset, timestamp, key, value, headers: Some(record.headers()) })
                }))
            }),
            Body::Legacy(message) => message.messages(scratch).map(|messages| -> Records<'b> {
                Box::new(messages.map(|inner| {
                    let (key, value) = inner.contents()?;
                    Ok(Record { offset: inner.offset, timestamp: inner.timestamp, key, value, headers: None })
                }))
            }),
        };
        records.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    }

    pub fn damage(&self, name: &Name, place: Place<'_>, cause: impl std::fmt::Display) -> Finding {
        match place.file {
            Some((path, position)) => Finding::damage(path, position, format!("offset {}: {cause}", self.head.first)),
            None => Finding::Damage(format!("{name} offset {}: {cause}", self.head.first)),
        }
    }
}

/// The header's base timestamp, unless compaction has put a delete horizon in its place.
fn first_timestamp(batch: &Batch<'_>) -> i64 {
    const DELETE_HORIZON: u8 = 0x40;
    match batch.bytes()[27..].first_chunk() {
        Some(base) if !batch.is_log_append_time() && batch.bytes()[22] & DELETE_HORIZON == 0 => {
            i64::from_be_bytes(*base)
        }
        _ => batch.max_timestamp(),
    }
}
