//! The graph of services and topics.

mod details;
mod draw;
pub mod layout;
mod model;

use hopline_journey::live::{Overview, Status, StepSummary};
use maud::{Markup, html};

pub use self::model::{EDGES_MAX, Graph, NODES_MAX, UNKNOWN};
use super::address::Range;
use super::parts::{self, Tone, icon};
use super::words;

pub fn section(
    graph: &Graph<'_>,
    overview: &Overview,
    status: &Status,
    range: &Range,
    selected: Option<&str>,
) -> Markup {
    let node = graph.nodes.iter().copied().find(|node| Some(&*node.id()) == selected);
    let tool = |action: &str, label: &str, shape: &str| {
        html! { button.button type="button" data-zoom=(action) aria-label=(label) title=(label) { (icon(shape)) } }
    };
    html! {
        section #graph-card .card {
            div.bar {
                label.search {
                    (icon(parts::SEARCH))
                    input #find type="search" autocomplete="off" aria-label="Find a service or topic"
                    placeholder="Find a service or topic";
                }
                span #matches .muted role="status" data-keep {}
                div.tools {
                    @if overview.steps.iter().any(model::is_stuck) {
                        button #next-stuck .button type="button" { "Next stuck" }
                    }
                    (tool("out", "Zoom out", "M3.5 8h9"))
                    (tool("in", "Zoom in", "M3.5 8h9M8 3.5v9"))
                    (tool("fit", "Fit the whole graph", "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10"))
                }
            }
            div.stage {
                div.canvas { (draw::svg(graph, overview, status, range, node)) }
                @if let Some(node) = node { (details::panel(graph, overview, range, node)) }
            }
            div.legend.foot {
                span { (icon(parts::SERVICE)) "Service" } span { (icon(parts::TOPIC)) "Topic" }
                span { i.line {} "Flowing" } span { i.line.idle {} "Idle" } span { i.line.back {} "Loops back" }
                span { span.warn { (icon(Tone::Warn.shape())) } "Late or unsure" }
                span { span.bad { (icon(Tone::Bad.shape())) } "Needs action" }
                span.hint { "Drag to pan · Ctrl and scroll to zoom · Click for details" }
            }
            @if graph.omitted > 0 {
                p.foot {
                    "The graph holds " (NODES_MAX) " nodes and " (EDGES_MAX)
                    " edges, stuck steps first, and leaves out "
                    (words::count(graph.omitted as u64)) " steps and writers. Narrow " code { "--topics" }
                    " to see them."
                }
            }
        }
    }
}

/// Good only on evidence: something was done, and everything was read and judged.
pub fn health(step: &StepSummary, status: &Status) -> Tone {
    let stuck = step.stuck.iter().filter(|(_, traces)| **traces > 0).map(|(reason, _)| Tone::of(*reason));
    let backlog = (step.backlog_offsets > 0).then_some(Tone::Warn);
    let is_proven = step.delivery.done > 0 && status.judged_at_ms.is_some() && status.coverage.problems.is_empty();
    stuck.chain(backlog).max().unwrap_or(if is_proven { Tone::Good } else { Tone::Quiet })
}

fn worst(steps: &[&StepSummary], status: &Status) -> Tone {
    steps.iter().map(|step| health(step, status)).max().unwrap_or(Tone::Quiet)
}
