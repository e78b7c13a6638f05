//! One login's messages, for each mechanism.

use openssl::hash::MessageDigest;

use super::scram;

/// Separates the fields of an OAUTHBEARER message (RFC 7628).
const SEPARATOR: char = '\u{1}';

/// What a login is waiting for.
pub enum Exchange<'a> {
    Acceptance,
    ScramChallenge(scram::Greeted<'a>),
    ScramSignature(scram::Proved),
    TokenVerdict,
    /// The broker gave this reason against the token, and should now fail the login.
    Failure(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Scram(#[from] scram::Error),
    #[error("{0}")]
    Refused(String),
}

impl<'a> Exchange<'a> {
    pub fn plain(user: &str, password: &str) -> (Self, String) {
        (Self::Acceptance, format!("\0{user}\0{password}"))
    }

    pub fn scram(digest: MessageDigest, user: &str, password: &'a str) -> Result<(Self, String), Error> {
        let (greeted, message) = scram::greet(digest, user, password, scram::nonce()?);
        Ok((Self::ScramChallenge(greeted), message))
    }

    pub fn bearer(token: &str, extensions: &[(String, String)]) -> (Self, String) {
        let fields: String = extensions.iter().map(|(key, value)| format!("{key}={value}{SEPARATOR}")).collect();
        (Self::TokenVerdict, format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{fields}{SEPARATOR}"))
    }

    /// The next state and the message to send, or none when the login has succeeded.
    pub fn step(self, answer: &[u8]) -> Result<Option<(Self, String)>, Error> {
        Ok(match self {
            Self::Acceptance => None,
            Self::ScramChallenge(greeted) => {
                let (proved, proof) = greeted.prove(answer)?;
                Some((Self::ScramSignature(proved), proof))
            }
            Self::ScramSignature(proved) => proved.verify(answer).map(|()| None)?,
            Self::TokenVerdict if answer.is_empty() => None,
            Self::TokenVerdict => Some((Self::Failure(String::from_utf8_lossy(answer).into()), SEPARATOR.into())),
            Self::Failure(reason) => return Err(Error::Refused(reason)),
        })
    }

    /// Why the broker failed the login, if it has said so already.
    pub fn objection(&self) -> Option<&str> {
        if let Self::Failure(reason) = self { Some(reason) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_with_its_extensions() {
        assert_eq!(Exchange::bearer("t", &[]).1, "n,,\u{1}auth=Bearer t\u{1}\u{1}");
        let (exchange, message) = Exchange::bearer("t", &[("logicalCluster".into(), "c".into())]);
        assert_eq!(message, "n,,\u{1}auth=Bearer t\u{1}logicalCluster=c\u{1}\u{1}");
        assert!(exchange.step(b"").unwrap().is_none());
    }

    #[test]
    fn a_challenge_to_a_token_is_acknowledged_and_never_counts_as_success() {
        let (exchange, message) = Exchange::bearer("t", &[]).0.step(b"invalid_token").unwrap().unwrap();
        assert_eq!((exchange.objection(), message.as_str()), (Some("invalid_token"), "\u{1}"));
        assert_eq!(exchange.step(b"").err(), Some(Error::Refused("invalid_token".into())));
    }
}
