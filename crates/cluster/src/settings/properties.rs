//! Properties files. Java reads escapes in them and librdkafka's tools do not.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};

use super::keys;

const FILE_BYTES_MAX: u64 = 1 << 20;
const BACKSLASH: &str = r"a backslash in it was read as an escape, as Java does; write \\ for one, or / in a path";

pub struct Property {
    pub key: String,
    pub value: String,
    pub line: usize,
    pub doubt: Option<&'static str>,
}

pub fn read_file(path: &Path, bytes_max: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(bytes_max + 1).read_to_end(&mut bytes)).map_err(|e| e.to_string())?;
    if bytes.len() as u64 > bytes_max {
        return Err(format!("it is over {} MiB", bytes_max >> 20));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let bytes = read_file(path, FILE_BYTES_MAX)?;
    // librdkafka's files are UTF-8 and Java's are Latin-1. A byte-order mark overrules both.
    let (text, ..) = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(&bytes);
    if text.contains('\0') {
        return Err("it is binary, or UTF-16 with no byte-order mark; save it as UTF-8".to_owned());
    }
    Ok(text.into_owned())
}

/// With `is_java`, no key is taken for librdkafka's.
pub fn parse(text: &str, is_java: bool) -> Result<Vec<Property>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_librdkafka = keys::is_librdkafka(text.lines().map(key_of));
    let mut lines = text.lines().zip(1..);
    let mut properties = Vec::new();
    while let Some((first, line)) = lines.next() {
        if first.trim_start().starts_with(['#', '!']) {
            continue;
        }
        let key = key_of(first);
        let mut source = first.to_owned();
        if !is_java && keys::is_literal(&key, is_librdkafka) {
            source = source.replace('\\', r"\\").replace(r"\\=", r"\=").replace(r"\\:", r"\:");
        }
        let mut last = line;
        while is_continued(&source)
            && let Some((next, number)) = lines.next()
        {
            source.pop();
            source += next.trim_start();
            last = number;
        }
        if keys::is_ours(&key) && !is_continued(&source) && is_continued(source.trim_end()) {
            return Err(format!("line {last} has a space after its last backslash, so it is not continued; remove it"));
        }
        let is_odd_escape = |after: &str| !after.starts_with([':', '=', '#', '!', 'u', '"', '\'']);
        let doubt = source.replace(r"\\", "").split('\\').skip(1).any(is_odd_escape).then_some(BACKSLASH);
        for parsed in PropertiesIter::new_with_encoding((source + "\n").as_bytes(), UTF_8) {
            let bad_escape = |_| format!(r"line {line} has a \u that gives no character; write \\ for a backslash");
            if let LineContent::KVPair(key, value) = parsed.map_err(bad_escape)?.consume_content() {
                properties.push(Property { key, value, line, doubt });
            }
        }
    }
    Ok(properties)
}

fn key_of(line: &str) -> String {
    keys::canonical(line.trim_start().split(['=', ':', ' ', '\t']).next().unwrap_or_default())
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}
