//! What `serve` sends to other tools.

use std::env::{self, VarError};

use anyhow::{anyhow, bail};
use hopline_journey::TOPIC_PREFIX;
use hopline_monitor::export::{Encoding, Options, Reports};
use hopline_registry::Client;
use hopline_runtime::Endpoint;
use hopline_wire::fits_topic_name;
use percent_encoding::percent_decode_str;

use super::parse::endpoint;

/// The first that is set counts, as in OpenTelemetry's own exporters.
const HEADER_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
const PREFIX_BYTES_MAX: usize = 200;

#[derive(clap::Args)]
#[command(next_help_heading = "Exports", mut_arg("report_prefix", |flag| flag.requires("publish_reports")))]
pub struct ExportArgs {
    /// Keep each report on a topic, in this format; windows last a minute, and avro and protobuf need --schema-registry
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true)]
    publish_reports: Option<Format>,
    #[command(flatten)]
    prefix: ReportPrefixArgs,
    /// Send journeys as spans to this OTLP/HTTP receiver, such as http://localhost:4318. Headers go in
    /// OTEL_EXPORTER_OTLP_HEADERS
    #[arg(long, value_name = "URL", env = "HOPLINE_OTLP", hide_env_values = true)]
    otlp: Option<String>,
}

#[derive(clap::Args)]
pub struct ReportPrefixArgs {
    /// Goes before each report's name in the name of its topic
    #[arg(long, value_name = "PREFIX", default_value = TOPIC_PREFIX, value_parser = report_prefix)]
    pub report_prefix: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Avro,
    Protobuf,
}

impl ExportArgs {
    pub fn options(&self, registry: Option<Endpoint>) -> anyhow::Result<Options> {
        let encoding = match (self.publish_reports, registry.map(Client::new)) {
            (None, _) => None,
            (Some(Format::Json), _) => Some(Encoding::Json),
            (Some(Format::Avro), Some(registry)) => Some(Encoding::Avro(registry)),
            (Some(Format::Protobuf), Some(registry)) => Some(Encoding::Protobuf(registry)),
            (Some(_), None) => bail!(
                "reports in Avro or Protobuf need a schema registry; pass --schema-registry URL (`hopline registry` \
                 runs one for trials), or publish json"
            ),
        };
        Ok(Options {
            reports: encoding.map(|encoding| Reports { encoding, prefix: self.prefix.report_prefix.clone() }),
            otlp: self.otlp.as_deref().map(receiver).transpose()?,
        })
    }
}

fn receiver(url: &str) -> anyhow::Result<Endpoint> {
    let receiver = endpoint(url, "--otlp")?;
    for variable in HEADER_VARIABLES {
        match env::var(variable) {
            Err(VarError::NotPresent) => {}
            Err(VarError::NotUnicode(_)) => bail!("in {variable}: expected UTF-8 text"),
            Ok(list) if list.trim().is_empty() => {}
            Ok(list) => return with_headers(receiver, &list).map_err(|why| anyhow!("in {variable}: {why}")),
        }
    }
    Ok(receiver)
}

/// The error quotes nothing, since a header is mostly a secret.
fn with_headers(receiver: Endpoint, list: &str) -> Result<Endpoint, &'static str> {
    list.split(',').filter(|pair| !pair.trim().is_empty()).try_fold(receiver, |receiver, pair| {
        let (name, value) = pair.split_once('=').ok_or("expected NAME=VALUE, with commas between several")?;
        receiver.with_header(name.trim(), &Vec::from_iter(percent_decode_str(value.trim())))
    })
}

fn report_prefix(text: &str) -> Result<String, String> {
    if !text.starts_with(TOPIC_PREFIX) {
        return Err(format!("it must begin with {TOPIC_PREFIX}, by which hopline knows not to trace its own rows"));
    }
    if text.len() > PREFIX_BYTES_MAX || !fits_topic_name(text) {
        return Err(format!("it has up to {PREFIX_BYTES_MAX} letters, digits, dots, _ and -"));
    }
    Ok(text.to_owned())
}
