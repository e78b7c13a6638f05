//! The Java library's Prometheus metrics, under the names that Prometheus scrapes from it, and our own counts.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::losses::Counts;
use super::{Loss, lock};
use crate::format::{Fault, Hop, Stamp, Trace, UNKNOWN};

/// Label values come from other services' headers. Further sets of one metric are counted under [`OVERFLOW`].
const LABEL_SETS_MAX: usize = 2000;
const OVERFLOW: &str = "_other";

/// The tracing metrics in one registry. Give them to [`TracerBuilder::metrics`](super::TracerBuilder::metrics).
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Families>);

#[derive(Debug)]
struct Families {
    started: Instant,
    hop_latency: Family<Timer, 4>,
    hop_records: Family<u64, 3>,
    consume_records: Family<u64, 3>,
    consume_latency: Family<Timer, 4>,
    consume_age: Family<Timer, 4>,
    counts: Counts,
}

impl Metrics {
    /// Adds the metrics to the application's registry. Call it once for each registry.
    ///
    /// A registry's prefix goes before their names, so use one without to keep existing dashboards.
    pub fn register(registry: &mut Registry) -> Metrics {
        let consume_labels = ["pipeline", "origin_service", "consumer_service", "this_topic"];
        let families = Arc::new(Families {
            started: Instant::now(),
            hop_latency: Family::new(
                "isotope_hop_latency_seconds",
                "Time from a trace's origin to a send.",
                ["pipeline", "origin_service", "this_service", "this_topic"],
            ),
            hop_records: Family::new(
                "isotope_hop_records",
                "Records stamped.",
                ["pipeline", "this_topic", "hop_count"],
            ),
            consume_records: Family::new(
                "isotope_consume_records",
                "Consumes recorded.",
                ["pipeline", "this_topic", "consumer_service"],
            ),
            consume_latency: Family::new(
                "isotope_consume_latency_seconds",
                "Time from a trace's origin to a recorded consume.",
                consume_labels,
            ),
            consume_age: Family::new(
                "isotope_consume_age_seconds",
                "Age of a trace when its record was read.",
                consume_labels,
            ),
            counts: Counts::default(),
        });
        registry.register_collector(Box::new(families.clone()));
        Metrics(families)
    }

    pub(super) fn counts(&self) -> &Counts {
        &self.0.counts
    }

    pub(super) fn hop(&self, trace: &Trace, hop: &Hop<'_>) {
        let (pipeline, origin) = (label(&trace.pipeline), label(&trace.origin_service));
        let count = trace.next_length().to_string();
        self.0.hop_records.update([pipeline, &hop.topic, &count], |count| *count += 1);
        let labels = [pipeline, origin, &hop.service, &hop.topic];
        self.time(&self.0.hop_latency, labels, trace.origin_ms, hop.time_ms);
    }

    pub(super) fn consume(&self, stamp: &Stamp<'_>, service: &str, real_topic: &str, marked: bool, now_ms: i64) {
        let (pipeline, origin, topic) = (label(&stamp.pipeline), label(&stamp.origin_service), label(&stamp.topic));
        self.time(&self.0.consume_age, [pipeline, origin, service, real_topic], stamp.origin_ms, now_ms);
        if marked {
            self.0.consume_records.update([pipeline, topic, service], |count| *count += 1);
            self.time(&self.0.consume_latency, [pipeline, origin, service, topic], stamp.origin_ms, now_ms);
        }
    }

    fn time(&self, family: &Family<Timer, 4>, labels: [&str; 4], from_ms: Option<i64>, to_ms: i64) {
        if let Some(from_ms) = from_ms {
            let elapsed_ms = to_ms.saturating_sub(from_ms).try_into().unwrap_or(0);
            family.update(labels, |timer| timer.record(elapsed_ms, self.0.minute()));
        }
    }
}

fn label(name: &Option<impl AsRef<str>>) -> &str {
    name.as_ref().map_or(UNKNOWN, AsRef::as_ref)
}

impl Families {
    fn minute(&self) -> u64 {
        self.started.elapsed().as_secs() / 60
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for timers in [&self.hop_latency, &self.consume_latency, &self.consume_age] {
            timers.encode_timers(&mut encoder, self.minute())?;
        }
        for counters in [&self.hop_records, &self.consume_records] {
            counters.encode(&mut encoder, "", MetricType::Counter, &counters.snapshot(), |count, series| {
                encode_count(series, *count)
            })?;
        }
        let losses = Loss::ALL.iter().map(|&loss| (loss.name(), self.counts.lost(loss)));
        encode_counts(&mut encoder, "hopline_isotope_lost", "Markers and stamps left out.", "reason", losses)?;
        let faults = Fault::ALL.map(|fault| (fault.name(), self.counts.faults(fault)));
        encode_counts(&mut encoder, "hopline_isotope_bad_headers", "Records with bad trace headers.", "kind", faults)
    }
}

fn encode_counts(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    label: &str,
    counts: impl IntoIterator<Item = (&'static str, u64)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    counts.into_iter().try_for_each(|(value, count)| encode_count(&mut metric.encode_family(&[(label, value)])?, count))
}

fn encode_count(series: &mut MetricEncoder, count: u64) -> fmt::Result {
    series.encode_counter::<NoLabelSet, _, u64>(&count, None)
}

#[derive(Debug)]
struct Family<T, const LABELS: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; LABELS],
    series: Mutex<Series<T, LABELS>>,
}

type Series<T, const LABELS: usize> = BTreeMap<[String; LABELS], T>;

impl<T: Clone + Default, const LABELS: usize> Family<T, LABELS> {
    fn new(name: &'static str, help: &'static str, labels: [&'static str; LABELS]) -> Self {
        Family { name, help, labels, series: Mutex::default() }
    }

    fn update(&self, values: [&str; LABELS], change: impl FnOnce(&mut T)) {
        let mut key = values.map(String::from);
        let mut series = lock(&self.series);
        if series.len() >= LABEL_SETS_MAX && !series.contains_key(&key) {
            key = [OVERFLOW; LABELS].map(String::from);
        }
        change(series.entry(key).or_default());
    }

    /// A copy, so that a slow scrape holds up no send.
    fn snapshot(&self) -> Series<T, LABELS> {
        lock(&self.series).clone()
    }

    fn encode(
        &self,
        encoder: &mut DescriptorEncoder,
        suffix: &str,
        kind: MetricType,
        series: &Series<T, LABELS>,
        encode_value: impl Fn(&T, &mut MetricEncoder) -> fmt::Result,
    ) -> fmt::Result {
        if series.is_empty() {
            return Ok(());
        }
        let name = [self.name, suffix].concat();
        let mut metric = encoder.encode_descriptor(&name, self.help, None, kind)?;
        series.iter().try_for_each(|(values, value)| {
            let labels: Vec<_> = self.labels.into_iter().zip(values.iter().map(String::as_str)).collect();
            encode_value(value, &mut metric.encode_family(&labels)?)
        })
    }
}

impl Family<Timer, 4> {
    /// prometheus-client has no summary type, so `_count` and `_sum` go out as untyped metrics.
    fn encode_timers(&self, encoder: &mut DescriptorEncoder, minute: u64) -> fmt::Result {
        let timers = self.snapshot();
        let mut part = |suffix, kind, value: &dyn Fn(&Timer) -> f64| {
            self.encode(encoder, suffix, kind, &timers, |timer, series| series.encode_gauge(&value(timer)))
        };
        part("_count", MetricType::Unknown, &|timer| timer.count as f64)?;
        part("_sum", MetricType::Unknown, &|timer| timer.sum_ms as f64 / 1000.0)?;
        part("_max", MetricType::Gauge, &|timer| timer.max_ms(minute) as f64 / 1000.0)
    }
}

/// A count, a sum, and the maximum over this minute and the two before it.
#[derive(Clone, Debug, Default)]
struct Timer {
    count: u64,
    sum_ms: u64,
    /// A minute and its maximum, at the minute's remainder.
    maxima: [(u64, u64); 3],
}

impl Timer {
    fn record(&mut self, elapsed_ms: u64, minute: u64) {
        self.count += 1;
        self.sum_ms = self.sum_ms.saturating_add(elapsed_ms);
        let slot = &mut self.maxima[minute as usize % 3];
        *slot = (*slot).max((minute, elapsed_ms));
    }

    fn max_ms(&self, now_minute: u64) -> u64 {
        let recent = self.maxima.iter().filter(|(minute, _)| minute + 3 > now_minute);
        recent.map(|&(_, max_ms)| max_ms).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_maximum_is_forgotten_after_three_minutes() {
        let mut timer = Timer::default();
        for (elapsed_ms, minute) in [(900, 0), (100, 0), (500, 1)] {
            timer.record(elapsed_ms, minute);
        }
        assert_eq!([1, 2, 3, 4].map(|minute| timer.max_ms(minute)), [900, 900, 500, 0]);
        timer.record(7, 6);
        assert_eq!((timer.max_ms(6), timer.count, timer.sum_ms), (7, 4, 1507));
    }
}
