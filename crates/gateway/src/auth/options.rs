//! The table `[gateway.security]`. It holds no secret, only the names of files that do.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use hopline_cluster::{Login, Security};
use hopline_runtime::values;
use serde::{Deserialize, Deserializer, de};

use super::mechanism::Mechanism;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    pub(super) identity: Option<Mode>,
    pub(super) mechanisms: Vec<Mechanism>,
    pub(super) users_file: Option<PathBuf>,
    #[serde(deserialize_with = "session")]
    pub(super) session: Option<Duration>,
    pub(super) principal_claim: Option<String>,
    /// The brokers are KoP's, to which a user name is a tenant.
    pub(super) tenants: bool,
    pub(super) tls: Option<Tls>,
    pub(super) oauth: Option<OAuth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Replay,
    Mapped,
    KopProxy,
    Shared,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: Option<PathBuf>,
    pub password_file: Option<PathBuf>,
    pub key_password_file: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub client_ca_password_file: Option<PathBuf>,
    #[serde(default)]
    pub principal: Naming,
}

/// The part of a client's certificate that is its principal.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Naming {
    #[default]
    Subject,
    CommonName,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// A path or a URL.
    pub jwks: String,
    pub issuer: String,
    pub audience: String,
}

fn session<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match values::duration(&String::deserialize(deserializer)?).map_err(de::Error::custom)? {
        length if (1..=366 * 86_400).contains(&length.as_secs()) => Ok(Some(length)),
        _ => Err(de::Error::custom("a session lasts from 1s to 366 days")),
    }
}

impl Options {
    pub(super) fn principal_claim(&self) -> &str {
        self.principal_claim.as_deref().unwrap_or("sub")
    }

    /// The mode, if the options agree with each other and with the gateway's `own` way to the brokers.
    pub(super) fn check(&self, own: &Security) -> anyhow::Result<Mode> {
        let has_sasl = !self.mechanisms.is_empty();
        let knows_clients = has_sasl || self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some());
        let is_known = own.login.is_some() || own.tls.as_ref().is_some_and(|tls| tls.identity.is_some());
        let mode = match self.identity {
            Some(mode) => mode,
            None if is_known => bail!(
                "the gateway logs in to the brokers, so it must be told as whom its clients do; set `identity` to \
                 \"replay\", \"mapped\" or \"kop-proxy\", or to \"shared\" to give every client the gateway's rights"
            ),
            None if knows_clients => bail!(
                "clients log in, but the brokers ask for no login and cannot tell them apart; \
                 set identity = \"shared\" to accept that"
            ),
            None => Mode::Shared,
        };
        if mode != Mode::Shared {
            ensure!(knows_clients, "this `identity` needs clients to log in; set `mechanisms`, or `tls.client-ca`");
            ensure!(
                own.login.is_some(),
                "this `identity` needs the brokers' SASL listener; give the gateway a login of its own with -F"
            );
        }
        let offers_bearer = self.mechanisms.contains(&Mechanism::Bearer);
        let offers_passwords = self.mechanisms.iter().any(|mechanism| *mechanism != Mechanism::Bearer);
        if mode == Mode::Replay {
            ensure!(
                has_sasl && !self.mechanisms.iter().any(|mechanism| matches!(mechanism, Mechanism::Scram(_))),
                "only PLAIN and OAUTHBEARER can be replayed; for SCRAM or certificates set identity = \"mapped\""
            );
            ensure!(
                self.users_file.is_none() && self.oauth.is_none(),
                "with identity = \"replay\" the brokers check each login; remove `users-file` and `oauth`"
            );
            ensure!(!(self.tenants && offers_bearer), "only PLAIN names a tenant; take OAUTHBEARER from `mechanisms`");
            return Ok(mode);
        }
        match self.users_file {
            None => ensure!(!offers_passwords && mode != Mode::Mapped, "`users-file` is needed, to list the users"),
            Some(_) => ensure!(knows_clients, "`users-file` has no effect until `mechanisms` asks for a login"),
        }
        ensure!(
            offers_bearer == self.oauth.is_some(),
            "OAUTHBEARER in `mechanisms` and the table `oauth`, with jwks, issuer and audience, need each other"
        );
        ensure!(has_sasl || self.session.is_none(), "`session` has no effect until `mechanisms` asks for a login");
        ensure!(!(self.tenants && mode == Mode::Shared), "a shared login has one tenant; remove `tenants`");
        ensure!(
            mode != Mode::KopProxy || matches!(own.login, Some(Login::Plain { .. })),
            "identity = \"kop-proxy\" needs the gateway's own login to be PLAIN, with the proxy role's token:… as password"
        );
        Ok(mode)
    }
}
