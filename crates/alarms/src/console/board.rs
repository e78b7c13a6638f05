//! The effective alarms, kept up to date, with who set each override.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::Console;
use crate::Error;
use crate::engine::{Held, Name};
use crate::jaws::model::{Action, EffectiveAlarm, Kind};
use crate::jaws::{Key, Topic, Who};
use crate::processor::leader;
use crate::reading::Reader;
use crate::shown::{Origin, Shown};

pub struct Board {
    pub console: Console,
    pub alarms: BTreeMap<Name, Shown>,
    reader: Reader,
    authors: HashMap<Key, (Arc<Who>, i64)>,
    /// The latest of each class, which its alarms share.
    actions: HashMap<String, Arc<Action>>,
}

impl Board {
    /// It has read to the end.
    pub async fn load(console: Console) -> Result<Board, Error> {
        let reader = Reader::new(&console.site, &[Topic::Overrides, Topic::EffectiveAlarms], |_| 0);
        let mut board = Board {
            console,
            alarms: BTreeMap::new(),
            reader,
            authors: HashMap::default(),
            actions: HashMap::default(),
        };
        while !board.read(|_, _| ()).await? {}
        Ok(board)
    }

    /// Reads a little further, and tells of each alarm that changed, and whether it is still there. True at the end.
    pub async fn read(&mut self, mut changed: impl FnMut(&Shown, bool)) -> Result<bool, Error> {
        self.reader.fill(&self.console.site.brokers).await?;
        for at in 0..self.reader.lanes.len() {
            let lane = self.reader.lanes[at].id;
            self.console.skipped += std::mem::take(&mut self.reader.lanes[at].damaged);
            if self.reader.lanes[at].is_rewound {
                return Err(Error::Outage(format!("{} was made anew", self.console.site.names.of(lane.0))));
            }
            // It stays in its queue until it is decoded, in case the registry fails.
            while let Some(record) = self.reader.lanes[at].queue.front() {
                let codec = &mut self.console.site.codec;
                let decoded = match record.key(lane.0, codec).await? {
                    Ok(key) if lane.0 == Topic::Overrides => Ok((key, None)),
                    Ok(key) => record.value(lane.0, codec).await?.map(|value| (key, value)),
                    Err(why) => Err(why),
                };
                let record = self.reader.lanes[at].queue.pop_front().expect("it was there");
                match decoded {
                    Err(why) => self.console.skip(lane, &record, &why),
                    Ok((key, _)) if lane.0 == Topic::Overrides => {
                        let is_by_rules =
                            matches!(key.kind, Some(Kind::Latched | Kind::Masked | Kind::OnDelayed | Kind::OffDelayed));
                        let author = record
                            .value
                            .as_ref()
                            .filter(|_| !is_by_rules)
                            .map(|_| (record.who.clone(), record.time_ms));
                        self.sign(key, author).into_iter().for_each(|shown| changed(shown, true));
                    }
                    Ok((key, Some(alarm))) => changed(self.show(key.name, alarm, record.time_ms), true),
                    Ok((key, None)) => self
                        .alarms
                        .remove(&key.name)
                        .into_iter()
                        .for_each(|old| changed(&old.gone(record.time_ms), false)),
                }
            }
        }
        Ok(self.reader.is_drained())
    }

    /// Why the states may be out of date, if they may.
    pub async fn trouble(&self) -> Result<Option<String>, Error> {
        let site = &self.console.site;
        site.check_partitions().await?;
        leader::trouble(&site.brokers, &site.names.leader()).await
    }

    fn sign(&mut self, key: Key, author: Option<(Arc<Who>, i64)>) -> Option<&Shown> {
        let Some((who, since_ms)) = author else { return self.authors.remove(&key).and(None) };
        self.authors.insert(key.clone(), (who.clone(), since_ms));
        let shown = self.alarms.get_mut(&key.name)?;
        let held = shown.held.iter_mut().find(|held| Some(held.value.kind()) == key.kind)?;
        (held.who, held.since_ms) = (Some(who), since_ms);
        Some(shown)
    }

    fn show(
        &mut self,
        name: Name,
        EffectiveAlarm { registration, notification }: EffectiveAlarm,
        time_ms: i64,
    ) -> &Shown {
        let action = registration.alarm.as_ref().zip(registration.action).map(|(alarm, action)| {
            let shared = self.actions.entry(alarm.action.clone()).or_insert_with(|| action.clone());
            if *shared != action {
                *shared = action;
            }
            shared.clone()
        });
        let held = notification.overrides.each().map(|value| {
            let author = self.authors.get(&Key { name: name.clone(), kind: Some(value.kind()) });
            Held {
                value,
                who: author.map(|(who, _)| who.clone()),
                since_ms: author.map_or(0, |(_, since_ms)| *since_ms),
            }
        });
        let (state, before) = (notification.state, self.alarms.get(&name));
        let shown = Shown {
            origin: Origin::Jaws,
            name: name.clone(),
            alarm: registration.alarm,
            action,
            activation: notification.activation.map(|activation| activation.union),
            held: held.collect(),
            state,
            since_ms: before.filter(|before| before.state == state).map_or(time_ms, |before| before.since_ms),
        };
        self.alarms.insert(name.clone(), shown);
        &self.alarms[&name]
    }
}
