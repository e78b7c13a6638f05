//! Whatever a client sends, or fails to read, costs its own connection and a bounded amount of memory.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use hopline_wire::{BatchBuilder, encode_request};
use kafka_protocol::messages::ProduceRequest;
use testbed::raw::{FETCH, PRODUCE, Raw, fetch_request, framed, plain, produce_request};
use testbed::{Gateway, Kafka, View, now_ms, wait_for};

use super::start;

const MEMORY_BYTES_MAX: u64 = 200_000_000;

/// Version 1 of the header, with no client id.
fn request(key: u8, version: u8, body: &[u8]) -> Vec<u8> {
    framed(&[&[0, key, 0, version, 0, 0, 0, 1, 0xff, 0xff], body].concat())
}

fn refusals(gateway: &Gateway) -> usize {
    gateway.metric("hopline_gateway_refusals_total", &[]) as usize
}

#[track_caller]
fn check_memory(gateway: &Gateway) {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        let peak = peak.unwrap().parse::<u64>().unwrap() * 1024;
        assert!(peak < MEMORY_BYTES_MAX, "the gateway took {peak} bytes");
        println!("the gateway took {peak} bytes");
    }
}

#[test]
fn a_bad_frame_costs_its_connection_and_no_other() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (kafka.spread_topic("bystander", 1), start(&kafka, View::Single, &[]));
    let mut bystander = Raw::connect(gateway.kafka());
    bystander.produce(&topic, None, plain(1));

    let whole = encode_request::<ProduceRequest>(&produce_request(&topic, None, plain(1)), PRODUCE, 1, "").unwrap();
    let many_names = [&3_000_000_u32.to_be_bytes()[..], &vec![0; 6_000_000]].concat();
    let begun = [&(100_u32 << 20).to_be_bytes()[..], &vec![0; 100_000]].concat();
    let mut bad = vec![
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "is it a Kafka client?"),
        (vec![0x16, 3, 1, 0, 200], "it speaks TLS"),
        (vec![0xff; 4], "announced a request of 4294967295 bytes"),
        (((100_u32 << 20) + 1).to_be_bytes().to_vec(), "announced a request of 104857601 bytes"),
        (framed(&[]), "ends too soon"),
        (whole[..whole.len() - 1].to_vec(), "it stalled"),
        (framed(&whole[4..whole.len() - 1]), "ProduceRequest v7 is malformed"),
        (request(3, 1, &[0x7f, 0xff, 0xff, 0xff]), "a length of 2147483647 does not fit"),
        (request(3, 1, &many_names), "decoding it would take more than"),
        (request(0, 2, &[]), "ProduceRequest has no version 2"),
        (request(3, 99, &[]), "(Metadata) v99, which is not offered"),
        (request(62, 0, &[]), "API key 62"),
        (request(250, 0, &[]), "API key 250"),
    ];
    bad.extend((0..100).map(|_| (begun.clone(), "it stalled")));
    thread::scope(|scope| {
        for (bytes, reason) in &bad {
            scope.spawn(|| assert!(Raw::connect(gateway.kafka()).is_closed_by(bytes), "{}", *reason));
        }
        bystander.produce(&topic, None, plain(10_000));
    });
    assert_eq!(bystander.produce(&topic, None, plain(1)), 10_001);
    wait_for("each reason in the log", || {
        bad.iter().all(|(_, reason)| gateway.stderr().contains(reason)).then_some(())
    });
    assert_eq!(refusals(&gateway), bad.len());
    check_memory(&gateway);
}

#[test]
fn huge_frames_that_never_end_take_bounded_memory() {
    let gateway = start(&Kafka::shared(), View::Single, &[]);
    let begun = [&(100_u32 << 20).to_be_bytes()[..], &vec![0; 99 << 20]].concat();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!(Raw::connect(gateway.kafka()).is_closed_by(&begun)));
        }
    });
    check_memory(&gateway);
}

#[test]
fn clients_that_never_read_take_bounded_memory_and_hold_nobody_up() {
    let kafka = Kafka::shared();
    let (topic, gateway) = (kafka.spread_topic("unread", 1), start(&kafka, View::Single, &[]));
    let mut bystander = Raw::connect(gateway.kafka());
    let mut batch = BatchBuilder::new(0);
    batch.push(now_ms(), None, Some(&vec![7; 1_000_000]), &[]);
    let batch = batch.build();
    (0..16).for_each(|_| _ = bystander.produce(&topic, None, batch.clone()));

    let fetch = encode_request(&fetch_request(&topic, 0, false), FETCH, 1, "deaf").unwrap();
    let deaf = Vec::from_iter((0..20).map(|_| {
        let mut stream = TcpStream::connect(gateway.address()).unwrap();
        stream.write_all(&fetch.repeat(100)).unwrap();
        stream
    }));
    wait_for("those beyond the budget to be closed", || {
        bystander.produce(&topic, None, plain(1));
        gateway.stderr().contains("it does not read its answers").then_some(())
    });
    assert!(bystander.fetch(&topic, 0, false).records.unwrap().len() >= batch.len());
    check_memory(&gateway);
    drop(deaf);
}
