//! The command line: arguments, the config file, wiring and output formats. No rule of any feature lives here.

mod args;
mod commands;
mod config;
mod drop_in;
mod output;
mod read;
mod remote;
mod site;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Runtime;

/// The store frees on one thread what another allocated, which fragments the system's allocator and slows it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tells where a Kafka event is, and why it has not arrived.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Examples:
  hopline demo
  hopline serve -b localhost:9092
  hopline report stuck_trace -b localhost:9092 --route 'placed > enrich > enriched > ship' --correlate key
  hopline trace --key order-7 -b localhost:9092
  hopline why -b localhost:9092 --group ship

Exit codes: 0 fine, 1 a problem was found (--check, why, inspect, doctor), 2 could not run, or could not read everything.";

#[derive(Subcommand)]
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
    /// Print log and index files, as kafka-dump-log does
    DumpLog(drop_in::Raw),
    /// Print partitions' offsets, as kafka-get-offsets does
    GetOffsets(drop_in::Raw),
    /// List, describe and abort transactions, as kafka-transactions does
    Transactions(drop_in::Raw),
}

/// How a command ended. The worse of two is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Fine = 0,
    ProblemFound = 1,
    Incomplete = 2,
}

fn main() -> ExitCode {
    if let Some(exit) = drop_in::run(std::env::args_os()) {
        return exit;
    }
    let cli = Cli::try_parse().unwrap_or_else(|error| args::mask_stray_secret(error).exit());
    let result = match cli.command {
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
        Command::DumpLog(raw) => return commands::dump_log::run(raw.arguments),
        Command::GetOffsets(raw) => return commands::get_offsets::run(raw.arguments),
        Command::Transactions(raw) => return commands::transactions::run(raw.arguments),
    };
    let exit = result.unwrap_or_else(|error| {
        output::tell_error(&error);
        Exit::Incomplete
    });
    ExitCode::from(exit as u8)
}

/// Runs `work` on a runtime of its own. What is left running, such as a name look-up that hangs, must not hold up the exit.
fn with_runtime<T>(work: impl FnOnce(&Runtime) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let runtime = Runtime::new()?;
    let result = work(&runtime);
    runtime.shutdown_background();
    result
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    with_runtime(|runtime| runtime.block_on(work))
}

/// A reader that has seen enough, as `head` has, is no failure.
fn unless_closed(result: io::Result<()>) -> anyhow::Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}
