mod files;
mod list;
mod operate;

use std::io::{self, Write};
use std::sync::Arc;

use hopline_alarms::model::{Activation, Kind};
use hopline_alarms::{Address, Console, Operation, Processor};
use hopline_runtime::{probes, text};
use prometheus_client::registry::Registry;

use crate::args::{JawsArgs, KafkaArgs};
use crate::output::{log, tell};
use crate::{Exit, block_on, site, unless_closed};

/// Process and operate alarms in the formats of JAWS 5
#[derive(clap::Args)]
#[command(after_help = "Example:\n  export HOPLINE_SCHEMA_REGISTRY=http://localhost:8081\n  \
    hopline alarms init -b localhost:9092\n  hopline alarms run -b localhost:9092")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create the topics and subjects that are missing
    Init(Place),
    /// Run the processor until stopped. Run several: one leads, and the others stand by
    Run(Run),
    List(list::Args),
    /// Activate alarms
    Raise(operate::Raise),
    /// End their activation
    Clear(operate::Targets),
    /// Acknowledge latched alarms
    Ack(operate::Targets),
    /// Suppress alarms for a time
    Shelve(operate::Shelve),
    /// End a shelve early
    Unshelve(operate::Targets),
    /// Take alarms out of service
    Disable(operate::Disable),
    /// Put them back
    Enable(operate::Targets),
    Filter(operate::Filter),
    Import(files::Import),
    Export(files::Export),
}

#[derive(clap::Args)]
struct Place {
    #[command(flatten)]
    jaws: JawsArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(clap::Args)]
struct Run {
    /// Serve /metrics, /healthz and /readyz here, to anyone
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<hopline_runtime::Address>,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Init(place) => {
                let made = block_on(async { Ok(place.address()?.init().await?) })?;
                print(
                    made.iter()
                        .map(|name| format!("created {name}"))
                        .chain(made.is_empty().then(|| "it is set up already".into())),
                )?;
                Ok(Exit::Fine)
            }
            Command::Run(run) => run.run(),
            Command::List(list) => list.run(),
            Command::Raise(raise) => raise.run(),
            Command::Clear(targets) => targets.apply(Operation::Activate(Activation::NoActivation {}), "cleared"),
            Command::Ack(targets) => targets.apply(Operation::Remove(Kind::Latched), "acknowledged"),
            Command::Shelve(shelve) => shelve.run(),
            Command::Unshelve(targets) => targets.apply(Operation::Remove(Kind::Shelved), "unshelved"),
            Command::Disable(disable) => disable.run(),
            Command::Enable(targets) => targets.apply(Operation::Remove(Kind::Disabled), "enabled"),
            Command::Filter(filter) => filter.run(),
            Command::Import(import) => import.run(),
            Command::Export(export) => export.run(),
        }
    }
}

impl Place {
    fn address(&self) -> anyhow::Result<Address> {
        self.jaws.address(self.kafka.settings()?)
    }

    /// The log tells of the records that are skipped.
    async fn console(&self) -> anyhow::Result<Console> {
        log::start();
        Ok(Console::connect(&self.address()?).await?)
    }
}

impl Run {
    fn run(self) -> anyhow::Result<Exit> {
        let processor = Arc::new(Processor::new(self.place.address()?));
        site::run(async |stop| {
            let mut _probes = None;
            if let Some(address) = &self.metrics_listen {
                let (mut registry, watched) = (Registry::default(), processor.clone());
                processor.register(&mut registry);
                let obstacle = move || (!watched.is_ready()).then_some("it neither stands by nor has caught up");
                _probes = Some(probes::serve(address, registry, obstacle).await?);
            }
            Ok(processor.run(stop.asked()).await?)
        })
    }
}

fn print(mut lines: impl Iterator<Item = String>) -> anyhow::Result<()> {
    unless_closed(lines.try_for_each(|line| writeln!(io::stdout(), "{}", text::escape(&line))))
}

fn exit_of(console: &Console) -> Exit {
    if console.skipped == 0 {
        return Exit::Fine;
    }
    tell(&format!("{} records could not be read, and were skipped", console.skipped));
    Exit::Incomplete
}
