//! Connection settings, from the flags, variables and files that users have for other Kafka tools.

mod address;
mod keys;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use java_properties::{LineContent, PropertiesIter};

pub use address::Address;

use crate::Error;

const VARIABLE_PREFIX: &str = "HOPLINE_KAFKA_";
const FILE_BYTES_MAX: u64 = 1 << 20;
const SECURE_PROTOCOLS: [&str; 3] = ["SSL", "SASL_SSL", "SASL_PLAINTEXT"];

/// How to reach a cluster.
#[derive(Clone, Debug)]
pub struct Settings {
    bootstrap: Vec<Address>,
}

impl Settings {
    /// Merges `-b`, the `-X` arguments, `HOPLINE_KAFKA_*` variables and the `-F` file; each beats
    /// those after it. Settings that only tune other clients are passed over.
    pub fn load(
        bootstrap: Option<&str>,
        file: Option<&Path>,
        overrides: &[String],
        env: impl Iterator<Item = (String, String)>,
    ) -> Result<Self, Error> {
        let mut merged = Merged::default();
        if let Some(path) = file {
            merged.add_file(path)?;
        }
        merged.add_variables(env)?;
        merged.add_overrides(overrides)?;
        if let Some(list) = bootstrap {
            merged.set(keys::BOOTSTRAP, list, Origin::Flag("-b"));
        }
        merged.require_plaintext()?;
        Ok(Self { bootstrap: merged.bootstrap()? })
    }

    /// Never empty.
    pub fn bootstrap(&self) -> &[Address] {
        &self.bootstrap
    }

    /// The same connection, for `rdkafka`.
    pub fn client_config(&self) -> rdkafka::ClientConfig {
        let servers: Vec<_> = self.bootstrap.iter().map(Address::to_string).collect();
        let mut config = rdkafka::ClientConfig::new();
        config.set(keys::BOOTSTRAP, servers.join(","));
        config
    }
}

/// Where a setting was given.
#[derive(Clone, Debug)]
pub enum Origin {
    Flag(&'static str),
    Variable(String),
    File { path: PathBuf, line: usize },
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => f.write_str(flag),
            Self::Variable(name) => f.write_str(name),
            Self::File { path, line } => write!(f, "{} line {line}", path.display()),
        }
    }
}

/// The last value given for each key. It holds secrets, so it is not `Debug`.
#[derive(Default)]
struct Merged(BTreeMap<String, (String, Origin)>);

impl Merged {
    fn set(&mut self, key: &str, value: &str, origin: Origin) {
        self.0.insert(keys::canonical(key), (value.trim().to_owned(), origin));
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let unreadable = |reason: String| Error::SettingsFile { path: path.to_owned(), reason };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(error.to_string()))?;
        if bytes.len() as u64 > FILE_BYTES_MAX {
            let reason = "it is over 1 MiB; -F takes a file of KEY=VALUE lines";
            return Err(unreadable(reason.to_owned()));
        }
        for line in PropertiesIter::new(bytes.as_slice()) {
            let line = line.map_err(|error| unreadable(error.to_string()))?;
            if let LineContent::KVPair(key, value) = line.content() {
                let (path, line) = (path.to_owned(), line.line_number());
                self.set(key, value, Origin::File { path, line });
            }
        }
        Ok(())
    }

    /// Kubernetes sets variables with our prefix for a service called `hopline-kafka`, so only a
    /// near miss counts as a typo.
    fn add_variables(&mut self, env: impl Iterator<Item = (String, String)>) -> Result<(), Error> {
        for (name, value) in env.filter(|(_, value)| !value.is_empty()) {
            let Some(rest) = name.strip_prefix(VARIABLE_PREFIX) else {
                continue;
            };
            let key = keys::canonical(&rest.replace('_', "."));
            if !keys::is_known(&key) && keys::nearest(&key).is_some() {
                return Err(unknown(key, Origin::Variable(name)));
            }
            self.set(&key, &value, Origin::Variable(name));
        }
        Ok(())
    }

    fn add_overrides(&mut self, overrides: &[String]) -> Result<(), Error> {
        for (pair, position) in overrides.iter().zip(1..) {
            let (key, value) = pair.split_once('=').ok_or(Error::BadOverride { position })?;
            let key = keys::canonical(key);
            if !keys::is_known(&key) {
                return Err(unknown(key, Origin::Flag("-X")));
            }
            self.set(&key, value, Origin::Flag("-X"));
        }
        Ok(())
    }

    /// Kafka's clients ignore TLS and SASL settings under plaintext. We do so only when plaintext
    /// is asked for by name, since otherwise the user may believe that they protect the connection.
    fn require_plaintext(&self) -> Result<(), Error> {
        let (setting, origin) = match self.0.get(keys::SECURITY_PROTOCOL) {
            Some((value, _)) if value.eq_ignore_ascii_case("PLAINTEXT") => return Ok(()),
            Some((value, origin)) => match secure_protocol(value) {
                Some(protocol) => (format!("security.protocol={protocol}"), origin),
                None => ("this value of security.protocol".to_owned(), origin),
            },
            None => {
                let mut given = self.0.iter().filter(|(_, (value, _))| !value.is_empty());
                match given.find(|(key, _)| keys::is_security(key)) {
                    Some((key, (_, origin))) => (key.escape_debug().to_string(), origin),
                    None => return Ok(()),
                }
            }
        };
        let origin = origin.clone();
        Err(Error::Insecure { origin, setting })
    }

    fn bootstrap(&self) -> Result<Vec<Address>, Error> {
        let (list, origin) = self.0.get(keys::BOOTSTRAP).ok_or(Error::NoBootstrap)?;
        let addresses: Vec<_> = list
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|entry| !entry.is_empty())
            .map(|entry| listener_address(entry, origin.clone()))
            .collect::<Result<_, _>>()?;
        if addresses.is_empty() {
            return Err(Error::NoBootstrap);
        }
        Ok(addresses)
    }
}

/// An address, perhaps copied from a broker's `listeners` with the listener's name before it.
fn listener_address(entry: &str, origin: Origin) -> Result<Address, Error> {
    let (listener, address) = entry.split_once("://").unwrap_or(("", entry));
    if let Some(protocol) = secure_protocol(listener) {
        let setting = format!("an address that starts with {protocol}://");
        return Err(Error::Insecure { origin, setting });
    }
    Address::parse(address.trim_end_matches('/')).map_err(|reason| Error::BadAddress { origin, reason })
}

fn secure_protocol(name: &str) -> Option<&'static str> {
    SECURE_PROTOCOLS.into_iter().find(|protocol| protocol.eq_ignore_ascii_case(name))
}

fn unknown(key: String, origin: Origin) -> Error {
    Error::UnknownSetting { suggestion: keys::nearest(&key), origin, key }
}
