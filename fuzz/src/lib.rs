//! What the targets share: limits on memory and time, and seeds.

use std::fs;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use cpu_time::ThreadTime;
use hopline_wire::{BatchBuilder, Codec, Marker, Schema};
use peak_alloc::PeakAlloc;
use tempfile::TempDir;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;
static LOADED: Once = Once::new();

/// Separates the parts of an input.
pub const SEPARATOR: &[u8; 4] = b"\n--\n";
/// A segment that Kafka wrote, with transactions and trace headers.
pub const SAMPLE: &[u8] = include_bytes!("../../samples/orders/shipped-2/00000000000000000000.log");

/// CPU time, so that a busy machine is no finding.
const TIME_MAX: Duration = Duration::from_secs(5);

/// Runs `work`, and fails if it takes too long or holds more than `bytes_max` of Rust's heap at once.
pub fn bounded<T>(bytes_max: usize, work: impl FnOnce() -> T) -> T {
    // The schema table is loaded on first use, which is no input's fault.
    LOADED.call_once(|| _ = Schema::named(""));
    let (start, before) = (ThreadTime::now(), HEAP.current_usage());
    HEAP.reset_peak_usage();
    let result = work();
    let (time, bytes) = (start.elapsed(), HEAP.peak_usage().saturating_sub(before));
    assert!(bytes <= bytes_max, "it took {bytes} bytes, of {bytes_max} allowed");
    assert!(time <= TIME_MAX, "it took {time:?}");
    result
}

/// Writes seeds into the folder that `cargo xtask fuzz` names.
pub fn sow(seeds: impl IntoIterator<Item = Vec<u8>>) {
    let Some(folder) = std::env::var_os("HOPLINE_FUZZ_SEEDS") else { return };
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("cannot write a seed");
    }
}

/// In memory where that is to be had, since every input is written anew.
pub fn folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).expect("cannot make a temporary folder")
}

pub fn parts(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    // As numbers, since libFuzzer learns from every comparison of slices.
    let is_separator = |window: &[u8; 4]| u32::from_ne_bytes(*window) == u32::from_ne_bytes(*SEPARATOR);
    while let Some(at) = input.array_windows().position(is_separator) {
        parts.push(&input[..at]);
        input = &input[at + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

/// Offsets 0 to 10: a plain batch with a gap, then transactions that abort, commit and stay open.
pub fn log(codec: Codec) -> Vec<Vec<u8>> {
    let data = |builder: BatchBuilder, gap| {
        let mut builder = builder.codec(codec);
        builder.push(1_000, Some(b"key"), Some(&b"value ".repeat(8)), &[(b"name", Some(b"text")), (b"null", None)]);
        builder.skip(gap).push(1_005, None, None, &[]).build()
    };
    vec![
        data(BatchBuilder::new(0).log_append_time(2_000), 1),
        data(BatchBuilder::new(3).transactional(7, 0), 0),
        data(BatchBuilder::new(5).transactional(8, 0), 0),
        BatchBuilder::marker(7, 3_000, 7, 0, Marker::Abort),
        BatchBuilder::marker(8, 3_000, 8, 0, Marker::Commit),
        data(BatchBuilder::new(9).transactional(7, 1), 0),
    ]
}
