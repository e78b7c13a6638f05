//! Who may use a listener.

use std::path::{Path, PathBuf};

use hopline_runtime::http::Origin;
use hopline_web::{Access, HeaderName, Network, Proxy, Token};

use super::secret;

#[derive(clap::Args)]
#[command(next_help_heading = "Access (beyond loopback: a token, a trusted proxy or --no-auth)")]
pub struct AccessArgs {
    /// The address that people use, when it is not the listener's own, as https://hopline.example.com
    #[arg(long, value_name = "URL")]
    pub public_url: Option<Origin>,
    /// A file with the token for reading; wins over HOPLINE_VIEWER_TOKEN
    #[arg(long, value_name = "FILE")]
    viewer_token_file: Option<PathBuf>,
    /// A file with the token for reading and changing; wins over HOPLINE_OPERATOR_TOKEN
    #[arg(long, value_name = "FILE")]
    operator_token_file: Option<PathBuf>,
    /// Addresses of a proxy that logs users in, and names them in a header
    #[arg(long, value_name = "IP|CIDR,…", value_delimiter = ',')]
    trusted_proxy: Vec<Network>,
    /// The header in which the proxy names the user
    #[arg(long, value_name = "NAME", default_value = "X-Forwarded-User", requires = "trusted_proxy")]
    proxy_user_header: HeaderName,
    /// Users of the proxy who are operators; the rest are viewers
    #[arg(long, value_name = "USER,…", value_delimiter = ',', requires = "trusted_proxy")]
    proxy_operator: Vec<String>,
    /// Let in anyone who can reach the listener, as an operator
    #[arg(long)]
    no_auth: bool,
}

impl AccessArgs {
    pub fn access(&self) -> anyhow::Result<Access> {
        Ok(Access {
            viewer: token(self.viewer_token_file.as_deref(), "--viewer-token-file", "HOPLINE_VIEWER_TOKEN")?,
            operator: token(self.operator_token_file.as_deref(), "--operator-token-file", "HOPLINE_OPERATOR_TOKEN")?,
            proxy: (!self.trusted_proxy.is_empty()).then(|| Proxy {
                networks: self.trusted_proxy.clone(),
                user_header: self.proxy_user_header.clone(),
                operators: self.proxy_operator.clone(),
            }),
            public_url: self.public_url.clone(),
            no_auth: self.no_auth,
        })
    }
}

fn token(file: Option<&Path>, flag: &str, variable: &str) -> anyhow::Result<Option<Token>> {
    secret::read(file, flag, variable, str::parse)
}
