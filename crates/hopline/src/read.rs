//! Runs a one-off read: opens the source, asks before a large one, and shows progress.

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::bail;
use bytesize::ByteSize;
use hopline_cluster::{Progress, Source};
use hopline_journey::{Analysis, Budget, Depth, Options, Planned};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::ReadArgs;
use crate::{block_on, output};

const ASK_ABOVE: ByteSize = ByteSize::gb(10);
/// A read that is over sooner shows no progress bar.
const BAR_AFTER: Duration = Duration::from_secs(1);
const BAR_EVERY: Duration = Duration::from_millis(200);
/// Each thread needs buffers of its own, so little memory means fewer threads.
const THREAD_BYTES_MIN: usize = 8 << 20;

/// The records read. Its progress bar goes on turning until it is dropped.
pub struct Read {
    pub analysis: Analysis,
    pub bar: ProgressBar,
}

pub fn read(args: &ReadArgs, options: Options, depth: Depth) -> anyhow::Result<Read> {
    let request = args.request(depth)?;
    block_on(async {
        let source = match &args.log_dir {
            Some(dir) => Source::open(dir)?,
            None => Source::connect(&args.kafka.settings()?).await?,
        };
        let planned = Planned::new(&source, options, request).await?;
        confirm(ByteSize(planned.estimated_bytes()), || Ok(args.yes || ask(planned.estimated_bytes())?))?;
        let progress = Arc::new(Progress::default());
        let bar = ProgressBar::new(planned.offsets()).with_finish(ProgressFinish::AndClear);
        bar.set_style(ProgressStyle::with_template("{spinner} {prefix} {wide_bar} {percent}%  {msg}  {eta} left")?);
        let showing = tokio::spawn(show(bar.clone(), progress.clone()));
        let analysis = planned.read(budget(args.memory), args.source.max_read_rate.map(|rate| rate.0), progress).await;
        showing.abort();
        if showing.await.is_err() && bar.position() > 0 {
            bar.set_style(ProgressStyle::with_template("{spinner} following traces")?);
            bar.enable_steady_tick(BAR_EVERY);
        }
        Ok(Read { analysis: analysis?, bar })
    })
}

fn budget(memory: ByteSize) -> Budget {
    let memory_bytes = usize::try_from(memory.0).unwrap_or(usize::MAX);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    Budget { memory_bytes, threads: cores.min(memory_bytes / THREAD_BYTES_MIN).max(1) }
}

fn confirm(estimate: ByteSize, agrees: impl FnOnce() -> io::Result<bool>) -> anyhow::Result<()> {
    if estimate > ASK_ABOVE && !agrees()? {
        bail!(
            "this would read about {}; narrow it with --from, --route or --topics, or pass --yes",
            estimate.display().si()
        );
    }
    Ok(())
}

/// With nobody at a terminal, the answer is no.
fn ask(bytes: u64) -> io::Result<bool> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Ok(false);
    }
    output::ask(&format!("This will read about {}. Go on?", ByteSize(bytes).display().si()))
}

async fn show(bar: ProgressBar, progress: Arc<Progress>) {
    tokio::time::sleep(BAR_AFTER).await;
    bar.set_position(progress.offsets());
    bar.set_prefix("reading");
    loop {
        bar.set_message(ByteSize(progress.bytes()).display().si().to_string());
        bar.set_position(progress.offsets());
        tokio::time::sleep(BAR_EVERY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_above_ten_gigabytes_needs_agreement() {
        confirm(ByteSize::gb(10), || panic!("asked")).unwrap();
        confirm(ByteSize::gb(11), || Ok(true)).unwrap();
        let refusal = confirm(ByteSize::gb(11), || Ok(false)).unwrap_err().to_string();
        assert!(refusal.contains("11.0 GB") && refusal.contains("--yes"), "{refusal}");
    }
}
