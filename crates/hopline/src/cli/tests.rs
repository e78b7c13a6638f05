//! The habits that every command keeps.

use std::collections::BTreeMap;

use clap::Arg;

use super::{every_command, tree};
use crate::drop_in;

type Aspect<T> = (&'static str, fn(&Arg) -> T);

/// What flags of one name have in common.
const ALIKE: [Aspect<String>; 6] = [
    ("letter", |flag| format!("{:?}", flag.get_short())),
    ("value name", |flag| format!("{:?}", flag.get_value_names())),
    ("variable", |flag| format!("{:?}", flag.get_env())),
    ("letter case", |flag| flag.is_ignore_case_set().to_string()),
    ("default", |flag| format!("{:?} {:?}", flag.get_default_values(), help(flag).split(" [default: ").nth(1))),
    // What holds for one command only follows a semicolon.
    ("first clause", |flag| help(flag).split([';', '[']).next().unwrap_or_default().trim().to_owned()),
];

/// Flag, what may differ, and why.
const EXCEPTIONS: [(&str, &[&str], &str); 10] = [
    ("bootstrap-server", &["default"], "the demo has a broker of its own"),
    ("data-dir", &["default"], "the servers for trials must be told"),
    ("for", &["value name", "letter case", "default", "first clause"], "a command for doctor, a time for shelve"),
    ("from", &["default"], "what follows a cluster starts nearer to the present"),
    ("listen", &["default"], "each protocol has its usual port"),
    ("partitions", &["default"], "the marker topic takes every consumer's markers"),
    ("publish-reports", &["default"], "Flink has no other output"),
    ("retention", &["default", "first clause"], "Flink's is for stuck traces, and that of serve for all records"),
    ("retention-size", &["default"], "a store's size, or a partition's"),
    ("window", &["value name"], "a job that never ends has no window over everything"),
];

fn help(flag: &Arg) -> String {
    flag.get_help().map(ToString::to_string).unwrap_or_default()
}

/// The drop-ins keep the flags of Kafka's tools.
fn is_drop_in(words: &str) -> bool {
    drop_in::TOOLS.iter().any(|tool| words.split(' ').next() == Some(tool.name))
}

#[test]
fn flags_of_one_name_read_alike() {
    let mut forms = BTreeMap::<(String, &str), BTreeMap<String, Vec<String>>>::new();
    for (words, command) in every_command().iter().filter(|(words, _)| !is_drop_in(words)) {
        for flag in command.get_arguments().filter(|flag| flag.get_id() != "help") {
            let Some(name) = flag.get_long() else { continue };
            for (aspect, read) in ALIKE {
                forms.entry((name.to_owned(), aspect)).or_default().entry(read(flag)).or_default().push(words.clone());
            }
        }
    }
    forms.retain(|_, forms| forms.len() > 1);
    let mut needless = Vec::new();
    for (name, aspects, why) in EXCEPTIONS {
        let alike = aspects.iter().filter(|aspect| forms.remove(&(name.to_owned(), **aspect)).is_none());
        needless.extend(alike.map(|aspect| format!("--{name}'s {aspect} ({why})")));
    }
    assert!(forms.is_empty() && needless.is_empty(), "these differ: {forms:#?}\nneedless exceptions: {needless:#?}");
}

#[test]
fn every_flag_keeps_the_habits() {
    let habits: [Aspect<bool>; 5] = [
        ("has no help", |flag| !help(flag).is_empty()),
        ("ends its help with a full stop", |flag| !help(flag).ends_with('.')),
        ("minds letter case", |flag| {
            flag.is_ignore_case_set() || !flag.get_action().takes_values() || flag.get_possible_values().is_empty()
        }),
        ("shows its variable's value, which may be a secret", |flag| {
            flag.get_env().is_none() || flag.is_hide_env_values_set()
        }),
        ("has a variable that does not begin HOPLINE_", |flag| {
            flag.get_env().is_none_or(|name| name.to_string_lossy().starts_with("HOPLINE_"))
        }),
    ];
    let mut faults = Vec::new();
    for (words, command) in every_command() {
        for flag in command.get_arguments() {
            let broken = habits.iter().filter(|(_, is_kept)| !is_kept(flag));
            faults.extend(broken.map(|(fault, _)| format!("{words} {flag} {fault}")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_command_has_an_example_of_itself_that_parses() {
    let mut faults = Vec::new();
    for (words, command) in every_command() {
        let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = Vec::from_iter(text.lines().map(str::trim).filter(|line| line.starts_with("hopline ")));
        let is_own = |line: &&str| words.split_whitespace().all(|word| line.split(' ').any(|own| own == word));
        if command.get_about().is_none() || !text.starts_with("Example") || !examples.iter().any(is_own) {
            faults.push(format!("`hopline {words}` lacks a summary or an example"));
        }
        for example in examples {
            let line = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
            faults.extend(tree().try_get_matches_from(line).err().map(|error| format!("{example}: {error}")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
