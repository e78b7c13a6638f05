//! Logical messages: a JSON object whose members are the layout's columns.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use super::headers::json_text;
use super::{Decoder, Event, Kind, Record, Row, Source, text};
use crate::Layout;

impl Decoder {
    pub fn message(&mut self, content: &[u8], source: Source) -> Event {
        let row = Row::new([("content", Kind::Bytes, Some(text::to_bytea(content).as_bytes()))]);
        Event {
            row,
            is_message: true,
            id_at: None,
            key_at: None,
            source: Some(source),
            record: self.members(content, source),
        }
    }

    fn members(&mut self, content: &[u8], source: Source) -> Result<Record, String> {
        let members: BTreeMap<String, &RawValue> =
            serde_json::from_slice(content).map_err(|error| format!("the message is not a JSON object: {error}"))?;
        let mut cells = BTreeMap::new();
        for (name, value) in &members {
            let array = (self.layout == Layout::Goharvest).then(|| serde_json::from_str(value.get()).ok()).flatten();
            let array = array.map(|elements: Vec<Option<String>>| Cow::from(text::to_array(elements)));
            cells.insert(name.as_str(), if array.is_some() { array } else { json_text(value)? });
        }
        let id = cells.entry(self.names.event_id.as_deref().unwrap_or_default()).or_default();
        id.get_or_insert_with(|| derived_id(source).into());
        let row = Row::new(cells.iter().map(|(name, cell)| (*name, Kind::Text, cell.as_deref().map(str::as_bytes))));
        self.learn(&row.columns);
        let record = self.record(&row)?;
        // A misspelt member must not turn an event into a tombstone.
        match self.names.value.as_deref().filter(|value| !members.contains_key(*value)) {
            Some(value) => Err(format!("the message has no member {value:?}; give null for a tombstone")),
            None => Ok(record),
        }
    }
}

/// The same whenever the message is read.
fn derived_id(source: Source) -> String {
    let hash = xxh3_128([source.commit.0, source.commit_ms as u64, source.number].map(u64::to_be_bytes).as_flattened());
    uuid::Builder::from_random_bytes(hash.to_be_bytes()).into_uuid().to_string()
}
