//! Framings that other clients write and [`BatchBuilder`](crate::BatchBuilder) does not.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{BatchError, Codec, DECOMPRESSED_BYTES_MAX, Scratch};

/// Several blocks' worth, of which the first half compresses and the second does not.
fn content() -> Vec<u8> {
    let mut bytes = b"order placed, order shipped; ".repeat(10_000);
    StdRng::seed_from_u64(1).fill(&mut bytes[145_000..]);
    bytes
}

#[track_caller]
fn check(codec: Codec, compressed: &[u8], expected: &[u8]) {
    assert!(Scratch::new().decompress(codec, compressed) == Ok(expected), "{codec}");
}

#[test]
fn streams_may_follow_each_other() {
    let content = content();
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Zstd] {
        check(codec, &codec.compress(&content).repeat(2), &content.repeat(2));
    }
}

#[test]
fn snappy_may_be_one_bare_block() {
    check(Codec::Snappy, &snap::raw::Encoder::new().compress_vec(&content()).unwrap(), &content());
    let zeros = vec![0; 1 << 20];
    check(Codec::Snappy, &snap::raw::Encoder::new().compress_vec(&zeros).unwrap(), &zeros);
}

#[test]
fn gzip_may_have_optional_header_fields() {
    let header = flate2::GzBuilder::new().extra([1, 0, 2]).filename("name").comment("comment");
    let mut encoder = header.write(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&content()).unwrap();
    check(Codec::Gzip, &encoder.finish().unwrap(), &content());
}

#[test]
fn lz4_frames_may_use_any_option() {
    let content = content();
    let small = || FrameInfo::new().block_size(BlockSize::Max64KB);
    for frame in [
        small().block_mode(BlockMode::Linked),
        small().block_checksums(true).content_checksum(true),
        small().content_size(Some(content.len() as u64)),
        small().block_size(BlockSize::Max4MB),
    ] {
        let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
        encoder.write_all(&content).unwrap();
        check(Codec::Lz4, &encoder.finish().unwrap(), &content);
    }
}

#[test]
fn zstd_may_state_its_size() {
    check(Codec::Zstd, &zstd::bulk::compress(&content(), 1).unwrap(), &content());
}

#[test]
fn a_stream_that_ends_early_is_an_error() {
    let mut scratch = Scratch::new();
    for &codec in &Codec::ALL[1..] {
        let compressed = codec.compress(b"order placed, order placed, order placed");
        // Xerial's framing has no end mark, so its 16-byte header alone is a stream.
        for size in (1..compressed.len()).filter(|&size| (codec, size) != (Codec::Snappy, 16)) {
            assert_eq!(
                scratch.decompress(codec, &compressed[..size]),
                Err(BatchError::Compression(codec)),
                "{size} bytes"
            );
        }
    }
}

#[test]
fn expansion_stops_at_the_limit() {
    let mut scratch = Scratch::new();
    let zeros = vec![0; 1 << 20];
    let copies = DECOMPRESSED_BYTES_MAX / zeros.len() + 1;
    for &codec in &Codec::ALL[1..] {
        let one = codec.compress(&zeros);
        let bomb = match codec {
            Codec::Lz4 => [&one[..7], &one[7..one.len() - 4].repeat(copies), &[0; 4]].concat(),
            _ => one.repeat(copies),
        };
        assert_eq!(scratch.decompress(codec, &bomb).map(<[u8]>::len), Err(BatchError::TooLarge(codec)));
    }
}
