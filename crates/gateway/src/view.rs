//! How the cluster is shown to clients. Requests are routed by their content in either view.

use std::net::IpAddr;
use std::str::FromStr;

use hopline_cluster::Address;
use serde::Deserialize;

/// The one node of the single view.
pub const NODE: i32 = 0;
const ID: &str = "{id}";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum ViewKind {
    /// One node leads and coordinates everything.
    #[default]
    Single,
    /// The real broker ids, all at the gateway's address.
    Mirror,
}

impl FromStr for ViewKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ViewKind, &'static str> {
        match text.trim().to_lowercase().as_str() {
            "single" => Ok(ViewKind::Single),
            "mirror" => Ok(ViewKind::Mirror),
            _ => Err("expected single or mirror"),
        }
    }
}

/// The address that clients are given. Its host may hold `{id}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Advertised {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Advertised {
    pub(crate) fn is(&self, address: &Address) -> bool {
        self.port == address.port && self.host.eq_ignore_ascii_case(&address.host)
    }
}

impl FromStr for Advertised {
    type Err = String;

    fn from_str(text: &str) -> Result<Advertised, String> {
        let text = text.trim();
        let Address { host, port } = Address::parse(&text.replacen(ID, "0", 1))?;
        if host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified()) {
            return Err(format!("clients cannot connect to {host}; give a name or address of this machine"));
        }
        match text.split(':').next().filter(|template| template.contains(ID)) {
            Some(template) => Ok(Advertised { host: template.to_owned(), port }),
            None if text.contains(ID) => Err(format!("{ID} can only be part of a host name, as in b{ID}.example:9092")),
            None => Ok(Advertised { host, port }),
        }
    }
}

macro_rules! from_text {
    ($($kind:ty),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = <$kind as FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )*};
}
from_text!(ViewKind, Advertised);

#[derive(Clone, Debug)]
pub struct View {
    kind: ViewKind,
    advertised: Advertised,
}

impl View {
    pub fn new(kind: ViewKind, advertised: Advertised) -> View {
        View { kind, advertised }
    }

    pub fn is_mirror(&self) -> bool {
        self.kind == ViewKind::Mirror
    }

    /// The id that is shown for a broker's. "None" stays negative.
    pub fn node(&self, real: i32) -> i32 {
        if self.is_mirror() || real < 0 { real } else { NODE }
    }

    /// librdkafka before 2.10 merges nodes whose host and port are equal, and then leaves partitions unread. So without
    /// a template each id has its own spelling, in which the id's bits say which letters are capitals.
    pub fn host(&self, shown_id: i32) -> String {
        let host = &self.advertised.host;
        if host.contains(ID) {
            return host.replace(ID, &shown_id.to_string());
        }
        if !self.is_mirror() || self.is_numeric() {
            return host.clone();
        }
        let mut bits = (0..i32::BITS).map(|bit| shown_id >> bit & 1 == 1);
        let spell = |c: char| match c.is_ascii_alphabetic() && bits.next() == Some(true) {
            true => c.to_ascii_uppercase(),
            false => c.to_ascii_lowercase(),
        };
        host.chars().map(spell).collect()
    }

    pub fn port(&self) -> i32 {
        self.advertised.port.into()
    }

    /// An IP address has one spelling.
    pub fn is_numeric(&self) -> bool {
        self.advertised.host.parse::<IpAddr>().is_ok()
    }

    /// The broker that a client believes it has dialled, from the server name of its TLS handshake.
    pub fn broker_named(&self, server_name: &str) -> Option<i32> {
        let (template, name) = (self.advertised.host.to_lowercase(), server_name.to_lowercase());
        let (before, after) = template.split_once(ID).filter(|_| self.is_mirror())?;
        name.strip_prefix(before)?.strip_suffix(after)?.parse().ok().filter(|id| *id >= 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(kind: ViewKind, advertised: &str) -> View {
        View::new(kind, advertised.parse().unwrap())
    }

    #[test]
    fn each_id_of_the_mirror_has_its_own_host_string() {
        let hosts = |advertised| [0, 1, 2, 7].map(|id| view(ViewKind::Mirror, advertised).host(id));
        assert_eq!(hosts("A-b.cd:1"), ["a-b.cd", "A-b.cd", "a-B.cd", "A-B.Cd"]);
        assert_eq!(hosts("b{id}.k:1"), ["b0.k", "b1.k", "b2.k", "b7.k"]);
        assert_eq!(hosts("[fe80::a]:1"), ["fe80::a"; 4]);
        assert_eq!(view(ViewKind::Single, "Kafka:1").host(NODE), "Kafka");
    }

    #[test]
    fn a_server_name_tells_the_broker_only_by_a_template() {
        let names = ["B12.k", "b.k", "b-1.k", "b1.other"];
        assert_eq!(
            names.map(|name| view(ViewKind::Mirror, "b{id}.k:1").broker_named(name)),
            [Some(12), None, None, None]
        );
        assert_eq!(view(ViewKind::Single, "b{id}.k:1").broker_named("b0.k"), None);
    }

    #[test]
    fn an_address_that_no_client_could_dial_is_refused() {
        for text in ["", "0.0.0.0:9092", "[::]:9092", "k:0", "k:909{id}", "b{ID}.k:1", "{id}.{id}:1", "http://k:1"] {
            assert!(text.parse::<Advertised>().is_err(), "{text}");
        }
    }
}
