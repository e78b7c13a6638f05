//! The rows of `why`.

use std::io::{self, Write};

use hopline_inspect::why::Finding;
use hopline_runtime::{clock_ms, text};
use serde_json::json;

use super::{Format, Rows};

const COLUMNS: [&str; 16] = [
    "group",
    "topic",
    "partition",
    "reason",
    "committed_offset",
    "next_offset",
    "last_stable_offset",
    "high_watermark",
    "lag",
    "moved",
    "member",
    "transactional_id",
    "producer_id",
    "hanging",
    "detail",
    "command",
];
const TABLE: [&str; 7] = ["group", "topic", "partition", "committed_offset", "lag", "reason", "detail"];

/// A table has each command once, below it.
pub fn write(findings: &[Finding], format: Format, connection: &[String]) -> io::Result<()> {
    let (mut rows, mut commands, now_ms) = (Rows::new(format, &COLUMNS, &TABLE), Vec::new(), clock_ms());
    for found in findings {
        let (span, command) = (found.span(), found.command(connection));
        let culprit = found.culprit.as_ref().map(|culprit| &culprit.standing);
        rows.write(&[
            json!(found.group),
            json!(found.partition.0),
            json!(found.partition.1),
            json!(found.reason.name()),
            json!(found.committed()),
            json!(found.next),
            json!(span.map(|span| span.stable)),
            json!(span.map(|span| span.end)),
            json!(span.zip(found.committed()).map(|(span, offset)| span.end - offset)),
            json!(span.map(|_| found.moved)),
            json!(found.member()),
            json!(culprit.and_then(|culprit| culprit.owner.as_ref()).map(|owner| &owner.transactional_id)),
            json!(culprit.map(|culprit| culprit.producer.id)),
            json!(found.hanging().is_some()),
            json!(found.detail(now_ms)),
            json!(command),
        ])?;
        commands.extend(command.filter(|command| format == Format::Table && !commands.contains(command)));
    }
    rows.finish()?;
    if !commands.is_empty() {
        writeln!(io::stdout(), "\nWhat to run, if it does not clear by itself:")?;
    }
    commands.iter().try_for_each(|command| writeln!(io::stdout(), "  {}", text::escape(command)))
}
