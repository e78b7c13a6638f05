//! The wiring of the commands that serve pages.

use hopline_monitor::{Config, Follower, Monitor};
use hopline_runtime::Address;
use hopline_web::{Extras, Server};
use tracing::{info, warn};

use crate::args::AccessArgs;

pub const LISTEN: &str = "127.0.0.1:8642";

/// Warns of a door that is left open.
pub async fn bind(listen: &Address, metrics_listen: Option<&Address>, access: &AccessArgs) -> anyhow::Result<Server> {
    let access = access.access()?;
    let is_exposed = access.no_auth && !listen.is_loopback();
    let unguarded_url = access.unguarded_url().cloned();
    let server = Server::bind(listen, metrics_listen, access).await?;
    if is_exposed {
        warn!("--no-auth: anyone who can reach {} sees every key", server.address());
    }
    if let Some(url) = unguarded_url {
        warn!(
            "anyone who can reach {url} sees everything, record keys too, unless the proxy there checks them; \
             set a token or a --trusted-proxy, or pass --no-auth if this is meant"
        );
    }
    if let Some(address) = server.metrics_address() {
        info!("metrics and probes are on {address}");
    }
    Ok(server)
}

/// Takes a first look at the cluster, and opens the pages. The follower keeps them up to date.
pub async fn open(server: &Server, config: Config, extras: impl FnOnce(Monitor) -> Extras) -> anyhow::Result<Follower> {
    let (monitor, follower) = hopline_monitor::start(config).await?;
    server.open(monitor.clone(), extras(monitor));
    info!("listening on {}", server.address());
    Ok(follower)
}
