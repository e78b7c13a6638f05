//! The tracer that a service links: it adds clock, randomness and rdkafka to [`format`](crate::format).

mod backoff;
mod builder;
mod losses;
mod markers;
#[cfg(feature = "metrics")]
mod metrics;
mod native;
mod records;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use rdkafka::util::millis_to_epoch;

pub use builder::TracerBuilder;
pub use losses::Loss;
pub use markers::MarkerProducer;
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use records::{Incoming, Outgoing};

use crate::format::{Consume, Context, Fault, Header, Hop, Position, Reading, TraceHeaders, TraceId};
use backoff::Backoff;

/// Stamps the records that one service sends, and marks those that it consumes.
///
/// No method fails, panics or waits for the network. What had to be left out is counted: see [`Tracer::lost`].
/// Clones share their counts. A tracer owns no thread, producer or buffer, so dropping it is instant and loses
/// nothing: flush the marker producer instead.
///
/// ```
/// use hopline_isotope::Tracer;
/// use rdkafka::message::BorrowedMessage;
/// use rdkafka::producer::{FutureProducer, FutureRecord};
///
/// async fn enrich(tracer: &Tracer, input: &BorrowedMessage<'_>, producer: &FutureProducer, markers: &FutureProducer) {
///     let context = tracer.record_consume(input, markers);
///     let output = tracer.stamp(FutureRecord::to("enriched").key("order-1").payload("{}"), &context);
///     producer.send(output, None).await.expect("delivery");
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Tracer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: TracerBuilder,
    backoff: Mutex<Backoff>,
    counts: losses::Counts,
}

impl Tracer {
    /// A tracer that samples everything. `pipeline` names the traces that this service starts.
    pub fn new(service: &str, pipeline: &str) -> Tracer {
        Tracer::builder(service).pipeline(pipeline).build()
    }

    /// A tracer with more settings.
    pub fn builder(service: &str) -> TracerBuilder {
        TracerBuilder::new(service)
    }

    /// Starts a trace now, and decides whether it is sampled.
    pub fn start(&self) -> Context {
        self.start_at(SystemTime::now())
    }

    /// Starts a trace whose latency counts from `origin`, such as the time of a database commit.
    pub fn start_at(&self, origin: SystemTime) -> Context {
        let settings = &self.0.settings;
        let origin_ms = millis_to_epoch(origin);
        let trace = TraceId::new(origin_ms, rand::random());
        if trace.is_sampled(settings.sample_rate) {
            Context::start(trace, origin_ms, &settings.service, &settings.pipeline)
        } else {
            Context::not_sampled()
        }
    }

    /// Adds this service's hop to a record that is about to be sent. Set its topic and headers first.
    ///
    /// It continues `context`; if that is [none](Context::none), the trace in the record's own headers;
    /// and otherwise starts a trace. Stamp a record once: to retry a send, send it again as it is.
    #[must_use = "send the stamped record"]
    pub fn stamp<R: Outgoing>(&self, mut record: R, context: &Context) -> R {
        let context = if context.is_none() { self.forwarded_or_new(&record) } else { context.clone() };
        let hop =
            Hop { service: self.0.settings.service.as_str().into(), topic: record.topic().into(), time_ms: now_ms() };
        let Some(stamp) = self.fitting_stamp(&record, &context, &hop) else {
            self.lose(Loss::StampTooLarge);
            return record;
        };
        #[cfg(feature = "metrics")]
        if let Some((metrics, trace)) = self.metrics().zip(context.trace()) {
            metrics.hop(trace, &hop);
        }
        drop(hop);
        native::replace_stamp(record.headers_mut(), &stamp);
        record
    }

    /// The context for whatever a consumed record causes. It writes no marker.
    pub fn adopt(&self, message: &impl Incoming) -> Context {
        let headers = message.trace_headers();
        self.note_consumed(&headers, message.topic(), false);
        headers.context()
    }

    /// Queues a marker that says this service has read the record, then [adopts](Tracer::adopt) it.
    ///
    /// Give markers a producer of their own, so that they can never delay a flush of the service's records.
    /// A transactional producer is never used: one failed marker would abort its transaction.
    /// Nor is one with `enable.gapless.guarantee`, which it would stop for good.
    pub fn record_consume(&self, message: &impl Incoming, producer: &impl MarkerProducer) -> Context {
        let settings = &self.0.settings;
        let headers = message.trace_headers();
        let marker = headers.marker(&Consume {
            service: &settings.service,
            position: Position {
                topic: message.topic().into(),
                partition: message.partition(),
                offset: message.offset(),
            },
            group: settings.group.as_deref(),
            fetched_only: false,
        });
        self.note_consumed(&headers, message.topic(), marker.is_some());
        if let Some(marker) = marker {
            self.send_marker(&marker, producer);
        }
        headers.context()
    }

    /// How many markers or stamps were left out for this reason.
    pub fn lost(&self, reason: Loss) -> u64 {
        self.0.counts.lost(reason)
    }

    /// How many records came with this kind of bad trace header.
    pub fn bad_headers(&self, kind: Fault) -> u64 {
        self.0.counts.faults(kind)
    }

    fn forwarded_or_new(&self, record: &impl Outgoing) -> Context {
        let headers = native::trace_headers(record.headers());
        self.read(&headers);
        Some(headers.context()).filter(|context| !context.is_none()).unwrap_or_else(|| self.start())
    }

    /// A stamp that does not push the record over the size limit, without links if need be.
    fn fitting_stamp(&self, record: &impl Outgoing, context: &Context, hop: &Hop<'_>) -> Option<Vec<Header>> {
        let id = rand::random();
        let limit = self.0.settings.max_record_bytes;
        let fitting =
            |context: &Context| Some(context.stamp(hop, id)).filter(|stamp| records::has_room(record, stamp, limit));
        fitting(context).or_else(|| fitting(&context.without_links()))
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    fn note_consumed(&self, headers: &TraceHeaders<'_>, topic: &str, marked: bool) {
        let reading = self.read(headers);
        #[cfg(feature = "metrics")]
        if let (Some(metrics), Reading::Stamp(stamp)) = (self.metrics(), reading) {
            metrics.consume(&stamp, &self.0.settings.service, topic, marked, now_ms());
        }
    }

    fn read<'a>(&self, headers: &TraceHeaders<'a>) -> Reading<'a> {
        let (reading, faults) = headers.read();
        for fault in faults.iter() {
            self.0.counts.add_fault(fault);
            #[cfg(feature = "metrics")]
            self.metrics().inspect(|metrics| metrics.counts().add_fault(fault));
        }
        reading
    }

    fn lose(&self, reason: Loss) {
        self.lose_because(reason, format_args!(""));
    }

    fn lose_because(&self, reason: Loss, detail: fmt::Arguments<'_>) {
        if self.0.counts.add_loss(reason) == 1 {
            log::warn!("tracing in {}: {reason}{detail}", self.0.settings.service);
        }
        #[cfg(feature = "metrics")]
        self.metrics().map(|metrics| metrics.counts().add_loss(reason));
    }

    #[cfg(feature = "metrics")]
    fn metrics(&self) -> Option<&Metrics> {
        self.0.settings.metrics.as_ref()
    }
}

fn now_ms() -> i64 {
    millis_to_epoch(SystemTime::now())
}

/// No update under these locks can stop half-way, so a poisoned one is as good as any.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
