//! A row as the value of a record.

use apache_avro::Schema;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use hopline_journey::{Kind, Report, Row};
use hopline_registry::{Client, Text, frame, protobuf};
use prost::encoding::{bool, double, int32, int64, string};
use serde_json::Value;

#[derive(Clone)]
pub enum Encoding {
    Json,
    Avro(Client),
    Protobuf(Client),
}

/// For one report.
pub(super) struct Encoder {
    columns: Vec<(&'static str, Kind)>,
    framed: Framed,
}

enum Framed {
    Json,
    Avro(u32, Box<Schema>),
    Protobuf(u32),
}

/// A value of its column's kind.
enum Cell {
    Text(String),
    Int(i32),
    Long(i64),
    Double(f64),
    Bool(bool),
}

impl Encoder {
    /// Blocks, to register the schema for `topic`.
    pub fn new(encoding: &Encoding, report: Report, topic: &str) -> Result<Encoder, String> {
        let subject = format!("{topic}-value");
        let register = |registry: &Client, schema: String, kind: Option<&str>| {
            let text = Text { schema, kind: kind.map(str::to_owned), references: Vec::new() };
            registry.find_or_register(&subject, &text).map_err(|error| match error {
                hopline_registry::Error::Unavailable { .. } => error.to_string(),
                hopline_registry::Error::Refused { .. } => {
                    format!("{error} (subject {subject}; if that has another format, choose a new --report-prefix)")
                }
            })
        };
        let framed = match encoding {
            Encoding::Json => Framed::Json,
            Encoding::Avro(registry) => {
                let schema = Schema::parse_str(&report.avro_schema()).map_err(|error| error.to_string())?;
                Framed::Avro(register(registry, report.avro_schema(), None)?, Box::new(schema))
            }
            Encoding::Protobuf(registry) => {
                Framed::Protobuf(register(registry, report.protobuf_schema(), Some(protobuf::KIND))?)
            }
        };
        Ok(Encoder { columns: report.columns().into_iter().map(|name| (name, Kind::of(name))).collect(), framed })
    }

    /// Differs whenever the bytes of a row would.
    pub fn name(&self) -> String {
        match &self.framed {
            Framed::Json => "json".to_owned(),
            Framed::Avro(id, _) => format!("avro {id}"),
            Framed::Protobuf(id) => format!("protobuf {id}"),
        }
    }

    pub fn encode(&self, row: &Row) -> Result<Vec<u8>, String> {
        let cells = self.columns.iter().zip(row).map(|((name, kind), value)| (*name, Cell::new(*kind, value)));
        match &self.framed {
            Framed::Json => {
                let members = self.columns.iter().zip(row).map(|((name, _), value)| format!("\"{name}\":{value}"));
                Ok(format!("{{{}}}", Vec::from_iter(members).join(",")).into_bytes())
            }
            Framed::Avro(id, schema) => {
                let field = |(name, cell): (&str, Option<Cell>)| {
                    let (branch, value) = cell.map_or((0, Avro::Null), |cell| (1, cell.into_avro()));
                    (name.to_owned(), Avro::Union(branch, Box::new(value)))
                };
                let writer = GenericDatumWriter::builder(schema).build();
                let body =
                    writer.and_then(|writer| writer.write_value_to_vec(Avro::Record(cells.map(field).collect())));
                Ok([&frame(*id)[..], &body.map_err(|error| error.to_string())?].concat())
            }
            Framed::Protobuf(id) => {
                let mut bytes = protobuf::frame(*id).to_vec();
                for (number, cell) in (1..).zip(cells).filter_map(|(number, (_, cell))| Some((number, cell?))) {
                    cell.write_field(number, &mut bytes);
                }
                Ok(bytes)
            }
        }
    }
}

impl Cell {
    /// None for a null, and for a number that its column cannot hold, such as a forged hop count.
    fn new(kind: Kind, value: &Value) -> Option<Cell> {
        Some(match kind {
            Kind::Text => Cell::Text(value.as_str()?.to_owned()),
            Kind::Int => Cell::Int(value.as_i64()?.try_into().ok()?),
            Kind::Long => Cell::Long(value.as_i64()?),
            Kind::Double => Cell::Double(value.as_f64()?),
            Kind::Bool => Cell::Bool(value.as_bool()?),
        })
    }

    fn into_avro(self) -> Avro {
        match self {
            Cell::Text(text) => Avro::String(text),
            Cell::Int(number) => Avro::Int(number),
            Cell::Long(number) => Avro::Long(number),
            Cell::Double(number) => Avro::Double(number),
            Cell::Bool(flag) => Avro::Boolean(flag),
        }
    }

    fn write_field(&self, number: u32, bytes: &mut Vec<u8>) {
        match self {
            Cell::Text(value) => string::encode(number, value, bytes),
            Cell::Int(value) => int32::encode(number, value, bytes),
            Cell::Long(value) => int64::encode(number, value, bytes),
            Cell::Double(value) => double::encode(number, value, bytes),
            Cell::Bool(value) => bool::encode(number, value, bytes),
        }
    }
}
