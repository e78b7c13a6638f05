//! A client's request, as the schema table reads it, and the answers that the gateway writes for it.

use bytes::Bytes;
use hopline_wire::{Schema, Value, WireError};
use kafka_protocol::ResponseError;

use super::shape::{List, Side};
use crate::error::Refusal;
use crate::frame::{self, Frame, Request};

/// Fields and list entries. An OffsetCommit for 100,000 partitions has five for each.
const REQUEST_VALUES_MAX: usize = 600_000;
/// The log directories of a broker with 100,000 replicas take a quarter of this.
const ANSWER_VALUES_MAX: usize = 2_000_000;

/// Fields in which Kafka says "none" with -1, since 0 would be an answer.
const NONE_IS_NEGATIVE: [&str; 15] = [
    "CommittedLeaderEpoch",
    "CommittedOffset",
    "EndOffset",
    "GenerationId",
    "LeaderEpoch",
    "LowWatermark",
    "NumPartitions",
    "Offset",
    "OngoingTxnProducerEpoch",
    "OngoingTxnProducerId",
    "ProducerEpoch",
    "ProducerId",
    "ReplicationFactor",
    "Timestamp",
    "TransactionStartTimeMs",
];

/// Why the gateway answers for some items itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub code: i16,
    /// For the versions that carry one. It must name no upstream address.
    pub message: Option<&'static str>,
}

impl Fault {
    pub fn explained(error: ResponseError, message: &'static str) -> Fault {
        Fault { code: error.code(), message: Some(message) }
    }
}

impl From<i16> for Fault {
    fn from(code: i16) -> Fault {
        Fault { code, message: None }
    }
}

pub struct Message {
    pub key: i16,
    pub version: i16,
    /// As it came, without its size.
    pub frame: Bytes,
    correlation_id: i32,
    header_size: usize,
    request: Schema,
    response: Schema,
}

impl Message {
    pub fn new(&Request { ref frame, key, version, correlation_id, .. }: &Request) -> Result<Message, Refusal> {
        let schemas = Schema::request(key).zip(Schema::response(key));
        let (request, response) = schemas.ok_or_else(|| Refusal::Other(format!("no API has the key {key}")))?;
        let header_size = request.split_frame(version, frame.clone())?.0.len();
        Ok(Message { key, version, frame: frame.clone(), correlation_id, header_size, request, response })
    }

    pub fn name(&self) -> &'static str {
        self.request.name()
    }

    pub fn body(&self) -> Result<Value, WireError> {
        self.request.decode_all(self.version, &self.frame[self.header_size..], REQUEST_VALUES_MAX)
    }

    /// The frame with another body. The header stays, so that brokers see the client's id.
    pub fn with_body(&self, body: &Value) -> Result<Bytes, WireError> {
        let mut frame = self.frame[..self.header_size].to_vec();
        self.request.encode(self.version, body, &mut frame)?;
        Ok(frame.into())
    }

    /// The body of a broker's answer.
    pub fn read(&self, answer: &Bytes) -> Result<Value, WireError> {
        let (_, body) = self.response.split_frame(self.version, answer.clone())?;
        self.response.decode_all(self.version, &body, ANSWER_VALUES_MAX)
    }

    /// A broker's answer, as it came.
    pub fn relay(&self, answer: Bytes) -> Frame {
        frame::relayed(self.correlation_id, answer)
    }

    pub fn answer(&self, body: &Value) -> Result<Frame, Refusal> {
        let mut answer = self.response.response_header(self.version, self.correlation_id);
        self.response.encode(self.version, body, &mut answer)?;
        Ok(self.relay(answer.into()))
    }

    /// The answer to `request` in which every item has failed.
    pub fn failed(&self, request: &Value, lists: &[List], fault: Fault) -> Value {
        self.failed_entry(request, lists, &[], fault)
    }

    fn failed_entry(&self, asked: &Value, lists: &[List], path: &[&str], fault: Fault) -> Value {
        let mut answer = self.response.blank(self.version, path);
        let Some((list, inner)) = lists.split_first() else {
            NONE_IS_NEGATIVE.iter().for_each(|field| answer.set(field, -1));
            answer.set("AuthorizedOperations", i32::MIN);
            answer.set("ErrorCode", fault.code);
            answer.set("PartitionErrorCode", fault.code);
            if let Some(message) = fault.message {
                answer.set("ErrorMessage", message);
            }
            return answer;
        };
        let name = list.name[Side::Answer as usize];
        let path = [path, &[name]].concat();
        let entries = asked.get(list.name[Side::Request as usize]).items().iter().map(|asked| {
            let mut entry = self.failed_entry(asked, inner, &path, fault);
            list.keys.iter().for_each(|[from, to]| entry.set(to, List::key(asked, from).clone()));
            entry
        });
        answer.set(name, Value::from_iter(entries));
        answer
    }
}

/// Of an item of an answer; 0 if it has none.
pub fn error_code(item: &Value) -> i16 {
    item.get("ErrorCode").int().or(item.get("PartitionErrorCode").int()).unwrap_or(0)
}
