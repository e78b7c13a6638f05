use hopline_wire::{Batch, BatchBuilder, Codec, batches};
use rdkafka::producer::FutureRecord;
use testbed::raw::{error_name, filled, plain};
use testbed::{now_ms, send};

use super::*;

#[test]
fn every_codec_is_stamped_and_nothing_else_changes() {
    let rig = Rig::start(View::Single, &[]);
    let (topic, mut raw, now) = (rig.topic(&[]), rig.raw(), now_ms());
    let own: [(&str, Option<&[u8]>); 4] =
        [("a", Some(b"1")), ("b", None), ("a", Some(b"")), ("x-isotopes", Some(b"2"))];
    let value = [b'v'; 2000];
    type Nullable<'a> = Option<&'a [u8]>;
    let sent: [(i64, Nullable, Nullable, &[_]); 3] = [
        (now, Some(b"key"), Some(&value), &own),
        (now - 9000, Some(b"tombstone"), None, &[]),
        (now, None, Some(b""), &[]),
    ];
    for codec in Codec::ALL {
        let mut batch = BatchBuilder::new(0).codec(codec);
        for (time, key, value, own) in sent {
            batch.push(time, key, value, &Vec::from_iter(own.iter().map(|(name, value)| (name.as_bytes(), *value))));
        }
        raw.produce(&topic, None, batch.build());
        let mut damaged = batch.build();
        *damaged.last_mut().unwrap() ^= 1;
        assert_eq!(error_name(raw.try_produce(&topic, None, damaged).0), "CorruptMessage", "{codec}");
    }
    for codec in Codec::ALL {
        let producer = rig.gateway.kafka().producer(&[("compression.type", codec.name()), ("client.id", "intake-1")]);
        send(&producer, FutureRecord::to(&topic).key("key").payload(&value));
    }

    let stored = read(&rig.kafka, &topic, 20, &[]);
    for (record, sent) in stored[..15].iter().zip(sent.iter().cycle()) {
        let time = record.timestamp().to_millis().unwrap();
        assert_eq!((time, record.key(), record.payload(), &own_headers(record)[..]), *sent);
        assert_eq!(hops(record), "raw");
    }
    assert!(stored[15..].iter().all(|record| hops(record) == "intake" && record.payload() == Some(&value)));
    let log = raw.fetch(&topic, 0, false).records.unwrap();
    assert_eq!(Vec::from_iter(batches(&log).map(|batch| batch.unwrap().codec())), Codec::ALL.repeat(2));
    assert_eq!([rig.records("started"), rig.records("unreadable")], [20, 15]);
}

#[test]
fn a_retry_on_another_gateway_is_one_record_with_the_same_trace_id() {
    let (first, second) = (Rig::start(View::Single, &[]), Rig::start(View::Mirror, &[]));
    let topic = first.topic(&[]);
    let id = testbed::wait_for("a producer id", || {
        Some(first.raw().try_init(None, 60_000)).filter(|answer| answer.error_code == 0)
    });
    let batch = filled(BatchBuilder::new(0).producer(id.producer_id.0, id.producer_epoch, 0), 2);
    let ids = || {
        let ids = read(&first.kafka, &topic, 2, &[]).into_iter().map(|record| match reading(&record) {
            Reading::Stamp(stamp) => stamp.trace,
            other => panic!("{other:?}"),
        });
        Vec::from_iter(ids)
    };
    assert_eq!([&first, &second].map(|rig| rig.raw().produce(&topic, None, batch.clone())), [0, 0]);
    let log = first.raw().fetch(&topic, 0, false).records.unwrap();
    let stored = Batch::parse(&log).unwrap();
    assert_eq!((stored.size(), stored.producer_id()), (log.len(), id.producer_id.0));
    let before = ids();
    assert_ne!(before[0], before[1]);

    // Only a topic that has forgotten the first try shows what the second gateway wrote.
    first.kafka.delete_topic(&topic);
    first.kafka.create_topic(&topic, 1);
    testbed::wait_for("the new topic", || (second.raw().try_produce(&topic, None, batch.clone()).0 == 0).then_some(()));
    assert_eq!(ids(), before);
}

#[test]
fn the_file_chooses_topics_names_and_the_share() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let settings = "[gateway.trace]\nsample = 0.5\npipeline = 'orders'\nexclude = ['.*-raw']\n\
                    [[gateway.trace.service]]\nclient-id = 'r(.*)'\nname = 's$1'\n";
    std::fs::write(&file, settings).unwrap();
    let rig = Rig::start(View::Single, &["--config", file.path().to_str().unwrap()]);
    let topic = rig.topic(&[]);
    let others = [format!("{topic}-raw"), format!("{topic}-changelog"), rig.marker_topic.clone()];
    rig.kafka.create_topics(&others.each_ref().map(String::as_str), 1, &[]);
    for other in &others {
        rig.raw().await_leader(other, 1);
        rig.raw().produce(other, None, plain(1));
        assert_eq!(headers(&read(&rig.kafka, other, 1, &[])[0]).count(), 0, "{other}");
    }
    rig.raw().produce(&topic, None, plain(100));
    let stored = read(&rig.kafka, &topic, 100, &[]);
    let count = |kind| stored.iter().filter(|record| hops(record) == kind).count() as u64;
    assert_eq!([count("saw"), count("NotSampled")], [rig.records("started"), 100 - rig.records("started")]);
    assert!((15..85).contains(&count("saw")));
    assert!(stored.iter().flat_map(headers).any(|header| header == ("x-isotope-pipeline", Some(b"orders"))));

    let gateway = ["gateway", "-b", &rig.kafka.bootstrap, "--listen", "127.0.0.1:0"];
    hopline().with(&["--trace", "--sample", "50"]).run(&gateway).exits(2).says(&["from 0 to 1"]);
    hopline().with(&["--sample", "0.5"]).run(&gateway).exits(2).says(&["--trace"]);
}
