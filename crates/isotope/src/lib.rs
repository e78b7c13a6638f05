//! Trace headers for Kafka services on rdkafka, compatible with the Java isotope library.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`format`](mod@format): the headers over plain bytes, and [`Context`] |
//! | `rdkafka` | `Tracer`, which stamps sends and marks consumes. It turns on no feature of rdkafka |
//! | `metrics` | `Metrics`, for the application's prometheus-client registry. Implies `rdkafka` |

#![warn(missing_docs)]

pub mod format;
#[cfg(feature = "rdkafka")]
mod tracer;

pub use format::{Context, TraceId};
#[cfg(feature = "metrics")]
pub use tracer::Metrics;
#[cfg(feature = "rdkafka")]
pub use tracer::{Incoming, Loss, MarkerProducer, Outgoing, Tracer, TracerBuilder};

/// Compiles the examples in the manual.
#[cfg(all(doctest, feature = "metrics"))]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
