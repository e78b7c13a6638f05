//! The data directory: its lock, and the label that says whose journeys it holds and in what format.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::options::Options;

/// The version of everything under `journeys/`: the label, the tables' keys, and each stored type.
pub const FORMAT: u32 = 2;

/// A data directory that this process alone uses, for as long as it holds this.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

/// What the stored facts depend on. None of it can change without reading the topics again.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Label {
    format: u32,
    cluster_id: Option<String>,
    correlate: BTreeMap<String, String>,
    keys: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key_fingerprint: Option<String>,
}

/// The part of the label that every format keeps.
#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

impl DataDir {
    pub fn lock(path: &Path) -> Result<DataDir, Error> {
        let failed = |source: io::Error| Error::store(path, source);
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(DataDir { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(path.to_owned())),
            Err(TryLockError::Error(source)) => Err(failed(source)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Deletes the journeys, and nothing else in the directory.
    pub fn forget_journeys(&self) -> Result<(), Error> {
        // Moved aside first, so that a crash leaves all of a store or none of it.
        let (journeys, doomed) = (self.path.join("journeys"), self.path.join("journeys.deleted"));
        let unless_absent = |result: io::Result<()>| match result {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::store(&self.path, error)),
            _ => Ok(()),
        };
        unless_absent(fs::remove_dir_all(&doomed))?;
        unless_absent(fs::rename(journeys, &doomed))?;
        unless_absent(fs::remove_dir_all(&doomed))
    }

    /// The folder of the tables, once the label is written or found to fit.
    pub(super) fn tables(&self, cluster_id: Option<&str>, options: &Options) -> Result<PathBuf, Error> {
        let journeys = self.path.join("journeys");
        let by_topic = options.correlate_by_topic.iter().map(|(topic, correlate)| (topic.as_str(), correlate));
        let correlate = options.correlate.iter().map(|correlate| ("*", correlate)).chain(by_topic);
        let wanted = Label {
            format: FORMAT,
            cluster_id: cluster_id.map(str::to_owned),
            correlate: correlate.map(|(topic, correlate)| (topic.to_owned(), correlate.to_string())).collect(),
            keys: options.keys.name().to_owned(),
            key_fingerprint: options.keys.fingerprint(),
        };
        match fs::read(journeys.join("label.json")) {
            // Format 2 only adds to format 1: tables that are made on opening, and a field that a fact may lack.
            Ok(found) => {
                if self.compare(&found, &wanted)? < FORMAT {
                    write_label(&journeys, &wanted).map_err(|source| Error::store(&self.path, source))?;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && !journeys.join("tables").exists() => {
                write_label(&journeys, &wanted).map_err(|source| Error::store(&self.path, source))?;
            }
            Err(source) => return Err(self.unfit(format!("its journeys/label.json cannot be read ({source})"))),
        }
        Ok(journeys.join("tables"))
    }

    /// Gives the format of a label that fits.
    fn compare(&self, found: &[u8], wanted: &Label) -> Result<u32, Error> {
        let damaged = |error: serde_json::Error| self.unfit(format!("its journeys/label.json is damaged ({error})"));
        let Versioned { format } = serde_json::from_slice(found).map_err(damaged)?;
        if format > u64::from(FORMAT) {
            return Err(Error::NewerFormat { dir: self.path.clone(), found: format, known: FORMAT });
        }
        let found: Label = serde_json::from_slice(found).map_err(damaged)?;
        let cluster = |label: &Label| label.cluster_id.clone().unwrap_or_else(|| "(no id)".to_owned());
        let correlation = |label: &Label| match label.correlate.len() {
            0 => "no --correlate".to_owned(),
            _ => format!(
                "--correlate {}",
                label.correlate.iter().map(|(topic, id)| format!("{id} on {topic}")).collect::<Vec<_>>().join(", ")
            ),
        };
        if found.cluster_id != wanted.cluster_id {
            Err(self.unfit(format!("it is from another cluster, {}, and this is {}", cluster(&found), cluster(wanted))))
        } else if found.correlate != wanted.correlate {
            Err(self.unfit(format!("it was built with {}, not {}", correlation(&found), correlation(wanted))))
        } else if found.keys != wanted.keys {
            Err(self.unfit(format!("it was built with keys = \"{}\", not \"{}\"", found.keys, wanted.keys)))
        } else if found.key_fingerprint != wanted.key_fingerprint {
            Err(self.unfit("its keys were hashed with another secret".to_owned()))
        } else {
            Ok(found.format)
        }
    }

    fn unfit(&self, why: String) -> Error {
        Error::Unfit { dir: self.path.clone(), why }
    }
}

fn write_label(journeys: &Path, label: &Label) -> io::Result<()> {
    fs::create_dir_all(journeys)?;
    let mut file = tempfile::NamedTempFile::new_in(journeys)?;
    writeln!(file, "{}", serde_json::to_string_pretty(label)?)?;
    file.as_file().sync_all()?;
    file.persist(journeys.join("label.json"))?;
    Ok(())
}
