//! Signed tokens (RFC 7519), and the issuer's public keys (RFC 7517).

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hopline_runtime::files::read_text;
use hopline_runtime::http::{self, Origin};
use ring::signature::{self as algorithms, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;

use super::options::OAuth;
use super::watched::{FILE_INTERVAL, Watched};

const URL_INTERVAL: Duration = Duration::from_secs(60);
/// An issuer whose clock is ahead gives tokens that seem not to be valid yet.
const SKEW_MS: i64 = 30_000;

/// What a token says, whether or not it is true.
pub struct Claims(Value);

impl Claims {
    /// None for a token that is no JWT.
    pub fn of(token: &str) -> Option<Self> {
        serde_json::from_slice(&decode(token.split('.').nth(1)?)?).ok().map(Self)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0[name].as_str().filter(|text| !text.is_empty())
    }

    /// Zero once it has expired.
    pub fn time_left(&self, now_ms: i64) -> Option<Duration> {
        Some(Duration::from_millis(self.ms("exp")?.saturating_sub(now_ms).try_into().unwrap_or(0)))
    }

    fn ms(&self, name: &str) -> Option<i64> {
        Some((self.0[name].as_f64()? * 1000.0) as i64)
    }
}

pub struct Keys(Vec<Value>);

impl Keys {
    pub fn watch(source: &str) -> anyhow::Result<Watched<Self>> {
        let Some((scheme, rest)) = source.split_once("://").filter(|(scheme, _)| *scheme != "file") else {
            let path = source.trim_start_matches("file://").to_owned();
            let name = format!("the key set {path}");
            let read = move || read_text(path.as_ref()).map_err(anyhow::Error::msg);
            return Watched::start(name, FILE_INTERVAL, read, |text| Self::parse(text));
        };
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let server: Origin = format!("{scheme}://{host}").parse().map_err(anyhow::Error::msg).context("`jwks`")?;
        ensure!(
            server.is_https || server.is_loopback(),
            "keys that come by http could be anyone's; use https in `jwks`"
        );
        let path = path.to_owned();
        let read = move || {
            let answer = http::get(&server, &path, None)?;
            ensure!(answer.status == 200, "it answered HTTP {}; check `jwks`", answer.status);
            Ok(String::from_utf8(answer.body)?)
        };
        let name = format!("the key set {}", http::without_secrets(source));
        Watched::start(name, URL_INTERVAL, read, |text| Self::parse(text))
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let set: Value = serde_json::from_str(text).unwrap_or_default();
        let signs = |key: &&Value| key["use"] != "enc" && ["RSA", "EC", "OKP"].iter().any(|kind| key["kty"] == *kind);
        let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter(signs).cloned().collect();
        ensure!(!keys.is_empty(), "it is not JSON with public signing keys in \"keys\"; give the issuer's jwks_uri");
        Ok(Self(keys))
    }

    /// The claims of a token that one of the keys signed, and that holds here and now.
    pub fn verify(&self, token: &str, expected: &OAuth, now_ms: i64) -> Result<Claims, &'static str> {
        let parts = || {
            let (signed, signature) = token.rsplit_once('.')?;
            let header: Value = serde_json::from_slice(&decode(signed.split_once('.')?.0)?).ok()?;
            header["crit"].is_null().then_some((header, Claims::of(token)?, signed, decode(signature)?))
        };
        let (header, claims, signed, signature) = parts().ok_or("its token is no signed JWT")?;
        let agree =
            |key: &Value, name: &str| key[name].is_null() || header[name].is_null() || key[name] == header[name];
        let mut keys = self.0.iter().filter(|key| agree(key, "kid") && agree(key, "alg"));
        let algorithm = header["alg"].as_str().unwrap_or_default();
        let audience = &claims.0["aud"];
        let mut audiences = audience.as_array().map_or(std::slice::from_ref(audience), Vec::as_slice).iter();
        if !keys.any(|key| check_signature(key, algorithm, signed.as_bytes(), &signature).is_some()) {
            Err("no key of `jwks` signed its token")
        } else if claims.text("iss") != Some(&expected.issuer) {
            Err("its token is from another `issuer`")
        } else if !audiences.any(|audience| *audience == expected.audience) {
            Err("its token is for another `audience`")
        } else if claims.time_left(now_ms).is_none_or(|left| left.is_zero()) {
            Err("its token has expired, or does not say when it will")
        } else if claims.ms("nbf").is_some_and(|start| start > now_ms + SKEW_MS) {
            Err("its token is not valid yet")
        } else {
            Ok(claims)
        }
    }
}

/// Only algorithms with a public key are known, so neither `none` nor an HMAC passes.
fn check_signature(key: &Value, algorithm: &str, signed: &[u8], signature: &[u8]) -> Option<()> {
    let part = |name: &str| decode(key[name].as_str()?);
    let rsa = |parameters| {
        // Some issuers write the modulus with a sign byte.
        let n: Vec<_> = part("n")?.into_iter().skip_while(|byte| *byte == 0).collect();
        RsaPublicKeyComponents { n, e: part("e")? }.verify(parameters, signed, signature).ok()
    };
    let curve = |parameters: &'static algorithms::EcdsaVerificationAlgorithm| {
        let point = [vec![4], part("x")?, part("y")?].concat();
        UnparsedPublicKey::new(parameters, point).verify(signed, signature).ok()
    };
    match (key["kty"].as_str()?, algorithm) {
        ("RSA", "RS256") => rsa(&algorithms::RSA_PKCS1_2048_8192_SHA256),
        ("RSA", "RS384") => rsa(&algorithms::RSA_PKCS1_2048_8192_SHA384),
        ("RSA", "RS512") => rsa(&algorithms::RSA_PKCS1_2048_8192_SHA512),
        ("RSA", "PS256") => rsa(&algorithms::RSA_PSS_2048_8192_SHA256),
        ("RSA", "PS384") => rsa(&algorithms::RSA_PSS_2048_8192_SHA384),
        ("RSA", "PS512") => rsa(&algorithms::RSA_PSS_2048_8192_SHA512),
        ("EC", "ES256") => curve(&algorithms::ECDSA_P256_SHA256_FIXED),
        ("EC", "ES384") => curve(&algorithms::ECDSA_P384_SHA384_FIXED),
        ("OKP", "EdDSA") => UnparsedPublicKey::new(&algorithms::ED25519, part("x")?).verify(signed, signature).ok(),
        _ => None,
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

#[cfg(test)]
mod tests {
    use ring::rand::SystemRandom;
    use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_needs_a_signature_an_issuer_an_audience_and_an_end() {
        let (random, encode) = (SystemRandom::new(), |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes));
        let [ours, other] = [(); 2].map(|()| EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap());
        let [ours, other] = [ours, other].map(|der| EcdsaKeyPair::from_pkcs8(&P256, der.as_ref(), &random).unwrap());
        let (x, y) = ours.public_key().as_ref()[1..].split_at(32);
        let set = json!({"keys": [{"kty": "EC", "kid": "1", "x": encode(x), "y": encode(y)}]});
        let keys = Keys::parse(&set.to_string()).unwrap();
        let expected = OAuth { jwks: String::new(), issuer: "us".into(), audience: "kafka".into() };
        for (key, name, value, verdict) in [
            (&ours, "sub", json!("ann"), "ann"),
            (&ours, "aud", json!(["web", "kafka"]), "me"),
            (&ours, "nbf", json!(1020), "me"),
            (&other, "sub", json!("ann"), "no key"),
            (&ours, "alg", json!("none"), "no key"),
            (&ours, "alg", json!("HS256"), "no key"),
            (&ours, "kid", json!("2"), "no key"),
            (&ours, "crit", json!(["b64"]), "no signed JWT"),
            (&ours, "iss", json!(null), "`issuer`"),
            (&ours, "aud", json!(["web"]), "`audience`"),
            (&ours, "aud", json!(null), "`audience`"),
            (&ours, "exp", json!(1000), "expired"),
            (&ours, "exp", json!(null), "expired"),
            (&ours, "nbf", json!(1031), "not valid yet"),
        ] {
            // One object serves as both header and claims.
            let mut fields = json!({"alg": "ES256", "kid": "1", "sub": "me", "iss": "us", "aud": "kafka", "exp": 2000});
            fields[name] = value;
            let signed = format!("{0}.{0}", encode(fields.to_string().as_bytes()));
            let token = format!("{signed}.{}", encode(key.sign(&random, signed.as_bytes()).unwrap().as_ref()));
            let result = keys.verify(&token, &expected, 1_000_000);
            let said = result.as_ref().map_or_else(|reason| *reason, |claims| claims.text("sub").unwrap());
            assert!(
                said == verdict || result.is_err() && verdict.len() > 3 && said.contains(verdict),
                "{fields}: {said}"
            );
        }
    }
}
