use bytes::{BufMut, Bytes};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::mutate;
use crate::builder::seal;
use crate::{Batch, BatchBuilder, BatchError, BatchHeader, Codec, Marker, Scratch, batches};

type Nullable = Option<Vec<u8>>;

#[derive(Debug, PartialEq)]
struct Owned {
    offset: i64,
    timestamp: i64,
    key: Nullable,
    value: Nullable,
    headers: Vec<(Vec<u8>, Nullable)>,
}

fn read(bytes: &[u8], scratch: &mut Scratch) -> Result<Vec<Owned>, BatchError> {
    let batch = Batch::parse(bytes)?;
    batch.verify()?;
    let own = |record: crate::Record<'_>| Owned {
        offset: record.offset,
        timestamp: record.timestamp,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: record.headers().map(|(name, value)| (name.into(), value.map(Vec::from))).collect(),
    };
    batch.records(scratch)?.map(|record| record.map(own)).collect()
}

fn random_bytes(random: &mut StdRng, size_max: usize) -> Nullable {
    let mut pattern = vec![0; random.random_range(1..200)];
    random.fill(&mut pattern[..]);
    let size = random.random_range(0..=size_max);
    random.random_bool(0.8).then(|| pattern.into_iter().cycle().take(size).collect())
}

fn random_batch(random: &mut StdRng, codec: Codec, value_size_max: usize) -> (Vec<u8>, Vec<Owned>) {
    let mut offset = random.random_range(0..1 << 62);
    let mut builder = BatchBuilder::new(offset).codec(codec);
    let mut records = Vec::new();
    for _ in 0..random.random_range(0..8) {
        let gap = [0, 0, 1, 100_000][random.random_range(0..4)];
        offset += i64::from(gap);
        let record = Owned {
            offset,
            timestamp: random.random::<i64>() >> random.random_range(0..64),
            key: random_bytes(random, 3),
            value: random_bytes(random, value_size_max),
            headers: (0..random.random_range(0..5))
                .map(|_| (b"h".repeat(random.random_range(0..3)), random_bytes(random, 80)))
                .collect(),
        };
        let headers: Vec<_> = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref())).collect();
        builder.skip(gap).push(record.timestamp, record.key.as_deref(), record.value.as_deref(), &headers);
        records.push(record);
        offset += 1;
    }
    (builder.build(), records)
}

fn two_records(mut builder: BatchBuilder) -> Vec<u8> {
    builder.push(20, Some(b"k"), Some(b"v"), &[]).push(10, None, None, &[]).build()
}

#[test]
fn every_codec_gives_back_what_was_written() {
    let mut scratch = Scratch::new();
    for seed in 0..40 {
        for codec in Codec::ALL {
            let size = if seed % 10 == 0 { 100_000 } else { 300 };
            let (bytes, records) = random_batch(&mut StdRng::seed_from_u64(seed), codec, size);
            assert_eq!(read(&bytes, &mut scratch), Ok(records), "seed {seed}, {codec}");
        }
    }
}

#[test]
fn a_spoiled_batch_never_panics_and_leaves_the_scratch_usable() {
    let mut scratch = Scratch::new();
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let (sound, records) = random_batch(&mut random, Codec::ALL[seed as usize % 5], 300);
        for _ in 0..100 {
            let mut bytes = sound.clone();
            mutate(&mut bytes, &mut random);
            if bytes[17..] != sound[17..] {
                assert!(read(&bytes, &mut scratch).is_err(), "seed {seed}");
            }
            seal(&mut bytes);
            if let Ok(found) = read(&bytes, &mut scratch) {
                let batch = Batch::parse(&bytes).unwrap();
                let range = batch.base_offset()..=batch.last_offset();
                assert_eq!(found.len(), batch.record_count() as usize, "seed {seed}");
                assert!(found.is_sorted_by(|a, b| a.offset < b.offset), "seed {seed}");
                assert!(found.iter().all(|record| range.contains(&record.offset)), "seed {seed}");
            }
        }
        assert_eq!(read(&sound, &mut scratch), Ok(records), "seed {seed}");
    }
}

#[test]
fn another_implementation_reads_the_same_fields() {
    let bytes = two_records(BatchBuilder::new(40).transactional(7, 3).producer(7, 3, 9));
    let batch = Batch::parse(&bytes).unwrap();
    assert_eq!((batch.producer_id(), batch.producer_epoch(), batch.base_sequence()), (7, 3, 9));
    let set = kafka_protocol::records::RecordBatchDecoder::decode(&mut Bytes::from(bytes)).unwrap();
    let found: Vec<_> =
        set.records.iter().map(|r| (r.offset, r.timestamp, r.producer_id, r.transactional, r.key.as_deref())).collect();
    assert_eq!(found, [(40, 20, 7, true, Some(&b"k"[..])), (41, 10, 7, true, None)]);
}

#[test]
fn log_append_time_replaces_each_timestamp() {
    let records = read(&two_records(BatchBuilder::new(0).log_append_time(99)), &mut Scratch::new()).unwrap();
    assert_eq!([records[0].timestamp, records[1].timestamp], [99, 99]);
}

#[test]
fn an_emptied_batch_keeps_its_range_whatever_codec_it_names() {
    for codec in Codec::ALL {
        let mut bytes = BatchBuilder::new(10).skip(5).build();
        bytes[22] |= codec as u8;
        seal(&mut bytes);
        assert_eq!(Batch::parse(&bytes).unwrap().last_offset(), 14);
        assert_eq!(read(&bytes, &mut Scratch::new()), Ok(vec![]));
    }
}

#[test]
fn control_records_are_told_apart() {
    let marker = |bytes: &[u8]| Batch::parse(bytes).unwrap().marker();
    let keyed = |key: &[u8]| marker(&BatchBuilder::new(0).control(1, 0).push(0, Some(key), None, &[]).build());
    for kind in [Marker::Abort, Marker::Commit] {
        let bytes = BatchBuilder::marker(5, 0, 1, 0, kind);
        assert_eq!((marker(&bytes), bytes.len()), (Ok(Some(kind)), 78));
    }
    assert_eq!(keyed(&[0, 9, 0, 1, 7]), Ok(Some(Marker::Commit)), "a later version");
    assert_eq!(keyed(&[0, 0, 0, 2]), Ok(None), "a leader change");
    assert!(keyed(&[0xff, 0xff, 0, 1]).is_err() && keyed(&[0, 0]).is_err());
    assert_eq!(marker(&BatchBuilder::new(0).control(1, 0).build()), Ok(None));
    assert_eq!(marker(&BatchBuilder::new(0).push(0, Some(&[0; 4]), None, &[]).build()), Ok(None));
}

#[test]
fn every_prefix_of_a_batch_is_a_cut_off_tail() {
    let one = two_records(BatchBuilder::new(0));
    for size in 1..one.len() {
        let bytes = [&one[..], &one[..size]].concat();
        let mut found = batches(&bytes);
        assert!(found.next().unwrap().is_ok());
        assert!(found.next().unwrap().unwrap_err().is_cut_off(), "{size} bytes");
        assert!(found.next().is_none());
        assert_eq!(found.position(), one.len());
    }
}

#[test]
fn false_header_fields_are_named() {
    let with = |at: usize, patch: &[u8]| {
        let mut bytes = two_records(BatchBuilder::new(0));
        bytes[at..at + patch.len()].copy_from_slice(patch);
        seal(&mut bytes);
        read(&bytes, &mut Scratch::new()).unwrap_err()
    };
    assert_eq!(with(0, &i64::MAX.to_be_bytes()), BatchError::Header("offset"));
    assert_eq!(with(8, &[0x7f; 4]), BatchError::Length(0x7f7f_7f7f));
    assert_eq!(with(8, &[0; 9]), BatchError::Length(0));
    assert_eq!(with(16, &[3]), BatchError::Magic(3));
    assert_eq!(with(22, &[5]), BatchError::Header("compression type"));
    assert_eq!(with(22, &[3]), BatchError::Compression(Codec::Lz4));
    assert_eq!(with(57, &[0xff; 4]), BatchError::Header("record count"));
    for (at, value) in [(57, 1), (57, 3), (23, 0)] {
        assert!(matches!(with(at, &[0, 0, 0, value]), BatchError::Record(_)));
    }
}

#[test]
fn a_bare_header_that_counts_two_billion_records_is_one_error() {
    let mut bytes = BatchBuilder::new(0).build();
    bytes[57..BatchHeader::SIZE].copy_from_slice(&i32::MAX.to_be_bytes());
    let batch = Batch::parse(&bytes).unwrap();
    let found: Vec<_> = batch.records(&mut Scratch::new()).unwrap().map(|record| record.is_ok()).collect();
    assert_eq!(found, [false]);
}

#[test]
fn reading_steps_past_a_legacy_message() {
    let mut bytes = Vec::new();
    bytes.put_i64(6);
    bytes.put_i32(22);
    bytes.put_slice(&[0, 0, 0, 0, 1, 0]);
    bytes.put_bytes(0xff, 16);
    bytes.extend(two_records(BatchBuilder::new(7)));
    let found: Vec<_> = batches(&bytes).map(|batch| batch.map(|batch| batch.base_offset())).collect();
    assert_eq!(found, [Err(BatchError::Legacy { magic: 1, last_offset: 6, size: 34 }), Ok(7)]);
}
