//! Every setting that was given, and which of them count.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use hopline_runtime::text::escape;
use hopline_runtime::{Secret, files};

use super::{Origin, Shown, keys, properties, providers};
use crate::Error;

const VARIABLE_PREFIX: &str = "HOPLINE_KAFKA_";
const SHOWN_BYTES_MAX: usize = 1024;

/// One setting. It may hold a secret, so it is not `Debug`.
#[derive(Clone)]
pub struct Given {
    pub key: String,
    pub value: String,
    pub origin: Origin,
    /// How the user may have meant it otherwise, to be told if it turns out wrong.
    pub doubts: Vec<String>,
}

impl Given {
    pub fn error(&self, reason: impl Display) -> Error {
        let doubts: String = self.doubts.iter().map(|doubt| format!(" ({doubt})")).collect();
        let reason = format!("{reason}{doubts}");
        Error::Setting { origin: self.origin.clone(), key: keys::printable(&self.key), reason }
    }

    pub fn secret(&self) -> Secret {
        Secret::new(&self.value)
    }

    /// The value, unless it is secret or looks as if a secret has slipped into it.
    pub fn printable(&self) -> String {
        let has = |mark: &str| self.value.contains(mark);
        let is_suspect = has("=") || has("-----") || (has(":") && has("@"));
        if keys::is_public(&self.key) && self.value.len() <= SHOWN_BYTES_MAX && !is_suspect {
            escape(&self.value).into()
        } else {
            Secret::MASK.to_owned()
        }
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

#[derive(Default)]
pub struct Merged {
    /// From the weakest to the strongest, each with whether it has been used.
    given: Vec<(Given, Cell<bool>)>,
    /// Where in `given` each key is last.
    last: BTreeMap<String, usize>,
    pub variables: BTreeMap<String, String>,
    pub warnings: RefCell<Vec<String>>,
}

impl Merged {
    pub fn set(&mut self, key: &str, value: &str, origin: Origin, doubt: Option<&str>) {
        let key = keys::canonical(key);
        let mut doubts = Vec::from_iter(doubt.map(str::to_owned));
        if value != value.trim() && !keys::is_public(&key) {
            doubts.push("the white space around it was dropped, as Kafka's tools do".to_owned());
        }
        let value = value.trim().to_owned();
        if value.len() > 1 && ['"', '\''].iter().any(|quote| value.starts_with(*quote) && value.ends_with(*quote)) {
            doubts.push("the quotes around it count as part of it".to_owned());
        }
        if let Some((earlier, _)) = self.last.insert(key.clone(), self.given.len()).map(|index| &self.given[index])
            && let (Origin::File { line, .. }, Origin::File { .. }) = (&earlier.origin, &origin)
            && earlier.value != value
            && keys::is_ours(&key)
        {
            self.warn(&origin, &key, &format!("overrides another value on line {line}"));
            doubts.push(format!("it overrides another value on line {line}"));
        }
        self.given.push((Given { key, value, origin, doubts }, Cell::new(false)));
    }

    pub fn warn(&self, origin: &Origin, key: &str, what: &str) {
        self.warnings.borrow_mut().push(format!("{origin}: {} {what}", keys::printable(key)));
    }

    /// A file may hold other programs' settings, so a near miss of one of ours is no error.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let read = files::read_text(path).and_then(|text| properties::parse(&text, false));
        for property in read.map_err(|reason| Error::SettingsFile { path: path.to_owned(), reason })? {
            let origin = Origin::File { path: path.to_owned(), line: property.line };
            let key = keys::canonical(&property.key);
            if !keys::is_known(&key)
                && let Some(known) = keys::nearest(&key).filter(|known| keys::is_honoured(known))
            {
                self.warn(&origin, &key, &format!("is passed over; did you mean {known}?"));
            }
            self.set(&property.key, &property.value, origin, property.doubt);
        }
        Ok(())
    }

    /// Kubernetes sets variables with our prefix for a service called `hopline-kafka`, so only a
    /// near miss counts as a typo.
    pub fn add_variables(&mut self, env: impl Iterator<Item = (String, String)>) -> Result<(), Error> {
        for (name, value) in env {
            if let Some(rest) = name.strip_prefix(VARIABLE_PREFIX).filter(|_| !value.is_empty()) {
                let key = keys::canonical(&rest.replace('_', "."));
                if !keys::is_known(&key) && keys::nearest(&key).is_some() {
                    return Err(unknown(key, Origin::Variable(name)));
                }
                self.set(&key, &value, Origin::Variable(name.clone()), None);
            }
            self.variables.insert(name, value);
        }
        Ok(())
    }

    pub fn add_overrides(&mut self, overrides: &[String]) -> Result<(), Error> {
        for (pair, position) in overrides.iter().zip(1..) {
            // A secret in base64, given alone, ends in `=`.
            let is_bare = !pair.contains('.') && pair.ends_with('=') && !keys::is_known(pair.trim_end_matches('='));
            let split = pair.split_once('=').filter(|(key, _)| keys::is_name(key.trim()) && !is_bare);
            let (key, value) = split.ok_or(Error::BadOverride { position })?;
            let key = keys::canonical(key);
            if !keys::is_known(&key) {
                return Err(unknown(key, Origin::Flag("-X")));
            }
            self.set(&key, value, Origin::Flag("-X"), None);
        }
        Ok(())
    }

    /// The strongest of several names for one setting, with its references resolved. An empty value unsets a name.
    pub fn get(&self, names: &[&str]) -> Result<Option<Given>, Error> {
        let indexes = names.iter().filter_map(|name| self.last.get(*name));
        let strongest = indexes.filter(|index| !self.given[**index].0.value.is_empty()).max();
        let Some(given) = strongest.and_then(|index| self.unresolved(&self.given[*index].0.key)) else {
            return Ok(None);
        };
        let given = providers::resolve(given, self)?;
        if given.value.contains('\0') {
            return Err(given.error("holds a NUL character; remove it"));
        }
        Ok(Some(given))
    }

    /// A setting as it was written, even if empty.
    pub fn unresolved(&self, key: &str) -> Option<&Given> {
        let (given, used) = &self.given[*self.last.get(key)?];
        used.set(true);
        Some(given)
    }

    pub fn switch(&self, key: &str) -> Result<Option<bool>, Error> {
        let parse = |given: Given| match given.value.to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => Err(given.error("must be true or false")),
        };
        self.get(&[key])?.map(parse).transpose()
    }

    /// The settings that are neither overridden nor empty.
    pub fn in_force(&self) -> impl Iterator<Item = &Given> {
        self.last.values().map(|index| &self.given[*index].0).filter(|given| !given.value.is_empty())
    }

    /// Stops at a setting with one of these prefixes that asks for something we do not do.
    pub fn refuse_others(&self, prefixes: &[&str]) -> Result<(), Error> {
        for given in self.in_force().filter(|given| prefixes.iter().any(|start| given.key.starts_with(start))) {
            let remedy = format!("remove it, or unset it with -X {}=", keys::printable(&given.key));
            if let Some(stock) = keys::stock_values(&given.key) {
                let given = providers::resolve(given, self)?;
                if !given.list().all(|item| stock.split(' ').any(|known| keys::names_class(item, known))) {
                    let value = given.printable();
                    return Err(given.error(format!("asks for {value}, which hopline does not have; {remedy}")));
                }
            } else if !keys::is_honoured(&given.key) && !keys::is_harmless(&given.key) {
                return Err(given.error(match keys::nearest(&given.key) {
                    Some(known) if known != given.key => {
                        format!("is not a setting that hopline knows; did you mean {known}?")
                    }
                    _ => format!("is a security setting that hopline cannot honour; {remedy}"),
                }));
            }
        }
        Ok(())
    }

    pub fn shown(&self) -> Vec<Shown> {
        let show = |(given, used): &(Given, Cell<bool>)| {
            // A stray line of a key or a password reads as a name.
            let is_name = keys::is_name(&given.key)
                && (keys::is_known(&given.key) || (given.key.contains('.') && !given.value.is_empty()));
            let key = if is_name { keys::printable(&given.key) } else { Secret::MASK.to_owned() };
            Shown { key, value: given.printable(), origin: given.origin.clone(), used: used.get() }
        };
        self.given.iter().map(show).collect()
    }
}

fn unknown(key: String, origin: Origin) -> Error {
    Error::UnknownSetting { suggestion: keys::nearest(&key), origin, key }
}
