//! Asks a running `hopline serve`.

use std::env;

use anyhow::{anyhow, bail};
use hopline_journey::Wanted;
use hopline_runtime::http::{self, Origin};
use hopline_web::{Journeys, Token};
use serde::Deserialize;

const TOKEN_VARIABLE: &str = "HOPLINE_TOKEN";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refusal {
    error: String,
}

pub fn find(server: &Origin, wanted: &Wanted) -> anyhow::Result<Journeys> {
    let text = env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty());
    let text = text.as_ref().map(|text| text.to_string_lossy());
    let token = text.as_deref().map(Token::trimmed).transpose().map_err(|why| anyhow!("in {TOKEN_VARIABLE}: {why}"))?;
    let tls = if server.is_https { " behind TLS (SSL_CERT_FILE names a private authority)" } else { "" };
    let answer = http::get(server, &Journeys::request(wanted), token)
        .map_err(|error| anyhow!("{error}; check --server, and that `hopline serve` runs there{tls}"))?;
    match (answer.status, serde_json::from_slice(&answer.body)) {
        (401, _) if token.is_none() => bail!("{server} needs a token; put it in {TOKEN_VARIABLE}"),
        (401, _) => bail!("{server} refused the token in {TOKEN_VARIABLE}; use its viewer or operator token"),
        (300..400, _) => {
            bail!("{server} answered with a redirect, as to a login or to https; give --server the final URL")
        }
        (400.., Ok(Refusal { error })) => bail!("{server} answered: {error}"),
        (status, _) => serde_json::from_slice(&answer.body).map_err(|_| {
            anyhow!(
                "{server} does not answer as this version of hopline does (HTTP {status}); give --server the address \
                 that `hopline serve` listens on"
            )
        }),
    }
}
