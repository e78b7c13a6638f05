//! `log-start-offset-checkpoint`, where a broker notes starts that lie inside a segment.
//!
//! Its lines are a version, a count, then `topic partition offset` for each entry.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Error;

/// Enough for 200,000 partitions with the longest names.
const FILE_BYTES_MAX: u64 = 64 << 20;

pub type LogStarts = HashMap<(String, i32), i64>;

/// Empty if `log_dir` has no such file.
pub fn log_starts(log_dir: &Path) -> Result<LogStarts, Error> {
    read(log_dir.join("log-start-offset-checkpoint"))
}

/// As a broker last noted them, which it does every few seconds. Empty if `log_dir` has no such file.
pub fn high_watermarks(log_dir: &Path) -> Result<LogStarts, Error> {
    read(log_dir.join("replication-offset-checkpoint"))
}

fn read(path: PathBuf) -> Result<LogStarts, Error> {
    // Opening a pipe would wait for ever.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::Checkpoint { path, line: 1 });
    }
    match File::open(&path).and_then(|file| io::read_to_string(file.take(FILE_BYTES_MAX))) {
        Ok(text) => parse(&text).map_err(|line| Error::Checkpoint { path, line }),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(LogStarts::new()),
        Err(cause) => Err(Error::Io { path, cause }),
    }
}

/// The text of this or any other of the offset checkpoints.
pub fn checkpoint_text<'a>(entries: impl Iterator<Item = (&'a str, i32, i64)>) -> String {
    let lines: Vec<_> = entries.map(|(topic, partition, offset)| format!("{topic} {partition} {offset}\n")).collect();
    format!("0\n{}\n{}", lines.len(), lines.concat())
}

/// The error is the number of the line at fault.
fn parse(text: &str) -> Result<LogStarts, usize> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty());
    match lines.next() {
        None => return Ok(LogStarts::new()),
        Some((_, "0")) => {}
        Some((number, _)) => return Err(number),
    }
    let (count_line, count) = lines.next().unwrap_or((2, ""));
    let starts: LogStarts = lines.map(|(number, line)| entry(line).ok_or(number)).collect::<Result<_, _>>()?;
    if count.parse() == Ok(starts.len()) { Ok(starts) } else { Err(count_line) }
}

fn entry(line: &str) -> Option<((String, i32), i64)> {
    let [topic, partition, offset] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(((topic.to_owned(), partition.parse().ok()?), offset.parse().ok()?))
}
