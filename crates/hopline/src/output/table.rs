//! Aligned columns for people.

use std::io::{self, Write};

use hopline_runtime::text;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

/// Columns are sized to this many rows at a time, so a long table needs little memory.
const PAGE_ROWS: usize = 2000;
/// A longer cell pushes its own row out, and not the whole column.
const WIDTH_MAX: usize = 64;

pub struct Table {
    columns: Vec<Column>,
    page: Vec<Vec<String>>,
    has_heading: bool,
}

struct Column {
    name: &'static str,
    /// Its place in a full row.
    index: usize,
    width: usize,
    is_numeric: bool,
}

impl Table {
    pub fn new(all: &[&'static str], shown: &[&'static str]) -> Table {
        let column = |name: &&'static str| {
            let index = all.iter().position(|column| column == name)?;
            Some(Column { name, index, width: name.len(), is_numeric: false })
        };
        Table { columns: shown.iter().filter_map(column).collect(), page: Vec::new(), has_heading: false }
    }

    pub fn write(&mut self, row: &[Value], out: &mut impl Write) -> io::Result<()> {
        let cells = self.columns.iter_mut().map(|column| {
            let value = &row[column.index];
            let cell = cell(column.name, value);
            column.width = column.width.max(cell.width().min(WIDTH_MAX));
            column.is_numeric |= value.is_number() && !column.name.starts_with("window_");
            cell
        });
        self.page.push(cells.collect());
        if self.page.len() == PAGE_ROWS { self.flush(out) } else { Ok(()) }
    }

    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        if !self.has_heading && !self.page.is_empty() {
            self.page.insert(0, self.columns.iter().map(|column| column.name.to_owned()).collect());
            self.has_heading = true;
        }
        for row in self.page.drain(..) {
            let padded = self.columns.iter().zip(row).map(|(column, cell)| {
                let padding = " ".repeat(column.width.saturating_sub(cell.width()));
                if column.is_numeric { padding + &cell } else { cell + &padding }
            });
            writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

fn cell(column: &str, value: &Value) -> String {
    match (value, value.as_i64(), value.as_f64()) {
        (Value::Null, ..) => "-".to_owned(),
        (Value::String(string), ..) => text::escape(string).into_owned(),
        (_, Some(ms), _) if column.starts_with("window_") => text::time(ms),
        // A rate that is not zero must never read as zero.
        (_, _, Some(rate)) if column.ends_with("_rate") && rate > 0.0 && rate < 0.0001 => "<0.01%".to_owned(),
        (_, _, Some(rate)) if column.ends_with("_rate") => format!("{:.2}%", rate * 100.0),
        (_, None, Some(number)) => format!("{number:.1}").trim_end_matches(".0").to_owned(),
        _ => value.to_string(),
    }
}
