//! The names that this server goes by. Refusing the rest keeps a page on another site from reaching it through the
//! user's browser, even when that site's name is made to resolve to this address.

use axum::http::{HeaderMap, header};
use hopline_runtime::Address;
use hopline_runtime::http::Origin;

use super::{Refusal, only};

pub struct Site {
    pub own: Address,
    pub public: Option<Origin>,
}

impl Site {
    pub fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = only(headers, &header::HOST).ok_or(Refusal::ForeignHost)?;
        let under = |scheme: &str| format!("{scheme}://{host}").parse::<Origin>().ok();
        let own = under("http").filter(|host| self.is_own(host));
        let is_public =
            |public: &Origin| under(if public.is_https { "https" } else { "http" }).as_ref() == Some(public);
        if own.is_none() && !self.public.as_ref().is_some_and(is_public) {
            return Err(Refusal::ForeignHost);
        }
        if !headers.contains_key(header::ORIGIN) {
            return Ok(());
        }
        // Compared with this request's own Host: under a wildcard bind, `is_own` would take any machine's address.
        let origin = only(headers, &header::ORIGIN).and_then(|origin| origin.parse::<Origin>().ok());
        if origin.is_some() && (origin == own || origin == self.public) { Ok(()) } else { Err(Refusal::ForeignOrigin) }
    }

    fn is_own(&self, host: &Origin) -> bool {
        let bound = self.own.socket.ip().to_canonical();
        let is_named = host.host.eq_ignore_ascii_case(&self.own.host);
        // Behind NAT, as in a container, a wildcard listener is reached by addresses that it cannot know.
        let is_addressed = host.ip().is_some_and(|ip| ip == bound || bound.is_unspecified());
        let is_local = host.is_loopback() && (bound.is_loopback() || bound.is_unspecified());
        host.port == self.own.socket.port() && (is_named || is_addressed || is_local)
    }
}

/// Browsers send no `Origin` for an image or a frame, but do say this. `same-site` is another port or subdomain.
pub fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    headers.get_all("sec-fetch-site").iter().any(|site| site == "cross-site" || site == "same-site")
}

/// As when a link is followed; a frame has another destination.
pub fn opens_a_page(headers: &HeaderMap) -> bool {
    let says = |name, value| headers.get(name).is_some_and(|said| said == value);
    says("sec-fetch-mode", "navigate") && says("sec-fetch-dest", "document")
}
