//! What a page's URL says, and the URLs that pages link to.

use std::collections::BTreeMap;
use std::fmt::Display;

use hopline_journey::live::StepName;
use hopline_journey::{Place, Reason};
use hopline_runtime::values::Time;
use maud::{Markup, html};
use serde::Deserialize;

use crate::Failure;

const PRESETS: [(&str, &str); 5] =
    [("-15m", "15 min"), ("-1h", "1 hour"), ("-6h", "6 hours"), ("-24h", "24 hours"), ("-7d", "7 days")];

#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    /// A form sends its empty fields too, so an empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn skip(&self) -> Result<usize, Failure> {
        let text = self.get("skip").unwrap_or("0");
        text.parse().map_err(|_| invalid("skip", text, "expected a whole number"))
    }
}

pub fn invalid(name: &str, value: &str, remedy: impl Display) -> Failure {
    Failure::bad_request(format!("{name} cannot be “{value}”: {remedy}"))
}

/// None for `start`.
pub fn time(name: &str, text: &str, now_ms: i64) -> Result<Option<i64>, Failure> {
    text.parse::<Time>().map(|time| time.resolve(now_ms)).map_err(|remedy| invalid(name, text, remedy))
}

/// From some time until now.
#[derive(Clone, Debug)]
pub struct Range {
    /// As it is in the URL, so that a relative time keeps moving.
    pub from: String,
    pub from_ms: Option<i64>,
}

impl Range {
    pub fn new(params: &Params, default: &str, now_ms: i64) -> Result<Range, Failure> {
        let from = params.get("from").unwrap_or(default);
        Ok(Range { from: from.to_owned(), from_ms: time("from", from, now_ms)? })
    }

    /// Links to `path` in each of the usual ranges, keeping the parameter `kept`.
    pub fn picker(&self, path: &str, kept: (&str, Option<&str>)) -> Markup {
        self.picker_to(|from| link(path, &[("from", Some(from)), kept]))
    }

    pub fn picker_to(&self, link: impl Fn(&str) -> String) -> Markup {
        let custom = PRESETS.iter().all(|(from, _)| *from != self.from).then_some((&*self.from, &*self.from));
        html! {
            nav.segments aria-label="Time range" {
                @for (from, label) in PRESETS.into_iter().chain(custom) {
                    a href=(link(from)) aria-current=[(from == self.from).then_some("true")] { (label) }
                }
            }
        }
    }
}

pub fn link(path: &str, params: &[(&str, Option<&str>)]) -> String {
    let given = params.iter().filter_map(|(name, value)| Some((name, (*value)?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub fn journey_link(trace_id: &str) -> String {
    link("/search", &[("id", Some(trace_id))])
}

pub fn transaction_link(Place { topic, partition, offset }: &Place) -> String {
    let (partition, offset) = (partition.to_string(), offset.to_string());
    link("/transactions", &[("topic", Some(topic)), ("partition", Some(&partition)), ("offset", Some(&offset))])
}

pub fn stuck_link(step: &StepName, reason: Reason) -> String {
    let reason = reason.to_string();
    let params = [
        ("topic", Some(&*step.topic)),
        ("service", Some(&*step.service)),
        ("next_topic", step.next_topic.as_deref()),
        ("reason", Some(&*reason)),
    ];
    link("/stuck", &params)
}
