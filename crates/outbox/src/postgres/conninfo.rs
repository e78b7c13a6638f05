//! Where Postgres is, from a URL, `key=value` pairs and the `PG*` variables, as libpq reads them.
//!
//! Invariant: no error quotes the text, any part of which may be a password that was not escaped.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use hopline_runtime::Secret;
use hopline_runtime::text::closest;
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

/// Each with its variable.
const KEYS: [(&str, &str); 18] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("pooler", ""),
    ("gssencmode", "PGGSSENCMODE"),
];
/// The relay decides these itself.
const PASSED_OVER: [&str; 12] = [
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "target_session_attrs",
    "tcp_user_timeout",
];
/// Of libpq, and not honoured. To pass over one could reach another server, or be less safe than was asked for.
const REFUSED: [(&str, &str); 4] =
    [("service", "PGSERVICE"), ("sslcrl", "PGSSLCRL"), ("sslcrldir", "PGSSLCRLDIR"), ("require_auth", "PGREQUIREAUTH")];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A name, an address, or the folder of a socket.
    pub name: String,
    /// What to dial in place of the name.
    pub address: Option<String>,
    pub port: u16,
}

#[derive(Clone, Debug)]
pub struct Conninfo {
    pub hosts: Vec<Host>,
    pub database: String,
    pub user: String,
    pub password: Option<Secret>,
    pub passfile: Option<PathBuf>,
    pub options: Option<String>,
    pub application: String,
    pub connect_timeout: Duration,
    /// `None` if it is only preferred.
    pub binds_channel: Option<bool>,
    /// A pooler is known to give each connection a session of its own.
    pub has_session_pooler: bool,
    pub ssl_mode: SslMode,
    pub root_certificate: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub key_password: Option<Secret>,
}

type Pairs = BTreeMap<String, String>;

impl Conninfo {
    pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Conninfo> {
        Conninfo::read(text, &variable).map_err(|why| Error::setup(format!("in the Postgres settings: {why}")))
    }

    fn read(text: &str, variable: &impl Fn(&str) -> Option<String>) -> Result<Conninfo, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let url = text.split_once("://").filter(|(scheme, _)| !scheme.contains(['=', ' ']));
        let mut given = match url.map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
            Some((scheme, rest)) if ["postgres", "postgresql", "jdbc:postgresql"].contains(&&*scheme) => {
                from_url(rest)?
            }
            Some(_) => return Err("a URL begins postgres://".to_owned()),
            None => from_pairs(text)?,
        };
        for (key, name) in KEYS.iter().chain(&REFUSED) {
            let value = given.remove(*key).filter(|value| !value.is_empty()).or_else(|| variable(name));
            given.extend(value.filter(|value| !value.is_empty()).map(|value| (key.to_string(), value)));
        }
        if let Some((key, name)) = REFUSED.iter().find(|(key, _)| given.contains_key(*key)) {
            return Err(format!("{key} ({name}) is not supported; leave it out, and give the settings themselves"));
        }
        let known = || KEYS.iter().map(|(key, _)| *key).chain(PASSED_OVER);
        if let Some(unknown) = given.keys().find(|key| known().all(|known| known != *key)) {
            return Err(match closest(unknown, known()) {
                Some(known) => format!("a setting is not known; did you mean {known}?"),
                None => format!("a setting is not known; there are {}", KEYS.map(|(key, _)| key).join(", ")),
            });
        }
        if given.get("gssencmode").is_some_and(|mode| mode == "require") {
            return Err("gssencmode=require is not supported; use sslmode".to_owned());
        }

        let mut take = |key: &str| given.remove(key);
        let home = variable("HOME").map(PathBuf::from);
        let at_home = |name: &str| home.as_ref().map(|home| home.join(name)).filter(|path| path.exists());
        let root_certificate = take("sslrootcert").map(PathBuf::from).or_else(|| at_home(".postgresql/root.crt"));
        let has_system_roots = root_certificate.as_ref().is_some_and(|path| path.as_os_str() == "system");
        let user = take("user").or_else(|| whoami::username().ok()).ok_or("no user is given; set user or PGUSER")?;
        let seconds = take("connect_timeout").map_or(Ok(0), |text| text.parse());
        Ok(Conninfo {
            hosts: hosts(take("host"), take("hostaddr"), take("port"))?,
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: take("password").map(Secret::new),
            passfile: take("passfile").map(PathBuf::from).or_else(|| at_home(".pgpass")),
            options: take("options"),
            application: take("application_name").unwrap_or_else(|| "hopline-outbox".to_owned()),
            connect_timeout: match seconds.map_err(|_| "connect_timeout is a number of seconds")? {
                0 => Duration::from_secs(10),
                seconds => Duration::from_secs(seconds),
            },
            binds_channel: match take("channel_binding").map(|word| word.to_lowercase()).as_deref() {
                None | Some("prefer") => None,
                Some(word @ ("disable" | "require")) => Some(word == "require"),
                Some(_) => return Err("channel_binding is disable, prefer or require".to_owned()),
            },
            has_session_pooler: take("pooler").is_some_and(|mode| mode.eq_ignore_ascii_case("session")),
            ssl_mode: match take("sslmode").map(|word| word.to_lowercase()).as_deref() {
                None | Some("require" | "verify-ca") if has_system_roots => SslMode::VerifyFull,
                Some("disable") => SslMode::Disable,
                None | Some("allow" | "prefer") => SslMode::Prefer,
                Some("require") => SslMode::Require,
                Some("verify-ca") => SslMode::VerifyCa,
                Some("verify-full") => SslMode::VerifyFull,
                Some(_) => {
                    return Err("sslmode is disable, allow, prefer, require, verify-ca or verify-full".to_owned());
                }
            },
            root_certificate: root_certificate.filter(|_| !has_system_roots),
            certificate: take("sslcert").map(PathBuf::from).or_else(|| at_home(".postgresql/postgresql.crt")),
            key: take("sslkey").map(PathBuf::from).or_else(|| at_home(".postgresql/postgresql.key")),
            key_password: take("sslpassword").map(Secret::new),
        })
    }
}

fn from_url(rest: &str) -> Result<Pairs, String> {
    let decode = |text: &str| {
        percent_decode_str(text)
            .decode_utf8()
            .map(String::from)
            .map_err(|_| "the URL's escapes are not UTF-8".to_owned())
    };
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    if path.contains('@') || query.split('=').next().is_some_and(|key| key.contains('@')) {
        return Err("the URL has an @ after its host; in a password, write / as %2F and ? as %3F".to_owned());
    }
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers
        .split(',')
        .map(|server| match server.strip_prefix('[').and_then(|server| server.split_once(']')) {
            Some((address, port)) => (address, port.trim_start_matches(':')),
            None => server.split_once(':').unwrap_or((server, "")),
        })
        .unzip();
    let (hosts, ports) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports)];
    let parts = parts.into_iter().chain([("dbname", path.trim_start_matches('/'))]).map(Some);
    let parameters = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let pairs = parts.chain(parameters).map(|pair| match pair.ok_or("a parameter of the URL has no =")? {
        ("ssl", "true") => Ok(("sslmode".to_owned(), "verify-full".to_owned())),
        (key, value) => Ok((key.to_lowercase(), decode(value)?)),
    });
    pairs.collect()
}

fn from_pairs(mut text: &str) -> Result<Pairs, String> {
    let mut pairs = Pairs::new();
    while !text.is_empty() {
        let (key, rest) = text.split_once('=').filter(|(key, _)| !key.trim_end().contains(char::is_whitespace)).ok_or(
            "expected postgres://USER@HOST/DATABASE, or pairs such as host=HOST dbname=DATABASE, with values that have \
             spaces in single quotes",
        )?;
        let quoted = rest.trim_start().strip_prefix('\'');
        let (mut value, mut characters) = (String::new(), quoted.unwrap_or(rest.trim_start()).chars());
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if quoted.is_some() => break,
                None if quoted.is_some() => return Err("a quote is not closed".to_owned()),
                Some(character) if quoted.is_some() || !character.is_whitespace() => value.push(character),
                _ => break,
            }
        }
        pairs.insert(key.trim_end().to_lowercase(), value);
        text = characters.as_str().trim_start();
    }
    Ok(pairs)
}

fn hosts(names: Option<String>, addresses: Option<String>, ports: Option<String>) -> Result<Vec<Host>, String> {
    let list =
        |text: Option<String>| Vec::from_iter(text.unwrap_or_default().split(',').map(|part| part.trim().to_owned()));
    let (names, addresses, ports) = (list(names), list(addresses), list(ports));
    let count = names.len().max(addresses.len());
    if ![1, count].contains(&ports.len()) {
        return Err("give one port, or one for each host".to_owned());
    }
    let host = |index: usize| {
        let [name, address] = [&names, &addresses].map(|list| list.get(index).filter(|text| !text.is_empty()).cloned());
        let port = match &*ports[index % ports.len()] {
            "" => 5432,
            port => port.parse().map_err(|_| "a port is not a number up to 65535".to_owned())?,
        };
        Ok(Host { name: name.or(address.clone()).unwrap_or_else(|| "localhost".to_owned()), address, port })
    };
    (0..count).map(host).collect()
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Host { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}
