//! The benchmark's data: orders that pass three topics, a few of which are lost or repeated.

/// The pipeline's topics, in order.
const STAGES: [&str; 3] = ["placed", "enriched", "shipped"];
const PARTITIONS: u64 = 6;

/// The shape of a load, from which both its records and the right answers follow.
#[derive(Clone, Copy)]
pub struct Load {
    pub traces: u64,
}

impl Load {
    /// The load nearest to `records` in all.
    pub fn of(records: u64) -> Load {
        Load { traces: records.div_ceil(3) }
    }

    /// Names hold the size, so that loads of several sizes can stay on one cluster.
    fn name(&self, short: &str) -> String {
        format!("bench{}-{short}", self.traces)
    }

    pub fn topics(&self) -> [String; 3] {
        STAGES.map(|stage| self.name(stage))
    }

    /// The readers of [`Load::topics`], and their groups.
    pub fn readers(&self) -> [String; 3] {
        ["enrich", "ship", "notify"].map(|service| self.name(service))
    }

    pub fn route(&self) -> String {
        let steps = self.topics().into_iter().zip(self.readers()).flat_map(<[String; 2]>::from);
        steps.collect::<Vec<_>>().join(" > ")
    }

    /// How many records of `order` each topic gets. `ship` loses one order in 1,000, and `enrich` repeats one.
    pub fn copies(&self, order: u64) -> [u64; 3] {
        match order % 1000 {
            // The loss is provable only if a later order of its partition got through.
            500 if order + PARTITIONS < self.traces => [1, 1, 0],
            250 => [1, 2, 1],
            _ => [1, 1, 1],
        }
    }

    /// The time from an order's origin to its record on each topic.
    pub fn latencies_ms(&self, order: u64) -> [i64; 3] {
        let enriched = 10 + (order % 50) as i64;
        [0, enriched, enriched + 20 + (order % 200) as i64]
    }
}

#[cfg(feature = "clients")]
mod write {
    use std::time::Duration;

    use hopline_isotope::format::{Context, Hop, TraceHeaders, TraceId};
    use rdkafka::error::KafkaError;
    use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
    use rdkafka::types::RDKafkaErrorCode;

    use super::{Load, PARTITIONS};
    use crate::service::owned_headers;
    use crate::{Kafka, PATIENCE, now_ms};

    type Sender = ThreadedProducer<DefaultProducerContext>;

    impl Load {
        /// Writes the records, 1,000 orders to a second of the past, and commits every group to the end.
        /// Does nothing if the cluster already has this load.
        pub fn write(&self, kafka: &Kafka) {
            let (topics, readers) = (self.topics(), self.readers());
            if kafka.committed(&readers[2], &topics[2], 0).is_some() {
                return eprintln!("reusing {}", topics.join(", "));
            }
            eprintln!("writing {}", topics.join(", "));
            kafka.create_topics(&topics.each_ref().map(String::as_str), PARTITIONS as i32, &[]);
            let settings = [("compression.type", "lz4"), ("linger.ms", "200"), ("enable.idempotence", "true")];
            let producer: Sender = kafka.config(&settings).create().expect("producer");
            let writers = ["intake", &readers[0], &readers[1]];
            let start_ms = now_ms() - self.traces as i64 - 600_000;
            for order in 0..self.traces {
                self.write_order(&producer, order, start_ms + order as i64, &topics, &writers);
            }
            producer.flush(PATIENCE * 5).expect("flush");
            for (topic, group) in topics.iter().zip(&readers) {
                let end = |partition| (topic.as_str(), partition, kafka.watermarks(topic, partition).1);
                kafka.commit(group, &(0..PARTITIONS as i32).map(end).collect::<Vec<_>>());
            }
        }

        fn write_order(
            &self,
            producer: &Sender,
            order: u64,
            origin_ms: i64,
            topics: &[String; 3],
            writers: &[&str; 3],
        ) {
            let mut context = Context::start(TraceId::new(origin_ms, rand::random()), origin_ms, writers[0], "orders");
            let key = format!("order-{order}");
            for (stage, copies) in self.copies(order).into_iter().enumerate() {
                let time_ms = origin_ms + self.latencies_ms(order)[stage];
                let hop = Hop { service: writers[stage].into(), topic: topics[stage].as_str().into(), time_ms };
                let stamped = context.stamp(&hop, rand::random());
                let headers = || stamped.iter().map(|(name, value)| (*name, Some(&value[..])));
                let value = format!(
                    r#"{{"order":"{order:010}","customer":"{:032x}","status":"accepted-by-stage-{stage:02}"}}"#,
                    rand::random::<u128>()
                );
                assert_eq!(value.len(), 100);
                for _ in 0..copies {
                    let record = BaseRecord::to(&topics[stage])
                        .partition((order % PARTITIONS) as i32)
                        .timestamp(time_ms)
                        .key(&key)
                        .payload(&value)
                        .headers(owned_headers(headers()));
                    enqueue(producer, record);
                }
                context = headers().collect::<TraceHeaders>().context();
            }
        }
    }

    fn enqueue(producer: &Sender, mut record: BaseRecord<'_, String, String>) {
        while let Err((error, returned)) = producer.send(record) {
            assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
            record = returned;
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
