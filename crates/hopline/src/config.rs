//! hopline.toml.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use hopline_journey::{Correlate, Keys, Options, Pattern, Route};
use hopline_runtime::files::read_file;
use hopline_runtime::values;
use serde::{Deserialize, Deserializer, de};

/// Under `[correlate]`, stands for every topic that is not named.
const OTHER_TOPICS: &str = "*";
const FILE_BYTES_MAX: u64 = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    routes: Vec<Parsed<Route>>,
    topics: Option<Parsed<Pattern>>,
    deadline: Option<Parsed<Duration>>,
    skew: Option<Parsed<Duration>>,
    #[serde(alias = "marker_topic")]
    pub marker_topic: Option<String>,
    keys: Option<Parsed<KeyMode>>,
    groups: BTreeMap<String, String>,
    correlate: BTreeMap<String, Parsed<Correlate>>,
    pub gateway: hopline_gateway::Config,
}

enum KeyMode {
    Plain(Keys),
    /// The secret is never in this file. Asking for it here keeps a run without it from showing keys.
    Hash,
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Config> {
        let text = read_file(path, FILE_BYTES_MAX)
            .and_then(|bytes| String::from_utf8(bytes).map_err(|error| error.to_string()))
            .map_err(|error| anyhow!("cannot read {} as UTF-8 text: {error}; check --config", path.display()))?;
        toml::from_str(&text).map_err(|error| {
            // The line is not quoted: it may hold a secret that was put here, or be from a properties file.
            let line = error.span().and_then(|span| text.get(..span.start)).map(|before| before.split('\n').count());
            let line = line.map(|line| format!(" line {line}")).unwrap_or_default();
            anyhow!("in {}{line}: {}", path.display(), error.message())
        })
    }

    pub fn load(path: &Path, has_key_secret: bool) -> anyhow::Result<Options> {
        let config = Config::read(path)?;
        ensure!(
            has_key_secret || !matches!(config.keys, Some(Parsed(KeyMode::Hash))),
            "{} has keys = \"hash\", which needs a secret; set HOPLINE_KEY_SECRET or pass --key-secret-file",
            path.display()
        );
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
            keys: match self.keys {
                None => default.keys,
                Some(Parsed(KeyMode::Plain(keys))) => keys,
                Some(Parsed(KeyMode::Hash)) => Keys::Off,
            },
            groups: self.groups,
            correlate: self.correlate.remove(OTHER_TOPICS).map(|correlate| correlate.0),
            correlate_by_topic: self.correlate.into_iter().map(|(topic, correlate)| (topic, correlate.0)).collect(),
        }
    }
}

/// A whole file that [`Config::load`] reads as `options`.
pub fn as_toml(options: &Options) -> String {
    let mut table = settings_as_toml(options);
    table.insert("routes".to_owned(), options.routes.iter().map(Route::to_string).collect::<Vec<_>>().into());
    table.to_string()
}

/// The options that differ from the defaults, but for the routes, as [`Config::load`] reads them.
pub fn settings_as_toml(options: &Options) -> toml::Table {
    let default = Options::default();
    let duration =
        |own: Duration, default: Duration| (own != default).then(|| humantime::format_duration(own).to_string());
    let plain = [
        ("topics", options.topics.as_ref().map(ToString::to_string)),
        ("deadline", duration(options.deadline, default.deadline)),
        ("skew", duration(options.skew, default.skew)),
        ("marker-topic", Some(options.marker_topic.clone()).filter(|topic| *topic != default.marker_topic)),
        ("keys", (options.keys != default.keys).then(|| options.keys.name().to_owned())),
    ];
    let mut settings: toml::Table =
        plain.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into()))).collect();
    let mut correlate = options.correlate_by_topic.clone();
    correlate.extend(options.correlate.clone().map(|correlate| (OTHER_TOPICS.to_owned(), correlate)));
    let correlate = correlate.into_iter().map(|(topic, correlate)| (topic, correlate.to_string())).collect();
    let tables = [("groups", options.groups.clone()), ("correlate", correlate)];
    settings.extend(
        tables.into_iter().filter(|(_, table)| !table.is_empty()).map(|(key, table)| (key.to_owned(), table.into())),
    );
    settings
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

macro_rules! settings_by_from_str {
    ($($kind:ty),*) => {$(
        impl Setting for $kind {
            fn parse(text: &str) -> Result<Self, impl Display> {
                text.parse::<Self>()
            }
        }
    )*};
}
settings_by_from_str!(Route, Correlate, Pattern);

impl Setting for KeyMode {
    fn parse(text: &str) -> Result<Self, impl Display> {
        match text.trim().to_lowercase().as_str() {
            "show" => Ok(KeyMode::Plain(Keys::Shown)),
            "off" => Ok(KeyMode::Plain(Keys::Off)),
            "hash" => Ok(KeyMode::Hash),
            _ => Err("expected show, hash or off"),
        }
    }
}

impl Setting for Duration {
    fn parse(text: &str) -> Result<Self, impl Display> {
        values::duration(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_survive_being_written_back() {
        let text = r#"
            deadline = "2m"
            keys = "off"
            marker-topic = "marks"
            skew = "5s"
            topics = "a.*"
            groups = { enrich = "v2" }
            correlate = { "*" = "key", b = "json:/id" }"#;
        let options = toml::from_str::<Config>(text).unwrap().into_options();
        assert_eq!(settings_as_toml(&options), text.parse().unwrap());
        assert!(settings_as_toml(&Options::default()).is_empty());
    }
}
