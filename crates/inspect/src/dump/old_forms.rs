//! The text forms of `__consumer_offsets` up to Kafka 3.7, and of `__transaction_state` up to 4.0.
//! `None` is a record on which those releases throw.

use hopline_segment::internal::java_hash;
use hopline_wire::{Schema, Value};

use super::coordinator::{consumer_protocol, transaction_state};
use super::decoder::{Pair, Shown, TOMBSTONE, versioned};
use super::segment::Entry;
use super::text::sort_as_scala;

pub fn offsets(entry: &Entry) -> Option<Pair<'static>> {
    match versioned(entry.key?)? {
        (0 | 1, key) => {
            let key = Schema::named("OffsetCommitKey")?.decode(0, key).ok()?;
            let (group, topic) = (key.get("group").text()?, key.get("topic").text()?);
            let key = format!("offset_commit::group={group},partition={topic}-{}", number(&key, "partition")?);
            pair(key, entry, "OffsetCommitValue", committed_offset)
        }
        (2, key) => {
            let group = Schema::named("GroupMetadataKey")?.decode(0, key).ok()?.get("group").text()?;
            pair(format!("group_metadata::group={group}"), entry, "GroupMetadataValue", group_state)
        }
        (version, _) => unknown(version),
    }
}

pub fn transaction(entry: &Entry) -> Option<Pair<'static>> {
    match versioned(entry.key?)? {
        (0, key) => {
            let id = Schema::named("TransactionLogKey")?.decode(0, key).ok()?.get("TransactionalId").text()?;
            pair(format!("transaction_metadata::transactionalId={id}"), entry, "TransactionLogValue", transaction_value)
        }
        (version, _) => unknown(version),
    }
}

fn unknown(version: i16) -> Option<Pair<'static>> {
    Some((Some(Shown::Made(format!("unknown::version={version}"))), None))
}

type Show = fn(&Value) -> Option<Shown<'static>>;

fn pair(key: String, entry: &Entry, schema: &'static str, show: Show) -> Option<Pair<'static>> {
    let Some(value) = entry.value else { return Some((Some(Shown::Made(key)), Some(TOMBSTONE))) };
    let (version, body) = versioned(value)?;
    Some((Some(Shown::Made(key)), Some(show(&Schema::named(schema)?.decode(version, body).ok()?)?)))
}

fn number(value: &Value, field: &str) -> Option<i64> {
    value.get(field).int()
}

fn committed_offset(value: &Value) -> Option<Shown<'static>> {
    let (offset, metadata) = (number(value, "offset")?, value.get("metadata").text()?);
    let label = if metadata.is_empty() { "" } else { ",metadata=" };
    Some(Shown::Made(format!("offset={offset}{label}{metadata}")))
}

fn group_state(value: &Value) -> Option<Shown<'static>> {
    let is_consumer = value.get("protocolType").text()? == "consumer";
    let member = |member: &Value| {
        let bytes = member.get("assignment").bytes()?;
        Some((member.get("memberId").text()?, if is_consumer { assignment(&bytes)? } else { hex(&bytes) }))
    };
    let mut members = value.get("members").items().iter().map(member).collect::<Option<Vec<_>>>()?;
    sort_as_scala(&mut members, |(id, _)| java_hash(id));
    let members: Vec<_> = members.iter().map(|(id, assigned)| format!("{id}={assigned}")).collect();
    let state = Value::from([
        ("protocolType", value.get("protocolType").clone()),
        ("protocol", value.get("protocol").clone()),
        ("generationId", value.get("generation").clone()),
        ("assignment", Value::Text(format!("{{{}}}", members.join(",")))),
    ]);
    Some(state.into())
}

fn assignment(bytes: &[u8]) -> Option<String> {
    let assignment = consumer_protocol("ConsumerProtocolAssignment", bytes)?;
    let list = names(&partitions(assignment.get("AssignedPartitions"), "Partitions")?).join(", ");
    let user_data = hex(&assignment.get("UserData").bytes().unwrap_or_default());
    Some(format!("[{list}]{}{user_data}", if user_data.is_empty() { "" } else { ":" }))
}

/// As one large number, so without leading zeros.
fn hex(bytes: &[u8]) -> String {
    let digits: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
    digits[digits.find(|digit| digit != '0').unwrap_or(digits.len().saturating_sub(1))..].to_owned()
}

fn transaction_value(value: &Value) -> Option<Shown<'static>> {
    let state = transaction_state(value)?;
    let listed = if state == "Empty" { &Value::Null } else { value.get("TransactionPartitions") };
    let mut partitions = partitions(listed, "PartitionIds")?;
    sort_as_scala(&mut partitions, |(topic, id)| id.wrapping_add(31).wrapping_mul(31).wrapping_add(java_hash(topic)));
    Some(Shown::Made(format!(
        "producerId:{},producerEpoch:{},state={state},partitions=[{}],txnLastUpdateTimestamp={},txnTimeoutMs={}",
        number(value, "ProducerId")?,
        number(value, "ProducerEpoch")?,
        names(&partitions).join(","),
        number(value, "TransactionLastUpdateTimestampMs")?,
        number(value, "TransactionTimeoutMs")?,
    )))
}

/// A topic's name is repeated for each partition, so a small record could ask for endless text.
const NAMES_BYTES_MAX: usize = 32 << 20;

fn partitions<'a>(topics: &'a Value, ids: &str) -> Option<Vec<(&'a str, i32)>> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    for topic in topics.items() {
        let Value::Text(name) = topic.get("Topic") else { return None };
        for id in topic.get(ids).items() {
            bytes = Some(bytes + name.len()).filter(|bytes| *bytes <= NAMES_BYTES_MAX)?;
            found.push((name.as_str(), id.int()?));
        }
    }
    Some(found)
}

fn names(partitions: &[(&str, i32)]) -> Vec<String> {
    partitions.iter().map(|(topic, id)| format!("{topic}-{id}")).collect()
}
