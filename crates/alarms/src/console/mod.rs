//! The operator's client of the JAWS topics, for the commands and for the pages.

mod board;
mod filter;
mod history;

use std::collections::BTreeMap;

use hopline_runtime::text::closest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

pub use board::Board;
pub use filter::{Filtered, Rule};
pub use history::Happening;

use crate::jaws::model::*;
use crate::jaws::{Incoming, Key, Topic, Who, Write, files};
use crate::reading::Reader;
use crate::site::Site;
use crate::{Address, Error};

/// What an operator does to one alarm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Activate(Activation),
    Set(Override),
    /// To remove a latch is to acknowledge.
    Remove(Kind),
}

/// The newest record of each key, with its partition.
type Table = BTreeMap<Key, (i32, Incoming)>;

pub struct Console {
    site: Site,
    /// Records and damaged batches that could not be read, which each read adds to.
    pub skipped: usize,
}

impl Operation {
    pub(crate) fn write(&self, name: &str) -> Result<Write, Error> {
        let write = match self.clone() {
            Operation::Activate(union) => {
                Write::new(Topic::Activations, Key::named(name), Some(&AlarmActivationUnion { union }))
            }
            Operation::Set(value) => Write::of_override(name, value.kind(), Some(value)),
            Operation::Remove(kind) => Write::of_override(name, kind, None),
        };
        write.check_size().map(|()| write).map_err(Error::Setup)
    }
}

/// With the name that was most likely meant.
pub fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    Error::Setup(match closest(name, known) {
        Some(known) => format!("there is no alarm {name:?}; did you mean {known:?}?"),
        None => format!("there is no alarm {name:?}; `hopline alarms list` shows them"),
    })
}

impl Console {
    pub async fn connect(address: &Address) -> Result<Console, Error> {
        Ok(Console { site: address.connect().await?, skipped: 0 })
    }

    /// Writes nothing unless every name is known. One that is not registered is known if it is activated or overridden.
    pub async fn operate(&mut self, names: &[String], operation: &Operation, who: &Who) -> Result<(), Error> {
        let mut known = self.table(Topic::Alarms).await?;
        let mut missing = names.iter().filter(|name| !known.contains_key(&Key::named(name))).peekable();
        if missing.peek().is_some() {
            known.extend(self.table(Topic::Activations).await?);
            known.extend(self.table(Topic::Overrides).await?.into_iter().map(|(key, at)| (Key::named(&key.name), at)));
        }
        if let Some(name) = names.iter().find(|name| !known.contains_key(&Key::named(name))) {
            return Err(unknown(name, known.keys().map(|key| &*key.name)));
        }
        self.send(names.iter().map(|name| operation.write(name)).collect::<Result<_, _>>()?, who).await
    }

    /// On a topic with several partitions a key stays in the one that it has, whichever client chose that.
    pub async fn send(&mut self, mut writes: Vec<Write>, who: &Who) -> Result<(), Error> {
        // Classes before their alarms, and those before what happens to them.
        writes.sort_by_key(|write| write.topic);
        for of_topic in writes.chunk_by_mut(|a, b| a.topic == b.topic) {
            if self.site.partitions(of_topic[0].topic) > 1 {
                let table = self.table(of_topic[0].topic).await?;
                of_topic
                    .iter_mut()
                    .for_each(|write| write.partition = table.get(&write.key).map(|(partition, _)| *partition));
            }
            self.site.write(of_topic, who, false).await?;
        }
        Ok(())
    }

    /// The lines of the JAWS file, sorted by key.
    pub async fn export(&mut self, topic: Topic) -> Result<Vec<String>, Error> {
        match topic {
            Topic::Systems => self.lines::<AlarmSystem>(topic).await,
            Topic::Locations => self.lines::<AlarmLocation>(topic).await,
            Topic::Actions => self.lines::<Action>(topic).await,
            Topic::Alarms => self.lines::<Alarm>(topic).await,
            Topic::Activations => self.lines::<AlarmActivationUnion>(topic).await,
            Topic::Overrides => self.lines::<AlarmOverrideUnion>(topic).await,
            Topic::EffectiveRegistrations => self.lines::<EffectiveRegistration>(topic).await,
            Topic::EffectiveNotifications => self.lines::<EffectiveNotification>(topic).await,
            Topic::EffectiveAlarms => self.lines::<EffectiveAlarm>(topic).await,
        }
    }

    async fn lines<T: DeserializeOwned + Serialize>(&mut self, topic: Topic) -> Result<Vec<String>, Error> {
        let values = self.values::<T>(topic).await?;
        values.iter().map(|(key, value)| files::line(key, value).map_err(Error::Setup)).collect()
    }

    async fn values<T: DeserializeOwned>(&mut self, topic: Topic) -> Result<BTreeMap<Key, T>, Error> {
        let mut values = BTreeMap::new();
        for (key, (partition, record)) in self.table(topic).await? {
            match record.value(topic, &mut self.site.codec).await? {
                Ok(value) => values.extend(value.map(|value| (key, value))),
                Err(why) => self.skip((topic, partition), &record, &why),
            }
        }
        Ok(values)
    }

    /// Of the keys that are not deleted.
    async fn table(&mut self, topic: Topic) -> Result<Table, Error> {
        let (mut reader, mut table) = (Reader::new(&self.site, &[topic], |_| 0), Table::new());
        loop {
            reader.fill(&self.site.brokers).await?;
            for lane in &mut reader.lanes {
                self.skipped += std::mem::take(&mut lane.damaged);
                for record in lane.queue.drain(..) {
                    let is_older = |(partition, known): &(i32, Incoming)| {
                        *partition != lane.id.1 && known.time_ms > record.time_ms
                    };
                    match record.key(topic, &mut self.site.codec).await? {
                        Ok(key) if table.get(&key).is_some_and(is_older) => {}
                        Ok(key) => drop(table.insert(key, (lane.id.1, record))),
                        Err(why) => self.skip(lane.id, &record, &why),
                    }
                }
            }
            if reader.is_drained() {
                table.retain(|_, (_, record)| record.value.is_some());
                return Ok(table);
            }
        }
    }

    fn skip(&mut self, (topic, partition): (Topic, i32), record: &Incoming, why: &str) {
        const WARNINGS_MAX: usize = 20;
        self.skipped += 1;
        if self.skipped <= WARNINGS_MAX {
            warn!("skipped offset {} of {}-{partition}: {why}", record.offset, self.site.names.of(topic));
        }
    }
}
