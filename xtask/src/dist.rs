//! `cargo xtask dist`: the archive of a release, for the system that it is made on.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use testbed::{flink_jar, output, target_dir, workspace_dir};

use crate::cargo::{Program, run_to_end};

/// Where each shell looks under a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/hopline"),
    ("zsh", "share/zsh/site-functions/_hopline"),
    ("fish", "share/fish/vendor_completions.d/hopline.fish"),
];
/// As they lie in the checkout, so that their links hold.
const DOCUMENTS: [&str; 6] = ["README.md", "ARCHITECTURE.md", "LICENSE", "NOTICE", "docs", "monitoring"];

pub fn run(program: &Program) -> Result<()> {
    // A missing JDK or Maven should show before the long build.
    let (jar, program) = (flink_jar()?, program.path()?);
    let name = format!("hopline-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let staging = tempfile::tempdir()?;
    lay_out(&program, &jar, &staging.path().join(&name))?;

    let archive = target_dir().join("dist").join(format!("{name}.tar.gz"));
    make_parent(&archive)?;
    run_to_end(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(staging.path()).arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}

/// As under `/usr/local`, so that the archive can be unpacked there.
fn lay_out(program: &Path, jar: &Path, prefix: &Path) -> Result<()> {
    for (from, to) in [(program, "bin/hopline"), (jar, "share/hopline/hopline-flink.jar")] {
        fs::copy(from, make_parent(&prefix.join(to))?).with_context(|| format!("cannot copy {}", from.display()))?;
    }
    for (shell, file) in COMPLETIONS {
        fs::write(make_parent(&prefix.join(file))?, output(Command::new(program).args(["completion", shell]))?)?;
    }
    run_to_end(Command::new(program).arg("man").arg(prefix.join("share/man/man1")))?;
    let manual = prefix.join("share/doc/hopline");
    fs::create_dir_all(&manual)?;
    run_to_end(Command::new("cp").arg("-R").args(DOCUMENTS).arg(manual).current_dir(workspace_dir()))
}

fn make_parent(file: &Path) -> Result<&Path> {
    let dir = file.parent().context("a file lies in a folder")?;
    fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
    Ok(file)
}
