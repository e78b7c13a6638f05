//! `hopline-broker.json`, which holds what Kafka keeps in its controller, and opening the directory that it describes.
//!
//! A topic exists when this file says so. Its directories are made before that, and removed after.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::error::At;
use super::rules::Rules;
use super::topics::check_name;
use super::{Configs, Defaults, Log, OFFSETS_TOPIC, Store, StoreError, TRANSACTIONS_TOPIC, Topic, files};
use crate::node::NODE_ID;

pub const FORMAT: u64 = 1;
const FILE: &str = "hopline-broker.json";
/// What a directory may hold and still count as empty.
const HARMLESS: [&str; 4] = [".lock", "hopline-broker.json.tmp", "lost+found", ".DS_Store"];

#[derive(Serialize, Deserialize)]
pub struct Catalog {
    format: u64,
    cluster_id: String,
    next_producer_id: i64,
    topics: BTreeMap<String, Entry>,
    /// A deleted topic whose directories may still be there.
    pub deleting: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: String,
    partitions: usize,
    configs: Configs,
}

impl Catalog {
    pub fn save(&self, dir: &Path) -> Result<(), StoreError> {
        let text = serde_json::to_string_pretty(self).expect("every key is text") + "\n";
        files::replace(&dir.join(FILE), text.as_bytes())
    }

    /// `None` for an empty directory. Changes nothing.
    fn load(dir: &Path) -> Result<Option<Catalog>, StoreError> {
        #[derive(Deserialize)]
        struct Label {
            format: u64,
        }
        let path = dir.join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return match files::list(dir)?.into_iter().find(|(name, _)| !HARMLESS.contains(&name.as_str())) {
                    Some(_) if dir.join("meta.properties").exists() => Err(StoreError::Kafka(dir.to_owned())),
                    Some((_, other)) => Err(StoreError::Foreign(other)),
                    None => Ok(None),
                };
            }
            bytes => bytes.at(&path)?,
        };
        match serde_json::from_slice(&bytes).map_err(|error| unreadable(dir, error))? {
            Label { format: FORMAT } => serde_json::from_slice(&bytes).map_err(|error| unreadable(dir, error)),
            Label { format } => Err(StoreError::Format { path, format }),
        }
    }

    /// Removes the directories that a crash left of a topic's creation or deletion, if there is no other stranger.
    fn remove_leftovers(&self, dir: &Path) -> Result<(), StoreError> {
        let mut leftovers = Vec::new();
        for (name, path) in files::list(dir)? {
            let Some((topic, Ok(index))) = name.rsplit_once('-').map(|(topic, n)| (topic, n.parse::<usize>())) else {
                continue;
            };
            if !path.is_dir() || self.topics.get(topic).is_some_and(|entry| index < entry.partitions) {
                continue;
            }
            if self.deleting.as_deref() != Some(topic) && !Log::is_unused(&path)? {
                return Err(StoreError::Foreign(path));
            }
            leftovers.push(path);
        }
        leftovers.iter().try_for_each(|path| fs::remove_dir_all(path).at(path))
    }
}

impl Store {
    /// Locks `dir`, which is made if need be, and reads all of it.
    pub fn open(dir: &Path, defaults: Defaults) -> Result<Store, StoreError> {
        fs::create_dir_all(dir).at(dir)?;
        let dir = &std::path::absolute(dir).at(dir)?;
        // A directory that is refused does not even get a lock file.
        Catalog::load(dir)?;
        let lock = lock(dir)?;
        let catalog = Catalog::load(dir)?;
        let mut store = Store {
            dir: dir.clone(),
            _lock: lock,
            defaults,
            cluster_id: id_text(new_id()),
            topics: BTreeMap::new(),
            producer_ids: 0..0,
            swept_ms: 0,
            failure: None,
        };
        if let Some(catalog) = catalog {
            store.recover(catalog)?;
        }
        store.catalog().save(dir)?;
        for name in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
            if !store.topics.contains_key(name) {
                let configs = Configs::from([("cleanup.policy".to_owned(), "compact".to_owned())]);
                let rules = Rules::new(name, &configs, defaults).expect("the policy is known");
                store.topics.insert(name.to_owned(), Topic { id: new_id(), configs, rules, logs: Vec::new() });
                store.grow(name, 1)?;
            }
        }
        let meta = format!("version=1\ncluster.id={}\nnode.id={NODE_ID}\n", store.cluster_id);
        files::derive(&dir.join("meta.properties"), meta.as_bytes())?;
        store.write_checkpoints()?;
        Ok(store)
    }

    fn recover(&mut self, catalog: Catalog) -> Result<(), StoreError> {
        let dir = &self.dir;
        let starts = hopline_segment::log_starts(dir).map_err(|error| StoreError::Unreadable {
            path: dir.join("log-start-offset-checkpoint"),
            reason: match error {
                hopline_segment::Error::Checkpoint { line, .. } => format!("line {line} is malformed"),
                other => other.to_string(),
            },
        })?;
        catalog.remove_leftovers(dir)?;
        for (name, Entry { id, partitions, configs }) in catalog.topics {
            let rules = check_name(&name).and_then(|()| Rules::new(&name, &configs, self.defaults));
            let rules = rules.map_err(|denied| unreadable(dir, denied.message))?;
            let id = BASE64_URL_SAFE_NO_PAD.decode(id).ok().and_then(|bytes| Uuid::from_slice(&bytes).ok());
            let id = id.filter(|_| partitions > 0).ok_or_else(|| unreadable(dir, format!("{name} is malformed")))?;
            let open = |index| {
                let start = starts.get(&(name.clone(), index as i32)).copied().unwrap_or(0);
                Log::open(dir.join(format!("{name}-{index}")), id, rules, start)
            };
            let logs = (0..partitions).map(open).collect::<Result<_, _>>()?;
            self.topics.insert(name, Topic { id, configs, rules, logs });
        }
        self.cluster_id = catalog.cluster_id;
        self.producer_ids = catalog.next_producer_id..catalog.next_producer_id;
        Ok(())
    }

    pub(super) fn catalog(&self) -> Catalog {
        let entry = |topic: &Topic| Entry {
            id: id_text(topic.id),
            partitions: topic.logs.len(),
            configs: topic.configs.clone(),
        };
        Catalog {
            format: FORMAT,
            cluster_id: self.cluster_id.clone(),
            next_producer_id: self.producer_ids.end,
            topics: self.topics.iter().map(|(name, topic)| (name.clone(), entry(topic))).collect(),
            deleting: None,
        }
    }
}

fn lock(dir: &Path) -> Result<File, StoreError> {
    let path = dir.join(".lock");
    let file = File::options().append(true).create(true).open(&path).at(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreError::Locked(dir.to_owned())),
        Err(TryLockError::Error(cause)) => Err(cause).at(&path),
    }
}

fn unreadable(dir: &Path, reason: impl ToString) -> StoreError {
    StoreError::Unreadable { path: dir.join(FILE), reason: reason.to_string() }
}

/// Its text never starts with a dash, which tools would take for a flag.
pub fn new_id() -> Uuid {
    Uuid::from_u128(Uuid::new_v4().as_u128() & u128::MAX >> 1)
}

pub fn id_text(id: Uuid) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(id)
}
