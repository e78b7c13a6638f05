//! Flags and a subcommand in the forms that argparse4j takes, as in kafka-transactions.
//!
//! Any unambiguous start of a name will do, a value follows as the next word or after `=`, and the last value wins.

use std::ffi::OsString;
use std::str::FromStr;

use super::Flag;

pub struct Command {
    pub name: &'static str,
    pub about: &'static str,
    pub example: &'static str,
    pub flags: &'static [Flag],
}

/// Why there is nothing to run. Errors are in argparse4j's words.
pub enum Stop {
    Help(Option<&'static Command>),
    Version,
    Error(String),
}

impl From<String> for Stop {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

pub struct Given {
    pub command: &'static Command,
    values: Vec<(&'static str, String)>,
}

impl Given {
    /// `common` flags go before the subcommand, or by their letter anywhere.
    pub fn parse(common: &'static [Flag], commands: &'static [Command], arguments: &[OsString]) -> Result<Self, Stop> {
        let mut words = arguments.iter().map(|word| word.to_string_lossy().into_owned()).peekable();
        let (mut command, mut values) = (None::<&'static Command>, Vec::new());
        let unrecognized = |text: String| Stop::Error(format!("unrecognized arguments: '{text}'"));
        while let Some(word) = words.next() {
            if word == "--" {
                if words.peek().is_some() {
                    return Err(unrecognized(Vec::from_iter(words).join(" ")));
                }
            } else if is_flag(&word) {
                let (name, attached) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
                let flags = command.map_or(common, |command| command.flags);
                let flag = match name.strip_prefix("--") {
                    Some(start) => {
                        complete(start, flags.iter().chain([&Flag::HELP]), |flag| flag.name, ("option", "--"))?
                    }
                    None if name == "-h" => Some(&Flag::HELP),
                    None => common.iter().find(|flag| flag.letter == name.get(1..)),
                };
                let flag = flag.ok_or_else(|| unrecognized(name.to_owned()))?;
                match flag.name {
                    "help" => return Err(Stop::Help(command)),
                    "version" => return Err(Stop::Version),
                    name => {
                        let value = attached.map(str::to_owned).or_else(|| words.next_if(|word| !is_flag(word)));
                        values.push((name, value.ok_or_else(|| format!("argument --{name}: expected one argument"))?));
                    }
                }
            } else if command.is_some() {
                return Err(unrecognized(Vec::from_iter([word].into_iter().chain(words)).join(" ")));
            } else {
                command = Some(complete(&word, commands.iter(), |command| command.name, ("command", ""))?.ok_or_else(
                    || {
                        let names: Vec<_> = commands.iter().map(|command| format!("'{}'", command.name)).collect();
                        format!("invalid choice: '{word}' (choose from {})", names.join(", "))
                    },
                )?);
            }
        }
        Ok(Self { command: command.ok_or("too few arguments".to_owned())?, values })
    }

    pub fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let mut last = None;
        for (_, text) in self.values.iter().filter(|(given, _)| *given == name) {
            let wrong = |_| format!("argument --{name}: could not convert '{text}' to a whole number within its range");
            last = Some(text.parse().map_err(wrong)?);
        }
        Ok(last)
    }

    pub fn required<T: FromStr>(&self, name: &str) -> Result<T, String> {
        self.optional(name)?.ok_or_else(|| format!("argument --{name} is required"))
    }
}

fn is_flag(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|rest| !rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The item of this name, or else the only one whose name starts so.
fn complete<'a, T>(
    start: &str,
    items: impl Iterator<Item = &'a T>,
    name: impl Fn(&T) -> &'static str,
    (kind, dashes): (&str, &str),
) -> Result<Option<&'a T>, String> {
    let mut fitting: Vec<_> = items.filter(|item| name(item).starts_with(start)).collect();
    fitting.sort_by_key(|item| name(item));
    match fitting[..] {
        [first, _, ..] if name(first) != start => {
            let names: Vec<_> = fitting.iter().map(|item| format!("{dashes}{}", name(item))).collect();
            Err(format!("ambiguous {kind}: {dashes}{start} could match {}", names.join(", ")))
        }
        _ => Ok(fitting.first().copied()),
    }
}
