//! What all connections share: certificates, users, token keys and the way to the brokers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hopline_cluster::Settings;
use hopline_cluster::raw::Dialer;
use hopline_runtime::{Secret, clock_ms};
use openssl::ssl::NameType;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::identity::Grant;
use super::jwt::Keys;
use super::mechanism::{self, Mechanism};
use super::options::Mode;
use super::tls::Acceptor;
use super::users::Users;
use super::watched::Watched;
use super::{Identity, Login, Options, Refusal, quoted};

/// From a connection's start to the end of its login, TLS included.
pub(super) const LOGIN_TIME_MAX: Duration = Duration::from_secs(10);
/// The small pieces of an answer share a TLS record. Larger ones pass this buffer by.
const TLS_BUFFER_BYTES: usize = 2 << 10;

pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Transport for T {}

/// What is written to it must be flushed.
pub type Stream = Box<dyn Transport>;

pub struct Guard {
    pub(super) options: Options,
    pub(super) mode: Mode,
    /// Under KoP's proxy role, the password of every login.
    pub(super) proxy_token: Secret,
    own: Dialer,
    tls: Option<Acceptor>,
    users: Option<Watched<Users>>,
    keys: Option<Watched<Keys>>,
}

impl Guard {
    /// It blocks while it reads the files and fetches the keys that `options` name.
    pub fn new(options: &Options, settings: &Settings) -> anyhow::Result<Arc<Self>> {
        let mode = options.check(settings.security()).context("in [gateway.security] of the --config file")?;
        let proxy_token = match &settings.security().login {
            Some(hopline_cluster::Login::Plain { password, .. }) if mode == Mode::KopProxy => password.clone(),
            _ => Secret::default(),
        };
        Ok(Arc::new(Self {
            options: options.clone(),
            mode,
            proxy_token,
            own: Dialer::new(settings)?,
            tls: options.tls.as_ref().map(Acceptor::new).transpose()?,
            users: options.users_file.as_ref().map(|path| Users::watch(path, mode)).transpose()?,
            keys: options.oauth.as_ref().map(|oauth| Keys::watch(&oauth.jwks)).transpose()?,
        }))
    }

    /// The gateway's own login.
    pub fn own(&self) -> &Dialer {
        &self.own
    }

    /// For what the gateway asks on its own behalf.
    pub fn anonymous(&self) -> Arc<Identity> {
        Arc::new(Identity { principal: None, tenant: None, dialer: self.own.clone() })
    }

    /// Whether the brokers see each client under a login of its own.
    pub fn passes_logins(&self) -> bool {
        matches!(self.mode, Mode::Replay | Mode::Mapped)
    }

    pub async fn accept(self: &Arc<Self>, stream: TcpStream) -> Result<(Stream, Login), Refusal> {
        let deadline = Instant::now() + LOGIN_TIME_MAX;
        let Some(tls) = &self.tls else { return Ok((Box::new(stream), Login::new(self, deadline, None, None)?)) };
        let stream = timeout_at(deadline, tls.accept(stream)).await.map_err(|_| Refusal::Slow)??;
        let server_name = stream.ssl().servername(NameType::HOST_NAME).map(str::to_owned);
        let login = Login::new(self, deadline, tls.principal(stream.ssl()), server_name)?;
        Ok((Box::new(BufWriter::with_capacity(TLS_BUFFER_BYTES, stream)), login))
    }

    pub(super) fn users(&self) -> Arc<Users> {
        self.users.as_ref().map(Watched::get).unwrap_or_default()
    }

    /// Checks the one message of PLAIN or OAUTHBEARER, or readies it for a broker to check.
    pub(super) fn check(&self, mechanism: Mechanism, message: &str) -> Result<Grant, Refusal> {
        let malformed = || Refusal::Denied(format!("its {} message is malformed", mechanism.name()));
        if mechanism == Mechanism::Plain {
            let (user, password) = mechanism::plain(message).ok_or_else(malformed)?;
            return match self.mode {
                Mode::Replay => Ok(self.replay_password(user, password, message)),
                _ if self.users().has_password(user, password) => self.grant(Some(user.to_owned())),
                _ => Err(self.wrong_password(user)),
            };
        }
        let (acting_as, token) = mechanism::bearer(message).ok_or_else(malformed)?;
        if self.mode == Mode::Replay {
            return Ok(self.replay_token(token, message));
        }
        let (keys, oauth) = self.keys.as_ref().zip(self.options.oauth.as_ref()).ok_or_else(malformed)?;
        let (now_ms, claim) = (clock_ms(), self.options.principal_claim());
        let claims = keys.get().verify(token, oauth, now_ms).map_err(|cause| Refusal::Denied(cause.to_owned()))?;
        match claims.text(claim) {
            None => Err(Refusal::Denied(format!("its token has no claim {claim:?}; check `principal-claim`"))),
            Some(name) if acting_as.is_empty() || acting_as == name => {
                Ok(self.grant(Some(name.to_owned()))?.within(claims.time_left(now_ms)))
            }
            Some(name) => Err(Refusal::Denied(format!("{} asked to act as {}", quoted(name), quoted(acting_as)))),
        }
    }

    /// An unknown name is left out, since it may be a password in the wrong field.
    pub(super) fn wrong_password(&self, user: &str) -> Refusal {
        Refusal::Denied(match self.users().password(user) {
            Some(_) => format!("that is not the password of {}", quoted(user)),
            None => "the users file has no password for its user name".to_owned(),
        })
    }
}
