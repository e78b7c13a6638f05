//! The access rules as HTTP: refusals, the login form, and the headers on every answer.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use tokio::time::timeout;

use crate::access::{LOGIN_PATH, Refusal, Rules};
use crate::{Failure, pages};

const BODY_BYTES_MAX: usize = 64 << 10;
const BODY_TIME_MAX: Duration = Duration::from_secs(10);

const SECURITY_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; \
         frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    // Under `no-referrer`, browsers would post our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Who a request is from, as far as that is known.
#[derive(Clone)]
pub struct User {
    pub name: String,
    pub peer: IpAddr,
}

/// The request with its body read, or the answer that refuses it.
pub async fn admit(rules: &Rules, request: Request, peer: IpAddr) -> Result<Request, Response> {
    let (mut head, body) = request.into_parts();
    if let Err(refusal) = rules.decide(&head, peer) {
        return Err(refuse(refusal, &head.uri));
    }
    head.extensions.insert(User { name: rules.user(&head.headers, peer).to_owned(), peer });
    let (status, message) = match timeout(BODY_TIME_MAX, to_bytes(body, BODY_BYTES_MAX)).await {
        Ok(Ok(body)) => return Ok(Request::from_parts(head, Body::from(body))),
        Ok(Err(_)) => (StatusCode::PAYLOAD_TOO_LARGE, "the request's body is over 64 KiB, or cut short"),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "the request's body came too slowly"),
    };
    Err(fail(Failure::new(status, message), &head.uri))
}

fn refuse(refusal: Refusal, uri: &Uri) -> Response {
    let forbidden = |message: &str| Failure::new(StatusCode::FORBIDDEN, message);
    match refusal {
        // Never a page, whose assets would be refused too.
        Refusal::ForeignHost => forbidden(
            "this server does not go by the name and port in the Host header; use the address that it listens on, \
             or start it with this one as --public-url",
        )
        .into_response(),
        Refusal::ForeignOrigin => forbidden(
            "the Origin header names another site; if that is this server's address, start it with that as --public-url",
        )
        .into_response(),
        Refusal::Embedded => {
            forbidden("another site may link to this server, but not load from it; open the address itself").into_response()
        }
        Refusal::NeedsToken if is_for_programs(uri) => challenge(Failure::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`",
        )),
        Refusal::NeedsToken => challenge(pages::login(false)),
        Refusal::NeedsProxy => fail(forbidden("no trusted proxy named a user; come through the proxy"), uri),
        Refusal::NeedsOperator => fail(forbidden("only an operator may do this; log in as one"), uri),
    }
}

fn challenge(body: impl IntoResponse) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response()
}

/// JSON for a program, and a page for a person.
pub fn fail(failure: Failure, uri: &Uri) -> Response {
    if is_for_programs(uri) { failure.into_response() } else { pages::failure(&failure) }
}

fn is_for_programs(uri: &Uri) -> bool {
    matches!(uri.path().split('/').nth(1), Some("api" | "metrics"))
}

pub fn login_router(rules: Arc<Rules>) -> Router {
    let post = async move |headers: HeaderMap, form: Bytes| {
        let typed = form_urlencoded::parse(&form).find(|(name, _)| name == "token");
        match typed.and_then(|(_, token)| rules.log_in(&token)) {
            Some(cookie) => ([(header::SET_COOKIE, cookie)], Redirect::to(&way_back(&headers))).into_response(),
            None => challenge(pages::login(true)),
        }
    };
    Router::new().route(LOGIN_PATH, get(async || pages::login(false)).post(post))
}

/// The page that showed the form. Only a path, and none that a browser would read as another host.
pub fn way_back(headers: &HeaderMap) -> String {
    let referer = headers.get(header::REFERER).and_then(|referer| Uri::try_from(referer.as_bytes()).ok());
    let page = referer.and_then(|referer| referer.into_parts().path_and_query).filter(|page| {
        let rest = page.path().strip_prefix('/');
        page.path() != LOGIN_PATH && rest.is_some_and(|rest| !rest.starts_with(['/', '\\']))
    });
    page.map_or_else(|| "/".to_owned(), |page| page.to_string())
}

/// A handler's own header wins, as an asset's `Cache-Control` does.
pub fn secure(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logging_in_leads_back_to_a_page_of_this_site() {
        for (referer, page) in [
            ("http://localhost:8642/search?q=a%20b", "/search?q=a%20b"),
            ("http://localhost:8642/login", "/"),
            ("http://localhost:8642//other.test/", "/"),
            ("http://localhost:8642/\\other.test/", "/"),
            ("*", "/"),
            ("", "/"),
        ] {
            assert_eq!(way_back(&HeaderMap::from_iter([(header::REFERER, referer.parse().unwrap())])), page);
        }
    }
}
