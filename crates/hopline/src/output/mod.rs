//! Data goes to stdout in one of three formats, and everything else to stderr.

pub mod coverage;
pub mod doctor;
pub mod inspect;
pub mod journeys;
pub mod log;
mod rows;
mod table;
pub mod welcome;

use std::io::{self, Write};

use hopline_runtime::text;
pub use rows::Rows;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// One line on stderr. If that is closed, there is nobody left to tell.
pub fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::escape(line));
}

pub fn tell_error(error: &anyhow::Error) {
    format!("error: {error:#}").lines().for_each(tell);
}
