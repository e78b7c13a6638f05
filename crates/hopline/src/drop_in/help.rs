//! The drop-ins' own help, and the same for clap, which makes completions and man pages of it.

use clap::{Arg, ArgAction};

use super::{Flag, Tool};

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

pub fn example(line: &str) -> String {
    format!("Example:\n  {line}")
}

pub fn describe(tool: Tool) -> clap::Command {
    let command = |name: &'static str, about: &'static str, line: &str, flags: &[Flag]| {
        clap::Command::new(name).about(about).after_help(example(line)).args(flags.iter().map(argument))
    };
    command(tool.name, tool.about, tool.example, tool.flags)
        .disable_help_flag(tool.flags.iter().any(|flag| flag.name == Flag::HELP.name))
        .disable_help_subcommand(true)
        .subcommand_required(!tool.commands.is_empty())
        .subcommands(tool.commands.iter().map(|sub| command(sub.name, sub.about, sub.example, sub.flags)))
}

fn argument(flag: &Flag) -> Arg {
    let help = Vec::from_iter(flag.help.split_whitespace()).join(" ");
    let argument =
        Arg::new(flag.name).long(flag.name).short(flag.letter.and_then(|text| text.chars().next())).help(help);
    match flag.value {
        Some(value) => argument.value_name(value).num_args(usize::from(!flag.is_value_optional)..=1),
        None => argument.action(ArgAction::SetTrue),
    }
}
