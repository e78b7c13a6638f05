//! `hopline transactions`, the drop-in for kafka-transactions.

use std::ffi::OsString;
use std::process::ExitCode;

use hopline_cluster::Error;
use hopline_inspect::tools::transactions::{self, Abort, Action, Search};

use crate::drop_in::argparse::{Command, Given, Stop};
use crate::drop_in::{self, Flag, Tool, cluster};

pub const TOOL: Tool = Tool {
    name: "transactions",
    about: "List, describe and abort transactions, as kafka-transactions does",
    example: "hopline transactions --bootstrap-server localhost:9092 find-hanging --topic orders",
    flags: COMMON,
    commands: COMMANDS,
    run,
};

const USAGE: &str = "usage: hopline transactions [-h] [-v] [--command-config FILE] --bootstrap-server HOST:PORT";

const COMMON: &[Flag] = &[cluster::BOOTSTRAP, cluster::CONFIG, Flag::VERSION.or("v")];
const TOPIC: Flag = Flag::value("topic", "TOPIC", "The topic");
const PARTITION: Flag = Flag::value("partition", "N", "The partition");

const COMMANDS: &[Command] = &[
    Command {
        name: "list",
        about: "List the transactional ids that the coordinators know",
        example: "hopline transactions -b localhost:9092 list",
        flags: &[
            Flag::value("duration-filter", "MS", "Only transactions that began longer ago than this"),
            Flag::value("transactional-id-pattern", "REGEX", "Only ids that match"),
        ],
    },
    Command {
        name: "describe",
        about: "Show the state of one transactional id",
        example: "hopline transactions -b localhost:9092 describe --transactional-id ship-0",
        flags: &[Flag::value("transactional-id", "ID", "The id")],
    },
    Command {
        name: "describe-producers",
        about: "Show the producers that a partition remembers",
        example: "hopline transactions -b localhost:9092 describe-producers --topic orders --partition 0",
        flags: &[TOPIC, PARTITION, Flag::value("broker-id", "N", "Ask this replica, not the leader")],
    },
    Command {
        name: "abort",
        about: "Abort a transaction in one partition, without checking that it hangs",
        example: "hopline transactions -b localhost:9092 abort --topic orders --partition 0 --start-offset 1207",
        flags: &[
            TOPIC,
            PARTITION,
            Flag::value("start-offset", "OFFSET", "Where the transaction starts"),
            Flag::value("producer-id", "ID", "With both epochs, in place of --start-offset"),
            Flag::value("producer-epoch", "N", "The producer's epoch"),
            Flag::value("coordinator-epoch", "N", "The coordinator's epoch"),
        ],
    },
    Command {
        name: "find-hanging",
        about: "Find open transactions that no coordinator lists, in a topic or on a broker",
        example: "hopline transactions -b localhost:9092 find-hanging --topic orders",
        flags: &[
            TOPIC,
            PARTITION,
            Flag::value("broker-id", "N", "Search the replicas on this broker"),
            Flag::value("max-transaction-timeout", "MINUTES", "Only those idle for longer than this [default: 15]"),
        ],
    },
    Command {
        name: "forceTerminateTransaction",
        about: "Fence the producer of a transactional id, which aborts its open transaction",
        example: "hopline transactions -b localhost:9092 forceTerminateTransaction --transactionalId ship-0",
        flags: &[Flag::value("transactionalId", "ID", "The id")],
    },
];

fn run(arguments: Vec<OsString>) -> ExitCode {
    match read_and_act(&arguments) {
        Ok(Ok(text)) => drop_in::print(&text),
        Ok(Err(message)) => drop_in::fail(&message),
        Err(Stop::Error(message)) => {
            drop_in::fail(&format!("{USAGE} COMMAND …\nhopline transactions: error: {message}"))
        }
        Err(Stop::Version) => drop_in::print(&format!("{} (Commit:unknown)\n", drop_in::KAFKA_VERSION)),
        Err(Stop::Help(command)) => {
            drop_in::print(&help(command));
            ExitCode::FAILURE
        }
    }
}

/// The outer error is about the command line, and the inner one about the work.
fn read_and_act(arguments: &[OsString]) -> Result<Result<String, String>, Stop> {
    let given = Given::parse(COMMON, COMMANDS, arguments)?;
    let action = action(&given)?;
    let (bootstrap, file) =
        (given.optional::<String>("bootstrap-server")?, given.optional::<String>("command-config")?);
    bootstrap.as_deref().map(cluster::check_ports).transpose()?;
    Ok(match cluster::settings(bootstrap.as_deref(), file.as_deref()) {
        Err(Error::NoBootstrap) => return Err("argument --bootstrap-server is required".to_owned().into()),
        Err(error) => Err(transactions::failed("Failed to load admin client properties", error)),
        Ok(settings) => cluster::with_brokers(&settings, async |brokers| action.run(brokers).await),
    })
}

fn action(given: &Given) -> Result<Action, String> {
    Ok(match given.command.name {
        "list" => Action::List {
            longer_than_ms: given.optional("duration-filter")?,
            id_pattern: given.optional("transactional-id-pattern")?,
        },
        "describe" => Action::Describe(given.required("transactional-id")?),
        "describe-producers" => Action::DescribeProducers {
            partition: given.required("partition")?,
            topic: given.required("topic")?,
            broker: given.optional("broker-id")?,
        },
        "abort" => Action::Abort(Abort {
            partition: given.required("partition")?,
            topic: given.required("topic")?,
            start_offset: given.optional("start-offset")?,
            producer_id: given.optional("producer-id")?,
            producer_epoch: given.optional("producer-epoch")?,
            coordinator_epoch: given.optional("coordinator-epoch")?,
        }),
        "find-hanging" => Action::FindHanging(Search {
            topic: given.optional("topic")?,
            partition: given.optional("partition")?,
            broker: given.optional("broker-id")?,
            idle_minutes: given.optional("max-transaction-timeout")?.unwrap_or(15),
        }),
        _ => Action::ForceTerminate(given.required("transactionalId")?),
    })
}

fn help(command: Option<&Command>) -> String {
    let (head, flags, example) = match command {
        Some(Command { name, about, example, flags }) => (format!("{name} …\n\n{about}\n"), *flags, *example),
        None => {
            let list = String::from_iter(COMMANDS.iter().map(|c| format!("  {}\n        {}\n", c.name, c.about)));
            (format!("COMMAND …\n\n{}\n\nCommands (each takes -h):\n{list}", TOOL.about), COMMON, TOOL.example)
        }
    };
    format!("{USAGE} {head}\nFlags:\n{}\n{}\n", drop_in::flag_list(flags), drop_in::example(example))
}
