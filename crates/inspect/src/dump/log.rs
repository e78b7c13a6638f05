//! The lines of a `.log` or `.checkpoint` file.

use hopline_wire::BatchError;

use super::decoder::Contents;
use super::reports::Kind;
use super::segment::{Entry, Format, Frame, Header, Segment};
use super::source::{Name, Source};
use super::text::put;
use super::{Decoder, Dump, Release, Stop, control};

impl Dump<'_> {
    pub(super) fn log(&mut self, name: &Name) -> Result<(), Stop> {
        let options = self.options;
        if let Some(Decoder::Refused(reason)) = &options.decoder {
            return Err(Stop::Input(reason.clone()));
        }
        put_title(&mut self.out.text, name)?;
        let mut segment = Segment::open(name, Source::STREAM)?;
        let end = segment.slice_end(0, options.max_bytes)?;
        let contents = options.decoder.as_ref().map(|decoder| Contents::new(decoder, options.release));
        let (mut position, mut previous, path) = (0, -1_i64, name.absolute());
        while let Some(frame) = segment.frame(position, end)? {
            let header = self.batch_line(&mut segment, &frame)?;
            if options.deep_iteration || contents.is_some() {
                segment.records(&frame, &header, |entry| {
                    if entry.offset != previous.wrapping_add(1) && (previous != -1 || options.release >= Release(4, 3))
                    {
                        self.reports.add(Kind::Gap, &path, previous, entry.offset);
                    }
                    previous = entry.offset;
                    if !options.skip_record_metadata {
                        put_metadata(&mut self.out.text, &frame, &header, &entry, options.release)?;
                    }
                    if let Some(contents) = contents.as_ref().filter(|_| !header.is_control()) {
                        contents.put(&mut self.out.text, &entry, options.skip_record_metadata)?;
                    }
                    Ok(self.out.end_line()?)
                })?;
            }
            position = frame.end();
        }
        if position < end && options.max_bytes == i32::MAX {
            put!(self.out.text, "Found ", end - position, " invalid bytes at the end of ", name.base(), "\n");
        }
        Ok(())
    }

    /// Kafka prints it in two parts, so a fault may leave the first.
    fn batch_line(&mut self, segment: &mut Segment, frame: &Frame) -> Result<Header, Stop> {
        let text = &mut self.out.text;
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
        self.out.end_line()?;
        Ok(header)
    }
}

fn put_title(text: &mut Vec<u8>, name: &Name) -> Result<(), Stop> {
    let base = name.base();
    if base.ends_with(".log") {
        let offset = name.base_offset()?;
        put!(text, "Log starting offset: ", offset, "\n");
    } else if base == "bootstrap.checkpoint" {
        put!(text, "KRaft bootstrap snapshot\n");
    } else {
        let id = || Some((base.get(..20)?.parse::<i64>().ok()?, base.get(21..31)?.parse::<i32>().ok()?));
        let (offset, epoch) = id().ok_or_else(|| name.misnamed("its end offset in 20 digits, and its epoch in 10"))?;
        put!(text, "Snapshot end offset: ", offset, ", epoch: ", epoch, "\n");
    }
    Ok(())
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
