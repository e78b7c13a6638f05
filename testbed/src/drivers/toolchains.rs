//! Builds the programs in Go, and fetches kafkajs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{output, require, target_dir, workspace_dir};

const KAFKAJS: &str = "kafkajs@2.2.4";

/// The program in `testbed/drivers/go/PACKAGE`, built if it has changed.
pub fn go(package: &str) -> Result<Command> {
    Ok(Command::new(go_program("testbed/drivers/go", &format!("./{package}"), &format!("driver-{package}"))?))
}

/// Builds a package of the Go module in the workspace's folder `module`, as `name` in the cache.
pub fn go_program(module: &str, package: &str, name: &str) -> Result<PathBuf> {
    require("go", "golang", "go").context("the tests need Go 1.26 or newer: see https://go.dev/dl")?;
    let (program, _lock) = cached(name)?;
    let mut build = Command::new("go");
    build.current_dir(workspace_dir().join(module)).args(["build", "-buildvcs=false", "-o"]);
    output(build.arg(&program).arg(package)).with_context(|| {
        format!("cannot build {name}; check that Go is 1.26 or newer, and reaches its module proxy")
    })?;
    Ok(program)
}

/// `node` with kafkajs, which npm fetches on first use.
pub fn node() -> Result<Command> {
    require("npm", "nodejs npm", "node")?;
    let (packages, _lock) = cached(KAFKAJS)?;
    if !packages.join("node_modules/kafkajs").is_dir() {
        let mut npm = Command::new("npm");
        npm.args(["install", "--no-save", "--no-audit", "--ignore-scripts", KAFKAJS, "--prefix"]).arg(&packages);
        output(&mut npm).context("cannot fetch kafkajs; check that npm reaches its registry")?;
    }
    let mut command = Command::new("node");
    command.env("NODE_PATH", packages.join("node_modules"));
    Ok(command)
}

/// A path in the cache, and the lock that keeps other tests from writing there meanwhile.
fn cached(name: &str) -> Result<(PathBuf, File)> {
    let cache = target_dir().join("testbed");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    Ok((cache.join(name), lock))
}
