//! Who we are to a broker, and how we know that it is one: TLS, SASL's mechanisms and OAuth tokens.

pub mod certificate;
mod credentials;
mod exchange;
mod replay;
mod scram;
mod session;
mod tls;
mod token;

pub use credentials::{Credentials, Ticket};
pub use replay::Replay;
pub use session::Session;
pub use tls::{Secured, Tls, roots};
pub use token::{Token, Tokens};

const QUOTED_CHARS_MAX: usize = 300;

/// A peer's words, fit for a message of ours. A server may well repeat what it was sent.
fn brief(text: &str, secrets: &[&str]) -> String {
    if secrets.iter().any(|secret| !secret.is_empty() && text.contains(secret)) {
        return "its words are left out, since they hold the secret".to_owned();
    }
    hopline_runtime::text::escape(&text.chars().take(QUOTED_CHARS_MAX).collect::<String>()).into_owned()
}
