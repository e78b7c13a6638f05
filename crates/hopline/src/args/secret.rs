//! A secret from a file or a variable. It is never a flag's value, which other users of the machine could read.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::anyhow;

const FILE_BYTES_MAX: u64 = 64 << 10;

/// An empty variable goes to `parse` too, lest a secret that failed to arrive leave the door open. Errors name the flag
/// and not its value, which may be the secret itself, given by mistake.
pub fn read<T>(
    file: Option<&Path>,
    flag: &str,
    variable: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> anyhow::Result<Option<T>> {
    let (text, place) = match (file, env::var_os(variable)) {
        (Some(path), _) => {
            let text = File::open(path).and_then(|file| io::read_to_string(file.take(FILE_BYTES_MAX)));
            let unread = |error| anyhow!("cannot read the file of {flag} as UTF-8 text: {error}; check its path");
            (text.map_err(unread)?, flag)
        }
        (None, Some(text)) => (text.to_string_lossy().into_owned(), variable),
        (None, None) => return Ok(None),
    };
    parse(&text).map(Some).map_err(|why| anyhow!("in {place}: {why}"))
}
