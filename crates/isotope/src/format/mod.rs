//! The trace headers and consume markers, over plain bytes.
//!
//! Nothing here reads a clock, draws a random number or knows a Kafka client: times and ids are arguments.
//! [`TraceHeaders`] reads a record's headers, [`Context::stamp`] writes those of a send, and
//! [`TraceHeaders::marker`] those of a consume marker.
//!
//! ```
//! use std::num::NonZeroU64;
//! use hopline_isotope::format::{Context, Hop, Reading, TraceHeaders, TraceId};
//!
//! let now_ms = 1_781_291_101_966;
//! let trace = TraceId::new(now_ms, [7; 10]);
//! let hop = Hop { service: "intake".into(), topic: "placed".into(), time_ms: now_ms };
//! let written = Context::start(trace, now_ms, "intake", "orders").stamp(&hop, NonZeroU64::MIN);
//!
//! let headers: TraceHeaders = written.iter().map(|(name, value)| (name, Some(&value[..]))).collect();
//! let (Reading::Stamp(stamp), _faults) = headers.read() else { panic!("not traced") };
//! assert_eq!((stamp.trace, stamp.hop_count), (trace, Some(1)));
//! ```

mod context;
mod document;
mod ext;
mod fault;
mod headers;
mod id;
mod lenient;
mod marker;
mod reading;
mod relay;
#[cfg(test)]
mod tests;
mod text;

pub use context::Context;
#[cfg(feature = "metrics")]
pub(crate) use context::Trace;
pub use fault::{Fault, Faults};
pub use headers::{Header, STAMP_HEADERS, TraceHeaders};
pub use id::{ParseTraceIdError, TraceId};
pub use marker::Consume;
pub use reading::{Hop, HopIds, Link, Marker, Position, Reading, Stamp};
pub use relay::{Due, FetchMarkers, Relay};

/// Where consume markers go, unless another topic is named.
pub const MARKER_TOPIC: &str = "isotope_consume_edge_markers";

/// The longest `x-isotope` or `x-isotope-ext` that is read.
pub const HEADER_BYTES_MAX: usize = 64 * 1024;
/// The longest name of a service, topic, pipeline or group that is read.
pub const NAME_BYTES_MAX: usize = 1024;
/// The longest hop list that is read.
pub const HOPS_MAX: usize = 256;
/// A send onto a list of this many hops evicts the oldest.
pub const HOPS_KEPT: usize = 32;
/// The most links that one record carries. Further ones are only counted.
pub const LINKS_MAX: usize = 1000;

/// What the Java library writes for a name that it lacks.
pub(crate) const UNKNOWN: &str = "unknown";
