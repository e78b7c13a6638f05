//! A service that the user names by a URL, which may hold a login or a token.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use ureq::Agent;
use ureq::http::{Uri, header};
use ureq::tls::RootCerts;

use crate::http::{Answer, Origin, config, split};

const TIME_MAX: Duration = Duration::from_secs(4);
const BODY_BYTES_MAX: u64 = 16 << 20;

/// It prints without its login and query.
#[derive(Clone)]
pub struct Endpoint {
    origin: Origin,
    path: String,
    query: String,
    authorization: Option<String>,
    agent: Agent,
}

impl Endpoint {
    /// For a URL whose very path may be a secret, as a webhook's.
    pub fn origin(&self) -> String {
        self.origin.to_string()
    }

    /// Blocks. With a content type and a body it is a POST, and else a GET. The error is the cause alone.
    pub fn call(&self, below: &str, body: Option<(&str, &str)>) -> Result<Answer, String> {
        let path = if below.is_empty() { &self.path } else { self.path.trim_end_matches('/') };
        let url = format!("{}{path}{below}{}", self.origin, if below.contains('?') { "" } else { &self.query });
        let mut request = ureq::http::Request::builder().uri(url).header(header::ACCEPT, "application/json, */*");
        if let Some(login) = &self.authorization {
            request = request.header(header::AUTHORIZATION, login);
        }
        let response = match body {
            Some((kind, text)) => request
                .method("POST")
                .header(header::CONTENT_TYPE, kind)
                .body(text)
                .map(|request| self.agent.run(request)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let failed = |error: ureq::Error| error.to_string();
        let mut response = response.map_err(|error| error.to_string())?.map_err(failed)?;
        let body = response.body_mut().with_config().limit(BODY_BYTES_MAX).read_to_vec().map_err(failed)?;
        Ok(Answer { status: response.status().as_u16(), body })
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Endpoint, &'static str> {
        let parts = split(text.trim()).zip(text.trim().parse::<Uri>().ok());
        let ((origin, path), uri) = parts.ok_or("expected a URL such as http://localhost:8081")?;
        let login = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
        let basic = |(login, _)| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(login))));
        Ok(Endpoint {
            agent: config(&origin, RootCerts::PlatformVerifier).timeout_global(Some(TIME_MAX)).build().new_agent(),
            origin,
            path,
            query: uri.query().map(|query| format!("?{query}")).unwrap_or_default(),
            authorization: login.map(basic),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path.trim_end_matches('/'))
    }
}
