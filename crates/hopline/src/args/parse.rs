//! Values that flags of several commands take.

use anyhow::anyhow;
use hopline_runtime::{Endpoint, values};

/// Not by clap, which would quote a URL with a secret in it.
pub fn endpoint(url: &str, flag: &str) -> anyhow::Result<Endpoint> {
    url.parse().map_err(|why| anyhow!("{flag}: {why}"))
}

/// Boxed, since clap takes a `Vec` for a repeated flag.
pub fn hex_key(text: &str) -> Result<Box<[u8]>, &'static str> {
    values::hex(text).map(Box::from)
}
