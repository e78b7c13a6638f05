use std::io;

use hopline_journey::{Coverage, Depth};
use serde_json::json;

use crate::args::{FormatArgs, ReadArgs};
use crate::output::routes::write_toml;
use crate::output::{Format, Rows, coverage, tell};
use crate::read::{Read, read};
use crate::{Exit, unless_closed};

/// Suggest routes from the records, as a hopline.toml to edit and keep
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline routes -b localhost:9092 > hopline.toml")]
pub struct Args {
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    read: ReadArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let options = self.read.source.options()?;
        let Read { analysis, bar } = read(&self.read, options.clone(), Depth::Readers)?;
        let routes = analysis.suggest_routes()?;
        drop(bar);
        unless_closed(if self.output.format == Format::Table {
            write_toml(&mut io::stdout().lock(), &routes, &options, &analysis)
        } else {
            let mut rows = Rows::new(self.output.format, &["route"], &[]);
            routes.iter().try_for_each(|route| rows.write(&[json!(route.to_string())])).and_then(|()| rows.finish())
        })?;
        let exit = coverage::tell_coverage(
            &Coverage { suggested_routes: None, ..analysis.coverage() },
            coverage::READ_EARLIER,
        );
        if routes.is_empty() {
            tell("no route to suggest: no trace was seen to leave its first topic");
        }
        Ok(exit)
    }
}
