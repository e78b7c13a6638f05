//! Committed offsets, and the membership of classic groups.

use bytes::Bytes;
use hopline_wire::{Value, WireError};

use super::{Encoded, Layout, split_number};

const OFFSET: Layout = Layout { record_type: 1, key: "OffsetCommitKey", value: "OffsetCommitValue", version: 3 };
const GROUP: Layout = Layout { record_type: 2, key: "GroupMetadataKey", value: "GroupMetadataValue", version: 3 };
/// Laid out as [`OFFSET`] is.
const LEGACY_OFFSET_TYPE: i16 = 0;

/// A value of `None` deletes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupRecord {
    Offset { group: String, topic: String, partition: i32, value: Option<OffsetValue> },
    Group { group: String, value: Option<GroupValue> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetValue {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    pub committed_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupValue {
    pub protocol_type: String,
    pub generation: i32,
    pub protocol: Option<String>,
    pub leader: Option<String>,
    pub changed_ms: i64,
    pub members: Vec<MemberValue>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberValue {
    pub member_id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

impl GroupRecord {
    /// Fails only for a string of more than 32,767 bytes.
    pub fn encode(&self) -> Result<Encoded, WireError> {
        match self {
            Self::Offset { group, topic, partition, value } => {
                let (group, topic) = (group.as_str().into(), topic.as_str().into());
                let key = [("group", group), ("topic", topic), ("partition", (*partition).into())];
                OFFSET.encode(key.into(), value.as_ref().map(OffsetValue::write))
            }
            Self::Group { group, value } => {
                GROUP.encode([("group", group.as_str().into())].into(), value.as_ref().map(GroupValue::write))
            }
        }
    }

    /// `None` for a record of another type, such as those of the newer kinds of group.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, WireError> {
        let (record_type, key) = split_number(OFFSET.key, key)?;
        if record_type == GROUP.record_type {
            let group = GROUP.key(key, |key| key.get("group").text())?;
            Ok(Some(Self::Group { group, value: GROUP.value(value, GroupValue::read)? }))
        } else if [OFFSET.record_type, LEGACY_OFFSET_TYPE].contains(&record_type) {
            let (group, topic, partition) = OFFSET.key(key, |key| {
                Some((key.get("group").text()?, key.get("topic").text()?, key.get("partition").int()?))
            })?;
            Ok(Some(Self::Offset { group, topic, partition, value: OFFSET.value(value, OffsetValue::read)? }))
        } else {
            Ok(None)
        }
    }
}

impl OffsetValue {
    fn write(&self) -> Value {
        Value::from([
            ("offset", self.offset.into()),
            ("leaderEpoch", self.leader_epoch.into()),
            ("metadata", self.metadata.as_str().into()),
            ("commitTimestamp", self.committed_ms.into()),
        ])
    }

    fn read(value: &Value) -> Option<Self> {
        Some(Self {
            offset: value.get("offset").int()?,
            leader_epoch: value.get("leaderEpoch").int().unwrap_or(-1),
            metadata: value.get("metadata").text()?,
            committed_ms: value.get("commitTimestamp").int()?,
        })
    }
}

impl GroupValue {
    fn write(&self) -> Value {
        Value::from([
            ("protocolType", self.protocol_type.as_str().into()),
            ("generation", self.generation.into()),
            ("protocol", self.protocol.as_deref().into()),
            ("leader", self.leader.as_deref().into()),
            ("currentStateTimestamp", self.changed_ms.into()),
            ("members", self.members.iter().map(MemberValue::write).collect()),
        ])
    }

    fn read(value: &Value) -> Option<Self> {
        Some(Self {
            protocol_type: value.get("protocolType").text()?,
            generation: value.get("generation").int()?,
            protocol: value.get("protocol").text(),
            leader: value.get("leader").text(),
            changed_ms: value.get("currentStateTimestamp").int().unwrap_or(-1),
            members: value.get("members").items().iter().map(MemberValue::read).collect::<Option<_>>()?,
        })
    }
}

impl MemberValue {
    fn write(&self) -> Value {
        Value::from([
            ("memberId", self.member_id.as_str().into()),
            ("groupInstanceId", self.instance_id.as_deref().into()),
            ("clientId", self.client_id.as_str().into()),
            ("clientHost", self.client_host.as_str().into()),
            ("rebalanceTimeout", self.rebalance_timeout_ms.into()),
            ("sessionTimeout", self.session_timeout_ms.into()),
            ("subscription", self.subscription.clone().into()),
            ("assignment", self.assignment.clone().into()),
        ])
    }

    fn read(value: &Value) -> Option<Self> {
        Some(Self {
            member_id: value.get("memberId").text()?,
            instance_id: value.get("groupInstanceId").text(),
            client_id: value.get("clientId").text()?,
            client_host: value.get("clientHost").text()?,
            rebalance_timeout_ms: value.get("rebalanceTimeout").int().unwrap_or(-1),
            session_timeout_ms: value.get("sessionTimeout").int()?,
            subscription: value.get("subscription").bytes()?,
            assignment: value.get("assignment").bytes()?,
        })
    }
}
