//! `hopline dump-log`. An input is four bytes that pick a kind, a decoder, a release and flags, then two parts.
//!
//! The parts are a file and the segment beside it, or else the key and value of a segment's only record.

#![no_main]

// By path, since its crate would bring OpenSSL and librdkafka.
#[allow(dead_code, unused_imports)]
#[path = "../../../crates/inspect/src/dump/mod.rs"]
mod dump;

use std::fs;

use dump::{Class, Decoder, Options, Release};
use hopline_fuzz::{SEPARATOR, bounded, folder, log, parts, sow};
use hopline_wire::{BatchBuilder, Codec, DECOMPRESSED_BYTES_MAX, Schema, Stored, batches};

const KINDS: [&str; 7] = ["data", "control", "log", "index", "timeindex", "txnindex", "snapshot"];
const RELEASES: [Release; 4] = [Release::NEWEST, Release(3, 4), Release(3, 9), Release(4, 2)];
const DECODERS: [Option<Decoder>; 7] = [
    None,
    Some(Decoder::Offsets),
    Some(Decoder::TransactionLog),
    Some(Decoder::ShareGroupState),
    Some(Decoder::ClusterMetadata),
    Some(Decoder::Classes { key: Class::String, value: Class::String }),
    Some(Decoder::Classes { key: Class::Integer, value: Class::Long }),
];

libfuzzer_sys::fuzz_target!(init: sow(seeds()), |input: &[u8]| {
    if let Some((picks, rest)) = input.split_first_chunk() {
        let parts = parts(rest);
        check(picks.map(usize::from), parts[0], parts.get(1).copied());
    }
});

fn seeds() -> Vec<Vec<u8>> {
    let seed = |kind, decoder, first: &[u8], second: &[u8]| [&[kind, decoder, 0, 1], first, SEPARATOR, second].concat();
    let (plain, mut seeds) = (log(Codec::None).concat(), Vec::new());
    for fill in [0, 1] {
        let body = |start: &[u8]| [start, &[fill; 90]].concat();
        for (decoder, kind) in (1..).zip([Stored::GroupKey, Stored::TransactionKey, Stored::ShareKey]) {
            let key = |id: i16| [&id.to_be_bytes()[..], &[0; 30]].concat();
            seeds.extend(Schema::all(kind).map(|(id, _)| seed(0, decoder, &key(id), &body(&[0, 0]))));
        }
        seeds.extend(Schema::all(Stored::Metadata).map(|(id, _)| seed(0, 4, &[], &body(&[1, id as u8, 0]))));
        seeds.extend((0..7).map(|id| seed(1, 0, &[0, 0, 0, id], &body(&[0, 0]))));
        seeds.extend((3..7).map(|kind| seed(kind, 0, &body(&[0, fill]), &plain)));
    }
    seeds.extend(Codec::ALL.map(|codec| seed(2, 5, &log(codec).concat(), &[])));
    seeds
}

fn check([kind, decoder, release, flags]: [usize; 4], first: &[u8], second: Option<&[u8]>) {
    let record = |mut builder: BatchBuilder| builder.push(1_000, Some(first), second, &[]).build();
    let (suffix, segment) = match KINDS[kind % KINDS.len()] {
        "data" => ("log", record(BatchBuilder::new(0))),
        "control" => ("log", record(BatchBuilder::new(0).control(7, 0))),
        "log" => ("log", first.to_vec()),
        suffix => (suffix, second.unwrap_or_default().to_vec()),
    };
    let folder = folder();
    let path = |suffix| format!("{}/00000000000000000000.{suffix}", folder.path().display());
    fs::write(path("log"), &segment).unwrap();
    if suffix != "log" {
        fs::write(path(suffix), first).unwrap();
    }
    if suffix == "timeindex" {
        fs::write(path("index"), []).unwrap();
    }
    let options = Options {
        files: vec![path(suffix)],
        release: RELEASES[release % RELEASES.len()],
        decoder: DECODERS[decoder % DECODERS.len()].clone(),
        deep_iteration: flags & 1 != 0,
        skip_record_metadata: flags & 2 != 0,
        verify_index_only: flags & 4 != 0,
        index_sanity_check: flags & 8 != 0,
        ..Options::default()
    };

    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let bytes_max = (1 << 20) + 1024 * (first.len() + segment.len()) + expanded_bytes_max(&segment);
    let result = bounded(bytes_max, || dump::run(&options, &mut stdout, &mut stderr));
    let text = String::from_utf8(stdout).expect("Java prints only UTF-8");
    if let Err(error) = &result {
        assert!(error.to_string().contains(&path("")), "the message names no file: {error}");
    }
    if suffix == "log"
        && !options.deep_iteration
        && options.decoder.is_none()
        && let Ok(whole) = batches(&segment).collect::<Result<Vec<_>, _>>()
    {
        let listed = text.lines().skip(2).map(|line| line.ends_with(" isvalid: true"));
        assert!(result.is_ok() && listed.eq(whole.iter().map(|batch| batch.verify().is_ok())), "{text}");
    }
}

/// The batch target holds each codec to a closer limit. Here the text of what it expands to counts too.
fn expanded_bytes_max(segment: &[u8]) -> usize {
    let plain = batches(segment).all(|batch| batch.is_ok_and(|batch| batch.codec() == Codec::None));
    if plain { 0 } else { 6 * DECOMPRESSED_BYTES_MAX }
}
