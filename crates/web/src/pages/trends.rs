//! Latency and delivery over time, for each step.

use hopline_journey::live::{Delivery, Series, StepName};
use maud::{Markup, html};

use super::address::{Range, link};
use super::chart::{self, Measure, Windows};
use super::frame::{Page, Section};
use super::parts::{self, Tone, icon};
use super::words;

const PAGE_STEPS: usize = 10;

/// `filter` is part of the name of a step's service or topics.
pub fn page(all: &[Series], windows: Windows, range: &Range, filter: Option<&str>, skip: usize) -> Page {
    let wanted = filter.unwrap_or_default().trim().to_lowercase();
    let matching: Vec<&Series> = all.iter().filter(|series| mentions(&series.step, &wanted)).collect();
    let page_link = |skip: usize| {
        link("/trends", &[("from", Some(&range.from)), ("name", filter), ("skip", Some(&skip.to_string()))])
    };
    let summary = html! {
        "By the time at which each trace began, in windows of " (words::counted(windows.minutes.into(), "minute"))
        ". Times are UTC."
    };
    let tools = html! {
        div.tools {
            form.search action="/trends" {
                (icon(parts::SEARCH))
                input type="hidden" name="from" value=(range.from);
                input #filter type="search" name="name" value=[filter] aria-label="Filter by service or topic"
                placeholder="Filter by service or topic";
            }
            (range.picker("/trends", ("name", filter)))
        }
    };
    let body = html! {
        (parts::heading("Trends", summary, tools))
        @if all.is_empty() {
            (parts::empty(Tone::Quiet, "No steps to chart", html! {
                p {
                    "Charts follow the steps of a route. Give one with " code { "--route" }
                    ", or let traced records suggest one: the " a href="/" { "pipeline page" } " says how."
                }
            }))
        } @else if matching.is_empty() {
            (parts::empty(Tone::Quiet, "No step matches", html! {
                p { "No service or topic has that in its name. Clear the filter to see all steps." }
            }))
        }
        @for series in matching.iter().skip(skip).take(PAGE_STEPS) { (charts(series, windows)) }
        (parts::pager(skip, PAGE_STEPS, matching.len(), page_link))
    };
    Page { from: Some(range.from.clone()), ..Page::new(Section::Trends, "Trends", body) }
}

fn mentions(step: &StepName, wanted: &str) -> bool {
    [&step.topic, &step.service].into_iter().chain(&step.next_topic).any(|name| name.to_lowercase().contains(wanted))
}

fn charts(series: &Series, windows: Windows) -> Markup {
    let point = |start| series.points.iter().find(|point| point.window_start == start).map(|point| &point.delivery);
    let points: Vec<Option<&Delivery>> = windows.starts().map(point).collect();
    let measure = |label, class, value: &dyn Fn(&Delivery) -> Option<f64>| Measure {
        label,
        class,
        values: points.iter().map(|point| point.and_then(value)).collect(),
    };
    let counted = |label, class, count: fn(&Delivery) -> u64| {
        measure(label, class, &|delivery| Some(count(delivery) as f64).filter(|count| *count > 0.0))
    };
    let latency =
        [measure("p99", "p99", &|delivery| delivery.p99_ms), measure("p50", "p50", &|delivery| delivery.p50_ms)];
    let fates = [
        counted("Done", "done", |delivery| delivery.done),
        counted("Unproven", "unproven", |delivery| delivery.unproven),
        counted("Pending or stuck", "waits", |delivery| delivery.pending),
        counted("Dead-lettered", "dead", |delivery| delivery.dead_lettered),
        counted("Aborted", "aborted", |delivery| delivery.aborted),
        counted("Dropped", "dropped", |delivery| delivery.dropped),
    ];
    let arrived: u64 = points.iter().flatten().map(|delivery| delivery.arrived).sum();
    html! {
        section.card {
            div.bar { h2 { (parts::step(&series.step)) } span.muted { (words::counted(arrived, "trace")) } }
            @if arrived == 0 {
                p.void { "No trace that began in this range has reached this step. A longer range may have some." }
            } @else {
                div.charts {
                    @if latency[0].values.iter().any(Option::is_some) { (chart::lines("Latency", windows, &latency)) }
                    @else { p.void { "No latency yet. It takes an output or a consume marker to time a step." } }
                    (chart::bars("Delivery", windows, &fates))
                }
            }
        }
    }
}
