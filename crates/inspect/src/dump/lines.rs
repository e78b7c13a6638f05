//! The lines of a log's batches and records.

use std::io;
use std::mem;
use std::sync::mpsc::SyncSender;

use hopline_wire::BatchError;

use super::decoder::Contents;
use super::segment::{Entry, Format, Frame, Header, Segment};
use super::source::Source;
use super::text::{BLOCK_BYTES, put};
use super::{Options, Release, Stop, control};

/// Some adjacent lines.
#[derive(Default)]
pub struct Block {
    pub text: Vec<u8>,
    /// The first and last of each stretch of consecutive offsets among their records.
    pub offsets: Vec<(i64, i64)>,
    /// What ends the dump after this text.
    pub fault: Option<Stop>,
}

impl Block {
    fn new() -> Self {
        Self { text: Vec::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 8), ..Self::default() }
    }

    #[inline]
    fn note(&mut self, offset: i64) {
        match self.offsets.last_mut() {
            Some((_, last)) if last.wrapping_add(1) == offset => *last = offset,
            _ => self.offsets.push((offset, offset)),
        }
    }

    #[inline]
    fn end_line(&mut self, out: &SyncSender<Block>) -> Result<(), Stop> {
        self.text.push(b'\n');
        if self.text.len() < BLOCK_BYTES {
            return Ok(());
        }
        out.send(mem::replace(self, Self::new())).map_err(|_| Stop::Output(io::ErrorKind::BrokenPipe.into()))
    }
}

pub struct Printer<'a> {
    options: &'a Options,
    segment: Segment,
    contents: Option<Contents>,
}

impl<'a> Printer<'a> {
    pub fn new(options: &'a Options, segment: Segment) -> Self {
        let contents = options.decoder.as_ref().map(|decoder| Contents::new(decoder, options.release));
        Self { options, segment, contents }
    }

    /// Sends the lines of adjacent batches, up to the first fault.
    pub fn print(&mut self, frames: &[Frame], out: &SyncSender<Block>) {
        let (mut block, end) = (Block::new(), frames.last().map_or(0, Frame::end));
        let printed = frames.iter().try_for_each(|frame| {
            self.segment.source.read_ahead = Source::STREAM.min((end - frame.position) as usize);
            self.batch(frame, &mut block, out)
        });
        // Nobody listens once an earlier batch, or the output, has ended the dump.
        let _ = out.send(Block { fault: printed.err(), ..block });
    }

    fn batch(&mut self, frame: &Frame, block: &mut Block, out: &SyncSender<Block>) -> Result<(), Stop> {
        let Self { options, segment, contents } = self;
        let header = put_batch(&mut block.text, segment, frame)?;
        block.end_line(out)?;
        if !options.deep_iteration && contents.is_none() {
            return Ok(());
        }
        segment.records(frame, &header, |entry| {
            block.note(entry.offset);
            if !options.skip_record_metadata {
                put_metadata(&mut block.text, frame, &header, &entry, options.release)?;
            }
            if let Some(contents) = contents.as_ref().filter(|_| !header.is_control()) {
                contents.put(&mut block.text, &entry, options.skip_record_metadata)?;
            }
            block.end_line(out)
        })
    }
}

/// Kafka prints it in two parts, so a fault may leave the first.
fn put_batch(text: &mut Vec<u8>, segment: &mut Segment, frame: &Frame) -> Result<Header, Stop> {
    if frame.is_legacy() {
        put!(text, "offset: ", frame.offset);
    }
    let header = segment.header(frame)?;
    if !frame.is_legacy() {
        let delta = header.last_offset_delta;
        let last_sequence = if header.base_sequence == -1 { -1 } else { header.sequence(delta) };
        put!(text, "baseOffset: ", frame.offset, " lastOffset: ", frame.offset.wrapping_add(delta.into()));
        put!(text, " count: ", header.count, " baseSequence: ", header.base_sequence);
        put!(text, " lastSequence: ", last_sequence, " producerId: ", header.producer_id);
        put!(text, " producerEpoch: ", header.producer_epoch, " partitionLeaderEpoch: ", header.leader_epoch);
        put!(text, " isTransactional: ", header.is_transactional(), " isControl: ", header.is_control());
        put!(text, " deleteHorizonMs: ", header.delete_horizon());
    }
    let Some(codec) = header.codec() else {
        return Err(segment.source.name.fault(frame.position, BatchError::Header("compression type")));
    };
    let is_valid = segment.is_valid(frame, &header)?;
    put!(text, " position: ", frame.position, timestamp_label(frame, &header), header.max_timestamp);
    put!(text, " size: ", frame.size, " magic: ", frame.magic, " compresscodec: ", codec.name());
    put!(text, " crc: ", header.checksum, " isvalid: ", is_valid);
    Ok(header)
}

#[inline]
fn timestamp_label(frame: &Frame, header: &Header) -> &'static str {
    match frame.magic {
        0 => " NoTimestampType: ",
        _ if header.is_log_append_time() => " LogAppendTime: ",
        _ => " CreateTime: ",
    }
}

#[inline]
fn put_metadata(
    text: &mut Vec<u8>,
    frame: &Frame,
    header: &Header,
    entry: &Entry,
    release: Release,
) -> Result<(), Stop> {
    let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i32);
    put!(text, "| offset: ", entry.offset, timestamp_label(frame, header), entry.timestamp);
    put!(text, " keySize: ", size(entry.key), " valueSize: ", size(entry.value));
    match &entry.format {
        Format::V2 { sequence, headers } => {
            put!(text, " sequence: ", *sequence, " headerKeys: [");
            for (place, (name, _)) in headers.clone().enumerate() {
                if place > 0 {
                    text.push(b',');
                }
                put!(text, name);
            }
            text.push(b']');
        }
        Format::Legacy { checksum, is_valid } => {
            put!(text, " isValid: ", *is_valid, " crc: ", *checksum, if release < Release(4, 3) { "}" } else { "" });
        }
    }
    if header.is_control() { control::put_record(text, entry, release) } else { Ok(()) }
}
