//! hopline.toml.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hopline_journey::{Correlate, Keys, Options, Route};
use regex::Regex;
use serde::{Deserialize, Deserializer, de};

use crate::args::values;

/// Under `[correlate]`, stands for every topic that is not named.
const OTHER_TOPICS: &str = "*";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    routes: Vec<Parsed<Route>>,
    topics: Option<Parsed<Regex>>,
    deadline: Option<Parsed<Duration>>,
    skew: Option<Parsed<Duration>>,
    #[serde(alias = "marker_topic")]
    marker_topic: Option<String>,
    keys: Option<Parsed<Keys>>,
    groups: BTreeMap<String, String>,
    correlate: BTreeMap<String, Parsed<Correlate>>,
}

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Options> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        let config: Config = toml::from_str(&text).map_err(|error| anyhow!("in {}: {error}", path.display()))?;
        Ok(config.into_options())
    }

    fn into_options(mut self) -> Options {
        let default = Options::default();
        Options {
            routes: self.routes.into_iter().map(|route| route.0).collect(),
            topics: self.topics.map(|topics| topics.0),
            deadline: self.deadline.map_or(default.deadline, |deadline| deadline.0),
            skew: self.skew.map_or(default.skew, |skew| skew.0),
            marker_topic: self.marker_topic.unwrap_or(default.marker_topic),
            keys: self.keys.map_or(default.keys, |keys| keys.0),
            groups: self.groups,
            correlate: self.correlate.remove(OTHER_TOPICS).map(|correlate| correlate.0),
            correlate_by_topic: self.correlate.into_iter().map(|(topic, correlate)| (topic, correlate.0)).collect(),
        }
    }
}

/// A string that reads as its flag does, with a mistake reported at its line.
struct Parsed<T>(T);

trait Setting: Sized {
    fn parse(text: &str) -> Result<Self, impl Display>;
}

impl<'de, T: Setting> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::parse(&String::deserialize(deserializer)?).map(Parsed).map_err(de::Error::custom)
    }
}

impl Setting for Route {
    fn parse(text: &str) -> Result<Self, impl Display> {
        text.parse::<Self>()
    }
}

impl Setting for Correlate {
    fn parse(text: &str) -> Result<Self, impl Display> {
        text.parse::<Self>()
    }
}

impl Setting for Keys {
    fn parse(text: &str) -> Result<Self, impl Display> {
        text.parse::<Self>()
    }
}

impl Setting for Regex {
    fn parse(text: &str) -> Result<Self, impl Display> {
        values::whole_names(text)
    }
}

impl Setting for Duration {
    fn parse(text: &str) -> Result<Self, impl Display> {
        values::duration(text)
    }
}
