//! Values as Postgres prints them, and as Connect's JSON converter does.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

pub fn bytea(text: &[u8]) -> Option<Vec<u8>> {
    let digits = text.strip_prefix(b"\\x")?;
    let mut bytes = vec![0; digits.len() / 2];
    const_hex::decode_to_slice(digits, &mut bytes).ok().map(|()| bytes)
}

pub fn to_bytea(bytes: &[u8]) -> String {
    format!("\\x{}", const_hex::encode(bytes))
}

/// Of a timestamp, which without a zone is taken as UTC, or of a number of milliseconds.
pub fn epoch_ms(text: &str) -> Option<i64> {
    let without_zone = || text.parse::<DateTime>().ok()?.to_zoned(TimeZone::UTC).ok().map(|time| time.timestamp());
    text.parse().ok().or_else(|| Some(text.parse::<jiff::Timestamp>().ok().or_else(without_zone)?.as_millisecond()))
}

/// The elements of an array of one dimension.
pub fn array(text: &str) -> Option<Vec<Option<String>>> {
    let text = if text.starts_with('[') { text.split_once('=')?.1 } else { text };
    let mut rest = text.strip_prefix('{')?.strip_suffix('}')?;
    let mut elements = Vec::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut element, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => element.push(characters.next()?),
                    character => element.push(character),
                }
            }
            elements.push(Some(element));
            rest = characters.as_str();
        } else {
            let word;
            (word, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            if word.starts_with('{') {
                return None;
            }
            elements.push((word != "NULL").then(|| word.to_owned()));
        }
        rest = rest.strip_prefix(',').unwrap_or(rest);
    }
    Some(elements)
}

/// An array as Postgres reads it.
pub fn to_array<T: AsRef<str>>(elements: impl IntoIterator<Item = Option<T>>) -> String {
    let mut text = String::from("{");
    for element in elements {
        text += if text.len() > 1 { "," } else { "" };
        let Some(element) = element else {
            text += "NULL";
            continue;
        };
        text.push('"');
        match element.as_ref() {
            element if element.contains(['\\', '"']) => text += &element.replace('\\', "\\\\").replace('"', "\\\""),
            element => text += element,
        }
        text.push('"');
    }
    text + "}"
}

/// Byte for byte as Jackson writes it, since a key's bytes pick its partition.
pub fn json_string(text: &str) -> String {
    let mut json = String::with_capacity(text.len() + 16);
    json.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => json.extend(['\\', character]),
            '\u{8}' => json += "\\b",
            '\t' => json += "\\t",
            '\n' => json += "\\n",
            '\u{c}' => json += "\\f",
            '\r' => json += "\\r",
            ' '..='\u{ffff}' => json.push(character),
            _ => character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| json += &format!("\\u{unit:04X}")),
        }
    }
    json + "\""
}
