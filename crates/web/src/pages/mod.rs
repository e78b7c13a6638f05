//! The web UI. Handlers here ask the store; the modules below turn its answers into HTML, as pure functions.
//!
//! The script fetches the open page again and patches in what differs, so there is no second renderer.

pub(crate) mod address;
mod alarms;
mod chart;
mod frame;
mod graph;
mod journey;
pub(crate) mod parts;
mod pipeline;
mod reports;
mod search;
mod stuck;
#[cfg(test)]
mod tests;
mod transactions;
mod trends;
pub(crate) mod words;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use hopline_journey::Report;
use hopline_runtime::clock_ms;
use maud::Markup;

use self::address::{Params, Range};
use self::frame::{Page, Surroundings};
use crate::{App, Failure};

const STYLES: &str = concat!(
    include_str!("../../assets/base.css"),
    include_str!("../../assets/graph.css"),
    include_str!("../../assets/charts.css"),
);
const SCRIPT: &str = concat!(
    include_str!("../../assets/live.js"),
    include_str!("../../assets/graph.js"),
    include_str!("../../assets/charts.js"),
);

pub(crate) fn router() -> Router<App> {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")], text) })
    };
    Router::new()
        .route("/", get(pipeline_page))
        .route("/search", get(search_page))
        .route("/stuck", get(stuck_page))
        .route("/transactions", get(transactions_page))
        .route("/alarms", get(alarms_page).post(crate::api::alarms::by_form))
        .route("/trends", get(trends_page))
        .route("/reports", get(async || Redirect::to("/reports/delivery")))
        .route("/reports/{name}", get(report_page))
        .route("/assets/hopline.css", asset("text/css; charset=utf-8", STYLES))
        .route("/assets/hopline.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
}

pub(crate) fn login(wrong_token: bool) -> Response {
    respond(StatusCode::UNAUTHORIZED, frame::login(wrong_token))
}

pub(crate) fn failure(failure: &Failure) -> Response {
    respond(failure.status, frame::failure(failure))
}

fn respond(status: StatusCode, document: Markup) -> Response {
    (status, Html(document.into_string())).into_response()
}

async fn show(app: &App, page: impl Future<Output = Result<Page, Failure>>) -> Response {
    let page = match page.await {
        Ok(page) => page,
        Err(error) => return failure(&error),
    };
    let view = app.monitor.view();
    let around = Surroundings {
        status: view.status(),
        outage: app.monitor.outage(),
        export_problems: app.monitor.exports().into_iter().filter_map(|export| export.problem).collect(),
        panel: app.panel.as_ref().map(|panel| panel()),
        alarms: app.monitor.alarms().counts().active.values().sum(),
        now_ms: clock_ms(),
    };
    respond(StatusCode::OK, frame::document(&page, &around))
}

async fn pipeline_page(State(app): State<App>, Query(params): Query<Params>) -> Response {
    show(&app, async {
        let range = Range::new(&params, "-15m", clock_ms())?;
        app.ask(move |view| {
            let overview = view.overview(range.from_ms.unwrap_or(0))?;
            Ok(pipeline::page(&overview, view.status(), &range, params.get("node")))
        })
        .await
    })
    .await
}

async fn search_page(State(app): State<App>, Query(params): Query<Params>) -> Response {
    let page = app.ask(move |view| {
        let question = search::Question::new(&params);
        let answers: Result<Vec<_>, _> =
            question.readings().iter().map(|wanted| view.find(wanted, search::FOUND_MAX)).collect();
        Ok(search::page(&question, &question.merge(answers?), view.status()))
    });
    show(&app, page).await
}

async fn stuck_page(State(app): State<App>, Query(params): Query<Params>) -> Response {
    show(&app, async {
        let choice = stuck::Choice::new(&params)?;
        app.ask(move |view| {
            let groups = view.stuck_groups()?;
            let Some(choice) = choice else { return Ok(stuck::all(&groups, view.status())) };
            let rows = view.stuck_rows(&choice.step, choice.reason, choice.skip, stuck::PAGE_ROWS)?;
            Ok(stuck::one(&choice, &groups, &rows))
        })
        .await
    })
    .await
}

async fn transactions_page(State(app): State<App>, Query(params): Query<Params>) -> Response {
    show(&app, async {
        let (choice, monitor) = (transactions::Choice::new(&params, clock_ms())?, &app.monitor);
        let around = match &choice.place {
            Some(at) => Some(monitor.excerpt(at.topic.clone(), at.partition, at.offset).await),
            None => None,
        };
        let (around, view) = (around.map(|read| read.map_err(|error| error.to_string())), monitor.view());
        Ok(transactions::page(&choice, &monitor.transactions(), around.as_ref(), &view.status().coverage.topics))
    })
    .await
}

async fn alarms_page(State(app): State<App>, Query(params): Query<Params>) -> Response {
    let monitor = app.monitor.clone();
    show(&app, async {
        let choice = alarms::Choice::new(&params)?;
        app.ask(move |_| {
            let (desk, query) = (monitor.alarms(), hopline_alarms::Query::new(choice.view, &choice.search));
            Ok(alarms::page(&choice, &desk.list(&query, choice.skip, alarms::PAGE_ROWS), &desk.counts(), clock_ms()))
        })
        .await
    })
    .await
}

async fn trends_page(State(app): State<App>, Query(params): Query<Params>) -> Response {
    show(&app, async {
        let now_ms = clock_ms();
        let (range, skip) = (Range::new(&params, "-15m", now_ms)?, params.skip()?);
        app.ask(move |view| {
            let from_ms = range.from_ms.or(view.status().coverage.period.from).unwrap_or(0);
            let windows = chart::Windows::covering(from_ms, now_ms);
            let series = view.series(windows.start_ms, windows.minutes)?;
            Ok(trends::page(&series, windows, &range, params.get("name"), skip))
        })
        .await
    })
    .await
}

async fn report_page(State(app): State<App>, Path(name): Path<String>, Query(params): Query<Params>) -> Response {
    show(&app, async {
        let report: Report = name.parse().map_err(|why: String| Failure::new(StatusCode::NOT_FOUND, why))?;
        let request = reports::Request::new(report, &params, clock_ms())?;
        app.ask_slowly(move |view| {
            let mut rows = reports::Rows::default();
            view.report(report, request.window, request.period)?.each(|row| {
                rows.add(row);
                std::io::Result::Ok(())
            })?;
            Ok(reports::page(&request, &rows, view.status()))
        })
        .await
    })
    .await
}
