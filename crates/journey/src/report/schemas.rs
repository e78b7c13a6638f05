//! The schemas under which the reports' rows are registered.

use super::{Kind, Report};

/// The namespace in Avro, and the package in Protobuf.
const NAMESPACE: &str = "hopline.report";

impl Report {
    /// A record of all the columns, each a union of null and its type.
    pub fn avro_schema(self) -> String {
        let field = |column: &str| {
            let kind = match Kind::of(column) {
                Kind::Text => "string",
                Kind::Int => "int",
                Kind::Long => "long",
                Kind::Double => "double",
                Kind::Bool => "boolean",
            };
            format!(r#"{{"name":"{column}","type":["null","{kind}"],"default":null}}"#)
        };
        let (name, fields) = (self.type_name(), Vec::from_iter(self.columns().into_iter().map(field)).join(","));
        format!(r#"{{"type":"record","name":"{name}","namespace":"{NAMESPACE}","fields":[{fields}]}}"#)
    }

    /// One message of all the columns, each optional, and numbered from 1 in their order.
    pub fn protobuf_schema(self) -> String {
        let field = |(column, number): (&str, u32)| {
            let kind = match Kind::of(column) {
                Kind::Text => "string",
                Kind::Int => "int32",
                Kind::Long => "int64",
                Kind::Double => "double",
                Kind::Bool => "bool",
            };
            format!("  optional {kind} {column} = {number};\n")
        };
        let (name, fields) = (self.type_name(), String::from_iter(self.columns().into_iter().zip(1..).map(field)));
        format!("syntax = \"proto3\";\npackage {NAMESPACE};\n\nmessage {name} {{\n{fields}}}\n")
    }

    /// `stuck_trace` gives `StuckTrace`.
    pub fn type_name(self) -> String {
        self.name().split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
    }
}
