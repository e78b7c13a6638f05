//! Data goes to stdout in one of three formats, and everything else to stderr.

pub mod coverage;
pub mod doctor;
pub mod inspect;
pub mod journeys;
pub mod log;
pub mod outbox;
pub mod routes;
mod rows;
mod table;
pub mod welcome;
pub mod why;

use std::io::{self, Write};

use hopline_runtime::text;
pub use rows::Rows;

use crate::unless_closed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// To stdout, as it is.
pub fn print(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    unless_closed(out.write_all(bytes.as_ref()).and_then(|()| out.flush()))
}

/// To stdout, each on one line whatever the names in it hold.
pub fn print_lines(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    print(String::from_iter(lines.into_iter().map(|line| format!("{}\n", text::escape(&line)))))
}

/// What an `init` did.
pub fn print_steps(steps: Vec<String>) -> anyhow::Result<()> {
    print_lines(if steps.is_empty() { vec!["it is set up already".to_owned()] } else { steps })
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
