//! The panel above every page: stuck orders to look at, and a button for each fault.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, header};
use axum::response::Redirect;
use axum::routing::{get, post};
use hopline_journey::live::View;
use hopline_journey::{Reason, StuckRow};
use hopline_monitor::Monitor;
use hopline_web::Extras;
use hopline_web::parts::{Tone, badge, journey_link, reason_badge, sentence, stuck_link, way_back};
use maud::{Markup, html};
use tokio::task::block_in_place;

use crate::faults::{Fault, Faults, State};
use crate::names::{DEADLINE, ENRICH, ENRICHED, NOTIFY, Names, PLACED, SHIP, SHIPPED};

const STYLES_PATH: &str = "/demo/panel.css";

pub fn extras(faults: Arc<Faults>, names: Names, monitor: Monitor) -> Extras {
    let button = |press: fn(&Faults, Fault)| {
        let faults = faults.clone();
        post(async move |Path(fault): Path<Fault>, headers: HeaderMap| {
            press(&faults, fault);
            // The fragment gives the focus back to the button.
            Redirect::to(&format!("{}#{}", way_back(&headers), button_id(fault)))
        })
    };
    let routes = Router::new()
        .route("/demo/{fault}/inject", button(Faults::inject))
        .route("/demo/{fault}/mend", button(Faults::mend))
        .route(STYLES_PATH, get(([(header::CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("panel.css"))));
    let panel = move || {
        // The page below tells of a store that cannot be read.
        let stuck = block_in_place(|| examples(&monitor.view())).unwrap_or_default();
        panel(&stuck, &faults, &names).into_string()
    };
    Extras { routes, panel: Some(Arc::new(panel)) }
}

/// For each step and reason, the order that has been stuck longest. A dead letter is judged first, so it
/// leads, and the heading stays as the others come.
fn examples(view: &View) -> Result<Vec<StuckRow>, hopline_journey::Error> {
    let mut rows = Vec::new();
    for group in view.stuck_groups()? {
        rows.extend(view.stuck_rows(&group.step, group.reason, 0, 1)?);
    }
    rows.retain(|row| row.trace_id.is_some());
    rows.sort_by_key(|row| (row.reason != Reason::DeadLettered, std::cmp::Reverse(row.stuck_for_ms)));
    Ok(rows)
}

fn panel(stuck: &[StuckRow], faults: &Faults, names: &Names) -> Markup {
    let key = |row: &StuckRow| row.key.clone().unwrap_or_default();
    let journey = |row: &StuckRow| row.trace_id.as_deref().map(journey_link);
    html! {
        link rel="stylesheet" href=(STYLES_PATH);
        section #demo .card aria-label="Demo" {
            div #demo-lead {
                @if let Some((first, others)) = stuck.split_first() {
                    div {
                        h2 {
                            span { "Why has " span.name { (key(first)) } " not arrived? " }
                            (reason_badge(first.reason))
                        }
                        p.muted { "It stopped at " strong { (first.waiting_for) } ". " (sentence(&first.detail)) }
                    }
                    a #demo-journey .button.primary href=[journey(first)] { "Follow its journey" }
                    @if !others.is_empty() {
                        ul aria-label="Other stuck orders" {
                            @for row in others {
                                li { a href=[journey(row)] { span.name { (key(row)) } " " (reason_badge(row.reason)) } }
                            }
                        }
                    }
                } @else {
                    div { h2 { "No order is stuck just now" } p.muted { "Those that get stuck appear here." } }
                }
            }
            ul #demo-faults aria-label="Faults" { @for fault in Fault::ALL { (control(fault, faults, names)) } }
        }
    }
}

fn button_id(fault: Fault) -> String {
    format!("press-{}", fault.name())
}

fn control(fault: Fault, faults: &Faults, names: &Names) -> Markup {
    let state = faults.state(fault);
    let (inject, mend) = match fault {
        Fault::Stop => ("Stop a consumer", "Start the consumer"),
        Fault::Transaction => ("Leave a transaction open", "Commit the transaction"),
        Fault::Drop => ("Drop orders", "Stop dropping"),
        Fault::Duplicate => ("Duplicate orders", "Stop duplicating"),
    };
    let (action, label) = if state == State::On { ("mend", mend) } else { ("inject", inject) };
    let (tone, shown) = match state {
        State::Off => (Tone::Quiet, "Off"),
        State::On => (Tone::Warn, "On"),
        State::Mended => (Tone::Good, "Mended"),
        State::TimedOut => (Tone::Quiet, "Timed out"),
    };
    let (place, href) = match fault {
        Fault::Stop => ("No consumer", stuck_link(&names.step(SHIPPED, NOTIFY, None), Reason::NoConsumer)),
        Fault::Transaction => {
            ("Open transaction", stuck_link(&names.step(ENRICHED, SHIP, Some(SHIPPED)), Reason::OpenTransaction))
        }
        Fault::Drop => ("Dropped", stuck_link(&names.step(PLACED, ENRICH, Some(ENRICHED)), Reason::Dropped)),
        Fault::Duplicate => ("Delivery", "/reports/delivery?window=all".to_owned()),
    };
    let (before, after) = expectation(fault, state, faults);
    let (name, about) = (fault.name(), format!("about-{}", fault.name()));
    html! {
        li id={ "fault-" (name) } .on[state == State::On] {
            form method="post" action={ "/demo/" (name) "/" (action) } {
                button.button id=(button_id(fault)) aria-describedby=(about) { (label) }
                span role="status" { (badge(tone, shown)) }
            }
            p id=(about) { (before) " " a href=(href) { (place) } (after) @if state == State::On && fault != Fault::Duplicate { " It raises " a href="/alarms" { "an alarm" } "." } }
        }
    }
}

/// What comes before and after the link to where the fault shows.
fn expectation(fault: Fault, state: State, faults: &Faults) -> (String, &'static str) {
    let (deadline, timeout) = (DEADLINE.as_secs(), faults.transaction_timeout.as_secs());
    match (fault, state) {
        (Fault::Stop, State::Mended) => ("notify is back, and".to_owned(), " clears as it catches up."),
        (Fault::Stop, _) => (format!("notify leaves its group. In {deadline}s, the orders that wait show as"), "."),
        (Fault::Transaction, State::Mended) => ("ship commits again, so".to_owned(), " clears."),
        (Fault::Transaction, State::TimedOut) => {
            (format!("Kafka aborted it after {timeout}s. ship redoes those orders, so"), " clears.")
        }
        (Fault::Transaction, _) => {
            (format!("ship stops committing, for up to {timeout}s. In {deadline}s, orders show as"), ".")
        }
        (Fault::Drop, State::Mended) => {
            ("enrich loses no more. Nobody resends the lost ones, so they stay".to_owned(), ".")
        }
        (Fault::Drop, _) => (format!("enrich loses every third order, for good. In {deadline}s, they show as"), "."),
        (Fault::Duplicate, State::Mended) => {
            ("checkout sends each order once.".to_owned(), " still counts the past duplicates.")
        }
        (Fault::Duplicate, _) => ("checkout sends each order twice. None gets stuck, and".to_owned(), " counts them."),
    }
}
