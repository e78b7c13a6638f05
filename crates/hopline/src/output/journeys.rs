//! Journeys as a tree, as JSON, or as CSV with a row per record and step.

use std::io::{self, BufWriter, Write};

use hopline_journey::{Found, Journey, JourneyRecord, JourneyStep, RecordOutcome, Standing, StepState, UntracedRecord};
use hopline_runtime::text::{self, escape};
use serde_json::{Value, json};

use super::{Format, Rows};

const CSV_COLUMNS: [&str; 18] = [
    "trace_id",
    "pipeline",
    "inferred",
    "topic",
    "partition",
    "offset",
    "timestamp_ms",
    "service",
    "hop_count",
    "key",
    "outcome",
    "duplicate",
    "waiting_for",
    "next_topic",
    "state",
    "reason",
    "duration_ms",
    "detail",
];

pub fn write(found: &Found, format: Format) -> io::Result<()> {
    if format == Format::Csv {
        return write_csv(found);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for journey in &found.journeys {
        match format {
            Format::Json => writeln!(out, "{}", serde_json::to_string(journey)?)?,
            _ => write_tree(journey, &mut out)?,
        }
    }
    for record in &found.untraced {
        match format {
            Format::Json => writeln!(out, "{}", serde_json::to_string(record)?)?,
            _ => write_untraced(record, &mut out)?,
        }
    }
    out.flush()
}

fn write_csv(found: &Found) -> io::Result<()> {
    let mut rows = Rows::new(Format::Csv, &CSV_COLUMNS, &[]);
    let mut write = |parts: &[&Value]| {
        rows.write(
            &CSV_COLUMNS.map(|column| parts.iter().find_map(|part| part.get(column)).cloned().unwrap_or_default()),
        )
    };
    for journey in &found.journeys {
        let head = json!({ "trace_id": journey.trace_id, "pipeline": journey.pipeline, "inferred": journey.inferred });
        for record in &journey.records {
            let fields = json!(record);
            if record.steps.is_empty() {
                write(&[&head, &fields])?;
            }
            for step in &record.steps {
                write(&[&head, &fields, &json!({ "waiting_for": step.service }), &json!(step)])?;
            }
        }
    }
    for record in &found.untraced {
        let groups: Vec<String> = record.groups.iter().map(standing).collect();
        write(&[&json!(record), &json!({ "state": "untraced", "detail": groups.join("; ") })])?;
    }
    rows.finish()
}

fn write_tree(journey: &Journey, out: &mut impl Write) -> io::Result<()> {
    let mut title = format!("trace {}", journey.trace_id);
    title.extend(journey.pipeline.iter().map(|pipeline| format!("  pipeline {pipeline}")));
    title.extend(journey.origin_ts_ms.map(|time| format!("  began {}", text::time(time))));
    title.extend(journey.inferred.then_some("  (inferred by correlation)"));
    writeln!(out, "{}", escape(&title))?;
    if journey.records_omitted > 0 {
        writeln!(out, "({} other records are not shown)", journey.records_omitted)?;
    }
    write_branches(journey, None, "", out)?;
    writeln!(out)
}

/// Writes the steps of the record `parent`, then the records that came from it.
fn write_branches(journey: &Journey, parent: Option<usize>, indent: &str, out: &mut impl Write) -> io::Result<()> {
    let steps =
        parent.into_iter().flat_map(|parent| &journey.records[parent].steps).map(|step| (step_line(step), None));
    let children = journey.records.iter().enumerate().filter(|(_, record)| record.parent == parent);
    let mut branches =
        steps.chain(children.map(|(index, record)| (record_line(record, journey), Some(index)))).peekable();
    while let Some((line, record)) = branches.next() {
        let (fork, stem) = if branches.peek().is_some() { ("├─", "│  ") } else { ("└─", "   ") };
        writeln!(out, "{indent}{fork} {}", escape(&line))?;
        if record.is_some() {
            write_branches(journey, record, &format!("{indent}{stem}"), out)?;
        }
    }
    Ok(())
}

fn record_line(record: &JourneyRecord, journey: &Journey) -> String {
    let mut parts = vec![format!("{}-{}@{}", record.topic, record.partition, record.offset)];
    let since_origin = journey.origin_ts_ms.map(|origin| record.arrival_ms.saturating_sub(origin));
    parts.extend(since_origin.map(|ms| format!("{}{}", if ms < 0 { "" } else { "+" }, text::duration(ms))));
    parts.extend(record.service.iter().filter(|service| *service != "unknown").map(|service| format!("by {service}")));
    let hex = if record.key_encoding.as_deref() == Some("hex") { " (hex)" } else { "" };
    parts.extend(record.key.iter().map(|key| format!("key {key}{hex}")));
    parts.extend(outcome(record.outcome).map(str::to_owned));
    parts.extend(record.duplicate.then(|| "DUPLICATE".to_owned()));
    parts.extend(record.unstamped_copy.then(|| "unstamped copy".to_owned()));
    parts.extend(record.linked_trace_id.iter().map(|trace| format!("joined into trace {trace}")));
    parts.join("  ")
}

fn step_line(step: &JourneyStep) -> String {
    let state = match (step.state, step.reason) {
        (StepState::Stuck, Some(reason)) => {
            format!("STUCK for {}, {reason}", text::duration(step.stuck_for_ms.unwrap_or_default()))
        }
        (StepState::Done, _) => match step.duration_ms {
            Some(ms @ ..0) => format!("done in {} (clocks disagree)", text::duration(ms)),
            Some(ms) => format!("done in {}", text::duration(ms)),
            None => "done".to_owned(),
        },
        (StepState::Unproven, _) => "unproven".to_owned(),
        _ => "pending".to_owned(),
    };
    format!("{}: {state}: {}", step.service, step.detail)
}

fn write_untraced(record: &UntracedRecord, out: &mut impl Write) -> io::Result<()> {
    let (place, time) =
        (format!("{}-{}@{}", record.topic, record.partition, record.offset), text::time(record.timestamp_ms));
    let outcome = outcome(record.outcome).map(|outcome| format!("  {outcome}")).unwrap_or_default();
    writeln!(out, "untraced record {}  at {time}{outcome}", escape(&place))?;
    for (index, group) in record.groups.iter().enumerate() {
        let fork = if index + 1 < record.groups.len() { "├─" } else { "└─" };
        writeln!(out, "{fork} {}", escape(&standing(group)))?;
    }
    writeln!(out)
}

fn standing(group: &Standing) -> String {
    let place = match group.committed {
        Some(offset) if group.committed_past => format!("committed past it (offset {offset})"),
        Some(offset) => format!("has not reached it (offset {offset})"),
        None => "has committed nothing on this partition".to_owned(),
    };
    format!("group {} {place}{}", group.group, if group.has_members { "" } else { ", and has no members" })
}

fn outcome(outcome: RecordOutcome) -> Option<&'static str> {
    match outcome {
        RecordOutcome::Committed => None,
        RecordOutcome::Aborted => Some("ABORTED"),
        RecordOutcome::Open => Some("IN AN OPEN TRANSACTION"),
    }
}
