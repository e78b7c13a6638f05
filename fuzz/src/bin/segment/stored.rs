//! The files beside a segment, and the records of the internal topics. What is read must be written the same.

use hopline_fuzz::bounded;
use hopline_segment::internal::{Encoded, GroupRecord, TransactionRecord};
use hopline_segment::{Aborted, OffsetEntry, ProducerEntry, TimeEntry};
use hopline_wire::{Schema, WireError};

/// A partition's number may bring a copy of its topic's name.
const DECODED_PER_BYTE_MAX: usize = 512;

pub fn companion_seeds() -> Vec<Vec<Vec<u8>>> {
    vec![vec![[&[0, 1, 0, 0, 0, 0, 0, 0, 0, 2][..], &[0; 92]].concat()]]
}

pub fn check_companions(parts: &[&[u8]]) {
    let mut file = parts[0].to_vec();
    rewrite(&file, |bytes, out| OffsetEntry::decode(bytes).encode(out));
    rewrite(&file, |bytes, out| TimeEntry::decode(bytes).encode(out));
    rewrite(&file, |bytes, out| Aborted::decode(bytes).map_or((), |entry| entry.encode(out)));
    if let Some((start, covered)) = file.split_at_mut_checked(6) {
        start[2..].copy_from_slice(&hopline_wire::crc32c(covered).to_be_bytes());
    }
    if let Ok(entries) = bounded(2 * file.len(), || ProducerEntry::decode_all(&file)) {
        assert_eq!(ProducerEntry::encode_all(&entries), file);
    }
}

fn rewrite<const SIZE: usize>(file: &[u8], recode: impl Fn(&[u8; SIZE], &mut Vec<u8>)) {
    for entry in file.as_chunks().0.iter().take(2) {
        let mut out = Vec::new();
        recode(entry, &mut out);
        assert!(out.is_empty() || out == entry);
    }
}

/// Values that only the schema table describes. A key's record type picks one.
const STORED: [&str; 10] = [
    "TransactionLogValue",
    "OffsetCommitValue",
    "GroupMetadataValue",
    "ConsumerGroupMemberMetadataValue",
    "ConsumerGroupCurrentMemberAssignmentValue",
    "ConsumerGroupTargetAssignmentMemberValue",
    "ShareGroupStatePartitionMetadataValue",
    "StreamsGroupTopologyValue",
    "ConsumerProtocolSubscription",
    "ConsumerProtocolAssignment",
];

/// Keys of each type, with values of each version whose fields are all zero or all one.
pub fn record_seeds() -> Vec<Vec<Vec<u8>>> {
    let key = |record_type| [&[0, record_type][..], b"\0\x01g\0\x01t\0\0\0\x02"].concat();
    let value = |version, fill| [&[0, version][..], &[fill; 80]].concat();
    let values = move || (0..5).flat_map(move |version| [value(version, 0), value(version, 1)]);
    (0..STORED.len() as u8).flat_map(|record_type| values().map(move |value| vec![key(record_type), value])).collect()
}

/// The parts are a key and, unless it is a tombstone, a value.
pub fn check_record(parts: &[&[u8]]) {
    let (key, value) = (parts[0], parts.get(1).copied());
    let bytes_max = 4096 + DECODED_PER_BYTE_MAX * (key.len() + value.map_or(0, <[u8]>::len));
    settles(bounded(bytes_max, || GroupRecord::decode(key, value)), GroupRecord::decode, GroupRecord::encode);
    let transaction = bounded(bytes_max, || TransactionRecord::decode(key, value));
    settles(transaction, TransactionRecord::decode, TransactionRecord::encode);

    let (Some(pick), Some([0, version, body @ ..])) = (key.get(1), value) else { return };
    let (schema, version) = (Schema::named(STORED[usize::from(*pick) % STORED.len()]).unwrap(), i16::from(*version));
    let (mut written, mut again) = (Vec::new(), Vec::new());
    // A null where none belongs is read, but not written. One under a tag is written as absent.
    if let Ok(read) = bounded(bytes_max, || schema.decode(version, body))
        && schema.encode(version, &read, &mut written).is_ok()
    {
        schema.encode(version, &schema.decode(version, &written).unwrap(), &mut again).unwrap();
        assert_eq!(again, written);
    }
}

type Decoded<T> = Result<Option<T>, WireError>;

/// We write one version, which lacks some fields of the others, so it is the bytes that must come out the same.
fn settles<T>(
    record: Decoded<T>,
    decode: fn(&[u8], Option<&[u8]>) -> Decoded<T>,
    encode: fn(&T) -> Result<Encoded, WireError>,
) {
    let Ok(Some(record)) = record else { return };
    let (key, value) = encode(&record).unwrap();
    assert_eq!(encode(&decode(&key, value.as_deref()).unwrap().unwrap()), Ok((key, value)));
}
