//! Keeps docs/reference.md in step with `--help`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use clap::{Arg, Command};

use super::every_command;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
const REWRITE: &str = "HOPLINE_WRITE_REFERENCE=1 cargo test --package hopline --bin hopline reference";
const TABLE_HEAD: &str = "| Flag | Meaning |\n|---|---|\n";
/// A flag that reads the same in this many commands is described once.
const SHARED_BY_MIN: usize = 4;

#[test]
fn the_reference_says_what_help_says() {
    let page = page();
    if std::env::var_os("HOPLINE_WRITE_REFERENCE").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    let kept = fs::read_to_string(PAGE).unwrap();
    let change = page.lines().zip(kept.lines()).find(|(new, old)| new != old);
    assert!(page.lines().eq(kept.lines()), "docs/reference.md is out of date at {change:?}; run `{REWRITE}`");
}

fn page() -> String {
    let commands = in_page_order();
    let mut uses = BTreeMap::<(Option<String>, String), usize>::new();
    for flag in commands.iter().flat_map(|(_, command)| flags(command)) {
        *uses.entry((name(flag), row(flag))).or_default() += 1;
    }
    // A name stands for one row: that of most commands.
    let mut shared = Vec::from_iter(uses.into_iter().filter(|((name, _), n)| name.is_some() && *n >= SHARED_BY_MIN));
    shared.sort_by_key(|(_, count)| *count);
    let shared = BTreeMap::from_iter(shared.into_iter().map(|(flag, _)| flag));

    let mut page = format!(
        "# Command reference\n\n<!-- Written from the program's help by `{REWRITE}`. -->\n\n\
         Every command and flag, as `--help` gives them. [Commands](commands.md) says which to use, and has the exit codes.\n"
    );
    for (words, command) in &commands {
        let title = command.get_bin_name().unwrap();
        let level = if words.contains(' ') { "###" } else { "##" };
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
        let about = text(&command.get_about().unwrap().to_string());
        write!(page, "\n{level} {title}\n\n{about}.\n\n```text\n{usage}\n```\n").unwrap();
        let is_shared = |flag: &&Arg| shared.get(&name(flag)) == Some(&row(flag));
        let (common, own): (Vec<_>, Vec<_>) = flags(command).partition(is_shared);
        if !own.is_empty() {
            write!(page, "\n{TABLE_HEAD}{}", String::from_iter(own.into_iter().map(row))).unwrap();
        }
        if !common.is_empty() {
            let names = Vec::from_iter(common.into_iter().filter_map(name));
            writeln!(page, "\n[Shared flags](#shared-flags): {}.", names.join(", ")).unwrap();
        }
    }
    page + "\n## Shared flags\n\n" + TABLE_HEAD + &String::from_iter(shared.into_values())
}

/// Each group is followed by its commands.
fn in_page_order() -> Vec<(String, Command)> {
    let mut commands = every_command().split_off(1);
    let groups = Vec::from_iter(commands.iter().map(|(words, _)| words.clone()));
    commands.sort_by_key(|(words, _)| groups.iter().position(|group| words.split(' ').next() == Some(group)));
    commands
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help")
}

/// `None` for a positional argument.
fn name(flag: &Arg) -> Option<String> {
    flag.get_short().map(|letter| format!("`-{letter}`")).or(flag.get_long().map(|long| format!("`--{long}`")))
}

fn row(flag: &Arg) -> String {
    let letter = flag.get_short().filter(|_| flag.get_long().is_some()).map(|letter| format!("-{letter}, "));
    let mut meaning = text(&flag.get_help().unwrap().to_string());
    if flag.get_action().takes_values() {
        let notes = [
            ("one of", Vec::from_iter(flag.get_possible_values().iter().map(|value| value.get_name().to_owned()))),
            ("default", Vec::from_iter(flag.get_default_values().iter().map(|value| value.display().to_string()))),
            ("env", Vec::from_iter(flag.get_env().map(|name| name.display().to_string()))),
        ];
        for (label, values) in notes.iter().filter(|(_, values)| !values.is_empty()) {
            write!(meaning, " [{label}: `{}`]", values.join("`, `")).unwrap();
        }
    }
    format!("| `{}{}` | {meaning} |\n", letter.unwrap_or_default(), flag.to_string().replace('|', "\\|"))
}

/// Help is plain text but for its backticks, so all else that Markdown would read is escaped.
fn text(help: &str) -> String {
    let escape = |(place, part): (usize, &str)| {
        let marks = if place % 2 == 0 { "\\|*<" } else { "|" };
        marks.chars().fold(part.to_owned(), |part, mark| part.replace(mark, &format!("\\{mark}")))
    };
    Vec::from_iter(help.split('`').enumerate().map(escape)).join("`")
}
