//! A request's query string. A misspelt parameter is an error: passing over it would answer another question.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use axum::http::Uri;
use hopline_runtime::clock_ms;
use hopline_runtime::values::Time;

use crate::Failure;

const DEFAULT_LIMIT: usize = 100;
pub const LIMIT_MAX: usize = 1000;
const SKIP_MAX: usize = 1_000_000;

pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn of(uri: &Uri, known: &[&str]) -> Result<Params, Failure> {
        let mut params = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            if !known.contains(&&*name) {
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(Failure::bad_request(format!(
                    "there is no parameter `{name}`; this address takes {known}"
                )));
            }
            if params.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(Failure::bad_request(format!("`{name}` is given twice; give it once")));
            }
        }
        Ok(Params(params))
    }

    /// Exactly as it was given, even when empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// An empty value counts as none, as a form sends it.
    pub fn get<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>, Failure> {
        let text = self.0.get(name).filter(|text| !text.is_empty());
        text.map(|text| parse(text).map_err(|error| Failure::bad_request(format!("bad `{name}`: {error}")))).transpose()
    }

    pub fn require<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, Failure> {
        self.get(name, parse)?.ok_or_else(|| Failure::bad_request(format!("`{name}` is missing; add it to the query")))
    }

    /// How many rows to give at most.
    pub fn limit(&self) -> Result<usize, Failure> {
        Ok(self.number("limit", 1..=LIMIT_MAX)?.unwrap_or(DEFAULT_LIMIT))
    }

    /// How many rows to pass over first.
    pub fn skip(&self) -> Result<usize, Failure> {
        Ok(self.number("skip", 0..=SKIP_MAX)?.unwrap_or(0))
    }

    fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Failure> {
        self.get(name, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// None for `start`.
    pub fn time_ms(&self, name: &str, default: Time) -> Result<Option<i64>, Failure> {
        let time = self.get(name, |text| text.parse().map_err(|error| format!("{error}; a + is written %2B")))?;
        Ok(time.unwrap_or(default).resolve(clock_ms()))
    }
}
