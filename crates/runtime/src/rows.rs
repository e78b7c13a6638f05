//! Rows as lines of CSV or JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serializer;
use serde_json::Value;

pub fn write_json(out: &mut impl Write, columns: &[&str], row: &[Value]) -> io::Result<()> {
    serde_json::Serializer::new(&mut *out).collect_map(columns.iter().zip(row))?;
    writeln!(out)
}

pub fn write_csv_heading(out: &mut impl Write, columns: &[&str]) -> io::Result<()> {
    out.write_all(&csv_line(columns.iter().copied().map(Cow::from))?)
}

pub fn write_csv(out: &mut impl Write, row: &[Value]) -> io::Result<()> {
    out.write_all(&csv_line(row.iter().map(csv_cell))?)
}

fn csv_line<'c>(cells: impl Iterator<Item = Cow<'c, str>>) -> io::Result<Vec<u8>> {
    let mut line = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
    line.write_record(cells.map(|cell| cell.into_owned()))?;
    line.into_inner().map_err(|error| error.into_error())
}

/// A spreadsheet would run text that begins like a formula, so an apostrophe goes first.
fn csv_cell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text)
            if text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']) =>
        {
            format!("'{text}").into()
        }
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}
