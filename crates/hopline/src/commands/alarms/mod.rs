mod files;
mod list;
mod operate;

use std::sync::Arc;

use hopline_alarms::model::{Activation, Kind};
use hopline_alarms::{Address, Console, Operation, Processor};

use crate::args::{JawsArgs, KafkaArgs, MetricsArgs};
use crate::output::{self, log, tell};
use crate::{Exit, block_on, daemon};

/// Process and operate alarms in the formats of JAWS 5
#[derive(clap::Args)]
#[command(after_help = "Examples:
  export HOPLINE_SCHEMA_REGISTRY=http://localhost:8081
  hopline alarms init -b localhost:9092
  hopline alarms run -b localhost:9092")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create the topics and subjects that are missing
    #[command(after_help = "Example:\n  hopline alarms init -b localhost:9092 --schema-registry http://localhost:8081")]
    Init(Place),
    /// Run the processor until stopped. Run several: one leads, and the others stand by
    #[command(after_help = "Example:\n  hopline alarms run -b localhost:9092 --schema-registry http://localhost:8081")]
    Run(Run),
    List(list::Args),
    /// Activate alarms
    #[command(after_help = "Example:\n  hopline alarms raise 'Pump 1' --note 'pressure is low' -b localhost:9092")]
    Raise(operate::Raise),
    /// End alarms' activation
    #[command(after_help = "Example:\n  hopline alarms clear 'Pump 1' -b localhost:9092")]
    Clear(operate::Targets),
    /// Acknowledge latched alarms
    #[command(after_help = "Example:\n  hopline alarms ack 'Pump 1' 'Pump 2' -b localhost:9092")]
    Ack(operate::Targets),
    /// Suppress alarms for a time
    #[command(
        after_help = "Example:\n  hopline alarms shelve 'Pump 1' --for 2h --comment 'being mended' -b localhost:9092"
    )]
    Shelve(operate::Shelve),
    /// End a shelve early
    #[command(after_help = "Example:\n  hopline alarms unshelve 'Pump 1' -b localhost:9092")]
    Unshelve(operate::Targets),
    /// Take alarms out of service
    #[command(after_help = "Example:\n  hopline alarms disable 'Pump 1' --comment removed -b localhost:9092")]
    Disable(operate::Disable),
    /// Put disabled alarms back into service
    #[command(after_help = "Example:\n  hopline alarms enable 'Pump 1' -b localhost:9092")]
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
    #[command(flatten)]
    metrics: MetricsArgs,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Init(place) => {
                let made = block_on(async { Ok(place.address()?.init().await?) })?;
                output::print_steps(made.iter().map(|name| format!("created {name}")).collect()).map(|()| Exit::Fine)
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
        let watched = processor.clone();
        let obstacle = move || (!watched.is_ready()).then_some("it neither stands by nor has caught up");
        daemon::run(async |stop| {
            let processing = async { Ok(processor.run(stop.asked()).await?) };
            self.metrics.serve_during(|registry| processor.register(registry), obstacle, processing).await
        })
    }
}

fn exit_of(console: &Console) -> Exit {
    if console.skipped == 0 {
        return Exit::Fine;
    }
    tell(&format!("{} records could not be read, and were skipped", console.skipped));
    Exit::Incomplete
}
