//! The running broker: conformance, bad frames and retention.

use hopline_wire::{BatchBuilder, batches};
use kafka_protocol::messages::{ApiVersionsRequest, ConsumerGroupHeartbeatRequest};
use testbed::conformance::{Library, with_client, with_raw_requests};
use testbed::raw::{Raw, error_name, framed, plain};
use testbed::{Embedded, now_ms, wait_for};

use crate::hopline;

#[test]
fn it_conforms_through_librdkafka() {
    let differences = with_client(Embedded::start(&hopline()).kafka(), Library::Librdkafka).differences();
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn it_conforms_on_raw_requests() {
    let differences = with_raw_requests(Embedded::start(&hopline()).kafka()).differences();
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn it_says_what_it_is_for_and_keeps_its_directory_to_itself() {
    let mut broker = Embedded::start(&hopline());
    broker.attempt().exits(2).says(&[&broker.data_dir().to_string_lossy(), "another broker is running"]);
    broker.stop().exits(0).says(&["for trials and tests", "stopped"]);
}

#[test]
fn a_bad_frame_costs_only_its_connection() {
    let mut broker = Embedded::start(&hopline());
    let mut bystander = Raw::connect(broker.kafka());
    let topic = &bystander.new_topic(1);
    let request = |key: i16, version: i16, body: &[u8]| {
        framed(&[&key.to_be_bytes()[..], &version.to_be_bytes(), &[0, 0, 0, 1, 0, 0], body].concat())
    };
    let unserved = hopline_wire::encode_request(&ConsumerGroupHeartbeatRequest::default(), 0, 1, "raw").unwrap();
    let frames = [
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("TLS", vec![0x16, 3, 1, 0, 5]),
        ("a negative size", vec![0xff; 8]),
        ("one byte over the limit", ((100_u32 << 20) + 1).to_be_bytes().to_vec()),
        ("an empty frame", framed(&[])),
        ("garbage", framed(&[0xab; 1000])),
        ("an unknown API", request(9999, 0, &[])),
        ("an API that is not served", unserved.to_vec()),
        ("an unknown version", request(3, 99, &[])),
        ("two billion topics", request(3, 1, &i32::MAX.to_be_bytes())),
        ("a body that is cut off", request(0, 7, &[0xff, 0xff, 0])),
    ];
    for (offset, (what, frame)) in (0..).zip(&frames) {
        assert!(Raw::connect(broker.kafka()).is_closed_by(frame), "{what}");
        assert_eq!(bystander.produce(topic, None, plain(1)), offset, "after {what}");
    }
    assert_eq!(Raw::connect(broker.kafka()).call(&ApiVersionsRequest::default(), 0).error_code, 0);
    assert_eq!(broker.stop().exits(0).stderr.matches("closed the connection").count(), frames.len());
}

#[test]
fn old_segments_go_by_size() {
    let broker = Embedded::start(&hopline().with(&["--segment-size", "10KB", "--retention-size", "30KB"]));
    let mut raw = Raw::connect(broker.kafka());
    let topic = &raw.new_topic(1);
    // Four to a segment.
    for _ in 0..100 {
        raw.produce(topic, None, BatchBuilder::new(0).push(now_ms(), None, Some(&[7; 2400]), &[]).build());
    }
    wait_for("retention", || (raw.list_offset(topic, 0, -2) == (0, 84)).then_some(()));
    let files = std::fs::read_dir(broker.data_dir().join(format!("{topic}-0"))).unwrap();
    let mut names = Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    names.retain(|name| name.ends_with(".log"));
    names.sort();
    assert_eq!(names, [84, 88, 92, 96].map(|base| format!("{base:020}.log")));
    assert_eq!(error_name(raw.fetch(topic, 83, false).error_code), "OffsetOutOfRange");
    let oldest = raw.fetch(topic, 84, false).records.unwrap();
    assert_eq!(batches(&oldest).next().unwrap().unwrap().base_offset(), 84);
}
