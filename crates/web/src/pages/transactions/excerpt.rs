//! The log around one offset: records with their verdicts, and markers.

use hopline_inspect::watch::{Excerpt, Run, RunVerdict};
use hopline_journey::Place;
use maud::{Markup, html};

use crate::pages::address::transaction_link;
use crate::pages::parts::{Tone, badge, name};
use crate::pages::words;

/// So many runs are listed before the chosen offset, and the rest of the rows from it on.
const ROWS_BEFORE: usize = 8;
const ROWS_MAX: usize = 40;
const TIME: &str = "%Y-%m-%d %H:%M:%S%.3f UTC";

fn standing(verdict: RunVerdict) -> (Tone, &'static str) {
    match verdict {
        RunVerdict::Committed => (Tone::Good, "Committed"),
        RunVerdict::Aborted => (Tone::Bad, "Aborted"),
        RunVerdict::Open => (Tone::Warn, "Open"),
        RunVerdict::Held => (Tone::Warn, "Held behind an open one"),
        RunVerdict::Undecided => (Tone::Quiet, "No marker in this stretch"),
        RunVerdict::CommitMarker => (Tone::Quiet, "Commit marker"),
        RunVerdict::AbortMarker => (Tone::Quiet, "Abort marker"),
        RunVerdict::EmptyMarker => (Tone::Quiet, "Compacted marker"),
        RunVerdict::Missing => (Tone::Quiet, "Compacted away"),
    }
}

/// What the log alone says of the transaction at the chosen offset.
pub fn card(excerpt: &Excerpt) -> Markup {
    let own: Vec<&Run> = excerpt.runs.iter().filter(|run| run.selected).collect();
    let Some(first) = own.first() else { return html! {} };
    let (tone, label) = standing(first.verdict);
    let records: u64 = own.iter().map(|run| run.records).sum();
    html! {
        section.card.finding.transaction.(tone.class()) {
            h2 {
                (badge(tone, label))
                @match first.producer_id {
                    Some(id) => strong { "A transaction of producer " (id) },
                    None if first.verdict == RunVerdict::Missing => { "Offset " (excerpt.offset) }
                    None => { "Offset " (excerpt.offset) " is in no transaction" }
                }
            }
            @if let Some(epoch) = first.producer_epoch {
                dl.strip {
                    div { dt { "Epoch" } dd { (epoch) } }
                    div {
                        dt { "Records in offsets " (excerpt.from) "–" (excerpt.to - 1) } dd { (words::count(records)) }
                    }
                    @if let Some(marker) = own.last().filter(|run| run.verdict.is_marker()) {
                        div { dt { "Marker" } dd { "offset " (marker.first_offset) } }
                        @if let Some(time) = marker.timestamp_ms { div { dt { "Ended" } dd { (words::moment(time)) } } }
                    }
                }
            }
        }
    }
}

pub fn table(excerpt: &Excerpt) -> Markup {
    let chosen = excerpt.runs.partition_point(|run| run.last_offset < excerpt.offset);
    let link = |offset| transaction_link(&Place { topic: excerpt.topic.clone(), partition: excerpt.partition, offset });
    html! {
        section #log .card {
            div.bar {
                h2 { (name(&excerpt.topic)) ", partition " (excerpt.partition) ", around offset " (excerpt.offset) }
                span.muted {
                    "Last stable offset " (excerpt.last_stable_offset) ", high watermark " (excerpt.high_watermark)
                }
            }
            div.scroll {
                table.dense {
                    thead {
                        tr {
                            th { "Offsets" } th { "Verdict" } th.number { "Records" } th.number { "Producer" }
                            th.number { "Epoch" } th { "Timestamp" }
                        }
                    }
                    tbody {
                        @for run in excerpt.runs.iter().skip(chosen.saturating_sub(ROWS_BEFORE)).take(ROWS_MAX) {
                            @let (tone, label) = standing(run.verdict);
                            tr id={ "at-" (run.first_offset) } aria-current=[run.selected.then_some("true")] {
                                td {
                                    a href=(link(run.first_offset)) {
                                        (run.first_offset)
                                        @if run.last_offset > run.first_offset { "–" (run.last_offset) }
                                    }
                                }
                                td { (badge(tone, label)) }
                                td.number { @if run.records > 0 { (words::count(run.records)) } }
                                td.number { @if let Some(id) = run.producer_id { (id) } }
                                td.number { @if let Some(epoch) = run.producer_epoch { (epoch) } }
                                td.muted {
                                    @if let Some(time) = run.timestamp_ms { (words::clock(time, TIME)) }
                                }
                            }
                        }
                    }
                }
            }
            @for problem in &excerpt.problems { p.foot { (words::sentence(problem)) } }
            p.foot {
                "The chosen transaction is shaded. Follow an offset to move there; " code { "hopline inspect" }
                " reads the whole partition."
            }
        }
    }
}
