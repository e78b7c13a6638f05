//! A login: how it begins, and which setting to change when it fails.

use std::sync::Arc;

use openssl::hash::MessageDigest;

use super::exchange::{Error, Exchange};
use super::{Replay, Token, Tokens, brief, scram};
use crate::settings::{Login, Purpose, ScramHash};
use crate::{Address, Fault, Settings};

pub struct Credentials {
    proof: Proof,
    tokens: Option<Arc<Tokens>>,
    /// None if the login is not from the settings.
    settings: Option<Settings>,
}

enum Proof {
    Login(Login),
    Replay(Arc<Replay>),
}

/// What has to be fetched before one login: a token, a message to replay, or nothing.
pub struct Ticket(Option<Token>);

impl Ticket {
    fn text(&self) -> &str {
        self.0.as_ref().map_or("", |token| token.0.expose())
    }
}

impl Credentials {
    pub fn new(settings: &Settings) -> Option<Self> {
        let login = settings.security().login.clone()?;
        let tokens = match &login {
            Login::OAuth { source, .. } => Some(Arc::new(Tokens::new(source, settings))),
            _ => None,
        };
        Some(Self { proof: Proof::Login(login), tokens, settings: Some(settings.clone()) })
    }

    /// For a login with a password.
    pub fn given(login: Login) -> Self {
        Self { proof: Proof::Login(login), tokens: None, settings: None }
    }

    pub fn replayed(replay: Arc<Replay>) -> Self {
        Self { proof: Proof::Replay(replay), tokens: None, settings: None }
    }

    pub fn mechanism(&self) -> &'static str {
        match &self.proof {
            Proof::Login(login) => login.mechanism(),
            Proof::Replay(replay) => replay.mechanism(),
        }
    }

    pub async fn ticket(&self) -> Result<Ticket, Fault> {
        if let Proof::Replay(replay) = &self.proof {
            return Ok(Ticket(Some(Token(replay.message()))));
        }
        let Some(tokens) = self.tokens.clone() else { return Ok(Ticket(None)) };
        let token = tokio::task::spawn_blocking(move || tokens.get()).await;
        Ok(Ticket(Some(token.map_err(|_| Fault::Unanswered)??)))
    }

    /// The name that a broker gives us, unless it is set up to use another claim.
    pub fn user(&self, ticket: &Ticket) -> Option<String> {
        let Proof::Login(login) = &self.proof else { return None };
        match login {
            Login::Plain { user, .. } | Login::Scram { user, .. } => Some(user.clone()),
            Login::OAuth { .. } => ticket.0.as_ref()?.subject(),
        }
    }

    pub fn begin<'a>(&'a self, ticket: &'a Ticket) -> Result<(Exchange<'a>, String), Error> {
        let login = match &self.proof {
            Proof::Login(login) => login,
            Proof::Replay(replay) => return Ok(replay.begin(ticket.text())),
        };
        let secret = self.secret(ticket);
        match login {
            Login::Plain { user, .. } => Ok(Exchange::plain(user, secret)),
            Login::Scram { hash: ScramHash::Sha256, user, .. } => {
                Exchange::scram(MessageDigest::sha256(), user, secret)
            }
            Login::Scram { hash: ScramHash::Sha512, user, .. } => {
                Exchange::scram(MessageDigest::sha512(), user, secret)
            }
            Login::OAuth { extensions, .. } => Ok(Exchange::bearer(secret, extensions)),
        }
    }

    fn secret<'a>(&'a self, ticket: &'a Ticket) -> &'a str {
        match &self.proof {
            Proof::Login(Login::Plain { password, .. } | Login::Scram { password, .. }) => password.expose(),
            Proof::Login(Login::OAuth { .. }) => ticket.text(),
            Proof::Replay(replay) => replay.secret_in(ticket.text()),
        }
    }

    pub fn not_enabled<'a>(&self, address: &Address, enabled: impl Iterator<Item = &'a str>) -> Fault {
        let setting = self.settings.as_ref().map(|settings| settings.dialect_name(Purpose::Mechanism));
        let (ours, setting) = (self.mechanism(), setting.unwrap_or_else(|| "the mechanism".to_owned()));
        let mut enabled: Vec<_> = enabled.collect();
        enabled.sort_unstable();
        let enabled = brief(&enabled.join(", "), &[]);
        Fault::Login(format!("{address} does not enable {ours}, only {enabled}; change {setting}"))
    }

    pub fn refused(&self, address: &Address, ticket: &Ticket, reason: &str) -> Fault {
        self.tokens.iter().for_each(|tokens| tokens.doubt());
        let (mechanism, reason) = (self.mechanism(), brief(reason, &[self.secret(ticket)]));
        let has_expired = ticket.0.as_ref().and_then(Token::time_left).is_some_and(|left| left.is_zero());
        let note = if has_expired { ", and the token has expired" } else { "" };
        Fault::Login(format!("{address} refused the login with {mechanism} ({reason}){note}; {}", self.remedy()))
    }

    pub fn cut_off(&self, address: &Address) -> Fault {
        Fault::LoginCutOff(format!("{address} hung up during the login; if the broker is up, {}", self.remedy()))
    }

    pub fn failed(&self, address: &Address, ticket: &Ticket, error: Error) -> Fault {
        match error {
            Error::Refused(reason) | Error::Scram(scram::Error::Refused(reason)) => {
                self.refused(address, ticket, &reason)
            }
            Error::Scram(error) => Fault::Login(format!(
                "cannot log in to {address}: {error}; check the address, and the user's credentials on the broker"
            )),
        }
    }

    fn remedy(&self) -> String {
        let Some(settings) = &self.settings else { return "check that user's credentials".to_owned() };
        match &self.proof {
            Proof::Login(Login::OAuth { .. }) => format!(
                "check that the broker accepts the issuer, audience and scope of the token from {}",
                settings.dialect_name(Purpose::TokenEndpoint)
            ),
            _ => {
                let doubt = settings.login_doubt().map(|doubt| format!("; {doubt}")).unwrap_or_default();
                let setting = settings.dialect_name(Purpose::Credentials);
                let user =
                    if setting.starts_with("sasl.password") { "sasl.username and" } else { "the user and password in" };
                format!("check {user} {setting}{doubt}")
            }
        }
    }
}
