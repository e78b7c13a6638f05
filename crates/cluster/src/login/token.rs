//! OAuth tokens: one that all logins share until it is due for renewal, or whatever a file holds.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use hopline_runtime::files::read_text;
use hopline_runtime::{Secret, http};
use openssl::x509::X509;
use serde_json::Value;

use super::brief;
use crate::settings::{Purpose, TokenSource};
use crate::{Fault, Settings};

const FETCH_TIME_MAX: Duration = Duration::from_secs(5);
const BYTES_MAX: u64 = 1 << 20;
/// For a token that does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
const LIFETIME_MAX: Duration = Duration::from_secs(86_400);
/// The least time between two requests to the endpoint.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Token(pub Secret);

impl Token {
    /// Whatever else it held would break the login's message.
    fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self(Secret::new(text)))
    }

    /// Not verified, which is the broker's job. A token that is no JWT has none.
    fn claim(&self, name: &str) -> Option<Value> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(self.0.expose().split('.').nth(1)?.trim_end_matches('=')).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()?.get(name).cloned()
    }

    pub fn subject(&self) -> Option<String> {
        self.claim("sub")?.as_str().map(str::to_owned)
    }

    /// Zero once it has expired.
    pub fn time_left(&self) -> Option<Duration> {
        let end = Duration::try_from_secs_f64(self.claim("exp")?.as_f64()?).ok()?;
        Some(end.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
    }
}

pub struct Tokens {
    source: TokenSource,
    settings: Settings,
    /// Held during a fetch, so that those who wait get its result.
    cache: Mutex<Cache>,
}

impl Tokens {
    pub fn new(source: &TokenSource, settings: &Settings) -> Self {
        Self { source: source.clone(), settings: settings.clone(), cache: Mutex::default() }
    }

    /// Blocks for up to [`FETCH_TIME_MAX`].
    pub fn get(&self) -> Result<Token, Fault> {
        let token = match &self.source {
            TokenSource::File(path) => read(path).map_err(|cause| {
                format!("{} ({cause}); check {}", path.display(), self.settings.dialect_name(Purpose::TokenEndpoint))
            }),
            TokenSource::ClientCredentials { url, client_id, secret, scope, urlencode, roots } => {
                let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
                let client = Client { id: client_id, secret, urlencode: *urlencode };
                cache.get(Instant::now, || self.fetch(url, roots.as_deref(), &client, scope.as_deref()))
            }
        };
        token.map_err(|cause| Fault::Token(format!("cannot get a token from {cause}")))
    }

    /// A token may be revoked before it expires. This does not wait for a fetch, which brings a new one anyway.
    pub fn doubt(&self) {
        if let Ok(mut cache) = self.cache.try_lock() {
            cache.doubt(Instant::now());
        }
    }

    fn fetch(
        &self,
        url: &str,
        roots: Option<&[X509]>,
        client: &Client<'_>,
        scope: Option<&str>,
    ) -> Result<Fetched, String> {
        let endpoint = self.settings.dialect_name(Purpose::TokenEndpoint);
        let failed = |cause: &str, setting: &str| format!("{} ({cause}); check {setting}", http::without_secrets(url));
        let basic = client.basic();
        let form: Vec<_> =
            [("grant_type", "client_credentials")].into_iter().chain(scope.map(|s| ("scope", s))).collect();
        let post = http::Post {
            url,
            authorization: &format!("Basic {basic}"),
            form: &form,
            roots,
            time_max: FETCH_TIME_MAX,
            bytes_max: BYTES_MAX,
        };
        let answer = post.send().map_err(|cause| {
            let trust = "https.ca.location, or ssl.truststore.location inside sasl.jaas.config";
            failed(&cause, if cause.contains("UnknownIssuer") { trust } else { &endpoint })
        })?;
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        if !(200..300).contains(&answer.status) {
            let said = ["error", "error_description"].into_iter().filter_map(|field| body[field].as_str());
            let said: String =
                said.map(|text| format!(", {}", brief(text, &[client.secret.expose(), &basic]))).collect();
            let secret = self.settings.dialect_name(Purpose::Credentials);
            let setting = match answer.status {
                _ if body["error"] == "invalid_scope" && secret.starts_with("sasl.jaas") => {
                    format!("the scope in {secret}")
                }
                _ if body["error"] == "invalid_scope" => "sasl.oauthbearer.scope".to_owned(),
                400 | 401 | 403 => format!("the client's id, and its secret in {secret}"),
                _ => endpoint,
            };
            return Err(failed(&format!("it answered HTTP {}{said}", answer.status), &setting));
        }
        granted(&body).ok_or_else(|| failed("its answer holds no access_token", &endpoint))
    }
}

struct Client<'a> {
    id: &'a str,
    secret: &'a Secret,
    urlencode: bool,
}

impl Client<'_> {
    fn basic(&self) -> String {
        let parts = [self.id, self.secret.expose()].map(|part| {
            if self.urlencode { form_urlencoded::byte_serialize(part.as_bytes()).collect() } else { part.to_owned() }
        });
        BASE64_STANDARD.encode(parts.join(":"))
    }
}

/// A token, and how long it lasts.
type Fetched = (Token, Duration);

fn granted(body: &Value) -> Option<Fetched> {
    let token = Token::new(body["access_token"].as_str()?)?;
    let stated = &body["expires_in"];
    let stated = stated.as_u64().or_else(|| stated.as_str()?.parse().ok()).map(Duration::from_secs);
    // A new token that seems to have expired only shows that our clock is wrong.
    let lifetime = stated.into_iter().chain(token.time_left()).filter(|time| !time.is_zero()).min();
    Some((token, lifetime.unwrap_or(ASSUMED_LIFETIME).min(LIFETIME_MAX)))
}

fn read(path: &Path) -> Result<Token, String> {
    Token::new(&read_text(path)?).ok_or_else(|| "it must hold one token and nothing else".to_owned())
}

#[derive(Default)]
struct Cache {
    /// With its expiry.
    token: Option<(Token, Instant)>,
    failure: Option<String>,
    next_fetch: Option<Instant>,
}

impl Cache {
    /// A token is renewed after two thirds of its life, and serves for the rest if the endpoint is failing.
    fn get(
        &mut self,
        clock: impl Fn() -> Instant,
        fetch: impl FnOnce() -> Result<Fetched, String>,
    ) -> Result<Token, String> {
        let asked = clock();
        if self.next_fetch.is_none_or(|at| asked >= at) {
            match fetch() {
                Ok((token, lifetime)) => {
                    let next_fetch = Some((asked + lifetime * 2 / 3).max(clock() + PAUSE));
                    *self = Self { token: Some((token, asked + lifetime)), failure: None, next_fetch };
                }
                Err(cause) => (self.failure, self.next_fetch) = (Some(cause), Some(clock() + PAUSE_AFTER_FAILURE)),
            }
        }
        match (&self.token, &self.failure) {
            (Some((token, expiry)), failure) if failure.is_none() || clock() < *expiry => Ok(token.clone()),
            (_, failure) => Err(failure.clone().unwrap_or_default()),
        }
    }

    fn doubt(&mut self, now: Instant) {
        self.next_fetch = self.next_fetch.map(|at| at.min(now + PAUSE));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_shared_renewed_early_and_outlasts_a_failing_endpoint() {
        let (start, mut cache) = (Instant::now(), Cache::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        let get = |cache: &mut Cache, seconds, offer: Result<&str, &str>| {
            let offer = offer.map(|text| (Token::new(text).unwrap(), Duration::from_secs(60))).map_err(str::to_owned);
            cache.get(|| at(seconds), || offer).map_or_else(|cause| cause, |token| token.0.expose().to_owned())
        };
        for (seconds, offer, expected) in [
            (0, Ok("a"), "a"),
            (39, Ok("b"), "a"),
            (40, Ok("b"), "b"),
            (80, Err("down"), "b"),
            (84, Ok("c"), "b"),
            (100, Err("down"), "down"),
            (104, Ok("c"), "down"),
            (105, Ok("c"), "c"),
        ] {
            assert_eq!(get(&mut cache, seconds, offer), expected, "{seconds}");
        }
        cache.doubt(at(106));
        assert_eq!([get(&mut cache, 106, Ok("d")), get(&mut cache, 107, Ok("d"))], ["c", "d"]);
    }

    #[test]
    fn the_earlier_of_two_expiries_counts() {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let jwt = |exp: u64| format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": exp}).to_string()));
        for (token, stated, minutes) in [
            ("opaque".to_owned(), json!(null), 5.0),
            ("opaque".to_owned(), json!("600"), 10.0),
            ("opaque".to_owned(), json!(u64::MAX), 1440.0),
            (jwt(now + 1200), json!(3600), 20.0),
            (jwt(1), json!(3600), 60.0),
        ] {
            let (_, lifetime) = granted(&json!({"access_token": token, "expires_in": stated})).unwrap();
            assert_eq!((lifetime.as_secs_f64() / 60.0).round(), minutes);
        }
    }

    #[test]
    fn a_file_is_read_as_editors_save_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, expected) in [("\u{feff}a.b.\r\n\r\n", Some("a.b.")), ("", None), ("a\nb", None), ("a\u{1}b", None)]
        {
            std::fs::write(&file, text).unwrap();
            assert_eq!(read(file.path()).ok().as_ref().map(|token| token.0.expose()), expected);
        }
    }
}
