//! A service that the user names by a URL, which may hold a login or a token.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use ureq::Agent;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use ureq::tls::RootCerts;

use crate::http::{Answer, Origin, config, split};

const TIME_MAX: Duration = Duration::from_secs(4);
const BODY_BYTES_MAX: u64 = 16 << 20;

/// It prints without its login, query and headers.
#[derive(Clone)]
pub struct Endpoint {
    origin: Origin,
    path: String,
    query: String,
    headers: HeaderMap,
    agent: Agent,
}

impl Endpoint {
    /// For a URL whose very path may be a secret, as a webhook's.
    pub fn origin(&self) -> String {
        self.origin.to_string()
    }

    pub fn has_login(&self) -> bool {
        self.headers.contains_key(header::AUTHORIZATION)
    }

    /// Sends this with every call, in place of any header of its name. The error quotes neither.
    pub fn with_header(mut self, name: &str, value: &[u8]) -> Result<Endpoint, &'static str> {
        let name = HeaderName::from_str(name).map_err(|_| "a header's name is empty, or has a sign that none may")?;
        let mut value = HeaderValue::from_bytes(value).map_err(|_| "a header's value has a control character")?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(self)
    }

    /// How long one call may take.
    pub fn with_time_max(self, time_max: Duration) -> Endpoint {
        Endpoint { agent: agent(&self.origin, time_max), ..self }
    }

    /// Blocks. With a content type and a body it is a POST, and else a GET. The error is the cause alone.
    pub fn call(&self, below: &str, body: Option<(&str, &str)>) -> Result<Answer, String> {
        self.call_with_bytes(below, body.map(|(kind, text)| (kind, text.as_bytes())))
    }

    fn url(&self, below: &str) -> String {
        let path = if below.is_empty() { &self.path } else { self.path.trim_end_matches('/') };
        let query = self.query.replacen('?', if below.contains('?') { "&" } else { "?" }, 1);
        format!("{}{path}{below}{query}", self.origin)
    }

    pub fn call_with_bytes(&self, below: &str, body: Option<(&str, &[u8])>) -> Result<Answer, String> {
        let url = self.url(below);
        let mut request = ureq::http::Request::builder().uri(url).header(header::ACCEPT, "application/json, */*");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = match body {
            Some((kind, bytes)) => request
                .method("POST")
                .header(header::CONTENT_TYPE, kind)
                .body(bytes)
                .map(|request| self.agent.run(request)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let answer = response.map_err(|error| error.to_string())?;
        answer.and_then(|response| Answer::read(response, BODY_BYTES_MAX)).map_err(|error| error.to_string())
    }
}

fn agent(origin: &Origin, time_max: Duration) -> Agent {
    config(origin, RootCerts::PlatformVerifier).timeout_global(Some(time_max)).build().new_agent()
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Endpoint, &'static str> {
        let parts = split(text.trim()).zip(text.trim().parse::<Uri>().ok());
        let ((origin, path), uri) = parts.ok_or("expected a URL such as http://localhost:8081")?;
        let login = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
        let basic = |(login, _)| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(login))));
        let endpoint = Endpoint {
            agent: agent(&origin, TIME_MAX),
            origin,
            path,
            query: uri.query().map(|query| format!("?{query}")).unwrap_or_default(),
            headers: HeaderMap::new(),
        };
        match login.map(basic) {
            Some(login) => endpoint.with_header(header::AUTHORIZATION.as_str(), login.as_bytes()),
            None => Ok(endpoint),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path.trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_query_goes_with_every_call() {
        let endpoint: Endpoint = "http://localhost:8081/base/?token=t".parse().unwrap();
        assert_eq!(endpoint.url(""), "http://localhost:8081/base/?token=t");
        assert_eq!(endpoint.url("/a"), "http://localhost:8081/base/a?token=t");
        assert_eq!(endpoint.url("/a?deleted=true"), "http://localhost:8081/base/a?deleted=true&token=t");
    }
}
