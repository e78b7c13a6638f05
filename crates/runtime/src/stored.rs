//! A small JSON file with a version, which is replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub struct Stored {
    pub path: PathBuf,
    /// Stored as the member `format`.
    pub format: u32,
}

impl Stored {
    /// `None` if there is no file yet.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, String> {
        let path = self.path.display();
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            result => result.map_err(|error| format!("cannot read {path}: {error}"))?,
        };
        let damaged =
            |why: &dyn std::fmt::Display| format!("{path} is damaged ({why}); restore it, or delete it to do without");
        let json: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        match json["format"].as_u64().ok_or_else(|| damaged(&"it has no format"))? {
            format if format > self.format.into() => {
                Err(format!("{path} has format {format}, which needs a newer hopline"))
            }
            _ => serde_json::from_value(json).map_err(|error| damaged(&error)),
        }
    }

    /// `content` must be a struct.
    pub fn write(&self, content: &impl Serialize) -> Result<(), String> {
        let write = || -> io::Result<()> {
            let (mut json, new) = (serde_json::to_value(content)?, self.path.with_extension("new"));
            json["format"] = self.format.into();
            let mut file = File::create(&new)?;
            file.write_all(json.to_string().as_bytes())?;
            file.sync_all()?;
            fs::rename(new, &self.path)?;
            self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
        };
        write().map_err(|error| format!("cannot write {}: {error}", self.path.display()))
    }
}
