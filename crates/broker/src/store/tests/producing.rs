use hopline_segment::Aborted;
use hopline_wire::Codec;
use kafka_protocol::ResponseError::*;

use super::*;

fn sequenced(epoch: i16, sequence: i32, count: usize) -> Vec<u8> {
    filled(BatchBuilder::new(0).producer(7, epoch, sequence), count)
}

fn transactional(id: i64, epoch: i16, sequence: i32, count: usize) -> Vec<u8> {
    filled(BatchBuilder::new(0).transactional(id, epoch).producer(id, epoch, sequence), count)
}

fn mark(store: &mut Store, id: i64, epoch: i16, marker: Marker) {
    store.append_marker("t", 0, Producer { id, epoch }, marker, NOW).unwrap();
}

#[test]
fn sequences_and_epochs_follow_kafka() {
    let (_dir, mut store) = store_with(&[]);
    for (epoch, sequence, count, expected) in [
        (1, i32::MAX - 2, 2, Ok(0)), // a producer that is not known may start anywhere
        (1, i32::MAX, 2, Ok(2)),
        (1, 1, 1, Ok(4)),
        (1, i32::MAX, 2, Ok(2)),
        (1, i32::MAX, 1, Err(OutOfOrderSequenceNumber)),
        (1, 3, 1, Err(OutOfOrderSequenceNumber)),
        (1, 2, 1, Ok(5)),
        (1, 3, 1, Ok(6)),
        (1, i32::MAX - 2, 2, Ok(0)),
        (1, 4, 1, Ok(7)),
        (1, i32::MAX - 2, 2, Err(OutOfOrderSequenceNumber)), // six batches back
        (0, 5, 1, Err(InvalidProducerEpoch)),
        (2, 5, 1, Err(OutOfOrderSequenceNumber)),
        (2, 0, 1, Ok(8)),
        (1, 4, 1, Err(InvalidProducerEpoch)),
    ] {
        assert_eq!(produce(&mut store, &sequenced(epoch, sequence, count)), expected, "{epoch} {sequence} {count}");
        store = restart(store);
    }
}

#[test]
fn an_open_transaction_holds_back_readers_until_a_marker_fences_it() {
    let (_dir, mut store) = store_with(&[]);
    mark(&mut store, 0, 0, Marker::Abort);
    assert_eq!(produce(&mut store, &transactional(0, 1, 0, 5)), Ok(1));
    assert_eq!((log(&store).stable(), log(&store).end()), (1, 6));
    assert_eq!(produce(&mut store, &filled(BatchBuilder::new(0).producer(0, 1, 5), 1)), Err(InvalidTxnState));
    mark(&mut store, 0, 2, Marker::Abort);
    assert_eq!(produce(&mut store, &transactional(0, 1, 5, 1)), Err(InvalidProducerEpoch));
    assert_eq!(produce(&mut store, &transactional(1, 0, 0, 5)), Ok(7));
    mark(&mut store, 1, 0, Marker::Commit);

    let aborted = Aborted { producer_id: 0, first_offset: 1, last_offset: 6, stable_offset: 7 };
    let index = fs::read(log(&store).segments[0].path.with_extension("txnindex")).unwrap();
    assert_eq!(Aborted::decode(&index.try_into().unwrap()), Some(aborted));
    assert_eq!(consume(log(&store), 0, 1).iter().map(|row| row.0).collect::<Vec<_>>(), [7, 8, 9, 10, 11]);
}

#[test]
fn idle_producers_expire_but_not_with_a_transaction_open() {
    let (_dir, mut store) = store_with(&[]);
    produce(&mut store, &sequenced(0, 0, 1)).unwrap();
    produce(&mut store, &transactional(8, 0, 0, 1)).unwrap();
    for (now, left) in [(NOW, &[7, 8][..]), (NOW + DAY - 1000, &[7, 8]), (NOW + DAY, &[8])] {
        store.tick(now).unwrap();
        assert_eq!(log(&store).producers().iter().map(|entry| entry.producer_id).collect::<Vec<_>>(), left);
    }
}

#[test]
fn unsound_batches_get_kafkas_codes() {
    let (_dir, mut store) = store_with(&[("cleanup.policy", "compact"), ("max.message.bytes", "500")]);
    let flipped = |at: usize, bits: u8| {
        let mut bytes = plain(1);
        bytes[at] ^= bits;
        bytes
    };
    let one = |timestamp, key| BatchBuilder::new(0).push(timestamp, key, None, &[]).build();
    for (what, bytes, expected) in [
        ("nothing", vec![], InvalidRecord),
        ("checksum", flipped(100, 1), CorruptMessage),
        ("format v1", flipped(16, 3), InvalidRecord),
        ("format v6", flipped(16, 4), CorruptMessage),
        ("cut off", plain(1)[..100].to_vec(), InvalidRecord),
        ("two batches", plain(1).repeat(2), InvalidRecord),
        ("no records", plain(0), InvalidRecord),
        ("base offset", filled(BatchBuilder::new(3), 1), InvalidRecord),
        ("gap", BatchBuilder::new(0).skip(1).push(NOW, Some(b"k"), None, &[]).build(), InvalidRecord),
        ("marker", BatchBuilder::marker(0, NOW, 1, 0, Marker::Commit), InvalidRecord),
        ("no sequence", sequenced(0, -1, 1), InvalidRecord),
        ("no producer", transactional(-1, 0, 0, 1), InvalidRecord),
        ("no key", one(NOW, None), InvalidRecord),
        ("too large", plain(5), MessageTooLarge),
        ("future", one(NOW + DAY, Some(b"k")), InvalidTimestamp),
        ("stamped", filled(BatchBuilder::new(0).log_append_time(NOW), 1), InvalidTimestamp),
    ] {
        assert_eq!(produce(&mut store, &bytes), Err(expected), "{what}");
    }
    assert_eq!(log(&store).size(), 0);
    assert_eq!(store.produce(OFFSETS_TOPIC, 0, &plain(1), NOW, |_| Ok(())).unwrap_err().error, InvalidTopicException);
}

#[test]
fn log_append_time_is_the_brokers_and_a_retry_gets_the_first() {
    let (_dir, mut store) = store_with(&[("message.timestamp.type", "LogAppendTime")]);
    for now in [NOW + 5, NOW + 9] {
        assert_eq!(store.produce("t", 0, &sequenced(0, 0, 2), now, |_| Ok(())).unwrap().append_ms, NOW + 5);
    }
    assert_eq!(log(&restart(store)).find_time(NOW + 1).unwrap(), Some((0, NOW + 5)));
}

#[test]
fn retention_by_time_empties_the_log_and_keeps_its_offsets() {
    let (_dir, mut store) = store_with(&[("retention.ms", "5000")]);
    produce(&mut store, &transactional(7, 0, 0, 3)).unwrap();
    store.tick(NOW + 5000).unwrap();
    assert_eq!(log(&store).start(), 0);
    store.tick(NOW + 6000).unwrap();
    let mut store = restart(store);
    assert_eq!((log(&store).start(), log(&store).size()), (3, 0));
    assert_eq!(produce(&mut store, &transactional(7, 0, 0, 3)), Ok(0));
    assert_eq!(produce(&mut store, &plain(1)), Ok(3));
    assert_eq!(log(&store).stable(), 3, "the transaction is still open");
}

#[test]
fn compaction_keeps_what_stays_of_a_batch_as_it_was() {
    let (_dir, mut store) = store_with(&[("cleanup.policy", "compact"), ("retention.bytes", "0")]);
    let mut builder = BatchBuilder::new(0).codec(Codec::Lz4).producer(7, 1, 40);
    let headers = [(&b"h"[..], Some(&b"1"[..])), (b"h", None)];
    builder.push(NOW - 9, Some(b"key"), None, &[]).push(NOW - 5, Some(b"kept"), Some(b"v"), &headers);
    for bytes in [builder.push(NOW, Some(b"key"), None, &[]).build(), plain(7), plain(7)] {
        produce(&mut store, &bytes).unwrap();
    }
    store.tick(NOW).unwrap();
    let (bytes, mut scratch) = (log(&store).read(0, 1, 0, true).unwrap().bytes, Scratch::new());
    let batch = Batch::parse(&bytes).unwrap();
    assert_eq!((batch.base_offset(), batch.last_offset(), batch.record_count()), (0, 2, 1));
    assert_eq!((batch.codec(), batch.producer_id(), batch.base_sequence()), (Codec::Lz4, 7, 40));
    let record = batch.records(&mut scratch).unwrap().next().unwrap().unwrap();
    assert_eq!((record.offset, record.timestamp, record.value), (1, NOW - 5, Some(&b"v"[..])));
    assert_eq!(record.headers().collect::<Vec<_>>(), headers);
}

#[test]
fn under_both_policies_only_retention_moves_the_start() {
    let (_dir, mut store) = store_with(&[("cleanup.policy", "compact,delete"), ("retention.ms", "5000")]);
    for now in [NOW, NOW + 10_000] {
        let start = log(&store).end();
        for _ in 0..3 {
            let mut builder = BatchBuilder::new(0);
            produce(&mut store, &builder.push(now, Some(b"key"), Some(&[0; 900]), &[]).build()).unwrap();
        }
        for (later, expected) in [(0, start), (1000, start), (6000, start + 3)] {
            store.tick(now + later).unwrap();
            assert_eq!(log(&store).start(), expected);
        }
    }
}

#[test]
fn internal_topics_stay_small() {
    let (_dir, mut store) = store_with(&[]);
    for round in 0..300 {
        let (now, producer) = (NOW + round * DAY, Producer { id: 1, epoch: 0 });
        let records = [(b"same".to_vec(), Some(vec![round as u8])), (round.to_string().into_bytes(), None)];
        store.append_internal(OFFSETS_TOPIC, Some(producer), &records, now).unwrap();
        store
            .append_marker(OFFSETS_TOPIC, 0, producer, [Marker::Abort, Marker::Commit][round as usize % 2], now)
            .unwrap();
        store.tick(now).unwrap();
    }
    let store = restart(store);
    let log = store.internal(OFFSETS_TOPIC);
    assert!(log.size() < 3000 && log.segments.len() < 5, "{} bytes in {} files", log.size(), log.segments.len());
    let last = consume(log, 0, 1).into_iter().rfind(|row| row.1 == b"same");
    assert_eq!(last.unwrap().2, Some(vec![299_i64 as u8]));
}
