//! Reads `x-isotope` in any layout, with the coercions that the Java library's reader makes.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use serde_json::{Deserializer, Value};

use super::document::{HopsWithNulls, hop_json};
use super::{Fault, HOPS_MAX, Hop, NAME_BYTES_MAX, Stamp, TraceId, UNKNOWN};

const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));

/// Gives `None` for the literal `null`. Bytes after the first value are ignored.
#[cold]
pub fn parse<'a>(bytes: &[u8]) -> Result<Option<(Stamp<'a>, HopsWithNulls)>, Fault> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match Deserializer::from_slice(bytes).into_iter().next() {
        Some(Ok(Value::Null)) => Ok(None),
        Some(Ok(json @ Value::Object(_))) => document(&json).map(Some),
        _ => Err(Fault::Malformed),
    }
}

fn document<'a>(json: &Value) -> Result<(Stamp<'a>, HopsWithNulls), Fault> {
    let mut stamp = Stamp {
        trace: trace(&json["t"]).ok_or(Fault::Malformed)?,
        origin_ms: integer(&json["o"])?,
        origin_service: name(&json["s"])?,
        pipeline: name(&json["p"])?,
        evicted: boolean(&json["x"])?,
        ..Stamp::blank()
    };
    let hops = match &json["h"] {
        Value::Null => &[][..],
        Value::Array(hops) if hops.len() > HOPS_MAX => return Err(Fault::Huge),
        Value::Array(hops) => hops,
        _ => return Err(Fault::Malformed),
    };
    let mut hops_with_nulls = Vec::new();
    for (index, json) in hops.iter().enumerate() {
        let (hop, with_nulls) = hop(json)?;
        stamp.hops.push(hop);
        hops_with_nulls.extend(with_nulls.map(|json| (index, json)));
    }
    Ok((stamp, hops_with_nulls))
}

/// The hop and, if it has nulls, the JSON that the Java library would write back.
fn hop<'a>(json: &Value) -> Result<(Hop<'a>, Option<String>), Fault> {
    let (service, topic) = (name(&json["s"])?, name(&json["t"])?);
    let time_ms = integer(&json["m"])?.unwrap_or(0);
    let with_nulls = match json {
        Value::Object(_) if service.is_some() && topic.is_some() => None,
        Value::Object(_) => Some(hop_json(service.as_deref(), topic.as_deref(), time_ms)),
        Value::Null => Some(json.to_string()),
        _ => return Err(Fault::Malformed),
    };
    let [service, topic] = [service, topic].map(|name| name.unwrap_or(UNKNOWN.into()));
    Ok((Hop { service, topic, time_ms }, with_nulls))
}

fn trace(value: &Value) -> Option<TraceId> {
    let byte = |value: &Value| value.as_i64().filter(|n| (-128..256).contains(n)).map(|n| n as u8);
    let bytes = match value {
        Value::String(text) => BASE64.decode(text.split_ascii_whitespace().collect::<String>()).ok()?,
        Value::Array(values) => values.iter().map(byte).collect::<Option<_>>()?,
        _ => return None,
    };
    bytes.try_into().ok().map(TraceId)
}

fn name(value: &Value) -> Result<Option<Cow<'static, str>>, Fault> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) if text.len() > NAME_BYTES_MAX => Err(Fault::Huge),
        Value::String(text) => Ok(Some(text.clone().into())),
        Value::Number(_) | Value::Bool(_) => Ok(Some(value.to_string().into())),
        Value::Array(_) | Value::Object(_) => Err(Fault::Malformed),
    }
}

fn integer(value: &Value) -> Result<Option<i64>, Fault> {
    let whole = |float: f64| (float.abs() < i64::MAX as f64).then_some(float as i64);
    let integer = match value {
        Value::Null => return Ok(None),
        Value::String(text) if matches!(text.trim(), "" | "null") => return Ok(None),
        Value::String(text) => text.trim().parse().ok(),
        Value::Number(number) => number.as_i64().or_else(|| whole(number.as_f64()?)),
        _ => None,
    };
    integer.map(Some).ok_or(Fault::Malformed)
}

fn boolean(value: &Value) -> Result<bool, Fault> {
    match value {
        Value::Null => Ok(false),
        Value::Bool(flag) => Ok(*flag),
        Value::Number(number) => number.as_i64().map(|n| n != 0).ok_or(Fault::Malformed),
        Value::String(text) => match text.trim() {
            "true" | "True" | "TRUE" => Ok(true),
            "false" | "False" | "FALSE" | "" | "null" => Ok(false),
            _ => Err(Fault::Malformed),
        },
        _ => Err(Fault::Malformed),
    }
}
