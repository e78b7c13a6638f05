//! Plain HTTP requests to a server that a test started.

use std::time::Duration;

use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::Rows;

const REQUEST_TIME_MAX: Duration = Duration::from_secs(600);

/// A client that follows no redirect, uses no proxy, and takes every status for an answer.
#[derive(Clone)]
pub struct Http(Agent);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Default for Http {
    fn default() -> Http {
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        Http(config.timeout_global(Some(REQUEST_TIME_MAX)).build().into())
    }
}

impl Http {
    #[track_caller]
    pub fn get(&self, url: &str) -> Response {
        self.request("GET", url, &[], "")
    }

    /// `headers` win over the client's own, `Host` included.
    #[track_caller]
    pub fn request(&self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let request = Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let sent = match body {
            "" => self.0.run(request.body(()).expect("a valid request")),
            _ => self.0.run(request.body(body).expect("a valid request")),
        };
        let (head, body) = sent.unwrap_or_else(|error| panic!("{method} {url}: {error}")).into_parts();
        let body = body.into_with_config().read_to_string().unwrap_or_else(|error| panic!("{method} {url}: {error}"));
        Response { status: head.status.as_u16(), headers: head.headers, body }
    }
}

impl Response {
    #[track_caller]
    pub fn has_status(self, status: u16) -> Response {
        assert_eq!(self.status, status, "HTTP status; body:\n{}", self.body);
        self
    }

    /// Expects each of `texts` in the body.
    #[track_caller]
    pub fn says(self, texts: &[&str]) -> Response {
        for text in texts {
            assert!(self.body.contains(text), "no {text:?} in the body:\n{}", self.body);
        }
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("not JSON ({error}):\n{}", self.body))
    }

    /// The body as one JSON object per line.
    pub fn rows(&self) -> Rows {
        Rows::parse(&self.body)
    }
}
