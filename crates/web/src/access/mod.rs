//! Who may ask what. A decision is a pure function of the settings, the head of the request and the peer's address.

mod proxy;
mod site;
#[cfg(test)]
mod tests;
mod token;

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, header};
use hopline_runtime::Address;
use hopline_runtime::http::Origin;

pub use proxy::{Network, Proxy};
use site::Site;
pub use token::Token;

pub(crate) const LOGIN_PATH: &str = "/login";

/// What the operator said about access.
#[derive(Default)]
pub struct Access {
    pub viewer: Option<Token>,
    pub operator: Option<Token>,
    pub proxy: Option<Proxy>,
    pub public_url: Option<Origin>,
    /// Lets a listener beyond loopback do without tokens and proxy.
    pub no_auth: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AccessError {
    #[error(
        "{0} can be reached from other machines, and record keys would be open to them; set HOPLINE_VIEWER_TOKEN or \
         --viewer-token-file, name a --trusted-proxy, or pass --no-auth"
    )]
    Unguarded(Address),
    #[error("--no-auth lets everyone in, yet a token or a trusted proxy is set; drop one or the other")]
    Contradictory,
    #[error("the viewer and operator tokens are the same, which would make every viewer an operator; change one")]
    SameTokens,
}

/// An operator may do all that a viewer may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Viewer,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    ForeignHost,
    ForeignOrigin,
    /// A page of another site made the browser ask, as for an image.
    Embedded,
    /// No token, or a wrong one.
    NeedsToken,
    /// There are no tokens, and no trusted proxy named a user.
    NeedsProxy,
    NeedsOperator,
}

impl Access {
    pub(crate) fn check(&self, listen: &Address) -> Result<(), AccessError> {
        match (self.is_open(), self.no_auth) {
            (true, false) if !listen.is_loopback() => Err(AccessError::Unguarded(listen.clone())),
            (false, true) => Err(AccessError::Contradictory),
            _ if self.viewer.is_some() && self.viewer == self.operator => Err(AccessError::SameTokens),
            _ => Ok(()),
        }
    }

    /// The public URL, if it leads other machines to a listener that checks nobody, and the operator has not said so.
    pub fn unguarded_url(&self) -> Option<&Origin> {
        self.public_url.as_ref().filter(|url| self.is_open() && !self.no_auth && !url.is_loopback())
    }

    fn is_open(&self) -> bool {
        !self.has_tokens() && self.proxy.is_none()
    }

    fn has_tokens(&self) -> bool {
        self.tokens().next().is_some()
    }

    fn tokens(&self) -> impl Iterator<Item = (&Token, Role)> {
        let tokens = [(&self.viewer, Role::Viewer), (&self.operator, Role::Operator)];
        tokens.into_iter().filter_map(|(token, role)| Some((token.as_ref()?, role)))
    }
}

/// [`Access`] at one listener.
pub(crate) struct Rules {
    access: Access,
    site: Site,
    /// Has the port in it: browsers share cookies among the ports of a host, and two servers may run on one.
    cookie_name: String,
}

impl Rules {
    pub fn new(access: Access, own: Address) -> Rules {
        let cookie_name = format!("hopline_{}", own.socket.port());
        Rules { site: Site { own, public: access.public_url.clone() }, access, cookie_name }
    }

    pub fn decide(&self, request: &Parts, peer: IpAddr) -> Result<(), Refusal> {
        self.site.admit(&request.headers)?;
        let (path, only_reads) = (request.uri.path(), [Method::GET, Method::HEAD].contains(&request.method));
        if site::is_from_elsewhere(&request.headers) && !(only_reads && site::opens_a_page(&request.headers)) {
            return Err(Refusal::Embedded);
        }
        if (only_reads && path.starts_with("/assets/")) || (path == LOGIN_PATH && self.access.has_tokens()) {
            return Ok(());
        }
        match self.role(&request.headers, peer) {
            None if self.access.has_tokens() => Err(Refusal::NeedsToken),
            None => Err(Refusal::NeedsProxy),
            Some(Role::Viewer) if !only_reads => Err(Refusal::NeedsOperator),
            Some(_) => Ok(()),
        }
    }

    /// Only a trusted proxy knows people by name.
    pub fn user<'h>(&self, headers: &'h HeaderMap, peer: IpAddr) -> &'h str {
        self.access.proxy.as_ref().and_then(|proxy| proxy.user(headers, peer)).unwrap_or("operator")
    }

    /// The `Set-Cookie` value for someone who typed one of the tokens.
    pub fn log_in(&self, typed: &str) -> Option<String> {
        let (token, _) = self.access.tokens().find(|(token, _)| token.is(typed.trim()))?;
        let secure = if self.site.public.as_ref().is_some_and(|url| url.is_https) { "; Secure" } else { "" };
        // Lax, so that a link in an alert opens. Whatever writes is guarded by its Origin too.
        Some(format!("{}={}; Path=/; HttpOnly; SameSite=Lax{secure}", self.cookie_name, token.cookie()))
    }

    /// The highest that any credential gives. A wrong one is passed over: a proxy may add a bearer token of its own.
    fn role(&self, headers: &HeaderMap, peer: IpAddr) -> Option<Role> {
        if self.access.is_open() {
            return Some(Role::Operator);
        }
        let is_shown = |token: &Token| {
            bearer(headers).is_some_and(|shown| token.is(shown))
                || self.cookies(headers).any(|shown| token.has_cookie(shown))
        };
        let by_token = self.access.tokens().filter(|(token, _)| is_shown(token)).map(|(_, role)| role).max();
        by_token.max(self.access.proxy.as_ref().and_then(|proxy| proxy.role(headers, peer)))
    }

    /// As bytes, since another site on this host may have set cookies that are not ASCII.
    fn cookies<'h>(&self, headers: &'h HeaderMap) -> impl Iterator<Item = &'h [u8]> {
        let lines = headers.get_all(header::COOKIE).into_iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs.filter_map(|pair| pair.trim_ascii().strip_prefix(self.cookie_name.as_bytes())?.strip_prefix(b"="))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = only(headers, &header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// None for a header that is repeated: a proxy and this server might not believe the same one.
fn only<'h>(headers: &'h HeaderMap, name: &HeaderName) -> Option<&'h str> {
    let mut values = headers.get_all(name).into_iter();
    str::from_utf8(values.next().filter(|_| values.next().is_none())?.as_bytes()).ok()
}
