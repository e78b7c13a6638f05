//! The alarms, and what operators do to them. The page's form comes here too.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Extension, Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use hopline_alarms::model::{DisabledOverride, Kind, Override, Reason, ShelvedOverride};
use hopline_alarms::{Error, Listing, Operation, Origin, Query, View, Who};
use hopline_runtime::{clock_ms, values};
use serde::Deserialize;
use tokio::task::block_in_place;

use super::Answer;
use super::params::Params;
use crate::guard::{User, way_back};
use crate::{App, Failure, pages};

const COMMENT_BYTES_MAX: usize = 2000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Order {
    alarms: Vec<Target>,
    duration: Option<String>,
    one_shot: bool,
    reason: Option<String>,
    comment: Option<String>,
}

#[derive(Deserialize)]
struct Target {
    source: Origin,
    name: String,
}

pub fn view(text: &str) -> Result<View, &'static str> {
    match text {
        "active" => Ok(View::Active),
        "suppressed" => Ok(View::Suppressed),
        "all" => Ok(View::All),
        _ => Err("expected active, suppressed or all"),
    }
}

pub async fn list(State(app): State<App>, uri: Uri) -> Answer<Listing> {
    let params = Params::of(&uri, &["view", "q", "skip", "limit"])?;
    let query = Query::new(params.get("view", view)?.unwrap_or_default(), &params.text("q").unwrap_or_default());
    let (skip, limit) = (params.skip()?, params.limit()?);
    Ok(Json(block_in_place(|| app.monitor.alarms().list(&query, skip, limit))))
}

pub async fn by_program(
    State(app): State<App>,
    Path(action): Path<String>,
    Extension(user): Extension<User>,
    body: Bytes,
) -> Result<StatusCode, Failure> {
    let order = serde_json::from_slice(&body).map_err(|error| Failure::bad_request(format!("bad body: {error}")))?;
    operate(&app, &action, order, user).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn by_form(
    State(app): State<App>,
    Extension(user): Extension<User>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (mut order, mut action) = (Order::default(), String::new());
    for (name, value) in form_urlencoded::parse(&body).map(|(name, value)| (name, value.into_owned())) {
        match &*name {
            "pipeline" => order.alarms.push(Target { source: Origin::Pipeline, name: value }),
            "jaws" => order.alarms.push(Target { source: Origin::Jaws, name: value }),
            "action" => action = value,
            "duration" => order.duration = Some(value),
            "one_shot" => order.one_shot = true,
            "reason" => order.reason = Some(value),
            "comment" => order.comment = Some(value),
            _ => {}
        }
    }
    match operate(&app, &action, order, user).await {
        Ok(()) => Redirect::to(&way_back(&headers)).into_response(),
        Err(failure) => pages::failure(&failure),
    }
}

async fn operate(app: &App, action: &str, order: Order, User { name, peer }: User) -> Result<(), Failure> {
    let comments = order.comment.filter(|comment| !comment.trim().is_empty());
    if comments.as_ref().is_some_and(|comment| comment.len() > COMMENT_BYTES_MAX) {
        return Err(Failure::bad_request(format!("a comment has at most {COMMENT_BYTES_MAX} bytes")));
    }
    if order.alarms.is_empty() {
        return Err(Failure::bad_request("no alarm is chosen; choose one or more"));
    }
    let operation = match action {
        "ack" => Operation::Remove(Kind::Latched),
        "unshelve" => Operation::Remove(Kind::Shelved),
        "enable" => Operation::Remove(Kind::Disabled),
        "disable" => Operation::Set(Override::Disabled(DisabledOverride { comments })),
        "shelve" => {
            let duration =
                values::duration(order.duration.as_deref().unwrap_or_default()).ok().filter(|time| !time.is_zero());
            let duration = duration.ok_or_else(|| Failure::bad_request("a shelve needs a `duration`, such as 2h"))?;
            let reason = order.reason.map_or(Ok(Reason::Other), |reason| reason.parse());
            Operation::Set(Override::Shelved(ShelvedOverride {
                oneshot: order.one_shot,
                expiration: clock_ms().saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)),
                reason: reason.map_err(|why| Failure::bad_request(format!("bad `reason`: {why}")))?,
                comments,
            }))
        }
        _ => {
            return Err(Failure::new(
                StatusCode::NOT_FOUND,
                "the actions are ack, shelve, unshelve, disable and enable",
            ));
        }
    };
    let alarms = Vec::from_iter(order.alarms.into_iter().map(|target| (target.source, target.name)));
    let who = Who { user: name, producer: "hopline-serve".to_owned(), host: peer.to_string() };
    app.monitor.alarms().operate(&alarms, &operation, who).await.map_err(|error| match error {
        Error::Setup(why) => Failure::bad_request(why),
        error => Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
    })
}
