//! Record batches in every codec, and the message sets that came before them.

#![no_main]

use hopline_fuzz::{SAMPLE, bounded, log, sow};
use hopline_wire::legacy::{Message, checksum};
use hopline_wire::{Batch, BatchBuilder, BatchError, Codec, DECOMPRESSED_BYTES_MAX, Record, Scratch, batches, stamp};

/// Larger batches are read, but not copied and written again.
const COPIED_BYTES_MAX: usize = 64 << 10;

libfuzzer_sys::fuzz_target!(init: sow(seeds()), |input: &[u8]| {
    tile(input);
    // With its length put right, so that a payload can grow and shrink.
    let mut whole = input.to_vec();
    if let Some(length) = whole.get_mut(8..12) {
        length.copy_from_slice(&(input.len() as u32 - 12).to_be_bytes());
    }
    if let Ok(batch) = Batch::parse(&whole) {
        check(&batch);
    }
    if let Ok(message) = Message::parse(&whole) {
        check_legacy(&message);
    }
});

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds: Vec<_> = Codec::ALL.into_iter().flat_map(log).collect();
    seeds.push(log(Codec::None).concat());
    seeds.extend(batches(SAMPLE).take(2).map(|batch| batch.unwrap().bytes().to_vec()));
    for magic in 0..2 {
        let inner = [message(0, magic, 0, 1_000, Some(b"key"), None), message(1, magic, 0, 1_005, None, Some(b"v"))];
        for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4] {
            let compressed = codec.compress(&inner.concat()).into_owned();
            seeds.push(message(41, magic, codec as u8, 1_005, None, Some(&compressed)));
        }
        seeds.extend(inner);
    }
    seeds
}

/// Batches follow one another with no byte left out, and a batch that lacks its last byte is only cut off.
fn tile(input: &[u8]) {
    let mut position = 0;
    for batch in batches(input) {
        match batch {
            Ok(batch) => {
                assert_eq!(batch.bytes(), &input[position..][..batch.size()]);
                assert!(Batch::parse(&batch.bytes()[..batch.size() - 1]).unwrap_err().is_cut_off());
                position += batch.size();
            }
            Err(BatchError::Legacy { size, .. }) => position += size,
            Err(_) => return,
        }
    }
    assert!(position >= input.len());
}

/// Memory follows what the bytes can expand to, and not what they claim. A growing buffer counts three times.
fn bytes_max(codec: Codec, size: usize) -> usize {
    let (ratio, block) = match codec {
        Codec::None => return 0,
        Codec::Gzip => (1_032, 128 << 10),
        Codec::Snappy => (22, 0),
        Codec::Lz4 => (255, 4 << 20),
        Codec::Zstd => (32 << 10, 128 << 10),
    };
    3 * ((ratio * size).min(DECOMPRESSED_BYTES_MAX) + block)
}

fn check(batch: &Batch<'_>) {
    let mut scratch = Scratch::new();
    let first = bounded(bytes_max(batch.codec(), batch.size()), || measure(batch, &mut scratch));
    let marker = bounded(bytes_max(batch.codec(), batch.size()), || batch.marker());
    assert!(batch.is_control() || marker == Ok(None));
    assert_eq!(measure(batch, &mut scratch), first, "a scratch buffer remembers its last batch");

    if first.is_ok_and(|bytes| bytes <= COPIED_BYTES_MAX) {
        let records: Vec<_> = batch.records(&mut scratch).unwrap().map(Result::unwrap).collect();
        rewrite(&records, Codec::ALL[batch.producer_epoch() as usize % Codec::ALL.len()]);
    }
}

/// About how many bytes the records hold. They must be as many as the header says, in order and in range.
fn measure(batch: &Batch<'_>, scratch: &mut Scratch) -> Result<usize, BatchError> {
    let (mut bytes, mut count, mut next) = (0, 0, batch.base_offset());
    for record in batch.records(scratch)? {
        let record = record?;
        assert!((next..=batch.last_offset()).contains(&record.offset));
        let headers = record.headers().flat_map(|(name, value)| [Some(name), value]);
        bytes += headers.chain([record.key, record.value]).map(|part| 1 + part.map_or(0, <[u8]>::len)).sum::<usize>();
        (count, next) = (count + 1, record.offset + 1);
    }
    assert_eq!(count, batch.record_count());
    Ok(bytes)
}

/// Records that are written, and stamped as by a leader, read the same.
fn rewrite(records: &[Record<'_>], codec: Codec) {
    let mut builder = BatchBuilder::new(0).codec(codec);
    for record in records {
        builder.push(record.timestamp, record.key, record.value, &record.headers().collect::<Vec<_>>());
    }
    let stamped = stamp(&Batch::parse(&builder.build()).unwrap(), 40, 1, false);
    let (batch, mut scratch) = (Batch::parse(&stamped).unwrap(), Scratch::new());
    batch.verify().unwrap();
    let again: Vec<_> = batch.records(&mut scratch).unwrap().map(Result::unwrap).collect();
    assert_eq!(again.len(), records.len());
    for ((offset, old), new) in (40..).zip(records).zip(again) {
        assert_eq!((offset, old.timestamp, old.key, old.value), (new.offset, new.timestamp, new.key, new.value));
        assert!(old.headers().eq(new.headers()));
    }
}

fn message(offset: i64, magic: u8, attributes: u8, time: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> Vec<u8> {
    let mut body = [&[magic, attributes], &time.to_be_bytes()[..8 * usize::from(magic)]].concat();
    for part in [key, value] {
        body.extend(part.map_or(-1, |part| part.len() as i32).to_be_bytes());
        body.extend(part.unwrap_or_default());
    }
    let length = body.len() as u32 + 4;
    [&offset.to_be_bytes()[..], &length.to_be_bytes(), &checksum(0, &body).to_be_bytes(), &body].concat()
}

/// A wrapper holds plain messages of its own format, and each reads the same when it is written alone.
fn check_legacy(outer: &Message<'_>) {
    let (mut scratch, bytes_max) = (Scratch::new(), outer.codec().map_or(0, |codec| bytes_max(codec, outer.size())));
    let Ok(last) = bounded(bytes_max, || outer.messages(&mut scratch).map(|all| all.last().unwrap().offset)) else {
        return;
    };
    assert!(outer.magic == 0 || outer.offset == 0 || last == outer.offset);
    for inner in outer.messages(&mut scratch).unwrap().take(16) {
        assert_eq!((inner.magic, inner.codec()), (outer.magic, Ok(Codec::None)));
        let Ok((key, value)) = inner.contents() else { continue };
        let written = message(inner.offset, inner.magic, 0, inner.timestamp, key, value);
        let again = Message::parse(&written).unwrap();
        assert_eq!((again.verify(), again.contents()), (Ok(()), Ok((key, value))));
        assert_eq!((again.offset, again.timestamp, again.size()), (inner.offset, inner.timestamp, written.len()));
    }
}
