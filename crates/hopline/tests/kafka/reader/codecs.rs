use std::io::{Read, Write};
use std::net::TcpStream;

use hopline_wire::{BatchBuilder, Codec, batches, decode_response, encode_request, split_response};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, TopicName};
use rdkafka::consumer::Consumer;
use rdkafka::producer::Producer;
use rdkafka::{Message, Offset, TopicPartitionList};
use testbed::{PATIENCE, now_ms, wait_for};

use super::*;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
/// Enough for several blocks of snappy and of lz4 in a batch.
const COUNT: usize = 400;

fn value(index: usize) -> String {
    format!("{index} ").repeat(100)
}

/// `key=value` of every record that is written, in order.
fn written() -> Vec<String> {
    let of_codec = |codec| (0..COUNT).map(move |i| format!("{codec}={}", value(i)));
    CODECS.into_iter().flat_map(of_codec).collect()
}

fn with_outcome(seen: &Seen, outcome: Outcome) -> Vec<String> {
    let rows = seen.rows.iter().filter(|row| row.outcome == outcome);
    rows.map(|row| format!("{}={}", row.key, row.value)).collect()
}

fn await_every_codec_on_disk(kafka: &Kafka, topic: &str) {
    let file = kafka.log_dir(1).join(format!("{topic}-0/{:020}.log", 0));
    wait_for("a batch of each codec", || {
        let bytes = std::fs::read(&file).unwrap();
        let stored: Vec<_> = batches(&bytes).flatten().map(|batch| batch.codec()).collect();
        Codec::ALL.iter().all(|codec| stored.contains(codec)).then_some(())
    });
}

#[test]
fn every_codec_of_librdkafka_is_read() {
    let kafka = Kafka::shared();
    let topic = topic(&kafka, &[]);
    for codec in CODECS {
        let producer = kafka.producer(&[("compression.type", codec), ("linger.ms", "200")]);
        for value in (0..COUNT).map(value) {
            let record = FutureRecord::to(&topic).key(codec).payload(&value);
            producer.send_result(record).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }
    await_every_codec_on_disk(&kafka, &topic);
    assert!(with_outcome(&Reader::of(&kafka).read(&topic), Outcome::Committed) == written());
}

#[test]
fn every_codec_of_the_java_client_is_read_with_its_transactions() {
    let kafka = Kafka::shared();
    let topic = topic(&kafka, &[]);
    java_client(&kafka, &[&["write", &topic, &COUNT.to_string()], &CODECS[..]].concat());
    await_every_codec_on_disk(&kafka, &topic);
    let reader = Reader::of(&kafka);
    let seen = wait_for("the last marker", || Some(reader.read(&topic)).filter(|seen| seen.open.is_empty()));
    assert!(with_outcome(&seen, Outcome::Committed) == written());
    assert_eq!(with_outcome(&seen, Outcome::Aborted), CODECS.map(|c| format!("{c}=aborted")));
    assert_eq!(seen.lost, [0; 0]);
}

#[test]
fn real_consumers_read_our_batches_of_every_codec() {
    let kafka = Kafka::shared();
    let topic = topic(&kafka, &[]);
    for (codec, name) in Codec::ALL.into_iter().zip(CODECS) {
        let mut builder = BatchBuilder::new(0).codec(codec);
        for value in (0..COUNT).map(value) {
            builder.push(now_ms(), Some(name.as_bytes()), Some(value.as_bytes()), &[]);
        }
        let mut brokers = kafka.bootstrap.split(',');
        assert!(brokers.any(|broker| produce(broker, &topic, builder.build())), "{name}");
    }
    await_every_codec_on_disk(&kafka, &topic);

    let written = written();
    let by_java = java_client(&kafka, &["read", &topic, &written.len().to_string()]);
    assert!(by_java.lines().eq(&written));

    let consumer = kafka.consumer(&unique("reader"), &[("check.crcs", "true")]);
    let mut from = TopicPartitionList::new();
    from.add_partition_offset(&topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&from).unwrap();
    for expected in written {
        let message = consumer.poll(PATIENCE).unwrap().unwrap();
        let (key, value) = (message.key().unwrap(), message.payload().unwrap());
        assert_eq!([key, b"=", value].concat(), expected.as_bytes());
    }
}

/// Whether the broker took the batch, which only the leader does.
fn produce(broker: &str, topic: &str, batch: Vec<u8>) -> bool {
    const VERSION: i16 = 9;
    let data = TopicProduceData::default()
        .with_name(TopicName(topic.to_owned().into()))
        .with_partition_data(vec![PartitionProduceData::default().with_records(Some(batch.into()))]);
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(vec![data]);
    let mut stream = TcpStream::connect(broker).unwrap();
    stream.write_all(&encode_request(&request, VERSION, 1, "test").unwrap()).unwrap();
    let mut size = [0; 4];
    stream.read_exact(&mut size).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut frame).unwrap();
    let (_, body) = split_response::<ProduceRequest>(frame.into(), VERSION).unwrap();
    let response = decode_response::<ProduceRequest>(body, VERSION).unwrap();
    response.responses[0].partition_responses[0].error_code == 0
}
