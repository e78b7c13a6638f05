//! Rows to stdout, in any format.

use std::borrow::Cow;
use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serializer;
use serde_json::Value;

use super::Format;
use super::table::Table;

pub struct Rows {
    columns: Vec<&'static str>,
    out: BufWriter<StdoutLock<'static>>,
    format: Format,
    table: Table,
    count: u64,
}

impl Rows {
    /// A table shows only `table_columns`, in that order.
    pub fn new(format: Format, columns: &[&'static str], table_columns: &[&'static str]) -> Rows {
        let (out, table) = (BufWriter::new(io::stdout().lock()), Table::new(columns, table_columns));
        Rows { columns: columns.to_vec(), out, format, table, count: 0 }
    }

    pub fn write(&mut self, row: &[Value]) -> io::Result<()> {
        self.begin()?;
        self.count += 1;
        match self.format {
            Format::Table => self.table.write(row, &mut self.out),
            Format::Csv => self.out.write_all(&csv_line(row.iter().map(csv_cell))?),
            Format::Json => {
                serde_json::Serializer::new(&mut self.out).collect_map(self.columns.iter().zip(row))?;
                writeln!(self.out)
            }
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.begin()?;
        self.table.flush(&mut self.out)?;
        self.out.flush()
    }

    fn begin(&mut self) -> io::Result<()> {
        if self.format == Format::Csv && self.count == 0 {
            self.out.write_all(&csv_line(self.columns.iter().map(|column| Cow::from(*column)))?)?;
        }
        Ok(())
    }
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
