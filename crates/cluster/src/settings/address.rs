use std::fmt;
use std::net::Ipv6Addr;

const DEFAULT_PORT: u16 = 9092;

/// A broker's host and port, not yet resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `host`, `host:port`, `[v6]`, `[v6]:port` or a bare IPv6 address.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("an address cannot hold a user name or password".to_owned());
        }
        let is_v6 = |host: &str| {
            let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
            without_zone.parse::<Ipv6Addr>().is_ok()
        };
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !is_v6(text) && !text.ends_with(']') => (host, Some(port)),
            _ => (text, None),
        };
        let bracketed = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
        let host = bracketed.unwrap_or(host);
        let is_name = |c: char| c.is_alphanumeric() || "-._".contains(c);
        if host.is_empty() || !(is_v6(host) || host.chars().all(is_name)) {
            return Err(format!("{text:?} has no valid host"));
        }
        let port = match port.map(str::parse) {
            None => DEFAULT_PORT,
            Some(Ok(port @ 1..)) => port,
            Some(_) => return Err(format!("the port in {text:?} is not from 1 to 65535")),
        };
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.escape_debug();
        if self.host.contains(':') { write!(f, "[{host}]:{}", self.port) } else { write!(f, "{host}:{}", self.port) }
    }
}
