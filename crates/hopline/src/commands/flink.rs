use std::time::Duration;

use anyhow::{Context, ensure};
use hopline_cluster::{Brokers, Source};
use hopline_journey::Depth;
use hopline_journey::flink::{Dialect, Job, Registry, Survey, Timing};
use hopline_runtime::{clock_ms, values};

use crate::args::{KafkaArgs, ReadArgs, RegistryArgs, ReportPrefixArgs, SourceArgs, times};
use crate::output::{self, coverage, tell};
use crate::read::read;
use crate::{Exit, block_on};

/// Run the reports on Apache Flink, when one machine is not enough
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopline flink init -b broker1:9092
  hopline flink sql -b broker1:9092 --config hopline.toml > hopline.sql")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Sql(Box<Sql>),
    Init(Init),
}

/// Print the job for your topics, routes and connection settings. Secrets are left as placeholders
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hopline flink sql -b broker1:9092 --config hopline.toml > hopline.sql",
    mut_arg("from", |flag| flag.help(
        "Take records from this time on: RFC 3339, epoch milliseconds, -15m or start [default: -1h]"
    )),
    mut_arg("schema_registry", |flag| flag.help(
        "The schema registry; give it as Flink reaches it. A login in the URL is left as a placeholder"
    )),
    mut_arg("max_read_rate", |flag| flag.help(
        "The most bytes to fetch in a second, as 20MB; it holds only while routes are suggested"
    ))
)]
struct Sql {
    /// Apache Flink, or Confluent Cloud
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    dialect: Runtime,
    /// Where Flink finds hopline-flink.jar; for Confluent Cloud, the id of its artifact [default:
    /// /opt/flink/usrlib/hopline-flink.jar]
    #[arg(long, value_name = "PATH|ID")]
    jar: Option<String>,
    /// Keep each report on a topic, in this format; avro needs --schema-registry [default: json; Confluent Cloud writes
    /// Protobuf]
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true)]
    publish_reports: Option<Format>,
    #[command(flatten)]
    registry: RegistryArgs,
    /// The length of a window
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = positive)]
    window: Duration,
    /// How long a finished trace is remembered, to know its duplicates and late records
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = values::duration)]
    lateness: Duration,
    /// How long a stuck trace is remembered, and late records revise a window's rows
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = positive)]
    retention: Duration,
    /// How long a quiet partition may hold back time
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive)]
    idle_timeout: Duration,
    /// How far behind the clock old timestamps may hold back time; records from before that are late [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    max_lag: Option<Duration>,
    /// A service that writes library markers, though none is among the newest; may be repeated
    #[arg(long, value_name = "SERVICE")]
    marking: Vec<String>,
    #[command(flatten)]
    topics: ReportPrefixArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// Create the compacted topics that the job writes its rows to
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline flink init -b broker1:9092")]
struct Init {
    #[command(flatten)]
    topics: ReportPrefixArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Runtime {
    #[default]
    Apache,
    Confluent,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Avro,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Sql(sql) => sql.run(),
            Command::Init(init) => init.run().map(|()| Exit::Fine),
        }
    }
}

impl Init {
    fn run(self) -> anyhow::Result<()> {
        let (settings, prefix, mut has_created) = (self.kafka.settings()?, self.topics.report_prefix, false);
        block_on(async {
            let brokers = Brokers::connect(&settings).await?;
            hopline_monitor::export::create_topics(&brokers, &prefix, &mut has_created)
                .await
                .map_err(anyhow::Error::msg)
        })?;
        tell(&format!("the topics {prefix}* {}", if has_created { "are created" } else { "were there already" }));
        Ok(())
    }
}

impl Sql {
    fn run(mut self) -> anyhow::Result<Exit> {
        let registry = self.registry()?;
        ensure!(
            self.dialect == Runtime::Apache || self.max_lag.is_none(),
            "Confluent Cloud keeps time itself; leave out --max-lag"
        );
        let (mut options, settings, clock) = (self.source.options()?, self.kafka.settings()?, clock_ms());
        let from_ms = self.source.from.get_or_insert(times::FOLLOW_FROM).resolve(clock);
        let mut exit = Exit::Fine;
        if options.routes.is_empty() {
            let reading = ReadArgs::of_brokers(self.source, self.kafka);
            let analysis = read(&reading, options.clone(), Depth::Readers)?.analysis;
            options.routes = analysis.suggest_routes()?;
            exit = coverage::tell_unread(&analysis.coverage().problems);
            ensure!(
                !options.routes.is_empty(),
                "no route is given, and the records suggest none; pass --route or --config"
            );
            options.routes.iter().for_each(|route| tell(&format!("with no --route, the job follows: {route}")));
        }
        let (window, lateness, retention, idle) = (self.window, self.lateness, self.retention, self.idle_timeout);
        let timing = Timing { window, from_ms, lateness, retention, idle, lag_max: self.max_lag };
        let mut survey =
            block_on(async { Ok(Survey::take(&Source::connect(&settings).await?, &options, timing).await?) })?;
        for service in self.marking {
            let is_routed = options.routes.iter().flat_map(|route| &route.legs).any(|leg| leg.service == service);
            ensure!(is_routed, "--marking {service}: no route has such a service; check its name");
            survey.marking.insert(service);
        }
        let registry = registry.as_ref().map(|(url, has_login)| Registry { url, has_login: *has_login });
        let dialect = match (self.dialect, self.jar.as_deref()) {
            (Runtime::Confluent, artifact) => Dialect::Confluent { artifact: artifact.unwrap_or("${ARTIFACT_ID}") },
            (Runtime::Apache, jar) => Dialect::Apache {
                jar: jar.unwrap_or("/opt/flink/usrlib/hopline-flink.jar"),
                kafka: &settings,
                registry,
            },
        };
        let sql =
            Job { options: &options, survey: &survey, dialect, timing, prefix: &self.topics.report_prefix }.sql()?;
        survey.notes.iter().for_each(|note| tell(note));
        let unmarked = Vec::from_iter(survey.unmarked(&options));
        if !unmarked.is_empty() {
            tell(&format!(
                "no library marker was found of {}, and Flink sees no groups: there a missing output is stuck for an \
                 unknown reason, and a last step or a filter is unproven; pass --marking for one that does write markers",
                unmarked.join(", ")
            ));
        }
        output::print(sql).map(|()| exit)
    }

    /// Its URL, and whether that had a login.
    fn registry(&self) -> anyhow::Result<Option<(String, bool)>> {
        ensure!(
            self.dialect == Runtime::Apache || self.publish_reports.is_none(),
            "on Confluent Cloud the job writes Protobuf; leave out --publish-reports"
        );
        if self.publish_reports != Some(Format::Avro) {
            return Ok(None);
        }
        let missing = "reports in Avro need a schema registry; pass --schema-registry URL";
        let endpoint = self.registry.endpoint()?.context(missing)?;
        Ok(Some((endpoint.to_string(), endpoint.has_login())))
    }
}

fn positive(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?).filter(|time| time.as_millis() > 0).ok_or("give a millisecond or more, such as 1m")
}
