//! The pages, the JSON API and the metrics of `hopline serve`. Internal to hopline: its interface may change with any
//! release. The HTTP API itself is public.
//!
//! `server` takes requests, `guard` puts each request to the rules in `access`, and `api`, `metrics` and `pages`
//! answer it from the monitor's latest view.

mod access;
mod api;
mod app;
mod failure;
mod guard;
mod metrics;
mod pages;
mod server;

pub use access::{Access, AccessError, Network, Proxy, Token};
pub use api::Journeys;
pub(crate) use app::App;
pub use app::{Extras, Panel};
pub use axum::http::HeaderName;
pub(crate) use failure::Failure;
pub use server::{Server, StartError};

/// For a [`Panel`] that looks like the pages, and links to them.
pub mod parts {
    pub use crate::guard::way_back;
    pub use crate::pages::address::{journey_link, stuck_link};
    pub use crate::pages::parts::{Tone, badge, reason_badge};
    pub use crate::pages::words::sentence;
}
