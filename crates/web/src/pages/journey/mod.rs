//! One journey: its verdict, what holds it up, and its waterfall.

pub mod scale;
mod waterfall;

use hopline_journey::live::{StepName, advice};
use hopline_journey::{Journey, JourneyRecord, JourneyStep, RecordOutcome, StepState};
use hopline_runtime::text;
use maud::{Markup, html};

use super::address::{link, stuck_link};
use super::parts::{self, Tone, badge, name};
use super::words;

/// So many stuck steps are explained above the waterfall, which shows them all.
const EXPLAINED_MAX: usize = 5;

pub fn section(journey: &Journey, now_ms: i64) -> Markup {
    let first = journey.records.first();
    let json = link("/api/v1/journeys", &[("id", Some(&journey.trace_id))]);
    let stuck = steps(journey).filter(|(_, step)| step.state == StepState::Stuck);
    html! {
        div.heading {
            div { h1 { "Journey " (verdict(journey)) } p.muted { (name(&journey.trace_id)) } }
            a.button href=(json) download="journey.json" { "Download JSON" }
        }
        dl #origin .card.strip {
            @if let Some(key) = first.and_then(|record| record.key.as_ref()) {
                div { dt { "Key" @if first.is_some_and(is_hex) { ", in hex" } } dd { (name(key)) } }
            }
            @if let Some(pipeline) = &journey.pipeline { div { dt { "Pipeline" } dd { (name(pipeline)) } } }
            @if let Some(service) = &journey.origin_service { div { dt { "Origin" } dd { (name(service)) } } }
            @if let Some(time) = journey.origin_ts_ms {
                div { dt { "Began" } dd { (words::clock(time, "%Y-%m-%d %H:%M:%S%.3f UTC")) } }
            }
            div {
                dt { "Evidence" } dd { @if journey.inferred { "Inferred by correlation" } @else { "Trace headers" } }
            }
        }
        div #missing { @for (record, step) in stuck.take(EXPLAINED_MAX) { (explanation(record, step)) } }
        (waterfall::section(journey, now_ms))
    }
}

fn is_hex(record: &JourneyRecord) -> bool {
    record.key_encoding.as_deref() == Some("hex")
}

fn steps(journey: &Journey) -> impl Iterator<Item = (&JourneyRecord, &JourneyStep)> {
    journey.records.iter().flat_map(|record| record.steps.iter().map(move |step| (record, step)))
}

pub fn verdict(journey: &Journey) -> Markup {
    let has = |state| steps(journey).any(|(_, step)| step.state == state);
    let all_are = |outcome| journey.records.iter().all(|record| record.outcome == outcome);
    match steps(journey).filter_map(|(_, step)| step.reason).max_by_key(|reason| Tone::of(*reason)) {
        Some(reason) => badge(Tone::of(reason), &format!("Stuck: {}", words::reason(reason).to_lowercase())),
        None if has(StepState::Pending) => badge(Tone::Quiet, "Pending"),
        None if has(StepState::Unproven) => badge(Tone::Quiet, "Unproven"),
        None if journey.records_omitted > 0 => badge(Tone::Quiet, "Shown in part"),
        None if has(StepState::Done) => badge(Tone::Good, "Every step done"),
        None if all_are(RecordOutcome::Aborted) => outcome(RecordOutcome::Aborted),
        None if all_are(RecordOutcome::Open) => outcome(RecordOutcome::Open),
        None => badge(Tone::Quiet, "No step judged"),
    }
}

pub fn outcome(outcome: RecordOutcome) -> Markup {
    match outcome {
        RecordOutcome::Committed => html! {},
        RecordOutcome::Aborted => badge(Tone::Bad, "Aborted"),
        RecordOutcome::Open => badge(Tone::Warn, "In an open transaction"),
    }
}

fn explanation(record: &JourneyRecord, step: &JourneyStep) -> Markup {
    let at =
        StepName { topic: record.topic.clone(), service: step.service.clone(), next_topic: step.next_topic.clone() };
    html! {
        @if let Some(reason) = step.reason {
            section.card.finding.(Tone::of(reason).class()) {
                div.title {
                    h2 { (parts::reason_badge(reason)) (parts::step(&at)) }
                    @if let Some(ms) = step.stuck_for_ms { span.muted { "stuck for " (text::duration(ms)) } }
                }
                p.evidence { strong { "Evidence" } span { (words::sentence(&step.detail)) } }
                (parts::advice(&advice(reason, &at)))
                a href=(stuck_link(&at, reason)) { "All traces stuck here" }
                (parts::to_transaction(step.transaction.as_ref()))
            }
        }
    }
}
