use std::fs;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use hopline_broker::Broker;
use hopline_cluster::{Settings, Source};
use hopline_demo::{Demo, Names};
use hopline_journey::live::{DataDir, Keeping};
use hopline_runtime::{Address, Stop, values};
use hopline_web::Server;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tracing::info;

use crate::args::kafka::servers;
use crate::args::{AccessArgs, DROP_RATE, KafkaArgs};
use crate::output::welcome::Welcome;
use crate::{Exit, config, daemon, output, site, unless_closed};

/// An hour's journeys fit in `bytes` with room to spare. It also counts the store's write buffers, which are emptied
/// when it is reached; by themselves they would grow past the demo's memory target within hours.
const KEEPING: Keeping = Keeping { from_ms: None, age: Duration::from_secs(3600), bytes: 24 << 20 };
/// With these, the temporary directory stays small for days.
const SEGMENT_BYTES: u64 = 1 << 20;
const RETENTION_BYTES: u64 = 8 << 20;

/// Run a sample pipeline with stuck orders, and buttons that break it. It needs no cluster
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hopline demo",
    mut_arg("bootstrap_server", |flag| flag.help(
        "Brokers to start from; the demo writes to topics of its own, and deletes them at the end [default: an embedded broker]"
    ))
)]
pub struct Args {
    /// The address to listen on; it serves the pages
    #[arg(long, value_name = "HOST:PORT", default_value = site::LISTEN)]
    listen: Address,
    /// End this long after the pages open [default: at Ctrl-C]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    duration: Option<Duration>,
    /// How long a transaction may be left open before Kafka aborts it
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = transaction_timeout)]
    transaction_timeout: Duration,
    /// The database, as postgres://USER@HOST/NAME or as key=value pairs; the orders then go through an outbox there, in
    /// a schema that is dropped at the end
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    access: AccessArgs,
}

/// What one run has, whichever cluster it is on.
struct Run<'a> {
    args: &'a Args,
    server: &'a Server,
    dir: &'a Path,
    stop: Stop,
    /// Comes when the terminal is closed.
    hang_up: Option<Signal>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        daemon::run(async |stop| {
            // Under `nohup` the output is no terminal, and the signal must stay ignored.
            let hang_up = io::stdout().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?;
            let cluster = self.kafka.settings_if_any()?;
            let server = site::bind(&self.listen, None, &self.access).await?;
            let dir = tempfile::Builder::new().prefix("hopline-demo-").tempdir();
            let dir = dir.context("cannot make a temporary directory; set TMPDIR to a place that you can write to")?;
            let mut run = Run { args: &self, server: &server, dir: dir.path(), stop, hang_up };
            let result = match cluster {
                Some(settings) => run.on_cluster(settings).await,
                None => run.on_own_broker().await,
            };
            server.close().await;
            both(result, dir.close().context("cannot delete the temporary directory"))
        })
    }
}

impl Run<'_> {
    async fn on_cluster(&mut self, settings: Settings) -> anyhow::Result<()> {
        // Our own reader says why a cluster cannot be reached, where rdkafka would only time out.
        let Some(_) = self.unless_stopped(Source::connect(&settings)).await.transpose()? else { return Ok(()) };
        let names = Names::unique();
        info!(
            "writing to the cluster at {}, on topics and groups named {}*, which are deleted at the end",
            servers(&settings),
            names.prefix()
        );
        self.demo(settings, names).await
    }

    async fn on_own_broker(&mut self) -> anyhow::Result<()> {
        let listen = "127.0.0.1:0".parse().map_err(anyhow::Error::msg)?;
        let broker = Broker::open(hopline_broker::Config {
            segment_bytes: SEGMENT_BYTES,
            retention_bytes: RETENTION_BYTES,
            ..hopline_broker::Config::new(self.dir.join("kafka"), listen)
        })
        .await?;
        let settings = Settings::load(Some(&broker.address().to_string()), None, &[], std::iter::empty())?;
        // The broker outlives the services, so that they can close at once.
        let (in_use, unused) = oneshot::channel::<()>();
        let mut broker = tokio::spawn(broker.run(async { drop(unused.await) }));
        let result = tokio::select! {
            result = self.demo(settings, Names::plain()) => result,
            failure = &mut broker => return failure?.context("the embedded broker failed"),
        };
        drop(in_use);
        both(result, broker.await?.context("the embedded broker failed"))
    }

    async fn demo(&mut self, settings: Settings, names: Names) -> anyhow::Result<()> {
        let mut demo =
            Demo::new(&settings, names.clone(), self.args.transaction_timeout, self.args.postgres.as_deref())?;
        let result = self.show(&mut demo, settings, &names).await;
        if !names.is_plain() {
            info!("deleting the demo's topics and groups");
        }
        both(result, demo.close().await.map_err(Into::into))
    }

    async fn show(&mut self, demo: &mut Demo, settings: Settings, names: &Names) -> anyhow::Result<()> {
        let (options, file) = (names.options(), std::path::absolute(self.dir.join("hopline.toml"))?);
        fs::write(&file, config::as_toml(&options)).with_context(|| format!("cannot write {}", file.display()))?;
        let welcome =
            Welcome { url: self.url(), brokers: servers(&settings), config: file, is_embedded: names.is_plain() };
        let dir = DataDir::lock(&self.dir.join("store"))?;
        let config = hopline_monitor::Config {
            settings,
            options,
            keeping: KEEPING,
            dir,
            rebuild: false,
            max_bytes_per_second: None,
            alarms: Default::default(),
            drop_rate: DROP_RATE,
            exports: Default::default(),
        };

        demo.create().await?;
        let (server, args) = (self.server, self.args);
        let starting = async {
            demo.start().await?;
            site::open(server, config, |monitor| demo.extras(monitor)).await
        };
        let Some(follower) = self.unless_stopped(starting).await.transpose()? else { return Ok(()) };
        unless_closed(welcome.write())?;
        let duration = async {
            match args.duration {
                Some(duration) => sleep(duration).await,
                None => pending().await,
            }
        };
        Ok(follower.run(async { _ = self.unless_stopped(duration).await }).await?)
    }

    async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stop.clone().asked() => None,
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => None,
            done = work => Some(done),
        }
    }

    fn url(&self) -> String {
        let socket = self.server.address().socket;
        match &self.args.access.public_url {
            Some(url) => url.to_string(),
            None if socket.ip().is_unspecified() => format!("http://localhost:{}", socket.port()),
            None => format!("http://{socket}"),
        }
    }
}

/// A failed clean-up must hide no earlier error, nor be hidden by one.
fn both(first: anyhow::Result<()>, clean_up: anyhow::Result<()>) -> anyhow::Result<()> {
    if let (Err(error), Err(_)) = (&first, &clean_up) {
        output::tell_error(error);
    }
    clean_up.and(first)
}

/// The upper limit is Kafka's default `transaction.max.timeout.ms`.
fn transaction_timeout(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?).filter(|time| (2..=900).contains(&time.as_secs())).ok_or("give a time from 2s to 15m")
}
