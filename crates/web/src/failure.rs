//! Why a request got no answer.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hopline_journey::Error;
use serde_json::json;

/// As a response it is JSON. `pages::failure` makes a page of it.
#[derive(Debug)]
pub(crate) struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Failure {
        Failure { status, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    /// A fault of the server's own, which is logged too.
    pub fn internal(error: impl Display) -> Failure {
        tracing::error!("a request failed: {error}");
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::TooManyRows(rows) => Failure::bad_request(format!(
                "the report has more than {rows} rows; choose a wider window, or a shorter period"
            )),
            error => Failure::internal(error),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message }))).into_response()
    }
}
