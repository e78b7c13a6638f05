//! PEM, also as it is after a trip through a properties file: with spaces, `\n` or nothing for line breaks.

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use super::{Key, Store, StoreError};

const DAMAGED: StoreError = StoreError::Damaged("PEM text");
const LINE_CHARS: usize = 64;

pub fn read(text: &str) -> Result<Store, StoreError> {
    let text = text.replace("\\r", "").replace("\\n", "\n");
    let mut blocks = text.split("-----BEGIN ").skip(1).peekable();
    blocks.peek().ok_or(StoreError::Format)?;
    let mut store = Store::default();
    for block in blocks {
        let (label, rest) = block.split_once("-----").ok_or(DAMAGED)?;
        let (body, _) = rest.split_once("-----END ").ok_or(DAMAGED)?;
        let block = format!("-----BEGIN {label}-----\n{}-----END {label}-----\n", lines(body));
        if matches!(label, "CERTIFICATE" | "X509 CERTIFICATE") && !body.contains(':') {
            store.certificates.push(X509::from_pem(block.as_bytes()).map_err(|_| DAMAGED)?);
        } else if label.ends_with("PRIVATE KEY") {
            store.keys.push(Key::Pem(block));
        }
    }
    Ok(store)
}

/// A block's body as OpenSSL wants it. A key that is encrypted the traditional way has headers.
fn lines(body: &str) -> String {
    let mut lines = String::new();
    let mut words = body.split_whitespace().peekable();
    while let Some(header) = words.next_if(|word| word.ends_with(':')) {
        lines += &format!("{header} {}\n", words.next().unwrap_or_default());
    }
    if !lines.is_empty() {
        lines.push('\n');
    }
    let base64: Vec<_> = words.flat_map(str::chars).collect();
    lines.extend(base64.chunks(LINE_CHARS).flat_map(|line| line.iter().chain(&['\n'])));
    lines
}

pub fn key(block: &str, password: &str) -> Result<PKey<Private>, StoreError> {
    // With no callback, OpenSSL would ask on the terminal.
    let key = PKey::private_key_from_pem_callback(block.as_bytes(), |buffer| {
        let length = password.len().min(buffer.len());
        buffer[..length].copy_from_slice(&password.as_bytes()[..length]);
        Ok(length)
    });
    key.map_err(|_| if block.contains("ENCRYPTED") { StoreError::KeyPassword } else { DAMAGED })
}
