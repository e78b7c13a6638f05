//! A segment's batches and records, just as they are stored. `hopline_wire::Batch` refuses headers that make no sense,
//! and those are what a dump is there to show.

use bytes::Buf;
use hopline_wire::{BATCH_BYTES_MAX, BatchError, BatchHeader, Codec, Headers, Record, Scratch, legacy};

use super::Stop;
use super::source::{Name, Source};

const PREFIX_BYTES: u64 = 12;
const UP_TO_MAGIC: usize = 17;
/// The length of a batch that fails its checksum may be the damage, so it gets no more memory than this.
const DAMAGED_BYTES_MAX: u64 = 16 << 20;

/// Where a batch is, and what every format has at its front.
#[derive(Clone, Copy)]
pub struct Frame {
    pub position: u64,
    pub size: u64,
    pub offset: i64,
    pub magic: i8,
}

impl Frame {
    pub fn end(&self) -> u64 {
        self.position + self.size
    }

    pub fn is_legacy(&self) -> bool {
        self.magic < 2
    }
}

/// A legacy batch has only the first three fields.
#[derive(Default)]
pub struct Header {
    pub checksum: u32,
    attributes: u8,
    pub max_timestamp: i64,
    pub leader_epoch: i32,
    pub last_offset_delta: i32,
    base_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub count: i32,
}

impl Header {
    pub fn codec(&self) -> Option<Codec> {
        Codec::ALL.get(usize::from(self.attributes & 7)).copied()
    }

    pub fn is_log_append_time(&self) -> bool {
        self.attributes & 0x08 != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & 0x10 != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & 0x20 != 0
    }

    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & 0x40 != 0).then_some(self.base_timestamp)
    }

    /// Sequences wrap from the largest to 0.
    #[inline]
    pub fn sequence(&self, delta: i32) -> i32 {
        let wraps = self.base_sequence > i32::MAX.wrapping_sub(delta);
        self.base_sequence.wrapping_add(delta) ^ if wraps { i32::MIN } else { 0 }
    }
}

/// A record of any format.
pub struct Entry<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub format: Format<'a>,
}

pub enum Format<'a> {
    V2 { sequence: i32, headers: Headers<'a> },
    Legacy { checksum: u32, is_valid: bool },
}

pub struct Segment {
    pub source: Source,
    scratch: Scratch,
}

impl Segment {
    pub fn open(name: &Name) -> Result<Self, Stop> {
        let source = Source::open(name, Source::LOOK_UP)?;
        if source.size > i32::MAX as u64 {
            return Err(name.fault(i32::MAX as u64, "the file goes on beyond the largest size of a segment"));
        }
        Ok(Self { source, scratch: Scratch::new() })
    }

    /// For another thread.
    pub fn another(&self) -> Self {
        Self { source: self.source.another(), scratch: Scratch::new() }
    }

    /// Where a slice of at most `length` bytes from `position` ends.
    pub fn slice_end(&self, position: i32, length: i32) -> Result<u64, Stop> {
        let (name, size) = (self.source.name.path(), self.source.size);
        match (u64::try_from(position), u64::try_from(length)) {
            (Ok(position), Ok(length)) if position <= size => Ok(size.min(position + length)),
            (_, Ok(_)) => Err(Stop::Input(format!("the index names byte {position} of {name}, which has {size}"))),
            _ => Err(Stop::Input(format!("cannot read {length} bytes of {name}; give a size that is not negative"))),
        }
    }

    /// The batch at `position`, if all of it lies before `end`.
    #[inline]
    pub fn frame(&mut self, position: u64, end: u64) -> Result<Option<Frame>, Stop> {
        if position + UP_TO_MAGIC as u64 >= end {
            return Ok(None);
        }
        let mut fields = self.source.read(position, UP_TO_MAGIC)?;
        let (offset, length, magic) = (fields.get_i64(), fields.get_i32(), fields[4] as i8);
        if length < 14 {
            let path = self.source.name.path();
            return Err(Stop::Input(format!(
                "Found record size {length} smaller than minimum record overhead (14) in file {path}.\n\
                 That is at byte {position}: from there the file is padded, damaged or not a log."
            )));
        }
        let frame = Frame { position, size: PREFIX_BYTES + length as u64, offset, magic };
        Ok((frame.end() <= end).then_some(frame))
    }

    #[inline]
    pub fn header(&mut self, frame: &Frame) -> Result<Header, Stop> {
        if frame.magic < 0 {
            return Err(self.source.name.fault(frame.position, BatchError::Magic(frame.magic as u8)));
        }
        if frame.is_legacy() {
            let mut fields = &self.source.read(frame.position, 26)?[PREFIX_BYTES as usize..];
            let (checksum, attributes) = (fields.get_u32(), fields.get_u16() as u8 & 0x0f);
            let max_timestamp = if frame.magic == 0 { -1 } else { fields.get_i64() };
            return Ok(Header { checksum, attributes, max_timestamp, ..Header::default() });
        }
        let mut fields = &self.source.read(frame.position, BatchHeader::SIZE)?[PREFIX_BYTES as usize..];
        let (leader_epoch, _magic) = (fields.get_i32(), fields.get_u8());
        Ok(Header {
            leader_epoch,
            checksum: fields.get_u32(),
            attributes: fields.get_u16() as u8,
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: fields.get_i64(),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            count: fields.get_i32(),
        })
    }

    pub fn last_offset(&mut self, frame: &Frame) -> Result<i64, Stop> {
        let delta = if frame.is_legacy() { 0 } else { self.header(frame)?.last_offset_delta };
        Ok(frame.offset.wrapping_add(delta.into()))
    }

    pub fn is_valid(&mut self, frame: &Frame, header: &Header) -> Result<bool, Stop> {
        // A batch of usual size stays in the buffer for its records.
        if frame.size <= 4 << 20 {
            self.source.read(frame.position, frame.size as usize)?;
        }
        if frame.is_legacy() {
            return Ok(self.source.checksum(frame.position + 16, frame.end(), legacy::checksum)? == header.checksum);
        }
        let computed = self.source.checksum(frame.position + 21, frame.end(), hopline_wire::crc32c_append)?;
        Ok(frame.size >= BatchHeader::SIZE as u64 && computed == header.checksum)
    }

    /// Visits the records that Kafka's reader gives before it meets a fault. A visitor's own faults get their place.
    #[inline]
    pub fn records(
        &mut self,
        frame: &Frame,
        header: &Header,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if frame.size > BATCH_BYTES_MAX as u64 || frame.size > DAMAGED_BYTES_MAX && !self.is_valid(frame, header)? {
            let cause = format!("the batch claims {} bytes, and is damaged or too large to read", frame.size);
            return Err(self.source.name.fault(frame.position, cause));
        }
        let bytes = self.source.read(frame.position, frame.size as usize)?;
        let visited = if frame.is_legacy() {
            visit_legacy(bytes, &mut self.scratch, &mut visit)
        } else {
            visit_v2(frame, header, bytes, &mut self.scratch, &mut visit)
        };
        visited.map_err(|stop| match stop {
            Stop::Input(cause) => self.source.name.fault(frame.position, cause),
            output => output,
        })
    }
}

impl From<BatchError> for Stop {
    fn from(error: BatchError) -> Self {
        Self::Input(error.to_string())
    }
}

type Visited = Result<(), Stop>;

fn visit_legacy(bytes: &[u8], scratch: &mut Scratch, visit: &mut impl FnMut(Entry<'_>) -> Visited) -> Visited {
    legacy::Message::parse(bytes)?.messages(scratch)?.try_for_each(|message| {
        let (key, value) = message.contents()?;
        let format = Format::Legacy { checksum: message.checksum, is_valid: message.verify().is_ok() };
        visit(Entry { offset: message.offset, timestamp: message.timestamp, key, value, format })
    })
}

#[inline]
fn visit_v2(
    frame: &Frame,
    header: &Header,
    bytes: &[u8],
    scratch: &mut Scratch,
    visit: &mut impl FnMut(Entry<'_>) -> Visited,
) -> Visited {
    let count = u32::try_from(header.count).map_err(|_| BatchError::Header("record count"))?;
    if count == 0 {
        return Ok(());
    }
    let codec = header.codec().ok_or(BatchError::Header("compression type"))?;
    let payload = scratch.decompress(codec, bytes.get(BatchHeader::SIZE..).ok_or(BatchError::Header("length"))?)?;
    // Of a compressed batch, Kafka shows every record or none.
    if codec != Codec::None {
        walk(payload, count, 0, |_| Ok(()))?;
    }
    walk(payload, count, header.base_timestamp, |record| {
        let delta = record.offset as i32;
        let sequence = if header.base_sequence >= 0 { header.sequence(delta) } else { -1 };
        visit(Entry {
            offset: frame.offset.wrapping_add(delta.into()),
            timestamp: if header.is_log_append_time() { header.max_timestamp } else { record.timestamp },
            key: record.key,
            value: record.value,
            format: Format::V2 { sequence, headers: record.headers() },
        })
    })
}

#[inline]
fn walk(mut payload: &[u8], count: u32, base_timestamp: i64, mut visit: impl FnMut(Record<'_>) -> Visited) -> Visited {
    for remaining in (0..count).rev() {
        let record =
            Record::take(&mut payload, base_timestamp).ok_or(BatchError::Record("its lengths do not add up"))?;
        if remaining == 0 && !payload.is_empty() {
            return Err(BatchError::Record("it comes after the last that the header counts").into());
        }
        visit(record)?;
    }
    Ok(())
}
