//! The entries of the one ordered log. It is a stored format: a version byte, and then postcard.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{Event, Name};
use crate::jaws::model::State;
use crate::jaws::{Topic, Who};

pub const FORMAT: u8 = 1;

/// A topic, and a partition of it.
pub type Lane = (Topic, i32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The rules' clock, which never goes back.
    pub time_ms: i64,
    pub name: Name,
    pub deed: Deed,
    pub source: Option<Source>,
    /// For people: a replay does not read it.
    pub new_state: Option<State>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deed {
    Event(Event),
    /// A bad record, and why.
    Skipped(String),
    /// Its state changed through an event of this other name, its parent or its class.
    Followed(Name),
}

/// The input record that an entry stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub lane: Lane,
    pub offset: i64,
    pub time_ms: i64,
    pub who: Arc<Who>,
}

/// Entries and snapshots alike.
pub fn encode(content: &impl Serialize, mut out: Vec<u8>) -> Vec<u8> {
    out.clear();
    out.push(FORMAT);
    postcard::to_extend(content, out).expect("plain data")
}

/// The error follows the name of what was read.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match bytes {
        [FORMAT, rest @ ..] => postcard::from_bytes(rest).map_err(|_| "is damaged".to_owned()),
        [format @ 2..=31, ..] => Err(format!("has format {format}, which needs a newer hopline")),
        _ => Err("was not written by hopline".to_owned()),
    }
}
