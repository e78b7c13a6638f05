//! An outbox's status, its poison rows, and the rows of one key.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;
use hopline_outbox::{Found, Poison, Standing, Status};
use hopline_runtime::text::{self, escape};
use serde_json::{Value, json};

use super::{Format, Rows, tell};

const POISON_COLUMNS: [&str; 7] = ["id", "state", "since", "topic", "key", "key_base64", "cause"];

pub fn write_status(status: &Status, format: Format) -> io::Result<()> {
    let size = |bytes: Option<u64>| bytes.map(|bytes| ByteSize(bytes).display().si().to_string());
    let backlog =
        status.backlog_rows.map_or("not known, since sent rows are kept".to_owned(), |rows| format!("{rows} rows"));
    let same = |text: Option<String>| (json!(text), text);
    let fields = [
        ("table", "table", same(Some(status.table.clone()))),
        ("layout", "layout", same(Some(status.layout.to_string()))),
        ("mode", "mode", same(Some(status.mode.to_string()))),
        ("leader", "leader", (json!(status.leader), status.leader.clone().or(Some("none".to_owned())))),
        ("backlog_rows", "backlog", (json!(status.backlog_rows), Some(backlog))),
        ("oldest_age_ms", "oldest row", (json!(status.oldest_age_ms), status.oldest_age_ms.map(text::duration))),
        ("slot", "slot", same(status.slot.clone())),
        ("lag_bytes", "slot's lag", (json!(status.lag_bytes), size(status.lag_bytes))),
        ("retained_wal_bytes", "retained WAL", (json!(status.retained_wal_bytes), size(status.retained_wal_bytes))),
        ("dead_letters", "dead letters", (json!(status.dead_letters), Some(status.dead_letters.to_string()))),
        ("checkpoint_topic", "checkpoint", same(Some(status.checkpoint_topic.clone()))),
        ("trouble", "trouble", same(status.trouble.clone())),
    ];
    if format == Format::Table {
        let mut lines = fields.iter().filter_map(|(_, label, (_, shown))| Some((label, shown.as_ref()?)));
        return lines.try_for_each(|(label, shown)| writeln!(io::stdout(), "{label:13} {}", escape(shown)));
    }
    let mut rows = Rows::new(format, &fields.each_ref().map(|field| field.0), &[]);
    rows.write(&fields.map(|(_, _, (value, _))| value))?;
    rows.finish()
}

pub fn poison_rows(format: Format) -> Rows {
    Rows::new(format, &POISON_COLUMNS, &["id", "state", "since", "topic", "key", "cause"])
}

/// A key that is not text is only in base64.
pub fn poison(row: &Poison) -> [Value; 7] {
    let key = row.key.as_deref();
    [
        json!(row.id),
        json!(if row.is_blocking { "blocking" } else { "dead-letter" }),
        json!(text::time(row.since_ms)),
        json!(row.topic),
        json!(key.and_then(|key| str::from_utf8(key).ok())),
        json!(key.map(|key| BASE64_STANDARD.encode(key))),
        json!(row.cause),
    ]
}

/// `is_in_kafka` tells of the key. CSV has no room beside the journeys' columns, so there it goes to stderr.
pub fn write_found(found: &[Found], is_in_kafka: bool, format: Format) -> io::Result<()> {
    let write = |state: &str, row: Option<&Found>, detail: &str| {
        let topic = row.and_then(|row| row.topic.as_deref());
        let since_ms = row.and_then(|row| row.since_ms);
        let id = row.and_then(|row| row.id.as_deref());
        let about = id.map(|id| format!(" row {id}")).unwrap_or_default()
            + &topic.map(|topic| format!(" for {topic}")).unwrap_or_default()
            + &since_ms.map(|ms| format!(", since {}", text::time(ms))).unwrap_or_default();
        let line = format!("outbox{about}: {state}; {detail}");
        let object = json!({ "outbox": state, "id": id, "topic": topic, "since_ms": since_ms, "detail": detail });
        match format {
            Format::Table => writeln!(io::stdout(), "{}", escape(&line)),
            Format::Json => writeln!(io::stdout(), "{object}"),
            Format::Csv => {
                tell(&line);
                Ok(())
            }
        }
    };
    match (found, is_in_kafka) {
        ([], true) => write("sent", None, "no row with this key is left, and Kafka has the key"),
        ([], false) => write("not known", None, "no row has this key: it was never committed, or was sent and deleted"),
        _ => found.iter().try_for_each(|row| {
            let state = match row.standing {
                Standing::Waiting => "waiting",
                Standing::Blocking => "blocking",
                Standing::DeadLetter => "dead-letter",
                Standing::Sent => "sent",
                _ => "not known",
            };
            write(state, Some(row), &row.detail)
        }),
    }
}
