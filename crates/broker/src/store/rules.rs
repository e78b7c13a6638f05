//! Topic configs. One that the broker would not honour is refused.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;

use super::{Defaults, Denied, is_internal};

/// Internal topics are replayed at each start, so their segments are small and soon compacted.
const INTERNAL_SEGMENT_BYTES_MAX: u64 = 4 << 20;
/// An index holds positions in 31 bits.
const INT_MAX: i64 = i32::MAX as i64;

/// As given when the topic was created.
pub type Configs = BTreeMap<String, String>;

/// What holds for a topic. A retention below 0 is none.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub delete: bool,
    pub compact: bool,
    pub internal: bool,
    pub segment_bytes: i64,
    pub retention_bytes: i64,
    pub retention_ms: i64,
    pub batch_bytes_max: i64,
    pub log_append_time: bool,
    /// How far ahead of the broker's clock a record's timestamp may be.
    pub ahead_ms_max: i64,
}

/// One config, as it is described to clients.
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    /// Kafka's number for the type of the value.
    pub kind: i8,
}

impl Setting {
    pub const BOOLEAN: i8 = 1;
    pub const STRING: i8 = 2;
    pub const INT: i8 = 3;
    pub const LONG: i8 = 5;
    pub const LIST: i8 = 7;
}

impl Rules {
    pub fn new(topic: &str, configs: &Configs, defaults: Defaults) -> Result<Rules, Denied> {
        let internal = is_internal(topic);
        let segment_bytes_max = if internal { INTERNAL_SEGMENT_BYTES_MAX } else { INT_MAX as u64 };
        let mut rules = Rules {
            delete: true,
            compact: false,
            internal,
            segment_bytes: defaults.segment_bytes.min(segment_bytes_max) as i64,
            retention_bytes: defaults.retention_bytes.try_into().unwrap_or(-1),
            retention_ms: -1,
            batch_bytes_max: 1_048_588,
            log_append_time: false,
            ahead_ms_max: 3_600_000,
        };
        for (name, value) in configs {
            rules.set(name, value.trim()).map_err(|reason| {
                Denied::new(ResponseError::InvalidConfig, format!("cannot set {name} to '{value}': {reason}"))
            })?;
        }
        Ok(rules)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let number = |range: RangeInclusive<i64>| {
            let number = value.parse().ok().filter(|number| range.contains(number));
            number.ok_or(format!("give a whole number from {} to {}", range.start(), range.end()))
        };
        match (name, value) {
            ("cleanup.policy", _) => {
                let policies: Vec<_> = value.split(',').map(str::trim).collect();
                if policies.iter().any(|policy| !["delete", "compact"].contains(policy)) {
                    return Err("give delete, compact or both".to_owned());
                }
                (self.delete, self.compact) = (policies.contains(&"delete"), policies.contains(&"compact"));
            }
            ("segment.bytes", _) => self.segment_bytes = number(1024..=INT_MAX)?,
            ("retention.bytes", _) => self.retention_bytes = number(-1..=i64::MAX)?,
            ("retention.ms", _) => self.retention_ms = number(-1..=i64::MAX)?,
            ("max.message.bytes", _) => self.batch_bytes_max = number(0..=INT_MAX)?,
            ("message.timestamp.after.max.ms", _) => self.ahead_ms_max = number(0..=i64::MAX)?,
            ("message.timestamp.type", "CreateTime") => self.log_append_time = false,
            ("message.timestamp.type", "LogAppendTime") => self.log_append_time = true,
            ("message.timestamp.type", _) => return Err("give CreateTime or LogAppendTime".to_owned()),
            ("compression.type", "producer") | ("min.insync.replicas", "1") => {}
            ("compression.type", _) => return Err("this broker never recompresses; give producer".to_owned()),
            ("min.insync.replicas", _) => return Err("this broker is one node; give 1".to_owned()),
            _ => {
                let known: Vec<_> = self.settings().iter().map(|setting| setting.name).collect();
                return Err(format!("this broker implements only {}", known.join(", ")));
            }
        }
        Ok(())
    }

    pub fn settings(&self) -> [Setting; 9] {
        let policy = match (self.compact, self.delete) {
            (true, true) => "compact,delete",
            (true, false) => "compact",
            (false, _) => "delete",
        };
        let clock = if self.log_append_time { "LogAppendTime" } else { "CreateTime" };
        [
            ("cleanup.policy", policy.to_owned(), Setting::LIST),
            ("compression.type", "producer".to_owned(), Setting::STRING),
            ("max.message.bytes", self.batch_bytes_max.to_string(), Setting::INT),
            ("message.timestamp.after.max.ms", self.ahead_ms_max.to_string(), Setting::LONG),
            ("message.timestamp.type", clock.to_owned(), Setting::STRING),
            ("min.insync.replicas", "1".to_owned(), Setting::INT),
            ("retention.bytes", self.retention_bytes.to_string(), Setting::LONG),
            ("retention.ms", self.retention_ms.to_string(), Setting::LONG),
            ("segment.bytes", self.segment_bytes.to_string(), Setting::INT),
        ]
        .map(|(name, value, kind)| Setting { name, value, kind })
    }
}
