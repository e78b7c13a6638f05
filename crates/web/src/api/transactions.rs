//! Open and ended transactions, and the log around one offset.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use hopline_inspect::watch::{Excerpt, ExcerptError, Transactions};

use super::Answer;
use super::params::Params;
use crate::{App, Failure};

pub async fn all(State(app): State<App>, uri: Uri) -> Answer<Transactions> {
    let topic = Params::of(&uri, &["topic"])?.get("topic", str::parse::<String>)?;
    // An empty list for a misspelt topic would read as "nothing is open".
    if let Some(topic) = topic.as_ref().filter(|topic| !app.monitor.view().status().coverage.topics.contains(topic)) {
        return Err(Failure::bad_request(ExcerptError::NotFollowed(topic.clone()).to_string()));
    }
    Ok(Json(app.monitor.transactions().on(topic.as_deref())))
}

pub async fn around(State(app): State<App>, uri: Uri) -> Answer<Excerpt> {
    let params = Params::of(&uri, &["topic", "partition", "offset"])?;
    let (topic, partition) = (params.require("topic", str::parse)?, params.require("partition", str::parse)?);
    let excerpt = app.monitor.excerpt(topic, partition, params.require("offset", str::parse)?).await;
    excerpt.map(Json).map_err(|error| match error {
        ExcerptError::Unavailable(_) => Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        _ => Failure::bad_request(error.to_string()),
    })
}
