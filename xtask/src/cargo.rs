//! Runs cargo from a chore.

use std::path::PathBuf;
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

/// Which `hopline` a chore works with.
#[derive(clap::Args)]
pub struct Program {
    /// Use this hopline, and build none [default: a release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Use a debug build, to try the chore itself
    #[arg(long, conflicts_with = "binary")]
    debug: bool,
}

impl Program {
    /// Builds it, if it was not given.
    pub fn path(&self) -> Result<PathBuf> {
        if let Some(file) = &self.binary {
            return file.canonicalize().with_context(|| format!("cannot find {}", file.display()));
        }
        let (profile, folder) = if self.debug { ("dev", "debug") } else { ("release", "release") };
        run_to_end(&mut cargo(&["build", "--locked", "--profile", profile, "--package", "hopline"]))?;
        Ok(testbed::target_dir().join(folder).join("hopline"))
    }
}

/// Builds one of the testbed's clients, and returns its path.
///
/// It takes the dependencies of `cargo xtask test`, whose librdkafka is optimized in any profile. The Rust that each
/// record passes through is optimized here.
pub fn example(name: &str) -> Result<PathBuf> {
    let mut command = cargo(&["build", "--workspace", "--all-features", "--example", name]);
    for package in ["testbed", "hopline-isotope", "rdkafka"] {
        command.arg("--config").arg(format!("profile.dev.package.{package}.opt-level=2"));
    }
    run_to_end(&mut command)?;
    Ok(testbed::target_dir().join("debug/examples").join(name))
}
