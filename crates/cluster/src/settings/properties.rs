//! Properties files. Java reads escapes in them and librdkafka's tools do not.

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::keys;

const BACKSLASH: &str = r"a backslash in it was read as an escape, as Java does; write \\ for one, or / in a path";

pub struct Property {
    pub key: String,
    pub value: String,
    pub line: usize,
    pub doubt: Option<&'static str>,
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
