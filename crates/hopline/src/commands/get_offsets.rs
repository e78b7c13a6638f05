//! `hopline get-offsets`, the drop-in for kafka-get-offsets.

use std::ffi::OsString;
use std::process::ExitCode;

use hopline_cluster::Error;
use hopline_inspect::tools::get_offsets::{Flags, Query};

use crate::drop_in::{self, Flag, Tool, cluster, jopt};
use crate::output;

pub const TOOL: Tool = Tool {
    name: "get-offsets",
    about: "Print topic:partition:offset for each partition, as kafka-get-offsets does",
    example: "hopline get-offsets --bootstrap-server localhost:9092 --topic orders --time earliest",
    flags: FLAGS,
    commands: &[],
    run,
};

const FLAGS: &[Flag] = &[
    cluster::BOOTSTRAP,
    cluster::CONFIG,
    Flag::value("topic", "REGEX", "Topics whose whole name matches; a comma means \"or\" [default: all]"),
    Flag::value("partitions", "N,…", "Only these partitions"),
    Flag::value(
        "topic-partitions",
        "RULE,…",
        "In place of the two above: REGEX, REGEX:N, REGEX:FROM-UNTIL, REGEX:FROM- or REGEX:-UNTIL",
    ),
    Flag::value(
        "time",
        "TIME",
        "Epoch milliseconds, or latest (-1, the default), earliest (-2), max-timestamp (-3), earliest-local (-4),\n        \
         latest-tiered (-5) or earliest-pending-upload (-6)",
    ),
    Flag::switch("exclude-internal-topics", "Leave out Kafka's own topics"),
    Flag::HELP,
    Flag::VERSION,
];

fn run(arguments: Vec<OsString>) -> ExitCode {
    get(&arguments).unwrap_or_else(|message| drop_in::fail(&format!("Error occurred: {message}")))
}

fn get(arguments: &[OsString]) -> Result<ExitCode, String> {
    let given = jopt::Given::parse(FLAGS, arguments)?;
    if let Some(exit) = given.help_or_version(arguments, &TOOL) {
        return Ok(exit);
    }
    let bootstrap = given.value("bootstrap-server")?;
    if let Some(Err(message)) = bootstrap.map(cluster::check_ports) {
        return Ok(jopt::usage(&message, FLAGS));
    }
    let settings = match cluster::settings(bootstrap, given.value("command-config")?) {
        Err(Error::NoBootstrap) => return Ok(jopt::usage("Missing required argument \"[bootstrap-server]\"", FLAGS)),
        settings => settings.map_err(|error| error.to_string())?,
    };
    let query = Query::new(Flags {
        topic: given.value("topic")?,
        partitions: given.value("partitions")?,
        topic_partitions: given.value("topic-partitions")?,
        time: given.value("time")?,
        exclude_internal_topics: given.has("exclude-internal-topics"),
    })?;
    let offsets = cluster::with_brokers(&settings, async |brokers| query.run(brokers).await)?;
    offsets.skipped.iter().for_each(|line| output::tell(line));
    Ok(drop_in::print(&offsets.lines))
}
