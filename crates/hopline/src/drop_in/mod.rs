//! What the drop-ins for Kafka's own tools share. Their flags follow Kafka's rules, so clap never parses them.

pub mod argparse;
pub mod cluster;
mod flag;
mod help;
pub mod jopt;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

pub use flag::Flag;
pub use help::{describe, example, flag_list};

use crate::{commands, output};

/// The release of Kafka whose tools these stand in for.
pub const KAFKA_VERSION: &str = "4.4.0";

pub const TOOLS: [Tool; 3] = [commands::dump_log::TOOL, commands::get_offsets::TOOL, commands::transactions::TOOL];

pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    pub example: &'static str,
    pub flags: &'static [Flag],
    pub commands: &'static [argparse::Command],
    pub run: fn(Vec<OsString>) -> ExitCode,
}

/// Runs the tool that the program's name or its first argument calls for, if either does.
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    let find = |name: &str| TOOLS.iter().find(|tool| tool.name == name).map(|tool| tool.run);
    let program = arguments.next()?;
    let script = Path::new(&program).file_name().and_then(OsStr::to_str).and_then(|name| name.strip_prefix("kafka-"));
    let tool = match script.and_then(|name| find(name.strip_suffix(".sh").unwrap_or(name))) {
        Some(tool) => tool,
        None => find(arguments.next()?.to_str()?)?,
    };
    Some(tool(arguments.collect()))
}

fn version() -> ExitCode {
    print(&format!("{KAFKA_VERSION}\n"))
}

pub fn print(text: &str) -> ExitCode {
    match output::print(text) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error.to_string()),
    }
}

/// Kafka's tools exit with 1, whatever went wrong.
pub fn fail(message: &str) -> ExitCode {
    message.lines().for_each(output::tell);
    ExitCode::FAILURE
}
