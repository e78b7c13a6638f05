//! Sends markers through the application's producer without getting in its way.
//!
//! Invariant: a marker never enters a producer that its failure could stop, and never a queue that is a quarter full.

use std::any::TypeId;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Wake, Waker};
use std::time::Instant;

use rdkafka::client::{Client, ClientContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryFuture, DeliveryResult, FutureProducer, FutureRecord, Partitioner, Producer,
    ProducerContext, ThreadedProducer,
};
use rdkafka::util::AsyncRuntime;

use super::{Loss, Tracer, lock, native};
use crate::format::Header;
use sealed::Report;

/// The most that a producer may have queued for a marker to be added, whatever its own limit.
const QUEUED_MAX: usize = 25_000;

/// A producer that can carry markers: a `FutureProducer`, or a `BaseProducer` or `ThreadedProducer` whose
/// `DeliveryOpaque` is `()`.
///
/// The last two report failed deliveries only to their context. Create them with a clone of the
/// [`Tracer`] as the context, so that it counts those and backs off. Any other context hears of
/// markers in its own `delivery`, failed ones too.
pub trait MarkerProducer: sealed::Sealed {}

impl<P: sealed::Sealed> MarkerProducer for P {}

mod sealed {
    use super::*;

    pub trait Sealed {
        fn kafka_client(&self) -> &Client<impl ClientContext>;
        fn enqueue(&self, topic: &str, headers: OwnedHeaders) -> KafkaResult<Report>;
    }

    /// How the tracer will learn what became of a marker.
    pub enum Report {
        Future(DeliveryFuture),
        AsContext,
        Never,
    }

    impl<C: ClientContext + 'static, R: AsyncRuntime> Sealed for FutureProducer<C, R> {
        fn kafka_client(&self) -> &Client<impl ClientContext> {
            self.client()
        }

        fn enqueue(&self, topic: &str, headers: OwnedHeaders) -> KafkaResult<Report> {
            let marker = FutureRecord::<(), ()>::to(topic).headers(headers);
            self.send_result(marker).map(Report::Future).map_err(|(error, _)| error)
        }
    }

    macro_rules! reports_to_its_context {
        ($producer:ident) => {
            impl<C, Part> Sealed for $producer<C, Part>
            where
                C: ProducerContext<Part, DeliveryOpaque = ()> + 'static,
                Part: Partitioner,
            {
                fn kafka_client(&self) -> &Client<impl ClientContext> {
                    self.client()
                }

                fn enqueue(&self, topic: &str, headers: OwnedHeaders) -> KafkaResult<Report> {
                    let marker = BaseRecord::<(), ()>::to(topic).headers(headers);
                    self.send(marker).map_err(|(error, _)| error)?;
                    let heard = TypeId::of::<C>() == TypeId::of::<Tracer>();
                    Ok(if heard { Report::AsContext } else { Report::Never })
                }
            }
        };
    }
    reports_to_its_context!(BaseProducer);
    reports_to_its_context!(ThreadedProducer);
}

impl Tracer {
    pub(super) fn send_marker(&self, marker: &[Header], producer: &impl MarkerProducer) {
        if let Err(reason) = self.admit(producer.kafka_client()) {
            return self.lose(reason);
        }
        match producer.enqueue(&self.0.settings.marker_topic, native::owned_headers(marker)) {
            Ok(Report::Future(delivery)) => Receipt::watch(delivery, self),
            Ok(Report::AsContext) => {}
            // No report will come, so being accepted is the best sign there is.
            Ok(Report::Never) => self.settle(Ok(())),
            Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) => self.lose(Loss::MarkerQueueFull),
            Err(error) => self.settle(Err(&error)),
        }
    }

    fn admit(&self, client: &Client<impl ClientContext>) -> Result<(), Loss> {
        if native::is_transactional(client) {
            return Err(Loss::MarkerTransactional);
        }
        if native::is_gapless(client) {
            return Err(Loss::MarkerGapless);
        }
        let share = native::queue_capacity(client).map_or(QUEUED_MAX, |capacity| capacity / 4);
        if native::queued(client) >= share.min(QUEUED_MAX) {
            return Err(Loss::MarkerQueueFull);
        }
        let admitted = lock(&self.0.backoff).admit(Instant::now());
        admitted.then_some(()).ok_or(Loss::MarkerPaused)
    }

    fn settle(&self, outcome: Result<(), &KafkaError>) {
        let Err(error) = outcome else {
            return lock(&self.0.backoff).delivered();
        };
        lock(&self.0.backoff).failed(Instant::now());
        self.lose_because(Loss::MarkerFailed, format_args!(" ({}: {error})", self.0.settings.marker_topic));
    }
}

impl ClientContext for Tracer {}

/// For a `BaseProducer` or `ThreadedProducer` that carries markers. Reports on other topics are ignored.
impl ProducerContext for Tracer {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let (Ok(message) | Err((_, message))) = result;
        if rdkafka::Message::topic(message) == self.0.settings.marker_topic {
            self.settle(result.as_ref().map(drop).map_err(|(error, _)| error));
        }
    }
}

/// Hears a `FutureProducer`'s delivery report with no task or thread: it is the future's own waker.
struct Receipt {
    delivery: Mutex<Option<DeliveryFuture>>,
    tracer: Tracer,
}

impl Receipt {
    fn watch(delivery: DeliveryFuture, tracer: &Tracer) {
        Arc::new(Receipt { delivery: Mutex::new(Some(delivery)), tracer: tracer.clone() }).wake();
    }
}

impl Wake for Receipt {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        let mut delivery = lock(&self.delivery);
        let mut context = task::Context::from_waker(&waker);
        let Some(Poll::Ready(report)) = delivery.as_mut().map(|future| Pin::new(future).poll(&mut context)) else {
            return;
        };
        *delivery = None;
        match report {
            Ok(Ok(_)) => self.tracer.settle(Ok(())),
            Ok(Err((error, _))) => self.tracer.settle(Err(&error)),
            Err(_) => self.tracer.settle(Err(&KafkaError::Canceled)),
        }
    }
}
