use hopline_isotope::format::{Reading, TraceHeaders};
use hopline_wire::{Batch, Codec, Marker, Scratch};

use super::*;
use crate::trace::mark::Fetched;
use crate::trace::unpack::Unpacker;

fn traced(mut batch: BatchBuilder, records: usize) -> Vec<u8> {
    (0..records).for_each(|_| push(&mut batch, b"value", &library_stamp("placed")));
    batch.build()
}

/// The offsets that get a marker, and how many records were unreadable.
fn marked(log: &[Vec<u8>], fetch_offset: i64, aborted: &[(i64, i64)]) -> (Vec<i64>, u64) {
    let (topic, records) = ("placed".to_owned(), log.concat().into());
    let fetched = Fetched { topic, partition: 3, fetch_offset, records, aborted: aborted.to_vec() };
    let mut offsets = Vec::new();
    let unreadable = fetched.mark("ship", &mut Unpacker::default(), |headers| {
        let bytes = BatchBuilder::new(0).push_list(NOW, None, None, headers).build();
        let (batch, mut scratch) = (Batch::parse(&bytes).unwrap(), Scratch::new());
        let record = batch.records(&mut scratch).unwrap().next().unwrap().unwrap();
        let Reading::Marker(marker) = record.headers().collect::<TraceHeaders<'_>>().read().0 else { panic!() };
        let position = marker.position.unwrap();
        assert_eq!((&*marker.consumer, marker.fetched_only, position.partition), ("ship", true, 3));
        offsets.push(position.offset);
    });
    (offsets, unreadable)
}

#[test]
fn only_traced_records_from_the_fetch_offset_to_the_last_whole_batch_are_marked() {
    for codec in Codec::ALL {
        let mut compacted = BatchBuilder::new(4).codec(codec);
        push(compacted.skip(2), b"bare", &[]);
        compacted.skip(3);
        let emptied = BatchBuilder::new(11).skip(2).build();
        let mut cut = traced(BatchBuilder::new(13).codec(codec), 2);
        cut.pop();
        let log = [traced(BatchBuilder::new(0).codec(codec), 4), traced(compacted, 1), emptied, cut];
        assert_eq!(marked(&log, 2, &[]), (vec![2, 3, 10], 0), "{codec}");
    }
}

#[test]
fn an_aborted_transaction_is_skipped_up_to_its_marker() {
    let data = |offset, producer| traced(BatchBuilder::new(offset).transactional(producer, 0), 1);
    let end = |offset, producer, marker| BatchBuilder::marker(offset, NOW, producer, 0, marker);
    let log = [
        data(5, 1),
        data(6, 2),
        end(7, 1, Marker::Abort),
        data(8, 1),
        end(9, 2, Marker::Commit),
        end(10, 1, Marker::Commit),
        data(11, 1),
        traced(BatchBuilder::new(12), 1),
    ];
    assert_eq!(marked(&log, 5, &[(1, 11), (1, 2)]).0, [6, 8, 12]);
    assert_eq!(marked(&log, 5, &[]).0, [5, 6, 8, 11, 12]);
}

#[test]
fn a_damaged_batch_is_counted_and_not_marked() {
    let mut damaged = traced(BatchBuilder::new(0), 2);
    damaged[70] ^= 1;
    assert_eq!(marked(&[damaged, traced(BatchBuilder::new(2), 1)], 0, &[]), (vec![2], 2));
}
