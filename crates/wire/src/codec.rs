//! The five compression types, in the framings that Kafka's clients write.
//!
//! Checksums inside a compressed stream are passed over: the batch's own covers the same bytes.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

use bytes::{Buf, BufMut};
use flate2::{Decompress, FlushDecompress, Status};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective};

use crate::BatchError;

/// The most that one batch may expand to. Producers fill a batch to about 1 MiB at the most.
pub const DECOMPRESSED_BYTES_MAX: usize = 256 << 20;

/// The least room that a streaming decoder is given for one step.
const STEP_BYTES: usize = 64 << 10;
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
const LZ4_MAGIC: u32 = 0x184D_2204;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    /// In order of id.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    /// Compresses in the framing of the Java client, which every other client reads.
    pub fn compress(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let compressed = match self {
            Self::None => return bytes.into(),
            Self::Gzip => write_gzip(bytes),
            Self::Snappy => write_snappy(bytes),
            Self::Lz4 => write_lz4(bytes),
            Self::Zstd => zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        compressed.expect("compressing into memory cannot fail").into()
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The buffer and decoder state that one thread reuses from batch to batch.
#[derive(Default)]
pub struct Scratch {
    output: Output,
    gzip: Option<Decompress>,
    zstd: Option<DCtx<'static>>,
}

impl Scratch {
    pub fn new() -> Self {
        Self::default()
    }

    /// One that gives [`BatchError::TooLarge`] beyond `bytes`, where that is less than [`DECOMPRESSED_BYTES_MAX`].
    pub fn with_limit(bytes: usize) -> Self {
        let output = Output { limit: bytes.min(DECOMPRESSED_BYTES_MAX), ..Output::default() };
        Self { output, ..Self::default() }
    }

    pub fn decompress<'a>(&'a mut self, codec: Codec, input: &'a [u8]) -> Result<&'a [u8], BatchError> {
        let output = &mut self.output;
        output.filled = 0;
        let done = match codec {
            Codec::None => return Ok(input),
            Codec::Gzip => read_gzip(input, self.gzip.get_or_insert_with(|| Decompress::new(false)), output),
            Codec::Snappy => read_snappy(input, output),
            Codec::Lz4 => read_lz4(input, output),
            Codec::Zstd => read_zstd(input, self.zstd.get_or_insert_with(DCtx::create), output),
        };
        match done {
            _ if output.filled > output.limit => Err(BatchError::TooLarge(codec)),
            Some(()) => Ok(&output.buffer[..output.filled]),
            None => Err(BatchError::Compression(codec)),
        }
    }
}

/// A buffer whose length never shrinks, so that each byte is zeroed only once.
struct Output {
    buffer: Vec<u8>,
    filled: usize,
    limit: usize,
}

impl Default for Output {
    fn default() -> Self {
        Self { buffer: Vec::new(), filled: 0, limit: DECOMPRESSED_BYTES_MAX }
    }
}

impl Output {
    /// What is filled, and at least `bytes` of room after it.
    fn room(&mut self, bytes: usize) -> (&[u8], &mut [u8]) {
        if self.buffer.len() < self.filled + bytes {
            self.buffer.resize(self.filled + bytes, 0);
        }
        let (filled, room) = self.buffer.split_at_mut(self.filled);
        (filled, room)
    }

    /// Counts `bytes` more as filled. `None` once that passes the limit.
    fn advance(&mut self, bytes: usize) -> Option<()> {
        self.filled = self.filled.saturating_add(bytes);
        (self.filled <= self.limit).then_some(())
    }
}

/// Inflates each member directly, because flate2's gzip readers allocate their state anew.
fn read_gzip(mut input: &[u8], decoder: &mut Decompress, output: &mut Output) -> Option<()> {
    while !input.is_empty() {
        skip_gzip_header(&mut input)?;
        decoder.reset(false);
        loop {
            let before = (decoder.total_in(), decoder.total_out());
            let status = decoder.decompress(input, output.room(STEP_BYTES).1, FlushDecompress::None).ok()?;
            input.advance((decoder.total_in() - before.0) as usize);
            output.advance((decoder.total_out() - before.1) as usize)?;
            if status == Status::StreamEnd {
                break;
            }
            if before == (decoder.total_in(), decoder.total_out()) {
                return None;
            }
        }
        input.split_off(..8)?; // checksum and size
    }
    Some(())
}

fn skip_gzip_header(input: &mut &[u8]) -> Option<()> {
    let &[0x1f, 0x8b, 8, flags, ..] = input.split_off(..10)? else {
        return None;
    };
    let [checksum, extra, name, comment] = [2, 4, 8, 16].map(|flag| flags & flag != 0);
    if extra {
        let length = input.try_get_u16_le().ok()?;
        input.split_off(..length.into())?;
    }
    for _ in 0..u8::from(name) + u8::from(comment) {
        while input.try_get_u8().ok()? != 0 {}
    }
    input.split_off(..2 * usize::from(checksum)).map(drop)
}

/// Java frames its blocks as xerial's library does; librdkafka writes one bare block.
fn read_snappy(mut input: &[u8], output: &mut Output) -> Option<()> {
    let magic = &XERIAL_HEADER[..8];
    if !input.starts_with(magic) {
        return read_snappy_block(input, output);
    }
    while !input.is_empty() {
        if input.starts_with(magic) {
            input.split_off(..XERIAL_HEADER.len())?;
        } else {
            let length = input.try_get_u32().ok()?;
            read_snappy_block(input.split_off(..length as usize)?, output)?;
        }
    }
    Some(())
}

fn read_snappy_block(block: &[u8], output: &mut Output) -> Option<()> {
    // At best three bytes stand for 64, so a larger claim is false and gets no memory.
    let length = snap::raw::decompress_len(block).ok().filter(|length| length / 22 <= block.len())?;
    if length <= output.limit - output.filled {
        snap::raw::Decoder::new().decompress(block, output.room(length).1).ok()?;
    }
    output.advance(length)
}

/// Reads up to the first end mark, as Kafka does.
fn read_lz4(mut input: &[u8], output: &mut Output) -> Option<()> {
    const STORED: u32 = 1 << 31;
    let magic = input.try_get_u32_le().ok()?;
    let [flags, sizes] = input.try_get_u16().ok()?.to_be_bytes();
    let [independent, block_checksums, content_size, dictionary] =
        [0x20, 0x10, 0x08, 0x01].map(|flag| flags & flag != 0);
    if magic != LZ4_MAGIC || flags >> 6 != 1 || dictionary || !(4..=7).contains(&(sizes >> 4)) {
        return None;
    }
    let block_bytes_max = 1 << (8 + 2 * (sizes >> 4));
    input.split_off(..8 * usize::from(content_size) + 1)?;
    loop {
        let length = input.try_get_u32_le().ok()?;
        if length == 0 {
            return Some(());
        }
        let block = input.split_off(..(length & !STORED) as usize)?;
        input.split_off(..4 * usize::from(block_checksums))?;
        let (earlier, room) = output.room(block_bytes_max);
        let written = if length & STORED != 0 {
            room.get_mut(..block.len())?.copy_from_slice(block);
            block.len()
        } else if independent {
            lz4_flex::block::decompress_into(block, room).ok()?
        } else {
            lz4_flex::block::decompress_into_with_dict(block, room, earlier).ok()?
        };
        output.advance(written)?;
    }
}

fn read_zstd(input: &[u8], decoder: &mut DCtx<'_>, output: &mut Output) -> Option<()> {
    decoder.reset(ResetDirective::SessionOnly).ok()?;
    let mut source = InBuffer::around(input);
    loop {
        let before = source.pos();
        let mut room = OutBuffer::around(output.room(STEP_BYTES).1);
        let frame_ended = decoder.decompress_stream(&mut room, &mut source).ok()? == 0;
        let written = room.pos();
        output.advance(written)?;
        if frame_ended && source.pos() == input.len() {
            return Some(());
        }
        if written == 0 && source.pos() == before {
            return None;
        }
    }
}

fn write_gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn write_snappy(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = XERIAL_HEADER.to_vec();
    let mut encoder = snap::raw::Encoder::new();
    for chunk in bytes.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        out.put_u32(block.len() as u32);
        out.put_slice(&block);
    }
    Ok(out)
}

fn write_lz4(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}
