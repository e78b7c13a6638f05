//! Runs cargo from a chore.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The cargo that started us, in the root of the checkout.
pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(arguments).current_dir(testbed::workspace_dir());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs `command` with our own stdout and stderr, and fails if it does.
pub fn run_to_end(command: &mut Command) -> Result<()> {
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    let line = words.join(" ");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(())
}

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Release,
}

/// Builds `hopline` and returns its path.
pub fn hopline(profile: Profile) -> Result<PathBuf> {
    build(profile, &["--package", "hopline"], "hopline")
}

/// The program that `--binary` names, else a release build.
pub fn hopline_or_release(binary: Option<&Path>) -> Result<PathBuf> {
    match binary {
        Some(file) => file.canonicalize().with_context(|| format!("cannot find {}", file.display())),
        None => hopline(Profile::Release),
    }
}

/// Builds the testbed's program that writes to Kafka, and returns its path.
pub fn workload(profile: Profile) -> Result<PathBuf> {
    example(profile, "workload")
}

pub fn example(profile: Profile, name: &str) -> Result<PathBuf> {
    // The selection of `cargo xtask test`, whose librdkafka it can then use.
    build(profile, &["--workspace", "--all-features", "--example", name], &format!("examples/{name}"))
}

fn build(profile: Profile, selection: &[&str], program: &str) -> Result<PathBuf> {
    let (name, folder) = match profile {
        Profile::Debug => ("dev", "debug"),
        Profile::Release => ("release", "release"),
    };
    run_to_end(cargo(&["build", "--profile", name]).args(selection))?;
    Ok(testbed::target_dir().join(folder).join(program))
}
