//! Signed OAuth tokens that the broker accepts, and a server that hands them out for client credentials.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::{ADMIN, Secured, shell};
use crate::now_ms;

pub(super) const KEY_SET: &str = "jwks.json";
pub(super) const AUDIENCE: &str = "kafka";
pub(super) const ISSUER: &str = "testbed";

const TO_BASE64_URL: &str = "openssl base64 -A | tr +/ -_ | tr -d =";

pub(super) fn write_key_set(dir: &Path) -> Result<()> {
    // In the DER of a 2048-bit public key, the modulus comes right before the 5 bytes of the exponent.
    let public = "openssl pkey -in tokens.key -pubout -outform DER";
    let modulus = shell(dir, &format!("{public} | tail -c 261 | head -c 256 | {TO_BASE64_URL}"))?;
    let key = json!({"kty": "RSA", "kid": "1", "use": "sig", "alg": "RS256", "n": modulus.trim(), "e": "AQAB"});
    Ok(std::fs::write(dir.join(KEY_SET), json!({"keys": [key]}).to_string())?)
}

/// Gives [`ADMIN`] a token for its name and password as client id and secret, and the scope `kafka`, if any.
/// It serves until this process ends.
pub struct TokenServer {
    pub url: String,
    issued: Arc<AtomicUsize>,
}

impl TokenServer {
    pub fn issued(&self) -> usize {
        self.issued.load(Ordering::Relaxed)
    }
}

impl Secured {
    /// A JWT that ends `seconds` from now, which may be negative.
    pub fn token(&self, user: &str, seconds: i64) -> String {
        let now = now_ms() / 1000;
        let claims =
            json!({"sub": user, "aud": AUDIENCE, "iss": ISSUER, "iat": now + seconds.min(0), "exp": now + seconds});
        let parts = [json!({"alg": "RS256", "kid": "1"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature =
            self.shell(&format!("printf %s {signed} | openssl dgst -sha256 -sign tokens.key | {TO_BASE64_URL}"));
        format!("{signed}.{}", signature.trim())
    }

    /// A new server, whose tokens last `seconds`.
    pub fn token_server(&'static self, seconds: i64) -> TokenServer {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!("http://{}/token", listener.local_addr().expect("its address"));
        let server = TokenServer { url, issued: Arc::default() };
        let issued = server.issued.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that hung up is its own test's business.
                let _ = answer(stream, || {
                    issued.fetch_add(1, Ordering::Relaxed);
                    let token = self.token(ADMIN.name, seconds);
                    json!({"access_token": token, "token_type": "Bearer", "expires_in": seconds}).to_string()
                });
            }
        });
        server
    }
}

fn answer(mut stream: TcpStream, issue: impl Fn() -> String) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().filter_map(|line| line.split_once(": ")).find(|(key, _)| key.eq_ignore_ascii_case(name)).unzip().1
    };
    let mut form = String::new();
    reader.take(header("content-length").and_then(|size| size.parse().ok()).unwrap_or(0)).read_to_string(&mut form)?;
    let field = |name: &str| form.split('&').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));

    let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", ADMIN.name, ADMIN.password)));
    let refusal = |error| json!({"error": error}).to_string();
    let (status, body) = if !head.first().is_some_and(|line| line.starts_with("POST /token ")) {
        ("404 Not Found", String::new())
    } else if header("authorization") != Some(&credentials) {
        ("401 Unauthorized", refusal("invalid_client"))
    } else if field("grant_type") != Some("client_credentials") {
        ("400 Bad Request", refusal("unsupported_grant_type"))
    } else if field("scope").is_some_and(|scope| scope != "kafka") {
        ("400 Bad Request", refusal("invalid_scope"))
    } else {
        ("200 OK", issue())
    };
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
}
