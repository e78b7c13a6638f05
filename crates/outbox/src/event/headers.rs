//! The ways in which a row gives its headers.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{Header, text};

/// An object, or an array of pairs, which keeps their order and may repeat a name.
pub fn from_json(json: &str) -> Result<Vec<Header>, String> {
    let pairs = match json.trim_start().as_bytes().first() {
        Some(b'{') => serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map(Vec::from_iter),
        _ => serde_json::from_str::<Option<Vec<(String, &RawValue)>>>(json).map(Option::unwrap_or_default),
    };
    let pairs = pairs.map_err(|_| "its headers are neither a JSON object nor an array of [name, value] pairs")?;
    let header = |(name, value): (String, _)| Ok((name.into(), json_text(value)?.map(|text| text.into_owned().into())));
    pairs.into_iter().map(header).collect()
}

/// What a string says, and any other value as it is written.
pub fn json_text(value: &RawValue) -> Result<Option<Cow<'_, str>>, String> {
    match value.get() {
        "null" => Ok(None),
        json if json.starts_with('"') => serde_json::from_str(json)
            .map(|text: String| Some(text.into()))
            .map_err(|error| format!("bad JSON: {error}")),
        json => Ok(Some(json.into())),
    }
}

/// Two arrays, paired by position.
pub fn from_arrays(names: Option<&str>, values: Option<&str>) -> Result<Vec<Header>, String> {
    let [names, values] = [names, values].map(|array| array.map_or(Some(Vec::new()), text::array));
    let (names, values) = names.zip(values).ok_or("its header keys and values must be arrays of one dimension")?;
    if names.len() != values.len() {
        return Err(format!("it has {} header keys and {} header values", names.len(), values.len()));
    }
    let header = |(name, value): (Option<String>, Option<String>)| {
        Ok((Bytes::from(name.ok_or("one of its header keys is NULL")?), value.map(Bytes::from)))
    };
    names.into_iter().zip(values).map(header).collect()
}
