//! `/metrics`, written afresh from the latest view, so that a step which is gone leaves no series behind.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::get;
use hopline_alarms::Counts;
use hopline_journey::live::{Status, StepSummary};
use hopline_monitor::export;
use hopline_runtime::{clock_ms, probes};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::{App, Failure};

/// Each has at most 21 series.
const STEPS_MAX: usize = 1000;
/// Delivery and latency are of the traces that arrived at a step within this and its deadline, in whole minutes.
const RECENT_MS: i64 = 5 * 60_000;

pub fn router() -> Router<App> {
    Router::new().route("/metrics", get(metrics))
}

async fn metrics(State(app): State<App>, request: HeaderMap) -> Result<Response, Failure> {
    let (is_cut_off, alarms) = (app.monitor.outage().is_some(), app.monitor.alarms().counts());
    let exports = app.monitor.exports();
    let answer = app.ask_for_metrics(move |view| {
        let steps = view.recent(clock_ms().saturating_sub(RECENT_MS))?.steps;
        Ok(Scrape { alarms, exports, ..Scrape::new(view.status().clone(), is_cut_off, steps) }.answer(&request))
    });
    answer.await
}

#[derive(Debug)]
struct Scrape {
    status: Status,
    is_cut_off: bool,
    steps: Vec<StepSummary>,
    steps_omitted: usize,
    alarms: Counts,
    exports: Vec<export::Status>,
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

impl Scrape {
    fn new(status: Status, is_cut_off: bool, mut steps: Vec<StepSummary>) -> Scrape {
        let steps_omitted = keep_worst(&mut steps, STEPS_MAX);
        Scrape { status, is_cut_off, steps, steps_omitted, alarms: Counts::default(), exports: Vec::new() }
    }

    fn answer(self, request: &HeaderMap) -> Response {
        let mut registry = Registry::with_prefix("hopline");
        registry.register_collector(Box::new(self));
        probes::metrics(&registry, request)
    }

    fn write_counters(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let (status, counts) = (&self.status, &self.status.coverage.counts);
        let kinds = [
            ("by_header", counts.by_header),
            ("correlated", counts.correlated),
            ("untraced", counts.untraced),
            ("not_sampled", counts.not_sampled),
            ("marker", counts.markers),
            ("aborted", counts.aborted),
        ];
        let kinds = kinds.map(|(kind, count)| (vec![("kind", kind)], count));
        counter(out, "records", "Records read, by kind.", kinds)?;
        let faults = counts.bad_headers.iter().map(|(fault, count)| (vec![("fault", &**fault)], *count));
        counter(out, "bad_headers", "Records with a bad tracing header.", faults)?;
        counter(out, "names_overflowed", "Names that found no room.", [(vec![], status.names_overflowed)])?;
        counter(out, "records_evicted", "Records let go from too large a trace.", [(vec![], status.records_evicted)])
    }

    fn write_gauges(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let status = &self.status;
        let judged_at = status.judged_at_ms.map_or(0.0, |ms| ms as f64 / 1000.0);
        let gauges = [
            ("offsets_behind", "Offsets that are not yet read.", status.offsets_behind as f64),
            ("judged_timestamp_seconds", "The time that verdicts hold for; 0 before the first.", judged_at),
            ("kafka_outage", "1 while Kafka cannot be read.", f64::from(self.is_cut_off)),
            ("read_problems", "Things that cannot be read, such as topics.", status.coverage.problems.len() as f64),
            ("store_bytes", "The size of the store.", status.store_bytes as f64),
            ("traces", "Traces in the store.", status.traces as f64),
            ("stuck", "Stuck pairs of a trace and a step, at all steps.", status.stuck as f64),
            ("steps_omitted", "Steps that have no series, as there are too many.", self.steps_omitted as f64),
        ];
        gauges.into_iter().try_for_each(|(name, help, value)| gauge(out, name, help, [(vec![], value)]))
    }

    fn write_alarms(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let active = self.alarms.active.iter().map(|((source, priority), count)| {
            (
                vec![("source", source.name()), ("priority", priority.map_or("none", |known| known.symbol()))],
                *count as f64,
            )
        });
        gauge(out, "alarms_active", "Alarms that call for an operator.", active)?;
        gauge(out, "alarms_unacknowledged", "Latched alarms.", [(vec![], self.alarms.unacknowledged as f64)])?;
        gauge(out, "alarms_suppressed", "Alarms that are suppressed.", [(vec![], self.alarms.suppressed as f64)])?;
        let outcomes = ["sent", "failed", "dropped"].map(|outcome| vec![("outcome", outcome)]);
        counter(
            out,
            "notifications",
            "Notifications, and attempts that failed.",
            outcomes.into_iter().zip(self.alarms.notifications),
        )
    }

    fn write_exports(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        if self.exports.is_empty() {
            return Ok(());
        }
        let each = |count: fn(&export::Status) -> u64| {
            self.exports.iter().map(move |export| (vec![("to", export.to)], count(export)))
        };
        counter(out, "export_sent", "Rows and spans that were delivered.", each(|export| export.sent))?;
        counter(out, "export_dropped", "Windows and spans that were given up.", each(|export| export.dropped))?;
        counter(out, "export_failures", "Attempts to deliver that failed.", each(|export| export.failures))?;
        let queued = each(|export| export.queued).map(|(labels, count)| (labels, count as f64));
        gauge(out, "export_queued", "Windows, stuck traces and records that wait to be exported.", queued)
    }

    fn write_steps(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let reasons: BTreeMap<_, _> =
            self.steps.iter().flat_map(|step| step.stuck.keys()).map(|reason| (reason, reason.to_string())).collect();
        let stuck =
            self.per_step("reason", |step| step.stuck.iter().map(|(reason, count)| (&*reasons[reason], *count as f64)));
        gauge(out, "step_stuck_traces", "Traces that are stuck now.", stuck)?;
        let lags = self.per_step("group", |step| step.group.iter().map(|group| (&*group.group, group.lag as f64)));
        gauge(out, "step_lag_offsets", "Offsets that the step's group has not committed.", lags)?;
        let backlogs = self.steps.iter().map(|step| (labels(step), step.backlog_offsets as f64));
        gauge(out, "step_backlog_offsets", "Unread offsets that are older than anything stored.", backlogs)?;
        let states = self.per_step("state", |StepSummary { delivery, .. }| {
            let states = [
                ("done", delivery.done),
                ("pending", delivery.pending),
                ("unproven", delivery.unproven),
                ("dropped", delivery.dropped),
                ("aborted", delivery.aborted),
                ("dead_lettered", delivery.dead_lettered),
            ];
            states.map(|(state, count)| (state, count as f64))
        });
        gauge(out, "step_recent_traces", "Traces that arrived within 5 minutes and a deadline, by state.", states)?;
        let duplicates = self.steps.iter().map(|step| (labels(step), step.delivery.duplicates as f64));
        gauge(out, "step_recent_duplicates", "Duplicates among those traces.", duplicates)?;
        let latencies = self.per_step("percentile", |StepSummary { delivery, .. }| {
            let percentiles = [("50", delivery.p50_ms), ("99", delivery.p99_ms)];
            percentiles.into_iter().filter_map(|(percentile, ms)| Some((percentile, ms? / 1000.0)))
        });
        gauge(out, "step_recent_latency_seconds", "How long the step took for those traces.", latencies)
    }

    /// The series of every step, told apart by one more label.
    fn per_step<'a, V: IntoIterator<Item = (&'a str, f64)>>(
        &'a self,
        label: &'static str,
        values: impl Fn(&'a StepSummary) -> V,
    ) -> impl Iterator<Item = (Labels<'a>, f64)> {
        self.steps.iter().flat_map(move |step| {
            values(step).into_iter().map(move |(text, value)| ([labels(step), vec![(label, text)]].concat(), value))
        })
    }
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.write_counters(&mut out)?;
        self.write_gauges(&mut out)?;
        self.write_alarms(&mut out)?;
        self.write_exports(&mut out)?;
        self.write_steps(&mut out)
    }
}

/// Keeps the steps where most is stuck, then the busiest, and counts the rest.
fn keep_worst(steps: &mut Vec<StepSummary>, most: usize) -> usize {
    steps.sort_by_cached_key(|step| Reverse((step.stuck.values().sum::<u64>(), step.delivery.arrived)));
    steps.drain(most.min(steps.len())..).count()
}

fn labels(StepSummary { step, .. }: &StepSummary) -> Labels<'_> {
    let next_topic = step.next_topic.as_deref().unwrap_or_default();
    vec![("topic", &step.topic), ("service", &step.service), ("next_topic", next_topic)]
}

fn counter<'a>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels<'a>, u64)>,
) -> fmt::Result {
    let mut out = out.encode_descriptor(name, help, None, MetricType::Counter)?;
    series.into_iter().try_for_each(|(labels, count)| match labels[..] {
        [] => out.encode_counter::<Labels, _, u64>(&count, None),
        _ => out.encode_family(&labels)?.encode_counter::<Labels, _, u64>(&count, None),
    })
}

fn gauge<'a>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels<'a>, f64)>,
) -> fmt::Result {
    let mut out = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(labels, value)| match labels[..] {
        [] => out.encode_gauge(&value),
        _ => out.encode_family(&labels)?.encode_gauge(&value),
    })
}

#[cfg(test)]
mod tests {
    use hopline_journey::Reason;
    use hopline_journey::live::{Delivery, StepName};

    use super::*;

    #[test]
    fn the_cap_leaves_out_the_quietest_steps() {
        let step = |service: &str, stuck: u64, arrived: u64| StepSummary {
            step: StepName { topic: "placed".to_owned(), service: service.to_owned(), next_topic: None },
            next_topics: Vec::new(),
            dead_letter_topics: Vec::new(),
            deadline_ms: 1,
            group: None,
            delivery: Delivery { arrived, ..Delivery::default() },
            stuck: [(Reason::Dropped, stuck)].into(),
            backlog_offsets: 0,
        };
        let mut steps = vec![step("idle", 0, 0), step("busy", 0, 900), step("slow", 0, 1), step("stuck", 1, 0)];
        assert_eq!(keep_worst(&mut steps, 4), 0);
        assert_eq!(keep_worst(&mut steps, 2), 2);
        assert_eq!(steps.iter().map(|step| &step.step.service).collect::<Vec<_>>(), ["stuck", "busy"]);
    }
}
