//! The users file: a table for each principal.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use hopline_cluster::Login;
use hopline_runtime::Secret;
use hopline_runtime::files::read_text;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::mechanism::Mechanism;
use super::options::Mode;
use super::quoted;
use super::watched::{FILE_INTERVAL, Watched};

#[derive(Default)]
pub struct Users(HashMap<String, User>);

pub struct User {
    /// None for one that shows a certificate or a token.
    pub password: Option<Secret>,
    pub broker: Option<Login>,
    pub tenant: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    password: Option<String>,
    broker: Option<BrokerEntry>,
    tenant: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BrokerEntry {
    mechanism: Mechanism,
    user: Option<String>,
    password: String,
}

impl Users {
    pub fn watch(path: &Path, mode: Mode) -> anyhow::Result<Watched<Self>> {
        let (name, path) = (format!("the users file {}", path.display()), path.to_owned());
        let read = move || read_text(&path).map_err(anyhow::Error::msg);
        Watched::start(name, FILE_INTERVAL, read, move |text| Self::parse(text, mode))
    }

    fn parse(text: &str, mode: Mode) -> anyhow::Result<Self> {
        let entries: HashMap<String, Entry> = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            // This kind of message quotes the value, which may be a password.
            let cause = match error.message() {
                cause if cause.starts_with("invalid type") => "expected a [table] for each user, with values in quotes",
                cause => cause,
            };
            anyhow!("line {}: {cause}", before.split('\n').count())
        })?;
        // An editor may empty a file before it writes it.
        ensure!(!entries.is_empty(), "it lists nobody; add a [table] for each user");
        let users = entries.into_iter().map(|(name, entry)| match User::new(&name, entry, mode) {
            Ok(user) => Ok((name, user)),
            Err(error) => Err(anyhow!("the user {} {error}", quoted(&name))),
        });
        users.collect::<Result<_, _>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&User> {
        self.0.get(name)
    }

    pub fn password(&self, name: &str) -> Option<&str> {
        Some(self.get(name)?.password.as_ref()?.expose())
    }

    /// Digests are compared, so that the time taken does not tell the password's length.
    pub fn has_password(&self, name: &str, given: &str) -> bool {
        let known = self.password(name);
        let [ours, theirs] = [known.unwrap_or_default(), given].map(|text| digest(&SHA256, text.as_bytes()));
        bool::from(ours.as_ref().ct_eq(theirs.as_ref())) && known.is_some()
    }
}

impl User {
    fn new(name: &str, entry: Entry, mode: Mode) -> anyhow::Result<Self> {
        ensure!(entry.password.as_deref() != Some(""), "has an empty `password`; give one, or remove the line");
        match (mode == Mode::Mapped, entry.broker.is_some()) {
            (true, false) => bail!("needs `broker`, with the mechanism and password of its login there"),
            (false, true) => bail!("has `broker`, which only identity = \"mapped\" uses"),
            _ => {}
        }
        if let Some(tenant) = &entry.tenant {
            ensure!(mode == Mode::KopProxy, "has `tenant`, which only identity = \"kop-proxy\" uses");
            ensure!(!tenant.is_empty() && !tenant.contains(['/', '\0']), "needs a `tenant` alone, with no namespace");
        }
        let broker = entry.broker.map(|broker| {
            let (user, password) = (broker.user.unwrap_or_else(|| name.to_owned()), broker.password.into());
            match broker.mechanism {
                Mechanism::Plain => Ok(Login::Plain { user, password }),
                Mechanism::Scram(hash) => Ok(Login::Scram { hash, user, password }),
                Mechanism::Bearer => bail!("needs PLAIN or SCRAM in `broker`; tokens can only be replayed"),
            }
        });
        Ok(Self { password: entry.password.map(Secret::from), broker: broker.transpose()?, tenant: entry.tenant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_password_passes() {
        let users = Users::parse("[ann]\r\npassword = 'a'\r\n\r\n[\"CN=bob\"]\r\n", Mode::Shared).unwrap();
        assert!(users.has_password("ann", "a"));
        for (name, password) in [("ann", "A"), ("Ann", "a"), ("ann", ""), ("CN=bob", ""), ("eve", "")] {
            assert!(!users.has_password(name, password), "{name} {password}");
        }
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        for (text, mode, said) in [
            ("[a]\npassword = 7531", Mode::Shared, "line 2: expected a [table]"),
            ("a = '7531'", Mode::Shared, "line 1: expected a [table]"),
            ("[a]\npassword = x7531", Mode::Shared, "line 2"),
            ("[a]\npasword = '7531'", Mode::Shared, "unknown field `pasword`"),
            ("[a]\npassword = ''", Mode::Shared, "empty"),
            ("", Mode::Shared, "nobody"),
            ("[a]\npassword = '7531'", Mode::Mapped, "\"a\" needs `broker`"),
            ("[a]\nbroker = { mechanism = 'plain', password = '7531' }", Mode::Shared, "only identity"),
            ("[a]\ntenant = 'shop/eu'", Mode::KopProxy, "no namespace"),
        ] {
            let error = Users::parse(text, mode).err().unwrap().to_string();
            assert!(error.contains(said) && !error.contains("7531"), "{error}");
        }
    }
}
