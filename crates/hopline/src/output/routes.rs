//! Suggested routes, as a hopline.toml.

use std::collections::BTreeSet;
use std::io::{self, Write};

use hopline_journey::{Analysis, Options, Route};
use hopline_runtime::text;

use crate::config;

pub fn write_toml(out: &mut impl Write, routes: &[Route], options: &Options, analysis: &Analysis) -> io::Result<()> {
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
