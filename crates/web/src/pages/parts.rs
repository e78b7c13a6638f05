//! Pieces that several pages share.

use hopline_journey::live::{GroupLag, StepName};
use hopline_journey::{Place, Reason};
use hopline_runtime::text;
use maud::{Markup, html};

use super::address::transaction_link;
use super::words;

/// Each has a colour and a shape of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Quiet,
    Good,
    /// Late, and may yet arrive.
    Warn,
    /// Will not arrive unless someone acts.
    Bad,
}

impl Tone {
    pub fn of(reason: Reason) -> Tone {
        match reason {
            Reason::Lagging | Reason::OpenTransaction | Reason::TraceBroken | Reason::Unknown => Tone::Warn,
            _ => Tone::Bad,
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Tone::Quiet => "quiet",
            Tone::Good => "good",
            Tone::Warn => "warn",
            Tone::Bad => "bad",
        }
    }

    pub fn shape(self) -> &'static str {
        match self {
            Tone::Quiet => "M8 2.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11M5.5 8h5",
            Tone::Good => "M3 8.5l3.2 3.2L13 4.8",
            Tone::Warn => "M8 2.2L14.3 13.3H1.7zM8 6.5v3M8 11.3v.1",
            Tone::Bad => "M5.5 2h5L14 5.5v5L10.5 14h-5L2 10.5v-5zM6 6l4 4M10 6l-4 4",
        }
    }
}

pub const TOPIC: &str = "M2.5 4.5h11v7h-11zM6.2 4.5v7M9.8 4.5v7";
pub const SERVICE: &str = "M8 1.8l5.5 3.1v6.2L8 14.2l-5.5-3.1V4.9zM2.5 4.9L8 8l5.5-3.1M8 8v6.2";
pub const SEARCH: &str = "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.3 10.3L14 14";

/// `shape` is a path on a 16 by 16 grid.
pub fn icon(shape: &str) -> Markup {
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(shape) {} } }
}

pub fn badge(tone: Tone, label: &str) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (icon(tone.shape())) (label) } }
}

pub fn reason_badge(reason: Reason) -> Markup {
    badge(Tone::of(reason), words::reason(reason))
}

/// Text from the cluster, which can neither reorder nor hide what is around it.
pub fn name(name: &str) -> Markup {
    html! { bdi.name { (text::escape(name)) } }
}

pub fn step(step: &StepName) -> Markup {
    html! {
        span.step {
            (name(&step.topic)) span.arrow { " → " } strong { (name(&step.service)) }
            @if let Some(next) = &step.next_topic { span.arrow { " → " } (name(next)) }
        }
    }
}

pub fn members(group: &GroupLag) -> Markup {
    match group {
        GroupLag { has_members: true, .. } => badge(Tone::Good, "Has members"),
        GroupLag { simple: true, .. } => badge(Tone::Quiet, "Self-assigned"),
        GroupLag { lag: 0, .. } => badge(Tone::Quiet, "No members"),
        _ => badge(Tone::Warn, "No members"),
    }
}

pub fn heading(title: &str, summary: Markup, tools: Markup) -> Markup {
    html! { div.heading { div { h1 { (title) } p.muted { (summary) } } (tools) } }
}

/// Says why there is nothing to show, and what would change that.
pub fn empty(tone: Tone, title: &str, why: Markup) -> Markup {
    html! {
        section.card.empty { span class={ "emblem " (tone.class()) } { (icon(tone.shape())) } h2 { (title) } (why) }
    }
}

pub fn advice(advice: &str) -> Markup {
    html! { p.advice { strong { "What to do" } span { (text::escape(advice)) } } }
}

pub fn to_transaction(place: Option<&Place>) -> Markup {
    html! { @if let Some(place) = place { a.to-transaction href=(transaction_link(place)) { "See the transaction" } } }
}

/// `link` leads to the page that skips so many of `total`.
pub fn pager(skip: usize, size: usize, total: usize, link: impl Fn(usize) -> String) -> Markup {
    let end = skip.saturating_add(size).min(total);
    let number = |number: usize| words::count(number as u64);
    html! {
        @if skip > 0 || total > size {
            nav.pager aria-label="Pages" {
                span.muted { @if skip < end { (number(skip + 1)) "–" (number(end)) " of " } (number(total)) }
                @if skip > 0 { a #previous .button href=(link(skip.min(total).saturating_sub(size))) { "Previous" } }
                @if end < total { a #next .button href=(link(end)) { "Next" } }
            }
        }
    }
}
