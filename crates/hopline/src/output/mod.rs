//! Data goes to stdout in one of three formats, and everything else to stderr.

pub mod coverage;
pub mod doctor;
pub mod inspect;
pub mod journeys;
pub mod log;
pub mod outbox;
mod rows;
mod table;
pub mod welcome;
pub mod why;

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

/// Anything but a yes on stdin is a no.
pub fn ask(question: &str) -> io::Result<bool> {
    tell(&format!("{question} [y/N]"));
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

pub fn tell_error(error: &anyhow::Error) {
    format!("error: {error:#}").lines().for_each(tell);
}
