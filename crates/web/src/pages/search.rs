//! Search by id or key. One hit is shown as its journey, and several as a list.

use std::cmp::Reverse;

use hopline_journey::live::Status;
use hopline_journey::{Found, Journey, Standing, UntracedRecord, Wanted};
use maud::{Markup, html};

use super::address::{Params, journey_link};
use super::frame::{Page, Section};
use super::parts::{self, Tone, name};
use super::{journey, words};

/// The newest so many matches are listed.
pub const FOUND_MAX: usize = 50;

pub struct Question {
    text: String,
    /// It comes from a link to one journey, and not from the search box.
    is_exact: bool,
}

impl Question {
    pub fn new(params: &Params) -> Question {
        let id = params.get("id");
        Question { text: id.or(params.get("q")).unwrap_or_default().to_owned(), is_exact: id.is_some() }
    }

    /// All that the text may mean. Pasted text often has spaces around it, and so may a key.
    pub fn readings(&self) -> Vec<Wanted> {
        if self.is_exact {
            return vec![Wanted::Id(self.text.clone())];
        }
        let trimmed = self.text.trim();
        let mut spellings = vec![&*self.text, trimmed];
        spellings.dedup();
        spellings.retain(|text| !text.is_empty());
        let binary = hopline_runtime::values::hex(trimmed).ok().filter(|key| !key.is_empty());
        let textual = spellings.into_iter().flat_map(|text| [Wanted::Id(text.to_owned()), Wanted::Key(text.into())]);
        textual.chain(binary.map(Wanted::Key)).collect()
    }

    /// The answers to its readings as one, newest first.
    pub fn merge(&self, answers: Vec<Found>) -> Found {
        let mut all = Found::default();
        for found in answers {
            all.journeys.extend(found.journeys);
            all.untraced.extend(found.untraced);
            all.omitted = all.omitted.max(found.omitted);
        }
        all.journeys.sort_by_cached_key(|journey| (Reverse(journey.origin_ts_ms), journey.trace_id.clone()));
        all.journeys.dedup();
        all.untraced.sort_by_key(|record| Reverse(record.timestamp_ms));
        if self.is_exact && all.journeys.iter().any(|journey| journey.trace_id == self.text) {
            all.journeys.retain(|journey| journey.trace_id == self.text);
            (all.untraced, all.omitted) = (Vec::new(), 0);
        }
        all
    }
}

pub fn page(question: &Question, found: &Found, status: &Status) -> Page {
    let body = match (&found.journeys[..], &found.untraced[..]) {
        ([journey], []) if found.omitted == 0 => journey::section(journey, status.coverage.now_ms),
        ([], []) => nothing(&question.text, status),
        (journeys, untraced) => html! {
            (parts::heading("Search", html! {
                (words::counted((journeys.len() + untraced.len()) as u64, "result")) " for " (name(&question.text))
                ", newest first."
                @if found.omitted > 0 { " At least " (words::count(found.omitted as u64)) " older are not shown." }
            }, html! {}))
            @if !journeys.is_empty() { (journey_table(journeys)) }
            @if !untraced.is_empty() { (untraced_table(untraced)) }
        },
    };
    let title = if question.text.is_empty() { "Search" } else { &question.text };
    Page { query: question.text.clone(), ..Page::new(Section::Search, title, body) }
}

fn nothing(text: &str, status: &Status) -> Markup {
    let coverage = &status.coverage;
    let why = html! {
        p {
            "Search takes a whole trace id, correlation id or record key, or a binary key in hex. Keys are matched "
            "exactly, letter case included."
        }
        p {
            "hopline holds " (words::counted(coverage.topics.len() as u64, "topic"))
            @if let Some(from) = coverage.period.from { " since " (words::moment(from)) }
            ". A new record shows here as soon as it is read. For an older one, run "
            code { "hopline trace --key KEY --from start" } "."
        }
    };
    html! {
        (parts::heading("Search", html! { @if !text.is_empty() { "For " (name(text)) } }, html! {}))
        (parts::empty(Tone::Quiet, if text.is_empty() { "Type an id or a key above" } else { "Nothing matches" }, why))
    }
}

fn journey_table(journeys: &[Journey]) -> Markup {
    html! {
        section #journeys .card.scroll {
            table {
                thead {
                    tr {
                        th { "Trace" } th { "Began" } th { "Pipeline" } th { "Last seen on" } th.number { "Records" }
                        th { "State" }
                    }
                }
                tbody {
                    @for journey in journeys {
                        tr id={ "trace-" (journey.trace_id) } {
                            td { a href=(journey_link(&journey.trace_id)) { (name(&journey.trace_id)) } }
                            td.tight { (journey.origin_ts_ms.map_or(words::NONE.to_owned(), words::moment)) }
                            td { (name(journey.pipeline.as_deref().unwrap_or(words::NONE))) }
                            td {
                                @if let Some(last)
                                = journey.records.iter().max_by_key(|record| record.arrival_ms) { (name(&last.topic)) }
                            }
                            td.number { (journey.records.len() + journey.records_omitted) }
                            td { (journey::verdict(journey)) }
                        }
                    }
                }
            }
        }
    }
}

fn untraced_table(records: &[UntracedRecord]) -> Markup {
    html! {
        section #untraced .card {
            h2.bar { "Records with this key and no trace" }
            div.scroll {
                table {
                    thead {
                        tr {
                            th { "Topic" } th.number { "Partition" } th.number { "Offset" } th { "Written" }
                            th { "Consumer groups" }
                        }
                    }
                    tbody {
                        @for record in records {
                            tr {
                                td { (name(&record.topic)) " " (journey::outcome(record.outcome)) }
                                td.number { (record.partition) } td.number { (record.offset) }
                                td.tight { (words::moment(record.timestamp_ms)) }
                                td {
                                    @if record.groups.is_empty() {
                                        span.muted { "No group has committed on this topic" }
                                    }
                                    @for group in &record.groups { (standing(group)) }
                                }
                            }
                        }
                    }
                }
            }
            p.foot { "To follow such records from topic to topic, start hopline with " code { "--correlate key" } "." }
        }
    }
}

fn standing(group: &Standing) -> Markup {
    let (tone, place) = match group.committed {
        Some(_) if group.committed_past => (Tone::Good, "Committed past it"),
        Some(_) => (Tone::Warn, "Has not reached it"),
        None => (Tone::Quiet, "Nothing committed on this partition"),
    };
    html! {
        div.standing {
            (name(&group.group)) " " (parts::badge(tone, place))
            span.muted {
                @if let Some(offset) = group.committed { " at offset " (offset) }
                @if !group.has_members { " with no members" }
            }
        }
    }
}
