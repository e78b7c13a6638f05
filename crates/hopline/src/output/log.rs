//! The log of a command that runs until it is stopped.

use std::io;

use hopline_runtime::text;
use tracing::Level;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, format};
use tracing_subscriber::prelude::*;

/// One line on stderr for each event, whatever the names in it hold.
pub fn start() {
    let fields = format::debug_fn(|out, field, value| {
        if field.name() != "message" {
            write!(out, "{field}=")?;
        }
        out.write_str(&text::escape(&format!("{value:?}")))
    });
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let ours = Targets::new().with_target("hopline", Level::INFO);
    tracing_subscriber::registry().with(lines.fmt_fields(fields.delimited(" "))).with(ours).init();
}
