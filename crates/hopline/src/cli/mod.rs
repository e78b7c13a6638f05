//! The tree of commands.

#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

use clap::{CommandFactory, FromArgMatches};

use crate::{Exit, args, commands, drop_in};

const AFTER_HELP: &str = "\
Examples:
  hopline demo
  hopline serve -b localhost:9092
  hopline report stuck_trace -b localhost:9092 --route 'placed > enrich > enriched' --correlate key
  hopline trace --key order-7 -b localhost:9092
  hopline why -b localhost:9092 --group ship

Exit codes: 0 fine, 1 a problem was found (--check, why, inspect, doctor), 2 could not run, or could not read everything.";

/// Tells where a Kafka event is, and why it has not arrived
#[derive(clap::Parser)]
#[command(name = "hopline", version, max_term_width = 110, after_help = AFTER_HELP)]
enum Command {
    Demo(commands::demo::Args),
    Serve(Box<commands::serve::Args>),
    Report(commands::report::Args),
    Trace(commands::trace::Args),
    Routes(commands::routes::Args),
    Why(commands::why::Args),
    Inspect(commands::inspect::Args),
    Doctor(commands::doctor::Args),
    Gateway(commands::gateway::Args),
    Outbox(commands::outbox::Args),
    Alarms(commands::alarms::Args),
    Flink(commands::flink::Args),
    Broker(commands::broker::Args),
    Registry(commands::registry::Args),
    Completion(commands::completion::Args),
    Man(commands::man::Args),
}

/// Every command. The drop-ins are only described here: [`drop_in::run`] takes them before clap can.
pub fn tree() -> clap::Command {
    Command::command().subcommands(drop_in::TOOLS.map(drop_in::describe))
}

pub fn run() -> anyhow::Result<Exit> {
    let command = tree().try_get_matches().and_then(|matches| Command::from_arg_matches(&matches));
    match command.unwrap_or_else(|error| args::mask_stray_secret(error).exit()) {
        Command::Demo(args) => args.run(),
        Command::Serve(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Trace(args) => args.run(),
        Command::Routes(args) => args.run(),
        Command::Why(args) => args.run(),
        Command::Inspect(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Gateway(args) => args.run(),
        Command::Outbox(args) => args.run(),
        Command::Alarms(args) => args.run(),
        Command::Flink(args) => args.run(),
        Command::Broker(args) => args.run(),
        Command::Registry(args) => args.run(),
        Command::Completion(args) => args.run(tree()),
        Command::Man(args) => args.run(tree()),
    }
}

/// Each command that can be run, and each group of them, with its words after `hopline`.
#[cfg(test)]
pub fn every_command() -> Vec<(String, clap::Command)> {
    let mut root = tree().disable_help_subcommand(true);
    root.build();
    let (mut found, mut next) = (vec![(String::new(), root)], 0);
    while let Some((words, command)) = found.get(next).cloned() {
        let below = |sub: &clap::Command| (format!("{words} {}", sub.get_name()).trim().to_owned(), sub.clone());
        found.extend(command.get_subcommands().map(below));
        next += 1;
    }
    found
}
