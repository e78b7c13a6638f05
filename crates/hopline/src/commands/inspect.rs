use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use anyhow::{anyhow, bail};
use hopline_cluster::{Brokers, TransactionFilter};
use hopline_inspect::logs::{Coordinators, Filter, Finding, Inspection, Log, Output, View, WireLog, find};
use hopline_runtime::clock_ms;
use hopline_runtime::values::Time;
use tokio::runtime::{Builder, Runtime};

use crate::args::{FormatArgs, KafkaArgs, parse, times};
use crate::output::inspect::Listing;
use crate::{Exit, unless_closed, with_runtime};

/// Show the transactions, verdicts and damage in segment files, or in a topic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopline inspect /var/lib/kafka/orders-0
  hopline inspect -b localhost:9092 --topic orders --records --key order-7

Exit codes: 0 fine, 1 damage was found, 2 could not run, or could not read everything.")]
pub struct Args {
    /// Segment files, partitions' folders or log directories
    #[arg(value_name = "PATH", required_unless_present = "topics", conflicts_with = "bootstrap_server")]
    paths: Vec<PathBuf>,
    /// A topic to read from the brokers, or to pick from the paths; may be repeated
    #[arg(long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// A row for each record, with its verdict, in place of one for each transaction
    #[arg(long)]
    records: bool,
    /// A row for each partition, with its watermarks and counts
    #[arg(long, conflicts_with = "records")]
    summary: bool,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (they pick rows, and change no verdict)")]
#[group(conflicts_with = "summary")]
struct FilterArgs {
    /// From this offset on
    #[arg(long, value_name = "OFFSET")]
    from_offset: Option<i64>,
    /// Before this offset
    #[arg(long, value_name = "OFFSET")]
    to_offset: Option<i64>,
    /// Take records from this time on: RFC 3339, epoch milliseconds, -15m or start
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<Time>,
    /// Take only records before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<Time>,
    /// The key to look for
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// As --key, for a binary key
    #[arg(long, value_name = "HEX", conflicts_with = "key", value_parser = parse::hex_key)]
    key_hex: Option<Box<[u8]>>,
    /// From this producer
    #[arg(long, value_name = "ID", visible_alias = "producer")]
    producer_id: Option<i64>,
    /// From the producers that are known to have this transactional id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let filter = self.filter.filter()?;
        let view = match (self.records, self.summary) {
            (true, _) => View::Records,
            (_, true) => View::Partitions,
            _ => View::Transactions,
        };
        if self.paths.is_empty() {
            with_runtime(Builder::new_multi_thread(), |runtime| self.on_brokers(runtime, view, &filter))
        } else {
            self.on_files(view, &filter)
        }
    }

    fn on_files(&self, view: View, filter: &Filter) -> anyhow::Result<Exit> {
        let mut found = find(&self.paths).map_err(|message| anyhow!(message))?;
        found.logs.retain(|log| match &log.name().partition {
            Some((topic, index)) => (self.topics.is_empty() || self.topics.contains(topic)) && self.takes(*index),
            None => self.topics.is_empty() && self.partition.is_none(),
        });
        let topics = Vec::from_iter(found.logs.iter().filter_map(|log| Some(&log.name().partition.as_ref()?.0)));
        if self.topics.iter().any(|topic| !topics.contains(&topic)) || (self.partition.is_some() && topics.is_empty()) {
            bail!("the paths hold no partition that --topic and --partition name; a broker has only its own replicas");
        }
        // Files outside a partition's folder, and replicas, differ only by their paths.
        let needs_path = topics.len() < found.logs.len()
            || found.logs.windows(2).any(|pair| pair[0].name().partition == pair[1].name().partition);
        let mut listing = Listing::new(self.output.format, view, needs_path && found.logs.len() > 1);
        found.findings.drain(..).for_each(|finding| listing.finding(finding));
        let inspection = Inspection { view, filter, coordinators: &found.coordinators(&mut listing)? };
        inspection.coordinators.tell_if_unknown(filter.transactional_id.as_deref(), &mut listing);
        let result = found.logs.iter().try_for_each(|log| inspect(&inspection, log, &mut listing));
        unless_closed(result.and_then(|()| listing.finish()))?;
        Ok(listing.exit())
    }

    fn on_brokers(&self, runtime: &Runtime, view: View, filter: &Filter) -> anyhow::Result<Exit> {
        let brokers = &runtime.block_on(Brokers::connect(&self.kafka.settings()?))?;
        let mut listing = Listing::new(self.output.format, view, false);
        let mut logs = Vec::new();
        for topic in &self.topics {
            let partitions = runtime.block_on(brokers.partitions_of(topic));
            let mut partitions = partitions.map_err(|fault| anyhow!("cannot read topic {topic}: {fault}"))?;
            let count = partitions.len();
            partitions.retain(|index| self.takes(*index));
            if partitions.is_empty() {
                bail!("topic {topic} has {count} partitions, which count from 0; check --partition");
            }
            for index in partitions {
                match WireLog::open(runtime, brokers, topic, index) {
                    Ok(log) => logs.push(log),
                    Err(fault) => listing.finding(Finding::Unread(format!("{topic}-{index} is left out: {fault}"))),
                }
            }
        }
        // After the ends are fixed, so that every producer below them has been given its id.
        let mut coordinators = Coordinators::default();
        if view != View::Partitions {
            let list = runtime.block_on(brokers.list_transactions(&TransactionFilter::default()));
            for listed in &list.transactions {
                coordinators.list(listed.producer_id, &listed.transactional_id);
            }
            if let Some((node, fault)) = list.faults.first() {
                listing.finding(Finding::Note(format!("ids may be missing, as broker {node} lists none: {fault}")));
            }
            coordinators.tell_limits(&mut listing);
            coordinators.tell_if_unknown(filter.transactional_id.as_deref(), &mut listing);
        }
        let inspection = Inspection { view, filter, coordinators: &coordinators };
        let result = logs.iter().try_for_each(|log| inspect(&inspection, log, &mut listing));
        unless_closed(result.and_then(|()| listing.finish()))?;
        Ok(listing.exit())
    }

    fn takes(&self, partition: i32) -> bool {
        self.partition.is_none_or(|only| only == partition)
    }
}

fn inspect(inspection: &Inspection<'_>, log: &dyn Log, listing: &mut Listing) -> io::Result<()> {
    inspection.run(log, listing).map(|summary| listing.summary(&summary))
}

impl FilterArgs {
    fn filter(&self) -> anyhow::Result<Filter> {
        let clock = clock_ms();
        let (from_ms, to_ms) = (self.from.and_then(|time| time.resolve(clock)), times::bound(self.to, "--to", clock)?);
        times::check_order(from_ms, to_ms)?;
        if let Some((from, to)) = self.from_offset.zip(self.to_offset).filter(|(from, to)| from >= to) {
            bail!("--to-offset ({to}) is not after --from-offset ({from}); it names the first offset to leave out");
        }
        Ok(Filter {
            from_offset: self.from_offset,
            to_offset: self.to_offset,
            from_ms,
            to_ms,
            key: self.key.clone().map(OsString::into_encoded_bytes).or(self.key_hex.clone().map(Vec::from)),
            producer_id: self.producer_id,
            transactional_id: self.transactional_id.clone(),
        })
    }
}
