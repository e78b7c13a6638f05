//! Python, with kafka-python, Confluent's client or the client of JAWS.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use anyhow::{Context, Result};

use crate::java::{target_dir, workspace_dir};
use crate::process::{output, require};

/// `python3` with the packages of `testbed/requirements.txt`, which pip fetches on first use.
pub fn python() -> Result<Command> {
    python_with("requirements.txt")
}

/// `python3` with Confluent's client, and what its Avro and Protobuf deserializers need.
pub fn confluent_python() -> Result<Command> {
    python_with("requirements-confluent.txt")
}

pub(crate) fn python_with(requirements: &str) -> Result<Command> {
    require("python3", "python3 python3-pip", "python")?;
    let requirements = workspace_dir().join("testbed").join(requirements);
    // The codecs are compiled for one version of Python.
    let mut hasher = DefaultHasher::new();
    (fs::read(&requirements)?, output(Command::new("python3").arg("--version"))?).hash(&mut hasher);
    let cache = target_dir().join("testbed");
    let packages = cache.join(format!("python-{:016x}", hasher.finish()));
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("pip.lock"))?;
    lock.lock()?;
    if !packages.is_dir() {
        output(Command::new("python3").args(["-m", "pip", "--version"]))
            .context("Python has no pip; install it with `apt-get install python3-pip` or `brew install python`")?;
        eprintln!("fetching the packages of {} with pip (once)", requirements.display());
        // The folder gets its name only once it is complete.
        let partial = tempfile::tempdir_in(&cache)?;
        let mut pip = Command::new("python3");
        // The client of JAWS asks for exactly Python 3.9, and works with later ones.
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"])
            .arg("--requirement");
        output(pip.arg(&requirements).arg("--target").arg(partial.path()))
            .context("cannot fetch the packages; check that pip reaches PyPI or the mirror in its settings")?;
        fs::rename(partial.keep(), &packages)?;
    }
    let mut command = Command::new("python3");
    command.env("PYTHONPATH", packages);
    Ok(command)
}
