//! The JSON API.

pub(crate) mod alarms;
mod params;
pub(crate) mod report;
mod transactions;

use axum::extract::State;
use axum::http::Uri;
use axum::routing::{get, post};
use axum::{Json, Router};
use hopline_journey::live::{Overview, Series, Status, StepName, StuckGroup};
use hopline_journey::{Coverage, Found, Reason, StuckRow, Wanted};
use hopline_runtime::clock_ms;
use hopline_runtime::values::{self, Time};
use serde::{Deserialize, Serialize};

use self::params::{LIMIT_MAX, Params};
use crate::{App, Failure};

const MINUTE_MS: i64 = 60_000;
const DEFAULT_FROM: Time = Time::FromNowMs(-60 * MINUTE_MS);
/// For each step: a week by the minute.
const POINTS_MAX: i64 = 7 * 24 * 60;

type Answer<T> = Result<Json<T>, Failure>;

pub fn router() -> Router<App> {
    Router::new()
        .route("/api/v1/status", get(status))
        .route("/api/v1/overview", get(overview))
        .route("/api/v1/series", get(series))
        .route("/api/v1/stuck", get(stuck))
        .route("/api/v1/stuck/traces", get(stuck_traces))
        .route(Journeys::PATH, get(journeys))
        .route("/api/v1/transactions", get(transactions::all))
        .route("/api/v1/transactions/around", get(transactions::around))
        .route("/api/v1/alarms", get(alarms::list))
        .route("/api/v1/alarms/{action}", post(alarms::by_program))
        .route("/api/v1/reports/{name}", get(report::report))
}

#[derive(Serialize)]
struct StatusAndOutage {
    #[serde(flatten)]
    status: Status,
    outage: Option<String>,
    exports: Vec<hopline_monitor::export::Status>,
}

async fn status(State(app): State<App>, uri: Uri) -> Answer<StatusAndOutage> {
    Params::of(&uri, &[])?;
    let (outage, exports) = (app.monitor.outage(), app.monitor.exports());
    Ok(Json(StatusAndOutage { status: app.monitor.view().status().clone(), outage, exports }))
}

async fn overview(State(app): State<App>, uri: Uri) -> Answer<Overview> {
    let from_ms = Params::of(&uri, &["from"])?.time_ms("from", DEFAULT_FROM)?.unwrap_or(0);
    app.ask(move |view| view.overview(from_ms)).await.map(Json)
}

async fn series(State(app): State<App>, uri: Uri) -> Answer<Vec<Series>> {
    let params = Params::of(&uri, &["from", "window"])?;
    let from_ms = params.time_ms("from", DEFAULT_FROM)?.unwrap_or(0);
    let minutes = params.get("window", whole_minutes)?.unwrap_or(1);
    let stored_from = app.monitor.view().status().coverage.period.from;
    let span_ms = clock_ms().saturating_sub(stored_from.map_or(from_ms, |stored| stored.max(from_ms)));
    if span_ms / MINUTE_MS / i64::from(minutes) > POINTS_MAX {
        let message = format!("that is more than {POINTS_MAX} windows; give a later `from`, or a wider `window`");
        return Err(Failure::bad_request(message));
    }
    app.ask(move |view| view.series(from_ms, minutes)).await.map(Json)
}

fn whole_minutes(text: &str) -> Result<u32, &'static str> {
    let ms = values::duration(text).ok().and_then(|length| i64::try_from(length.as_millis()).ok());
    let minutes = ms.filter(|ms| *ms > 0 && ms % MINUTE_MS == 0).and_then(|ms| u32::try_from(ms / MINUTE_MS).ok());
    minutes.ok_or("expected whole minutes, such as 1m or 2h")
}

async fn stuck(State(app): State<App>, uri: Uri) -> Answer<Vec<StuckGroup>> {
    Params::of(&uri, &[])?;
    app.ask(|view| view.stuck_groups()).await.map(Json)
}

async fn stuck_traces(State(app): State<App>, uri: Uri) -> Answer<Vec<StuckRow>> {
    let params = Params::of(&uri, &["topic", "service", "next_topic", "reason", "skip", "limit"])?;
    let step = StepName {
        topic: params.require("topic", str::parse)?,
        service: params.require("service", str::parse)?,
        next_topic: params.get("next_topic", str::parse)?,
    };
    let reason = params.require("reason", str::parse::<Reason>)?;
    let (skip, limit) = (params.skip()?, params.limit()?);
    let rows = app.ask(move |view| {
        let rows = view.stuck_rows(&step, reason, skip, limit)?;
        // An empty list for a misspelt step would read as "nothing is stuck".
        let is_known = !rows.is_empty() || view.overview(clock_ms())?.steps.iter().any(|known| known.step == step);
        Ok(is_known.then_some(rows))
    });
    rows.await?.map(Json).ok_or_else(|| {
        Failure::bad_request("no route has this step; take `topic`, `service` and `next_topic` from /api/v1/stuck")
    })
}

/// The answer to a search.
#[derive(Serialize, Deserialize)]
pub struct Journeys {
    #[serde(flatten)]
    pub found: Found,
    /// Its problems include an outage, and its notes what is still to be read.
    pub coverage: Coverage,
}

impl Journeys {
    const PATH: &str = "/api/v1/journeys";

    /// The path and query that ask for as many as `hopline trace` shows.
    pub fn request(wanted: &Wanted) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        match wanted {
            Wanted::Id(id) => query.append_pair("id", id),
            Wanted::Key(key) => query.append_pair("key_hex", &hex::encode(key)),
        };
        format!("{}?{}&limit={LIMIT_MAX}", Journeys::PATH, query.finish())
    }
}

async fn journeys(State(app): State<App>, uri: Uri) -> Answer<Journeys> {
    let params = Params::of(&uri, &["id", "key", "key_hex", "limit"])?;
    let key_hex = params.text("key_hex").map(|text| values::hex(&text)).transpose();
    let key_hex = key_hex.map_err(|error| Failure::bad_request(format!("bad `key_hex`: {error}")))?;
    let wanted = match (params.text("id"), params.text("key"), key_hex) {
        (Some(id), None, None) => Wanted::Id(id),
        (None, Some(key), None) => Wanted::Key(key.into_bytes()),
        (None, None, Some(key)) => Wanted::Key(key),
        _ => return Err(Failure::bad_request("give exactly one of `id`, `key` and `key_hex`")),
    };
    let (limit, outage) = (params.limit()?, app.monitor.outage());
    let answer = app.ask(move |view| {
        Ok(Journeys { found: view.find(&wanted, limit)?, coverage: coverage_now(view.status(), outage) })
    });
    answer.await.map(Json)
}

/// "Nothing found" must not sound sure while the server is behind or cut off.
fn coverage_now(status: &Status, outage: Option<String>) -> Coverage {
    let mut coverage = status.coverage.clone();
    coverage
        .problems
        .extend(outage.map(|outage| format!("the newest records, as the server cannot read Kafka: {outage}")));
    if status.judged_at_ms.is_none() {
        coverage.problems.push("part of the log, as the server is still on its first read of it".to_owned());
    } else if status.offsets_behind > 0 {
        coverage.notes.push(format!("the server has {} offsets still to read", status.offsets_behind));
    }
    coverage
}
