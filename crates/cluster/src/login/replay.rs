//! A login that someone else wrote, to be sent again as it is.

use std::sync::{Mutex, PoisonError};

use hopline_runtime::Secret;

use super::exchange::Exchange;

/// The one message of a PLAIN or OAUTHBEARER login.
pub struct Replay {
    is_bearer: bool,
    message: Mutex<Secret>,
}

impl Replay {
    pub fn plain(message: Secret) -> Self {
        Self { is_bearer: false, message: Mutex::new(message) }
    }

    pub fn bearer(message: Secret) -> Self {
        Self { is_bearer: true, message: Mutex::new(message) }
    }

    /// Every later login sends this instead, on connections that are open too.
    pub fn replace(&self, message: Secret) {
        *self.message.lock().unwrap_or_else(PoisonError::into_inner) = message;
    }

    pub(super) fn mechanism(&self) -> &'static str {
        if self.is_bearer { "OAUTHBEARER" } else { "PLAIN" }
    }

    pub(super) fn message(&self) -> Secret {
        self.message.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn begin(&self, message: &str) -> (Exchange<'static>, String) {
        (if self.is_bearer { Exchange::TokenVerdict } else { Exchange::Acceptance }, message.to_owned())
    }

    /// The password or token, which a refusal must not repeat.
    pub(super) fn secret_in<'a>(&self, message: &'a str) -> &'a str {
        let secret = match self.is_bearer {
            true => message.split('\u{1}').find(|field| field.starts_with("auth=")).and_then(|f| f.rsplit(' ').next()),
            false => message.rsplit('\0').next(),
        };
        secret.unwrap_or(message)
    }
}
