//! Users' text as Flink SQL, in which it stays text.

use std::fmt::Write;

use serde_json::Value;

use crate::report::{Kind, Report};

pub fn name(text: &str) -> String {
    format!("`{}`", text.replace('`', "``"))
}

pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// JSON escapes whatever a tool that splits statements or fills in variables might act on.
pub fn json(value: &Value) -> String {
    let mut plain = String::new();
    for character in value.to_string().chars() {
        if character.is_ascii() && !"'`;$\x7f".contains(character) {
            plain.push(character);
        } else {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(plain, "\\u{unit:04x}"));
        }
    }
    plain
}

/// The `WITH` clause of a table.
pub fn options(pairs: &[(String, String)]) -> String {
    let lines = pairs.iter().map(|(key, value)| format!("  {} = {}", string(key), string(value)));
    format!("WITH (\n{}\n)", Vec::from_iter(lines).join(",\n"))
}

pub fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn type_of(column: &str) -> &'static str {
    match Kind::of(column) {
        Kind::Text => "STRING",
        Kind::Int => "INT",
        Kind::Long => "BIGINT",
        Kind::Double => "DOUBLE",
        Kind::Bool => "BOOLEAN",
    }
}

/// A report's table up to its options. The key is one column, since those of a primary key cannot be null.
pub fn sink(topic: &str, report: Report) -> String {
    let columns =
        String::from_iter(report.columns().iter().map(|column| format!("  {} {},\n", name(column), type_of(column))));
    format!("{} (\n  row_key STRING,\n{columns}  PRIMARY KEY (row_key) NOT ENFORCED\n)", name(topic))
}
