//! The listeners, and what each of them serves.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hopline_monitor::Monitor;
use hopline_runtime::accepting::Accepting;
use hopline_runtime::{Address, BindError};
use tower::ServiceExt;

use crate::access::Rules;
use crate::{Access, AccessError, App, Extras, Failure, api, guard, metrics, pages};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Bind(#[from] BindError),
}

/// Answers the probes from the moment it is bound, and the rest once it is opened.
pub struct Server {
    rules: Arc<Rules>,
    main: Port,
    metrics: Option<Port>,
}

struct Port {
    address: Address,
    routes: Arc<OnceLock<Router>>,
    accepting: Accepting,
}

impl Server {
    /// Binds nothing unless `access` is safe for `listen`.
    pub async fn bind(listen: &Address, metrics: Option<&Address>, access: Access) -> Result<Server, StartError> {
        access.check(listen)?;
        let (listener, address) = listen.bind("--listen").await?;
        let rules = Arc::new(Rules::new(access, address.clone()));
        let metrics = match metrics {
            Some(metrics) => Some(Port::new(metrics.bind("--metrics-listen").await?, None)),
            None => None,
        };
        Ok(Server { main: Port::new((listener, address), Some(rules.clone())), metrics, rules })
    }

    pub fn address(&self) -> &Address {
        &self.main.address
    }

    pub fn metrics_address(&self) -> Option<&Address> {
        self.metrics.as_ref().map(|port| &port.address)
    }

    /// Only the first call counts.
    pub fn open(&self, monitor: Monitor, extras: Extras) {
        let app = App::new(monitor, extras.panel);
        let metrics = metrics::router().with_state(app.clone());
        if let Some(port) = &self.metrics {
            port.routes.get_or_init(|| metrics.clone());
        }
        self.main.routes.get_or_init(|| {
            (api::router().merge(pages::router()).with_state(app))
                .merge(metrics)
                .merge(guard::login_router(self.rules.clone()))
                .merge(extras.routes)
                .fallback(not_found)
                .method_not_allowed_fallback(wrong_method)
        });
    }

    /// Takes no more connections, and gives the answers under way a moment to finish.
    pub async fn close(self) {
        let ports = [Some(self.main), self.metrics].into_iter().flatten();
        futures_util::future::join_all(ports.map(|port| port.accepting.close())).await;
    }
}

impl Port {
    fn new((listener, address): (tokio::net::TcpListener, Address), rules: Option<Arc<Rules>>) -> Port {
        let routes = Arc::new(OnceLock::new());
        let shared = routes.clone();
        let accepting = Accepting::start(listener, move |request, peer| {
            let (rules, routes) = (rules.clone(), shared.get().cloned());
            async move { guard::secure(answer(request, peer, rules.as_deref(), routes).await) }
        });
        Port { address, routes, accepting }
    }
}

async fn answer(mut request: Request, peer: IpAddr, rules: Option<&Rules>, routes: Option<Router>) -> Response {
    if let Some(response) = probe(&request, routes.is_some()) {
        return response;
    }
    if let Some(rules) = rules {
        request = match guard::admit(rules, request, peer).await {
            Ok(request) => request,
            Err(refusal) => return refusal,
        };
    }
    match routes {
        Some(routes) => routes.oneshot(request).await.into_response(),
        None => {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "hopline is starting; try again in a moment").into_response()
        }
    }
}

/// Neither looks at Kafka or at how far behind the store is: a restart would mend neither, and those are the times
/// when people need the pages.
fn probe(request: &Request, is_open: bool) -> Option<Response> {
    match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => None,
        "/readyz" if !is_open => Some((StatusCode::SERVICE_UNAVAILABLE, "starting\n").into_response()),
        "/healthz" | "/readyz" => Some("ok\n".into_response()),
        _ => None,
    }
}

async fn not_found(uri: Uri) -> Response {
    let message = "there is nothing at this address; the pages begin at /, and the API at /api/v1/status";
    guard::fail(Failure::new(StatusCode::NOT_FOUND, message), &uri)
}

async fn wrong_method(method: Method, uri: Uri) -> Response {
    guard::fail(Failure::new(StatusCode::METHOD_NOT_ALLOWED, format!("this address does not take {method}")), &uri)
}
