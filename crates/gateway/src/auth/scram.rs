//! The server's side of SCRAM (RFC 5802), as Kafka speaks it.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hopline_cluster::ScramHash;
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

use super::mechanism::without_header;

/// Kafka's default, and the least that its clients take.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).expect("not zero");

/// A login whose proof is awaited.
pub struct Challenged {
    pub user: String,
    hash: ScramHash,
    salt: Vec<u8>,
    nonce: String,
    transcript: String,
}

/// Answers a client's first message, alike whether or not its user exists. `nonce` and `salt` are random.
pub fn challenge(hash: ScramHash, greeting: &str, nonce: &str, salt: &[u8]) -> Option<(Challenged, String)> {
    let (acting_as, greeting) = without_header(greeting)?;
    let mut fields = greeting.split(',');
    let (user, theirs) = (fields.next()?.strip_prefix("n=")?, fields.next()?.strip_prefix("r=")?);
    if !acting_as.is_empty() && acting_as != user {
        return None;
    }
    let (user, nonce) = (user.replace("=2C", ",").replace("=3D", "="), format!("{theirs}{nonce}"));
    let challenge = format!("r={nonce},s={},i={ITERATIONS}", BASE64_STANDARD.encode(salt));
    let transcript = format!("{greeting},{challenge}");
    Some((Challenged { user, hash, salt: salt.to_vec(), nonce, transcript }, challenge))
}

impl Challenged {
    /// The server's last message, if the client has proved that it knows `password`. It takes some milliseconds.
    pub fn verify(&self, message: &str, password: &str) -> Option<String> {
        let (unproved, proof) = message.rsplit_once(",p=")?;
        // Before 2.6.1, librdkafka puts its own nonce in front once more.
        unproved.split(',').nth(1)?.strip_prefix("r=")?.strip_suffix(&self.nonce)?;
        let (stretching, signing) = match self.hash {
            ScramHash::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            ScramHash::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        };
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(signing, key), text.as_bytes());
        let mut salted = vec![0; signing.digest_algorithm().output_len()];
        pbkdf2::derive(stretching, ITERATIONS, &self.salt, password.as_bytes(), &mut salted);

        let transcript = format!("{},{unproved}", self.transcript);
        let client_key = sign(&salted, "Client Key");
        let mask = sign(digest::digest(signing.digest_algorithm(), client_key.as_ref()).as_ref(), &transcript);
        let expected: Vec<_> = client_key.as_ref().iter().zip(mask.as_ref()).map(|(key, mask)| key ^ mask).collect();
        let is_proved: bool = expected.ct_eq(&BASE64_STANDARD.decode(proof).ok()?).into();
        let signature = sign(sign(&salted, "Server Key").as_ref(), &transcript);
        is_proved.then(|| format!("v={}", BASE64_STANDARD.encode(signature)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rfc_7677() {
        let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let begin = |nonce| challenge(ScramHash::Sha256, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO", nonce, &salt).unwrap();
        let (challenged, message) = begin("%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
        let both = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        assert_eq!(message, format!("{both},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096"));
        let proof = format!("c=biws,{both},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        assert_eq!(challenged.verify(&proof, "pencil").unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert_eq!(challenged.verify(&proof, "pen"), None);
        assert_eq!(challenged.verify(&format!("c=biws,{both},p="), "pencil"), None);
        assert_eq!(begin("another").0.verify(&proof, "pencil"), None);
    }

    #[test]
    fn a_greeting_names_one_user() {
        let user = |greeting| challenge(ScramHash::Sha512, greeting, "n", b"s").map(|(challenged, _)| challenged.user);
        assert_eq!(user("n,,n=a=3D2Cb=2C,r=x,tokenauth=false").unwrap(), "a=2Cb,");
        assert_eq!(user("n,a=me,n=me,r=x").unwrap(), "me");
        for bad in ["", "n,,", "n,a=admin,n=me,r=x", "p=tls-unique,,n=me,r=x", "n,,m=x,n=me,r=x"] {
            assert_eq!(user(bad), None, "{bad}");
        }
    }
}
