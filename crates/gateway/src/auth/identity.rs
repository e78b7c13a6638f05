//! The login that the brokers see for a client, in each mode.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hopline_cluster::raw::{Dialer, Replay};
use hopline_cluster::{Address, Fault, Login};
use hopline_runtime::{Secret, clock_ms};

use super::jwt::Claims;
use super::options::Mode;
use super::{Guard, Refusal, quoted};

/// A client that may send requests. It lasts as long as its connection.
pub struct Identity {
    /// None if no login is asked for, or if only the brokers can read its token.
    pub principal: Option<String>,
    /// Clients of different tenants share no routes. It is empty for KoP's default tenant.
    pub tenant: Option<String>,
    pub dialer: Dialer,
}

/// What one login comes to.
pub(super) struct Grant {
    pub identity: Arc<Identity>,
    /// None if it never ends.
    pub lifetime: Option<Duration>,
    /// What the dialer sends, and the message in it.
    replay: Option<(Arc<Replay>, Secret)>,
}

impl Guard {
    /// For a principal that the gateway has checked itself.
    pub(super) fn grant(&self, principal: Option<String>) -> Result<Grant, Refusal> {
        let users = self.users();
        let (tenant, dialer) = match (self.mode, principal.as_deref()) {
            (Mode::Shared, _) => (None, self.own().clone()),
            (_, None) => return Err(Refusal::Denied("its certificate names nobody; check `tls.principal`".to_owned())),
            (Mode::KopProxy, Some(name)) => {
                let tenant = users.get(name).and_then(|user| user.tenant.as_deref());
                let login = Login::Plain { user: proxied(name, tenant)?, password: self.proxy_token.clone() };
                (Some(tenant.unwrap_or_default().to_owned()), self.own().with_login(login))
            }
            (Mode::Mapped | Mode::Replay, Some(name)) => match users.get(name).and_then(|user| user.broker.as_ref()) {
                Some(login @ (Login::Plain { user, .. } | Login::Scram { user, .. })) => {
                    (self.options.tenants.then(|| user.clone()), self.own().with_login(login.clone()))
                }
                _ => return Err(Refusal::Denied(format!("{} is not in the users file", quoted(name)))),
            },
        };
        let identity = Arc::new(Identity { principal, tenant, dialer });
        Ok(Grant { identity, lifetime: self.options.session, replay: None })
    }

    pub(super) fn replay_password(&self, user: &str, password: &str, message: &str) -> Grant {
        if !self.options.tenants {
            return self.replay(Replay::plain, message, Some(user.to_owned()), None, None);
        }
        // To KoP the user name is the tenant, and the password holds a token.
        let claims = password.strip_prefix("token:").and_then(Claims::of);
        self.replay(Replay::plain, message, None, claims, Some(user.to_owned()))
    }

    pub(super) fn replay_token(&self, token: &str, message: &str) -> Grant {
        self.replay(Replay::bearer, message, None, Claims::of(token), None)
    }

    /// The claims are believed once a broker has taken the token. Its end is the session's even where the brokers set
    /// none, because each later connection to them needs a token that still holds.
    fn replay(
        &self,
        kind: fn(Secret) -> Replay,
        message: &str,
        user: Option<String>,
        claims: Option<Claims>,
        tenant: Option<String>,
    ) -> Grant {
        let principal = user.or_else(|| Some(claims.as_ref()?.text(self.options.principal_claim())?.to_owned()));
        let replay = Arc::new(kind(message.into()));
        let dialer = self.own().with_replay(replay.clone());
        let identity = Arc::new(Identity { principal, tenant, dialer });
        let time_left = claims.and_then(|claims| claims.time_left(clock_ms())).filter(|left| !left.is_zero());
        Grant { identity, lifetime: self.options.session, replay: Some((replay, message.into())) }.within(time_left)
    }
}

/// KoP splits the name at its last slash, and a NUL would end it.
fn proxied(principal: &str, tenant: Option<&str>) -> Result<String, Refusal> {
    if principal.contains('\0') || (tenant.is_none() && principal.contains('/')) {
        return Err(Refusal::Denied(format!("KoP would take {} for someone else", quoted(principal))));
    }
    Ok(tenant.map_or_else(|| principal.to_owned(), |tenant| format!("{principal}/{tenant}")))
}

impl Grant {
    pub fn within(mut self, limit: Option<Duration>) -> Self {
        self.lifetime = self.lifetime.into_iter().chain(limit).min();
        self
    }

    /// Logs in to one broker, so that the client hears of a refusal as it would from Kafka.
    pub async fn confirmed(self, brokers: &[Address]) -> Result<Self, Refusal> {
        // Each login begins at another broker, so that one that hangs does not hold them all up.
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let (later, first) = brokers.split_at(TURN.fetch_add(1, Ordering::Relaxed) % brokers.len().max(1));
        let mut last = Fault::Unanswered;
        for address in first.iter().chain(later) {
            match self.identity.dialer.connect(address).await {
                Ok((_, lifetime)) => return Ok(self.within(lifetime)),
                Err(Fault::Login(cause)) => return Err(Refusal::Denied(cause)),
                Err(fault) => last = fault,
            }
        }
        Err(Refusal::Unchecked(last))
    }

    /// Takes the lifetime and the secret of a later login of the same principal. The identity stays, since open
    /// connections to brokers belong to it.
    pub fn renew(&mut self, later: Grant) -> Result<(), Refusal> {
        let (old, new) = (&self.identity, &later.identity);
        if old.principal != new.principal {
            return Err(Refusal::Changed);
        }
        let replays = self.replay.as_mut().zip(later.replay);
        let is_nameless = old.principal.is_none() && replays.as_ref().is_some_and(|(old, new)| old.1 != new.1);
        if is_nameless || old.tenant != new.tenant {
            return Err(Refusal::Unsure);
        }
        if let Some(((replay, message), (_, fresh))) = replays {
            replay.replace(fresh.clone());
            *message = fresh;
        }
        self.lifetime = later.lifetime;
        Ok(())
    }
}
