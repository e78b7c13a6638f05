//! The panel beside the graph, for the selected node.

use hopline_journey::live::{GroupLag, Overview, StepSummary};
use hopline_runtime::text;
use maud::{Markup, html};

use super::model::{Graph, Node, is_stuck};
use crate::pages::address::{Range, link, stuck_link};
use crate::pages::parts::{self, icon, name};
use crate::pages::words;

pub fn panel(graph: &Graph<'_>, overview: &Overview, range: &Range, node: Node<'_>) -> Markup {
    let from = ("from", Some(&*range.from));
    let mut steps = graph.steps_at(node);
    steps.sort_by_key(|step| !is_stuck(step));
    html! {
        aside #details aria-label="Details" {
            div.title {
                div {
                    span.muted { @if matches!(node, Node::Topic(_)) { "Topic" } @else { "Service" } }
                    h2 { (name(node.name())) }
                }
                a #close .plain href=(link("/", &[from])) aria-label="Close details"
                data-swap { (icon("M4 4l8 8M12 4l-8 8")) }
            }
            @match node {
                Node::Topic(topic) => (topic_facts(overview, topic)),
                Node::Service(service) => (service_facts(overview, service)),
                Node::Unknown(_) => section {
                    p.muted {
                        "No header names this service. Put its consumer group's name in a " code { "--route" } "."
                    }
                }
            }
            @for step in &steps { (step_facts(step)) }
            @if !steps.is_empty() {
                section {
                    a href=(link("/trends", &[from, ("name", Some(node.name()))])) { "Latency and delivery over time" }
                }
            }
        }
    }
}

fn topic_facts(overview: &Overview, topic: &str) -> Markup {
    let Some(summary) = overview.topics.iter().find(|summary| summary.topic == topic) else {
        return html! {
            section {
                p.muted {
                    "hopline does not read this topic: it does not exist, or " code { "--topics" } " leaves it out."
                }
            }
        };
    };
    html! {
        section {
            dl.pairs {
                dt { "Partitions" } dd { (summary.partitions) }
                dt { "Records" } dd { (words::count(summary.records)) }
                @for writes in overview.writes.iter().filter(|writes| writes.topic == topic) {
                    dt { @if let Some(service) = &writes.service { "From " (name(service)) } @else { "With no trace" } }
                    dd { (words::rate(writes.records, overview.seconds)) }
                }
                @for group in &summary.groups { (lag(group)) }
            }
        }
    }
}

fn service_facts(overview: &Overview, service: &str) -> Markup {
    let writes: Vec<_> = overview.writes.iter().filter(|writes| writes.service.as_deref() == Some(service)).collect();
    html! {
        @if !writes.is_empty() {
            section {
                dl.pairs {
                    @for writes in writes {
                        dt { "To " (name(&writes.topic)) } dd { (words::rate(writes.records, overview.seconds)) }
                    }
                }
            }
        }
    }
}

fn lag(group: &GroupLag) -> Markup {
    html! { dt { "Group " (name(&group.group)) br; (parts::members(group)) } dd { "lag " (words::count(group.lag)) } }
}

fn step_facts(step: &StepSummary) -> Markup {
    let delivery = &step.delivery;
    let rare = [
        ("Pending or stuck", delivery.pending),
        ("Unproven", delivery.unproven),
        ("Dropped", delivery.dropped),
        ("Aborted", delivery.aborted),
        ("Dead-lettered", delivery.dead_lettered),
        ("With duplicates", delivery.duplicates),
    ];
    html! {
        section {
            h3 { (parts::step(&step.step)) }
            dl.pairs {
                @for (reason, traces) in step.stuck.iter().filter(|(_, traces)| **traces > 0) {
                    dt { (parts::reason_badge(*reason)) }
                    dd { a href=(stuck_link(&step.step, *reason)) { (words::count(*traces)) " stuck" } }
                }
                @if step.backlog_offsets > 0 {
                    dt { "Older backlog" } dd { a href="/stuck" { (words::counted(step.backlog_offsets, "offset")) } }
                }
                dt { "Arrived" } dd { (words::count(delivery.arrived)) }
                dt { "Done" } dd { (words::count(delivery.done)) }
                @for (label, count) in rare { @if count > 0 { dt { (label) } dd { (words::count(count)) } } }
                dt { "p50 / p99" } dd { (words::latency(delivery.p50_ms)) " / " (words::latency(delivery.p99_ms)) }
                dt { "Deadline" } dd { (text::duration(step.deadline_ms)) }
                @if let Some(group) = &step.group { (lag(group)) } @else { dt { "Group" } dd { "not known" } }
            }
        }
    }
}
