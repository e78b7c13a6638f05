//! The settings of Debezium's outbox event router, by its own names.

use std::collections::BTreeMap;

use hopline_runtime::text::closest;
use regex::Regex;

use crate::Encoding;
use crate::error::{Error, Result};

const KEY_FORMAT: &str = "key-format";
const VALUE_FORMAT: &str = "value-format";
const NAMES: [&str; 12] = [
    "table.field.event.id",
    "table.field.event.key",
    "table.field.event.payload",
    "table.field.event.timestamp",
    "table.fields.additional.placement",
    "table.field.additional.missing",
    "table.expand.json.payload",
    "table.op.invalid.behavior",
    "route.by.field",
    "route.topic.regex",
    "route.topic.replacement",
    "route.tombstone.on.empty.payload",
];

/// How rows of the `debezium` layout become records. The defaults are Debezium's.
#[derive(Clone, Debug)]
pub struct Router {
    /// By default raw.
    pub key_encoding: Encoding,
    /// By default raw.
    pub value_encoding: Encoding,
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) payload: String,
    pub(crate) route_by: String,
    pub(crate) timestamp: Option<String>,
    /// Columns, each with its header's name.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) partition: Option<String>,
    pub(crate) ignores_missing: bool,
    pub(crate) has_tombstones: bool,
    /// Without one, it is `(?<routedByValue>.*)`.
    pattern: Option<Regex>,
    replacement: String,
    given: BTreeMap<String, String>,
}

impl Default for Router {
    fn default() -> Router {
        Router {
            key_encoding: Encoding::Raw,
            value_encoding: Encoding::Raw,
            id: "id".to_owned(),
            key: "aggregateid".to_owned(),
            payload: "payload".to_owned(),
            route_by: "aggregatetype".to_owned(),
            timestamp: None,
            headers: Vec::new(),
            partition: None,
            ignores_missing: false,
            has_tombstones: false,
            pattern: None,
            replacement: "outbox.event.${routedByValue}".to_owned(),
            given: BTreeMap::new(),
        }
    }
}

impl Router {
    /// Sets one of the router's options, such as `route.topic.replacement`. The name may begin with the
    /// `transforms.NAME.` that it has in a connector's settings.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let (name, value) = (name.trim(), value.trim());
        let name = name.strip_prefix("transforms.").and_then(|rest| rest.split_once('.')).map_or(name, |parts| parts.1);
        self.given.insert(name.to_owned(), value.to_owned());
        self.apply(name, value).map_err(|why| Error::setup(format!("the router's {name} {why}")))
    }

    fn apply(&mut self, name: &str, value: &str) -> Result<(), String> {
        let is = |no: &str, yes: &str| match value.to_lowercase() {
            word if word == no || word == yes => Ok(word == yes),
            _ => Err(format!("must be {no} or {yes}")),
        };
        match name {
            "table.field.event.id" => self.id = value.to_owned(),
            "table.field.event.key" => self.key = value.to_owned(),
            "table.field.event.payload" => self.payload = value.to_owned(),
            "table.field.event.timestamp" => self.timestamp = (!value.is_empty()).then(|| value.to_owned()),
            "table.fields.additional.placement" => self.place(value)?,
            "table.field.additional.missing" => self.ignores_missing = is("error", "ignore")?,
            "table.expand.json.payload" if is("false", "true")? => {
                return Err(
                    "is not offered; leave it out, since a raw value is the payload's JSON as it is stored".into()
                );
            }
            "table.expand.json.payload" => {}
            // Either skips an UPDATE, as we do.
            "table.op.invalid.behavior" => drop(is("warn", "error")?),
            "route.by.field" => self.route_by = value.to_owned(),
            "route.topic.regex" => {
                let pattern = Regex::new(&format!("^(?:{value})$"));
                self.pattern = Some(pattern.map_err(|error| format!("is no regular expression: {error}"))?);
            }
            // Java ends a group's number at the first other character.
            "route.topic.replacement" => {
                self.replacement = Regex::new(r"\$(\d)").expect("valid").replace_all(value, "$${$1}").into_owned();
            }
            "route.tombstone.on.empty.payload" => self.has_tombstones = is("false", "true")?,
            _ => {
                return Err(match closest(name, NAMES) {
                    Some(known) => format!("is not known; did you mean {known}?"),
                    None => format!("is not known; its options are {}", NAMES.join(", ")),
                });
            }
        }
        Ok(())
    }

    fn place(&mut self, list: &str) -> Result<(), String> {
        (self.headers, self.partition) = (Vec::new(), None);
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let mut parts = entry.splitn(3, ':').map(str::trim);
            let column = parts.next().unwrap_or_default().to_owned();
            match parts.next().unwrap_or_default().to_lowercase().as_str() {
                "header" => self.headers.push((column.clone(), parts.next().map_or(column, str::to_owned))),
                "partition" => self.partition = Some(column),
                "envelope" => return Err(format!("has {entry}, but envelopes are not offered; send it as a header")),
                _ => return Err(format!("has {entry:?}; write COLUMN:header, COLUMN:header:NAME or COLUMN:partition")),
            }
        }
        Ok(())
    }

    pub(crate) fn is_default(&self) -> bool {
        self.given.is_empty() && [self.key_encoding, self.value_encoding] == [Encoding::Raw; 2]
    }

    /// As it is stored, so that all replicas send alike.
    pub(crate) fn to_json(&self) -> String {
        let mut all = self.given.clone();
        all.extend(
            [(KEY_FORMAT, self.key_encoding), (VALUE_FORMAT, self.value_encoding)]
                .map(|(name, encoding)| (name.to_owned(), encoding.to_string())),
        );
        serde_json::to_string(&all).expect("plain data")
    }

    pub(crate) fn from_json(json: &str) -> Result<Router> {
        let all: BTreeMap<String, String> =
            serde_json::from_str(json).map_err(|error| Error::setup(error.to_string()))?;
        let mut router = Router::default();
        for (name, value) in all {
            match &*name {
                KEY_FORMAT => router.key_encoding = value.parse()?,
                VALUE_FORMAT => router.value_encoding = value.parse()?,
                _ => router.set(&name, &value)?,
            }
        }
        Ok(router)
    }

    /// A value that the pattern does not match is the topic itself.
    pub(crate) fn topic(&self, routed_by: &str) -> String {
        match &self.pattern {
            None => self.replacement.replace("${routedByValue}", routed_by).replace("${1}", routed_by),
            Some(pattern) => pattern.replace(routed_by, &self.replacement).into_owned(),
        }
    }
}
