//! Extracts the layout of Kafka's requests, responses, headers and stored records from its jars.
//!
//! `crates/wire/src/schema.rs` reads the table that this writes.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

const TABLE: &str = "crates/wire/src/schemas.txt";
/// Each jar, with the folder of its definitions.
const JARS: [(&str, &str); 5] = [
    ("clients", "common/message"),
    ("group-coordinator", "common/message"),
    ("transaction-coordinator", "common/message"),
    ("share-coordinator", "common/message"),
    ("metadata", "common/metadata"),
];
/// Of the definitions of type `data`, those that records hold.
const DATA: [&str; 7] = [
    "ConsumerProtocolAssignment",
    "ConsumerProtocolSubscription",
    "KRaftVersionRecord",
    "LeaderChangeMessage",
    "SnapshotFooterRecord",
    "SnapshotHeaderRecord",
    "VotersRecord",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    api_key: Option<i16>,
    name: String,
    valid_versions: String,
    flexible_versions: Option<String>,
    #[serde(default)]
    fields: Vec<Field>,
    #[serde(default)]
    common_structs: Vec<CommonStruct>,
}

#[derive(Deserialize)]
struct CommonStruct {
    name: String,
    fields: Vec<Field>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    versions: Option<String>,
    nullable_versions: Option<String>,
    flexible_versions: Option<String>,
    tagged_versions: Option<String>,
    /// Some definitions quote the number.
    tag: Option<serde_json::Value>,
    /// As in Kafka's generator, a bare `null` is none, and only a quoted one makes the default null.
    default: Option<serde_json::Value>,
    fields: Option<Vec<Field>>,
}

pub fn run() -> Result<()> {
    let version = testbed::KAFKA_VERSION;
    let mut messages = Vec::new();
    for (jar, folder) in JARS {
        let mut found = read_definitions(&testbed::kafka_jars()?.join(format!("kafka-{jar}-{version}.jar")), folder)?;
        found.retain(|message| message.valid_versions != "none");
        found.retain(|message| message.kind != "data" || DATA.contains(&message.name.as_str()));
        found.sort_by(|a, b| (a.api_key, &a.name).cmp(&(b.api_key, &b.name)));
        messages.extend(found.into_iter().map(|message| (message, jar.strip_suffix("-coordinator").map(String::from))));
    }

    let mut table =
        format!("# Written by `cargo xtask schemas` from Kafka {version}'s jars; see NOTICE. Do not edit.\n");
    for (message, coordinator) in &messages {
        write!(table, "\n{} {} {}", message.name, message.kind, message.valid_versions)?;
        let key = message.api_key.map(|key| key.to_string());
        write_options(&mut table, &[("key", &key), ("of", coordinator), ("flexible", &message.flexible_versions)])?;
        write_fields(&mut table, message, &message.fields, 1).with_context(|| message.name.clone())?;
    }
    fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(TABLE), table)?;
    eprintln!("wrote {} messages to {TABLE}", messages.len());
    Ok(())
}

fn read_definitions(jar: &Path, definitions: &str) -> Result<Vec<Message>> {
    let folder = tempfile::tempdir()?;
    let status = Command::new("jar")
        .arg("xf")
        .arg(jar)
        .arg(definitions)
        .current_dir(&folder)
        .status()
        .context("cannot run `jar`; install a JDK, such as Debian's default-jdk-headless")?;
    ensure!(status.success(), "`jar` could not unpack {}", jar.display());
    let mut messages = Vec::new();
    for entry in fs::read_dir(folder.path().join(definitions))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let text = fs::read_to_string(&path)?;
            let json: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            messages.push(serde_json::from_str(&json).with_context(|| path.display().to_string())?);
        }
    }
    Ok(messages)
}

/// One line a field, with a struct's own fields indented below it.
fn write_fields(table: &mut String, message: &Message, fields: &[Field], depth: usize) -> Result<()> {
    ensure!(depth < 16, "a struct contains itself, which the table cannot express");
    for field in fields {
        let element = field.kind.trim_start_matches("[]");
        let common = message.common_structs.iter().find(|common| common.name == element);
        let members = field.fields.as_ref().or(common.map(|common| &common.fields));
        let kind = members.map_or(field.kind.clone(), |_| field.kind.replace(element, "struct"));
        let Some(versions) = field.versions.as_ref().or(field.tagged_versions.as_ref()) else {
            bail!("{} has no versions", field.name);
        };
        write!(table, "{}{} {kind} {versions}", "  ".repeat(depth), field.name)?;
        let tag = field.tag.as_ref().map(|tag| tag.to_string().replace('"', ""));
        // Only that of a tagged field has a bearing on what is read.
        let default = tag.as_ref().and(field.default.as_ref()).map(|default| default.to_string().replace('"', ""));
        write_options(
            table,
            &[
                ("nullable", &field.nullable_versions),
                ("flexible", &field.flexible_versions),
                ("tag", &tag),
                ("tagged", &field.tagged_versions),
                ("default", &default.filter(|default| !default.is_empty())),
            ],
        )?;
        write_fields(table, message, members.map_or(&[], Vec::as_slice), depth + 1)?;
    }
    Ok(())
}

/// Ends a line with `name=value` for each that is given.
fn write_options(table: &mut String, options: &[(&str, &Option<String>)]) -> Result<()> {
    for (name, value) in options {
        if let Some(value) = value {
            write!(table, " {name}={value}")?;
        }
    }
    Ok(writeln!(table)?)
}
