//! A healthy pipeline that never pauses, with services on `hopline_isotope::Tracer`.
//!
//! The deadline is a millisecond, so every record in flight is judged. Any slip in the order in which a report
//! reads group offsets, end offsets and records then shows as a drop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use hopline_isotope::format::MARKER_TOPIC;
use hopline_isotope::{Context, Tracer};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use testbed::{Hopline, PATIENCE, Scope, wait_for};

use super::HOPLINE;

const ROUNDS: usize = 4;
const BATCH_RECORDS_MAX: usize = 200;

#[test]
fn a_busy_traced_pipeline_never_shows_a_drop() {
    run(true);
}

#[test]
fn a_busy_untraced_pipeline_never_shows_a_drop() {
    run(false);
}

struct Pipeline {
    scope: Scope,
    traced: bool,
    placing: AtomicBool,
    serving: AtomicBool,
    placed: AtomicU64,
    notified: AtomicU64,
}

/// Stops the threads when the test ends, also by a panic.
struct Stop<'a>(&'a Pipeline);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.placing.store(false, SeqCst);
        self.0.serving.store(false, SeqCst);
    }
}

fn run(traced: bool) {
    let scope = Scope::new(&["placed", "enriched", "shipped"], 3).with_markers();
    let route = "@placed > @enrich > @enriched > @ship > @shipped > @notify";
    let hopline = scope.on_brokers(HOPLINE).with(&["--route", route, "--deadline", "1ms"]);
    let hopline = if traced { hopline } else { hopline.with(&["--correlate", "key"]) };
    let pipeline =
        Pipeline { scope, traced, placing: true.into(), serving: true.into(), placed: 0.into(), notified: 0.into() };
    thread::scope(|threads| {
        let _stop = Stop(&pipeline);
        let intake = threads.spawn(|| pipeline.intake());
        threads.spawn(|| pipeline.serve("enrich", "placed", Some("enriched"), true));
        threads.spawn(|| pipeline.serve("ship", "enriched", Some("shipped"), false));
        threads.spawn(|| pipeline.serve("notify", "shipped", None, false));
        for _ in 0..ROUNDS {
            let before = pipeline.notified.load(SeqCst);
            wait_for("the pipeline to move", || (pipeline.notified.load(SeqCst) > before).then_some(()));
            check_in_flight(&hopline, before);
        }
        pipeline.placing.store(false, SeqCst);
        intake.join().unwrap();
        wait_for("the pipeline to drain", || {
            (pipeline.notified.load(SeqCst) == pipeline.placed.load(SeqCst)).then_some(())
        });
    });
    let placed = pipeline.placed.load(SeqCst);
    let all_done = ["enrich", "ship", "notify"].map(|service| format!("{service} {placed} {placed} 0"));
    hopline.with(&["--check"]).report("delivery").are("service arrived done duplicates", &all_done);
}

fn check_in_flight(hopline: &Hopline, finished: u64) {
    for row in hopline.rows(&["report", "stuck_trace"]).0 {
        // `unknown` is a service that has yet to commit for the first time.
        assert!(["lagging", "open-transaction", "unknown"].contains(&row["reason"].as_str().unwrap()), "{row}");
    }
    let delivery = hopline.report("delivery");
    delivery.are("service dropped aborted unproven", &["enrich 0 0 0", "ship 0 0 0", "notify 0 0 0"]);
    assert!(delivery.0.iter().all(|row| row["done"].as_u64().unwrap() >= finished), "{delivery:?}");
}

impl Pipeline {
    fn tracer(&self, service: &str) -> Option<Tracer> {
        let name = self.scope.name(service);
        let builder =
            Tracer::builder(&name).pipeline("orders").group(&name).marker_topic(&self.scope.name(MARKER_TOPIC));
        self.traced.then(|| builder.build())
    }

    fn intake(&self) {
        let (tracer, producer) = (self.tracer("intake"), self.scope.kafka.producer(&[("linger.ms", "10")]));
        while self.placing.load(SeqCst) {
            let key = format!("order-{}", self.placed.fetch_add(1, SeqCst));
            enqueue(&producer, tracer.as_ref(), &Context::none(), &self.scope.name("placed"), key.as_bytes());
            thread::sleep(Duration::from_millis(10));
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Forwards batches, and commits their offsets in the same transaction or after the flush.
    fn serve(&self, service: &str, input: &str, output: Option<&str>, transactional: bool) {
        let (kafka, name, tracer) = (&self.scope.kafka, self.scope.name(service), self.tracer(service));
        let consumer = kafka.consumer(&name, &[]);
        consumer.subscribe(&[&self.scope.name(input)]).unwrap();
        let producer = if transactional { kafka.transactional_producer(&name) } else { kafka.producer(&[]) };
        let markers = kafka.producer(&[("linger.ms", "50")]);
        while self.serving.load(SeqCst) {
            let batch = poll_batch(&consumer);
            if batch.is_empty() {
                continue;
            }
            if transactional {
                producer.begin_transaction().unwrap();
            }
            for message in &batch {
                let context =
                    tracer.as_ref().map(|tracer| tracer.record_consume(message, &markers)).unwrap_or_default();
                if let Some(output) = output {
                    enqueue(&producer, tracer.as_ref(), &context, &self.scope.name(output), message.key().unwrap());
                }
            }
            if transactional {
                let (offsets, group) = (consumer.position().unwrap(), consumer.group_metadata().unwrap());
                producer.send_offsets_to_transaction(&offsets, &group, PATIENCE).unwrap();
                producer.commit_transaction(PATIENCE).unwrap();
            } else {
                producer.flush(PATIENCE).unwrap();
                consumer.commit_consumer_state(CommitMode::Sync).unwrap();
            }
            if output.is_none() {
                self.notified.fetch_add(batch.len() as u64, SeqCst);
            }
        }
    }
}

fn poll_batch(consumer: &BaseConsumer) -> Vec<rdkafka::message::BorrowedMessage<'_>> {
    let first = consumer.poll(Duration::from_millis(100));
    let waiting = std::iter::from_fn(|| consumer.poll(Duration::ZERO));
    first.into_iter().chain(waiting).flatten().take(BATCH_RECORDS_MAX).collect()
}

fn enqueue(producer: &FutureProducer, tracer: Option<&Tracer>, context: &Context, topic: &str, key: &[u8]) {
    let record = FutureRecord::to(topic).key(key).payload("{}");
    let record = match tracer {
        Some(tracer) => tracer.stamp(record, context),
        None => record,
    };
    producer.send_result(record).map_err(|(error, _)| error).unwrap();
}
