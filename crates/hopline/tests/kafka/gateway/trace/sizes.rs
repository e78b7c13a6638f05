//! Stamping never makes a batch too large.

use hopline_wire::{BatchBuilder, Codec};
use kafka_protocol::messages::IncrementalAlterConfigsRequest;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use rdkafka::producer::{FutureRecord, Producer};
use testbed::raw::{PRODUCE, error_name, produce_request, text};
use testbed::{now_ms, wait_for};

use super::*;

/// Ten records that come to `bytes` before compression.
fn batch_of(bytes: usize, codec: Codec) -> Vec<u8> {
    let with = |padding: usize, codec| {
        let mut batch = BatchBuilder::new(0).codec(codec);
        for length in [100; 9].into_iter().chain([padding]) {
            batch.push(1_700_000_000_000, None, Some(&vec![b'v'; length]), &[]);
        }
        batch.build()
    };
    with((0..bytes).rev().find(|padding| with(*padding, Codec::None).len() == bytes).unwrap(), codec)
}

/// How many of each ten records are stamped.
fn stamped(rig: &Rig, topic: &str, batches: usize) -> Vec<usize> {
    let stored = read(&rig.kafka, topic, batches * 10, &[]);
    stored.chunks(10).map(|batch| batch.iter().filter(|record| hops(record) == "raw").count()).collect()
}

#[test]
fn near_the_limit_as_many_records_are_stamped_as_fit() {
    let rig = Rig::start(View::Single, &[]);
    let (topic, mut raw) = (rig.topic(&[("max.message.bytes", "8000")]), rig.raw());
    for bytes in [7999, 8000, 6200, 2000] {
        raw.produce(&topic, None, batch_of(bytes, Codec::None));
    }
    assert_eq!(error_name(raw.try_produce(&topic, None, batch_of(8001, Codec::None)).0), "MessageTooLarge");
    raw.send(&produce_request(&topic, None, batch_of(7999, Codec::None)).with_acks(0), PRODUCE);
    raw.produce(&topic, None, batch_of(2000, Codec::None));
    assert_eq!(stamped(&rig, &topic, 6), [0, 0, 3, 10, 0, 10]);

    let expanding = rig.topic(&[("max.message.bytes", "8000"), ("compression.type", "uncompressed")]);
    raw.produce(&expanding, None, batch_of(6200, Codec::Zstd));
    assert_eq!(stamped(&rig, &expanding, 1), [3]);
    assert_eq!(rig.gateway.metric("hopline_gateway_trace_resent_batches_total", &[]), 0.0);
    assert_eq!(rig.gateway.stderr().matches("raise the topic's max.message.bytes").count(), 2, "once for each topic");
}

#[test]
fn a_limit_that_was_just_lowered_costs_only_stamps() {
    let rig = Rig::start(View::Single, &[]);
    let resent = || rig.gateway.metric("hopline_gateway_trace_resent_batches_total", &[]);
    // On a slow machine the gateway may learn the new limit first.
    wait_for("a stamped batch to be refused", || {
        let (topic, mut raw) = (rig.topic(&[]), rig.raw());
        raw.produce(&topic, None, batch_of(2000, Codec::None));
        let limit = AlterableConfig::default().with_name(text("max.message.bytes")).with_value(Some(text("4000")));
        let resource = AlterConfigsResource::default().with_resource_type(2).with_resource_name(text(&topic));
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![limit])]);
        assert_eq!(Raw::connect(&rig.kafka.node(1)).call(&request, 0).responses[0].error_code, 0);
        // Its checksum is wrong, so it is never stored, and the size is what a broker looks at first.
        let mut probe = batch_of(4001, Codec::None);
        probe[100] ^= 1;
        wait_for("the new limit", || {
            (error_name(raw.try_produce(&topic, None, probe.clone()).0) == "MessageTooLarge").then_some(())
        });
        for bytes in [3999, 3000] {
            raw.send(&produce_request(&topic, None, batch_of(bytes, Codec::None)), PRODUCE);
        }
        (0..2).for_each(|_| raw.skip_answer());
        let stored = read(&rig.kafka, &topic, 30, &[]);
        assert!(stored[19].payload().unwrap().len() > stored[29].payload().unwrap().len(), "the order is kept");
        assert_eq!(stamped(&rig, &topic, 2), [10, 0]);
        (resent() > 0.0).then_some(())
    });
}

#[test]
fn full_batches_of_librdkafka_all_arrive_in_order() {
    const RECORDS: usize = 4000;
    let rig = Rig::start(View::Single, &[]);
    let topic = rig.topic(&[]);
    let producer = rig.gateway.kafka().producer(&[("linger.ms", "500")]);
    let value = |number: usize| format!("{number:01000}");
    for number in 0..RECORDS {
        producer.send_result(FutureRecord::<(), _>::to(&topic).payload(&value(number)).timestamp(now_ms())).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let stored = read(&rig.kafka, &topic, RECORDS, &[]);
    assert!(stored.iter().enumerate().all(|(number, record)| record.payload() == Some(value(number).as_bytes())));
    let stamped = stored.iter().filter(|record| hops(record) == "unknown").count();
    assert!(stamped > 0 && stamped < RECORDS, "{stamped}");
    assert_eq!(rig.kafka.watermarks(&topic, 0), (0, RECORDS as i64));
}
