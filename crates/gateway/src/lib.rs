//! A whole Kafka cluster behind one address. Internal to hopline: its interface may change with any release.
//!
//! `server` gives each connection a `session`, which puts every request to `auth` and then to its handler in `api`.
//! Handlers reach the brokers through that connection's `client`, by the `routes`, and answer in the `view`.

mod api;
pub mod auth;
mod client;
mod config;
mod error;
mod frame;
mod lookup;
mod metrics;
mod offer;
mod rights;
mod routes;
mod server;
mod session;
mod shared;
pub mod trace;
mod view;

pub use config::Config;
pub use rights::rights;
pub use server::run;
pub use view::{Advertised, ViewKind};
