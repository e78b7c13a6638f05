//! Transactions that are open or have lately ended, and the one that a stuck trace led to.

mod excerpt;
mod timeline;

use hopline_inspect::watch::{Decision, Excerpt, Hold, Transaction, Transactions, Verdict};
use hopline_journey::Place;
use hopline_runtime::text::{self, duration};
use maud::{Markup, html};

use super::address::{Params, Range, invalid, link, transaction_link};
use super::frame::{Page, Section};
use super::parts::{self, Tone, badge, icon, name};
use super::words;
use crate::Failure;

const PATH: &str = "/transactions";
/// So many of the oldest open transactions are explained. The timeline leads to the rest.
const CARDS_MAX: usize = 20;
const HOLDS_MAX: usize = 50;

pub struct Choice {
    pub range: Range,
    pub topic: Option<String>,
    pub place: Option<Place>,
    pub skip: usize,
}

impl Choice {
    pub fn new(params: &Params, now_ms: i64) -> Result<Choice, Failure> {
        fn number<T: std::str::FromStr>(params: &Params, name: &str) -> Result<T, Failure> {
            let text = params.get(name).unwrap_or_default();
            let number = text.trim().parse().ok().filter(|_| !text.contains('-'));
            number.ok_or_else(|| invalid(name, text, "give partition and offset together, as whole numbers"))
        }
        let topic = params.get("topic").map(|topic| topic.trim().to_owned());
        let place = match params.get("partition").or(params.get("offset")) {
            None => None,
            Some(_) => Some(Place {
                topic: topic.clone().ok_or_else(|| invalid("topic", "", "a partition and offset need their topic"))?,
                partition: number(params, "partition")?,
                offset: number(params, "offset")?,
            }),
        };
        Ok(Choice { range: Range::new(params, "-15m", now_ms)?, topic, place, skip: params.skip()? })
    }

    fn link(&self, from: &str, skip: usize) -> String {
        let partition = self.place.as_ref().map(|place| place.partition.to_string());
        let offset = self.place.as_ref().map(|place| place.offset.to_string());
        let skip = (skip > 0).then(|| skip.to_string());
        let place =
            [("topic", self.topic.as_deref()), ("partition", partition.as_deref()), ("offset", offset.as_deref())];
        link(PATH, &[&place[..], &[("from", Some(from)), ("skip", skip.as_deref())]].concat())
    }
}

/// `around` is the log at the chosen place, or why it cannot be read.
pub fn page(
    choice: &Choice,
    all: &Transactions,
    around: Option<&Result<Excerpt, String>>,
    followed: &[String],
) -> Page {
    let known = all.on(choice.topic.as_deref());
    let run = around.and_then(|around| around.as_ref().ok()?.runs.iter().find(|run| run.selected));
    let selected = choice.place.as_ref().and_then(|place| {
        let at = (place.topic.as_str(), place.partition, place.offset);
        known.all().find(|transaction| transaction.has(at, run.and_then(|run| run.producer_id)))
    });
    let summary = html! {
        "A read_committed consumer stops at a partition's oldest open transaction."
        @if let Some(time) = known.looked_at_ms { " As of " (words::moment(time)) "." }
    };
    let timeline = timeline::section(choice, &known, selected);
    let body = html! {
        (parts::heading("Transactions", summary, choice.range.picker_to(|from| choice.link(from, 0))))
        (form(choice))
        @if !known.problems.is_empty() {
            div #limits .notice.warn {
                (icon(Tone::Warn.shape()))
                div {
                    strong { "Not everything about transactions is known." } " Tracing is not affected."
                    ul { @for problem in &known.problems { li { (words::sentence(problem)) } } }
                }
            }
        }
        @if let Some(transaction) = selected { div #selected { (card(transaction)) } }
        @else if let Some(Ok(excerpt)) = around { div #selected { (excerpt::card(excerpt)) } }
        @if choice.place.is_none() {
            @if known.open.is_empty() { (nothing(choice, &known, followed, timeline.is_some())) }
            @for transaction in known.open.iter().take(CARDS_MAX) { (card(transaction)) }
            @if known.open.len() > CARDS_MAX {
                p.muted { (known.open.len() - CARDS_MAX) " younger open transactions are on the timeline." }
            }
        }
        @if let Some(timeline) = timeline { (timeline) }
        @match around {
            Some(Ok(excerpt)) => (excerpt::table(excerpt)),
            Some(Err(why)) => (parts::empty(Tone::Quiet, "The log cannot be shown there", html! {
                p { (words::sentence(why)) }
            })),
            None => {}
        }
    };
    Page { from: Some(choice.range.from.clone()), ..Page::new(Section::Transactions, "Transactions", body) }
}

fn form(choice: &Choice) -> Markup {
    let place = choice.place.as_ref();
    html! {
        form #place .fields action=(PATH) {
            input type="hidden" name="from" value=(choice.range.from);
            label { "Topic" input name="topic" value=[&choice.topic] placeholder="all followed" spellcheck="false"; }
            label { "Partition" input name="partition" type="number" min="0" value=[place.map(|at| at.partition)]; }
            label { "Offset" input name="offset" type="number" min="0" value=[place.map(|at| at.offset)]; }
            button.button { "Show" }
            @if choice.topic.is_some() {
                a.button href=(link(PATH, &[("from", Some(&choice.range.from))])) { "All transactions" }
            }
        }
    }
}

fn nothing(choice: &Choice, known: &Transactions, followed: &[String], has_timeline: bool) -> Markup {
    let (tone, title, why) = match &choice.topic {
        Some(topic) if !followed.contains(topic) => (
            Tone::Quiet,
            "That topic is not followed",
            html! { "Check the spelling of " (name(topic)) ", or add it with " code { "--topics" } "." },
        ),
        _ if known.looked_at_ms.is_none() => {
            (Tone::Quiet, "Not looked yet", html! { "hopline is still asking the brokers." })
        }
        _ if !known.problems.is_empty() => {
            (Tone::Quiet, "No open transaction can be shown", html! { "The notice above says what is missing." })
        }
        _ => (
            Tone::Good,
            "No transaction is holding anything back",
            html! {
                "One appears here when it has kept a followed partition waiting for a second or two. "
                @if !has_timeline { "None such was seen to end in this time range. " }
                "To see shorter or earlier ones, give a topic, partition and offset."
            },
        ),
    };
    parts::empty(tone, title, html! { p { (why) } })
}

fn standing(transaction: &Transaction) -> (Tone, &'static str) {
    match (transaction.ending.map(|ending| ending.outcome), transaction.account.verdict) {
        (Some(Some(Decision::Committed)), _) => (Tone::Good, "Committed"),
        (Some(Some(Decision::Aborted)), _) => (Tone::Bad, "Aborted"),
        (Some(None), _) => (Tone::Quiet, "Ended, outcome unknown"),
        (None, Verdict::Live) => (Tone::Warn, "Open, live"),
        (None, Verdict::Unknown) => (Tone::Warn, "Open, live or hanging"),
        (None, Verdict::CoordinatorStuck) => (Tone::Bad, "Coordinator stuck"),
        (None, Verdict::Hanging) => (Tone::Bad, "Hanging"),
    }
}

fn title(transaction: &Transaction) -> Markup {
    let account = &transaction.account;
    html! { @if let Some(id) = &account.transactional_id { (name(id)) } @else { "Producer " (account.producer_id) } }
}

/// How long it was open. Where an end of that time is unknown, the part that was seen.
fn length(transaction: &Transaction) -> String {
    let seen = duration(transaction.last_seen_ms.saturating_sub(transaction.open_since_ms()).max(0));
    match (transaction.ending.map(|ending| ending.duration_ms), transaction.account.started_ms) {
        (Some(Some(ms)), _) => format!("lasted {}", duration(ms)),
        (Some(None), _) => format!("lasted at least {seen}"),
        (None, None) => format!("open for at least {seen}"),
        (None, Some(_)) => match transaction.account.timeout_ms {
            Some(timeout) => format!("open for {seen} of its {} timeout", duration(timeout)),
            None => format!("open for {seen}"),
        },
    }
}

fn place(hold: &Hold) -> Place {
    Place { topic: hold.topic.clone(), partition: hold.partition, offset: hold.first_offset }
}

/// It stays the same while the page updates.
fn element_id(kind: &str, transaction: &Transaction) -> Option<String> {
    let hold = transaction.partitions.first()?;
    Some(format!("{kind}-{}-{}-{}", hold.topic, hold.partition, hold.first_offset))
}

fn card(transaction: &Transaction) -> Markup {
    let (account, (tone, label), is_open) = (&transaction.account, standing(transaction), transaction.ending.is_none());
    let holds = &transaction.partitions[..transaction.partitions.len().min(HOLDS_MAX)];
    let mut commands: Vec<&String> = holds.iter().filter_map(|hold| hold.command.as_ref()).collect();
    commands.dedup();
    html! {
        section.card.finding.transaction.(tone.class()) id=[element_id("card", transaction)] {
            div.title {
                h2 { (badge(tone, label)) strong { (title(transaction)) } }
                span.muted { (length(transaction)) }
            }
            dl.strip {
                div { dt { "Producer" } dd { (account.producer_id) } }
                div { dt { "Epoch" } dd { (account.producer_epoch) } }
                @if let Some(state) = account.coordinator_state.as_ref().filter(|_| is_open) {
                    div { dt { "Coordinator says" } dd { (name(state)) } }
                }
                @if let Some(time) = account.started_ms { div { dt { "Began" } dd { (words::moment(time)) } } }
                @else { div { dt { "First seen" } dd { (words::moment(transaction.first_seen_ms)) } } }
                @if let Some(time) = transaction.ending.and_then(|ending| ending.ended_ms) {
                    div { dt { "Ended" } dd { (words::moment(time)) } }
                } @else { div { dt { "Last seen open" } dd { (words::moment(transaction.last_seen_ms)) } } }
            }
            @if is_open { p.evidence { strong { "Evidence" } span { (words::sentence(&account.detail)) } } }
            @for command in commands {
                p.advice { strong { "To mend it" } span.command {
                    code { (text::escape(command)) } small { "On a secured cluster, add --command-config." }
                } }
            }
            div.scroll {
                table.dense {
                    thead {
                        tr {
                            th { "Topic" } th.number { "Partition" } th.number { "First offset" }
                            th.number { @if is_open { "Offsets held back" } @else { "Marker" } }
                            th { @if is_open { "Groups behind it" } @else { "Groups that were behind it" } }
                        }
                    }
                    tbody { @for hold in holds { (hold_row(hold, is_open)) } }
                }
            }
            @if transaction.partitions.len() > HOLDS_MAX {
                p.muted { "and " (transaction.partitions.len() - HOLDS_MAX) " more partitions" }
            }
        }
    }
}

fn hold_row(hold: &Hold, is_open: bool) -> Markup {
    html! {
        tr {
            td { (name(&hold.topic)) } td.number { (hold.partition) }
            td.number { a href=(transaction_link(&place(hold))) { (hold.first_offset) } }
            td.number {
                @if is_open { (words::count(hold.held_offsets.unsigned_abs())) }
                @else if let Some(offset) = hold.marker_offset { (offset) } @else { (words::NONE) }
            }
            td.groups {
                @for (index, waiting) in hold.groups.iter().enumerate() {
                    @if index > 0 { ", " } (name(&waiting.group)) span.muted { " at " (waiting.offset) }
                }
                @if hold.groups_omitted > 0 { span.muted { " and " (hold.groups_omitted) " more" } }
                @if hold.groups.is_empty() { span.muted { "none known" } }
            }
        }
    }
}
