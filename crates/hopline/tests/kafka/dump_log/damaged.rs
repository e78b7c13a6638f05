//! Spoiled copies of what the broker wrote.

use std::fs;

use hopline_wire::{BatchBuilder, BatchError, Codec, batches, legacy};

use super::{Cases, FIRST};

/// Flips a bit in each of `count` copies, anywhere but in compressed data, where the decompressors may disagree.
pub fn add_flips(cases: &mut Cases, log: &str, to: &str, count: usize) {
    let bytes = fs::read(cases.path(log)).unwrap();
    let (mut places, mut start) = (Vec::new(), 0);
    for batch in batches(&bytes) {
        let (size, header, codec) = match batch {
            Ok(batch) => (batch.size(), 61, batch.codec()),
            Err(BatchError::Legacy { size, .. }) => {
                (size, 22, legacy::Message::parse(&bytes[start..]).unwrap().codec().unwrap())
            }
            Err(error) => panic!("{error}"),
        };
        places.extend(start..start + if codec == Codec::None { size.min(120) } else { header });
        start += size;
    }
    for number in 0..count {
        let mut spoiled = bytes.clone();
        spoiled[places[number * 7919 % places.len()]] ^= 1 << (number % 8);
        cases.write(&format!("{to}-{number}/0.log"), &spoiled);
        cases.add(&format!("{to}-{number}/0.log"), &["--print-data-log"]);
    }
}

pub fn add_cases(cases: &mut Cases) {
    let read = |suffix| fs::read(cases.path(&format!("data/{FIRST}.{suffix}"))).unwrap();
    let (log, index, times, aborts) = (read("log"), read("index"), read("timeindex"), read("txnindex"));
    let padded = |zeros: usize| [log.clone(), vec![0; zeros]].concat();
    for (name, bytes) in [
        ("cut/0.log", &log[..log.len() - 5]),
        ("short/0.log", &log[..11]),
        ("empty/0.log", &[]),
        ("spare/0.log", &padded(17)),
        ("padded/0.log", &padded(18)),
        ("text/0.log", b"2026-01-01 00:00:00 INFO this is some other program's log\n"),
        ("names/server.log", &log),
        ("names/0.log.deleted", &log),
        ("names/no-dot", &log),
        ("names/7.checkpoint", &log),
        ("names/bootstrap.checkpoint", &log),
        ("alone/0.index", &index[..80]),
        ("cut/0.txnindex", &aborts[..aborts.len() - 1]),
        ("text/0.txnindex", &[b'x'; 80]),
    ] {
        cases.write(name, bytes);
        cases.add(&format!(".//{name},data/{FIRST}.txnindex,"), &["--deep-iteration"]);
    }
    cases.add("absent/0.log", &[""]);

    // Closed indexes whose entries are out of order, or point amiss.
    let used = |bytes: &[u8], size| -> Vec<Vec<u8>> {
        bytes.chunks(size).take_while(|entry| entry.iter().any(|byte| *byte != 0)).map(Vec::from).collect()
    };
    let (mut index, mut times) = (used(&index, 8), used(&times, 12));
    cases.write("padded/0.index", &index.concat());
    cases.write("padded/0.timeindex", &times.concat());
    cases.add("padded/0.index,padded/0.timeindex", &["", "--index-sanity-check"]);
    for slot in [1, 4] {
        index[slot][3] ^= 1;
    }
    times.swap(0, 2);
    times[3][7] ^= 1;
    times[4][9] ^= 1;
    let mut files = Vec::new();
    for copy in 0..14 {
        for (suffix, bytes) in [("log", log.clone()), ("index", index.concat()), ("timeindex", times.concat())] {
            cases.write(&format!("amiss-{copy}/0.{suffix}"), &bytes);
        }
        files.push(format!("amiss-{copy}/0.index,amiss-{copy}/0.timeindex"));
    }
    cases.add(&files.join(","), &["", "--index-sanity-check"]);
    add_flips(cases, &format!("data/{FIRST}.log"), "flip", 40);
    add_long_logs(cases);
}

/// Long enough for several threads. Gaps lie within batches and between them, and each fault comes late.
fn add_long_logs(cases: &mut Cases) {
    let batch = |number: i64| {
        let mut batch = BatchBuilder::new(number * 41 + number / 2).codec(Codec::ALL[number as usize % 2 * 3]);
        for place in 0..40 {
            let value = format!("{number}-{place} ").repeat(if number % 5 == 0 { 1 } else { 200 });
            batch.skip((place == 20).into()).push(place, None, Some(value.as_bytes()), &[]);
        }
        batch.build()
    };
    let log = Vec::from_iter((0..300).map(batch));
    let mut miscounted = log.clone();
    miscounted[200][60] += 1;
    cases.write("long/0.log", &log.concat());
    cases.write("long-padded/0.log", &[log.concat(), vec![0; 100]].concat());
    cases.write("long-miscounted/0.log", &miscounted.concat());
    cases.add("long/0.log", &["", "--print-data-log", "--deep-iteration --max-bytes 3000000"]);
    cases.add("long-padded/0.log", &["--deep-iteration"]);
    cases.add("long-miscounted/0.log", &["--deep-iteration"]);
}

pub fn add_snapshots(cases: &mut Cases) {
    let files = fs::read_dir(cases.path("rolled")).unwrap().map(|entry| entry.unwrap().path());
    let snapshots = files.filter(|path| path.extension().is_some_and(|suffix| suffix == "snapshot"));
    let bytes = snapshots.map(|path| fs::read(path).unwrap()).max_by_key(Vec::len).unwrap();
    for at in [0, 1, 3, 6, 7, 9, 10, 30] {
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x80;
        cases.write(&format!("flipped-{at}.snapshot"), &flipped);
        cases.write(&format!("cut-{at}.snapshot"), &bytes[..at]);
        cases.add(&format!("flipped-{at}.snapshot,cut-{at}.snapshot"), &[""]);
    }
}
