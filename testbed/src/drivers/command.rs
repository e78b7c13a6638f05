//! What tests ask of a Kafka client.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names a producer or a consumer.
pub type Id = usize;
pub type Settings<'a> = BTreeMap<&'a str, &'a str>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub timestamp: i64,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
    pub partition: i32,
}

/// A topic stands for its partition 0, except in `CreateTopic`, `Send` and `Subscribe`.
///
/// The drivers in Go and JavaScript lack `CreateTopic`, `Read`, `Committed` and `OffsetAt`.
#[derive(Debug, Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Command<'a> {
    CreateTopic {
        topic: &'a str,
        partitions: i32,
    },
    /// With a `transactional.id`, it is then ready to begin.
    Producer {
        id: Id,
        settings: Settings<'a>,
    },
    Begin {
        id: Id,
    },
    Commit {
        id: Id,
    },
    Abort {
        id: Id,
    },
    /// Gives the acknowledged offsets.
    Send {
        id: Id,
        topic: &'a str,
        records: &'a [Message],
    },
    SendOffset {
        id: Id,
        consumer: Id,
        topic: &'a str,
        offset: i64,
    },
    Consumer {
        id: Id,
        settings: Settings<'a>,
    },
    /// Gives every `(offset, message)` that the consumer may see, and its end offset.
    Read {
        id: Id,
        topic: &'a str,
    },
    Subscribe {
        id: Id,
        topic: &'a str,
    },
    /// Gives the `(offset, message)`s of one short poll, and the partitions that the member holds.
    Poll {
        id: Id,
    },
    CommitOffset {
        id: Id,
        topic: &'a str,
        offset: i64,
    },
    Committed {
        id: Id,
        topic: &'a str,
    },
    OffsetAt {
        id: Id,
        topic: &'a str,
        timestamp: i64,
    },
    Close {
        id: Id,
    },
    /// Only for Java, as is `DescribeGroup`.
    DescribeTransaction {
        name: &'a str,
        topic: &'a str,
    },
    DescribeGroup {
        name: &'a str,
    },
}

pub trait Client: Send {
    fn call(&mut self, command: &Command) -> Result<Value, String>;
}
