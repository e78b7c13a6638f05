use std::collections::BTreeSet;
use std::io::{self, Write};

use hopline_journey::{Analysis, Depth, Options};
use hopline_runtime::text;
use serde_json::json;

use crate::args::ReadArgs;
use crate::config;
use crate::output::{Format, Rows, coverage, tell};
use crate::read::{Read, read};
use crate::{Exit, unless_closed};

/// Suggest routes from the records, as a hopline.toml to edit and keep
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline routes -b localhost:9092 > hopline.toml")]
pub struct Args {
    /// `table` is the TOML
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    read: ReadArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let options = self.read.source.options()?;
        let Read { analysis, bar } = read(&self.read, options.clone(), Depth::Readers)?;
        let routes = analysis.suggest_routes()?;
        drop(bar);
        unless_closed(if self.format == Format::Table {
            write_toml(&mut io::stdout().lock(), &routes, &options, &analysis)
        } else {
            let mut rows = Rows::new(self.format, &["route"], &[]);
            routes.iter().try_for_each(|route| rows.write(&[json!(route.to_string())])).and_then(|()| rows.finish())
        })?;
        let exit = coverage::tell_coverage(
            &hopline_journey::Coverage { suggested_routes: None, ..analysis.coverage() },
            coverage::READ_EARLIER,
        );
        if routes.is_empty() {
            tell("no route to suggest: no trace was seen to leave its first topic");
        }
        Ok(exit)
    }
}

fn write_toml(
    out: &mut impl Write,
    routes: &[hopline_journey::Route],
    options: &Options,
    analysis: &Analysis,
) -> io::Result<()> {
    let string = |text: String| toml::Value::String(text).to_string();
    writeln!(out, "# Suggested from the records. Edit it, then pass it as --config.")?;
    if routes.iter().flat_map(|route| &route.legs).any(|leg| leg.service == "unknown") {
        writeln!(out, "# Replace each `unknown` with the name of that service's consumer group.")?;
    }
    for topic in routes.iter().flat_map(|route| route.topics()).collect::<BTreeSet<_>>() {
        let groups = analysis.readers(topic);
        if !groups.is_empty() {
            writeln!(out, "# {}", text::escape(&format!("Groups that read {topic}: {}", groups.join(", "))))?;
        }
    }
    writeln!(out, "routes = [")?;
    for route in routes {
        writeln!(out, "    {},", string(route.to_string()))?;
    }
    writeln!(out, "]")?;
    write!(out, "{}", config::settings_as_toml(options))
}
