use std::path::PathBuf;

use hopline_registry::Server;
use hopline_runtime::Address;
use tracing::{info, warn};

use crate::{Exit, daemon};

/// Run a small schema registry, for trials and tests; never for production
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline registry --data-dir /tmp/registry")]
pub struct Args {
    /// Where the data is kept
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The address to listen on; there is no TLS and no login
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8081")]
    listen: Address,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        daemon::run(async |stop| {
            let server = Server::start(&self.data_dir, &self.listen).await?;
            if !server.address.is_loopback() {
                warn!("anyone who can reach {} can change and delete every schema", server.address);
            }
            info!("listening on {}", server.address);
            stop.asked().await;
            Ok(())
        })
    }
}
