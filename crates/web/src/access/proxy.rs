//! A proxy that logs users in, and names them in a header.

use std::net::IpAddr;
use std::str::FromStr;

use axum::http::{HeaderMap, HeaderName};
use ipnet::IpNet;

use super::{Role, only};

pub struct Proxy {
    pub networks: Vec<Network>,
    pub user_header: HeaderName,
    /// Every other user is a viewer.
    pub operators: Vec<String>,
}

/// An address, or a CIDR block.
#[derive(Clone, Copy, Debug)]
pub struct Network(IpNet);

impl Proxy {
    pub(super) fn user<'h>(&self, headers: &'h HeaderMap, peer: IpAddr) -> Option<&'h str> {
        let is_trusted = self.networks.iter().any(|network| network.0.contains(&peer.to_canonical()));
        only(headers, &self.user_header).filter(|user| is_trusted && !user.is_empty())
    }

    pub(super) fn role(&self, headers: &HeaderMap, peer: IpAddr) -> Option<Role> {
        let user = self.user(headers, peer)?;
        Some(if self.operators.iter().any(|operator| operator.trim() == user) { Role::Operator } else { Role::Viewer })
    }
}

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Network, Self::Err> {
        let text = text.trim();
        match text.parse::<IpNet>().or_else(|_| text.parse().map(|ip: IpAddr| ip.to_canonical().into())) {
            Ok(network) if network.prefix_len() > 0 => Ok(Network(network)),
            Ok(_) => Err("this would let anyone name any user; give the proxy's own addresses"),
            Err(_) => Err("expected an IP address or a CIDR block, such as 10.0.0.7 or 10.0.0.0/24"),
        }
    }
}
