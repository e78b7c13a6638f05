mod coordinators;
mod damage;
mod folders;
mod verdicts;

use std::path::{Path, PathBuf};
use std::{fs, io};

use hopline_wire::{BatchBuilder, Marker};
use serde_json::Value;

use super::{Filter, Finding, Inspection, Output, View, find};

/// Batches from offset `base` on, a word each: `p` for a plain record, `1` for one of producer 1, `1c` and `1a` for its
/// markers, `1e` for an emptied marker, `1z` for an emptied batch, and `_` for a gap. A record's key is its word, and
/// its time its offset.
fn batches(base: i64, script: &str) -> Vec<Vec<u8>> {
    let batch = |(offset, word): (i64, &str)| {
        let producer = word.trim_end_matches(char::is_alphabetic).parse().unwrap_or(-1);
        let (mut plain, key) = (BatchBuilder::new(offset), Some(word.as_bytes()));
        match word.trim_start_matches(char::is_numeric) {
            "_" => Vec::new(),
            "p" => plain.push(offset, key, Some(b"v"), &[]).build(),
            "c" => BatchBuilder::marker(offset, offset, producer, 0, Marker::Commit),
            "a" => BatchBuilder::marker(offset, offset, producer, 1, Marker::Abort),
            "e" => plain.control(producer, 0).build(),
            "z" => plain.transactional(producer, 0).build(),
            _ => plain.transactional(producer, 0).push(offset, key, Some(b"v"), &[]).build(),
        }
    };
    (base..).zip(script.split_whitespace()).map(batch).collect()
}

fn write(folder: &Path, base: i64, bytes: &[u8]) -> PathBuf {
    let path = folder.join(format!("{base:020}.log"));
    fs::create_dir_all(folder).and_then(|()| fs::write(&path, bytes)).unwrap();
    path
}

fn segment(folder: &Path, base: i64, script: &str) -> PathBuf {
    write(folder, base, &batches(base, script).concat())
}

#[derive(Default)]
struct Seen {
    columns: Vec<&'static str>,
    rows: Vec<Vec<Value>>,
    findings: Vec<Finding>,
}

impl Output for Seen {
    fn row(&mut self, row: &mut [Value]) -> io::Result<()> {
        assert_eq!(row.len(), self.columns.len());
        self.rows.push(row.to_vec());
        Ok(())
    }

    fn finding(&mut self, finding: Finding) {
        self.findings.push(finding);
    }
}

impl Seen {
    /// The cells of `columns` joined by colons, for each row.
    fn text(&self, columns: &str) -> String {
        let cell = |row: &[Value], name| match &row[self.columns.iter().position(|c| *c == name).unwrap()] {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let line = |row: &Vec<_>| Vec::from_iter(columns.split(' ').map(|name| cell(row, name))).join(":");
        Vec::from_iter(self.rows.iter().map(line)).join(" ")
    }
}

fn filtered(paths: &[&Path], view: View, filter: &Filter) -> Seen {
    let found = find(&Vec::from_iter(paths.iter().map(PathBuf::from))).unwrap();
    let mut seen = Seen { columns: view.columns(), findings: found.findings.clone(), ..Seen::default() };
    let coordinators = &found.coordinators(&mut seen).unwrap();
    for log in &found.logs {
        Inspection { view, filter, coordinators }.run(log, &mut seen).unwrap();
    }
    seen
}

fn look(path: &Path, view: View) -> Seen {
    filtered(&[path], view, &Filter::default())
}

/// Of a log without damage.
#[track_caller]
fn verdicts(path: &Path) -> String {
    let seen = look(path, View::Records);
    assert_eq!(seen.findings, []);
    seen.text("offset verdict")
}
