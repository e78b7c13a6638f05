//! Kafka's jars, and the JVM that runs them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{output, require};

pub const KAFKA_VERSION: &str = "4.4.0";

/// The root of the checkout.
pub fn workspace_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("testbed lies inside the workspace")
}

/// Cargo's target directory.
pub fn target_dir() -> PathBuf {
    workspace_dir().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The folder that holds the jars of the broker, its tools and the Java clients. Maven fetches them on first use.
pub fn kafka_jars() -> Result<PathBuf> {
    jars_of("kafka", KAFKA_VERSION, "pom.xml")
}

pub(crate) fn jars_of(name: &str, version: &str, pom: &str) -> Result<PathBuf> {
    let cache = target_dir().join("testbed");
    let jars = cache.join(format!("{name}-{version}"));
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("download.lock"))?;
    lock.lock()?;
    if !jars.is_dir() {
        // The folder gets its name only once it is complete.
        let partial = tempfile::tempdir_in(&cache)?;
        download(name, version, pom, partial.path())?;
        fs::rename(partial.keep(), &jars)?;
    }
    Ok(jars)
}

fn download(name: &str, version: &str, pom: &str, into: &Path) -> Result<()> {
    require_java()?;
    require("mvn", "maven", "maven")?;
    eprintln!("fetching {name} {version} with Maven (up to 130 MB, once)");
    output(
        Command::new("mvn")
            .args(["--batch-mode", "--quiet", "--strict-checksums", "--file"])
            .arg(workspace_dir().join("testbed").join(pom))
            .arg("org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies")
            .arg(format!("-Dversion.wanted={version}"))
            .arg(format!("-DoutputDirectory={}", into.display())),
    )
    .context("cannot fetch the jars; check that Maven reaches Maven Central or the mirror in its settings.xml")?;
    Ok(())
}

fn require_java() -> Result<()> {
    require("java", "openjdk-17-jdk-headless", "openjdk").context("Kafka needs a JDK, version 17 or newer")
}

/// `java` with Kafka on its class path, tuned to start quickly. Add a class name or the path of a
/// one-file program, and its arguments.
pub fn java() -> Result<Command> {
    java_with(&kafka_jars()?)
}

/// As [`java`], with only the broker's jars of Kafka 3.4.0, the oldest release whose tools hopline stands in for.
pub fn java_of_kafka_3_4() -> Result<Command> {
    java_with(&jars_of("kafka", "3.4.0", "pom-broker.xml")?)
}

fn java_with(jars: &Path) -> Result<Command> {
    require_java()?;
    let mut command = Command::new("java");
    command
        .args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .arg("-cp")
        .arg(jars.join("*"))
        .env("LC_ALL", "C.UTF-8");
    Ok(command)
}
