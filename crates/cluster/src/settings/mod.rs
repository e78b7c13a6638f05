//! Connection settings, from the flags, variables and files that users have for other Kafka tools.

mod address;
mod jaas;
mod keys;
mod merged;
mod properties;
mod providers;
mod sasl;
mod security;
mod stores;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt;
use std::path::{Path, PathBuf};

pub use address::Address;
use merged::{Given, Merged};
pub use security::{Algorithms, Login, Purpose, ScramHash, Security, Shown, Tls, TokenSource};

use crate::Error;

const SECURE_PROTOCOLS: [&str; 3] = ["SSL", "SASL_SSL", "SASL_PLAINTEXT"];

/// How to reach a cluster.
#[derive(Clone, Debug)]
pub struct Settings {
    bootstrap: Vec<Address>,
    security: Security,
    login_doubt: Option<String>,
    shown: Vec<Shown>,
    warnings: Vec<String>,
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
            merged.set(keys::BOOTSTRAP, list, Origin::Flag("-b"), None);
        }
        let (mut security, mut login_doubt) = (Security::default(), None);
        let protocol = protocol(&merged)?;
        if let Some((name, given)) = &protocol {
            if name.starts_with("SASL") {
                let (login, doubt) = sasl::read(&merged, given)?;
                (security.login, login_doubt) = (Some(login), doubt);
            }
            if name.ends_with("SSL") {
                security.tls = Some(tls::read(&merged)?);
            }
        }
        let bootstrap = addresses(&merged, &security)?;
        Ok(Self { bootstrap, security, login_doubt, shown: merged.shown(), warnings: merged.warnings.take() })
    }

    /// Never empty.
    pub fn bootstrap(&self) -> &[Address] {
        &self.bootstrap
    }

    pub fn security(&self) -> &Security {
        &self.security
    }

    /// The setting to change, as the user wrote it and with its origin, or else as their dialect calls it.
    pub fn dialect_name(&self, purpose: Purpose) -> String {
        let (names, java, librdkafka) = keys::names(purpose, matches!(self.security.login, Some(Login::OAuth { .. })));
        let used = names.iter().rev().filter_map(|name| self.shown.iter().find(|s| s.used && s.key == *name));
        match used.max_by_key(|shown| shown.origin.strength()) {
            Some(shown) => format!("{} ({})", shown.key, shown.origin),
            None if keys::is_java(self.shown.iter().map(|shown| shown.key.clone())) => java.to_owned(),
            None => librdkafka.to_owned(),
        }
    }

    /// How the credentials may have been meant otherwise than they were read. For when a login is refused.
    pub fn login_doubt(&self) -> Option<&str> {
        self.login_doubt.as_deref()
    }

    /// What Kafka's tools accept in silence, but the user may not have meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every setting that was given, from the weakest to the strongest.
    pub fn shown(&self) -> &[Shown] {
        &self.shown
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

impl Origin {
    fn strength(&self) -> u8 {
        match self {
            Self::File { .. } => 0,
            Self::Variable(_) => 1,
            Self::Flag(_) => 2,
        }
    }
}

/// None for plaintext. Kafka's clients ignore TLS and SASL settings under plaintext. We do so only when
/// it is asked for by name, since otherwise the user may believe that they protect the connection.
fn protocol(merged: &Merged) -> Result<Option<(&'static str, Given)>, Error> {
    match merged.get(&[keys::SECURITY_PROTOCOL])? {
        Some(given) if given.value.eq_ignore_ascii_case("PLAINTEXT") => Ok(None),
        Some(given) => match secure_protocol(&given.value) {
            Some(name) => Ok(Some((name, given))),
            None => Err(given.error("must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")),
        },
        None => match merged.in_force().find(|given| keys::is_security(&given.key)) {
            Some(given) => Err(given.error(
                "has no effect without security.protocol; set that to SSL, SASL_SSL or SASL_PLAINTEXT, \
                 or to PLAINTEXT to connect unprotected",
            )),
            None => Ok(None),
        },
    }
}

fn addresses(merged: &Merged, security: &Security) -> Result<Vec<Address>, Error> {
    let given = merged.get(&[keys::BOOTSTRAP])?.ok_or(Error::NoBootstrap)?;
    let entries = given.value.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty());
    let addresses: Vec<_> = entries.map(|entry| listener_address(entry, &given, security)).collect::<Result<_, _>>()?;
    if addresses.is_empty() {
        return Err(Error::NoBootstrap);
    }
    Ok(addresses)
}

/// An address, perhaps copied from a broker's `listeners` with the listener's name before it.
fn listener_address(entry: &str, given: &Given, security: &Security) -> Result<Address, Error> {
    let (listener, address) = entry.split_once("://").unwrap_or(("", entry));
    if let Some(name) = secure_protocol(listener)
        && ((name.ends_with("SSL") && security.tls.is_none()) || security.protocol() == "PLAINTEXT")
    {
        let actual = security.protocol();
        return Err(given.error(format!("has {name}:// but the protocol is {actual}; set security.protocol={name}")));
    }
    if address.contains('=') {
        return Err(given.error("runs into another setting; put each on a line of its own, with no backslash between"));
    }
    let origin = given.origin.clone();
    Address::parse(address.trim_end_matches('/')).map_err(|reason| Error::BadAddress { origin, reason })
}

fn secure_protocol(name: &str) -> Option<&'static str> {
    SECURE_PROTOCOLS.into_iter().find(|protocol| protocol.eq_ignore_ascii_case(name))
}
