//! Kafka's `DumpLogSegments`: the same lines for the same files, damaged ones included.

mod control;
mod coordinator;
mod decoder;
mod index;
mod json;
mod lines;
mod log;
mod metadata;
mod old_forms;
mod producers;
mod reports;
mod segment;
mod source;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Write};
use std::str::FromStr;

pub use decoder::{Class, Decoder};
use reports::Reports;
use source::Name;
use text::{Out, put};

/// The release of Kafka whose text forms are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u8, pub u8);

impl Release {
    pub const NEWEST: Self = Self(4, 4);
}

impl FromStr for Release {
    type Err = String;

    /// A patch number is passed over.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<u8>, _> = text.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[major, minor] | &[major, minor, _]) if matches!((major, minor), (3, 4..=9) | (4, 0..=4)) => {
                Ok(Self(major, minor))
            }
            _ => Err(format!("--kafka-version takes a release from 3.4 to 4.4, not '{text}'")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub files: Vec<String>,
    pub release: Release,
    pub deep_iteration: bool,
    /// Prints keys and payloads, and so implies deep iteration.
    pub decoder: Option<Decoder>,
    pub skip_record_metadata: bool,
    pub max_bytes: i32,
    pub max_message_size: i32,
    pub verify_index_only: bool,
    pub index_sanity_check: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            files: Vec::new(),
            release: Release::NEWEST,
            deep_iteration: false,
            decoder: None,
            skip_record_metadata: false,
            max_bytes: i32::MAX,
            max_message_size: 5 << 20,
            verify_index_only: false,
            index_sanity_check: false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// Where Kafka's tool throws an exception.
    #[error("{0}")]
    Input(String),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

/// Dumps each file to `stdout`, then reports on `stderr`. An error abandons the remaining files and the reports.
pub fn run(options: &Options, stdout: &mut dyn Write, stderr: &mut dyn Write) -> Result<(), Stop> {
    let mut dump = Dump { options, out: Out::new(stdout), stderr, reports: Reports::default() };
    let dumped = options.files.iter().try_for_each(|path| dump.file(&Name::new(path)));
    if !matches!(dumped, Err(Stop::Output(_))) {
        dump.out.flush()?;
    }
    dumped?;
    dump.reports.print(options.release, &mut Out::new(dump.stderr))
}

struct Dump<'a> {
    options: &'a Options,
    out: Out<'a>,
    stderr: &'a mut dyn Write,
    reports: Reports,
}

impl Dump<'_> {
    fn file(&mut self, name: &Name) -> Result<(), Stop> {
        put!(self.out.text, "Dumping ", name.path(), "\n");
        match name.base().rsplit_once('.').map(|(_, suffix)| suffix) {
            Some("log" | "checkpoint") => self.log(name),
            Some("index") => self.offset_index(name),
            Some("timeindex") => self.time_index(name),
            Some("txnindex") => self.transaction_index(name),
            Some("snapshot") => self.producer_snapshot(name),
            None if self.options.release < Release(4, 4) => {
                Err(Stop::Input(format!("{} has no suffix, such as .log, to tell its kind", name.path())))
            }
            _ => self.warn(&format!("Ignoring unknown file {}", name.path())),
        }
    }

    fn warn(&mut self, line: &str) -> Result<(), Stop> {
        self.out.flush()?;
        Ok(writeln!(self.stderr, "{line}")?)
    }
}
