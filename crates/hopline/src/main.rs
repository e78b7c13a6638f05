//! The command line: arguments, the config file, wiring and output formats. No rule of any feature lives here.

mod args;
mod cli;
mod commands;
mod config;
mod daemon;
mod drop_in;
mod output;
mod read;
mod remote;
mod site;

use std::io;
use std::process::ExitCode;

use tokio::runtime::{Builder, Runtime};

/// The store frees on one thread what another allocated, which fragments the system's allocator and slows it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    let exit = cli::run().unwrap_or_else(|error| {
        output::tell_error(&error);
        Exit::Incomplete
    });
    ExitCode::from(exit as u8)
}

/// Runs `work` on a runtime of its own. What is left running, such as a name look-up that hangs, must not hold up the exit.
fn with_runtime<T>(mut threads: Builder, work: impl FnOnce(&Runtime) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let runtime = threads.enable_all().build()?;
    let result = work(&runtime);
    runtime.shutdown_background();
    result
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    with_runtime(Builder::new_multi_thread(), |runtime| runtime.block_on(work))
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
