//! `hopline dump-log`, the drop-in for kafka-dump-log.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;

use hopline_inspect::dump::{self, Class, Decoder, Options, Release, Stop};

use crate::drop_in::jopt::{self, Given};
use crate::drop_in::{Flag, Tool, fail};

pub const TOOL: Tool = Tool {
    name: "dump-log",
    about: "Print log, index, snapshot and checkpoint files, as kafka-dump-log does",
    example: "hopline dump-log --files orders-0/00000000000000000000.log --print-data-log",
    flags: FLAGS,
    commands: &[],
    run,
};

const FLAGS: &[Flag] = &[
    Flag::value("files", "A,B", "REQUIRED: the files to dump, in order"),
    Flag::switch("deep-iteration", "Print a line for each record too"),
    Flag::switch("print-data-log", "Print each record with its key and payload. Every decoder implies it"),
    Flag::switch("skip-record-metadata", "Print only the key and payload of each record"),
    Flag::value("max-bytes", "N", "Dump only the batches within a log's first N bytes"),
    Flag::value("max-message-size", "N", "The largest batch that an .index may point at (default 5242880)"),
    Flag::switch("verify-index-only", "Check an index against its log without printing it"),
    Flag::switch("index-sanity-check", "Make only the check of an index that a starting broker makes"),
    Flag::optional_value("key-decoder-class", "CLASS", "As --value-decoder-class, for keys"),
    Flag::optional_value(
        "value-decoder-class",
        "CLASS",
        "org.apache.kafka.tools.api.StringDecoder (default), IntegerDecoder or LongDecoder",
    ),
    Flag::switch("offsets-decoder", "Decode the records of __consumer_offsets"),
    Flag::switch("transaction-log-decoder", "Decode the records of __transaction_state"),
    Flag::switch("cluster-metadata-decoder", "Decode the records of __cluster_metadata"),
    Flag::switch("share-group-state-decoder", "Decode the records of __share_group_state"),
    Flag::switch("remote-log-metadata-decoder", "Not supported"),
    Flag::value("kafka-version", "X.Y", "Print in the forms of that release, from 3.4 to 4.4 (default)"),
    Flag::HELP,
    Flag::VERSION,
];

fn run(arguments: Vec<OsString>) -> ExitCode {
    let given = match Given::parse(FLAGS, &arguments) {
        Ok(given) => given,
        Err(message) => return fail(&message),
    };
    if let Some(exit) = given.help_or_version(&arguments, &TOOL) {
        return exit;
    }
    if !given.has("files") {
        return jopt::usage("Missing required argument \"[files]\"", FLAGS);
    }
    match options(&given).map_err(Stop::Input).and_then(|options| print(&options)) {
        Err(Stop::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(stop) => fail(&stop.to_string()),
        Ok(()) => ExitCode::SUCCESS,
    }
}

fn print(options: &Options) -> Result<(), Stop> {
    // The dump writes large blocks, which the standard handle would search for line ends.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    dump::run(options, &mut stdout, &mut io::stderr())
}

fn options(given: &Given) -> Result<Options, String> {
    let defaults = Options::default();
    let size = |name: &str, default: i32| {
        let Some(text) = given.value(name)? else { return Ok(default) };
        text.parse().map_err(|_| format!("Cannot parse argument '{text}' of option {name}"))
    };
    let files = given.value("files")?.unwrap_or_default();
    Ok(Options {
        files: files.trim_end_matches(',').split(',').map(String::from).collect(),
        release: given.value("kafka-version")?.map_or(Ok(Release::NEWEST), str::parse)?,
        deep_iteration: given.has("deep-iteration"),
        decoder: decoder(given).unwrap_or_else(|reason| Some(Decoder::Refused(reason))),
        skip_record_metadata: given.has("skip-record-metadata"),
        max_bytes: size("max-bytes", defaults.max_bytes)?,
        max_message_size: size("max-message-size", defaults.max_message_size)?,
        verify_index_only: given.has("verify-index-only"),
        index_sanity_check: given.has("index-sanity-check"),
    })
}

/// Of several, the first here wins.
fn decoder(given: &Given) -> Result<Option<Decoder>, String> {
    let remote = "--remote-log-metadata-decoder is not supported; use Kafka's own kafka-dump-log for this topic";
    let topics = [
        ("offsets-decoder", Decoder::Offsets),
        ("transaction-log-decoder", Decoder::TransactionLog),
        ("cluster-metadata-decoder", Decoder::ClusterMetadata),
        ("remote-log-metadata-decoder", Decoder::Refused(remote.to_owned())),
        ("share-group-state-decoder", Decoder::ShareGroupState),
    ];
    if let Some((_, decoder)) = topics.into_iter().find(|(flag, _)| given.has(flag)) {
        return Ok(Some(decoder));
    }
    let class = |flag: &str| given.value(flag)?.map_or(Ok(Class::default()), Class::named);
    let classes = Decoder::Classes { key: class("key-decoder-class")?, value: class("value-decoder-class")? };
    let prints = ["print-data-log", "key-decoder-class", "value-decoder-class"].iter().any(|flag| given.has(flag));
    Ok(prints.then_some(classes))
}
