use std::collections::BTreeSet;

use hopline_isotope::format::{Reading, STAMP_HEADERS, TraceHeaders};
use hopline_wire::{Batch, Codec, Scratch};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::trace::stamp::{Room, Sending, Tally};
use crate::trace::unpack::Unpacker;

type Nullable = Option<Vec<u8>>;
type Header = (Vec<u8>, Nullable);

#[derive(Debug, PartialEq)]
struct Seen {
    /// All that stamping must leave alone.
    own: (i64, i64, Nullable, Nullable, Vec<Header>),
    /// The services of its hops, or what else its headers make it.
    hops: String,
    trace: Option<TraceId>,
}

fn sending(bytes: usize) -> Sending<'static> {
    let hop = Hop { service: "enrich".into(), topic: "enriched".into(), time_ms: NOW };
    let room = Room { bytes, counts_uncompressed: false };
    Sending { hop, partition: 0, pipeline: "orders", sample: 1.0, room, nonce: 1 << 100 }
}

fn stamp(sending: &Sending<'_>, batch: &[u8]) -> (Vec<u8>, Tally) {
    let (stamped, tally) = sending.stamp(batch, &mut Unpacker::default());
    assert_eq!(stamped.is_some(), tally.changed() > 0);
    (stamped.unwrap_or_else(|| batch.to_vec()), tally)
}

fn read(bytes: &[u8]) -> Vec<Seen> {
    let (batch, mut scratch) = (Batch::parse(bytes).unwrap(), Scratch::new());
    batch.verify().unwrap();
    let records = batch.records(&mut scratch).unwrap().map(Result::unwrap);
    let seen = records.map(|record| {
        let own = record.headers().filter(|(name, _)| !STAMP_HEADERS.map(str::as_bytes).contains(name));
        let own = own.map(|(name, value)| (name.to_vec(), value.map(Vec::from))).collect();
        let (hops, trace) = match record.headers().collect::<TraceHeaders<'_>>().read().0 {
            Reading::Stamp(stamp) => {
                (Vec::from_iter(stamp.hops.iter().map(|hop| &*hop.service)).join(" "), Some(stamp.trace))
            }
            other => (format!("{other:?}"), None),
        };
        let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
        Seen { own: (record.offset, record.timestamp, key, value, own), hops, trace }
    });
    seen.collect()
}

fn hops(bytes: &[u8]) -> Vec<String> {
    read(bytes).into_iter().map(|seen| seen.hops).collect()
}

fn bare(mut batch: BatchBuilder, records: usize) -> Vec<u8> {
    (0..records).for_each(|_| push(&mut batch, b"value", &[]));
    batch.build()
}

#[test]
fn each_kind_of_record_gets_what_it_is_due() {
    let mut batch = BatchBuilder::new(0);
    let not_sampled = vec![("x-isotope-ext", b"1;s=0".to_vec())];
    let garbled = vec![("x-isotope", b"{".to_vec())];
    for headers in [vec![], library_stamp("placed"), library_stamp("enriched"), not_sampled, garbled] {
        push(&mut batch, b"value", &headers);
    }
    let (stamped, tally) = stamp(&sending(1 << 20), &batch.build());
    assert_eq!(hops(&stamped), ["enrich", "intake enrich", "intake", "NotSampled", "enrich"]);
    assert_eq!(tally, Tally { started: 2, continued: 1, left: 2, ..Tally::default() });
    // Read from the topic and sent to it again, as on a retry topic.
    assert_eq!(hops(&stamp(&sending(1 << 20), &stamped).0)[..3], ["enrich enrich", "intake enrich enrich", "intake"]);
}

#[test]
fn records_that_continue_a_trace_get_the_room_first() {
    let mut batch = BatchBuilder::new(0);
    for headers in [vec![], vec![], library_stamp("placed"), library_stamp("placed")] {
        push(&mut batch, b"value", &headers);
    }
    let batch = batch.build();
    let whole = stamp(&sending(1 << 20), &batch).0.len();
    let within = |bytes| hops(&stamp(&sending(bytes), &batch).0).join(", ");
    assert_eq!(within(whole), "enrich, enrich, intake enrich, intake enrich");
    assert_eq!(within(whole - 1), "enrich, Bare, intake enrich, intake enrich");
    assert_eq!(within(batch.len() + 520), "Bare, Bare, intake enrich, intake enrich");
    assert_eq!(within(batch.len() + 100), "Bare, Bare, intake enrich, intake");
    assert_eq!(within(batch.len() + 1), "Bare, Bare, intake, intake");
}

#[test]
fn a_compressed_batch_uses_most_of_its_room() {
    for codec in &Codec::ALL[1..] {
        let batch = bare(BatchBuilder::new(0).codec(*codec), 400);
        let whole = stamp(&sending(1 << 20), &batch).0.len();
        let (_, tally) = stamp(&sending((batch.len() + whole) / 2), &batch);
        assert!((120..=220).contains(&tally.started), "{codec}: {tally:?}");
        let plain = Sending { room: Room { bytes: 20_000, counts_uncompressed: true }, ..sending(0) };
        assert!((20..40).contains(&stamp(&plain, &batch).1.started), "{codec}");
    }
}

#[test]
fn a_retry_keeps_its_trace_ids_and_nothing_else_shares_them() {
    let ids = |sending: Sending<'_>, (id, epoch, sequence)| {
        let batch = bare(BatchBuilder::new(0).producer(id, epoch, sequence), 2);
        Vec::from_iter(read(&stamp(&sending, &batch).0).into_iter().map(|seen| seen.trace.unwrap()))
    };
    let usual = || sending(1 << 20);
    let elsewhere = || Sending { nonce: 2 << 100, hop: Hop { time_ms: NOW + 7, ..usual().hop }, ..usual() };
    assert_eq!(ids(usual(), (5, 0, 10)), ids(elsewhere(), (5, 0, 10)));
    let others = [
        ids(usual(), (5, 0, 10)),
        ids(usual(), (5, 0, 12)),
        ids(usual(), (5, 1, 10)),
        ids(usual(), (6, 0, 10)),
        ids(Sending { partition: 1, ..usual() }, (5, 0, 10)),
        ids(Sending { hop: Hop { topic: "other".into(), ..usual().hop }, ..usual() }, (5, 0, 10)),
        ids(usual(), (-1, -1, -1)),
        ids(elsewhere(), (-1, -1, -1)),
    ];
    assert_eq!(BTreeSet::from_iter(others.concat()).len(), 16);
}

#[test]
fn sampling_is_decided_once() {
    let (stamped, tally) = stamp(&Sending { sample: 0.25, ..sending(1 << 20) }, &bare(BatchBuilder::new(0), 1000));
    assert!((200..300).contains(&tally.started) && tally.started + tally.not_sampled == 1000, "{tally:?}");
    for sample in [0.0, 1.0] {
        let (_, next) = stamp(&Sending { sample, ..sending(1 << 20) }, &stamped);
        assert_eq!((next.continued, next.left), (tally.started, tally.not_sampled));
    }
}

#[test]
fn what_cannot_be_read_is_left_for_the_broker() {
    let good = bare(BatchBuilder::new(0), 2);
    let mut damaged = good.clone();
    *damaged.last_mut().unwrap() ^= 2;
    let bomb = BatchBuilder::new(0).codec(Codec::Zstd).push(NOW, None, Some(&vec![0; 9 << 20]), &[]).build();
    let control = BatchBuilder::marker(0, NOW, 1, 0, hopline_wire::Marker::Commit);
    let short = Batch::parse(&good).unwrap().with_payload(good[..good.len() - 3].to_vec());
    for batch in [damaged, bomb, control, short, good.repeat(2), good[..70].to_vec(), b"garbage".to_vec()] {
        let (stamped, tally) = sending(1 << 20).stamp(&batch, &mut Unpacker::default());
        assert!(stamped.is_none() && tally.unreadable > 0, "{tally:?}");
    }
}

fn nullable() -> impl Strategy<Value = Nullable> {
    option::of(vec(any::<u8>(), 0..150))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn only_trace_headers_change_and_the_batch_stays_within_its_room(
        codec in select(&Codec::ALL[..]),
        records in vec((any::<i64>(), nullable(), nullable(), vec(
            (select(&["", "a", "x-isotope", "x-isotope-own", "X-Isotope"][..]), nullable()), 0..3,
        ), any::<bool>()), 1..8),
        spare in 0..4000usize,
    ) {
        let mut batch = BatchBuilder::new(0).codec(codec).transactional(9, 2).producer(9, 2, 40);
        let forwarded = library_stamp("placed");
        for (timestamp, key, value, own, is_forwarded) in &records {
            let own = own.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()));
            let more = forwarded.iter().filter(|_| *is_forwarded).map(|(name, value)| (name.as_bytes(), Some(&value[..])));
            batch.push(*timestamp, key.as_deref(), value.as_deref(), &Vec::from_iter(more.chain(own)));
        }
        let batch = batch.build();
        let (stamped, tally) = stamp(&sending(batch.len() + spare), &batch);
        prop_assert!(stamped.len() <= batch.len() + spare);
        prop_assert_eq!((&stamped[..8], &stamped[12..17], &stamped[21..61]), (&batch[..8], &batch[12..17], &batch[21..61]));
        let [before, after] = [&batch, &stamped].map(|bytes| Vec::from_iter(read(bytes).into_iter().map(|seen| seen.own)));
        prop_assert_eq!(before, after);
        prop_assert_eq!(hops(&stamped).iter().filter(|hops| hops.ends_with("enrich")).count() as u64, tally.changed());
        prop_assert_eq!(tally.changed() + tally.left + tally.no_room, records.len() as u64);
    }
}
