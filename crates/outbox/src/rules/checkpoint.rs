//! The record that each Kafka transaction carries beside its events. It is a stored format.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "lowercase")]
pub enum Checkpoint {
    Poll { token: Token },
    Cdc { origin: Origin, position: Position },
}

/// Names one attempt at one batch: 128 random bits, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(pub String);

/// The history of write-ahead log that a position belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub system: String,
    pub timeline: u32,
    pub slot: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Every transaction whose commit record begins before this has been sent.
    pub resume: Lsn,
    /// A transaction that was sent in part: its commit record, and how many of its events.
    pub part: Option<(Lsn, u64)>,
    /// The latest commit time of any event that was sent. One before `resume` with a later time is from another past.
    pub newest_ms: i64,
}

/// A place in the write-ahead log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Lsn(pub u64);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Checkpoint {
    pub fn encode(&self) -> String {
        serde_json::to_string(&Stored { format: FORMAT, content: self }).expect("plain data")
    }

    /// The error follows the checkpoint's name.
    pub fn decode(bytes: &[u8]) -> Result<Checkpoint, String> {
        let unreadable = |error| format!("is not one that hopline wrote ({error})");
        match serde_json::from_slice::<Stored<serde_json::Value>>(bytes).map_err(unreadable)? {
            Stored { format: FORMAT, content } => serde_json::from_value(content).map_err(unreadable),
            Stored { format, .. } => Err(format!("has format {format}, which needs a newer hopline")),
        }
    }
}

impl Token {
    pub fn random() -> Token {
        Token(format!("{:032x}", rand::random::<u128>()))
    }
}

impl Position {
    /// How far into the log it vouches for.
    pub fn farthest(&self) -> Lsn {
        self.part.map_or(self.resume, |(commit, _)| commit.max(self.resume))
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Lsn, &'static str> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        lsn.map(Lsn).ok_or("not a position in the log")
    }
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> String {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Lsn, &'static str> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_written_as_released() {
        let origin = Origin { system: "7301".into(), timeline: 2, slot: "s".into() };
        let position = Position { resume: Lsn(0x1_0000_00A0), part: Some((Lsn(0x1_0000_0FFF), 7)), newest_ms: 1500 };
        let expected = [Checkpoint::Poll { token: Token("00ff".into()) }, Checkpoint::Cdc { origin, position }];
        let stored = Vec::from_iter(include_str!("../../formats/1/checkpoints.jsonl").lines());
        assert_eq!(stored, expected.each_ref().map(Checkpoint::encode));
        assert_eq!(Vec::from_iter(stored.iter().map(|line| Checkpoint::decode(line.as_bytes()).unwrap())), expected);
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        assert_eq!(Checkpoint::decode(br#"{"format":2}"#).unwrap_err(), "has format 2, which needs a newer hopline");
        assert!(Checkpoint::decode(b"\xff").unwrap_err().starts_with("is not one that hopline wrote"));
    }
}
