//! The graph as SVG. Sizes depend on names alone, so nothing moves when numbers change.

use hopline_journey::Reason;
use hopline_journey::live::{Overview, Status, StepSummary};
use hopline_runtime::text;
use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::layout::{Link, Point, Route, Size, lay_out};
use super::model::{Edge, Graph, Node};
use super::worst;
use crate::pages::address::{Range, link, stuck_link};
use crate::pages::parts::{self, Tone};
use crate::pages::words;

const NAME_COLUMNS_MAX: usize = 26;
/// Names are set in a 12px monospace font, so their width is known without measuring.
const COLUMN_WIDTH: f64 = 7.25;
const READ_LABEL: Size = Size { width: 96.0, height: 84.0 };
const WRITE_LABEL: Size = Size { width: 40.0, height: 30.0 };
const DEAD_LETTER_LABEL: Size = Size { width: 64.0, height: 36.0 };
const ARROW_LENGTH: f64 = 7.0;

pub fn svg(
    graph: &Graph<'_>,
    overview: &Overview,
    status: &Status,
    range: &Range,
    selected: Option<Node<'_>>,
) -> Markup {
    let nodes: Vec<Node> = graph.nodes.iter().copied().collect();
    let sizes: Vec<Size> = nodes.iter().map(|node| size(*node)).collect();
    let index = |node: &Node| nodes.partition_point(|other| other < node);
    let label = |edge: &Edge| match edge.steps[..] {
        [] if edge.is_dead_letter => DEAD_LETTER_LABEL,
        [] => WRITE_LABEL,
        _ => READ_LABEL,
    };
    let links: Vec<Link> = graph
        .edges
        .iter()
        .map(|((from, to), edge)| Link { from: index(from), to: index(to), label: label(edge) })
        .collect();
    let layout = lay_out(&sizes, &links);
    let Size { width, height } = layout.size;
    html! {
        svg #graph width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } tabindex="0" role="group"
            aria-label="Services and topics. Arrow keys pan, plus and minus zoom, and zero fits." {
            g {
                @for ((edge, link), route) in graph.edges.values().zip(&links).zip(&layout.routes) {
                    (draw_edge(edge, link, route, overview.seconds, status))
                }
            }
            g {
                @for (index, node) in nodes.iter().enumerate() {
                    a.node.topic[matches!(node, Node::Topic(_))].unknown[matches!(node, Node::Unknown(_))]
                        href=(link("/", &[("from", Some(&range.from)), ("node", Some(&node.id()))]))
                        aria-current=[(selected == Some(*node)).then_some("true")]
                        data-node=(index) data-name=(node.name()) data-swap {
                        (draw_node(*node, graph, layout.centres[index], status))
                    }
                }
            }
        }
    }
}

fn size(node: Node<'_>) -> Size {
    let columns = words::shorten(node.name(), NAME_COLUMNS_MAX).width();
    let height = if matches!(node, Node::Topic(_)) { 32.0 } else { 44.0 };
    Size { width: (columns as f64 * COLUMN_WIDTH + 44.0).round(), height }
}

fn draw_node(node: Node<'_>, graph: &Graph<'_>, centre: Point, status: &Status) -> Markup {
    let Size { width, height } = size(node);
    let (kind, shape, radius, tone) = match node {
        Node::Topic(_) => ("Topic", parts::TOPIC, height / 2.0, Tone::Quiet),
        _ => ("Service", parts::SERVICE, 8.0, worst(&graph.steps_at(node), status)),
    };
    html! {
        title { (kind) " " (text::escape(node.name())) }
        g class=(tone.class()) transform={ "translate(" (centre.x - width / 2.0) " " (centre.y) ")" } {
            rect y=(-height / 2.0) width=(width) height=(height) rx=(radius) {}
            path.icon d=(if tone > Tone::Good { tone.shape() } else { shape }) transform="translate(10 -8)" {}
            text x="32" y="4" { (words::shorten(node.name(), NAME_COLUMNS_MAX)) }
        }
    }
}

fn draw_edge(edge: &Edge<'_>, link: &Link, route: &Route, seconds: f64, status: &Status) -> Markup {
    // Steps that share an edge read the same records, so their counts do not add up.
    let records = edge.steps.iter().map(|step| step.delivery.arrived).max().or(edge.records);
    let slowest = edge.steps.iter().filter_map(|step| step.delivery.p99_ms).max_by(f64::total_cmp);
    let tone = worst(&edge.steps, status);
    let is_idle = records == Some(0) && tone <= Tone::Good;
    html! {
        g.edge.(tone.class()).idle[is_idle].back[route.is_back] data-from=(link.from) data-to=(link.to) {
            path.wire d=(wire(route)) {}
            path.head d=(arrowhead(route)) {}
            g transform={ "translate(" (route.label.x) " " (route.label.y) ")" } {
                @if let Some(records) = records { text.rate y="-7" { (words::rate(records, seconds)) } }
                @if slowest.is_some() {
                    text.slow y=(if tone > Tone::Good { -22 } else { 16 }) { "p99 " (words::latency(slowest)) }
                }
                @if edge.is_dead_letter { text.slow y="16" { "dead letters" } }
                @if tone > Tone::Good { (stuck_label(&edge.steps)) }
            }
        }
    }
}

/// One reason links to its traces, and several to the list of all.
fn stuck_label(steps: &[&StepSummary]) -> Markup {
    let groups = steps.iter().flat_map(|step| step.stuck.iter().map(|(reason, traces)| (&step.step, *reason, *traces)));
    let groups: Vec<(_, Reason, u64)> = groups.filter(|(.., traces)| *traces > 0).collect();
    let stuck = format!("{} stuck", words::compact(groups.iter().map(|(.., traces)| *traces as f64).sum()));
    let (href, amount, why) = match groups[..] {
        [] => {
            let offsets = steps.iter().map(|step| step.backlog_offsets).max().unwrap_or(0);
            ("/stuck".to_owned(), "Backlog".to_owned(), format!("{} offsets", words::compact(offsets as f64)))
        }
        [(step, reason, _)] => (stuck_link(step, reason), stuck, words::reason(reason).to_owned()),
        _ => ("/stuck".to_owned(), stuck, format!("{} reasons", groups.len())),
    };
    html! {
        a.stuck href=(href) {
            rect x="-51" y="7" width="102" height="35" rx="7" {}
            text.amount y="22" { (amount) }
            text y="35" { (why) }
        }
    }
}

fn heading(route: &Route) -> f64 {
    if route.is_back { -1.0 } else { 1.0 }
}

/// It stops short of the node, under the arrowhead.
fn wire(route: &Route) -> String {
    let mut points = route.points.clone();
    if let Some(end) = points.last_mut() {
        end.x -= heading(route) * ARROW_LENGTH / 2.0;
    }
    let start = points.first().map(|start| format!("M{:.1} {:.1}", start.x, start.y));
    let curves = points.windows(2).map(|pair| {
        let (from, to, middle) = (pair[0], pair[1], pair[0].x.midpoint(pair[1].x));
        if from.y == to.y {
            format!("H{:.1}", to.x)
        } else {
            format!("C{middle:.1} {:.1} {middle:.1} {:.1} {:.1} {:.1}", from.y, to.y, to.x, to.y)
        }
    });
    start.into_iter().chain(curves).collect()
}

fn arrowhead(route: &Route) -> String {
    let tip = route.points.last().copied().unwrap_or_default();
    format!("M{:.1} {:.1}l{} -3.5v7z", tip.x, tip.y, -heading(route) * ARROW_LENGTH)
}
