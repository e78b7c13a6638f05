use std::ffi::OsString;

use clap::ArgGroup;
use hopline_journey::{Coverage, Depth, Found, Wanted};
use hopline_runtime::http::Origin;

use crate::args::{FormatArgs, OutboxArgs, ReadArgs, parse};
use crate::output::{coverage, journeys, outbox, tell};
use crate::read::{Read, read};
use crate::{Exit, block_on, remote, unless_closed};

/// Show one record's journey: where it is, and why it has gone no further
#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("wanted").required(true)),
    after_help = "Example:\n  hopline trace --key order-7 -b localhost:9092 --route 'placed > enrich > enriched > ship'"
)]
pub struct Args {
    /// A trace id, or a correlation id
    #[arg(group = "wanted")]
    id: Option<String>,
    /// The key to look for; it finds each journey with such a record, and such records with no trace
    #[arg(long, group = "wanted", allow_hyphen_values = true)]
    key: Option<OsString>,
    /// As --key, for a binary key
    #[arg(long, group = "wanted", value_name = "HEX", value_parser = parse::hex_key)]
    key_hex: Option<Box<[u8]>>,
    /// Ask a running `hopline serve` in place of Kafka; a token goes in HOPLINE_TOKEN
    #[arg(long, value_name = "URL", conflicts_with_all = ReadArgs::ids())]
    server: Option<Origin>,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    outbox: OutboxArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let key = self.key.clone().map(OsString::into_encoded_bytes).or(self.key_hex.clone().map(Vec::from));
        let wanted = key.map_or_else(|| Wanted::Id(self.id.clone().unwrap_or_default()), Wanted::Key);
        // The outbox comes first, so that a row which leaves meanwhile is seen on one side at least.
        let rows = self.outbox.is_given().then(|| self.find_rows(&wanted)).transpose()?;
        let write_rows = |is_in_kafka| {
            rows.as_ref()
                .map_or(Ok(()), |rows| unless_closed(outbox::write_found(rows, is_in_kafka, self.output.format)))
        };
        let (found, covered) = match self.find(&wanted) {
            Ok(answer) => answer,
            Err(error)
                if rows.is_some() && matches!(error.downcast_ref(), Some(hopline_cluster::Error::NoBootstrap)) =>
            {
                tell("Kafka was not read; add -b or --server to follow what was sent");
                return write_rows(false).map(|()| Exit::Fine);
            }
            Err(error) => return write_rows(false).and(Err(error)),
        };
        let is_in_kafka = !(found.journeys.is_empty() && found.untraced.is_empty());
        write_rows(is_in_kafka)?;
        unless_closed(journeys::write(&found, self.output.format))?;
        let exit = coverage::tell_coverage(&covered, self.earlier());
        if found.omitted > 0 {
            let remedy = if self.server.is_some() { "without --server, narrow" } else { "narrow" };
            tell(&format!("{} older matches are not shown; {remedy} --from and --to to see them", found.omitted));
        }
        if !is_in_kafka && rows.is_none_or(|rows| rows.is_empty()) {
            self.tell_nothing_found(&covered);
        }
        Ok(exit)
    }

    fn find(&self, wanted: &Wanted) -> anyhow::Result<(Found, Coverage)> {
        if let Some(server) = &self.server {
            return remote::find(server, wanted).map(|answer| (answer.found, answer.coverage));
        }
        let Read { mut analysis, bar } = read(&self.read, self.read.source.options()?, Depth::Verdicts)?;
        let found = analysis.find(wanted)?;
        drop(bar);
        Ok((found, analysis.coverage()))
    }

    fn find_rows(&self, wanted: &Wanted) -> anyhow::Result<Vec<hopline_outbox::Found>> {
        let Wanted::Key(key) = wanted else {
            anyhow::bail!("an outbox cannot be searched by id; pass --key or --key-hex")
        };
        block_on(async { Ok(self.outbox.outbox()?.find(key).await?) })
    }

    fn earlier(&self) -> &'static str {
        match self.server {
            Some(_) => "in place of --server, -b with --from start reads further back",
            None => coverage::READ_EARLIER,
        }
    }

    fn tell_nothing_found(&self, covered: &Coverage) {
        let what = if self.id.is_some() {
            "no trace has this id (for a record's key, use --key)"
        } else {
            "no record has this key"
        };
        let earlier = covered.period.from.map(|_| format!("; {}", self.earlier())).unwrap_or_default();
        tell(&format!("nothing found: {what}{earlier}"));
        if self.key.is_some() && covered.counts.binary_keys > 0 {
            tell(&format!("{} keys are binary or registry-framed; --key-hex takes those", covered.counts.binary_keys));
        }
    }
}
