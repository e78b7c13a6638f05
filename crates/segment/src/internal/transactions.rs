//! What the coordinator writes each time that a transactional id changes state.

use std::collections::{BTreeMap, BTreeSet};

use hopline_wire::{Value, WireError};

use super::{Encoded, Layout, split_number};

const LOG: Layout = Layout { record_type: 0, key: "TransactionLogKey", value: "TransactionLogValue", version: 0 };

/// In the order of their stored numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransactionState {
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
    Dead,
    PrepareEpochFence,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionRecord {
    pub id: String,
    /// `None` once the id has expired.
    pub value: Option<TransactionValue>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionValue {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub timeout_ms: i32,
    pub state: TransactionState,
    pub partitions: BTreeSet<(String, i32)>,
    pub updated_ms: i64,
    /// -1 before the first transaction.
    pub started_ms: i64,
}

impl TransactionState {
    const ALL: [(Self, &str); 8] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::PrepareCommit, "PrepareCommit"),
        (Self::PrepareAbort, "PrepareAbort"),
        (Self::CompleteCommit, "CompleteCommit"),
        (Self::CompleteAbort, "CompleteAbort"),
        (Self::Dead, "Dead"),
        (Self::PrepareEpochFence, "PrepareEpochFence"),
    ];

    /// As the protocol and Kafka's tools spell it.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, own)| *own == name).map(|(state, _)| *state)
    }

    pub fn from_number(number: usize) -> Option<Self> {
        Self::ALL.get(number).map(|(state, _)| *state)
    }
}

impl TransactionRecord {
    /// Fails only for a string of more than 32,767 bytes.
    pub fn encode(&self) -> Result<Encoded, WireError> {
        let key = [("TransactionalId", self.id.as_str().into())];
        LOG.encode(key.into(), self.value.as_ref().map(TransactionValue::write))
    }

    /// `None` for a type of record that a later Kafka has added.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, WireError> {
        let (record_type, key) = split_number(LOG.key, key)?;
        if record_type != LOG.record_type {
            return Ok(None);
        }
        let id = LOG.key(key, |key| key.get("TransactionalId").text())?;
        Ok(Some(Self { id, value: LOG.value(value, TransactionValue::read)? }))
    }
}

impl TransactionValue {
    fn write(&self) -> Value {
        let mut topics = BTreeMap::<&str, Vec<i32>>::new();
        for (topic, partition) in &self.partitions {
            topics.entry(topic).or_default().push(*partition);
        }
        let entry = |(topic, ids): (&str, _)| [("Topic", topic.into()), ("PartitionIds", Value::from_iter(ids))];
        let partitions =
            (self.state != TransactionState::Empty).then(|| Value::from_iter(topics.into_iter().map(entry)));
        Value::from([
            ("ProducerId", self.producer_id.into()),
            ("ProducerEpoch", self.producer_epoch.into()),
            ("TransactionTimeoutMs", self.timeout_ms.into()),
            ("TransactionStatus", (self.state as i16).into()),
            ("TransactionPartitions", partitions.into()),
            ("TransactionLastUpdateTimestampMs", self.updated_ms.into()),
            ("TransactionStartTimestampMs", self.started_ms.into()),
        ])
    }

    fn read(value: &Value) -> Option<Self> {
        let mut partitions = BTreeSet::new();
        for entry in value.get("TransactionPartitions").items() {
            // A name is copied for each of its partitions, so it is held to Kafka's limit.
            let topic = entry.get("Topic").text().filter(|topic| topic.len() <= 249)?;
            for id in entry.get("PartitionIds").items() {
                partitions.insert((topic.clone(), id.int()?));
            }
        }
        Some(Self {
            producer_id: value.get("ProducerId").int()?,
            producer_epoch: value.get("ProducerEpoch").int()?,
            timeout_ms: value.get("TransactionTimeoutMs").int()?,
            state: TransactionState::from_number(value.get("TransactionStatus").int()?)?,
            partitions,
            updated_ms: value.get("TransactionLastUpdateTimestampMs").int()?,
            started_ms: value.get("TransactionStartTimestampMs").int()?,
        })
    }
}
