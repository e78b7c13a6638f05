//! Small files that users give: settings, keys and tokens. An error is the cause alone.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};

const TEXT_BYTES_MAX: u64 = 1 << 20;

pub fn read_file(path: &Path, bytes_max: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(bytes_max + 1).read_to_end(&mut bytes)).map_err(|e| e.to_string())?;
    if bytes.len() as u64 > bytes_max {
        return Err(format!("it is over {} MiB", bytes_max >> 20));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let bytes = read_file(path, TEXT_BYTES_MAX)?;
    // librdkafka's files are UTF-8 and Java's are Latin-1. A byte-order mark overrules both.
    let (text, ..) = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(&bytes);
    if text.contains('\0') {
        return Err("it is binary, or UTF-16 with no byte-order mark; save it as UTF-8".to_owned());
    }
    Ok(text.into_owned())
}
