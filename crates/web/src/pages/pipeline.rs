//! The front page: headline numbers, the graph, and topics with their groups.

use hopline_journey::live::{Overview, Status, StepSummary, TopicSummary};
use maud::{Markup, html};

use super::address::Range;
use super::frame::{Page, Section};
use super::graph::{self, Graph};
use super::parts::{self, Tone};
use super::words;

/// The table lists this many topics, those with the most lag, and this many groups of each.
const TOPICS_MAX: usize = 200;
const GROUPS_MAX: usize = 20;

pub fn page(overview: &Overview, status: &Status, range: &Range, selected: Option<&str>) -> Page {
    let graph = Graph::new(overview);
    let summary = match range.from_ms {
        Some(_) => {
            html! {
                "Rates and latency since " (words::clock(overview.from_ms, "%b %-d, %H:%M UTC"))
                ". Stuck counts are as of now."
            }
        }
        None => html! { "Rates and latency over all that is stored. Stuck counts are as of now." },
    };
    let body = html! {
        (parts::heading("Pipeline", summary, range.picker("/", ("node", selected))))
        @if graph.nodes.is_empty() {
            (no_graph(overview, status))
            @if !overview.topics.is_empty() {
                section #all-topics .card { h2.bar { "Topics and consumer groups" } (topics(overview)) }
            }
        } @else {
            (headlines(overview, status))
            @if status.traces == 0 && status.coverage.counts.untraced > 0 { (no_graph(overview, status)) }
            (graph::section(&graph, overview, status, range, selected))
            details #topics .card open[status.traces == 0] {
                summary.bar { "Topics and consumer groups" } (topics(overview))
            }
        }
    };
    Page { from: Some(range.from.clone()), ..Page::new(Section::Pipeline, "Pipeline", body) }
}

fn headlines(overview: &Overview, status: &Status) -> Markup {
    let tile = |label: &str, value: String, note: Markup| {
        html! { span.muted { (label) } span.figure { (value) } span.note { (note) } }
    };
    let sum = |count: fn(&StepSummary) -> u64| overview.steps.iter().map(count).sum::<u64>();
    let records: u64 = overview.topics.iter().map(|topic| topic.records).sum();
    let (arrived, done) = (sum(|step| step.delivery.arrived), sum(|step| step.delivery.done));
    let share = if arrived == 0 { words::NONE.to_owned() } else { words::percent(done as f64 / arrived as f64) };
    let stuck = status.judged_at_ms.map_or(words::NONE.to_owned(), |_| words::count(status.stuck));
    let timed = overview.steps.iter().filter_map(|step| Some((step.delivery.p99_ms?, step)));
    let slowest = timed.max_by(|a, b| a.0.total_cmp(&b.0));
    html! {
        div #headlines .tiles {
            a.card href="/stuck" { (tile("Stuck now", stuck, stuck_note(overview, status))) }
            div.card {
                (tile("Throughput", words::rate(records, overview.seconds), html! {
                    (words::counted(records, "record")) " on " (words::counted(overview.topics.len() as u64, "topic"))
                }))
            }
            div.card {
                (tile("Steps done", share, html! {
                    (words::count(sum(|step| step.delivery.pending))) " pending or stuck, "
                    (words::count(sum(|step| step.delivery.dropped))) " dropped"
                }))
            }
            div.card {
                (tile("Slowest step, p99", words::latency(slowest.map(|(ms, _)| ms)), html! {
                    @if let Some((_, step)) = slowest {
                        (parts::name(&step.step.service)) " on " (parts::name(&step.step.topic))
                    }
                    @else { "No step was timed in this range" }
                }))
            }
        }
    }
}

fn stuck_note(overview: &Overview, status: &Status) -> Markup {
    let ailing: Vec<Tone> =
        overview.steps.iter().map(|step| graph::health(step, status)).filter(|tone| *tone > Tone::Good).collect();
    let steps = words::counted(overview.steps.len() as u64, "step");
    let unproven = overview.steps.iter().filter(|step| step.delivery.unproven > 0 && step.delivery.done == 0).count();
    match ailing.iter().max() {
        Some(tone) if status.stuck == 0 => {
            parts::badge(*tone, &format!("Older backlog at {} of {steps}", ailing.len()))
        }
        Some(tone) => parts::badge(*tone, &format!("At {} of {steps}", ailing.len())),
        None if status.judged_at_ms.is_none() => parts::badge(Tone::Quiet, "Not judged yet"),
        None if overview.steps.is_empty() || status.traces == 0 => parts::badge(Tone::Quiet, "Nothing to judge"),
        None if !status.coverage.problems.is_empty() => parts::badge(Tone::Quiet, "Not everything was read"),
        None if unproven > 0 => parts::badge(Tone::Quiet, &format!("Unproven at {unproven} of {steps}")),
        None => parts::badge(Tone::Good, "Nothing is overdue"),
    }
}

fn no_graph(overview: &Overview, status: &Status) -> Markup {
    let (title, why) = if status.judged_at_ms.is_none() {
        ("Reading the cluster", html! { p { "The graph appears with the first traced records." } })
    } else if overview.topics.is_empty() {
        let why = html! {
            p {
                "The cluster has no topic that " code { "--topics" }
                " or a route selects. New topics appear by themselves."
            }
        };
        ("No topics to follow", why)
    } else if status.traces > 0 {
        (
            "No traced records in this range",
            html! { p { "Choose a longer range, or give a " code { "--route" } " to keep its steps in view." } },
        )
    } else {
        ("No traces yet", ways_to_trace(status))
    };
    html! { div #no-graph { (parts::empty(Tone::Quiet, title, why)) } }
}

fn ways_to_trace(status: &Status) -> Markup {
    html! {
        p {
            @match status.coverage.counts.untraced {
                0 => "No traced record was written in the time that hopline covers.",
                read => {
                    "hopline has read " (words::counted(read, "record"))
                    " with no trace. You can already search them by key."
                }
            }
            " There are three ways to get a graph:"
        }
        div.ways {
            div {
                h3 { "Follow records by key" } p { "No service has to change." }
                code { "hopline serve --correlate key --rebuild" }
            }
            div {
                h3 { "Use an id that you have" } p { "A header, a JSON field or W3C " code { "traceparent" } "." }
                code { "--correlate header:order-id --rebuild" }
            }
            div {
                h3 { "Add trace headers" } p { "The hopline-isotope library gives exact journeys." }
                code { "docs/library.md" }
            }
        }
    }
}

fn topics(overview: &Overview) -> Markup {
    let mut shown: Vec<&TopicSummary> = overview.topics.iter().collect();
    shown.sort_by_key(|topic| std::cmp::Reverse(topic.groups.iter().map(|group| group.lag).max()));
    shown.truncate(TOPICS_MAX);
    shown.sort_by_key(|topic| &topic.topic);
    html! {
        div.scroll {
            table {
                thead {
                    tr {
                        th { "Topic" } th.number { "Partitions" } th.number { "Rate" } th { "Consumer group" }
                        th { "State" } th.number { "Lag in offsets" }
                    }
                }
                @for topic in &shown { (topic_rows(topic, overview.seconds)) }
            }
        }
        @if overview.topics.len() > TOPICS_MAX {
            p.foot {
                "These are the " (TOPICS_MAX) " topics with the most lag, of " (overview.topics.len()) ". Narrow "
                code { "--topics" } " to see others."
            }
        }
    }
}

fn topic_rows(topic: &TopicSummary, seconds: f64) -> Markup {
    let more = topic.groups.len().saturating_sub(GROUPS_MAX);
    let rows = topic.groups.len().clamp(1, GROUPS_MAX + 1);
    let lead = html! {
        td rowspan=(rows) { (parts::name(&topic.topic)) }
        td.number rowspan=(rows) { (topic.partitions) }
        td.number rowspan=(rows) { (words::rate(topic.records, seconds)) }
    };
    html! {
        tbody {
            @if topic.groups.is_empty() { tr { (lead) td.muted colspan="3" { "No group has committed here" } } }
            @for (index, group) in topic.groups.iter().take(GROUPS_MAX).enumerate() {
                tr {
                    @if index == 0 { (lead) }
                    td { (parts::name(&group.group)) } td { (parts::members(group)) }
                    td.number { (words::count(group.lag)) }
                }
            }
            @if more > 0 { tr { td.muted colspan="3" { "and " (more) " more" } } }
        }
    }
}
