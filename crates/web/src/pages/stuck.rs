//! What is stuck now: all groups, or the traces of one.

use hopline_journey::live::{Status, StepName, StuckGroup};
use hopline_journey::{Reason, StuckRow};
use hopline_runtime::text;
use maud::{Markup, html};

use super::address::{Params, invalid, journey_link, stuck_link};
use super::frame::{Page, Section};
use super::parts::{self, Tone, name};
use super::words;
use crate::Failure;

pub const PAGE_ROWS: usize = 50;
/// The list has this many groups, the largest ones.
const GROUPS_MAX: usize = 200;

/// One page of one group.
pub struct Choice {
    pub step: StepName,
    pub reason: Reason,
    pub skip: usize,
}

impl Choice {
    pub fn new(params: &Params) -> Result<Option<Choice>, Failure> {
        let Some(reason) = params.get("reason") else { return Ok(None) };
        let text = |name| params.get(name).map(str::to_owned);
        let required = |name| text(name).ok_or_else(|| invalid(name, "", "a reason needs its topic and service"));
        Ok(Some(Choice {
            reason: reason.parse().map_err(|error| invalid("reason", reason, error))?,
            step: StepName { topic: required("topic")?, service: required("service")?, next_topic: text("next_topic") },
            skip: params.skip()?,
        }))
    }
}

pub fn all(groups: &[StuckGroup], status: &Status) -> Page {
    let mut shown: Vec<&StuckGroup> = groups.iter().take(GROUPS_MAX).collect();
    // By age and not by size, so that groups do not change places while someone reads them.
    shown.sort_by_key(|group| (std::cmp::Reverse((Tone::of(group.reason), group.stuck_for_ms)), &group.step));
    let summary =
        html! { "Traces that are past a step's deadline, by step and reason. Those that need action come first." };
    let body = html! {
        (parts::heading("Stuck", summary, html! {}))
        @if groups.is_empty() { (nothing(status)) }
        @for group in shown {
            (finding(group, html! {
                @if group.traces > 0 {
                    a href=(stuck_link(&group.step, group.reason)) { "Show " (words::counted(group.traces, "trace")) }
                }
            }))
        }
        @if groups.len() > GROUPS_MAX {
            p.muted {
                (groups.len() - GROUPS_MAX) " smaller groups are in the "
                a href="/reports/stuck_trace" { "stuck_trace report" } "."
            }
        }
    };
    Page::new(Section::Stuck, "Stuck", body)
}

fn nothing(status: &Status) -> Markup {
    let (tone, title, why) = if status.judged_at_ms.is_none() {
        (Tone::Quiet, "Not judged yet", html! { "Verdicts come once hopline has read to the end of every topic." })
    } else if status.traces == 0 {
        (
            Tone::Quiet,
            "No traces to judge",
            html! {
                "Only a traced record can be stuck. The " a href="/" { "pipeline page" } " says how to get traces."
            },
        )
    } else if status.routes.is_empty() {
        (
            Tone::Quiet,
            "No route to judge by",
            html! { "Say where records should go, as in " code { "--route 'placed > enrich > enriched'" } "." },
        )
    } else {
        let (tone, title) = if status.coverage.problems.is_empty() {
            (Tone::Good, "Nothing is stuck")
        } else {
            (Tone::Quiet, "Nothing that could be read is stuck")
        };
        (
            tone,
            title,
            html! {
                "A trace appears here when a step of its route misses its deadline, and goes when the step is done."
            },
        )
    };
    parts::empty(tone, title, html! { p { (why) } })
}

fn finding(group: &StuckGroup, more: Markup) -> Markup {
    html! {
        section.card.finding.(Tone::of(group.reason).class()) id=(stuck_link(&group.step, group.reason)) {
            div.title {
                h2 { (parts::reason_badge(group.reason)) (parts::step(&group.step)) }
                span {
                    @if group.traces > 0 { strong { (words::counted(group.traces, "trace")) } }
                    @if let Some(ms) = group.stuck_for_ms { span.muted { ", the oldest for " (text::duration(ms)) } }
                }
            }
            p.evidence {
                strong { "Evidence" }
                span {
                    (words::sentence(&group.detail)) @if group.traces > 1 { span.muted { " (Oldest trace.)" } }
                    @if group.backlog_offsets > 0 {
                        " The backlog has " (words::counted(group.backlog_offsets, "offset"))
                        " older than anything stored."
                    }
                }
            }
            (parts::advice(&group.advice))
            (more)
            (parts::to_transaction(group.transaction.as_ref()))
        }
    }
}

pub fn one(choice: &Choice, groups: &[StuckGroup], rows: &[StuckRow]) -> Page {
    let group = groups.iter().find(|group| group.step == choice.step && group.reason == choice.reason);
    let page_link = |skip| format!("{}&skip={skip}", stuck_link(&choice.step, choice.reason));
    let back = html! { a.button href="/stuck" { "All that is stuck" } };
    let body = html! {
        (parts::heading("Stuck traces", html! { "Longest stuck first." }, back))
        @if let Some(group) = group {
            (finding(group, html! {}))
            @if !rows.is_empty() { (table(rows)) }
            (parts::pager(choice.skip, PAGE_ROWS, group.traces as usize, page_link))
        } @else {
            (parts::empty(Tone::Quiet, "None for this reason now", html! {
                p { "No trace is stuck at " (parts::step(&choice.step)) " as “" (words::reason(choice.reason)) "”." }
                p {
                    "Any that were have moved on, have left the store, or are stuck for "
                    a href="/stuck" { "another reason" } "."
                }
            }))
        }
    };
    Page::new(Section::Stuck, "Stuck traces", body)
}

fn table(rows: &[StuckRow]) -> Markup {
    html! {
        section #traces .card.scroll {
            table {
                thead {
                    tr {
                        th { "Trace" } th { "Key" } th.number { "Partition" } th.number { "Offset" }
                        th.number { "Stuck for" } th { "Evidence" }
                    }
                }
                tbody {
                    @for row in rows {
                        tr id={ "at-" (row.partition) "-" (row.offset) } {
                            td.tight {
                                @if let Some(id) = &row.trace_id {
                                    a href=(journey_link(id)) { (name(&words::shorten(id, 36))) }
                                }
                            }
                            td {
                                (name(row.key.as_deref().unwrap_or(words::NONE)))
                                @if row.key_encoding.as_deref() == Some("hex") { span.muted { " hex" } }
                            }
                            td.number { (row.partition) } td.number { (row.offset) }
                            td.number { (row.stuck_for_ms.map_or(words::NONE.to_owned(), text::duration)) }
                            td.prose.muted {
                                (words::sentence(&row.detail)) " "
                                (parts::to_transaction(row.transaction.as_ref()))
                            }
                        }
                    }
                }
            }
        }
    }
}
