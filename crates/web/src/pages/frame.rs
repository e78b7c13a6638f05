//! What surrounds every page: navigation, search, notices, and what the answer covers.

use bytesize::ByteSize;
use hopline_journey::live::Status;
use hopline_runtime::text;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::address::link;
use super::parts::{self, Tone, icon};
use super::words;
use crate::Failure;

/// Verdicts older than this are called out. A busy cluster is always a moment ahead, which is no news.
const STALE_MS: i64 = 15_000;
/// Longer lists are cut, and the rest counted.
const LISTED_MAX: usize = 50;

const THEME: &str = "M8 2.2a5.8 5.8 0 1 0 0 11.6a5.8 5.8 0 0 0 0-11.6v11.6M8 5h4.9M8 8h5.8M8 11h4.9";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Pipeline,
    Stuck,
    Alarms,
    Transactions,
    Trends,
    Reports,
    Search,
}

pub struct Page {
    pub section: Section,
    pub title: String,
    pub body: Markup,
    /// What the search box holds.
    pub query: String,
    /// The time range that goes along to the other pages that have one.
    pub from: Option<String>,
}

impl Page {
    pub fn new(section: Section, title: &str, body: Markup) -> Page {
        Page { section, title: title.to_owned(), body, query: String::new(), from: None }
    }
}

pub struct Surroundings<'a> {
    pub status: &'a Status,
    pub outage: Option<String>,
    pub export_problems: Vec<String>,
    /// Trusted HTML.
    pub panel: Option<String>,
    /// How many call for an operator.
    pub alarms: usize,
    pub now_ms: i64,
}

pub fn document(page: &Page, around: &Surroundings<'_>) -> Markup {
    let body = html! {
        a.skip href="#content" { "Skip to content" }
        (header(page, around))
        div.page {
            div #offline .notice.warn role="status" hidden data-keep { (icon(Tone::Warn.shape())) span {} }
            div #notices { (notices(around)) }
            @if let Some(panel) = &around.panel { div #panel { (PreEscaped(panel)) } }
            main #content { (page.body) }
            (coverage(around.status))
        }
        div #tip hidden data-keep role="status" {}
    };
    shell(&page.title, body)
}

fn shell(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (words::shorten(title, 80)) " · hopline" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/hopline.css";
                script src="/assets/hopline.js" {}
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src="/assets/icon.svg" alt="" width="24" height="24"; "hopline" } }
}

fn header(page: &Page, Surroundings { status, alarms, .. }: &Surroundings<'_>) -> Markup {
    let ranged = |path| link(path, &[("from", page.from.as_deref())]);
    let sections = [
        (Section::Pipeline, "Pipeline", ranged("/")),
        (Section::Stuck, "Stuck", "/stuck".to_owned()),
        (Section::Alarms, "Alarms", "/alarms".to_owned()),
        (Section::Transactions, "Transactions", ranged("/transactions")),
        (Section::Trends, "Trends", ranged("/trends")),
        (Section::Reports, "Reports", "/reports/delivery".to_owned()),
    ];
    html! {
        header.top {
            (brand())
            nav aria-label="Sections" {
                @for (section, label, href) in sections {
                    a href=(href) aria-current=[(section == page.section).then_some("page")] {
                        (label)
                        @if section == Section::Stuck && status.stuck > 0 {
                            span.tally { (words::compact(status.stuck as f64)) }
                        }
                        @if section == Section::Alarms && *alarms > 0 {
                            span #alarm-tally .tally { (words::compact(*alarms as f64)) }
                        }
                    }
                }
            }
            form.search role="search" action="/search" {
                (icon(parts::SEARCH))
                input #search type="search" name="q" value=(page.query) required autocomplete="off" spellcheck="false"
                    aria-label="Trace id or key" placeholder="Find by trace id or key";
                kbd aria-hidden="true" { "/" }
            }
            // A report is too costly to run every few seconds.
            @if page.section != Section::Reports {
                button #live .plain type="button" title="Pause or resume updates" data-keep { "Live" }
            }
            button #theme .plain type="button" aria-label="Switch between light and dark" { (icon(THEME)) }
        }
    }
}

fn notices(around: &Surroundings<'_>) -> Markup {
    let status = around.status;
    let notice = |tone: Tone, title: &str, rest: Markup| {
        html! { div class={ "notice " (tone.class()) } { (icon(tone.shape())) div { strong { (title) } " " (rest) } } }
    };
    let as_of = html! {
        @if let Some(time) = status.judged_at_ms { "Verdicts are as of " (words::moment(time)) "." }
        @else { "Nothing is called stuck until the first reading is complete." }
    };
    let problems = &status.coverage.problems;
    html! {
        @if let Some(outage) = &around.outage {
            (notice(Tone::Warn, "The cluster cannot be read just now.", html! {
                "hopline keeps trying. " (as_of) br; (words::sentence(outage))
            }))
        } @else if status.judged_at_ms.is_none_or(|time| around.now_ms.saturating_sub(time) > STALE_MS) {
            (notice(Tone::Quiet, "Catching up.", html! {
                @if status.offsets_behind > 0 { (words::counted(status.offsets_behind, "offset")) " still to read. " }
                (as_of)
            }))
        }
        @if !problems.is_empty() {
            (notice(Tone::Warn, "Not everything could be read, so this may be incomplete.", list(problems)))
        }
        @if !around.export_problems.is_empty() {
            (notice(Tone::Warn, "An export is failing. Tracing goes on.", list(&around.export_problems)))
        }
    }
}

fn list(lines: &[String]) -> Markup {
    html! {
        ul {
            @for line in lines.iter().take(LISTED_MAX) { li { (text::escape(line)) } }
            @if lines.len() > LISTED_MAX { li.muted { "and " (lines.len() - LISTED_MAX) " more" } }
        }
    }
}

fn coverage(status: &Status) -> Markup {
    let (coverage, counts) = (&status.coverage, &status.coverage.counts);
    let kinds = [
        (counts.by_header, "traced by header"),
        (counts.correlated, "inferred by correlation"),
        (counts.untraced, "untraced"),
        (counts.not_sampled, "not sampled"),
        (counts.markers, "consume markers"),
        (counts.aborted, "aborted"),
        (counts.open, "in open transactions"),
    ];
    html! {
        footer {
            details #coverage {
                summary {
                    "Covers " (words::counted(coverage.topics.len() as u64, "topic"))
                    @if let Some(from) = coverage.period.from { " since " (words::moment(from)) }
                    @if status.routes_suggested && !status.routes.is_empty() { " · routes are suggested" }
                    @if !coverage.notes.is_empty() {
                        " · " strong { (words::counted(coverage.notes.len() as u64, "note")) }
                    }
                }
                dl.facts {
                    @if !coverage.notes.is_empty() { dt { "Notes" } dd { (list(&coverage.notes)) } }
                    dt { "Routes" }
                    dd {
                        @if status.routes.is_empty() { "None given, and the records suggest none." }
                        @else if status.routes_suggested {
                            "Suggested by the records alone. Check them, and pass them as " code { "--route" } "."
                        }
                        div.mono { (list(&status.routes)) }
                    }
                    dt { "Topics" } dd.inline { (list(&coverage.topics)) }
                    dt { "Records" }
                    dd {
                        (words::count(counts.read)) " read"
                        @for (count, kind) in kinds { @if count > 0 { ", " (words::count(count)) " " (kind) } }
                        @for (kind, count) in &counts.bad_headers {
                            ", " (words::count(*count)) " with a bad header (" (kind) ")"
                        }
                    }
                    dt { "Store" } dd {
                        (words::counted(status.traces, "trace")) ", " (ByteSize(status.store_bytes).display().si())
                    }
                    @if let Some(id) = &status.cluster_id { dt { "Cluster" } dd { (parts::name(id)) } }
                    @if let Some(time) = status.judged_at_ms { dt { "Judged at" } dd { (words::moment(time)) } }
                }
            }
        }
    }
}

pub fn login(wrong_token: bool) -> Markup {
    let body = html! {
        main.alone {
            (brand())
            form.card method="post" action="/login" {
                h1 { "Sign in" }
                p.muted { "Enter a viewer or operator token. Whoever runs this server has them." }
                label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                @if wrong_token {
                    p.notice.bad role="alert" { (icon(Tone::Bad.shape())) "That token is not known here." }
                }
                button.button.primary { "Sign in" }
            }
        }
    };
    shell("Sign in", body)
}

pub fn failure(failure: &Failure) -> Markup {
    let title = match failure.status.as_u16() {
        400 => "That request cannot be understood",
        404 => "There is no such page",
        _ => "This page cannot be shown",
    };
    let body = html! {
        main.alone {
            (brand())
            section.card {
                h1 { (title) }
                p #failure { (words::sentence(&failure.message)) }
                a.button href="/" { "Go to the pipeline" }
            }
        }
    };
    shell(title, body)
}
