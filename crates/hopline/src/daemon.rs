//! The start and end of a command that runs until it is stopped.

use hopline_runtime::Stop;
use tokio::runtime::Builder;
use tracing::info;

use crate::output::log;
use crate::{Exit, with_runtime};

/// Runs `work`, which is to end when it is asked to stop.
pub fn run(work: impl AsyncFnOnce(Stop) -> anyhow::Result<()>) -> anyhow::Result<Exit> {
    run_on(Builder::new_multi_thread(), work)
}

/// As [`run`], for work that is one sequence of steps. More threads would only cost wake-ups, and a heap each.
pub fn run_on_one_thread(work: impl AsyncFnOnce(Stop) -> anyhow::Result<()>) -> anyhow::Result<Exit> {
    run_on(Builder::new_current_thread(), work)
}

fn run_on(threads: Builder, work: impl AsyncFnOnce(Stop) -> anyhow::Result<()>) -> anyhow::Result<Exit> {
    log::start();
    let result = with_runtime(threads, |runtime| runtime.block_on(async { work(Stop::on_signals()?).await }));
    result.inspect(|()| info!("stopped")).map(|()| Exit::Fine)
}
