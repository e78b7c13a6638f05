//! The client's side of SCRAM (RFC 5802), as Kafka speaks it: no channel binding, and no SASLprep.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

/// Fewer would make the proof cheap to crack, and more would stall us. Kafka stores at most 16,384.
const ITERATIONS: RangeInclusive<usize> = 4096..=100_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its SCRAM answer is malformed")]
    Malformed,
    #[error("it asks for {0} SCRAM iterations, outside the limits of 4096 to 100000")]
    Iterations(usize),
    #[error("it cannot prove that it knows the password, so it may not be the real broker")]
    Unproven,
    #[error("it answered {0:?}")]
    Refused(String),
    #[error("OpenSSL failed: {0}")]
    Crypto(String),
}

impl From<ErrorStack> for Error {
    fn from(error: ErrorStack) -> Self {
        Self::Crypto(error.to_string())
    }
}

/// After the client's first message.
pub struct Greeted<'a> {
    digest: MessageDigest,
    password: &'a str,
    nonce: String,
    greeting: String,
}

/// After the client's proof. It holds the signature that the server must show.
pub struct Proved(Vec<u8>);

pub fn nonce() -> Result<String, Error> {
    let mut bytes = [0; 24];
    openssl::rand::rand_bytes(&mut bytes)?;
    Ok(BASE64_STANDARD.encode(bytes))
}

pub fn greet<'a>(digest: MessageDigest, user: &str, password: &'a str, nonce: String) -> (Greeted<'a>, String) {
    let greeting = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
    let message = format!("n,,{greeting}");
    (Greeted { digest, password, nonce, greeting }, message)
}

impl Greeted<'_> {
    pub fn prove(&self, challenge: &[u8]) -> Result<(Proved, String), Error> {
        let challenge = str::from_utf8(challenge).map_err(|_| Error::Malformed)?;
        let (nonce, salt, iterations) = self.parse(challenge).ok_or(Error::Malformed)?;
        if !ITERATIONS.contains(&iterations) {
            return Err(Error::Iterations(iterations));
        }
        let mut salted = vec![0; self.digest.size()];
        openssl::pkcs5::pbkdf2_hmac(self.password.as_bytes(), &salt, iterations, self.digest, &mut salted)?;

        let unproved = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{unproved}", self.greeting);
        let client_key = self.hmac(&salted, "Client Key")?;
        let signature = self.hmac(&hash(self.digest, &client_key)?, &transcript)?;
        let proof: Vec<_> = client_key.iter().zip(signature).map(|(key, mask)| key ^ mask).collect();
        let expected = self.hmac(&self.hmac(&salted, "Server Key")?, &transcript)?;
        Ok((Proved(expected), format!("{unproved},p={}", BASE64_STANDARD.encode(proof))))
    }

    fn parse<'c>(&self, challenge: &'c str) -> Option<(&'c str, Vec<u8>, usize)> {
        let mut fields = challenge.split(',');
        let mut field = |name| fields.next()?.strip_prefix(name);
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        Some((nonce, BASE64_STANDARD.decode(field("s=")?).ok()?, field("i=")?.parse().ok()?))
    }

    fn hmac(&self, key: &[u8], text: &str) -> Result<Vec<u8>, ErrorStack> {
        let key = PKey::hmac(key)?;
        Signer::new(self.digest, &key)?.sign_oneshot_to_vec(text.as_bytes())
    }
}

impl Proved {
    pub fn verify(&self, answer: &[u8]) -> Result<(), Error> {
        let answer = str::from_utf8(answer).map_err(|_| Error::Malformed)?;
        let first = answer.split(',').next().unwrap_or_default();
        if let Some(reason) = first.strip_prefix("e=") {
            return Err(Error::Refused(reason.to_owned()));
        }
        let shown = first.strip_prefix("v=").and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        if shown.len() == self.0.len() && openssl::memcmp::eq(&shown, &self.0) { Ok(()) } else { Err(Error::Unproven) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const BOTH: &str = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    fn greeted() -> Greeted<'static> {
        greet(MessageDigest::sha256(), "user", "pencil", NONCE.to_owned()).0
    }

    #[test]
    fn the_example_of_rfc_7677() {
        let (proved, proof) = greeted().prove(format!("{BOTH},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096").as_bytes()).unwrap();
        assert_eq!(proof, format!("c=biws,{BOTH},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(proved.verify(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), Ok(()));
        for forged in ["v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", "v=", "v=AAAA", ""] {
            assert_eq!(proved.verify(forged.as_bytes()), Err(Error::Unproven), "{forged}");
        }
        assert_eq!(proved.verify(b"e=invalid-proof"), Err(Error::Refused("invalid-proof".to_owned())));
    }

    #[test]
    fn a_name_is_escaped_but_not_normalised() {
        assert_eq!(greet(MessageDigest::sha512(), "a=b,\u{aa}", "", "x".to_owned()).1, "n,,n=a=3Db=2C\u{aa},r=x");
    }

    #[test]
    fn a_bad_challenge_gets_no_proof() {
        for (challenge, expected) in [
            (format!("{BOTH},s=AAAA,i=4095"), Error::Iterations(4095)),
            (format!("{BOTH},s=AAAA,i=100001"), Error::Iterations(100_001)),
            (format!("{BOTH},s=!,i=4096"), Error::Malformed),
            (format!("m=must,{BOTH},s=AAAA,i=4096"), Error::Malformed),
            ("r=another,s=AAAA,i=4096".to_owned(), Error::Malformed),
            (String::new(), Error::Malformed),
        ] {
            assert_eq!(greeted().prove(challenge.as_bytes()).err(), Some(expected), "{challenge}");
        }
    }
}
