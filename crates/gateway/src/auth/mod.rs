//! Who a client is, and as whom its requests reach the brokers.
//!
//! A [`Guard`] accepts each connection, and gives it a [`Login`] that sees every frame first. What a client is told of
//! a failure never holds a broker's words or address: those go to the log, in a [`Refusal`].

mod guard;
mod identity;
mod jwt;
mod login;
mod mechanism;
mod options;
mod scram;
#[cfg(test)]
mod tests;
mod tls;
mod users;
mod watched;

use std::ops::RangeInclusive;

pub use guard::{Guard, Stream, Transport};
use hopline_cluster::Fault;
use hopline_wire::WireError;
pub use identity::Identity;
use kafka_protocol::messages::ApiKey;
pub use login::{Login, Reply};
pub use options::Options;

/// Offered whatever the brokers offer, since the gateway answers these itself.
pub const VERSIONS: [(i16, RangeInclusive<i16>); 2] =
    [(ApiKey::SaslHandshake as i16, 0..=1), (ApiKey::SaslAuthenticate as i16, 0..=2)];

/// Why a connection is closed.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// As a balancer's health check does, which is not worth a line.
    #[error("it left before the TLS handshake")]
    Gone,
    #[error("{0}")]
    Tls(String),
    #[error("it did not log in within 10s")]
    Slow,
    #[error("it sent a request before it had logged in; set its security.protocol to SASL_SSL or SASL_PLAINTEXT")]
    NoLogin,
    #[error("it tried a SASL login, and none is asked for; set its security.protocol to SSL or PLAINTEXT")]
    LoginUnwanted,
    #[error("it asked for the mechanism {0:?}, which is not among `mechanisms`")]
    Mechanism(String),
    #[error("it sent the requests of a login out of order")]
    OutOfTurn,
    #[error("its session has ended, and it did not log in again")]
    Expired,
    #[error("its login failed: {0}")]
    Denied(String),
    #[error("it logged in again as another principal, or by another mechanism")]
    Changed,
    #[error("it logged in again, perhaps as someone else, so it has to connect anew")]
    Unsure,
    #[error("no broker could check its login: {0}")]
    Unchecked(Fault),
    #[error(transparent)]
    Wire(#[from] WireError),
}

/// A name that a stranger chose, fit for the log.
fn quoted(name: &str) -> String {
    format!("{:?}", name.chars().take(200).collect::<String>())
}
