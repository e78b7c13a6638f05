//! What every service does: read, mark, stamp, send, and start again.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use hopline_isotope::format::MARKER_TOPIC;
use hopline_isotope::{Context, Tracer};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedHeaders, BorrowedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::sync::watch;
use tracing::warn;

use super::{Health, Shared};
use crate::clients::Clients;
use crate::faults::Fault;
use crate::names::PIPELINE;
use crate::order::Order;

/// How soon a service notices a button, or the stop.
pub const TICK: Duration = Duration::from_millis(100);
const RESTART_AFTER: Duration = Duration::from_secs(1);

pub struct Service {
    pub name: &'static str,
    pub shared: Arc<Shared>,
    tracing: Tracing,
    health: watch::Sender<Health>,
}

enum Tracing {
    Library(Tracer),
    /// Its clients connect to the gateway, and it only forwards headers.
    Gateway(Box<Clients>),
}

/// A record that was read, and marked as that.
pub struct Input<'c> {
    pub message: BorrowedMessage<'c>,
    context: Context,
    pub order: Order,
}

impl Service {
    pub fn new(
        name: &'static str,
        shared: Arc<Shared>,
        gateway: Option<Clients>,
        health: watch::Sender<Health>,
    ) -> Service {
        let (group, markers) = (shared.names.of(name), shared.names.of(MARKER_TOPIC));
        let tracing = match gateway {
            Some(clients) => Tracing::Gateway(Box::new(clients)),
            None => {
                Tracing::Library(Tracer::builder(name).pipeline(PIPELINE).group(&group).marker_topic(&markers).build())
            }
        };
        Service { name, shared, tracing, health }
    }

    pub fn clients(&self) -> &Clients {
        match &self.tracing {
            Tracing::Library(_) => &self.shared.clients,
            Tracing::Gateway(clients) => clients,
        }
    }

    pub fn keep_running<E: Display>(&self, mut run: impl FnMut(&Service) -> Result<(), E>) {
        while self.is_wanted() {
            if let Err(error) = run(self) {
                if self.set_health(Health::Failing(error.to_string())) && self.is_wanted() {
                    warn!("{} failed, and starts again: {error}", self.name);
                }
                self.pause(RESTART_AFTER);
            }
        }
    }

    pub fn is_wanted(&self) -> bool {
        !self.shared.stopping.load(Ordering::Relaxed)
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.shared.faults.is_on(fault)
    }

    /// Ends early at the stop.
    pub fn pause(&self, time: Duration) {
        let until = Instant::now() + time;
        while self.is_wanted() && Instant::now() < until {
            thread::sleep(TICK.min(until.saturating_duration_since(Instant::now())));
        }
    }

    pub fn set_working(&self) {
        self.set_health(Health::Working);
    }

    /// Whether that is news.
    fn set_health(&self, health: Health) -> bool {
        self.health.send_replace(health.clone()) != health
    }

    pub fn subscribe(&self, topic: &str) -> KafkaResult<Arc<BaseConsumer>> {
        let names = &self.shared.names;
        let consumer = self.clients().consumer(self.name, &names.of(self.name))?;
        consumer.subscribe(&[&names.of(topic)])?;
        Ok(consumer)
    }

    /// The next order, if one comes within `wait`. Whatever else someone wrote to the topic is passed over.
    pub fn read<'c>(&self, consumer: &'c BaseConsumer, wait: Duration) -> KafkaResult<Option<Input<'c>>> {
        match consumer.poll(wait) {
            Some(Ok(message)) => {
                let order = Order::of_value(message.payload().unwrap_or_default());
                let context = match &self.tracing {
                    Tracing::Library(tracer) => tracer.record_consume(&message, &*self.shared.markers),
                    Tracing::Gateway(_) => Context::none(),
                };
                return Ok(order.map(|order| Input { message, context, order }));
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
            // The client gets over the rest by itself.
            Some(Err(error)) => drop(self.set_health(Health::Failing(error.to_string()))),
            None if *self.health.borrow() != Health::Working && consumer.assignment()?.count() > 0 => {
                self.set_working()
            }
            None => {}
        }
        Ok(None)
    }

    pub fn pass_on(&self, producer: &FutureProducer, topic: &str, input: &Input<'_>) -> KafkaResult<()> {
        self.send_copies(producer, topic, &input.order, Some(input), 1)
    }

    /// Stamps once, as a client that retries does, and waits for each delivery.
    pub fn send_copies(
        &self,
        producer: &FutureProducer,
        topic: &str,
        order: &Order,
        input: Option<&Input<'_>>,
        copies: usize,
    ) -> KafkaResult<()> {
        let (topic, key, value) = (self.shared.names.of(topic), order.key(), order.value_on(topic));
        let bare = || FutureRecord::to(&topic).key(&key).payload(&value);
        let headers = match (&self.tracing, input) {
            (Tracing::Library(tracer), Some(input)) => tracer.stamp(bare(), &input.context).headers,
            (Tracing::Library(tracer), None) => tracer.stamp(bare(), &tracer.start()).headers,
            (Tracing::Gateway(_), _) => input.and_then(|input| input.message.headers()).map(BorrowedHeaders::detach),
        };
        for _ in 0..copies {
            let record = FutureRecord { headers: headers.clone(), ..bare() };
            let delivery = producer.send_result(record).map_err(|(error, _)| error)?;
            let report = self.shared.runtime.block_on(delivery).map_err(|_| KafkaError::Canceled)?;
            report.map_err(|(error, _)| error)?;
        }
        Ok(())
    }
}
