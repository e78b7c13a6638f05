//! A tracer's settings.

use std::sync::Arc;

use super::{Shared, Tracer};
use crate::format::{MARKER_TOPIC, NAME_BYTES_MAX, UNKNOWN};

/// The settings of a [`Tracer`]. A blank name becomes `unknown`, and one over 1 KiB is cut there.
#[derive(Clone, Debug)]
#[must_use]
pub struct TracerBuilder {
    pub(super) service: String,
    pub(super) pipeline: String,
    pub(super) sample_rate: f64,
    pub(super) marker_topic: String,
    pub(super) group: Option<String>,
    pub(super) max_record_bytes: usize,
    #[cfg(feature = "metrics")]
    pub(super) metrics: Option<super::Metrics>,
}

impl TracerBuilder {
    pub(super) fn new(service: &str) -> TracerBuilder {
        TracerBuilder {
            service: name(service),
            pipeline: UNKNOWN.to_owned(),
            sample_rate: 1.0,
            marker_topic: MARKER_TOPIC.to_owned(),
            group: None,
            max_record_bytes: 1_000_000,
            #[cfg(feature = "metrics")]
            metrics: None,
        }
    }

    /// The pipeline of the traces that this service starts. Continued traces keep theirs. Default: `unknown`.
    pub fn pipeline(mut self, pipeline: &str) -> Self {
        self.pipeline = name(pipeline);
        self
    }

    /// The share of new traces to keep, clamped to 0 to 1. Continued traces keep their decision. Default: 1.
    pub fn sample_rate(mut self, rate: f64) -> Self {
        self.sample_rate = rate;
        self
    }

    /// Where markers go. Default: [`MARKER_TOPIC`].
    pub fn marker_topic(mut self, topic: &str) -> Self {
        self.marker_topic = topic.to_owned();
        self
    }

    /// The consumer's `group.id`. Markers carry it, so that reports find the service's committed offsets.
    pub fn group(mut self, group: &str) -> Self {
        self.group = (!group.is_empty()).then(|| name(group));
        self
    }

    /// The largest record that the producer and its topics accept. A record with no room left under it is not stamped.
    /// Default: 1,000,000, as librdkafka's `message.max.bytes`.
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.max_record_bytes = bytes;
        self
    }

    /// Records into these metrics. Several tracers may share them.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self, metrics: &super::Metrics) -> Self {
        self.metrics = Some(metrics.clone());
        self
    }

    /// The tracer.
    pub fn build(self) -> Tracer {
        Tracer(Arc::new(Shared { settings: self, backoff: Default::default(), counts: Default::default() }))
    }
}

fn name(given: &str) -> String {
    let kept = if given.trim().is_empty() { UNKNOWN } else { given };
    kept[..kept.floor_char_boundary(NAME_BYTES_MAX)].to_owned()
}
