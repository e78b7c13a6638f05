//! Framed records, by the schema registry's ids.
//!
//! Invariant: a record is called bad only on the word of a registry that is known to be ours and in order.

use std::time::{Duration, Instant};

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use foldhash::HashMap;
use hopline_registry::{Client, Registered, unframe};
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;

use super::{Names, Part, RECORD_BYTES_MAX};
use crate::Error;

/// An id that was not known is asked about again after this.
const UNKNOWN_FOR: Duration = Duration::from_secs(5);
const IDS_MAX: usize = 10_000;

pub struct Codec {
    registry: Client,
    /// The latest of each subject, which labels what we write.
    ids: HashMap<Part, u32>,
    known: HashMap<(u32, Part), Writer>,
}

enum Writer {
    Same,
    /// Avro's rules of resolution apply.
    Other(Schema),
    Unusable(String, Instant),
}

impl Codec {
    pub async fn load(registry: &Client, names: &Names) -> Result<Codec, Error> {
        let mut codec = Codec { registry: registry.clone(), ids: HashMap::default(), known: HashMap::default() };
        for part in Part::all() {
            let subject = part.subject(&names.prefix);
            let asked = subject.clone();
            let latest = ask(registry, move |registry| registry.latest(&asked)).await?;
            let latest = latest.ok_or_else(|| {
                Error::Setup(format!("the registry has no subject {subject}; run `hopline alarms init`"))
            })?;
            codec.ids.insert(part, latest.id);
            let Writer::Same = Writer::of(latest, part) else {
                return Err(Error::Setup(format!(
                    "the latest schema of {subject} is not the {} of JAWS 5; register that one again, or use --topic-prefix",
                    part.type_name()
                )));
            };
            codec.known.insert((codec.ids[&part], part), Writer::Same);
        }
        Ok(codec)
    }

    pub fn id(&self, part: Part) -> u32 {
        self.ids[&part]
    }

    /// The outer error is an outage, and the inner one says why the record is bad.
    pub async fn decode<T: DeserializeOwned>(&mut self, part: Part, bytes: &[u8]) -> Result<Result<T, String>, Error> {
        if bytes.len() > RECORD_BYTES_MAX {
            return Ok(Err(format!("it has {} bytes, and the limit is {RECORD_BYTES_MAX}", bytes.len())));
        }
        let Some((id, body)) = unframe(bytes) else {
            return Ok(Err("it does not begin with a schema's id".to_owned()));
        };
        let is_stale = |writer: &Writer| matches!(writer, Writer::Unusable(_, at) if at.elapsed() > UNKNOWN_FOR);
        if self.known.get(&(id, part)).is_none_or(is_stale) {
            self.learn(id, part).await?;
        }
        Ok(match &self.known[&(id, part)] {
            Writer::Same => part.decode(body),
            Writer::Other(schema) => convert(schema, part, body)
                .ok_or_else(|| format!("its schema {id} does not make it a {}", part.type_name()))
                .and_then(|body| part.decode(&body)),
            Writer::Unusable(why, _) => Err(why.clone()),
        })
    }

    async fn learn(&mut self, id: u32, part: Part) -> Result<(), Error> {
        let own = self.id(part);
        let found = ask(&self.registry, move |registry| match registry.by_id(id)? {
            // One that has lost its data knows no id at all.
            None if registry.by_id(own)?.is_none() => {
                Err(registry.unavailable(format!("it no longer has schema {own}")))
            }
            found => Ok(found),
        });
        let unknown = || Writer::Unusable(format!("the registry has no schema {id}"), Instant::now());
        let writer = found
            .await
            .map_err(|error| Error::Outage(error.to_string()))?
            .map_or_else(unknown, |found| Writer::of(found, part));
        if self.known.len() >= IDS_MAX {
            self.known.retain(|_, writer| matches!(writer, Writer::Same));
        }
        self.known.insert((id, part), writer);
        Ok(())
    }
}

impl Writer {
    fn of(Registered { id, schema }: Registered, part: Part) -> Writer {
        match schema {
            Ok(schema) if schema.canonical_form() == part.schema().canonical_form() => Writer::Same,
            Ok(schema) => Writer::Other(schema),
            Err(why) => Writer::Unusable(format!("its schema {id} cannot be used: {why}"), Instant::now()),
        }
    }
}

pub(super) fn convert(writer: &Schema, part: Part, mut body: &[u8]) -> Option<Vec<u8>> {
    let value = GenericDatumReader::builder(writer).build().ok()?.read_value(&mut body).ok()?;
    let value = resolve(value, writer, part.schema())?;
    GenericDatumWriter::builder(part.schema()).build().ok()?.write_value_to_vec(value).ok()
}

/// Matches records by name, as Avro's rules say. The library takes the first that has the fields, and so would make an
/// `Activation` of a `NoActivation`.
fn resolve(value: Value, writer: &Schema, reader: &Schema) -> Option<Value> {
    match (value, writer, reader) {
        (Value::Union(at, value), Schema::Union(writer), _) => {
            resolve(*value, writer.variants().get(at as usize)?, reader)
        }
        (value, _, Schema::Union(reader)) => (0..)
            .zip(reader.variants())
            .find_map(|(at, branch)| Some(Value::Union(at, Box::new(resolve(value.clone(), writer, branch)?)))),
        (Value::Record(values), Schema::Record(writer), Schema::Record(reader))
            if writer.name.name() == reader.name.name() =>
        {
            let fields = reader.fields.iter().map(|field| {
                let value = match writer.fields.iter().zip(&values).find(|(given, _)| given.name == field.name) {
                    Some((given, (_, value))) => resolve(value.clone(), &given.schema, &field.schema)?,
                    None => Value::try_from(field.default.clone()?).ok()?.resolve(&field.schema).ok()?,
                };
                Some((field.name.clone(), value))
            });
            fields.collect::<Option<_>>().map(Value::Record)
        }
        (_, _, Schema::Record(_)) => None,
        (value, ..) => value.resolve(reader).ok(),
    }
}

pub async fn ask<T: Send + 'static>(
    registry: &Client,
    question: impl FnOnce(&Client) -> Result<T, hopline_registry::Error> + Send + 'static,
) -> Result<T, Error> {
    let registry = registry.clone();
    Ok(spawn_blocking(move || question(&registry)).await.map_err(|error| Error::Outage(error.to_string()))??)
}
