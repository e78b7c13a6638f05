//! A shared secret.

use std::str::FromStr;

use ring::digest::{Context, SHA256};
use subtle::ConstantTimeEq;

/// Nothing slows a guesser down, so a token must be too long to guess.
const LENGTH_MIN: usize = 16;
const LENGTH_MAX: usize = 4096;

/// Keeps only digests, so it cannot be printed, and comparing takes the same time whatever its length.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    digest: String,
    cookie: String,
}

impl Token {
    pub(super) fn is(&self, shown: &str) -> bool {
        digest("token", shown).as_bytes().ct_eq(self.digest.as_bytes()).into()
    }

    /// What a browser keeps in the token's place. It outlives a restart, and dies with the token.
    pub(super) fn cookie(&self) -> &str {
        &self.cookie
    }

    pub(super) fn has_cookie(&self, shown: &[u8]) -> bool {
        shown.ct_eq(self.cookie.as_bytes()).into()
    }

    /// The token in the text of a file or a variable, without the white space or byte-order mark around it.
    pub fn trimmed(text: &str) -> Result<&str, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if (LENGTH_MIN..=LENGTH_MAX).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(text);
        }
        Err(format!(
            "a token is one line of {LENGTH_MIN} to {LENGTH_MAX} ASCII characters with no spaces; \
             `openssl rand -hex 24` makes one"
        ))
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Token, String> {
        Token::trimmed(text).map(|text| Token { digest: digest("token", text), cookie: digest("cookie", text) })
    }
}

fn digest(purpose: &str, secret: &str) -> String {
    let mut context = Context::new(&SHA256);
    context.update(purpose.as_bytes());
    context.update(secret.as_bytes());
    hex::encode(context.finish())
}
