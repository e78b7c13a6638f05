//! Rows to stdout, in any format.

use std::io::{self, BufWriter, StdoutLock, Write};

use hopline_runtime::rows;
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
            Format::Csv => rows::write_csv(&mut self.out, row),
            Format::Json => rows::write_json(&mut self.out, &self.columns, row),
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.begin()?;
        self.flush()
    }

    /// For rows that go on coming.
    pub fn flush(&mut self) -> io::Result<()> {
        self.table.flush(&mut self.out)?;
        self.out.flush()
    }

    fn begin(&mut self) -> io::Result<()> {
        if self.format == Format::Csv && self.count == 0 {
            rows::write_csv_heading(&mut self.out, &self.columns)?;
        }
        Ok(())
    }
}
