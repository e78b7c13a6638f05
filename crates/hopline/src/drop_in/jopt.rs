//! Flags in the forms that jopt-simple takes when abbreviations are off, as in kafka-dump-log and kafka-get-offsets.
//!
//! One dash does as well as two, a value follows as the next word or after `=`, and stray words are ignored.

use std::ffi::OsString;
use std::process::ExitCode;

use super::{Flag, Tool};

/// The flags of one command line. Errors are in jopt-simple's words.
#[derive(Debug)]
pub struct Given(Vec<(&'static str, Option<String>)>);

impl Given {
    pub fn parse(flags: &[Flag], arguments: &[OsString]) -> Result<Self, String> {
        let find = |name: &str| flags.iter().find(|flag| flag.name == name || flag.letter == Some(name));
        let is_flag = |word: &str| word.starts_with('-') && word != "-";
        let mut words = arguments.iter().map(|word| word.to_string_lossy().into_owned()).peekable();
        let mut given = Vec::new();
        while let Some(word) = words.next_if(|word| word != "--") {
            if !is_flag(&word) {
                continue;
            }
            let text = word.strip_prefix("--").unwrap_or(&word[1..]);
            let (name, attached) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
            let Some(flag) = find(name) else {
                // After one dash, an unknown name is read as letters.
                let letter = text.chars().next().filter(|_| !word.starts_with("--"));
                return Err(format!("{} is not a recognized option", letter.map_or(name.to_owned(), String::from)));
            };
            let value = match (flag.value, attached) {
                (None, _) => None,
                (Some(_), Some(value)) => Some(value.to_owned()),
                (Some(_), None) if flag.is_value_optional => words.next_if(|word| !is_flag(word)),
                (Some(_), None) => {
                    Some(words.next().ok_or_else(|| format!("Option {} requires an argument", flag.name))?)
                }
            };
            given.push((flag.name, value));
        }
        Ok(Self(given))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, _)| *given == name)
    }

    /// A repeated flag is an error only once its value is wanted.
    pub fn value(&self, name: &str) -> Result<Option<&str>, String> {
        let mut values = self.0.iter().filter(|(given, _)| *given == name).filter_map(|(_, value)| value.as_deref());
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(format!("Found multiple arguments for option {name}, but you asked for only one")),
        }
    }

    /// Answers `--help`, `--version` and an empty command line, if this is one of them.
    pub fn help_or_version(&self, arguments: &[OsString], tool: &Tool) -> Option<ExitCode> {
        if arguments.is_empty() || self.has("help") {
            let (flags, example) = (super::flag_list(tool.flags), super::example(tool.example));
            return Some(super::fail(&format!("{}\n\nFlags:\n{flags}\n{example}", tool.about)));
        }
        self.has("version").then(super::version)
    }
}

/// The message and then the flags, on stderr.
pub fn usage(message: &str, flags: &[Flag]) -> ExitCode {
    super::fail(&format!("{message}\n{}", super::flag_list(flags).trim_end()))
}
