//! The JSON forms of `__consumer_offsets`, `__transaction_state` and `__share_group_state`.

use std::collections::HashMap;

use hopline_segment::internal::TransactionState;
use hopline_wire::{Schema, Stored, Value, WireError};

use super::decoder::{Pair, Shown, TOMBSTONE, versioned};
use super::segment::Entry;
use super::{Release, Stop};

pub fn transaction_state(value: &Value) -> Option<&'static str> {
    TransactionState::from_number(value.get("TransactionStatus").int()?).map(TransactionState::name)
}

pub struct Coordinator {
    /// The key and value of each type of record.
    types: HashMap<i16, (Schema, Schema)>,
    release: Release,
}

impl Coordinator {
    pub fn new(key: Stored, value: Stored, release: Release) -> Self {
        let values: HashMap<_, _> = Schema::all(value).collect();
        let types = Schema::all(key).filter_map(|(id, key)| Some((id, (key, *values.get(&id)?)))).collect();
        Self { types, release }
    }

    /// Only a missing key stops the dump. Other faults are told in the key's place.
    pub fn decode(&self, entry: &Entry) -> Result<Pair<'static>, Stop> {
        let Some(key) = entry.key else {
            return Err(Stop::Input(format!(
                "Failed to decode message at offset {} using the specified decoder (message had a missing key)",
                entry.offset
            )));
        };
        Ok(self.pair(key, entry).unwrap_or_else(|reason| {
            (Some(Shown::Made(format!("Error at offset {}, skipping. {reason}", entry.offset))), None)
        }))
    }

    fn pair(&self, key: &[u8], entry: &Entry) -> Result<Pair<'static>, String> {
        let unreadable = |part: &str, version: i16, error: WireError| {
            format!("Could not read record with version {version} from {part}'s buffer due to: {error}.")
        };
        let (id, key) = versioned(key).ok_or("Could not read version from key's buffer.")?;
        let Some((key_schema, value_schema)) = self.types.get(&id) else {
            let text = format!("Unknown record type {id} at offset {}, skipping.", entry.offset);
            return Ok((Some(Shown::Made(text)), None));
        };
        let (key, _) = key_schema.decode_shown(0, key).map_err(|error| unreadable("key", id, error))?;
        let key = Some(envelope("type", id, key));
        let Some(value) = entry.value else { return Ok((key, Some(TOMBSTONE))) };
        let (version, value) = versioned(value).ok_or("Could not read version from value's buffer.")?;
        let (mut value, _) = value_schema.decode_shown(version, value).map_err(|error| match error {
            WireError::Version { .. } => format!("Found an unknown record version {version} for {id} type"),
            error => unreadable("value", version, error),
        })?;
        match value_schema.name() {
            "GroupMetadataValue" => open_members(&mut value),
            "TransactionLogValue" if self.release >= Release(4, 4) => name_state(&mut value),
            _ => {}
        }
        Ok((key, Some(envelope("version", version, value))))
    }
}

fn envelope(label: &'static str, number: i16, data: Value) -> Shown<'static> {
    Value::from([(label, Value::Text(number.to_string())), ("data", data)]).into()
}

fn field<'a>(value: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Struct(fields) = value else { return None };
    fields.iter_mut().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn name_state(value: &mut Value) {
    let name = transaction_state(value);
    if let Some(status) = field(value, "TransactionStatus") {
        *status = Value::Text(name.map_or_else(|| status.int::<i64>().unwrap_or_default().to_string(), String::from));
    }
}

/// Decodes in place what the members of a consumer group hold as bytes. What cannot be decoded stays so.
fn open_members(group: &mut Value) {
    if group.get("protocolType").text().as_deref() != Some("consumer") {
        return;
    }
    let Some(Value::List(members)) = field(group, "members") else { return };
    for member in members {
        for (name, schema) in
            [("subscription", "ConsumerProtocolSubscription"), ("assignment", "ConsumerProtocolAssignment")]
        {
            if let Some(slot) = field(member, name)
                && let Some(opened) = slot.bytes().and_then(|bytes| consumer_protocol(schema, &bytes))
            {
                *slot = opened;
            }
        }
    }
}

/// Later versions only add fields at the end, so they are read as the newest.
pub fn consumer_protocol(name: &'static str, bytes: &[u8]) -> Option<Value> {
    let (schema, (version, body)) = (Schema::named(name)?, versioned(bytes)?);
    schema.decode(version.min(schema.newest_version()), body).ok()
}
