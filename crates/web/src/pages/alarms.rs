//! The alarms, by priority, and a form to deal with several at once.

use hopline_alarms::model::{Kind, Priority, State};
use hopline_alarms::{Counts, Listing, OverrideRow, Row, View};
use hopline_runtime::text;
use maud::{Markup, html};

use super::address::{Params, invalid, link};
use super::frame::{Page, Section};
use super::parts::{self, Tone, badge, icon, name};
use super::words;
use crate::Failure;

pub const PAGE_ROWS: usize = 100;
const VIEWS: [(View, &str, &str); 3] =
    [(View::Active, "active", "Active"), (View::Suppressed, "suppressed", "Suppressed"), (View::All, "all", "All")];

pub struct Choice {
    pub view: View,
    pub search: String,
    pub skip: usize,
}

impl Choice {
    pub fn new(params: &Params) -> Result<Choice, Failure> {
        let view =
            params.get("view").map(|text| crate::api::alarms::view(text).map_err(|why| invalid("view", text, why)));
        Ok(Choice {
            view: view.transpose()?.unwrap_or_default(),
            search: params.get("find").unwrap_or_default().to_owned(),
            skip: params.skip()?,
        })
    }

    fn word(&self) -> &'static str {
        VIEWS.iter().find(|view| view.0 == self.view).map_or("", |view| view.1)
    }

    fn link(&self, view: &str, skip: usize) -> String {
        let (search, skip) =
            (Some(&*self.search).filter(|text| !text.is_empty()), (skip > 0).then(|| skip.to_string()));
        link("/alarms", &[("view", Some(view)), ("find", search), ("skip", skip.as_deref())])
    }
}

pub fn page(choice: &Choice, listing: &Listing, counts: &Counts, now_ms: i64) -> Page {
    let active = counts.active.values().sum::<usize>();
    let tools = html! {
        div.tools {
            nav.segments aria-label="Views" {
                @for ((view, word, label), count) in VIEWS.into_iter().zip([active, counts.suppressed, counts.all]) {
                    a id={ "view-" (word) } href=(choice.link(word, 0)) aria-current=[(view == choice.view).then_some("page")] {
                        (label) " " span.muted { (words::count(count as u64)) }
                    }
                }
            }
            form.search action="/alarms" {
                (icon(parts::SEARCH))
                input type="hidden" name="view" value=(choice.word());
                input #find type="search" name="find" value=(choice.search) aria-label="Search alarms" placeholder="Name, system or location";
            }
        }
    };
    let summary = html! { (words::count(active as u64)) " active, " (words::count(counts.unacknowledged as u64)) " not acknowledged." };
    let body = html! {
        (parts::heading("Alarms", summary, tools))
        @if let Some(trouble) = &listing.trouble {
            div #alarm-trouble .notice.warn { (icon(Tone::Warn.shape())) (words::sentence(trouble)) }
        }
        @if listing.matching == 0 { (nothing(choice, listing, counts)) } @else {
            form #alarms .card method="post" action="/alarms" {
                (actions(choice.view))
                div.scroll { table {
                    thead { tr {
                        th.tight { input #choose-all type="checkbox" aria-label="Choose all on this page"; }
                        th { "Priority" } th { "Alarm" } th { "State" } th.number { "For" } th { "What to do" }
                    } }
                    tbody { @for row in &listing.alarms { (line(row, now_ms)) } }
                } }
            }
            (parts::pager(choice.skip, PAGE_ROWS, listing.matching, |skip| choice.link(choice.word(), skip)))
        }
    };
    Page::new(Section::Alarms, "Alarms", body)
}

fn nothing(choice: &Choice, listing: &Listing, counts: &Counts) -> Markup {
    let (tone, title) = match choice.view {
        _ if !choice.search.is_empty() => (Tone::Quiet, "No alarm in this view matches"),
        View::Suppressed => (Tone::Quiet, "Nothing is suppressed"),
        _ if listing.trouble.is_some() => (Tone::Quiet, "No alarm is known to be active"),
        _ => (Tone::Good, "No alarm is active"),
    };
    let why = html! {
        p {
            "hopline watches " a href=(choice.link("all", 0)) { (words::counted(counts.all as u64, "alarm")) }
            ": each step and group of the pipeline, and with " code { "--schema-registry" } " those of JAWS too."
        }
    };
    parts::empty(tone, title, why)
}

fn actions(view: View) -> Markup {
    let button =
        |action: &str, label: &str| html! { button.button id=(action) name="action" value=(action) { (label) } };
    html! {
        div.bar #alarm-actions {
            // Enter in a field presses a form's first button.
            button hidden disabled {}
            div.tools {
                @if view != View::Suppressed { button.button.primary #ack name="action" value="ack" { "Acknowledge" } }
                @if view != View::Active { (button("unshelve", "Unshelve")) (button("enable", "Enable")) }
            }
            div.tools {
                input #comment name="comment" maxlength="500" aria-label="Comment" placeholder="Why";
                select #duration name="duration" aria-label="For how long" {
                    @for (value, label) in [("15m", "15 minutes"), ("1h", "1 hour"), ("8h", "8 hours"), ("24h", "1 day"), ("7d", "1 week")] {
                        option value=(value) { (label) }
                    }
                }
                label.check { input type="checkbox" name="one_shot"; "or until it clears" }
                (button("shelve", "Shelve")) (button("disable", "Disable"))
            }
        }
    }
}

fn line(row: &Row, now_ms: i64) -> Markup {
    let (tone, priority) = match row.priority {
        Some(Priority::P1_CRITICAL) => (Tone::Bad, "P1 Critical"),
        Some(Priority::P2_MAJOR) => (Tone::Warn, "P2 Major"),
        Some(Priority::P3_MINOR) => (Tone::Quiet, "P3 Minor"),
        Some(Priority::P4_INCIDENTAL) => (Tone::Quiet, "P4 Incidental"),
        None => (Tone::Quiet, "No class"),
    };
    let (state_tone, state) = match row.state {
        State::ActiveLatched if row.active => (Tone::Bad, "Not acknowledged"),
        State::ActiveLatched => (Tone::Warn, "Cleared, not acknowledged"),
        State::Active => (Tone::Warn, "Active"),
        State::ActiveOffDelayed => (Tone::Warn, "Clearing"),
        State::Normal => (Tone::Good, "Normal"),
        _ if row.active => (Tone::Quiet, "Suppressed, and active"),
        _ => (Tone::Quiet, "Suppressed"),
    };
    let about = Vec::from_iter(row.system.iter().chain(&row.locations).map(String::as_str)).join(" · ");
    html! {
        tr id={ (row.source.name()) ":" (row.name) } {
            td.tight { input type="checkbox" name=(row.source.name()) value=(row.name) aria-label={ "Choose " (row.name) }; }
            td.tight { (badge(if row.state.is_active() { tone } else { Tone::Quiet }, priority)) }
            td {
                strong { (name(&row.name)) }
                @if let Some(note) = &row.note { div { (words::sentence(note)) } }
                small { (text::escape(&about)) }
            }
            td { (badge(state_tone, state)) @for one in &row.overrides { (suppression(one, row)) } }
            td.number { (row.since_ms.map_or(words::NONE.to_owned(), |since| text::duration(now_ms.saturating_sub(since).max(0)))) }
            td.prose {
                @for line in row.corrective_action.iter().flat_map(|text| text.trim().lines()) { div { (text::escape(line)) } }
                @if let Some(rationale) = &row.rationale {
                    details { summary.muted { "Why it matters" } @for line in rationale.trim().lines() { div { (text::escape(line)) } } }
                }
            }
        }
    }
}

fn suppression(one: &OverrideRow, row: &Row) -> Markup {
    let what = match one.r#type {
        Kind::Latched => return html! {},
        Kind::OnDelayed | Kind::OffDelayed => "Delayed",
        kind => kind.symbol(),
    };
    html! {
        small {
            (what)
            @if let (Kind::Masked, Some(parent)) = (one.r#type, &row.masked_by) { " by " (name(parent)) }
            @if let Some(user) = one.user.as_ref().filter(|user| !user.is_empty()) { " by " (name(user)) }
            @if let Some(until) = one.until_ms { " until " (words::moment(until)) }
            @if one.one_shot { ", or until it clears" }
            @if let Some(comment) = &one.comment { ": " (text::escape(comment)) }
        }
    }
}
