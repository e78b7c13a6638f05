//! A blocking HTTP client, for http and https.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use openssl::x509::X509;
use ureq::config::ConfigBuilder;
use ureq::http::{Response, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body, Proxy};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
const SILENCE_MAX: Duration = Duration::from_secs(60);
const BODY_BYTES_MAX: u64 = 1 << 30;

/// Where a server is: a scheme, a host and a port, and nothing else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub is_https: bool,
    /// In lower case. An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
}

impl Origin {
    /// None when the host is a name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok().map(|ip: IpAddr| ip.to_canonical())
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    fn default_port(is_https: bool) -> u16 {
        if is_https { 443 } else { 80 }
    }
}

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Origin, Self::Err> {
        const EXPECTED: &str = "expected a URL such as http://localhost:8642 or https://hopline.example.com";
        let uri: Uri = text.trim().to_ascii_lowercase().parse().map_err(|_| EXPECTED)?;
        let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme)).ok_or(EXPECTED)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(EXPECTED)?;
        if authority.as_str().contains('@') {
            return Err("a user name or password has no place in this URL; take it out");
        }
        if uri.path() != "/" || text.contains(['?', '#']) {
            return Err("hopline is served at the root of a host name, so its URL has no path; take the path off");
        }
        let (is_https, host) = (scheme == "https", authority.host());
        let port = if authority.as_str() == host { Some(Origin::default_port(is_https)) } else { authority.port_u16() };
        Ok(Origin { is_https, host: host.to_owned(), port: port.ok_or(EXPECTED)? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_https { "https" } else { "http" }, self.host)?;
        if self.port == Origin::default_port(self.is_https) { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
    /// How long the server asks to be left alone.
    pub retry_after: Option<Duration>,
}

impl Answer {
    pub(crate) fn read(mut response: Response<Body>, bytes_max: u64) -> Result<Answer, ureq::Error> {
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = asked.and_then(|text| retry_after(text, SystemTime::now()));
        let body = response.body_mut().with_config().limit(bytes_max).read_to_vec()?;
        Ok(Answer { status: response.status().as_u16(), body, retry_after })
    }
}

/// The header holds seconds, or a date.
fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(now).ok();
    text.trim().parse().ok().map(Duration::from_secs).or_else(until)
}

#[derive(Debug, thiserror::Error)]
#[error("no answer from {server}: {cause}")]
pub struct Error {
    server: Origin,
    cause: ureq::Error,
}

/// Trusts the system's certificates, and follows no redirect. The proxy variables apply, but never to loopback.
pub fn get(server: &Origin, path_and_query: &str, bearer: Option<&str>) -> Result<Answer, Error> {
    let failed = |cause| Error { server: server.clone(), cause };
    let agent = config(server, RootCerts::PlatformVerifier).build().new_agent();
    let mut request = agent.get(format!("{server}{path_and_query}"));
    if let Some(token) = bearer {
        request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
    }
    request.call().and_then(|response| Answer::read(response, BODY_BYTES_MAX)).map_err(failed)
}

/// A form to send, under the rules of [`get`].
pub struct Post<'a> {
    pub url: &'a str,
    pub authorization: &'a str,
    pub form: &'a [(&'a str, &'a str)],
    /// None trusts the system's.
    pub roots: Option<&'a [X509]>,
    pub time_max: Duration,
    pub bytes_max: u64,
}

impl Post<'_> {
    /// The error is the cause alone, without the URL.
    pub fn send(&self) -> Result<Answer, String> {
        let (server, _) = split(self.url).ok_or("it is no http or https URL")?;
        let roots = self.roots.map_or(RootCerts::PlatformVerifier, |roots| {
            roots.iter().filter_map(|root| Some(Certificate::from_der(&root.to_der().ok()?).to_owned())).into()
        });
        let agent = config(&server, roots).timeout_global(Some(self.time_max)).build().new_agent();
        let failed = |error| match error {
            ureq::Error::Timeout(_) => format!("no answer within {}", humantime::format_duration(self.time_max)),
            ureq::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        };
        let request = agent.post(self.url).header(header::AUTHORIZATION, self.authorization);
        let request = request.header(header::ACCEPT, "application/json");
        let response = request.send_form(self.form.iter().copied());
        response.and_then(|response| Answer::read(response, self.bytes_max)).map_err(failed)
    }
}

/// `url` with no user, password or query.
pub fn without_secrets(url: &str) -> String {
    split(url).map_or_else(|| "the URL given".to_owned(), |(server, path)| format!("{server}{path}"))
}

pub(crate) fn split(url: &str) -> Option<(Origin, String)> {
    let uri: Uri = url.parse().ok()?;
    let host_and_port = uri.authority()?.as_str().rsplit('@').next()?;
    Some((format!("{}://{host_and_port}", uri.scheme_str()?).parse().ok()?, uri.path().to_owned()))
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the provider that has takes minutes to build"
)]
pub(crate) fn config(server: &Origin, roots: RootCerts) -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(Proxy::try_from_env().filter(|_| !server.is_loopback()))
        .user_agent(concat!("hopline/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(CONNECT_TIME_MAX))
        .timeout_connect(Some(CONNECT_TIME_MAX))
        .timeout_per_read(Some(SILENCE_MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_has_one_spelling() {
        for (text, expected) in [
            ("HTTP://LocalHost:8642/", "http://localhost:8642"),
            ("https://example.com:443", "https://example.com"),
            ("http://example.com:443", "http://example.com:443"),
            (" http://[::1]:80 ", "http://[::1]"),
        ] {
            assert_eq!(text.parse::<Origin>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        let asked = ["7", "Thu, 01 Jan 1970 00:01:30 GMT", "Thu, 01 Jan 1970 00:00:30 GMT", "-1", "soon"];
        let seconds = asked.map(|text| retry_after(text, now).map(|pause| pause.as_secs()));
        assert_eq!(seconds, [Some(7), Some(30), None, None, None]);
    }

    #[test]
    fn a_url_is_shown_without_what_may_be_secret() {
        assert_eq!(without_secrets("https://me:pw@id.example:8443/Token?key=k"), "https://id.example:8443/Token");
        assert_eq!(without_secrets("https://me:p w@id.example"), "the URL given");
    }

    #[test]
    fn anything_more_or_less_is_refused() {
        for (text, said) in [
            ("null", "expected a URL"),
            ("localhost:8642", "expected a URL"),
            ("ftp://localhost", "expected a URL"),
            ("http://:80", "expected a URL"),
            ("http://localhost:65616", "expected a URL"),
            ("http://me:secret@localhost", "password"),
            ("http://localhost/hopline", "no path"),
            ("http://localhost?a", "no path"),
            ("http://localhost#a", "no path"),
        ] {
            assert!(text.parse::<Origin>().unwrap_err().contains(said), "{text}");
        }
    }
}
