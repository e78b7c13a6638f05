//! Records of the JAWS topics, as they are read and written.

use std::sync::Arc;

use hopline_wire::HeaderList;
use serde::{Deserialize, Serialize};

use super::model::{AlarmOverrideKey, AlarmOverrideUnion, Kind, Override};
use super::{Codec, Part, Topic};
use crate::Error;

/// Marks what a processor wrote, which is never input to one.
const OWN: &[u8] = b"hopline-own";
const HEADER_BYTES_MAX: usize = 256;

/// The three headers that every JAWS client adds. Anyone who may write can put anything there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Who {
    pub user: String,
    pub producer: String,
    pub host: String,
}

/// A record that was read, and is not decoded yet.
#[derive(Clone, Debug)]
pub struct Incoming {
    pub offset: i64,
    pub time_ms: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub who: Arc<Who>,
    pub is_own: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub name: Arc<str>,
    /// Of an override.
    pub kind: Option<Kind>,
}

/// A record to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub topic: Topic,
    pub key: Key,
    /// Without its frame. `None` deletes the key.
    pub body: Option<Vec<u8>>,
    /// Whom it is from, if not the writer.
    pub who: Option<Arc<Who>>,
    /// Where the key is already, if that is known.
    pub partition: Option<i32>,
}

impl Who {
    /// This process.
    pub fn here(producer: &str) -> Who {
        let (user, host) = (whoami::username().unwrap_or_default(), whoami::hostname().unwrap_or_default());
        Who { user, producer: producer.to_owned(), host }
    }

    pub(crate) fn headers(&self, is_own: bool) -> HeaderList {
        let mut list = HeaderList::default();
        for (name, value) in [("user", &self.user), ("producer", &self.producer), ("host", &self.host)] {
            list.push(name.as_bytes(), Some(value.as_bytes()));
        }
        if is_own {
            list.push(OWN, Some(b"1"));
        }
        list
    }
}

impl Incoming {
    /// `last` is the writer of the record before, which it mostly shares.
    pub fn new(record: &hopline_wire::Record<'_>, last: &mut Arc<Who>) -> Incoming {
        let (mut given, mut is_own) = ([&b""[..]; 3], false);
        for (name, value) in record.headers() {
            is_own |= name == OWN;
            if let Some(at) = [&b"user"[..], b"producer", b"host"].iter().position(|known| *known == name) {
                given[at] = value.map_or(b"", |value| &value[..value.len().min(HEADER_BYTES_MAX)]);
            }
        }
        if given != [&last.user, &last.producer, &last.host].map(String::as_bytes) {
            let [user, producer, host] = given.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            *last = Arc::new(Who { user, producer, host });
        }
        let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
        Incoming { offset: record.offset, time_ms: record.timestamp, key, value, who: last.clone(), is_own }
    }

    /// The outer error is an outage, and the inner one says why the record is bad.
    pub async fn key(&self, topic: Topic, codec: &mut Codec) -> Result<Result<Key, String>, Error> {
        let Some(bytes) = &self.key else { return Ok(Err("it has no key".to_owned())) };
        let key = if topic == Topic::Overrides {
            let key = codec.decode(Part::OverrideKey, bytes).await?.map_err(|why| format!("of its key, {why}"));
            key.map(|AlarmOverrideKey { name, r#type }| Key { name: name.into(), kind: Some(r#type) })
        } else {
            str::from_utf8(bytes).map(Key::named).map_err(|_| "its key is not UTF-8".to_owned())
        };
        Ok(key.and_then(|key| Key::check(&key.name).map(|()| key)))
    }

    /// As [`Incoming::key`].
    pub async fn value<T: serde::de::DeserializeOwned>(
        &self,
        topic: Topic,
        codec: &mut Codec,
    ) -> Result<Result<Option<T>, String>, Error> {
        match &self.value {
            Some(bytes) => Ok(codec.decode(Part::Value(topic), bytes).await?.map(Some)),
            None => Ok(Ok(None)),
        }
    }

    /// As [`Incoming::key`].
    pub async fn as_override(&self, key: &Key, codec: &mut Codec) -> Result<Result<Option<Override>, String>, Error> {
        let value: Result<Option<AlarmOverrideUnion>, _> = self.value(Topic::Overrides, codec).await?;
        Ok(value
            .and_then(|value| value.map(|value| key.check_override(&value.union).map(|()| value.union)).transpose()))
    }
}

impl Key {
    const NAME_BYTES_MAX: usize = 1024;

    pub fn named(name: &str) -> Key {
        Key { name: name.into(), kind: None }
    }

    pub fn check(name: &str) -> Result<(), String> {
        let fits = (1..=Key::NAME_BYTES_MAX).contains(&name.len());
        fits.then_some(()).ok_or_else(|| format!("a name has 1 to {} bytes", Key::NAME_BYTES_MAX))
    }

    pub fn check_override(&self, value: &Override) -> Result<(), String> {
        match self.kind {
            Some(kind) if kind != value.kind() => {
                Err(format!("its key says {}, and its value is {}", kind.symbol(), value.kind().symbol()))
            }
            _ => Ok(()),
        }
    }
}

impl Write {
    pub fn new(topic: Topic, key: Key, value: Option<&impl Serialize>) -> Write {
        Write { topic, key, body: value.map(|value| Part::Value(topic).body(value)), who: None, partition: None }
    }

    pub fn of_override(name: &str, kind: Kind, value: Option<Override>) -> Write {
        let key = Key { name: name.into(), kind: Some(kind) };
        Write::new(Topic::Overrides, key, value.map(|union| AlarmOverrideUnion { union }).as_ref())
    }
}
