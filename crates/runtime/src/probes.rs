//! The listener behind `--metrics-listen`, for a command that has no pages.

use std::future::ready;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;
use tracing::info;

use crate::accepting::Accepting;
use crate::{Address, BindError};

pub const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves `/metrics`, `/healthz` and `/readyz` to anyone, until the result is dropped.
///
/// `obstacle` names what keeps the command from being ready, if anything does.
pub async fn serve(
    address: &Address,
    registry: Registry,
    obstacle: impl Fn() -> Option<&'static str> + Clone + Send + 'static,
) -> Result<Accepting, BindError> {
    let ((listener, address), registry) = (address.bind("--metrics-listen").await?, Arc::new(registry));
    info!("metrics and probes are on {address}");
    Ok(Accepting::start(listener, move |request, _| ready(answer(&request, &registry, obstacle()))))
}

fn answer(request: &Request, registry: &Registry, obstacle: Option<&str>) -> Response {
    match (request.uri().path(), obstacle) {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        ("/readyz", Some(obstacle)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")).into_response(),
        ("/healthz" | "/readyz", _) => "ok\n".into_response(),
        ("/metrics", _) => {
            let mut body = String::new();
            match text::encode(&mut body, registry) {
                Ok(()) => ([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], body).into_response(),
                Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            }
        }
        _ => (StatusCode::NOT_FOUND, "this port has /metrics, /healthz and /readyz\n").into_response(),
    }
}
