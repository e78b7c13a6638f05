//! Decoded messages, as Kafka's generated converters and Jackson write them.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hopline_wire::Value;

use super::text::{Piece, put};

pub struct Json<'a>(pub &'a Value);

impl Piece for Json<'_> {
    fn put(self, text: &mut Vec<u8>) {
        let comma = |place| if place > 0 { "," } else { "" };
        match self.0 {
            Value::Null => put!(text, "null"),
            Value::Bool(flag) => put!(text, *flag),
            Value::Int(number) => put!(text, *number),
            Value::Float(number) => put!(text, double(*number).as_str()),
            Value::Uuid(bytes) => put!(text, "\"", URL_SAFE_NO_PAD.encode(bytes).as_str(), "\""),
            Value::Bytes(bytes) => put!(text, "\"", STANDARD.encode(bytes).as_str(), "\""),
            Value::Text(string) => put_quoted(text, string),
            Value::List(items) => {
                text.push(b'[');
                items.iter().enumerate().for_each(|(place, item)| put!(text, comma(place), Json(item)));
                text.push(b']');
            }
            Value::Struct(fields) => {
                text.push(b'{');
                for (place, (name, value)) in fields.iter().enumerate() {
                    put!(text, comma(place), "\"");
                    text.push(name.as_bytes()[0].to_ascii_lowercase());
                    put!(text, &name[1..], "\":", Json(value));
                }
                text.push(b'}');
            }
        }
    }
}

/// Jackson writes the digits of an escape in upper case, which `serde_json` cannot.
fn put_quoted(text: &mut Vec<u8>, string: &str) {
    text.push(b'"');
    for byte in string.bytes() {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            8 | 9 | 10 | 12 | 13 => text.extend([b'\\', b"btn fr"[usize::from(byte - 8)]]),
            ..0x20 => put!(text, format!("\\u{byte:04X}").as_str()),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

/// As Java's `Double.toString`, with Jackson's quotes around what JSON has no number for.
fn double(number: f64) -> String {
    if !number.is_finite() {
        return format!("\"{}\"", number.to_string().replace("inf", "Infinity"));
    }
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}
