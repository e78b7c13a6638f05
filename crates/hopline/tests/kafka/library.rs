//! The library that services link, against real brokers.

use std::net::TcpListener;
use std::time::Duration;

use hopline_isotope::format::{Marker, Position, Reading, Stamp, TraceHeaders};
use hopline_isotope::{Context, Loss, MarkerProducer, Tracer};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, FutureProducer, FutureRecord, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use testbed::{Cluster, ClusterOptions, Kafka, PATIENCE, send, unique, wait_for};

mod samples;

fn topics<const N: usize>(kafka: &Kafka, names: [&str; N]) -> [String; N] {
    let names = names.map(unique);
    kafka.create_topics(&names.each_ref().map(String::as_str), 1, &[]);
    names
}

fn reader(kafka: &Kafka, topic: &str) -> BaseConsumer {
    let consumer = kafka.consumer(&unique("reader"), &[]);
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();
    consumer
}

fn next(consumer: &BaseConsumer) -> BorrowedMessage<'_> {
    wait_for("a record", || consumer.poll(Duration::from_millis(100))?.ok())
}

fn read(kafka: &Kafka, topic: &str, count: usize) -> Vec<OwnedMessage> {
    let consumer = reader(kafka, topic);
    (0..count).map(|_| next(&consumer).detach()).collect()
}

fn pairs(message: &OwnedMessage) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
    message.headers().unwrap().iter().map(|header| (header.key, header.value))
}

fn reading(message: &OwnedMessage) -> Reading<'_> {
    let (reading, faults) = pairs(message).collect::<TraceHeaders>().read();
    assert!(faults.is_empty(), "{faults:?}");
    reading
}

fn stamp(message: &OwnedMessage) -> Stamp<'_> {
    let Reading::Stamp(stamp) = reading(message) else { panic!("not stamped: {message:?}") };
    stamp
}

fn marker(message: &OwnedMessage) -> Marker<'_> {
    let Reading::Marker(marker) = reading(message) else { panic!("not a marker: {message:?}") };
    marker
}

fn order(topic: &str) -> FutureRecord<'_, str, str> {
    FutureRecord::to(topic).key("order-1").payload("{}")
}

/// One traced record, as a consumer gets it.
fn placed_order(kafka: &Kafka) -> OwnedMessage {
    let [placed] = topics(kafka, ["placed"]);
    send(&kafka.producer(&[]), Tracer::new("intake", "orders").stamp(order(&placed), &Context::none()));
    read(kafka, &placed, 1).remove(0)
}

fn losses(tracer: &Tracer) -> u64 {
    Loss::ALL.iter().map(|&reason| tracer.lost(reason)).sum()
}

#[test]
fn a_forwarded_record_keeps_its_own_headers_and_gains_one_hop() {
    let kafka = Kafka::shared();
    let [placed, enriched] = topics(&kafka, ["placed", "enriched"]);
    let own = [("a", Some(&b"1"[..])), ("b", None), ("a", Some(b"")), ("x-isotope-mine", Some(b"\xff"))];
    let headers = own.iter().fold(OwnedHeaders::new(), |headers, &(key, value)| headers.insert(Header { key, value }));
    let intake = Tracer::new("intake", "orders");
    send(&kafka.producer(&[]), intake.stamp(order(&placed).headers(headers), &Context::none()));

    let consumer = reader(&kafka, &placed);
    let input = next(&consumer);
    let enrich = Tracer::new("enrich", "other");
    let producer: BaseProducer = kafka.config(&[]).create().unwrap();
    for context in [enrich.adopt(&input), Context::none()] {
        let record = BaseRecord::<(), str>::to(&enriched).payload("{}").headers(input.headers().unwrap().detach());
        producer.send(enrich.stamp(record, &context)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    let input = input.detach();
    let outputs = read(&kafka, &enriched, 2);
    for output in &outputs {
        assert_eq!(pairs(output).take(4).collect::<Vec<_>>(), own);
        let stamp = stamp(output);
        let path: Vec<_> = stamp.hops.iter().map(|hop| (&*hop.service, &*hop.topic)).collect();
        assert_eq!(path, [("intake", &*placed), ("enrich", &*enriched)]);
        assert_eq!((stamp.trace, stamp.pipeline.as_deref()), (self::stamp(&input).trace, Some("orders")));
        assert_eq!(stamp.ids.unwrap().parent, Some(self::stamp(&input).ids.unwrap().id));
    }
    assert_ne!(stamp(&outputs[0]).ids, stamp(&outputs[1]).ids);
}

#[test]
fn every_kind_of_producer_carries_a_burst_of_markers() {
    const BURST: usize = 2000;
    let kafka = Kafka::shared();
    let [markers] = topics(&kafka, ["markers"]);
    let input = placed_order(&kafka).set_partition(3);
    let tracer = Tracer::builder("ship").group("shippers").marker_topic(&markers).build();
    let config = kafka.config(&[("enable.idempotence", "true")]);
    let inputs = || (0..BURST as i64).map(|offset| input.clone().set_offset(offset));

    let base: BaseProducer = config.create().unwrap();
    inputs().for_each(|input| drop(tracer.record_consume(&input, &base)));
    base.flush(PATIENCE).unwrap();
    let threaded: ThreadedProducer<Tracer> = config.create_with_context(tracer.clone()).unwrap();
    inputs().for_each(|input| drop(tracer.record_consume(&input, &threaded)));
    threaded.flush(PATIENCE).unwrap();
    let future: FutureProducer = config.create().unwrap();
    inputs().for_each(|input| drop(tracer.record_consume(&input, &future)));
    future.flush(PATIENCE).unwrap();

    assert_eq!(losses(&tracer), 0);
    for (index, message) in read(&kafka, &markers, 3 * BURST).iter().enumerate() {
        let marker = marker(message);
        let position = Position { topic: input.topic().into(), partition: 3, offset: (index % BURST) as i64 };
        assert_eq!((message.key(), message.payload()), (None, None));
        assert_eq!((marker.trace, marker.position), (stamp(&input).trace, Some(position)));
        assert_eq!((&*marker.consumer, marker.group.as_deref()), ("ship", Some("shippers")));
    }
}

#[test]
fn a_thousand_links_reach_the_topic() {
    let kafka = Kafka::shared();
    let [batched] = topics(&kafka, ["batched"]);
    let tracer = Tracer::new("batch", "orders");
    let context: Context = (0..1005).map(|_| tracer.start()).collect();
    send(&kafka.producer(&[]), tracer.stamp(order(&batched), &context));
    let outputs = read(&kafka, &batched, 1);
    assert_eq!((stamp(&outputs[0]).links.len(), stamp(&outputs[0]).links_omitted), (1000, 4));
}

#[test]
fn a_marker_never_enters_a_transaction() {
    let kafka = Kafka::shared();
    let [enriched] = topics(&kafka, ["enriched"]);
    let input = placed_order(&kafka);
    let tracer = Tracer::builder("enrich").marker_topic("not a valid topic name").build();
    let producer = kafka.transactional_producer(&unique("enrich"));

    producer.begin_transaction().unwrap();
    let context = tracer.record_consume(&input, &producer);
    send(&producer, tracer.stamp(order(&enriched), &context));
    producer.commit_transaction(PATIENCE).unwrap();

    assert_eq!((tracer.lost(Loss::MarkerTransactional), losses(&tracer)), (1, 1));
    assert_eq!(stamp(&read(&kafka, &enriched, 1)[0]).trace, stamp(&input).trace);
}

/// Consumes until a marker has failed and another was skipped for it.
fn consume_until_paused(tracer: &Tracer, input: &OwnedMessage, producer: &impl MarkerProducer) {
    wait_for("markers to fail and pause", || {
        assert_eq!(tracer.record_consume(input, producer).trace_id(), Some(stamp(input).trace));
        (tracer.lost(Loss::MarkerFailed) > 0 && tracer.lost(Loss::MarkerPaused) > 0).then_some(())
    });
}

#[test]
fn a_broker_that_never_answers_costs_only_markers() {
    let input = placed_order(&Kafka::shared());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", silent.local_addr().unwrap().to_string()).set("message.timeout.ms", "200");

    let tracer = Tracer::new("ship", "orders");
    consume_until_paused(&tracer, &input, &config.create::<FutureProducer>().unwrap());
    let tracer = Tracer::new("ship", "orders");
    let threaded: ThreadedProducer<Tracer> = config.create_with_context(tracer.clone()).unwrap();
    consume_until_paused(&tracer, &input, &threaded);
}

#[test]
fn a_missing_or_forbidden_marker_topic_costs_only_markers_until_it_is_mended() {
    let settings = &[
        "auto.create.topics.enable=false",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
    ];
    let cluster = Cluster::start_with(1, &ClusterOptions { settings, ..Default::default() }).unwrap();
    let kafka = cluster.kafka();
    let [enriched, forbidden] = topics(kafka, ["enriched", "forbidden"]);
    let mut acls = testbed::java().unwrap();
    acls.args(["org.apache.kafka.tools.AclCommand", "--bootstrap-server", &kafka.bootstrap]);
    acls.args(["--add", "--deny-principal", "User:*", "--operation", "Write", "--topic", &forbidden]);
    testbed::output(&mut acls).unwrap();

    let input = placed_order(kafka);
    let producer =
        kafka.producer(&[("topic.metadata.propagation.max.ms", "100"), ("topic.metadata.refresh.interval.ms", "500")]);
    let [_, tracer] = [&*forbidden, "missing"].map(|topic| {
        let tracer = Tracer::builder("enrich").marker_topic(topic).build();
        consume_until_paused(&tracer, &input, &producer);
        send(&producer, tracer.stamp(order(&enriched), &tracer.adopt(&input)));
        tracer
    });
    assert!(read(kafka, &enriched, 2).iter().all(|output| stamp(output).trace == stamp(&input).trace));

    kafka.create_topic("missing", 1);
    wait_for("ten markers in a row to be delivered", || {
        let before = losses(&tracer);
        (0..10).for_each(|_| drop(tracer.record_consume(&input, &producer)));
        producer.flush(PATIENCE).unwrap();
        (losses(&tracer) == before).then_some(())
    });
    assert!(read(kafka, "missing", 10).iter().all(|message| marker(message).consumer == "enrich"));
}
