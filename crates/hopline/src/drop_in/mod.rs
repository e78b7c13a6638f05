//! What the drop-ins for Kafka's own tools share. Their flags follow Kafka's rules, so clap never sees them.

pub mod argparse;
pub mod cluster;
pub mod jopt;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::{commands, output};

/// The release of Kafka whose tools these stand in for.
pub const KAFKA_VERSION: &str = "4.4.0";

type Tool = fn(Vec<OsString>) -> ExitCode;

const TOOLS: [(&str, Tool); 3] = [
    ("dump-log", commands::dump_log::run),
    ("get-offsets", commands::get_offsets::run),
    ("transactions", commands::transactions::run),
];

/// Runs the tool that the program's name or its first argument calls for, if either does.
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    let find = |name: &str| TOOLS.iter().find(|(known, _)| *known == name).map(|(_, tool)| tool);
    let program = arguments.next()?;
    let script = Path::new(&program).file_name().and_then(OsStr::to_str).and_then(|name| name.strip_prefix("kafka-"));
    let tool = match script.and_then(|name| find(name.strip_suffix(".sh").unwrap_or(name))) {
        Some(tool) => tool,
        None => find(arguments.next()?.to_str()?)?,
    };
    Some(tool(arguments.collect()))
}

/// Gives the drop-ins their lines in `hopline --help`.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Raw {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, help = "Kafka's flags; --help lists them")]
    pub arguments: Vec<OsString>,
}

#[derive(Clone, Copy, Debug)]
pub struct Flag {
    name: &'static str,
    letter: Option<&'static str>,
    /// What help calls the value, if it takes one.
    value: Option<&'static str>,
    is_value_optional: bool,
    help: &'static str,
}

impl Flag {
    pub const HELP: Self = Self::switch("help", "Print this help");
    pub const VERSION: Self = Self::switch("version", "Print the release of Kafka that this tool follows");

    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, letter: None, value: None, is_value_optional: false, help }
    }

    pub const fn value(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { value: Some(value), ..Self::switch(name, help) }
    }

    pub const fn optional_value(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { is_value_optional: true, ..Self::value(name, value, help) }
    }

    pub const fn or(self, letter: &'static str) -> Self {
        Self { letter: Some(letter), ..self }
    }
}

pub fn flag_list(flags: &[Flag]) -> String {
    let entry = |flag: &Flag| {
        let letter = flag.letter.map(|letter| format!("-{letter}, ")).unwrap_or_default();
        let value = match flag.value {
            Some(value) if flag.is_value_optional => format!(" [{value}]"),
            Some(value) => format!(" {value}"),
            None => String::new(),
        };
        format!("  {letter}--{}{value}\n        {}\n", flag.name, flag.help)
    };
    flags.iter().map(entry).collect()
}

fn version() -> ExitCode {
    print(&format!("{KAFKA_VERSION}\n"))
}

pub fn print(text: &str) -> ExitCode {
    let mut out = io::stdout().lock();
    match crate::unless_closed(out.write_all(text.as_bytes()).and_then(|()| out.flush())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error.to_string()),
    }
}

/// Kafka's tools exit with 1, whatever went wrong.
pub fn fail(message: &str) -> ExitCode {
    message.lines().for_each(output::tell);
    ExitCode::FAILURE
}
