//! The listener behind `--metrics-listen`, for a command that has no pages.

use std::future::ready;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::registry::Registry;
use tracing::info;

use crate::accepting::Accepting;
use crate::{Address, BindError};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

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
        ("/metrics", _) => metrics(registry, request.headers()),
        _ => (StatusCode::NOT_FOUND, "this port has /metrics, /healthz and /readyz\n").into_response(),
    }
}

/// OpenMetrics, unless the client names plain text and not that. It then gets Prometheus's text format, which names a
/// counter's help differently and is all that `promtool` reads.
pub fn metrics(registry: &Registry, request: &HeaderMap) -> Response {
    let accepted = || request.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let names = |wanted: &str| accepted().any(|types| types.to_ascii_lowercase().contains(wanted));
    let mut body = String::new();
    let (content_type, written) = if names("application/openmetrics-text") || !names("text/plain") {
        (OPENMETRICS, text::encode(&mut body, registry))
    } else {
        (prometheus_text::CONTENT_TYPE, prometheus_text::encode(&mut body, registry))
    };
    match written {
        Ok(()) => ([(header::CONTENT_TYPE, content_type), (header::VARY, "accept")], body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_are_openmetrics_unless_only_plain_text_is_named() {
        for (accept, expected) in [
            (None, OPENMETRICS),
            (Some("*/*"), OPENMETRICS),
            (Some("application/openmetrics-text;version=1.0.0,text/plain;q=0.5"), OPENMETRICS),
            (Some("text/plain;version=0.0.4,*/*;q=0.1"), prometheus_text::CONTENT_TYPE),
        ] {
            let request = HeaderMap::from_iter(accept.map(|types| (header::ACCEPT, types.parse().unwrap())));
            assert_eq!(metrics(&Registry::default(), &request).headers()[header::CONTENT_TYPE], expected, "{accept:?}");
        }
    }
}
