//! Topics, and records outside transactions.

use std::time::{Duration, Instant};

use hopline_wire::{Codec, Marker, batches};
use kafka_protocol::messages::FetchRequest;

use super::proxy::Proxy;
use super::run::Run;
use crate::drivers::{Command, Library, Message};
use crate::raw::{FETCH, Raw, data, fetch_request, plain};
use crate::{PATIENCE, now_ms, unique};

pub fn topics_are_created_once(run: &mut Run) {
    let topic = &unique("created");
    run.tell(Command::CreateTopic { topic, partitions: 3 });
    run.raw.await_leader(topic, 3);
    let partitions = run.raw.metadata(topic, false).partitions.len();
    run.see("partitions", partitions, 3);
    run.see_refused("again", Command::CreateTopic { topic, partitions: 1 }, "exists");
}

pub fn an_idempotent_producer(run: &mut Run) {
    let (topic, id) = (&run.topic(), run.producer(&[]));
    run.send(id, topic, 0..5);
    run.see_partition(topic, "data 0-4 a/0; high 5, stable 5", "0-4 end 5", "0-4 end 5");
    run.close(&[id]);
}

pub fn a_forced_retry(run: &mut Run) {
    let (topic, proxy) = (&run.topic(), Proxy::start(&run.kafka.bootstrap));
    let id = run.producer(&[("bootstrap.servers", &proxy.address())]);
    run.send(id, topic, 0..5);
    run.send(id, topic, 5..10);
    let written = proxy.written();
    let copies = written.iter().filter(|(batch, _)| *batch == written[0].0).map(|(_, offset)| *offset);
    run.see("the offset in the answer to each copy of the first batch", copies.collect(), vec![0, 0]);
    run.see_partition(topic, "data 0-9 a/0; high 10, stable 10", "0-9 end 10", "0-9 end 10");
    run.close(&[id]);
}

pub fn every_codec(run: &mut Run) {
    let text = |text: &str| Some(text.to_owned());
    // kafka-python refuses to send a header without a value.
    let absent = if run.library == Library::Python { text("") } else { None };
    // Clients leave a batch uncompressed if it would not shrink.
    let headers = [("a", text("1")), ("b", absent), ("a", text("")), ("größe", text(&"x".repeat(500)))];
    let headers = Vec::from(headers.map(|(name, value)| (name.to_owned(), value)));
    let now = now_ms();
    let records =
        [(0, text("k"), text("snö ☃")), (-86_400_000, None, text("")), (7, text(""), None), (-1, text("k"), None)].map(
            |(shift, key, value)| Message {
                timestamp: now + shift,
                key,
                value,
                headers: headers.clone(),
                partition: 0,
            },
        );
    let codecs = [
        ("none", Codec::None),
        ("gzip", Codec::Gzip),
        ("snappy", Codec::Snappy),
        ("lz4", Codec::Lz4),
        ("zstd", Codec::Zstd),
    ];
    let topic = &run.topic();
    for (name, _) in codecs {
        let id = run.producer(&[("compression.type", name)]);
        let _: Vec<i64> = run.ask(Command::Send { id, topic, records: &records });
        run.close(&[id]);
    }
    let stored = run.raw.fetch(topic, 0, false).records.unwrap_or_default();
    let mut stored = Vec::from_iter(batches(&stored).map(|batch| batch.expect("a batch").codec()));
    stored.dedup();
    run.see("stored codecs", stored, codecs.map(|(_, codec)| codec).into());
    let sent = Vec::from_iter((0..20).zip(records.iter().cycle().cloned()));
    let unchanged = run.read(topic, "read_committed") == (sent, 20);
    run.see("the records come back unchanged", unchanged, true);
}

pub fn offsets_by_time(run: &mut Run) {
    let (topic, producer) = (&run.topic(), run.producer(&[("compression.type", "gzip")]));
    let start = now_ms() - 1000;
    for times in [[10, 30, 20], [25, 50, 40]] {
        let value = Some("x".repeat(200));
        let records = times.map(|ms| Message { timestamp: start + ms, value: value.clone(), ..Message::default() });
        let _: Vec<i64> = run.ask(Command::Send { id: producer, topic, records: &records });
    }
    let id = run.consumer(&unique("times"), "read_committed");
    for (ms, expected) in [(0, Some(0)), (10, Some(0)), (20, Some(1)), (31, Some(4)), (50, Some(4)), (51, None)] {
        let offset: Option<i64> = run.ask(Command::OffsetAt { id, topic, timestamp: start + ms });
        run.see(&format!("the first offset at or after {ms} ms"), offset, expected);
    }
    run.close(&[producer, id]);
}

pub fn long_polls(run: &mut Run) {
    const MOMENT: Duration = Duration::from_millis(300);
    let topic = &run.topic();
    let mut reader = Raw::connect(&run.kafka);
    let waiting = |offset, committed, min_bytes, wait: Duration| {
        fetch_request(topic, offset, committed).with_min_bytes(min_bytes).with_max_wait_ms(wait.as_millis() as i32)
    };
    let count = |reader: &mut Raw| {
        let answer = reader.receive::<FetchRequest>(FETCH);
        batches(answer.responses[0].partitions[0].records.as_deref().unwrap_or_default()).count()
    };

    let start = Instant::now();
    reader.send(&waiting(0, false, 1, MOMENT), FETCH);
    // Kafka's timer is coarser than ours.
    run.see("nothing comes, after the wait", (count(&mut reader), start.elapsed() > MOMENT * 9 / 10), (0, true));

    // These waits are longer than a read's patience, so only being woken ends them well.
    reader.send(&waiting(0, false, 1, PATIENCE * 2), FETCH);
    run.see("silent while there is nothing", reader.is_silent_for(MOMENT), true);
    run.raw.produce(topic, None, plain(1));
    run.see("woken by a batch", count(&mut reader), 1);

    reader.send(&waiting(0, false, 1000, PATIENCE * 2), FETCH);
    run.see("silent below min_bytes", reader.is_silent_for(MOMENT), true);
    run.raw.produce(topic, None, plain(200));
    run.see("woken at min_bytes", count(&mut reader), 2);

    let writer = run.raw.begin(&unique("poll"), topic);
    reader.send(&waiting(201, true, 1, PATIENCE * 2), FETCH);
    run.raw.produce(topic, Some(&writer.name), data(&writer, 0, 5));
    run.see("read_committed is silent while the transaction is open", reader.is_silent_for(MOMENT), true);
    run.raw.end(&writer, Marker::Commit);
    run.see("woken by the commit", count(&mut reader), 2);

    let mut small = fetch_request(topic, 100, false).with_max_bytes(1);
    small.topics[0].partitions[0].partition_max_bytes = 1;
    reader.send(&small, FETCH);
    run.see("the first batch comes whole, whatever the limit", count(&mut reader), 1);
}
