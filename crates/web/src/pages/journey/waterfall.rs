//! A journey's records and steps, each a row on one time axis.

use hopline_journey::{Journey, JourneyRecord, JourneyStep, RecordOutcome, StepState};
use hopline_runtime::text::duration;
use maud::{Markup, html};

use super::scale::Scale;
use crate::pages::address::journey_link;
use crate::pages::graph::UNKNOWN;
use crate::pages::parts::{self, Tone, badge, icon, name};
use crate::pages::words;

/// Rows are indented no further than the stylesheet has classes for.
const DEPTH_MAX: usize = 8;
const TICKS_APART_PERCENT: f64 = 17.0;

/// A record, or one of its steps.
#[derive(Clone, Copy)]
struct Row<'a> {
    index: usize,
    step: Option<&'a JourneyStep>,
    depth: usize,
}

struct Bar {
    class: &'static str,
    from_ms: i64,
    to_ms: i64,
}

struct Waterfall<'a> {
    journey: &'a Journey,
    scale: Scale,
    origin_ms: i64,
    now_ms: i64,
}

pub fn section(journey: &Journey, now_ms: i64) -> Markup {
    let arrivals = journey.records.iter().map(|record| record.arrival_ms);
    let origin_ms = journey.origin_ts_ms.or(arrivals.clone().min()).unwrap_or(now_ms);
    let ends = super::steps(journey).flat_map(|(record, step)| bars(record, step, now_ms)).map(|bar| bar.to_ms);
    let scale = Scale::new(arrivals.chain(ends).chain([origin_ms]).collect());
    let waterfall = Waterfall { journey, scale, origin_ms, now_ms };
    html! {
        section #waterfall .card {
            div.lane.axis { span.muted { "Records and steps" } (waterfall.axis()) span {} }
            @for row in rows(journey) { (waterfall.row(row)) }
            div.legend.foot {
                span { i.swatch.waiting {} "Waiting in the topic" } span { i.swatch.processing {} "Processing" }
                span { i.swatch.unsplit {} "Waiting and processing, with no consume marker between" }
                span { i.swatch.missing {} "Missing" }
                @if !waterfall.scale.cuts.is_empty() { span { i.swatch.cut {} "Long gap, not to scale" } }
            }
            @if journey.records_omitted > 0 {
                p.foot { (words::count(journey.records_omitted as u64)) " other records of this trace are not shown." }
            }
        }
    }
}

/// Each record, then each of its steps with the records that came of it, then its other descendants.
fn rows(journey: &Journey) -> Vec<Row<'_>> {
    let records = &journey.records;
    let children = |parent, depth| {
        let indexes = (0..records.len()).filter(move |index| records[*index].parent == parent);
        indexes.map(move |index| Row { index, step: None, depth })
    };
    let (mut stack, mut rows): (Vec<Row>, _) = (children(None, 0).rev().collect(), Vec::new());
    while let Some(row) = stack.pop() {
        rows.push(row);
        if row.step.is_some() {
            continue;
        }
        let (mut rest, mut below): (Vec<Row>, _) = (children(Some(row.index), row.depth + 1).collect(), Vec::new());
        for step in &records[row.index].steps {
            below.push(Row { step: Some(step), depth: row.depth + 1, ..row });
            below.extend(rest.extract_if(.., |child| is_output(&records[child.index], step)));
        }
        stack.extend(below.into_iter().chain(rest).rev());
    }
    rows
}

fn is_output(record: &JourneyRecord, step: &JourneyStep) -> bool {
    step.next_topic.iter().flat_map(|next| next.split('|')).any(|topic| topic == record.topic)
}

fn bars(record: &JourneyRecord, step: &JourneyStep, now_ms: i64) -> Vec<Bar> {
    let after = |ms: i64| record.arrival_ms.saturating_add(ms);
    let (class, length) = match step.state {
        StepState::Stuck => ("missing", step.stuck_for_ms),
        StepState::Pending => ("pending", Some(now_ms.saturating_sub(record.arrival_ms).max(0))),
        _ if step.duration_ms.is_some_and(|ms| ms < 0) => ("skewed", step.duration_ms),
        _ if wait(step).is_some() => ("processing", step.duration_ms),
        _ => ("unsplit", step.duration_ms),
    };
    let waiting = wait(step).map(|ms| Bar { class: "waiting", from_ms: after(0), to_ms: after(ms) });
    let rest = length.filter(|ms| wait(step).is_none_or(|waited| *ms > waited));
    let rest = rest.map(|ms| Bar { class, from_ms: after(wait(step).unwrap_or(0)), to_ms: after(ms) });
    waiting.into_iter().chain(rest).collect()
}

/// The time in the topic, when the marker lies between the arrival and the output.
fn wait(step: &JourneyStep) -> Option<i64> {
    step.waited_ms.filter(|waited| (0..=step.duration_ms.unwrap_or(i64::MAX)).contains(waited))
}

fn timing(step: &JourneyStep) -> String {
    match (wait(step), step.duration_ms) {
        (Some(waited), Some(all)) if step.next_topic.is_some() => {
            format!("waited {}, processed in {}", duration(waited), duration(all - waited))
        }
        (Some(waited), _) => format!("read after waiting {}", duration(waited)),
        (None, Some(all)) if step.waited_ms.is_none() => {
            format!("{} in all; no marker to split it", duration(all))
        }
        (None, Some(all)) => format!("{} in all; its marker is outside that time", duration(all)),
        (None, None) if step.state == StepState::Done => "not timed".to_owned(),
        (None, None) => String::new(),
    }
}

fn state(step: &JourneyStep) -> Markup {
    match (step.reason, step.state) {
        (Some(reason), _) => parts::reason_badge(reason),
        (_, StepState::Done) => badge(Tone::Good, "Done"),
        (_, StepState::Unproven) => badge(Tone::Quiet, "Unproven"),
        _ => badge(Tone::Quiet, "Pending"),
    }
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

impl Waterfall<'_> {
    fn since_origin(&self, time: i64) -> String {
        let ms = time.saturating_sub(self.origin_ms);
        format!("{}{}", if ms > 0 { "+" } else { "" }, duration(ms))
    }

    fn axis(&self) -> Markup {
        let ticks = self.scale.ticks(TICKS_APART_PERCENT).into_iter();
        let mut ticks: Vec<(String, f64)> = ticks.map(|(time, place)| (self.since_origin(time), place)).collect();
        ticks.dedup_by(|a, b| a.0 == b.0);
        html! {
            svg.track aria-hidden="true" {
                @for (label, place) in ticks {
                    @let anchor = if place < 1.0 { "start" } else if place > 99.0 { "end" } else { "middle" };
                    text x=(percent(place)) y="20" text-anchor=(anchor) { (label) }
                    line x1=(percent(place)) x2=(percent(place)) y1="27" y2="100%" {}
                }
            }
        }
    }

    fn span(&self, class: &str, from_ms: i64, to_ms: i64, y: &str, height: &str) -> Markup {
        let (left, right) = (self.scale.at(from_ms.min(to_ms)), self.scale.at(from_ms.max(to_ms)));
        html! {
            rect class=(class) x=(percent(left)) width=(percent((right - left).max(0.3))) y=(y) height=(height) {
                title { (duration(to_ms.saturating_sub(from_ms))) }
            }
        }
    }

    fn row(&self, row: Row<'_>) -> Markup {
        let record = &self.journey.records[row.index];
        let (label, marks, notes) = row.step.map_or_else(|| self.record(record), |step| self.step(record, step));
        html! {
            div.lane.record[row.step.is_none()].void[record.outcome == RecordOutcome::Aborted] {
                div class={ "label depth-" (row.depth.min(DEPTH_MAX)) } { (label) }
                div.plot {
                    svg.track aria-hidden="true" {
                        @for (from, to) in &self.scale.cuts { (self.span("cut", *from, *to, "0", "100%")) }
                        svg y="50%" { (marks) }
                    }
                }
                div.notes { (notes) }
            }
        }
    }

    /// Its label, its marks on the axis, and its notes.
    fn record(&self, record: &JourneyRecord) -> (Markup, Markup, Markup) {
        let key_differs = self.journey.records.first().is_some_and(|first| first.key != record.key);
        let parent = record.parent.and_then(|parent| self.journey.records.get(parent));
        let label = html! {
            (icon(parts::TOPIC))
            div {
                (name(&record.topic))
                small {
                    "partition " (record.partition) ", offset " (record.offset)
                    @if let Some(key) = record.key.as_ref().filter(|_| key_differs) {
                        ", key " (name(&words::shorten(key, 40))) @if super::is_hex(record) { " in hex" }
                    }
                }
            }
        };
        let notes = html! {
            span title=(hopline_runtime::text::time(record.arrival_ms)) { (self.since_origin(record.arrival_ms)) }
            @if let Some(service)
            = record.service.as_ref().filter(|service| *service != UNKNOWN) { span.muted { "by " (name(service)) } }
            (super::outcome(record.outcome))
            @if record.duplicate { (badge(Tone::Warn, "Duplicate")) }
            @if record.unstamped_copy { (badge(Tone::Quiet, "Unstamped copy")) }
            @if parent.is_some_and(|parent| record.arrival_ms < parent.arrival_ms) {
                (badge(Tone::Warn, "Clocks disagree"))
            }
            @if let Some(id) = &record.linked_trace_id { a href=(journey_link(id)) { "Joined into another trace" } }
        };
        (label, html! { circle cx=(percent(self.scale.at(record.arrival_ms))) r="4.5" {} }, notes)
    }

    fn step(&self, record: &JourneyRecord, step: &JourneyStep) -> (Markup, Markup, Markup) {
        let label = html! {
            (icon(parts::SERVICE))
            div {
                strong { (name(&step.service)) }
                small {
                    @if let Some(next)
                    = &step.next_topic { "to " (hopline_runtime::text::escape(next)) } @else { "last step" }
                }
            }
        };
        let marks = html! {
            @for bar in bars(record, step, self.now_ms) { (self.span(bar.class, bar.from_ms, bar.to_ms, "-7", "14")) }
        };
        let is_timed = step.state == StepState::Done && step.duration_ms.is_some();
        let notes = html! {
            (state(step))
            @if step.duration_ms.into_iter().chain(step.waited_ms).any(|ms| ms < 0) {
                (badge(Tone::Warn, "Clocks disagree"))
            }
            @if let Some(ms) = step.stuck_for_ms { span { "for " (duration(ms)) } }
            span { (timing(step)) }
            @if !is_timed { small { (words::sentence(&step.detail)) } }
            (parts::to_transaction(step.transaction.as_ref()))
        };
        (label, marks, notes)
    }
}
