//! What `inspect` finds: rows to stdout, and damage and each partition's totals to stderr.

use std::io::{self, IsTerminal, Write};

use hopline_inspect::logs::{Finding, Output, Summary, View, rows::sentence};
use hopline_runtime::{rows, text};
use serde_json::Value;

use super::{Format, Rows, tell};
use crate::Exit;

/// A table holds a page of rows in memory, and a value may be of any size.
const CELL_CHARS_MAX: usize = 200;

pub struct Listing {
    rows: Rows,
    columns: Vec<&'static str>,
    format: Format,
    view: View,
    is_terminal: bool,
    /// They come after all the rows, where they are seen.
    sentences: Vec<String>,
    empty_logs: Vec<String>,
    exit: Exit,
}

impl Listing {
    pub fn new(format: Format, view: View, with_path: bool) -> Self {
        let (columns, mut shown) = (view.columns(), view.table_columns());
        shown.extend(with_path.then_some("path"));
        let (rows, is_terminal) = (Rows::new(format, &columns, &shown), io::stdout().is_terminal());
        let (sentences, empty_logs) = (Vec::new(), Vec::new());
        Self { rows, columns, format, view, is_terminal, sentences, empty_logs, exit: Exit::Fine }
    }

    pub fn summary(&mut self, summary: &Summary) {
        if self.view != View::Partitions {
            let is_empty = summary.end.offset == 0 && summary.complete;
            if is_empty { &mut self.empty_logs } else { &mut self.sentences }.push(sentence(summary));
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.rows.finish()?;
        self.sentences.iter().for_each(|line| tell(line));
        match &self.empty_logs[..] {
            [] => {}
            [only] => tell(only),
            many => tell(&format!("{} partitions are empty", many.len())),
        }
        Ok(())
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }
}

impl Output for Listing {
    fn row(&mut self, row: &mut [Value]) -> io::Result<()> {
        match self.format {
            Format::Table => self.columns.iter().zip(&mut *row).for_each(|(column, cell)| shorten(column, cell)),
            Format::Csv if self.is_terminal => row.iter_mut().for_each(escape),
            Format::Json if self.is_terminal => {
                return io::stdout().write_all(safe_json(&self.columns, row)?.as_bytes());
            }
            Format::Csv | Format::Json => {}
        }
        self.rows.write(row)
    }

    fn finding(&mut self, finding: Finding) {
        let (label, message, exit) = match finding {
            Finding::Note(message) => ("note", message, Exit::Fine),
            Finding::Damage(message) => ("damage", message, Exit::ProblemFound),
            Finding::Unread(message) => ("warning", message, Exit::Incomplete),
        };
        tell(&format!("{label}: {message}"));
        self.exit = self.exit.max(exit);
    }
}

fn shorten(column: &str, cell: &mut Value) {
    match (column, cell.as_i64(), cell) {
        ("timestamp", Some(ms), cell) => *cell = text::time(ms).into(),
        ("key" | "value", _, Value::String(text)) => {
            if let Some((end, _)) = text.char_indices().nth(CELL_CHARS_MAX) {
                text.replace_range(end.., "…");
            }
        }
        _ => {}
    }
}

fn escape(cell: &mut Value) {
    match cell {
        Value::String(string) => *string = text::escape(string).into_owned(),
        Value::Array(_) => *cell = text::escape(&cell.to_string()).into(),
        _ => {}
    }
}

/// JSON must escape only the first 32 characters, and a terminal obeys others too. It stays the same JSON.
fn safe_json(columns: &[&str], row: &[Value]) -> io::Result<String> {
    let mut line = Vec::new();
    rows::write_json(&mut line, columns, row)?;
    let spell = |c: char| match text::escape(c.encode_utf8(&mut [0; 4])) {
        escaped if c == '\n' || escaped.len() == c.len_utf8() => c.to_string(),
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    Ok(String::from_utf8_lossy(&line).chars().map(spell).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_character_in_json_or_csv() {
        let mut row = [Value::from("é\u{1b}[2J\u{9b}\u{202e}\n")];
        let line = safe_json(&["key"], &row).unwrap();
        assert_eq!(line, "{\"key\":\"é\\u001b[2J\\u009b\\u202e\\n\"}\n");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["key"], row[0]);
        escape(&mut row[0]);
        assert_eq!(row[0], "é\\u{1b}[2J\\u{9b}\\u{202e}\\n");
    }
}
