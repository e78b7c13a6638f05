//! The few ways in which files change.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::error::{At, StoreError};

/// The extension added to a file that is not yet whole.
pub const UNFINISHED: &str = "tmp";

/// Replaces a file at once and durably, unless it is as it should be.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    if holds(path, bytes) {
        return Ok(());
    }
    let unfinished = path.with_added_extension(UNFINISHED);
    fs::write(&unfinished, bytes).at(&unfinished)?;
    promote(&unfinished, path)
}

/// Puts a finished file in its place.
pub fn promote(finished: &Path, path: &Path) -> Result<(), StoreError> {
    sync(finished)?;
    fs::rename(finished, path).at(path)?;
    path.parent().map_or(Ok(()), sync_dir)
}

/// Writes a file that every start makes anew, so that a crash may tear it.
pub fn derive(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    if holds(path, bytes) { Ok(()) } else { fs::write(path, bytes).at(path) }
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    fs::read(path).is_ok_and(|held| held == bytes)
}

pub fn append(path: &Path, bytes: &[u8], create: bool) -> Result<(), StoreError> {
    File::options().append(true).create(create).open(path).and_then(|mut file| file.write_all(bytes)).at(path)
}

pub fn sync(path: &Path) -> Result<(), StoreError> {
    File::options().write(true).open(path).and_then(|file| file.sync_all()).at(path)
}

pub fn sync_dir(dir: &Path) -> Result<(), StoreError> {
    if cfg!(unix) { File::open(dir).and_then(|dir| dir.sync_all()).at(dir) } else { Ok(()) }
}

pub fn remove(path: &Path) -> Result<(), StoreError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at(path),
    }
}

/// Names and paths, in order of name.
pub fn list(dir: &Path) -> Result<Vec<(String, PathBuf)>, StoreError> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    let entries = fs::read_dir(dir).and_then(|entries| entries.map(|entry| entry.map(named)).collect());
    let mut entries: Vec<_> = entries.at(dir)?;
    entries.sort();
    Ok(entries)
}
